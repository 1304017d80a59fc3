"""What users have rated, as exclusions and genre preferences need it."""

from typing import Protocol

import numpy as np

from divsvc.errors import OptionError
from divsvc.methods.chunk import UserItems, group_offsets


class Ratings(Protocol):
    """Each door that has ratings supplies these, for the users whose stored ids are from `first` to `last`."""

    def rated(self, first: int, last: int) -> UserItems: ...

    def latest(self, first: int, last: int, count: int) -> UserItems:
        """Each user's newest ratings, oldest first. Of those with one time, the lower item counts as newer."""
        ...


class RatingsInMemory:
    """From pairs of users and items, and each pair's time as a number, with NaN for none."""

    def __init__(self, pairs: UserItems, times: np.ndarray | None) -> None:
        self._has_times = times is not None
        times = np.full(len(pairs.users), np.nan) if times is None else times
        # A pair that stands several times counts once, at its last time.
        order = np.lexsort((np.nan_to_num(times, nan=-np.inf), pairs.rows, pairs.users))
        users = pairs.users[order]
        rows = pairs.rows[order]
        is_last = np.ones(len(order), bool)
        is_last[:-1] = (users[1:] != users[:-1]) | (rows[1:] != rows[:-1])
        self._users = users[is_last]
        self._rows = rows[is_last]
        self._times = times[order][is_last]

    def rated(self, first: int, last: int) -> UserItems:
        span = self._span(first, last)
        return UserItems(self._users[span], self._rows[span])

    def latest(self, first: int, last: int, count: int) -> UserItems:
        if not self._has_times:
            raise no_times_error()
        span = self._span(first, last)
        timed = span.start + np.flatnonzero(~np.isnan(self._times[span]))
        timed = timed[np.lexsort((-self._rows[timed], self._times[timed], self._users[timed]))]
        offsets = group_offsets(self._users[timed])
        newer = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(len(timed)) - 1
        kept = timed[newer < count]
        return UserItems(self._users[kept], self._rows[kept])

    def _span(self, first: int, last: int) -> slice:
        return slice(int(self._users.searchsorted(first)), int(self._users.searchsorted(last, "right")))


def no_times_error() -> OptionError:
    return OptionError("recent counts each user's latest ratings, and no rating has a time; load them with rated_at")
