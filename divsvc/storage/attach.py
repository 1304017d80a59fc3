"""Opening a DuckDB file so that its lock keeps meaning what it should."""

import os
import re
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

import duckdb

from divsvc.storage import forks
from divsvc.storage.copies import LINK, LOG, beside
from divsvc.storage.instances import recycle_instance, take_idle_connection
from divsvc.storage.session import CATALOG, INTERNAL_SCHEMA, literal
from divsvc.threads import cores

with suppress(ImportError):  # Windows has none, and `Database` says so
    import fcntl


class Mode(Enum):
    """How a file is attached, in the words of DuckDB's ATTACH."""

    READ = "READ_ONLY"
    WRITE = "READ_WRITE"
    WRITE_WITHOUT_LOG = "READ_WRITE, RECOVERY_MODE no_wal_writes"
    CREATE = "STORAGE_VERSION 'v1.4.0'"  # so that DuckDB 1.4 clients can read the file


class FileLockedError(Exception):
    """The file can't be attached now. The text says who holds it: another process, or this one."""

    def __init__(self, duckdb_message: str = "") -> None:
        holder = re.search(r"held in (.+?\(PID \d+\))", duckdb_message)
        self.is_this_process = holder is None
        super().__init__(holder.group(1) if holder else f"a connection in this process (PID {os.getpid()})")


def new_connection() -> duckdb.DuckDBPyConnection:
    """An empty DuckDB of its own. Unlike `duckdb.connect(path)`, it never shows a replaced file's rows."""
    connection = take_idle_connection() or _start_instance()
    connection.execute(f"SET threads = {cores()}")
    with suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, it is off and can't be set
        connection.execute("SET enable_progress_bar = false")
    return connection


def _start_instance() -> duckdb.DuckDBPyConnection:
    spill_folder = Path(tempfile.gettempdir()) / f"divsvc-{os.urandom(8).hex()}"
    with forks.opening:
        connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(spill_folder),
                "threads": cores(),
            }
        )
    connection.execute("SET GLOBAL TimeZone = 'UTC'")  # the zone of the stored times that have none, such as rated_at
    return connection


def attach(connection: duckdb.DuckDBPyConnection, path: Path, mode: Mode) -> None:
    """Make the file the connection's database, or raise `FileLockedError`."""
    with forks.opening:
        _pin_readers(path)
        _execute_attach(connection, path, mode)


def close_writer(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Close a connection that has checkpointed the file at `path`, which no other connection has open."""
    recycle_instance(connection, lambda: not _descriptors(path))


def can_attach_by_link(path: Path) -> bool:
    """Whether this process holds only earlier files of that name, which copies have since replaced."""
    return sys.platform == "linux" and not _descriptors(path) and not beside(path, LOG).exists()


@contextmanager
def attached_by_link(connection: duckdb.DuckDBPyConnection, path: Path) -> Iterator[None]:
    """Attach the file for writing under a second name, or raise `FileLockedError`.

    DuckDB refuses to write at a path that this process is reading, even if that reader's file has been replaced.
    No log is kept, since nobody would find it under that name.
    """
    link = beside(path, LINK)
    with forks.opening:
        try:
            link.hardlink_to(path)
        except OSError:
            raise FileLockedError from None
        try:
            _pin_readers(path)
            _execute_attach(connection, link, Mode.WRITE_WITHOUT_LOG)
        finally:
            link.unlink()
        descriptors = _descriptors(path) - _pin_readers(path)
        try:
            for descriptor in descriptors:
                _pin_writer(descriptor, path)
        except OSError:
            connection.execute(f"USE memory; DETACH {CATALOG}")
            raise FileLockedError from None
        forks.register(descriptors)
    try:
        yield
    finally:
        with forks.opening:
            forks.unregister(descriptors)


class Reader:
    """A connection that has the file attached for reading, and the descriptors that hold its lock."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path) -> None:
        self.connection = connection
        self._path = path
        with forks.opening:
            others = _pin_readers(path)
            _execute_attach(connection, path, Mode.READ)
            self._descriptors = _pin_readers(path) - others
            forks.register(self._descriptors)

    def close(self) -> None:
        with forks.opening:
            _pin_readers(self._path)
            forks.unregister(self._descriptors)
            recycle_instance(self.connection, lambda: self._descriptors.isdisjoint(_descriptors(self._path)))

    def hand_over(self) -> duckdb.DuckDBPyConnection:
        """The connection, on the public relations, for a user who will close it."""
        self.connection.execute(f"USE {CATALOG}.main")
        with forks.opening:
            forks.unregister(self._descriptors)
        return self.connection


def _execute_attach(connection: duckdb.DuckDBPyConnection, path: Path, mode: Mode) -> None:
    try:
        connection.execute(f"ATTACH {literal(path)} AS {CATALOG} (TYPE duckdb, {mode.value}); USE {CATALOG}.main")
    except duckdb.Error as error:
        if "Could not set lock" in str(error) or "file handle conflict" in str(error):
            raise FileLockedError(str(error)) from None
        raise
    with suppress(duckdb.CatalogException):  # a new file, or one of an older format, has no such schema
        connection.execute(f"USE {CATALOG}.{INTERNAL_SCHEMA}")


def _pin_readers(path: Path) -> set[int]:
    """Tie this process's read locks on the file to their descriptors, and return those.

    DuckDB's locks belong to the process, so closing any descriptor of the file drops them all, and a
    writer could then change the file under a notebook's open connection or another thread's query.
    """
    readers = set()
    for descriptor in _descriptors(path):
        with suppress(OSError):
            if _is_read_only(descriptor):
                readers.add(descriptor)
                _lock_for_reading(descriptor)
    return readers


def _pin_writer(descriptor: int, path: Path) -> None:
    """Tie DuckDB's write lock to its descriptor, so that it keeps out this process's readers too.

    The two kinds of lock conflict. Going by way of read locks leaves no moment for another writer.
    """
    fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    _lock_descriptor(descriptor, fcntl.F_RDLCK)
    fcntl.lockf(descriptor, fcntl.LOCK_UN)
    _pin_readers(path)
    _lock_descriptor(descriptor, fcntl.F_WRLCK)


def _descriptors(path: Path) -> set[int]:
    """Those of this process on the file that now has that name."""
    try:
        file_status = path.stat()
    except FileNotFoundError:
        return set()
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208 - only the numbers are wanted
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), file_status):
                found.add(descriptor)
    return found


def _is_read_only(descriptor: int) -> bool:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def _lock_for_reading(descriptor: int) -> None:
    if sys.platform == "linux":
        _lock_descriptor(descriptor, fcntl.F_RDLCK)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


def _lock_descriptor(descriptor: int, kind: int) -> None:
    whole_file = struct.pack("hhqqq", kind, os.SEEK_SET, 0, 0, 0)  # C's struct flock
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, whole_file)
