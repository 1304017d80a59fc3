"""The compiled steps of making pools."""

import numpy as np

from divsvc.methods.kernel.jit import Flags, Float32Table, Floats, Int, Ints, OutFlags, OutIntTable, inline, kernel
from divsvc.methods.kernel.relevance import DEFAULT_SCALE
from divsvc.methods.kernel.staging import SLOTS_PER_ROW, hash_slot, is_sound, largest_pool, new_staging, stage

ANY_CATALOGUE = 2**31  # rows
BLOCK = 32  # scores that are compared with a heap's worst at once


@kernel("pool order")
def rank_pools(
    offsets: Ints, scores: Floats, rows: Ints, skip: Flags, size: Int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The places of each pool's best `size` candidates, their ranks, and whether every pool is sound.

    Skipped and masked candidates are left out.
    """
    staging = new_staging(largest_pool(offsets), 0, 0)
    places = np.empty(len(rows), np.int64)
    ranks = np.empty(len(rows), np.int32)
    count = 0
    for number in range(len(offsets) - 1):
        start = offsets[number]
        end = offsets[number + 1]
        if not is_sound(scores[start:end], rows[start:end], ANY_CATALOGUE, staging.table):
            return places[:0], ranks[:0], False
        n = stage(staging, scores[start:end], rows[start:end], skip[start:end], True, DEFAULT_SCALE)
        for i in range(min(size, n)):
            places[count] = start + staging.positions[i]
            ranks[count] = i + 1
            count += 1
    return places[:count], ranks[:count], True


@kernel("exclusion")
def mark_pairs(offsets: Ints, rows: Ints, starts: Ints, banned: Ints, items: Int, skip: OutFlags) -> None:
    """Set `skip` where list p has one of the rows banned[starts[p]:starts[p + 1]]."""
    if len(offsets) == 2 and SLOTS_PER_ROW * len(banned) < items and len(rows) < items:
        _mark_by_hash(rows, offsets, banned[starts[0] : starts[1]], np.full(SLOTS_PER_ROW * len(banned) + 1, -1), skip)
        return
    banned_for = np.full(items, -1, np.int32)
    for number in range(len(offsets) - 1):
        for row in banned[starts[number] : starts[number + 1]]:
            banned_for[row] = number
        for i in range(offsets[number], offsets[number + 1]):
            skip[i] |= rows[i] >= 0 and banned_for[rows[i]] == number


@inline
def _mark_by_hash(
    rows: np.ndarray, offsets: np.ndarray, banned: np.ndarray, table: np.ndarray, skip: np.ndarray
) -> None:
    """For one pool, in a time that doesn't grow with the catalogue. The table starts as all -1."""
    for row in banned:
        table[_slot(table, row)] = row
    for i in range(offsets[0], offsets[1]):
        skip[i] |= table[_slot(table, rows[i])] >= 0


@inline
def _slot(table: np.ndarray, row: int) -> int:
    slot = hash_slot(row, len(table))
    while table[slot] >= 0 and table[slot] != row:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot


@kernel("unseen")
def first_not_banned(
    ranking: Ints, starts: Ints, banned: Ints, items: Int, size: Int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each list p, the first `size` of a ranking's rows that aren't among banned[starts[p]:starts[p + 1]].

    Returns how many each list has, and for all lists end to end, their places in the ranking and their ranks.
    """
    sizes = np.empty(len(starts) - 1, np.int64)
    places = np.empty(len(sizes) * size, np.int64)
    ranks = np.empty(len(places), np.int32)
    banned_for = np.full(items, -1, np.int32)
    count = 0
    for number in range(len(sizes)):
        for row in banned[starts[number] : starts[number + 1]]:
            banned_for[row] = number
        taken = 0
        place = 0
        while taken < size and place < len(ranking):
            places[count + taken] = place
            ranks[count + taken] = taken + 1
            taken += banned_for[ranking[place]] != number
            place += 1
        sizes[number] = taken
        count += taken
    return sizes, places[:count], ranks[:count]


@kernel("top scores")
def top_columns(scores: Float32Table, best: OutIntTable) -> None:
    """Fill each row of `best` with the columns of its highest scores, in any order. Ties: the lower column."""
    size = best.shape[1]
    for number in range(len(scores)):
        row = scores[number]
        heap = best[number]
        for column in range(size):
            heap[column] = column
        for place in range(size // 2, -1, -1):
            _sink(row, heap, place)
        worst = row[heap[0]]
        for start in range(size, len(row), BLOCK):
            block = row[start : start + BLOCK]
            has_better = False
            for score in block:
                has_better |= score > worst
            if not has_better:
                continue
            for column in range(start, start + len(block)):
                if row[column] > worst:
                    heap[0] = column
                    _sink(row, heap, 0)
                    worst = row[heap[0]]


@inline
def _sink(row: np.ndarray, heap: np.ndarray, place: int) -> None:
    """Restore a heap that has its worst column on top."""
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and _is_worse(row, heap[child + 1], heap[child]):
            child += 1
        parent = heap[place]
        if not _is_worse(row, heap[child], parent):
            return
        heap[place] = heap[child]
        heap[child] = parent
        place = child


@inline
def _is_worse(row: np.ndarray, column: int, other: int) -> bool:
    return row[column] < row[other] or (row[column] == row[other] and column > other)
