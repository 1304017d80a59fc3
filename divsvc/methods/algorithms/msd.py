"""Max-sum diversification: after the top item, the largest (1 - d) r + d (mean distance to the picks).

A unit vector's mean similarity to the picks moves no further than their mean vector does. So a candidate's old
value, with that drift, bounds its new one.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed, first_allowed
from divsvc.methods.kernel.pool import TIE, TINY_ERROR, StagedPool, add_last_pick, add_row, clear, summed_similarity
from divsvc.methods.kernel.simd import dot, dots, vector_table

BATCH = 96  # candidates that go through each stage together
TILE = 8  # dot products that are worked out together


class Work(NamedTuple):
    total: np.ndarray  # the sum of the picks' vectors
    totals: np.ndarray  # by step: that sum as it was
    squares: np.ndarray  # by step: the squared length of the picks' mean vector
    drifts: np.ndarray  # by step: how far that mean has moved since
    values: np.ndarray  # by candidate: its value at the step in `valued_at`
    valued_at: np.ndarray
    hopeful: np.ndarray  # of one batch, the candidates that could still win
    rows: np.ndarray  # their catalogue rows
    sums: np.ndarray  # their summed similarities to the picks


@allocating
def workspace(sizes: Sizes) -> Work:
    return Work(
        total=vector_table(1, sizes.dimensions),
        totals=vector_table(sizes.k, sizes.dimensions),
        squares=np.empty(sizes.k),
        drifts=np.empty(sizes.k),
        values=np.empty(sizes.n),
        valued_at=np.empty(sizes.n, np.int64),
        hopeful=np.empty(BATCH, np.int64),
        rows=np.empty(BATCH, np.int64),
        sums=np.empty(BATCH, np.float64),
    )


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: Work, step: int) -> int:
    diversity = pool.diversity
    blanks = add_last_pick(pool, work.total, step)
    tracks_drift = not pool.has_blanks  # a blank has no vector for the bound to hold for
    if step == 0:
        for i in range(pool.n):
            work.values[i] = (1 - diversity) * pool.relevance[i]
            work.valued_at[i] = 0
        return first_allowed(pool, mask)
    square = dot(work.total, 0, work.total, 0) / step**2
    work.drifts[0] = (1 if pool.has_blanks else np.sqrt(square)) + TINY_ERROR
    if tracks_drift:
        _note_drifts(work, step, square)
    most_gain = diversity * work.drifts[0]
    weight = diversity / step
    best = NOBODY
    to_beat = -np.inf
    first = 0
    while first < pool.n and (1 - diversity) * pool.relevance[first] + most_gain > to_beat:
        end = min(first + (BATCH if first > 0 else TILE), pool.n)  # a short first batch sets a value to beat
        count = _find_hopeful(pool, work, first, end, to_beat)
        _sum_similarities(pool, work, count, step, blanks)
        for place in range(count):
            i = work.hopeful[place]
            value = (1 - diversity) * pool.relevance[i] - weight * work.sums[place]
            if tracks_drift:
                work.values[i] = value
                work.valued_at[i] = step
            if value > to_beat and allowed(pool, mask, i):
                best = i
                to_beat = value + TIE
        first = end
    return best


@inline
def _find_hopeful(pool: StagedPool, work: Work, first: int, end: int, to_beat: float) -> int:
    """Put those of some candidates that could still win in `hopeful`, and return their number."""
    count = np.uint64(0)
    for i in range(np.uint64(first), np.uint64(end)):
        work.hopeful[count] = i
        work.rows[count] = pool.rows[i]
        drift = work.drifts[np.uint64(work.valued_at[i])]
        count += np.uint64(work.values[i] + pool.diversity * drift > to_beat)
    return int(count)


@inline
def _sum_similarities(pool: StagedPool, work: Work, count: int, step: int, blanks: int) -> None:
    """Fill `sums` for the first `count` of `hopeful`."""
    in_tiles = 0 if pool.has_blanks else count // TILE * TILE
    for first in range(0, in_tiles, TILE):
        rows = work.rows[first:]
        sums = work.sums[first:]
        tile = dots(
            pool.units,
            (rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7]),
            work.total,
            (np.int64(0),),
        )
        for offset in range(TILE):
            sums[offset] = tile[offset]
    for place in range(in_tiles, count):
        work.sums[place] = summed_similarity(pool, work.hopeful[place], work.total, step, blanks)


@inline
def _note_drifts(work: Work, step: int, square: float) -> None:
    clear(work.totals[step:])
    add_row(work.totals[step:], work.total, 0)
    work.squares[step] = square
    for earlier in range(1, step):
        shared = dot(work.total, 0, work.totals, earlier) / (step * earlier)
        work.drifts[earlier] = np.sqrt(max(square + work.squares[earlier] - 2 * shared, 0.0) + TINY_ERROR)


select = greedy(choose)
