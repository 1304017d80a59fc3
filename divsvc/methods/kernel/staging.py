"""Checking one pool's scores and rows, and loading it in score order into arrays that serve pool after pool."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.order import sort_pool
from divsvc.methods.kernel.relevance import DEFAULT_SCALE, to_relevance
from divsvc.methods.kernel.simd import vector_table
from divsvc.values import scores as score_values

PADDING = -1  # the row of a masked candidate that is no item
SLOTS_PER_ROW = 8  # in the hash table that finds repeated rows
EMPTY_SLOT = -1

is_mask_value = inline(score_values.is_mask_value)


class Staging(NamedTuple):
    """The arrays into which one pool after another is loaded."""

    positions: np.ndarray  # each candidate's place in the caller's arrays
    rows: np.ndarray
    scores: np.ndarray
    relevance: np.ndarray
    base: np.ndarray
    score_ranks: np.ndarray
    by_score: np.ndarray
    discounts: np.ndarray
    picks: np.ndarray
    unsorted_scores: np.ndarray
    unsorted_positions: np.ndarray
    tie_breaks: np.ndarray
    table: np.ndarray  # the sort's buckets, and `is_sound`'s hash table
    total: np.ndarray  # a sum of vectors


@inline
def largest_pool(offsets: np.ndarray) -> int:
    largest = 1
    for i in range(len(offsets) - 1):
        largest = max(largest, offsets[i + 1] - offsets[i])
    return largest


@allocating
def new_staging(largest: int, k: int, dimensions: int, is_adjusted: bool = False, shown: int = 0) -> Staging:
    """Enough for the largest pool, and for this many shown items beside it."""
    n = largest + shown
    discounts = np.empty(k, np.float64)
    for rank in range(k):
        discounts[rank] = 1 / np.log2(rank + 2.0)
    orders = np.empty((2, n if is_adjusted or shown > 0 else 0), np.int64)
    return Staging(
        positions=np.empty(n, np.int64),
        rows=np.empty(n, np.int64),
        scores=np.empty(n, np.float64),
        relevance=np.empty(n, np.float64),
        base=np.empty(n, np.float64),
        score_ranks=orders[0],
        by_score=orders[1],
        discounts=discounts,
        picks=np.empty(shown + k, np.int64),
        unsorted_scores=np.empty(n, np.float64),
        unsorted_positions=np.empty(n, np.int64),
        tie_breaks=np.empty(n, np.int64),
        table=np.empty(SLOTS_PER_ROW * n + 2, np.int32),
        total=vector_table(1, dimensions),
    )


@routine
def stage(
    staging: Staging, scores: np.ndarray, rows: np.ndarray, skip: np.ndarray, ties_by_row: bool, scale: float
) -> int:
    """Sort and scale the candidates that are neither skipped nor masked, and return their number."""
    has_masks = _may_have_masks(scores)
    n = 0
    for i in range(len(scores)):
        staging.unsorted_scores[n] = scores[i]
        staging.unsorted_positions[n] = i
        staging.tie_breaks[n] = rows[i] if ties_by_row else i
        is_skipped = len(skip) > 0 and skip[i]
        n += not (is_skipped | (has_masks and is_mask_value(scores[i])))
    if n == 0:
        return 0
    order = staging.positions
    sort_pool(staging.unsorted_scores, staging.tie_breaks, n, order, staging.table, staging.scores)
    for i in range(n):
        position = staging.unsorted_positions[order[i]]
        staging.positions[i] = position
        staging.rows[i] = rows[position]
    to_relevance(staging.scores, n, DEFAULT_SCALE, staging.base)
    if scale != DEFAULT_SCALE:
        to_relevance(staging.scores, n, scale, staging.relevance)
    return n


@inline
def _may_have_masks(scores: np.ndarray) -> bool:
    """A quick pass that spares most pools the full test of each score."""
    found = False
    for i in range(len(scores)):
        found |= scores[i] <= score_values.MASKED_AT
    return found


@routine
def is_sound(scores: np.ndarray, rows: np.ndarray, catalogue_size: int, table: np.ndarray) -> bool:
    """Whether every score is finite, and every row is in the catalogue and stands once.

    A masked candidate's score may be -inf, and its row may be a repeat or `PADDING`.
    """
    has_masks = _may_have_masks(scores)
    sound = True
    for i in range(len(rows)):
        least_row = PADDING if has_masks and is_mask_value(scores[i]) else 0
        sound &= (scores[i] < np.inf) & (rows[i] >= least_row) & (rows[i] < catalogue_size)
    rising = True
    for i in range(1, len(rows)):
        rising &= rows[i - 1] < rows[i]
    if rising or not sound:
        return sound
    size = SLOTS_PER_ROW * len(rows)
    for slot in range(size):
        table[slot] = EMPTY_SLOT
    for i in range(len(rows)):
        if has_masks and is_mask_value(scores[i]):
            continue
        row = rows[i]
        slot = hash_slot(row, size)
        while table[slot] != EMPTY_SLOT:
            if table[slot] == row:
                return False
            slot = slot + 1 if slot + 1 < size else 0
        table[slot] = row
    return True


@inline
def hash_slot(row: int, size: int) -> int:
    return (row * 2654435761 & 0xFFFFFFFF) * size >> 32  # Knuth's multiplicative hash
