"""What the mask keeps track of.

Counting rules arrive as groups of items. Each has a least and a greatest count, which hold over the whole list or
else are placed: they hold from `START` to `END`, or in every `WINDOW` of neighbours.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.jit import allocating, inline, slicing
from divsvc.methods.kernel.pool import StagedPool

# The columns of `bounds`.
LEAST = 0
MOST = 1
WINDOW = 2  # 0 for none
IF_PRESENT = 3  # whether the least count holds only where the pool has one of the group
START = 4  # above 0 only for a slot
END = 5  # the position after the last that counts, or NO_END
BOUND_COLUMNS = 6

# The values of `taken`.
FREE = 0
PICKED = 1
PINNED = 2
CAPPED = 3  # a group of it is full, and will stay so

# The values of `needs`.
HELD_BACK = -1  # its items are kept for a later position
NOT_NEEDED = 0
WANTED = 1
URGENT = 2

# The cells of `step`, which `open_step` works out.
FIRST_ALLOWED = 0  # the range of score ranks that may be picked
LAST_ALLOWED = 1
POSITION = 2
URGENT_GROUPS = 3  # how many minimums need this position
MUST_SERVE = 4  # 1 if the pick must count towards some unmet minimum
COUNTED = 5  # under caps alone: how many of `counted` there are
STEP_CELLS = 6

NOBODY = -1  # in place of a candidate
NO_END = 2**40
NO_FLOOR = -np.inf
FLOOR_SLACK = 1e-9
ANY_SIMILARITY = np.inf


class Mask(NamedTuple):
    active: bool
    only_caps: bool  # whether the rules are all greatest counts over the whole list
    taken: np.ndarray  # by candidate
    starts: np.ndarray  # catalogue row r is in groups[starts[r]:starts[r + 1]]
    groups: np.ndarray
    bounds: np.ndarray  # by group; those with a least count come first
    pins: np.ndarray  # by position: a catalogue row, or -1
    floor: float  # on score kept, or NO_FLOOR
    max_similarity: float  # of any two items of a list, or ANY_SIMILARITY
    counts: np.ndarray  # by group: its items among `slots` that bear on this step
    least: np.ndarray  # by group that has a minimum: how many of it this pool's whole list must have
    needs: np.ndarray  # by group that has a minimum: what it asks of this step
    blamed: np.ndarray  # by group that has a minimum: whether it is placed, and was urgent at the dead end
    slots: np.ndarray  # by position: the candidate placed or pinned there, or NOBODY
    counted: np.ndarray  # under caps alone: the catalogue rows that are in `counts`, which then last the whole list
    step: np.ndarray


class OpenMask(NamedTuple):
    """Stands in for a `Mask` where there can be no rules, so that their code is not compiled."""

    active: bool
    only_caps: bool
    taken: np.ndarray


@allocating
def new_mask(
    n: int,
    k: int,
    starts: np.ndarray,
    groups: np.ndarray,
    bounds: np.ndarray,
    pins: np.ndarray,
    floor: float,
    max_similarity: float,
) -> Mask:
    minimums = 0
    while minimums < len(bounds) and bounds[minimums, LEAST] > 0:
        minimums += 1
    has_other_rules = len(pins) > 0 or floor != NO_FLOOR or max_similarity != ANY_SIMILARITY
    active = len(bounds) > 0 or has_other_rules
    only_caps = minimums == 0 and not has_other_rules
    for group in range(len(bounds)):
        only_caps &= not is_placed(bounds, group)
    by_minimum = np.zeros((3, minimums), np.int64)
    return Mask(
        active=active,
        only_caps=only_caps,
        taken=np.empty(n, np.uint8),
        starts=starts,
        groups=groups,
        bounds=bounds,
        pins=pins,
        floor=floor,
        max_similarity=max_similarity,
        counts=np.zeros(len(bounds), np.int64),
        least=by_minimum[0],
        needs=by_minimum[1],
        blamed=by_minimum[2],
        slots=np.empty(k, np.int64),
        counted=np.empty(k, np.int64),
        step=np.zeros(STEP_CELLS, np.int64),
    )


@inline
def is_placed(bounds: np.ndarray, group: int) -> bool:
    return bounds[group, WINDOW] > 0 or bounds[group, END] != NO_END


@inline
def whole_list_cap(bounds: np.ndarray, group: int, k: int) -> int:
    """The most of a group that a list of k can hold."""
    window = bounds[group, WINDOW]
    windows = (k + window - 1) // window if window else 1
    return bounds[group, MOST] * windows + max(k - bounds[group, END], 0)


@inline
def whole_list_minimum(bounds: np.ndarray, group: int, k: int) -> int:
    """The fewest of a group that a list of k can hold. More than k, if it ends before the group's slot."""
    if bounds[group, START] >= k:
        return k + 1
    window = bounds[group, WINDOW]
    windows = max(k // window, 1) if window else 1
    return bounds[group, LEAST] * windows


@slicing
def groups_of(pool: StagedPool, mask: Mask, i: int) -> np.ndarray:
    row = pool.rows[i]
    return mask.groups[mask.starts[row] : mask.starts[row + 1]]


@inline
def is_in(pool: StagedPool, mask: Mask, i: int, group: int) -> bool:
    found = False
    for own in groups_of(pool, mask, i):
        found |= own == group
    return found
