"""Many pools in score order at once, for the repair of lists that got stuck."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.adjustment import adjust
from divsvc.methods.kernel.jit import Flag, Flags, Float, Floats, Int, Ints, IntTable, kernel
from divsvc.methods.kernel.mask_state import NOBODY
from divsvc.methods.kernel.relevance import DEFAULT_SCALE, count_regular
from divsvc.methods.kernel.shown import most_shown, new_shown_work, stage_with_shown
from divsvc.methods.kernel.staging import largest_pool, new_staging, stage

FIRST_PREFERENCE = 3.0  # the worth of a list's first preferred candidate; that of its last is 1 less
LEAST_WORTH = -1.0  # any other is worth its relevance, from 1 down to this


class StagedBatch(NamedTuple):
    """Pools end to end, in order of relevance and without their excluded, shown and masked candidates."""

    offsets: np.ndarray
    regular: np.ndarray  # by pool: how many of its candidates come before its last resorts
    positions: np.ndarray  # each candidate's place in its pool as it was given
    rows: np.ndarray
    base: np.ndarray
    relevance: np.ndarray
    worth: np.ndarray


@kernel("repair")
def stage_batch(
    offsets: Ints,
    scores: Floats,
    rows: Ints,
    skip: Flags,
    shown_spans: IntTable,
    shown: Ints,
    preferred: IntTable,
    k: Int,
    ties_by_row: Flag,
    scale: Float,
    adjustment: Floats,
) -> StagedBatch:
    """`preferred` has a row of positions for each pool, best first, which may hold repeats and NOBODY."""
    longest_shown = most_shown(shown_spans)
    staging = new_staging(largest_pool(offsets), 0, 0, len(adjustment) > 0, longest_shown)
    shown_work = new_shown_work(len(staging.rows), longest_shown)
    is_adjusted = len(staging.by_score) > 0
    relevance = staging.base if scale == DEFAULT_SCALE and not is_adjusted else staging.relevance
    staged = StagedBatch(
        offsets=np.zeros(len(offsets), np.int64),
        regular=np.empty(len(offsets) - 1, np.int64),
        positions=np.zeros(len(rows), np.int64),
        rows=np.zeros(len(rows), np.int64),
        base=np.zeros(len(rows)),
        relevance=np.zeros(len(rows)),
        worth=np.zeros(len(rows)),
    )
    preference = np.empty(len(staging.rows), np.int64)  # by position: its place among the preferred
    for number in range(len(offsets) - 1):
        pool = slice(offsets[number], offsets[number + 1])
        first_shown, end_of_shown = shown_spans[number % len(shown_spans)]
        if end_of_shown > first_shown:
            own = shown[first_shown:end_of_shown]
            n, regular = stage_with_shown(
                staging, shown_work, scores[pool], rows[pool], skip[pool], own, ties_by_row, scale, adjustment, False
            )
        else:
            n = stage(staging, scores[pool], rows[pool], skip[pool], ties_by_row, scale)
            regular = count_regular(staging.scores, n)
            if is_adjusted and n > 0:
                adjust(staging, n, regular, scale, adjustment)
        preference[:] = NOBODY
        count = 0
        for position in preferred[number]:
            if position != NOBODY and preference[position] == NOBODY:
                preference[position] = count
                count += 1
        # One last resort fewer outweighs all else. The premium also keeps every worth above 0, where none is far off.
        premium = (FIRST_PREFERENCE - LEAST_WORTH) * k if regular < n else 0.0
        for i in range(n):
            place = staged.offsets[number] + i
            staged.positions[place] = staging.positions[i]
            staged.rows[place] = staging.rows[i]
            staged.base[place] = staging.base[i]
            staged.relevance[place] = relevance[i]
            turn = preference[staging.positions[i]]
            if i >= regular:
                staged.worth[place] = 0.0
            elif turn == NOBODY and len(adjustment) > 0:
                span = relevance[0] - relevance[regular - 1]
                staged.worth[place] = premium + ((relevance[i] - relevance[regular - 1]) / span if span > 0 else 0.0)
            elif turn == NOBODY:
                staged.worth[place] = premium + max(staging.base[i], LEAST_WORTH)
            else:
                staged.worth[place] = premium + FIRST_PREFERENCE - turn / max(count - 1, 1)
        staged.offsets[number + 1] = staged.offsets[number] + n
        staged.regular[number] = regular
    return staged
