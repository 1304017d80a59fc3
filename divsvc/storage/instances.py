"""A pool of idle in-memory DuckDB instances. Starting one takes 20 ms, which is most of a small read.

An idle instance has no file attached, so it holds no lock and no data.
"""

import atexit
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb

from divsvc.storage import forks
from divsvc.storage.session import CATALOG

MAX_IDLE_INSTANCES = 2  # a write uses one for the original file and one for its copy

_STATE_QUERY = "SELECT count(*), current_setting('temp_directory') FROM duckdb_databases() WHERE NOT internal"
_idle_connections: list[duckdb.DuckDBPyConnection] = []


def take_idle_connection() -> duckdb.DuckDBPyConnection | None:
    """The only connection to an idle instance, or None. Closing it shuts the instance down."""
    with forks.opening:
        return _idle_connections.pop() if _idle_connections else None


def recycle_instance(connection: duckdb.DuckDBPyConnection, is_file_closed: Callable[[], bool]) -> None:
    """Close `connection`, detach its file, and keep its instance for `take_idle_connection`.

    The instance is shut down instead if it may differ from a new one: if its configuration is locked, as it is for
    a user's query, or if it has another database attached or has spilled to disk. It is also shut down, which joins
    its threads, if `is_file_closed` returns False after the detach.
    """
    with forks.opening, ExitStack() as cleanup, suppress(duckdb.Error):
        cleanup.callback(connection.close)
        # Temporary tables and transactions end with their connection. Closing one closes only its direct cursors.
        successor = connection.cursor().cursor()
        cleanup.callback(successor.close)
        connection.close()
        successor.execute(f"RESET memory_limit; DETACH {CATALOG}")
        ((database_count, spill_directory),) = successor.execute(_STATE_QUERY).fetchall()
        is_clean = database_count == 1 and not Path(spill_directory).exists() and is_file_closed()
        if is_clean and len(_idle_connections) < MAX_IDLE_INSTANCES:
            cleanup.pop_all()
            _idle_connections.append(successor)


@atexit.register
def close_idle_instances() -> None:
    with forks.opening:
        while _idle_connections:
            _idle_connections.pop().close()


def _prepare_fork() -> None:
    """A child would inherit an idle instance without its threads."""
    forks.opening.acquire()
    close_idle_instances()


if hasattr(os, "register_at_fork"):  # Windows has no forks
    os.register_at_fork(
        before=_prepare_fork, after_in_parent=forks.opening.release, after_in_child=forks.opening.release
    )
