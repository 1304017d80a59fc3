"""Finding held-out items in lists. Gains by genre follow TREC's ndeval, with genres as subtopics."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.jit import (
    Floats,
    Ints,
    IntTable,
    inline,
    kernel,
)
from divsvc.methods.kernel.simd import bit_count, lowest_bit
from divsvc.methods.kernel.staging import largest_pool
from divsvc.metrics.outputs import OutFloats, OutFloatTable

ALPHA = 0.5  # the share of its worth that a genre loses with each hit that has it


def rank_discounts(k: int) -> np.ndarray:
    return 1 / np.log2(np.arange(k) + 2.0)


class ItemSets(NamedTuple):
    """User u has the catalogue rows `rows[starts[u]:starts[u + 1]]`, sorted."""

    starts: np.ndarray
    rows: np.ndarray


class Hits(NamedTuple):
    """Ranks count only the items that are not ignored."""

    is_hit: np.ndarray  # users x ranks
    genre_gains: np.ndarray  # users x ranks: what a hit's genres were still worth
    found: np.ndarray  # the rest are by user
    first_rank: np.ndarray  # infinite without a hit
    genres_found: np.ndarray
    cutoffs: np.ndarray  # k, minus the ignored items in the list


class Truth:
    """Some users' held-out items, and the most that a list could gain from them. Arrays are by user.

    An ignored item is neither a hit nor a miss: it leaves the list, later items move up, and the list's cutoff falls
    by one.

    Attributes:
        k: The length that lists are measured at.
        is_scored: Whether the user counts in the means. One who does and has no relevant item scores 0.
        sizes: How many relevant items the user has.
        genres: How many genres those have.
        has_genres: Whether any item of the catalogue has a genre.
    """

    def __init__(self, relevant: ItemSets, ignored: ItemSets, is_scored: np.ndarray, bits: np.ndarray, k: int) -> None:
        """An item that is both `relevant` and `ignored` is relevant. `bits` has each catalogue row's genres."""
        self._relevant = relevant
        self._ignored = ignored
        self._bits = bits
        self.k = k
        self.is_scored = is_scored
        self.sizes = np.diff(relevant.starts)
        self.genres = np.zeros(len(self.sizes))
        self.has_genres = bool(bits.any())
        self._alpha_dcg_by_size = np.zeros((len(self.sizes), min(k, self.sizes.max(initial=0)) + 1))
        _find_ideals.run(*relevant, bits, rank_discounts(k), self.genres, self._alpha_dcg_by_size)

    def hits(self, listed: np.ndarray) -> Hits:
        """For a list of catalogue rows per user, or one for all, padded with -1."""
        users = len(self.sizes)
        hits = Hits(
            is_hit=np.zeros((users, listed.shape[1])),
            genre_gains=np.zeros((users, listed.shape[1])),
            found=np.zeros(users),
            first_rank=np.full(users, np.inf),
            genres_found=np.zeros(users),
            cutoffs=np.full(users, float(self.k)),
        )
        _find_hits.run(*self._relevant, *self._ignored, self._bits, listed, *hits)
        return hits._replace(cutoffs=hits.cutoffs.astype(np.int64))

    def compute_ideal_dcg(self, cutoffs: np.ndarray) -> np.ndarray:
        """The DCG of a list that starts with the relevant items."""
        return np.cumulative_sum(rank_discounts(self.k), include_initial=True)[np.minimum(self.sizes, cutoffs)]

    def compute_ideal_alpha_dcg(self, cutoffs: np.ndarray) -> np.ndarray:
        """The alpha-DCG of the greedy best list."""
        return self._alpha_dcg_by_size[np.arange(len(cutoffs)), np.minimum(self.sizes, cutoffs)]

    def compute_ideal_err(self, cutoffs: np.ndarray) -> np.ndarray:
        """The summed ERR of the genres, if every item had them all."""
        ranks = np.arange(1, self.k + 1)
        return self.genres * np.cumulative_sum((1 - ALPHA) ** (ranks - 1) / ranks, include_initial=True)[cutoffs]


