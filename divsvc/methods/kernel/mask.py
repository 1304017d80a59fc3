"""The one mask that business rules put on every method's picks.

It first forbids only what can't be part of a valid list, so rules that a method's own list meets change nothing.
After a dead end it is run once more, looking ahead: it serves unmet minimums early, saves scarce items for their
places, keeps clear of later pins and holds score in reserve. What is still stuck goes to `rules.repair`.
"""

import numpy as np

from divsvc.methods.kernel.jit import inline, left_out_for, routine
from divsvc.methods.kernel.mask_state import (
    ANY_SIMILARITY,
    CAPPED,
    COUNTED,
    END,
    FIRST_ALLOWED,
    FLOOR_SLACK,
    FREE,
    HELD_BACK,
    IF_PRESENT,
    LAST_ALLOWED,
    MOST,
    MUST_SERVE,
    NO_FLOOR,
    NOBODY,
    PICKED,
    PINNED,
    POSITION,
    URGENT,
    URGENT_GROUPS,
    WANTED,
    WINDOW,
    Mask,
    OpenMask,
    groups_of,
    whole_list_minimum,
)
from divsvc.methods.kernel.minimums import set_needs
from divsvc.methods.kernel.pool import StagedPool, at_score_rank, plain_score, score_rank
from divsvc.methods.kernel.simd import dot

__all__ = [
    "NOBODY",
    "PICKED",
    "Mask",
    "allowed",
    "close_step",
    "first_allowed",
    "first_too_similar",
    "is_free",
    "open_step",
    "start_list",
]

SLACK_PER_PICK = 0.25  # when looking ahead: the share of the score above the floor that one pick may spend


@inline
def allowed(pool: StagedPool, mask: Mask, i: int) -> bool:
    """Whether candidate i may be picked at this step."""
    return is_free(mask, i) and (not mask.active or _meets_rules(pool, mask, i))


@inline
def is_free(mask: Mask, i: int) -> bool:
    """The cheap part of `allowed`. A method asks this before it values a candidate, and the rest only of a leader."""
    return mask.taken[i] == FREE


@left_out_for(OpenMask, is_inline=True)
def _meets_rules(pool: StagedPool, mask: Mask, i: int) -> bool:
    if mask.only_caps:
        is_capped = False
        for group in groups_of(pool, mask, i):
            is_capped |= mask.counts[group] >= mask.bounds[group, MOST]
        mask.taken[i] = CAPPED if is_capped else FREE
        return not is_capped
    rank = score_rank(pool, i)
    if rank < mask.step[FIRST_ALLOWED] or rank > mask.step[LAST_ALLOWED]:
        return False
    served = 0
    urgent = 0
    is_held_back = False
    for group in groups_of(pool, mask, i):
        if mask.counts[group] >= mask.bounds[group, MOST] and mask.step[POSITION] < mask.bounds[group, END]:
            return False
        if group < len(mask.needs):
            served += mask.needs[group] >= WANTED
            urgent += mask.needs[group] == URGENT
            is_held_back |= mask.needs[group] == HELD_BACK
    if urgent < mask.step[URGENT_GROUPS] or served < mask.step[MUST_SERVE] or (is_held_back and urgent == 0):
        return False
    if mask.max_similarity == ANY_SIMILARITY:
        return True
    return first_too_similar(pool.units, pool.rows, i, mask.slots[: pool.k], mask.max_similarity) == NOBODY


@routine
def first_too_similar(units: np.ndarray, rows: np.ndarray, i: int, others: np.ndarray, limit: float) -> int:
    """The first of the other candidates whose similarity to candidate i is above the limit, or NOBODY."""
    for other in others:
        if other != NOBODY and other != i and dot(units, rows[i], units, rows[other]) > limit:
            return other
    return NOBODY


@inline
def first_allowed(pool: StagedPool, mask: Mask) -> int:
    for i in range(pool.n):
        if allowed(pool, mask, i):
            return i
    return NOBODY


@inline
def start_list(pool: StagedPool, mask: Mask) -> bool:
    """Empty the list but for its pins. False if a pin can't be met."""
    for i in range(pool.n):
        mask.taken[i] = FREE
    for turn in range(pool.shown):
        mask.taken[pool.picks[turn]] = PICKED
    return not mask.active or _start_rules(pool, mask)


