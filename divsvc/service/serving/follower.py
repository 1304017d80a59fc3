"""Keeping a snapshot up to date without making a call wait.

A thread watches the file for other processes' writes. A write in this process brings the snapshot up to date before
it returns. Either way the new snapshot is made beside the old one, and takes its place in one assignment.
"""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable

from divsvc import limits
from divsvc.errors import StorageError
from divsvc.features.loaded import FeatureCache
from divsvc.service.serving.snapshot import Loader, NotLoadedError, Part, Snapshot
from divsvc.storage import forks
from divsvc.storage.database_file import StaleMountError, Stamp
from divsvc.storage.followed import FollowedDatabase

WATCH_SECONDS = 0.1

_log = logging.getLogger("divsvc")
_followers: "weakref.WeakSet[Follower]" = weakref.WeakSet()


class Follower:
    """Safe from many threads.

    Attributes:
        is_failing: Whether the last try to read a change failed, so that an older state is being served.
    """

    def __init__(self, database: FollowedDatabase, feature_cache: FeatureCache) -> None:
        self.is_failing = False
        self._database = database
        self._feature_cache = feature_cache
        self._current: Snapshot | None = None  # what calls answer from; None while nothing watches the file
        self._latest: Snapshot | None = None  # what the next one is made from
        self._stamp: Stamp | None = None  # the file's, just before the latest was read
        self._watcher: _Watcher | None = None
        self._loading = forks.ForkSafeLock()
        database.add_listener(self)
        _followers.add(self)

    def current(self) -> Snapshot:
        """Without waiting. Raises `NotLoadedError` if there is none yet."""
        snapshot = self._current
        if snapshot is None:
            raise NotLoadedError(None)
        return snapshot

    def answer[T](self, call: Callable[..., T], *arguments: object) -> T:
        """`call(snapshot, *arguments)`, once the snapshot has each part that it needs."""
        snapshot = self._current or self.load(())
        while True:
            try:
                return call(snapshot, *arguments)
            except NotLoadedError as missing:
                wanted = [] if missing.part is None else [missing.part]
            snapshot = self.load(wanted)

    def load(self, wanted: Iterable[Part]) -> Snapshot:
        """The snapshot of the file as it is now, with these parts too."""
        with self._loading:
            snapshot = self._refresh(list(wanted))
            if self._watcher is None:
                self._watcher = _Watcher(self)
            return snapshot

    def after_write(self) -> None:
        with self._loading:
            if self._current is None:
                return
            try:
                self._refresh([])
            except BaseException as error:
                self._current = None  # the write stands, so the next call must read it or fail
                if not isinstance(error, Exception):
                    raise

    def catch_up(self) -> None:
        """Take in other processes' writes. While the file can't be read, the last snapshot is served."""
        with self._loading:
            if self._current is None:
                return
            try:
                self._refresh([])
            except StaleMountError as error:
                _log.error("%s", error)
                self.is_failing = True
                self._current = self._latest = None  # they may hold users who have been forgotten since
            except Exception as error:
                if not self.is_failing:
                    _log.warning("Serving what was last read, as the database can't be read again: %s", error)
                self.is_failing = True

    def require_current_mount(self) -> None:
        """Raise `StaleMountError` if no write can reach this file any more. Other failures may be temporary."""
        try:
            self._database.stamp()
        except StorageError as error:
            if isinstance(error, StaleMountError):
                raise

    def close(self) -> None:
        watcher = self._watcher
        self._watcher = None
        self._current = None
        self._latest = None
        if watcher is not None:
            watcher.stop()

    def reset_in_child(self) -> None:
        """A forked child has no watcher. Its first call checks the inherited snapshot, and starts one."""
        self._watcher = None
        self._current = None

    def _refresh(self, wanted: list[Part]) -> Snapshot:
        stamp = self._database.stamp()  # before reading: a commit in between then only causes one more reading
        snapshot = self._latest
        if snapshot is None or stamp != self._stamp or any(part not in snapshot.values for part in wanted):
            # Forks wait, as a child would inherit the locks that numba and cached properties take meanwhile.
            with self._database.read() as session, forks.writing():
                snapshot = Loader(session, self._feature_cache, snapshot).snapshot(wanted)
        self._latest = snapshot
        self._current = snapshot
        self._stamp = stamp
        self.is_failing = False
        return snapshot


class _Watcher:
    """The thread. It holds its follower weakly, and ends when that is closed or collected, or Python exits."""

    def __init__(self, follower: Follower) -> None:
        self._follower = weakref.ref(follower)
        self._process = os.getpid()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="divsvc-watcher", daemon=True)
        self.stop = weakref.finalize(follower, self._stop)
        self._thread.start()

    def _watch(self) -> None:
        while not self._stopping.wait(WATCH_SECONDS):
            follower = self._follower()
            if follower is not None:
                follower.catch_up()
            del follower

    def _stop(self) -> None:
        if os.getpid() != self._process:
            return
        self._stopping.set()
        if self._thread is not threading.current_thread():
            self._thread.join(limits.BUSY_SECONDS)


def _in_child() -> None:
    for follower in _followers:
        follower.reset_in_child()


os.register_at_fork(after_in_child=_in_child)