@inline
def _take_genres(words: np.ndarray, worth: np.ndarray) -> float:
    """What an item's genres are still worth. Each then loses `ALPHA` of its worth."""
    gain = 0.0
    for column, word in enumerate(words):
        while word:
            genre = 64 * column + lowest_bit(word)
            gain += worth[genre]
            worth[genre] *= 1 - ALPHA
            word &= word - 1
    return gain


@kernel("ideal lists")
def _find_ideals(
    starts: Ints, rows: Ints, bits: IntTable, discounts: Floats, genres: OutFloats, alpha_dcg: OutFloatTable
) -> None:
    most = largest_pool(starts)
    worth = np.empty(64 * bits.shape[1])
    words = np.empty((bits.shape[1], most), np.int64)  # the user's items' genres
    gains = np.empty(most)  # what each of those items' genres are still worth
    for user in range(len(genres)):
        size = starts[user + 1] - starts[user]
        worth[:] = 1.0
        gains[:size] = 0.0
        for column in range(bits.shape[1]):
            union = 0
            for at in range(size):
                words[column, at] = bits[rows[starts[user] + at], column]
                gains[at] += bit_count(words[column, at])
                union |= words[column, at]
            genres[user] += bit_count(union)
        for rank in range(min(len(discounts), size)):
            alpha_dcg[user, rank + 1] = alpha_dcg[user, rank] + _take_best(words, gains, size, worth) * discounts[rank]


@inline
def _take_best(words: np.ndarray, gains: np.ndarray, size: int, worth: np.ndarray) -> float:
    """Return the largest gain, and lower the others for its item's genres. Ties go to the later item, as in ndeval."""
    best = 0
    best_gain = -np.inf
    for at in range(size):
        best = at if gains[at] >= best_gain else best
        best_gain = max(best_gain, gains[at])
    gains[best] = -np.inf
    for column in range(len(words)):
        word = words[column, best]
        while word:
            bit = word & -word
            genre = 64 * column + lowest_bit(word)
            loss = ALPHA * worth[genre]
            worth[genre] -= loss
            for at in range(size):
                gains[at] -= loss if words[column, at] & bit else 0.0
            word -= bit
    return best_gain


@kernel("hits")
def _find_hits(
    starts: Ints,
    rows: Ints,
    ignored_starts: Ints,
    ignored_rows: Ints,
    bits: IntTable,
    listed: IntTable,
    is_hit: OutFloatTable,
    genre_gains: OutFloatTable,
    found: OutFloats,
    first_rank: OutFloats,
    genres_found: OutFloats,
    cutoffs: OutFloats,
) -> None:
    worth = np.empty(64 * bits.shape[1])
    held_by = np.full(len(bits), -1, np.int32)  # by catalogue row: the last user who held it
    ignored_by = np.full(len(bits), -1, np.int32)
    for user in range(len(found)):
        for at in range(starts[user], starts[user + 1]):
            held_by[rows[at]] = user
        for at in range(ignored_starts[user], ignored_starts[user + 1]):
            ignored_by[ignored_rows[at]] = user
        ignored_count = 0
        for position in range(listed.shape[1]):
            row = listed[user % len(listed), position]
            if row < 0:
                continue
            if held_by[row] != user:
                ignored_count += ignored_by[row] == user
                continue
            rank = position - ignored_count
            if found[user] == 0:
                first_rank[user] = rank + 1
                worth[:] = 1.0
            found[user] += 1
            is_hit[user, rank] = 1
            genre_gains[user, rank] = _take_genres(bits[row], worth)
        cutoffs[user] -= ignored_count
        if found[user] > 0:
            for genre in range(len(worth)):
                genres_found[user] += worth[genre] < 1
