"""Telling those in this process who hold a database's contents in memory of each write to it."""

from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

from divsvc.storage.database import Database
from divsvc.storage.forks import ForkSafeLock


class Listener(Protocol):
    def after_write(self) -> None: ...


_listeners: WeakKeyDictionary[Listener, Path] = WeakKeyDictionary()
_listeners_lock = ForkSafeLock()


class FollowedDatabase(Database):
    """A write returns only once every listener to the file has taken it in, whichever object they listen through."""

    def add_listener(self, listener: Listener) -> None:
        """For as long as the listener lives."""
        with _listeners_lock:
            _listeners[listener] = self.path

    def _notify_listeners(self) -> None:
        with _listeners_lock:
            listeners = [listener for listener, path in _listeners.items() if path == self.path]
        for listener in listeners:
            listener.after_write()


class ReadOnlyDatabase(FollowedDatabase):
    """It treats the file as one that it has no right to write. An older format is upgraded in a private copy."""

    def _may_write(self) -> bool:
        return False
