"""Counting how often lists hold each group of items."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.batch import NO_SKIPS, Batch
from divsvc.methods.kernel.jit import Flags, Ints, OutInts, kernel
from divsvc.values.scores import is_masked

NO_ITEM = -1


class Membership(NamedTuple):
    """The item of catalogue row r is in the groups `groups[starts[r]:starts[r + 1]]`."""

    starts: np.ndarray
    groups: np.ndarray
    per_list: np.ndarray  # by group: the most that one list counts for. 1 counts lists, and k counts rows

    def count_rows(self, offsets: np.ndarray, rows: np.ndarray, skip: np.ndarray = NO_SKIPS) -> np.ndarray:
        """By group, for lists of catalogue rows that are laid end to end."""
        counts = np.zeros(len(self.per_list), np.int64)
        _count.run(offsets, rows, skip, self.starts, self.groups, self.per_list, counts)
        return counts

    def count_lists(self, batch: Batch, positions: np.ndarray) -> np.ndarray:
        """By group, for lists of positions in the batch's pools."""
        offsets = np.arange(batch.lists + 1) * positions.shape[1]
        return self.count_rows(offsets, listed_rows(batch, positions).ravel())

    def count_pools(self, batch: Batch) -> np.ndarray:
        """By group: the most that lists from these pools could count for."""
        return self.count_rows(batch.offsets, batch.rows, ~is_candidate(batch))

    def sum_by_row(self, values: np.ndarray) -> np.ndarray:
        """By catalogue row: the sum of its groups' values."""
        return np.bincount(self._entry_rows(), values[self.groups], len(self.starts) - 1).astype(np.float64)

    def max_by_row(self, values: np.ndarray) -> np.ndarray:
        """By catalogue row: the largest of its groups' values, or 0."""
        largest = np.zeros(len(self.starts) - 1, values.dtype)
        np.maximum.at(largest, self._entry_rows(), values[self.groups])
        return largest

    def _entry_rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def is_candidate(batch: Batch) -> np.ndarray:
    is_scored = ~is_masked(batch.scores)
    return is_scored & ~batch.skip if len(batch.skip) else is_scored


def listed_places(batch: Batch, positions: np.ndarray) -> np.ndarray:
    """The places in the batch's arrays of all the lists' items, list by list."""
    return (positions + batch.offsets[:-1, None])[positions >= 0]


def listed_rows(batch: Batch, positions: np.ndarray) -> np.ndarray:
    """The catalogue rows at these positions, and NO_ITEM past each list's end."""
    rows = np.full(positions.shape, NO_ITEM)
    rows[positions >= 0] = batch.rows[listed_places(batch, positions)]
    return rows


def lists_by_place(batch: Batch) -> np.ndarray:
    """The list of each place in the batch's arrays."""
    return np.repeat(np.arange(batch.lists), np.diff(batch.offsets))


@kernel("exposure counts")
def _count(offsets: Ints, rows: Ints, skip: Flags, starts: Ints, groups: Ints, per_list: Ints, counts: OutInts) -> None:
    last_list = np.full(len(counts), -1)
    held = np.zeros(len(counts), np.int64)  # by group: its items in the last list that had any
    for number in range(len(offsets) - 1):
        for place in range(offsets[number], offsets[number + 1]):
            row = rows[place]
            if row == NO_ITEM or (len(skip) > 0 and skip[place]):
                continue
            for entry in range(starts[row], starts[row + 1]):
                group = groups[entry]
                held[group] = held[group] + 1 if last_list[group] == number else 1
                last_list[group] = number
                counts[group] += held[group] <= per_list[group]
