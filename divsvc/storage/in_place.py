"""Writing in the database's own file, which keeps every other connection out meanwhile."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from divsvc import limits
from divsvc.storage.attach import FileLockedError, Mode, attach, attached_by_link, can_attach_by_link
from divsvc.storage.session import CATALOG

POLL_SECONDS = 0.005
COPY_BYTES_PER_SECOND = 500e6
LONGEST_WAIT_FOR_READERS = 2.0  # seconds


@contextmanager
def attached(connection: duckdb.DuckDBPyConnection, path: Path, can_copy: bool) -> Iterator[None]:
    """Attach the file for writing, and save what the block commits.

    It waits for readers to leave, and then raises `FileLockedError`. If the caller `can_copy` instead, the timeout
    is half the time of a copy.
    """
    copy_seconds = path.stat().st_size / COPY_BYTES_PER_SECOND
    timeout = min(copy_seconds / 2, LONGEST_WAIT_FOR_READERS) if can_copy else limits.BUSY_SECONDS
    deadline = time.monotonic() + timeout
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(_attached_now(connection, path))
                break
            except FileLockedError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(POLL_SECONDS)
        os.utime(path)  # a commit may reach only the log, and the database's stamp must still change
        yield


@contextmanager
def _attached_now(connection: duckdb.DuckDBPyConnection, path: Path) -> Iterator[None]:
    try:
        attach(connection, path, Mode.WRITE)
    except FileLockedError as holder:
        if not holder.is_this_process or not can_attach_by_link(path):
            raise
    else:
        yield
        with suppress(duckdb.Error):  # the commit stands in the log, even if the disk is now full
            connection.execute(f"CHECKPOINT {CATALOG}")
        return
    with attached_by_link(connection, path):
        yield
        connection.execute(f"CHECKPOINT {CATALOG}")  # there is no log, so nothing is saved until this
