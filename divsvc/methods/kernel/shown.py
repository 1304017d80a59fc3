"""Staging a pool of which some items were shown before.

A shown item that the pool has takes part in the scaling of relevance, as it did when it was picked. Score kept
compares a list with the best of the others, so `base` is scaled without the shown items.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.adjustment import adjust, reorder
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask_state import NOBODY
from divsvc.methods.kernel.relevance import DEFAULT_SCALE, count_regular, to_relevance
from divsvc.methods.kernel.staging import SLOTS_PER_ROW, Staging, hash_slot, stage


class ShownWork(NamedTuple):
    skip: np.ndarray  # the pool's, less its shown items
    order: np.ndarray  # candidates
    table: np.ndarray  # a hash table of the shown items' turns


@inline
def most_shown(spans: np.ndarray) -> int:
    most = 0
    for number in range(len(spans)):
        most = max(most, spans[number, 1] - spans[number, 0])
    return most


@allocating
def new_shown_work(n: int, shown: int) -> ShownWork:
    size = n if shown > 0 else 0
    numbers = np.empty(size + SLOTS_PER_ROW * shown, np.int64)
    return ShownWork(skip=np.empty(size, np.bool_), order=numbers[:size], table=numbers[size:])


@routine
def stage_with_shown(
    staging: Staging,
    work: ShownWork,
    scores: np.ndarray,
    rows: np.ndarray,
    skip: np.ndarray,
    shown: np.ndarray,
    ties_by_row: bool,
    scale: float,
    adjustment: np.ndarray,
    as_picks: bool,
) -> tuple[int, int]:
    """Returns the number of candidates, which is 0 if all were shown, and how many of them are regular.

    With `as_picks`, the shown items count among the regular candidates, and are the first of `staging.picks`.
    Those that the pool lacks join it as its least relevant. Otherwise they are all left out.
    """
    table = work.table[: SLOTS_PER_ROW * len(shown)]
    _index(shown, table)
    for i in range(len(rows)):
        work.skip[i] = len(skip) > 0 and skip[i] and _turn(shown, table, rows[i]) == NOBODY
    n = stage(staging, scores, rows, work.skip, ties_by_row, scale)
    if n == 0:
        return 0, 0
    regular = count_regular(staging.scores, n)
    adjust(staging, n, regular, scale, adjustment)
    if _rank_the_unshown(staging, work.order, shown, table, n) == 0:
        return 0, 0

    order = work.order
    count = 0
    if as_picks:
        for turn in range(len(shown)):
            staging.picks[turn] = NOBODY
    for i in range(regular):
        turn = _turn(shown, table, staging.rows[i])
        if turn != NOBODY and as_picks:
            staging.picks[turn] = count
        if turn == NOBODY or as_picks:
            order[count] = i
            count += 1
    for turn in range(len(shown) if as_picks else 0):
        if staging.picks[turn] == NOBODY:
            staging.rows[n + turn] = shown[turn]
            staging.relevance[n + turn] = staging.relevance[regular - 1]
            staging.picks[turn] = count
            order[count] = n + turn
            count += 1
    kept_regular = count
    for i in range(regular, n):
        if _turn(shown, table, staging.rows[i]) == NOBODY:
            order[count] = i
            count += 1
    _renumber(staging, order, count, kept_regular, len(shown) if as_picks else 0)
    return count, kept_regular


@inline
def _rank_the_unshown(staging: Staging, order: np.ndarray, shown: np.ndarray, table: np.ndarray, n: int) -> int:
    """Set their `base` and `score_ranks` as if there were no others, and return their number."""
    count = 0
    for rank in range(n):
        i = staging.by_score[rank]
        if _turn(shown, table, staging.rows[i]) == NOBODY:
            staging.scores[count] = staging.scores[rank]
            order[count] = i
            count += 1
    if count > 0:
        to_relevance(staging.scores, count, DEFAULT_SCALE, staging.unsorted_scores)
    for rank in range(count):
        staging.base[order[rank]] = staging.unsorted_scores[rank]
        staging.score_ranks[order[rank]] = rank
    return count


@inline
def _renumber(staging: Staging, order: np.ndarray, count: int, regular: int, picks: int) -> None:
    """Keep the candidates in `order`. The first `picks` of `staging.picks` rank after the other regular ones."""
    reorder(staging.positions, order, count, staging.unsorted_positions)
    reorder(staging.rows, order, count, staging.unsorted_positions)
    reorder(staging.score_ranks, order, count, staging.unsorted_positions)
    reorder(staging.base, order, count, staging.unsorted_scores)
    reorder(staging.relevance, order, count, staging.unsorted_scores)
    for turn in range(picks):
        staging.score_ranks[staging.picks[turn]] = regular - picks + turn
    for i in range(regular):
        staging.by_score[staging.score_ranks[i]] = i


@inline
def _index(shown: np.ndarray, table: np.ndarray) -> None:
    for slot in range(len(table)):
        table[slot] = NOBODY
    for turn in range(len(shown)):
        table[_slot(shown, table, shown[turn])] = turn


@inline
def _turn(shown: np.ndarray, table: np.ndarray, row: int) -> int:
    """A catalogue row's place in `shown`, or NOBODY."""
    return table[_slot(shown, table, row)]


@inline
def _slot(shown: np.ndarray, table: np.ndarray, row: int) -> int:
    slot = hash_slot(row, len(table))
    while table[slot] != NOBODY and shown[table[slot]] != row:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot
