"""Whole-list search: maximise (1 - d) (score kept) + d ILD.

From the plain list, make the best swap of one item for another until no swap helps. Then try the
least bad swaps as detours: one stands if a second swap more than makes up for it. ILD is the mean
distance of the pairs that have an item of the list, whether the other is of the list or was shown before.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes, arrange, by_score
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask_state import MOST, NOBODY, Mask, groups_of, is_in, is_placed
from divsvc.methods.kernel.pool import (
    TIE,
    TINY_ERROR,
    StagedPool,
    add_row,
    clear,
    is_blank,
    plain_gain,
    similarity,
    summed_similarity,
)
from divsvc.methods.kernel.simd import dot, vector_table

DETOURS = 2
SWAPS_PER_ITEM = 40  # the list only gets better, so this limit is only a guard against rounding


class Work(NamedTuple):
    members: np.ndarray  # the list's candidates, sorted
    trial: np.ndarray
    total: np.ndarray  # the sum of the members' and the shown items' vectors
    # By rank: what the objective gains from the members above a rank each moving up or down one place,
    # and from that rank's member leaving for a worse-scored or a better-scored candidate.
    up: np.ndarray
    down: np.ndarray
    for_worse: np.ndarray
    for_better: np.ndarray
    counts: np.ndarray  # by rule group
    tried: np.ndarray  # the newcomers of detours that led nowhere


class Swap(NamedTuple):
    rank: int  # of the member that leaves; NOBODY where no swap was found
    newcomer: int
    gain: float


@allocating
def workspace(sizes: Sizes) -> Work:
    return Work(
        members=np.empty(sizes.k, np.int64),
        trial=np.empty(sizes.k, np.int64),
        total=vector_table(1, sizes.dimensions),
        up=np.empty(sizes.k + 1),
        down=np.empty(sizes.k + 1),
        for_worse=np.empty(sizes.k),
        for_better=np.empty(sizes.k),
        counts=np.zeros(sizes.groups, np.int64),
        tried=np.empty(DETOURS, np.int64),
    )


@inline
def select(pool: StagedPool, mask: Mask, context: Context, work: Work) -> int:
    k = pool.k
    members = work.members
    if by_score(pool, mask, context) < k:
        return 0
    if _pairs(pool, context) == 0:
        return 1
    for rank in range(k):
        _insert(members, rank, pool.picks[rank])
    noise = 4e-7 * pool.diversity * k / (2 * _pairs(pool, context)) + TIE  # what float32 rounding can fake
    has_moved = False
    tried = 0
    for _ in range(SWAPS_PER_ITEM * k):
        swap = _best_swap(pool, mask, context, work, -np.inf, tried)
        if swap.rank == NOBODY:
            break
        leaver = members[swap.rank]
        _replace(members, members, k, swap.rank, swap.newcomer)
        if swap.gain <= noise:  # a detour
            second = _best_swap(pool, mask, context, work, 2 * noise - swap.gain, 0)
            if second.rank == NOBODY:
                _replace(members, members, k, _rank_of(members, swap.newcomer), leaver)
                work.tried[tried] = swap.newcomer
                tried += 1
                if tried == DETOURS:
                    break
                continue
            _replace(members, members, k, second.rank, second.newcomer)
        has_moved = True
        tried = 0
    if has_moved:
        return k if arrange(pool, mask, context, members) else 0
    return by_score(pool, mask, context)


@inline
def _pairs(pool: StagedPool, context: Context) -> float:
    return pool.k * (pool.k - 1) / 2 + pool.k * len(context.shown)


@routine
def _best_swap(pool: StagedPool, mask: Mask, context: Context, work: Work, to_beat: float, tried: int) -> Swap:
    """The best valid swap that is not yet tried and gains more than `to_beat`."""
    k = pool.k
    plain = abs(plain_gain(pool, pool.relevance))
    per_score = (1 - pool.diversity) / plain if plain > 0 else 0.0
    per_pair = pool.diversity / _pairs(pool, context)
    summed = k + len(context.shown)
    _count_groups(pool, mask, work, 1)
    blanks = _sum_members(pool, context, work, per_score)
    most_for_worse, most_for_better = _price_leavers(pool, work, per_score, per_pair, summed, blanks)
    most_per_pair = per_pair * (1 + TINY_ERROR)
    most_from_pairs = most_per_pair * (summed if pool.has_blanks else np.sqrt(dot(work.total, 0, work.total, 0)))
    best_rank = NOBODY
    best_newcomer = NOBODY
    above = 0  # how many members have a better score than the candidate
    for i in range(pool.n):
        if above < k and work.members[above] == i:
            above += 1
            continue
        own = per_score * pool.relevance[i]
        as_worse = work.up[above] + own * pool.discounts[above - 1] if above > 0 else -np.inf
        as_better = own * pool.discounts[above] - work.down[above] if above < k else -np.inf
        bound = max(as_worse + most_for_worse, as_better + most_for_better) + most_per_pair
        if above == k and bound + most_from_pairs <= to_beat:
            break
        likeness = per_pair * summed_similarity(pool, i, work.total, summed, blanks)
        if bound - likeness <= to_beat or _rank_of(work.tried[:tried], i) < tried:
            continue
        for rank in range(k - 1, -1, -1):
            gain = as_worse + work.for_worse[rank] if rank < above else as_better + work.for_better[rank]
            if gain - likeness + most_per_pair > to_beat:
                gain += per_pair * similarity(pool, i, work.members[rank]) - likeness
                if gain > to_beat and (not mask.active or _is_valid(pool, mask, context, work, rank, i)):
                    best_rank = rank
                    best_newcomer = i
                    to_beat = gain + TIE
    _count_groups(pool, mask, work, -1)
    return Swap(best_rank, best_newcomer, to_beat - TIE)


@inline
def _sum_members(pool: StagedPool, context: Context, work: Work, per_score: float) -> int:
    """Fill `total`, `up` and `down`. Returns how many of the summed items are blanks."""
    discounts = pool.discounts
    clear(work.total)
    blanks = 0
    for row in context.shown:
        add_row(work.total, pool.units, row)
        blanks += not pool.known[row]
    work.up[0] = 0.0
    work.down[0] = 0.0
    for rank in range(pool.k):
        member = work.members[rank]
        add_row(work.total, pool.units, pool.rows[member])
        blanks += is_blank(pool, member)
        own = per_score * pool.relevance[member]
        work.up[rank + 1] = work.up[rank] + own * (discounts[max(rank - 1, 0)] - discounts[rank])
        work.down[rank + 1] = work.down[rank] + own * (discounts[min(rank + 1, pool.k - 1)] - discounts[rank])
    return blanks


@inline
def _price_leavers(
    pool: StagedPool, work: Work, per_score: float, per_pair: float, summed: int, blanks: int
) -> tuple[float, float]:
    """Fill `for_worse` and `for_better`, and return the largest of each."""
    most_for_worse = -np.inf
    most_for_better = -np.inf
    for rank in range(pool.k):
        member = work.members[rank]
        likeness = summed_similarity(pool, member, work.total, summed, blanks) - similarity(pool, member, member)
        leaving = per_pair * likeness - per_score * pool.relevance[member] * pool.discounts[rank]
        work.for_worse[rank] = leaving - work.up[rank + 1]
        work.for_better[rank] = leaving + work.down[rank]
        most_for_worse = max(most_for_worse, work.for_worse[rank])
        most_for_better = max(most_for_better, work.for_better[rank])
    return most_for_worse, most_for_better


@inline
def _is_valid(pool: StagedPool, mask: Mask, context: Context, work: Work, rank: int, newcomer: int) -> bool:
    """Whether the rules allow the swap. Most refusals come from a full group, which is quick to see."""
    for group in groups_of(pool, mask, newcomer):
        is_full = not is_placed(mask.bounds, group) and work.counts[group] >= mask.bounds[group, MOST]
        if is_full and not is_in(pool, mask, work.members[rank], group):
            return False
    if mask.only_caps:
        return True
    _replace(work.members, work.trial, pool.k, rank, newcomer)
    return arrange(pool, mask, context, work.trial)


@inline
def _count_groups(pool: StagedPool, mask: Mask, work: Work, change: int) -> None:
    if mask.active:
        for rank in range(pool.k):
            for group in groups_of(pool, mask, work.members[rank]):
                work.counts[group] += change


@routine
def _replace(members: np.ndarray, result: np.ndarray, k: int, rank: int, newcomer: int) -> None:
    """Fill `result` with the sorted members, the newcomer among them in place of the one at `rank`."""
    for place in range(k - 1):
        result[place] = members[place + (place >= rank)]
    _insert(result, k - 1, newcomer)


@inline
def _rank_of(members: np.ndarray, item: int) -> int:
    rank = 0
    while rank < len(members) and members[rank] != item:
        rank += 1
    return rank


@inline
def _insert(members: np.ndarray, size: int, newcomer: int) -> None:
    while size > 0 and members[size - 1] > newcomer:
        members[size] = members[size - 1]
        size -= 1
    members[size] = newcomer
