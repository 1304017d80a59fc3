"""The ratings of a database, as exclusions and genre preferences need them."""

from divsvc.methods.chunk import UserItems
from divsvc.pools.ratings import no_times_error
from divsvc.storage import ratings
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex


class StoredRatings:
    """Those that a model may learn from: a split's training part, or all."""

    def __init__(self, session: Session, split_id: int | None, items: IdIndex) -> None:
        self._session = session
        self._split_id = split_id
        self._items = items
        self._last_read: dict[tuple[int, int], UserItems] = {}  # exclusions and preferences ask for the same

    def rated(self, first: int, last: int) -> UserItems:
        if (first, last) not in self._last_read:
            users, item_ids = ratings.pairs(self._session, self._split_id, first, last)
            self._last_read = {(first, last): UserItems(users, self._items.rows_of_ids(item_ids))}
        return self._last_read[first, last]

    def latest(self, first: int, last: int, count: int) -> UserItems:
        users, item_ids = ratings.latest_pairs(self._session, self._split_id, first, last, count)
        if len(users) == 0 and not ratings.have_times(self._session):
            raise no_times_error()
        return UserItems(users, self._items.rows_of_ids(item_ids))
