"""Many pools laid end to end."""

from typing import NamedTuple

import numpy as np

NO_SKIPS = np.empty(0, bool)
NO_SHARES = np.empty((1, 0))
NO_RECENT = np.empty((1, 0), np.int64)
NO_SPANS = np.zeros((1, 2), np.int64)
NO_ROWS = np.empty(0, np.int64)
CANDIDATES_PER_TASK = 20_000  # below this a thread costs more than it saves


class Batch(NamedTuple):
    offsets: np.ndarray  # pool p is offsets[p]:offsets[p + 1] of the next three
    scores: np.ndarray
    rows: np.ndarray
    skip: np.ndarray = NO_SKIPS  # the excluded candidates, or empty for none
    shares: np.ndarray = NO_SHARES  # these three have one row per pool, or one for all
    recent: np.ndarray = NO_RECENT
    shown_spans: np.ndarray = NO_SPANS  # where a pool's part of `shown` starts and ends
    shown: np.ndarray = NO_ROWS  # catalogue rows, oldest first, none twice for a pool; `skip` has them too
    inserted: int = 0  # how many places at the end of each pool are those of `rules.insertion`

    @property
    def lists(self) -> int:
        return len(self.offsets) - 1

    def shown_for(self, number: int) -> np.ndarray:
        start, end = self.shown_spans[number % len(self.shown_spans)]
        return self.shown[start:end]

    def part(self, first: int, end: int) -> "Batch":
        """A run of the pools, without copying."""
        return self._replace(
            offsets=self.offsets[first : end + 1],
            shares=_rows_for(self.shares, slice(first, end)),
            recent=_rows_for(self.recent, slice(first, end)),
            shown_spans=_rows_for(self.shown_spans, slice(first, end)),
        )

    def take(self, lists: np.ndarray) -> "Batch":
        """Any of the pools, copied."""
        sizes = self.offsets[lists + 1] - self.offsets[lists]
        offsets = np.concatenate([[0], sizes.cumsum()])
        places = np.arange(offsets[-1]) + np.repeat(self.offsets[lists] - offsets[:-1], sizes)
        return self._replace(
            offsets=offsets,
            scores=self.scores[places],
            rows=self.rows[places],
            skip=self.skip[places] if len(self.skip) else self.skip,
            shares=_rows_for(self.shares, lists),
            recent=_rows_for(self.recent, lists),
            shown_spans=_rows_for(self.shown_spans, lists),
        )


def _rows_for(table: np.ndarray, lists: slice | np.ndarray) -> np.ndarray:
    return table if len(table) == 1 else table[lists]
