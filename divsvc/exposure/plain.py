"""Lists that are just the most relevant candidates. Relevance is scaled once, and not again for each set of prices."""

import numpy as np

from divsvc.methods.batch import Batch
from divsvc.methods.kernel.jit import Floats, Ints, OutIntTable, kernel
from divsvc.methods.picker import Picks


def pick_plain(batch: Batch, relevance: np.ndarray, adjustment: np.ndarray, k: int) -> Picks:
    """`relevance` is by place, and -inf for no candidate. Ties go to the higher score, and then by position."""
    width = min(k, int(np.diff(batch.offsets).max(initial=0)))
    positions = np.full((batch.lists, width), -1)
    if width:
        _fill.run(batch.offsets, batch.scores, batch.rows, relevance, adjustment, positions)
    return Picks((positions >= 0).sum(axis=1), positions, {}, {}, {})


@kernel("exposure plain lists")
def _fill(
    offsets: Ints, scores: Floats, rows: Ints, relevance: Floats, adjustment: Floats, positions: OutIntTable
) -> None:
    k = positions.shape[1]
    values = np.empty(k)  # of the list so far, falling
    for number in range(len(positions)):
        start = offsets[number]
        listed = positions[number]
        size = 0
        for place in range(start, offsets[number + 1]):
            if relevance[place] == -np.inf:
                continue
            value = relevance[place] + adjustment[rows[place]]
            rank = size
            while rank > 0 and value >= values[rank - 1]:
                if value == values[rank - 1] and scores[place] <= scores[start + listed[rank - 1]]:
                    break
                if rank < k:
                    values[rank] = values[rank - 1]
                    listed[rank] = listed[rank - 1]
                rank -= 1
            if rank < k:
                values[rank] = value
                listed[rank] = place - start
                size = min(size + 1, k)
