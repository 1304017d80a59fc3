"""Some users' pools, and pairs of users and items grouped to match them."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.batch import Batch
from divsvc.values.id_index import IdIndex


class UserItems(NamedTuple):
    """Pairs of a user's stored id and an item's catalogue row, which is -1 for an item that isn't there."""

    users: np.ndarray
    rows: np.ndarray

    def between(self, first: int, last: int) -> "UserItems":
        """Of pairs that are sorted by user, those of a range of users."""
        span = slice(self.users.searchsorted(first), self.users.searchsorted(last, "right"))
        return UserItems(self.users[span], self.rows[span])


class Grouped(NamedTuple):
    """List p has `values[starts[p]:starts[p + 1]]`."""

    starts: np.ndarray
    values: np.ndarray


class Chunk(NamedTuple):
    users: np.ndarray | None  # their stored ids, sorted; None for the one list that is meant for everyone
    batch: Batch

    @property
    def span(self) -> tuple[int, int] | None:
        """The first and the last user."""
        return None if self.users is None else (int(self.users[0]), int(self.users[-1]))

    def lists_of(self, users: np.ndarray) -> np.ndarray:
        """Each of these users' list here, or -1."""
        if self.users is None:
            return np.zeros(len(users), np.int64)
        return IdIndex("user", self.users).rows_of_ids(users)

    def by_list(self, pairs: UserItems) -> Grouped:
        if self.users is not None and len(self.users) == 1:  # a live call, which has no time for the general way
            rows = pairs.rows[(pairs.users == self.users[0]) & (pairs.rows >= 0)]
            return Grouped(np.array((0, len(rows))), rows)
        if self.users is not None and (pairs.users[1:] >= pairs.users[:-1]).all() and pairs.rows.min(initial=0) >= 0:
            starts = pairs.users.searchsorted(self.users)
            ends = pairs.users.searchsorted(self.users, "right")
            if (ends - starts).sum() == len(pairs.users):  # all are these users', as stored ratings mostly are
                return Grouped(np.append(starts, len(pairs.users)), pairs.rows)
        return grouped(self.lists_of(pairs.users), pairs.rows, self.batch.lists)


def group_offsets(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and then the end."""
    if len(keys) == 0:
        return np.zeros(1, np.int64)
    return np.r_[0, np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys)]


def grouped(lists: np.ndarray, values: np.ndarray, count: int) -> Grouped:
    """The values by list, in their order, without those whose list or value is -1."""
    found = (lists >= 0) & (values >= 0)
    if not found.all():
        lists = lists[found]
        values = values[found]
    starts = np.concatenate([[0], np.bincount(lists, minlength=count).cumsum()])
    is_in_order = (lists[1:] >= lists[:-1]).all()
    return Grouped(starts, values if is_in_order else values[lists.argsort(kind="stable")])
