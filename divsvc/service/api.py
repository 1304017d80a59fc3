"""The service: one object for everything that people do with a database.

Its calls are grouped by task, each group in the folder that does the work. A call imports what it needs when it
is made, so that opening and querying stay quick.
"""

import os
from typing import TYPE_CHECKING, Self

from divsvc.arguments import PathLike
from divsvc.errors import OptionError
from divsvc.service.analysis.calls import AnalysisCalls
from divsvc.service.data.feature_calls import FeatureCalls
from divsvc.service.data.loading_calls import LoadingCalls
from divsvc.service.data.pool_calls import PoolCalls
from divsvc.service.evaluation.calls import EvaluationCalls
from divsvc.service.housekeeping.calls import HousekeepingCalls
from divsvc.service.runs.calls import RunCalls
from divsvc.service.runs.reading_calls import RunReadingCalls
from divsvc.service.serving.calls import ServingCalls
from divsvc.service.tuning.calls import TuningCalls
from divsvc.storage.followed import FollowedDatabase
from divsvc.storage.scratch import ScratchFolder
from divsvc.urls import is_url

if TYPE_CHECKING:
    import duckdb

DEFAULT_PATH = "db/divsvc.duckdb"
IN_MEMORY = ":memory:"


def open(path: PathLike | None = None, *, create: bool = True) -> "Service":
    """Open a database, and migrate it if it is from an older version.

    Args:
        path: The file. By default `$DIVSVC_DB`, or db/divsvc.duckdb. ":memory:" is a private database that is
            gone when it is closed.
        create: Whether to make the file if there is none.

    Returns:
        The service on that database.

    Raises:
        NotFoundError: If there is no such file, and `create` is false.
        StorageError: If the file is not divsvc's, is from a newer version, or can't be read.
    """
    return Service(path, create=create)


def connect(path: PathLike | None = None) -> "duckdb.DuckDBPyConnection":
    """Connect to a database for SQL alone.

    Args:
        path: The file. By default `$DIVSVC_DB`, or db/divsvc.duckdb.

    Returns:
        A read-only DuckDB connection to the database as it is now. It blocks no writer.

    Raises:
        NotFoundError: If there is no such file.
        StorageError: If the file is not divsvc's, is from a newer version, or can't be read.
    """
    if path == IN_MEMORY:
        raise OptionError('":memory:" is private to the service that opened it; query it with svc.sql')
    return Service(path, create=False).database.connect()


def database_path(given: PathLike | None) -> PathLike:
    if not isinstance(given, str | os.PathLike | None) or given == "":
        raise OptionError(f"path must be the database file's path, not {given!r}")
    path = given or os.environ.get("DIVSVC_DB") or DEFAULT_PATH
    if is_url(path):
        raise OptionError("path must be a local DuckDB file, not a URL; give a PostgreSQL URL to a load or an export")
    return path


class Service(
    LoadingCalls,
    FeatureCalls,
    PoolCalls,
    RunCalls,
    RunReadingCalls,
    ServingCalls,
    EvaluationCalls,
    TuningCalls,
    HousekeepingCalls,
    AnalysisCalls,
):
    """Everything that people do with a database. It holds no lock between calls, and threads can share it.

    A feature set, pool, split, run or tuning is given by name (its newest version; for a run, the published one),
    as "name:3", by its id, or as the object that a call returned. Any call raises `StorageError` if the database
    can't be read or written.

    Args:
        path: As for `divsvc.open`.
        create: As for `divsvc.open`.
    """

    def __init__(self, path: PathLike | None = None, *, create: bool = True) -> None:
        path = database_path(path)
        self._scratch = ScratchFolder() if path == IN_MEMORY else None
        file = self._scratch.path / "memory.duckdb" if self._scratch else path
        self.database = FollowedDatabase(file, is_private=self._scratch is not None)
        self.database.prepare(create or self._scratch is not None)

    def close(self) -> None:
        """Free what serving holds in memory, end its thread, and delete the database if it is ":memory:"."""
        self._drop_caches()
        if self._scratch:
            self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<divsvc.Service on {IN_MEMORY if self._scratch else self.database.path}>"
