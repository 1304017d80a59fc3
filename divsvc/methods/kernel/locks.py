"""The locks that a thread holds while it compiles or loads a kernel.

`os.fork` acquires them all first, so a child inherits neither a held lock nor a compiler in mid-operation.
This module imports no numba, so that `storage.forks` can import it to fix the order of the fork hooks.
"""

import logging  # noqa: F401 - numba logs while it compiles, so logging's fork hook must be registered earlier, to run later
import os
import threading
from typing import Protocol


class Lock(Protocol):
    def acquire(self) -> bool: ...

    def release(self) -> None: ...


COMPILE_LOCK = threading.RLock()
_locks: list[Lock] = [COMPILE_LOCK]


def register_locks(*locks: Lock) -> None:
    """Have each fork acquire `locks` too, in this order, after `COMPILE_LOCK`. They must be reentrant."""
    with COMPILE_LOCK:
        _locks.extend(locks)


def _acquire_locks() -> None:
    for lock in _locks:
        lock.acquire()


def _release_locks() -> None:
    for lock in reversed(_locks):
        lock.release()


if hasattr(os, "register_at_fork"):  # Windows has no forks
    os.register_at_fork(before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks)
