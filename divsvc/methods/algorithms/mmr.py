"""Maximal marginal relevance (Carbonell and Goldstein, 1998).

After the top item, take the largest (1 - d) r - d (greatest similarity to a pick).
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed, first_allowed, is_free
from divsvc.methods.kernel.pool import TIE, TINY_ERROR, StagedPool, eight_similarities, similarity

TILE = 8  # similarities that are worked out together
HEAD = 40  # the best candidates, from which most picks come
HEAD_NUMBERS = 8192  # fewer where their vectors have more numbers than this, and so leave the fastest cache


class Work(NamedTuple):
    nearest: np.ndarray  # by candidate: its greatest similarity to the picks that it has been compared with
    compared: np.ndarray  # by candidate: how many picks those are
    ceilings: np.ndarray  # by tile of candidates: no less than any of their values


@allocating
def workspace(sizes: Sizes) -> Work:
    padded = sizes.n + TILE - 1
    return Work(
        nearest=np.empty(padded, np.float32),
        compared=np.empty(padded, np.int64),
        ceilings=np.empty(padded // TILE, np.float64),
    )


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: Work, step: int) -> int:
    if step == 0:
        for i in range(pool.n):
            work.nearest[i] = -1 - TINY_ERROR
            work.compared[i] = 0
        for first in range(0, pool.n, TILE):
            work.ceilings[first // TILE] = _value(pool, first, work.nearest[first])
        return first_allowed(pool, mask)
    if not pool.has_blanks:
        _compare_head(pool, work, step)
    # A value only falls as the list grows, so past the head it is brought up to date only while it could still win.
    best = NOBODY
    to_beat = -np.inf
    for tile in range((pool.n + TILE - 1) // TILE):
        if work.ceilings[tile] <= to_beat:
            continue
        ceiling = -np.inf
        for i in range(tile * TILE, min((tile + 1) * TILE, pool.n)):
            value = _value(pool, i, work.nearest[i])
            if value > to_beat and is_free(mask, i):
                value = _updated_value(pool, work, i, step, to_beat)
                if value > to_beat and allowed(pool, mask, i):
                    best = i
                    to_beat = value + TIE
            ceiling = max(ceiling, value)
        work.ceilings[tile] = ceiling
    return best


@inline
def _updated_value(pool: StagedPool, work: Work, i: int, step: int, to_beat: float) -> float:
    """Compare a candidate with the picks that it has missed, until it can no longer win."""
    nearest = work.nearest[i]
    compared = work.compared[i]
    while compared < step and _value(pool, i, nearest) > to_beat:
        nearest = max(nearest, np.float32(similarity(pool, i, pool.picks[compared])))
        compared += 1
    work.nearest[i] = nearest
    work.compared[i] = compared
    return _value(pool, i, nearest)


@inline
def _value(pool: StagedPool, i: int, nearest: float) -> float:
    return (1 - pool.diversity) * pool.relevance[i] - pool.diversity * nearest


@inline
def _compare_head(pool: StagedPool, work: Work, step: int) -> None:
    """Compare the best candidates with the newest pick. For them that is quicker than asking which need it."""
    head = min(HEAD_NUMBERS // pool.units.shape[1], HEAD, pool.n)
    least_value = _value(pool, min(1, pool.n - 1), 1.0)
    for first in range(0, pool.n if step == 1 else head, TILE):
        if first >= head and _value(pool, first, -1.0) < least_value:
            break
        tile = eight_similarities(pool, first, pool.units, pool.rows[pool.picks[step - 1]])
        nearest = work.nearest[first:]
        compared = work.compared[first:]
        for offset in range(TILE):
            nearest[offset] = max(nearest[offset], tile[offset])
        for offset in range(TILE):
            compared[offset] = step


select = greedy(choose)
