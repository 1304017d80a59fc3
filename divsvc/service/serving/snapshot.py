"""One state of a database in memory, as far as calls have needed it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import cast

from divsvc.errors import NotFoundError, OptionError
from divsvc.features.loaded import FeatureCache
from divsvc.storage import served
from divsvc.storage.served import Marks
from divsvc.storage.session import Session


class Part[T]:
    """Names something that a snapshot can hold, and knows how to read it. Equal parts are held once."""

    most_held: int | None = None  # of this class; past that, the one that was loaded first goes

    def version(self, marks: Marks) -> object:
        """While this stays equal, the value in memory is right."""
        raise NotImplementedError

    def read(self, loader: "Loader", old: T | None) -> T:
        """`old` is the value that is out of date. Calls may still be using it, so it must not be changed."""
        raise NotImplementedError


class NotLoadedError(Exception):
    """A call needs a part that the snapshot lacks, or with None a first snapshot. It is made again once that is in."""

    def __init__(self, part: Part | None) -> None:
        self.part = part


class Snapshot:
    """It never changes, so a call that has one needs no lock, and sees one state throughout."""

    def __init__(self, marks: Marks, values: Mapping[Part, object]) -> None:
        self.marks = marks
        self.values = values

    def get[T](self, part: Part[T]) -> T:
        try:
            return self.values[part]  # type: ignore[return-value]
        except KeyError:
            raise NotLoadedError(part) from None


class Loader:
    """Makes the snapshot of a session's state. It shares with the previous one each part that is still right."""

    def __init__(self, session: Session, feature_cache: FeatureCache, previous: Snapshot | None) -> None:
        self.session = session
        self.feature_cache = feature_cache
        self.marks = served.marks(session)
        is_same_database = previous is not None and previous.marks.origin == self.marks.origin
        self._held = [] if previous is None else list(previous.values)
        self.previous = previous if previous is not None and is_same_database else Snapshot(self.marks, {})
        self._values: dict[Part, object] = {}

    def get[T](self, part: Part[T]) -> T:
        if part not in self._values:
            old = cast(T | None, self.previous.values.get(part))
            is_right = old is not None and part.version(self.previous.marks) == part.version(self.marks)
            self._values[part] = old if is_right else part.read(self, old)
        return cast(T, self._values[part])

    def snapshot(self, wanted: Iterable[Part]) -> Snapshot:
        """With the wanted parts, and those of the previous snapshot that still exist."""
        for part in self._held:
            with suppress(NotFoundError, OptionError):  # the next call that needs it gets the error
                self.get(part)
        for part in wanted:
            self.get(part)
            alike = [other for other in self._values if type(other) is type(part) and other != part]
            if part.most_held is not None and len(alike) >= part.most_held:
                del self._values[alike[0]]
        return Snapshot(self.marks, self._values)
