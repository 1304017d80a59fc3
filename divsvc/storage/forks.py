"""Keeping a forked child free of the locks that its parent's other threads hold.

Those threads don't exist in the child, so nothing there would ever release what they had taken.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from weakref import WeakSet

from divsvc import limits

# Held while a database or a lock file is opened or closed, when DuckDB holds locks of its own. A fork waits for it.
opening = threading.Condition()

_descriptor_threads: dict[int, int] = {}
_writing_threads: list[int] = []
_forking_threads: set[int] = set()
_locks: "WeakSet[ForkSafeLock]" = WeakSet()


class ForkSafeLock:
    """A lock for `with` statements that is free in a forked child, whichever thread held it."""

    def __init__(self) -> None:
        self.reset()
        with opening:
            _locks.add(self)

    def reset(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock.locked():  # it was reset if this thread forked within the block
            self._lock.release()


def register(descriptors: Iterable[int]) -> None:
    """Mark descriptors that carry file locks as this thread's, so that another thread's child lets go of them."""
    _descriptor_threads.update(dict.fromkeys(descriptors, threading.get_ident()))


def unregister(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        _descriptor_threads.pop(descriptor, None)


@contextmanager
def writing() -> Iterator[None]:
    """Make other threads' forks wait for the block, for a while.

    DuckDB notes in memory which files the process is writing. A child that inherits the note can't open them.
    """
    _make_forks_wait()
    thread = threading.get_ident()
    with opening:
        opening.wait_for(lambda: not _forking_threads)  # or a stream of writes would leave a fork no gap
        _writing_threads.append(thread)
    try:
        yield
    finally:
        with opening:
            _writing_threads.remove(thread)
            opening.notify_all()


@cache
def _make_forks_wait() -> None:
    """The last hook to be registered runs first. Those of these modules take locks that a write needs to finish."""
    import_module("logging")
    import_module("concurrent.futures.thread")
    import_module("divsvc.methods.kernel.locks")
    os.register_at_fork(before=_wait_for_writes)


def _wait_for_writes() -> None:
    thread = threading.get_ident()
    with opening:
        _forking_threads.add(thread)
        opening.wait_for(lambda: set(_writing_threads) <= {thread}, limits.BUSY_SECONDS)


def _in_parent() -> None:
    _forking_threads.discard(threading.get_ident())
    opening.notify_all()
    opening.release()


def _in_child() -> None:
    thread = threading.get_ident()
    _writing_threads[:] = [writer for writer in _writing_threads if writer == thread]
    _forking_threads.clear()
    orphans = [descriptor for descriptor, owner in _descriptor_threads.items() if owner != thread]
    unregister(orphans)
    for lock in _locks:
        lock.reset()
    opening.release()
    # They are pointed at nothing, not closed: inherited objects still know their numbers.
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in orphans:
        os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


if hasattr(os, "register_at_fork"):  # Windows has no forks
    os.register_at_fork(before=opening.acquire, after_in_parent=_in_parent, after_in_child=_in_child)
