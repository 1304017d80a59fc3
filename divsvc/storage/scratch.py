"""A private temporary folder, such as the one that holds a ":memory:" database."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

PREFIX = "divsvc-scratch-"
LOCK_NAME = "owner.lock"


class ScratchFolder:
    """A folder that goes at `cleanup`, with this object, or at exit, and only in the process that made it.

    A forked child inherits the object, and with `tempfile.TemporaryDirectory` would remove its parent's files.

    Attributes:
        path: The folder, which only its owner can read.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX))
        descriptor, lock_path = tempfile.mkstemp(dir=self.path)
        self._finalizer = weakref.finalize(self, _remove, self.path, descriptor, os.getpid())
        with suppress(ImportError):  # Windows has none, and `Database` says so
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX)
            Path(lock_path).rename(self.path / LOCK_NAME)  # so that it never has this name while unlocked

    def cleanup(self) -> None:
        """Remove the folder and all that it holds. A second call does nothing."""
        self._finalizer()


def remove_abandoned_directories() -> None:
    """Delete the scratch directories of processes that were killed. They may hold a copy of a database."""
    import fcntl

    for lock_path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{LOCK_NAME}"):
        with suppress(OSError), lock_path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            shutil.rmtree(lock_path.parent)


def _remove(folder: Path, lock_descriptor: int, owner_pid: int) -> None:
    os.close(lock_descriptor)
    if os.getpid() == owner_pid:
        shutil.rmtree(folder, ignore_errors=True)
