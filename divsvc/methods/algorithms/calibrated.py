"""Calibrated recommendations (Steck, 2018).

Each pick adds the most to (1 - d) (sum of r) - d KL(p || 0.99 q + 0.01 p), where p holds the wanted genre
shares and q the list's. Each of the list's k places holds 1 / k of q, shared among its item's genres.
"""

import numpy as np

from divsvc.methods.kernel import genres
from divsvc.methods.kernel.greedy import Context, greedy
from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed
from divsvc.methods.kernel.pool import TIE, StagedPool, whole_length
from divsvc.methods.kernel.simd import lowest_bit

SMOOTHING = 0.01


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: genres.Genres, step: int) -> int:
    if step == 0:
        genres.start_genres(pool, context.shares, work)
        for i in range(pool.n):
            work.bounds[i] = 1 - np.log(SMOOTHING)
    else:
        genres.spread_over_genres(pool, pool.picks[step - 1], work.held)
    # A gain only falls as the list grows, so it is worked out again only if it could still win.
    diversity = pool.diversity
    best = NOBODY
    to_beat = -np.inf
    for i in range(pool.n):
        own = (1 - diversity) * pool.relevance[i]
        if own + diversity * work.bounds[i] > to_beat and allowed(pool, mask, i):
            work.bounds[i] = _gain(pool, work, i, (to_beat - own) / diversity)
            value = own + diversity * work.bounds[i]
            if value > to_beat:
                best = i
                to_beat = value + TIE
    return best


@inline
def _gain(pool: StagedPool, work: genres.Genres, i: int, needed: float) -> float:
    """How far candidate i lowers the divergence, or a bound on that if it is no more than `needed`."""
    part = 1 / max(genres.genre_count(pool, i), 1)
    gain = 0.0
    for is_exact in range(2):  # the first pass bounds each logarithm by a quotient, which is far cheaper
        gain = 0.0
        for index, word in enumerate(pool.bits[pool.rows[i]]):
            while word:
                genre = 64 * index + lowest_bit(word)
                word &= word - 1
                share = work.shares[genre]
                if share > 0:
                    held = work.held[genre] + share * whole_length(pool) * (SMOOTHING / (1 - SMOOTHING))
                    if is_exact:
                        gain += share * np.log(1 + part / held)
                    else:
                        gain += share * part * (6 * held + part) / (held * (6 * held + 4 * part))
        if gain <= needed:
            break
    return gain


workspace = genres.workspace
select = greedy(choose)
