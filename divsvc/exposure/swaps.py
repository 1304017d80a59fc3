"""The two steps of the repair that go through the lists one by one, as each changes the counts for the next.

Both lower the weighted violation: the sum, over the groups, of a weight times how far the count is past its bound.
"""

from typing import NamedTuple

import numpy as np

from divsvc.exposure.counting import NO_ITEM
from divsvc.methods.kernel.jit import Flags, Float, Floats, Ints, IntTable, OutFlags, OutInts, inline, kernel

NO_PLACE = -1
CAP = 1
FLOOR = -1


class _Tally(NamedTuple):
    """The counts, with one list in hand. The first three are a `Membership`, and the others are by group."""

    starts: np.ndarray
    groups: np.ndarray
    per_list: np.ndarray
    signs: np.ndarray  # CAP or FLOOR
    bounds: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    held: np.ndarray  # how many of its items the list in hand has


class Swaps(NamedTuple):
    leaving: np.ndarray  # by list: a place in the batch, or NO_PLACE for no swap
    entering: np.ndarray
    is_barred: np.ndarray  # by place: whether its list must do without it, for the sake of a cap
    is_blocked: np.ndarray  # by place: whether it would break a cap if it entered its list after the swap


@inline
def _cost(tally: _Tally, group: int, step: int) -> int:
    """How the weighted violation changes if a group's count does."""
    past = tally.signs[group] * (tally.counts[group] - tally.bounds[group])
    return tally.weights[group] * (max(past + tally.signs[group] * step, 0) - max(past, 0))


@inline
def _hold(tally: _Tally, row: int, step: int) -> None:
    """Take an item that is already counted in hand, with a step of 1, or put it down, with -1."""
    if row != NO_ITEM:
        for entry in range(tally.starts[row], tally.starts[row + 1]):
            tally.held[tally.groups[entry]] += step


@inline
def _move(tally: _Tally, row: int, step: int) -> int:
    """Add an item to the list in hand, with a step of 1, or remove it, with -1. Returns the cost."""
    cost = 0
    if row != NO_ITEM:
        for entry in range(tally.starts[row], tally.starts[row + 1]):
            group = tally.groups[entry]
            if max(tally.held[group], tally.held[group] + step) <= tally.per_list[group]:
                cost += _cost(tally, group, step)
                tally.counts[group] += step
            tally.held[group] += step
    return cost


@inline
def _cost_of_entering(tally: _Tally, row: int) -> int:
    cost = 0
    for entry in range(tally.starts[row], tally.starts[row + 1]):
        group = tally.groups[entry]
        if tally.held[group] < tally.per_list[group]:
            cost += _cost(tally, group, 1)
    return cost


@inline
def _group_over_cap(tally: _Tally, row: int) -> int:
    """The weightiest of an item's groups that is over its cap, or -1."""
    found = -1
    for entry in range(tally.starts[row], tally.starts[row + 1]):
        group = tally.groups[entry]
        is_over = tally.signs[group] == CAP and tally.counts[group] > tally.bounds[group]
        if is_over and (found < 0 or tally.weights[group] > tally.weights[found]):
            found = group
    return found


@inline
def _lifts_floor(tally: _Tally, row: int) -> bool:
    for entry in range(tally.starts[row], tally.starts[row + 1]):
        group = tally.groups[entry]
        is_short = tally.signs[group] == FLOOR and tally.counts[group] < tally.bounds[group]
        if is_short and tally.held[group] < tally.per_list[group]:
            return True
    return False


@inline
def _goes_with(tally: _Tally, row: int, leaving_row: int, relieved: int) -> bool:
    """Whether an item leaves when another does. To relieve a cap on lists, all of the group's items must."""
    if row == leaving_row:
        return True
    if relieved >= 0 and tally.per_list[relieved] == 1:
        for entry in range(tally.starts[row], tally.starts[row + 1]):
            if tally.groups[entry] == relieved:
                return True
    return False


@inline
def _move_together(tally: _Tally, rows: np.ndarray, leaving_row: int, relieved: int, step: int) -> int:
    cost = 0
    for row in rows:
        if row != NO_ITEM and _goes_with(tally, row, leaving_row, relieved):
            cost += _move(tally, row, step)
    return cost


