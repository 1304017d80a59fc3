"""The relevance of every candidate of a batch, as the methods see it, and the score that lists keep."""

from typing import NamedTuple

import numpy as np

from divsvc.exposure.counting import listed_places
from divsvc.methods.batch import Batch
from divsvc.methods.kernel.jit import Flags, Float, Floats, Int, Ints, kernel
from divsvc.methods.kernel.relevance import DEFAULT_SCALE, count_regular
from divsvc.methods.kernel.staging import largest_pool, new_staging, stage

LAST_RESORT_GAP = 1000.0  # times the size of a pool's relevance: far enough below it to stay a last resort


class Scaled(NamedTuple):
    relevance: np.ndarray  # by place, under the request's scale: -inf for no candidate, far below for a last resort
    base: np.ndarray  # by place, under the default scale, which score kept uses
    plain: np.ndarray  # by pool: the discounted `base` of its k best scores

    def score_kept(self, batch: Batch, positions: np.ndarray) -> np.ndarray:
        """By list: its discounted relevance as a share of the plain list's."""
        listed = np.zeros(positions.shape)
        listed[positions >= 0] = self.base[listed_places(batch, positions)]
        gain = np.zeros(len(positions))
        for rank in range(positions.shape[1]):  # in this order, a list's sum doesn't depend on the table's shape
            gain += listed[:, rank] / np.log2(rank + 2)
        return 1 - np.divide(self.plain - gain, np.abs(self.plain), out=np.zeros(len(gain)), where=self.plain != 0)


@kernel("exposure relevance")
def scale_pools(offsets: Ints, scores: Floats, rows: Ints, skip: Flags, k: Int, scale: Float) -> Scaled:
    staging = new_staging(largest_pool(offsets), k, 0)
    relevance = staging.base if scale == DEFAULT_SCALE else staging.relevance
    scaled = Scaled(np.full(len(rows), -np.inf), np.zeros(len(rows)), np.zeros(len(offsets) - 1))
    for number in range(len(offsets) - 1):
        start = offsets[number]
        end = offsets[number + 1]
        n = stage(staging, scores[start:end], rows[start:end], skip[start:end], False, scale)
        if n == 0:
            continue
        regular = count_regular(staging.scores, n)
        last_resort = relevance[n - 1] - LAST_RESORT_GAP * (abs(relevance[0]) + abs(relevance[n - 1]) + 1)
        for i in range(n):
            place = start + staging.positions[i]
            scaled.relevance[place] = relevance[i] if i < regular else last_resort
            scaled.base[place] = staging.base[i]
        for rank in range(min(k, n)):
            scaled.plain[number] += staging.base[rank] * staging.discounts[rank]
    return scaled
