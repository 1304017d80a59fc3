"""Business rules within coverage's search."""

import numpy as np

from divsvc.methods.algorithms.coverage.state import (
    CAP,
    CHARGED,
    CHOSEN_COUNT,
    FORCED,
    FORCED_COUNT,
    LAST_CHARGED,
    OPEN,
    POOL_COUNT,
    Search,
)
from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask import first_too_similar
from divsvc.methods.kernel.mask_state import (
    ANY_SIMILARITY,
    FLOOR_SLACK,
    NO_FLOOR,
    NOBODY,
    Mask,
    groups_of,
    is_in,
    whole_list_cap,
)
from divsvc.methods.kernel.pool import StagedPool, is_adjusted, score_kept

# In place of a group.
NO_GROUP = -1
SHUT_OUT = -2


@inline
def count_pool(pool: StagedPool, mask: Mask, search: Search) -> None:
    """Note the size and the cap of each group that the pool has."""
    if len(mask.bounds) == 0:
        return
    for i in range(pool.n):
        for group in groups_of(pool, mask, i):
            search.counts[POOL_COUNT, group] = 0
            search.counts[CAP, group] = whole_list_cap(mask.bounds, group, pool.k)
    for i in range(pool.n):
        for group in groups_of(pool, mask, i):
            search.counts[POOL_COUNT, group] += 1


@inline
def fill(pool: StagedPool, mask: Mask, search: Search, forced: int) -> tuple[int, int]:
    """Choose the forced items and the best open ones. Returns how many, and the last open one.

    An open item counts only against its tightest cap. That makes the caps a matroid, on which filling by
    score is best, so the result bounds every valid list below this node. `clear_counts` must follow.
    """
    has_groups = len(mask.bounds) > 0
    if has_groups:
        for place in range(forced):
            for group in groups_of(pool, mask, search.forced[place]):
                search.counts[FORCED_COUNT, group] += 1
    size = 0
    vacancies = pool.k - forced
    last_open = 0
    i = 0
    while i < pool.n and size < pool.k:
        if search.state[i] == FORCED:
            search.chosen[size] = i
            size += 1
        elif (
            vacancies > 0
            and search.state[i] == OPEN
            and not _is_like_any(pool, mask, i, search.forced[:forced])
            and (not has_groups or _charge(pool, mask, search, i))
        ):
            search.chosen[size] = i
            size += 1
            vacancies -= 1
            last_open = i
        i += 1
    return size, last_open


@inline
def _is_like_any(pool: StagedPool, mask: Mask, i: int, others: np.ndarray) -> bool:
    if mask.max_similarity == ANY_SIMILARITY:
        return False
    return first_too_similar(pool.units, pool.rows, i, others, mask.max_similarity) != NOBODY


@inline
def clear_counts(pool: StagedPool, mask: Mask, search: Search, size: int) -> None:
    if len(mask.bounds) > 0:
        for rank in range(size):
            for group in groups_of(pool, mask, search.chosen[rank]):
                search.counts[FORCED_COUNT, group] = 0
                search.counts[CHARGED, group] = 0


@inline
def _can_bind(pool: StagedPool, search: Search, group: int) -> bool:
    return search.counts[CAP, group] < min(pool.k, search.counts[POOL_COUNT, group])


@inline
def tightest_cap(pool: StagedPool, mask: Mask, search: Search, i: int) -> int:
    """The group that candidate i counts against, NO_GROUP, or SHUT_OUT if forced items fill one of its caps."""
    tightest = NO_GROUP
    most_excess = 0
    for group in groups_of(pool, mask, i):
        if _can_bind(pool, search, group):
            if search.counts[FORCED_COUNT, group] >= search.counts[CAP, group]:
                return SHUT_OUT
            excess = search.counts[POOL_COUNT, group] - search.counts[CAP, group]
            if excess > most_excess:
                tightest = group
                most_excess = excess
    return tightest


@inline
def is_full(search: Search, group: int) -> bool:
    return search.counts[FORCED_COUNT, group] + search.counts[CHARGED, group] >= search.counts[CAP, group]


@inline
def _charge(pool: StagedPool, mask: Mask, search: Search, i: int) -> bool:
    """Count candidate i against its tightest cap. False if it doesn't fit."""
    group = tightest_cap(pool, mask, search, i)
    if group == NO_GROUP:
        return True
    if group == SHUT_OUT or is_full(search, group):
        return False
    search.counts[CHARGED, group] += 1
    search.counts[LAST_CHARGED, group] = i
    return True


@inline
def check_chosen(pool: StagedPool, mask: Mask, search: Search) -> tuple[bool, int]:
    """Whether the chosen set meets the rules; if not, a candidate that could mend it, or NOBODY.

    Under an adjustment, a set that misses the floor says nothing of those below it. The search then leaves the
    floor to `arrange`, and to the solver if that fails.
    """
    if mask.floor != NO_FLOOR and not is_adjusted(pool) and score_kept(pool, search.chosen) < mask.floor - FLOOR_SLACK:
        return False, NOBODY
    if mask.max_similarity != ANY_SIMILARITY:
        # `fill` chooses nothing that is like a forced item, so the two of a pair are both open or both forced.
        open_twin = NOBODY
        for rank in range(pool.k - 1, -1, -1):
            i = search.chosen[rank]
            if _is_like_any(pool, mask, i, search.chosen[rank + 1 : pool.k]):
                if search.state[i] == FORCED:
                    return False, NOBODY
                open_twin = i
        if open_twin != NOBODY:
            return False, open_twin
    broken, has_too_many = _broken_group(pool, mask, search)
    if broken == NO_GROUP:
        return True, NOBODY
    rank = 0
    for i in range(pool.n):
        is_chosen = rank < pool.k and search.chosen[rank] == i
        rank += is_chosen
        if search.state[i] == OPEN and is_chosen == has_too_many and is_in(pool, mask, i, broken):
            return False, i
    return False, NOBODY


@inline
def _broken_group(pool: StagedPool, mask: Mask, search: Search) -> tuple[int, bool]:
    """The first group whose count the chosen set breaks, or NO_GROUP, and whether it has too many."""
    counts = search.counts[CHOSEN_COUNT]
    broken = NO_GROUP
    for rank in range(pool.k):
        for group in groups_of(pool, mask, search.chosen[rank]):
            counts[group] += 1
            if broken == NO_GROUP and counts[group] > search.counts[CAP, group]:
                broken = group
    has_too_many = broken != NO_GROUP
    for group in range(len(mask.least)):
        if broken == NO_GROUP and counts[group] < mask.least[group]:
            broken = group
    for rank in range(pool.k):
        for group in groups_of(pool, mask, search.chosen[rank]):
            counts[group] = 0
    return broken, has_too_many


@inline
def stands_in(pool: StagedPool, mask: Mask, search: Search, item: int, other: int) -> bool:
    """Whether `item` meets every minimum that `other` does, and counts against no cap that it doesn't."""
    if mask.max_similarity != ANY_SIMILARITY:
        return item == other
    for group in groups_of(pool, mask, item):
        if _can_bind(pool, search, group) and not is_in(pool, mask, other, group):
            return False
    for group in groups_of(pool, mask, other):
        if group < len(mask.least) and not is_in(pool, mask, item, group):
            return False
    return True
