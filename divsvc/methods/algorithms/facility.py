"""Facility location: a list that represents its pool.

After the top item, each pick adds the most to (1 - d) (mean r) + d (the pool's mean of its greatest
non-negative similarity to a pick).
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed, first_allowed
from divsvc.methods.kernel.pool import TIE, StagedPool, four_rows, is_blank, whole_length
from divsvc.methods.kernel.simd import dots

ONE = 2**24  # similarities are held as multiples of 1 / ONE, whose sums are exact in any order
BLOCK = 64  # rows that stay in the cache while all others pass by
TILE = 4  # similarities are worked out in squares of this side


class Work(NamedTuple):
    similarities: np.ndarray  # candidates x candidates
    served: np.ndarray  # by candidate: its greatest similarity to a pick
    values: np.ndarray  # by candidate: no less than its value


@allocating
def workspace(sizes: Sizes) -> Work:
    padded = sizes.n + TILE - 1
    return Work(
        similarities=np.empty((padded, padded), np.int32),
        served=np.empty(sizes.n, np.int32),
        values=np.empty(sizes.n),
    )


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: Work, step: int) -> int:
    served = work.served
    if step == 0:
        _fill(pool, work.similarities)
        for i in range(pool.n):
            served[i] = 0
            work.values[i] = np.inf
        return first_allowed(pool, mask)
    newest = work.similarities[pool.picks[step - 1]]
    for j in range(pool.n):
        served[j] = max(served[j], newest[j])
    # A gain only falls as the list grows, so it is worked out again only if it could still win.
    diversity = pool.diversity
    best = NOBODY
    to_beat = -np.inf
    for i in range(pool.n):
        if work.values[i] > to_beat and allowed(pool, mask, i):
            own = work.similarities[i]
            gain = 0
            for j in range(pool.n):
                gain += int(max(np.int32(own[j] - served[j]), np.int32(0)))
            work.values[i] = (1 - diversity) * pool.relevance[i] + diversity * whole_length(pool) * gain / (
                ONE * pool.n
            )
            if work.values[i] > to_beat:
                best = i
                to_beat = work.values[i] + TIE
    return best


@routine
def _fill(pool: StagedPool, similarities: np.ndarray) -> None:
    for block in range(0, pool.n, BLOCK):
        for j in range(block, pool.n, TILE):
            right_rows = four_rows(pool, j)
            for i in range(block, min(block + BLOCK, j + 1), TILE):
                tile = dots(pool.units, four_rows(pool, i), pool.units, right_rows)
                for down in range(TILE):
                    for across in range(TILE):
                        row = np.uint64(i + down)
                        column = np.uint64(j + across)
                        value = np.int32(tile[TILE * down + across] * np.float32(ONE))
                        similarities[row, column] = value
                        similarities[column, row] = value
    for i in range(pool.n):
        if is_blank(pool, i):
            typical = np.int32(pool.typical * ONE)
            for j in range(pool.n):
                similarities[i, j] = typical
                similarities[j, i] = typical
        else:
            similarities[i, i] = ONE


select = greedy(choose)
