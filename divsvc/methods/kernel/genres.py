"""A pool's genres, and the shares wanted of them: the ground of the genre methods.

A loop over an item's genres takes the lowest bit of each word, and clears it with `word &= word - 1`.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Sizes
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed
from divsvc.methods.kernel.pool import TIE, StagedPool
from divsvc.methods.kernel.simd import bit_count, lowest_bit


class Genres(NamedTuple):
    shares: np.ndarray  # by genre; they add up to 1, or are all 0
    held: np.ndarray  # by genre: what the picks have of it, in the method's own terms
    weights: np.ndarray  # by genre: what an item gains by having it
    bounds: np.ndarray  # by candidate: no less than its gain


@allocating
def workspace(sizes: Sizes) -> Genres:
    return Genres(
        shares=np.empty(sizes.labels),
        held=np.empty(sizes.labels),
        weights=np.empty(sizes.labels),
        bounds=np.empty(sizes.n),
    )


@inline
def genre_count(pool: StagedPool, i: int) -> int:
    count = 0
    for word in pool.bits[pool.rows[i]]:
        count += bit_count(word)
    return count


@inline
def add_to_genres(pool: StagedPool, i: int, totals: np.ndarray, amount: float) -> None:
    for index, word in enumerate(pool.bits[pool.rows[i]]):
        while word:
            totals[64 * index + lowest_bit(word)] += amount
            word &= word - 1


@inline
def spread_over_genres(pool: StagedPool, i: int, totals: np.ndarray) -> None:
    """Share 1 among candidate i's genres."""
    add_to_genres(pool, i, totals, 1 / max(genre_count(pool, i), 1))


@inline
def summed_weight(pool: StagedPool, i: int, weights: np.ndarray) -> float:
    total = 0.0
    for index, word in enumerate(pool.bits[pool.rows[i]]):
        while word:
            total += weights[64 * index + lowest_bit(word)]
            word &= word - 1
    return total


@routine
def set_shares(pool: StagedPool, wanted: np.ndarray, shares: np.ndarray) -> None:
    """Scale the wanted shares to add up to 1. Where none are wanted, take the pool's own."""
    total = 0.0
    for genre in range(len(wanted)):
        shares[genre] = wanted[genre]
        total += wanted[genre]
    if total == 0:
        for i in range(pool.n):
            spread_over_genres(pool, i, shares)
        for genre in range(len(wanted)):
            total += shares[genre]
    if total > 0:
        for genre in range(len(wanted)):
            shares[genre] /= total


@inline
def start_genres(pool: StagedPool, wanted: np.ndarray, genres: Genres) -> None:
    set_shares(pool, wanted, genres.shares)
    for genre in range(len(wanted)):
        genres.held[genre] = 0.0
    for i in range(pool.n):
        genres.bounds[i] = 2.0  # weights add up to 1 at most


@inline
def best_by_weights(pool: StagedPool, mask: Mask, genres: Genres, total: float, favoured: int, bonus: float) -> int:
    """The largest (1 - d) r + d (summed weight, with a `bonus` for the `favoured` genre) / total.

    Weights must only fall as the list grows, so that old sums are bounds.
    """
    scale = pool.diversity / total if total > 0 else 0.0
    best = NOBODY
    to_beat = -np.inf
    for i in range(pool.n):
        is_favoured = pool.bits[pool.rows[i], favoured // 64] >> (favoured % 64) & 1
        own = (1 - pool.diversity) * pool.relevance[i] + scale * bonus * is_favoured
        if own + scale * genres.bounds[i] > to_beat and allowed(pool, mask, i):
            genres.bounds[i] = summed_weight(pool, i, genres.weights)
            value = own + scale * genres.bounds[i]
            if value > to_beat:
                best = i
                to_beat = value + TIE
    return best
