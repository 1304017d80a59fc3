"""The lock file on which divsvc's writers take turns. The system frees it if its holder dies."""

import errno
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from divsvc.errors import BusyError, StorageError
from divsvc.storage import forks
from divsvc.storage.copies import beside

with suppress(ImportError):  # Windows has none, and `Database` says so
    import fcntl


_lock_holders: set[tuple[Path, int, int]] = set()  # each lock file's path, with its holder's process and thread ids


def create_shared_file(path: Path) -> int:
    """Returns a descriptor. Whoever may write in the directory may read and write the file, whatever the umask."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    directory = path.parent.stat()
    mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
    if directory.st_mode & stat.S_IWGRP:
        mode |= stat.S_IRGRP | stat.S_IWGRP
        with suppress(OSError):
            os.fchown(descriptor, -1, directory.st_gid)
    if directory.st_mode & stat.S_IWOTH:
        mode |= stat.S_IROTH | stat.S_IWOTH
    with suppress(OSError):
        os.fchmod(descriptor, mode)
    return descriptor


class WriterQueue:
    """A forked child may share any descriptor, so each lock is released by a call, not just by closing."""

    def __init__(self, database: Path) -> None:
        self.path = beside(database, ".lock")

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for the other writers, and keep them out during the block."""
        holder = (self.path, os.getpid(), threading.get_ident())
        if holder in _lock_holders:
            raise BusyError(
                f"this thread already holds the writer lock {self.path}, so the write would deadlock; "
                "write after the call returns, not from one of its callbacks"
            )
        with forks.opening:
            descriptor = self._open()
            forks.register([descriptor])
        try:
            self._lock(descriptor)
            try:
                _lock_holders.add(holder)
                yield
            finally:
                _lock_holders.discard(holder)
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            with forks.opening:
                forks.unregister([descriptor])
                os.close(descriptor)

    def is_busy(self) -> bool:
        """Whether a writer is having its turn."""
        try:
            with self.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(file, fcntl.LOCK_UN)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _open(self) -> int:
        """For writing if that is allowed: NFS gives an exclusive lock on no other descriptor."""
        with suppress(FileExistsError):
            return create_shared_file(self.path)
        try:
            return os.open(self.path, os.O_RDWR)
        except PermissionError:
            return os.open(self.path, os.O_RDONLY)

    def _lock(self, descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            raise StorageError(
                f"this file system locks only files that you may write; ask the owner of {self.path} for that right"
            ) from None