@left_out_for(OpenMask)
def _start_rules(pool: StagedPool, mask: Mask) -> bool:
    for place in range(mask.step[COUNTED]):
        _count_row(mask, mask.counted[place], -1)
    mask.step[COUNTED] = 0
    for position in range(pool.k):
        mask.slots[position] = NOBODY
    for position in range(len(mask.pins)):
        if mask.pins[position] >= 0:
            i = 0
            while i < pool.n and pool.rows[i] != mask.pins[position]:
                i += 1
            if i == pool.n or position >= pool.k or mask.taken[i] == PICKED:
                return False
            mask.slots[position] = i
            mask.taken[i] = PINNED
    any_conditional = False
    for group in range(len(mask.least)):
        any_conditional |= mask.bounds[group, IF_PRESENT] != 0
        mask.least[group] = 0 if mask.bounds[group, IF_PRESENT] else whole_list_minimum(mask.bounds, group, pool.k)
    if any_conditional:
        for i in range(pool.n + pool.last_resorts):
            if i < pool.n and mask.taken[i] == PICKED:
                continue
            for group in groups_of(pool, mask, i):
                if group < len(mask.least):
                    mask.least[group] = whole_list_minimum(mask.bounds, group, pool.k)
    return True


@inline
def _count_row(mask: Mask, row: int, change: int) -> None:
    for place in range(mask.starts[row], mask.starts[row + 1]):
        mask.counts[mask.groups[place]] += change


@inline
def _count_slots(pool: StagedPool, mask: Mask, step: int, look_ahead: bool, change: int) -> None:
    """Add to `counts` (change 1), or take back (-1), the items that bear on a step. On a minimum, all do."""
    for position in range(pool.k):
        if position != step and mask.slots[position] != NOBODY:
            for group in groups_of(pool, mask, mask.slots[position]):
                window = mask.bounds[group, WINDOW]
                is_near = abs(step - position) < window and (look_ahead or position < step)
                if group < len(mask.least) or is_near or (window == 0 and position < mask.bounds[group, END]):
                    mask.counts[group] += change


@left_out_for(OpenMask)
def open_step(pool: StagedPool, mask: Mask, step: int, look_ahead: bool) -> None:
    """Work out what `allowed` needs for this step. `close_step` must follow."""
    if mask.only_caps:
        return
    pinned = mask.slots[step]
    _count_slots(pool, mask, step, look_ahead, 1)
    last = pool.n - 1 if mask.floor == NO_FLOOR else _last_above_floor(pool, mask, step, look_ahead)
    if len(mask.least) > 0 and not set_needs(pool, mask, step, look_ahead):
        last = NOBODY
    mask.step[POSITION] = step
    mask.step[FIRST_ALLOWED] = 0
    mask.step[LAST_ALLOWED] = last
    if pinned != NOBODY:
        mask.taken[pinned] = FREE
        mask.step[FIRST_ALLOWED] = score_rank(pool, pinned)
        mask.step[LAST_ALLOWED] = NOBODY if last == NOBODY else score_rank(pool, pinned)


@left_out_for(OpenMask)
def close_step(pool: StagedPool, mask: Mask, step: int, look_ahead: bool, pick: int) -> None:
    if not mask.only_caps:
        _count_slots(pool, mask, step, look_ahead, -1)
    elif pick != NOBODY:
        _count_row(mask, pool.rows[pick], 1)
        mask.counted[step] = pool.rows[pick]
        mask.step[COUNTED] = step + 1
    mask.slots[step] = pick


@inline
def _last_above_floor(pool: StagedPool, mask: Mask, step: int, look_ahead: bool) -> int:
    """The worst score rank after which the best ones left would still reach the floor, or NOBODY."""
    slack = _slack_above_floor(pool, mask)
    if look_ahead:
        slack *= SLACK_PER_PICK
    # Each move down the free candidates costs their difference at this position, less what the one
    # passed over still earns at the later position that it is pushed to.
    last = NOBODY
    later = step
    for rank in range(pool.n):
        i = at_score_rank(pool, rank)
        if mask.taken[i] == FREE:
            if last != NOBODY:
                later += 1
                while later < pool.k and mask.slots[later] != NOBODY:
                    later += 1
                earned = pool.discounts[later] if later < pool.k else 0.0
                slack -= (pool.base[at_score_rank(pool, last)] - pool.base[i]) * (pool.discounts[step] - earned)
            if slack < 0:
                return last
            last = rank
    return pool.n - 1 if slack >= 0 else NOBODY


@inline
def _slack_above_floor(pool: StagedPool, mask: Mask) -> float:
    """The discounted relevance to spare, if the open slots were filled by score."""
    plain = plain_score(pool)
    slack = (1 - mask.floor + FLOOR_SLACK) * abs(plain) - plain
    next_free = 0
    for position in range(pool.k):
        item = mask.slots[position]
        if item == NOBODY:
            while mask.taken[at_score_rank(pool, next_free)] != FREE:
                next_free += 1
            item = at_score_rank(pool, next_free)
            next_free += 1
        slack += pool.base[item] * pool.discounts[position]
    return slack
