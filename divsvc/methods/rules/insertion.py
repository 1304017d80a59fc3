"""Pins that insert their item.

Each adds one place to the end of every pool, which holds its item with the pool's lowest score. The place is masked
where the pool has the item already, and wherever the pin does not hold.
"""

import numpy as np

from divsvc.methods.batch import NO_SKIPS, Batch
from divsvc.methods.kernel.jit import Floats, Ints, kernel
from divsvc.methods.kernel.staging import is_mask_value
from divsvc.values.scores import MASK


def with_inserted(batch: Batch, pinned: np.ndarray) -> Batch:
    """With a place for each of these catalogue rows."""
    offsets, scores, rows = _insert.run(batch.offsets, batch.scores, batch.rows, pinned)
    skip = np.insert(batch.skip, batch.offsets[1:].repeat(len(pinned)), False) if len(batch.skip) else NO_SKIPS
    return batch._replace(offsets=offsets, scores=scores, rows=rows, skip=skip, inserted=len(pinned))


def inserted_places(batch: Batch) -> np.ndarray:
    """Lists x `batch.inserted`."""
    return batch.offsets[1:, None] + np.arange(-batch.inserted, 0)


def with_only(batch: Batch, pinned: np.ndarray) -> Batch:
    """With no inserted item but these rows."""
    if batch.inserted == 0:
        return batch
    places = inserted_places(batch)
    scores = batch.scores.copy()
    scores[places[~np.isin(batch.rows[places], pinned)]] = MASK
    return batch._replace(scores=scores)


@kernel("insertion")
def _insert(offsets: Ints, scores: Floats, rows: Ints, pinned: Ints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lists = len(offsets) - 1
    new_offsets = np.zeros(lists + 1, np.int64)
    new_scores = np.empty(offsets[lists] - offsets[0] + lists * len(pinned))
    new_rows = np.empty(len(new_scores), np.int64)
    place = 0
    for number in range(lists):
        lowest = np.inf
        for i in range(offsets[number], offsets[number + 1]):
            new_scores[place] = scores[i]
            new_rows[place] = rows[i]
            place += 1
            if scores[i] < lowest and not is_mask_value(scores[i]):
                lowest = scores[i]
        for row in pinned:
            new_scores[place] = lowest if lowest < np.inf else 0.0
            new_rows[place] = row
            for i in range(offsets[number], offsets[number + 1]):
                if rows[i] == row and not is_mask_value(scores[i]):
                    new_scores[place] = MASK
            place += 1
        new_offsets[number + 1] = place
    return new_offsets, new_scores, new_rows
