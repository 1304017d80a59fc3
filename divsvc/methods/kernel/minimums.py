"""What the rules' least counts ask of one step."""

from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask_state import (
    END,
    HELD_BACK,
    LEAST,
    MUST_SERVE,
    NOBODY,
    NOT_NEEDED,
    START,
    URGENT,
    URGENT_GROUPS,
    WANTED,
    WINDOW,
    Mask,
    is_in,
    is_placed,
)
from divsvc.methods.kernel.pool import StagedPool

PLENTY = 2**40  # of spare places


@inline
def set_needs(pool: StagedPool, mask: Mask, step: int, look_ahead: bool) -> bool:
    """Fill `needs` and their cells of `step`. False if a minimum can no longer be met."""
    open_slots = 1
    for position in range(step + 1, pool.k):
        open_slots += mask.slots[position] == NOBODY
    plans_ahead = look_ahead and mask.slots[step] == NOBODY
    blamed_least = 0
    for group in range(len(mask.least)):
        if not look_ahead:
            mask.blamed[group] = False
        blamed_least += mask.blamed[group] * mask.bounds[group, LEAST]
    is_possible = True
    must_serve = False
    urgent = 0
    all_missing = 0
    for group in range(len(mask.least)):
        missing = max(mask.least[group] - mask.counts[group], 0)
        all_missing += missing
        spare = open_slots - missing
        need = WANTED if missing > 0 else NOT_NEEDED
        if mask.least[group] > 0 and is_placed(mask.bounds, group):
            spare_here = _spare_places(pool, mask, group, step)
            spare = min(spare, spare_here)
            is_repeated = mask.bounds[group, WINDOW] > 0
            # A group that was urgent alone had been used up. Several were left too late for all to be served.
            rivals = blamed_least - mask.bounds[group, LEAST]
            if not look_ahead:
                mask.blamed[group] = spare_here <= 0
            elif plans_ahead and mask.blamed[group]:
                if step < mask.bounds[group, START] or (is_repeated and rivals == 0):
                    need = HELD_BACK
                elif spare_here <= rivals and (is_repeated or missing > 0):
                    need = WANTED
                    must_serve = True
                elif is_repeated:
                    need = NOT_NEEDED
        mask.needs[group] = URGENT if spare <= 0 else need
        urgent += spare <= 0
        is_possible &= spare >= 0
    mask.step[URGENT_GROUPS] = urgent
    mask.step[MUST_SERVE] = must_serve or (plans_ahead and all_missing >= open_slots)
    return is_possible


@inline
def _spare_places(pool: StagedPool, mask: Mask, group: int, step: int) -> int:
    """How many more items from outside a group fit in the tightest of its stretches that this step is in."""
    if mask.bounds[group, WINDOW] > 0:
        length = min(mask.bounds[group, WINDOW], pool.k)
        first = max(step - length + 1, 0)
        end = min(step + length, pool.k)
    else:
        first = mask.bounds[group, START]
        end = min(mask.bounds[group, END], pool.k)
        length = end - first
    if step < first or step >= end:
        return PLENTY
    outsiders = 0
    most_outsiders = 0
    for position in range(first, end):
        outsiders += _has_outsider(pool, mask, group, position, step)
        if position - length >= first:
            outsiders -= _has_outsider(pool, mask, group, position - length, step)
        most_outsiders = max(most_outsiders, outsiders)
    return length - mask.bounds[group, LEAST] - most_outsiders


@inline
def _has_outsider(pool: StagedPool, mask: Mask, group: int, position: int, step: int) -> bool:
    item = mask.slots[position]
    return position != step and item != NOBODY and not is_in(pool, mask, item, group)
