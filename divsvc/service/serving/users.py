"""Users' ids and histories, and the keys of lists, in memory."""

import numpy as np

from divsvc.methods.chunk import UserItems
from divsvc.pools.ratings import no_times_error
from divsvc.service.serving.snapshot import Loader, Part
from divsvc.storage import list_keys, served, users
from divsvc.storage.served import Marks
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex


def ready_for_calls(index: IdIndex) -> IdIndex:
    """An index makes its tables when it is first searched. That is done here, so that no call waits for it."""
    index.search(["0"])
    index.rows_of_ids(np.zeros(1, np.int64))
    return index


class _TextUsersPart(Part[IdIndex]):
    """Empty where users' ids are integers."""

    def version(self, marks: Marks) -> object:
        return marks.text_users, marks.erasure

    def read(self, loader: Loader, old: IdIndex | None) -> IdIndex:
        return ready_for_calls(users.text_user_index(loader.session))


class _ListKeysPart(Part[IdIndex]):
    def version(self, marks: Marks) -> object:
        return marks.list_keys

    def read(self, loader: Loader, old: IdIndex | None) -> IdIndex:
        return ready_for_calls(list_keys.key_index(loader.session))


class Histories:
    """What each user has rated, oldest first."""

    def __init__(self, session: Session) -> None:
        counts = served.rating_counts(session)
        self._users = counts["user_id"].to_numpy()
        self._offsets = np.concatenate([[0], counts["rated"].to_numpy().cumsum()])
        self._timed = counts["timed"].to_numpy()  # how many of each user's last ones have a time
        self._item_ids = served.rated_items(session).to_numpy()
        self.has_times = bool(self._timed.any())

    def rated(self, user: int) -> np.ndarray:
        place = self._place_of(user)
        if place is None:
            return self._item_ids[:0]
        return self._item_ids[self._offsets[place] : self._offsets[place + 1]]

    def latest(self, user: int, count: int) -> np.ndarray:
        place = self._place_of(user)
        if place is None:
            return self._item_ids[:0]
        end = self._offsets[place + 1]
        return self._item_ids[end - min(count, self._timed[place]) : end]

    def _place_of(self, user: int) -> int | None:
        place = int(self._users.searchsorted(user))
        return place if place < len(self._users) and self._users[place] == user else None


class OneUsersRatings:
    """The `Ratings` of a live call, which asks about one user: `first` and `last` are the same."""

    def __init__(self, histories: Histories, items: IdIndex) -> None:
        self._histories = histories
        self._items = items

    def rated(self, first: int, last: int) -> UserItems:
        return self._pairs(first, self._histories.rated(first))

    def latest(self, first: int, last: int, count: int) -> UserItems:
        if not self._histories.has_times:
            raise no_times_error()
        return self._pairs(first, self._histories.latest(first, count))

    def _pairs(self, user: int, item_ids: np.ndarray) -> UserItems:
        return UserItems(np.full(len(item_ids), user), self._items.rows_of_ids(item_ids))


class _HistoriesPart(Part[Histories]):
    def version(self, marks: Marks) -> object:
        return marks.ratings

    def read(self, loader: Loader, old: Histories | None) -> Histories:
        return Histories(loader.session)


TEXT_USERS = _TextUsersPart()
LIST_KEYS = _ListKeysPart()
HISTORIES = _HistoriesPart()