@kernel("exposure swaps")
def find_swaps(
    order: Ints,
    offsets: Ints,
    rows: Ints,
    losses: Floats,
    is_movable: Flags,
    positions: IntTable,
    listed: IntTable,
    most_loss: Float,
    starts: Ints,
    groups: Ints,
    per_list: Ints,
    signs: Ints,
    bounds: Ints,
    weights: Ints,
    counts: OutInts,
) -> Swaps:
    """For each list in `order`, the swap that lowers the violation most, and then loses least, within `most_loss`.

    A swap loses the sum of its two items' `losses`. `listed` has the rows at `positions`, and `counts` are left as
    if every swap were made. The lists' own rules are not looked at.
    """
    tally = _Tally(starts, groups, per_list, signs, bounds, weights, counts, np.zeros(len(counts), np.int64))
    swaps = Swaps(
        leaving=np.full(len(positions), NO_PLACE),
        entering=np.full(len(positions), NO_PLACE),
        is_barred=np.zeros(len(rows), np.bool_),
        is_blocked=np.zeros(len(rows), np.bool_),
    )
    is_free = is_movable & (losses <= most_loss)
    options = np.empty(len(rows), np.int64)  # the places that may enter, with those that lift a floor first
    for number in order:
        start = offsets[number]
        own_rows = listed[number]
        for row in own_rows:
            _hold(tally, row, 1)
        option_count, lifting = _list_options(tally, rows, is_free, start, offsets[number + 1], own_rows, options)
        best_cost = 0
        best_loss = -np.inf
        for position in positions[number]:
            leaving = start + position
            if position == NO_PLACE or not is_free[leaving]:
                continue
            relieved = _group_over_cap(tally, rows[leaving])
            if relieved < 0 and lifting == 0:
                continue
            cost_of_leaving = _move_together(tally, own_rows, rows[leaving], relieved, -1)
            for entering in options[: lifting if relieved < 0 else option_count]:
                cost = cost_of_leaving + _cost_of_entering(tally, rows[entering])
                loss = losses[leaving] + losses[entering]
                if loss <= most_loss and (cost < best_cost or (cost == best_cost and loss < best_loss)):
                    best_cost = cost
                    best_loss = loss
                    swaps.leaving[number] = leaving
                    swaps.entering[number] = entering
            _move_together(tally, own_rows, rows[leaving], relieved, 1)
        if best_cost < 0:
            _book(tally, swaps, number, rows, start, offsets[number + 1], own_rows)
        for row in own_rows:
            _hold(tally, row, -1)
    return swaps


@inline
def _list_options(
    tally: _Tally, rows: np.ndarray, is_free: np.ndarray, start: int, end: int, listed: np.ndarray, options: np.ndarray
) -> tuple[int, int]:
    """Fill `options`. Returns how many there are, and how many of them lift a floor."""
    count = 0
    lifting = 0
    for place in range(start, end):
        if not is_free[place]:
            continue
        is_listed = False
        for row in listed:
            is_listed |= row == rows[place]
        if is_listed:
            continue
        options[count] = place
        if _lifts_floor(tally, rows[place]):
            options[count] = options[lifting]
            options[lifting] = place
            lifting += 1
        count += 1
    return count, lifting


@inline
def _book(tally: _Tally, swaps: Swaps, number: int, rows: np.ndarray, start: int, end: int, listed: np.ndarray) -> None:
    """Count a list's swap as made, and leave the list in hand as it was."""
    leaving_row = rows[swaps.leaving[number]]
    entering_row = rows[swaps.entering[number]]
    relieved = _group_over_cap(tally, leaving_row)
    if relieved >= 0:
        for place in range(start, end):
            swaps.is_barred[place] = rows[place] != NO_ITEM and _goes_with(tally, rows[place], leaving_row, relieved)
    _move_together(tally, listed, leaving_row, relieved, -1)
    _move(tally, entering_row, 1)
    for place in range(start, end):
        swaps.is_blocked[place] = rows[place] != NO_ITEM and _cost_of_entering(tally, rows[place]) > 0
    _hold(tally, entering_row, -1)
    for row in listed:
        if row != NO_ITEM and _goes_with(tally, row, leaving_row, relieved):
            _hold(tally, row, 1)


@kernel("exposure acceptance")
def accept(
    old: IntTable,
    new: IntTable,
    starts: Ints,
    groups: Ints,
    per_list: Ints,
    signs: Ints,
    bounds: Ints,
    weights: Ints,
    counts: OutInts,
    is_accepted: OutFlags,
) -> None:
    """Put each new list of rows in the place of the old one, in `counts`, if that lowers the violation."""
    tally = _Tally(starts, groups, per_list, signs, bounds, weights, counts, np.zeros(len(counts), np.int64))
    for number in range(len(old)):
        for row in old[number]:
            _hold(tally, row, 1)
        is_accepted[number] = _exchange(tally, old[number], new[number]) < 0
        if not is_accepted[number]:
            _exchange(tally, new[number], old[number])
        for row in new[number] if is_accepted[number] else old[number]:
            _hold(tally, row, -1)


@inline
def _exchange(tally: _Tally, leaving: np.ndarray, entering: np.ndarray) -> int:
    cost = 0
    for row in leaving:
        cost += _move(tally, row, -1)
    for row in entering:
        cost += _move(tally, row, 1)
    return cost
