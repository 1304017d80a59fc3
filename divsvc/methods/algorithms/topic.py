"""Topic diversification (Ziegler et al., 2005).

After the top item, rank the rest by summed similarity to the picks, least similar first, and take the
smallest (1 - d) (pool rank) + d (that rank).
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed, first_allowed
from divsvc.methods.kernel.pool import StagedPool, add_last_pick, eight_similarities, summed_similarity
from divsvc.methods.kernel.simd import vector_table

TILE = 8  # dot products that are worked out together
RANK_TIE = 1e-9


class Work(NamedTuple):
    total: np.ndarray  # the sum of the picks' vectors
    sums: np.ndarray  # by candidate: its summed similarity to the picks


@allocating
def workspace(sizes: Sizes) -> Work:
    return Work(total=vector_table(1, sizes.dimensions), sums=np.empty(sizes.n + TILE - 1, np.float32))


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: Work, step: int) -> int:
    blanks = add_last_pick(pool, work.total, step)
    if step == 0:
        return first_allowed(pool, mask)
    _sum_similarities(pool, work, step, blanks)
    # Only an item less similar than every better-scored one can win, so few ranks need counting.
    diversity = pool.diversity
    best = NOBODY
    to_beat = np.inf
    least_sum = np.inf
    for i in range(pool.n):
        if (1 - diversity) * i >= to_beat:
            break
        if work.sums[i] < least_sum and allowed(pool, mask, i):
            least_sum = work.sums[i]
            value = (1 - diversity) * i + diversity * _rank(work.sums, pool.n, i)
            if value < to_beat:
                best = i
                to_beat = value - RANK_TIE
    return best


@inline
def _sum_similarities(pool: StagedPool, work: Work, step: int, blanks: int) -> None:
    if pool.has_blanks:
        for i in range(pool.n):
            work.sums[i] = summed_similarity(pool, i, work.total, step, blanks)
    else:
        for first in range(0, pool.n, TILE):
            tile = eight_similarities(pool, first, work.total, 0)
            sums = work.sums[first:]
            for offset in range(TILE):
                sums[offset] = tile[offset]
    for earlier in range(step):
        work.sums[pool.picks[earlier]] = np.inf


@inline
def _rank(sums: np.ndarray, n: int, i: int) -> int:
    own = sums[i]
    rank = np.int32(0)  # 32 bits, like the sums, so that the loop is vectorised
    for j in range(n):
        rank = np.int32(rank + ((sums[j] < own) | ((sums[j] == own) & (np.int32(j) < np.int32(i)))))
    return int(rank)


select = greedy(choose)
