"""Getting a connection to a database's file, which other processes may hold.

A write goes to a copy that then takes the file's name, so that readers can always connect, and keep their snapshot.
A large file is written in place, unless readers hold it.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import duckdb

from divsvc import limits
from divsvc.errors import BusyError, DivsvcError, NotFoundError, StorageError
from divsvc.storage import copies, in_place
from divsvc.storage.attach import FileLockedError, Mode, Reader, attach, close_writer, new_connection
from divsvc.storage.queue import WriterQueue
from divsvc.storage.session import CATALOG, Session

LARGEST_ALWAYS_COPIED = 250 * 2**20  # bytes


class Stamp(NamedTuple):
    """What the file system says of the file. It changes with every commit."""

    inode: int
    modified_ns: int
    size: int


class NoSpaceForCopyError(StorageError):
    """The disk filled up during a write to a copy. The same write may fit in place."""


class StaleMountError(StorageError):
    """The file is bind-mounted on its own, and a writer outside the mount has replaced it."""

    HINT = "mount the directory that holds the database, not the file"


def _require_file_locks() -> None:
    try:
        import_module("fcntl")
    except ImportError:
        raise StorageError(
            "a divsvc database needs POSIX file locks, which Windows lacks; run divsvc under WSL (Windows Subsystem "
            "for Linux). diversify, diversify_batch and diversify_frame need no database, and work here"
        ) from None


class DatabaseFile:
    """No other program reads a file that `is_private`, so it need not be copied for a write."""

    def __init__(self, path: str | os.PathLike[str], is_private: bool) -> None:
        _require_file_locks()
        self._is_private = is_private
        self.path = Path(path).expanduser().resolve()  # through any symlink, which so stays one
        if "?" in str(self.path):
            raise StorageError(f"DuckDB can't keep a database at a path with a question mark: {self.path}")
        self.queue = WriterQueue(self.path)
        self._path_text = str(self.path)
        self._is_mount_point = copies.is_mount_point(self.path)

    def stamp(self) -> Stamp:
        """Changes with every commit, and costs a microsecond."""
        try:
            status = os.stat(self._path_text)  # noqa: PTH116 - on the serving path
        except OSError as error:
            raise StorageError(f"can't read {self.path}: {error.strerror}") from None
        if self._is_mount_point and (status.st_nlink == 0 or copies.is_mount_source_deleted(self.path)):
            raise StaleMountError(
                f"{self.path} is stale: it is mounted on its own, and a write has since replaced the file outside "
                f"the mount; {StaleMountError.HINT}"
            )
        return Stamp(status.st_ino, status.st_mtime_ns, status.st_size)

    def exists(self) -> bool:
        if self.path.is_dir():
            raise StorageError(f"{self.path} is a folder; give the path of a database file")
        return self.path.exists() and self.path.stat().st_size > 0

    @contextmanager
    def snapshot(self, in_turn: bool = False) -> Iterator[Session]:
        with closing(self.wait_for_reader(in_turn)) as reader:
            yield Session(reader.connection)

    def wait_for_reader(self, in_turn: bool) -> Reader:
        """Wait for a divsvc writer as long as it takes, and for any other program a short while.

        `in_turn` says that the writers' lock is the caller's own, so that the holder can't be divsvc.
        """
        connection = new_connection()
        waiting_since = time.monotonic()
        while True:
            inode = self.stamp().inode
            try:
                reader = Reader(connection, self.path)
            except FileLockedError as holder:
                if not in_turn and self.queue.is_busy():
                    waiting_since = time.monotonic()
                elif time.monotonic() - waiting_since > limits.BUSY_SECONDS:
                    raise self._busy(holder) from None
                time.sleep(in_place.POLL_SECONDS)
            except duckdb.Error:
                if self.stamp().inode == inode:
                    raise
            else:
                if self.stamp().inode == inode:
                    return reader
                reader.close()  # the file was replaced meanwhile, so the log may have been another's
                connection = new_connection()

    def _busy(self, holder: FileLockedError) -> BusyError:
        return BusyError(f"{self.path} is held for writing by {holder}; close it there, or open it read-only")

    @contextmanager
    def writable(self, may_create: bool, has_space_for_copy: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection to the file itself, or to what will replace it. Only in a turn of the queue."""
        exists = self.exists()
        if not exists and not may_create:
            raise NotFoundError(f"there is no longer a database at {self.path}")
        with closing(new_connection()) as connection, ExitStack() as stack:
            if exists:
                self._attach_for_writing(connection, stack, has_space_for_copy)
            else:
                stack.enter_context(self._replacing(connection, Mode.CREATE))
            yield connection

    def _attach_for_writing(
        self, connection: duckdb.DuckDBPyConnection, stack: ExitStack, has_space_for_copy: bool
    ) -> None:
        """Closing the stack saves what was committed."""
        can_copy = has_space_for_copy and copies.can_replace(self.path)
        if self.stamp().size <= LARGEST_ALWAYS_COPIED and can_copy and not self._is_private:
            try:
                stack.enter_context(self._copying(connection))
                return
            except NoSpaceForCopyError as error:
                if not isinstance(error.__cause__, OSError):  # DuckDB failed, and `connection` is closed
                    raise
                can_copy = has_space_for_copy = False
        try:
            stack.enter_context(in_place.attached(connection, self.path, can_copy))
        except FileLockedError as holder:
            if not can_copy:
                obstacle = self._describe_unreplaceable() if has_space_for_copy else "free disk space for a copy of it"
                raise BusyError(f"{self.path} is held by {holder}; close it there, or {obstacle}") from None
            stack.enter_context(self._copying(connection))

    def require_replaceable(self) -> None:
        if not copies.can_replace(self.path):
            raise StorageError(f"{self.path} can't be replaced by a new file; {self._describe_unreplaceable()}")

    def _describe_unreplaceable(self) -> str:
        if copies.is_mount_point(self.path):
            return StaleMountError.HINT
        return "move it to a directory without the sticky bit, as it belongs to another user"

    @contextmanager
    def _copying(self, connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
        """Reading the original meanwhile keeps other programs' writes out."""
        try:
            with self.snapshot(in_turn=True), self._replacing(connection, Mode.WRITE):
                yield
        except Exception as error:
            if copies.is_out_of_space(error):
                raise NoSpaceForCopyError(f"{self.path}: there is no disk space for a copy") from error
            raise

    @contextmanager
    def _replacing(self, connection: duckdb.DuckDBPyConnection, mode: Mode) -> Iterator[None]:
        """Attach a new file or a copy. After the block it is closed, and takes the database's name."""
        with copies.replacement(self.path, copied=mode is Mode.WRITE) as copy, closing(connection):
            attach(connection, copy, mode)
            yield
            connection.execute(f"CHECKPOINT {CATALOG}")
            close_writer(connection, copy)

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Turn the errors of DuckDB and of the file system into divsvc's."""
        try:
            yield
        except DivsvcError:
            raise
        except FileLockedError as holder:
            raise self._busy(holder) from None
        except Exception as error:
            cause = getattr(error, "orig", error)  # SQLAlchemy wraps DuckDB's errors
            if isinstance(cause, duckdb.InterruptException) or "Query interrupted" in str(cause):
                raise KeyboardInterrupt from None
            if isinstance(cause, duckdb.Error | OSError):
                first_line = str(cause).partition("\n")[0]
                raise StorageError(f"{self.path}: {first_line}") from cause
            raise
