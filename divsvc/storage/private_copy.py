"""The migrated copy through which a read-only database of an older format is read."""

import threading
import weakref

from divsvc.errors import StorageError
from divsvc.storage.database_file import DatabaseFile, Stamp
from divsvc.storage.scratch import ScratchFolder

POLL_SECONDS = 0.1


class PrivateCopy:
    """A thread deletes the copy as soon as the original changes, because the change may have erased users.

    Attributes:
        file: The copy, which is in `directory`.
    """

    def __init__(self, file: DatabaseFile, directory: ScratchFolder, original: DatabaseFile, stamp: Stamp) -> None:
        """`stamp` is the original's when it was copied."""
        self.file = file
        self._original = original
        self._stamp = stamp
        collected = threading.Event()

        def remove_when_outdated() -> None:
            while not collected.wait(POLL_SECONDS) and _has_stamp(original, stamp):
                pass
            directory.cleanup()

        weakref.finalize(self, collected.set)
        weakref.finalize(self, directory.cleanup)
        threading.Thread(target=remove_when_outdated, name="divsvc-private-copy", daemon=True).start()

    @property
    def is_current(self) -> bool:
        return _has_stamp(self._original, self._stamp) and self.file.path.exists()


def _has_stamp(file: DatabaseFile, stamp: Stamp) -> bool:
    try:
        return file.stamp() == stamp
    except StorageError:
        return False
