"""No near-duplicates: a penalty that is slight for items that are somewhat alike, and steep for twins.

After the top item, take the largest (1 - d) r - d (sum over the picks of max(closeness, 0) ** POWER).

Closeness is (similarity - m) / (1 - m), where m is the pool's mean similarity. It is 0 for an average pair and 1 for
twins, wherever a model's similarities lie. Models also differ in how far ordinary pairs stray from 0, which is the
spread: far for one-hot genres, and little for text embeddings. So the penalty is multiplied by
(MOST_SPREAD / spread) ** (POWER - 1), and one d then costs about the same with each.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed, first_allowed, is_free
from divsvc.methods.kernel.pool import TIE, StagedPool, is_blank, mean_similarity, similarity
from divsvc.methods.kernel.simd import dot, dots, vector_table

POWER = 5  # a higher one leaves fewer twins, and gives less ILD
LEAST_SPREAD = 0.08
MOST_SPREAD = 0.3  # so at d = 0.5, a twin costs at least the whole range of relevance
HEAD = 24  # the spread is measured among this many of the best candidates, from which most picks come
SAMPLE = 100  # the mean is taken over at most this many candidates, evenly spaced in score order
TILE = 4  # similarities that are worked out together
LARGEST_MEAN = 0.999  # above this, closeness would measure rounding


class Work(NamedTuple):
    values: np.ndarray  # by candidate: its value against the picks that it has been compared with
    compared: np.ndarray  # by candidate: how many picks those are
    sample: np.ndarray  # catalogue rows, of no blanks
    total: np.ndarray  # the sum of their vectors
    mean: np.ndarray  # one cell: the pool's mean similarity
    weight: np.ndarray  # one cell: what a penalty is multiplied by
    blank_penalty: np.ndarray  # one cell: the penalty of a pair that has a blank


@allocating
def workspace(sizes: Sizes) -> Work:
    return Work(
        values=np.empty(sizes.n, np.float64),
        compared=np.empty(sizes.n, np.int64),
        sample=np.empty(SAMPLE, np.int64),
        total=vector_table(1, sizes.dimensions),
        mean=np.empty(1),
        weight=np.empty(1),
        blank_penalty=np.empty(1),
    )


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: Work, step: int) -> int:
    if step == 0:
        _start(pool, work)
        return first_allowed(pool, mask)
    # A value only falls as the list grows, so it is brought up to date only while it could still win.
    mean = work.mean[0]
    weight = work.weight[0]
    best = NOBODY
    to_beat = -np.inf
    for i in range(pool.n):
        if (1 - pool.diversity) * pool.relevance[i] <= to_beat:
            break
        value = work.values[i]
        if value > to_beat and is_free(mask, i):
            compared = work.compared[i]
            while compared + TILE <= step and value > to_beat and not pool.has_blanks:
                for pair_similarity in _similarities_to_picks(pool, i, compared):
                    value -= weight * _penalty(np.float64(pair_similarity), mean)
                compared += TILE
            while compared < step and value > to_beat:
                pick = pool.picks[compared]
                if is_blank(pool, i) or is_blank(pool, pick):
                    value -= weight * work.blank_penalty[0]
                else:
                    value -= weight * _penalty(similarity(pool, i, pick), mean)
                compared += 1
            work.values[i] = value
            work.compared[i] = compared
            if value > to_beat and allowed(pool, mask, i):
                best = i
                to_beat = value + TIE
    return best


@inline
def _similarities_to_picks(pool: StagedPool, i: int, first: int) -> tuple[np.float32, ...]:
    """To `TILE` picks at once, from the one at step `first`."""
    picks = pool.picks[first:]
    rows = (pool.rows[picks[0]], pool.rows[picks[1]], pool.rows[picks[2]], pool.rows[picks[3]])
    return dots(pool.units, (pool.rows[i],), pool.units, rows)


@inline
def _penalty(pair_similarity: float, mean: float) -> float:
    closeness = max(pair_similarity - mean, 0.0) * (1 / (1 - mean))
    return closeness**POWER


@routine
def _start(pool: StagedPool, work: Work) -> None:
    for i in range(pool.n):
        work.values[i] = (1 - pool.diversity) * pool.relevance[i]
        work.compared[i] = 0
    size = _gather(pool, (pool.n + SAMPLE - 1) // SAMPLE, work.sample)
    sample = work.sample[:size]
    mean = min(mean_similarity(pool.units, sample, len(sample), work.total), LARGEST_MEAN)
    work.mean[0] = mean
    if pool.has_blanks:
        work.blank_penalty[0] = _typical_penalty(pool.units, sample, mean)
    size = _gather(pool, 1, work.sample[:HEAD])
    head = work.sample[:size]
    spread = min(max(_spread(pool.units, head[::2], head[1::2], mean), LEAST_SPREAD), MOST_SPREAD)
    work.weight[0] = pool.diversity * (MOST_SPREAD / spread) ** (POWER - 1)


@inline
def _gather(pool: StagedPool, stride: int, room: np.ndarray) -> int:
    """Fill `room` with the catalogue rows of every `stride`th candidate that is no blank. Returns how many."""
    size = 0
    for i in range(0, pool.n, stride):
        if size == len(room):
            break
        if not is_blank(pool, i):
            room[size] = pool.rows[i]
            size += 1
    return size


@inline
def _spread(units: np.ndarray, lefts: np.ndarray, rights: np.ndarray, mean: float) -> float:
    """The mean absolute closeness of each of some rows to each of some others."""
    total = 0.0
    tiled_lefts = len(lefts) // TILE * TILE
    tiled_rights = len(rights) // TILE * TILE
    for i in range(0, tiled_lefts, TILE):
        for j in range(0, tiled_rights, TILE):
            for pair_similarity in dots(units, _tile(lefts, i), units, _tile(rights, j)):
                total += abs(np.float64(pair_similarity) - mean)
    for i in range(len(lefts)):
        for j in range(tiled_rights if i < tiled_lefts else 0, len(rights)):
            total += abs(dot(units, lefts[i], units, rights[j]) - mean)
    return total / max(len(lefts) * len(rights), 1) / (1 - mean)


@inline
def _tile(rows: np.ndarray, first: int) -> tuple[np.int64, ...]:
    return (rows[first], rows[first + 1], rows[first + 2], rows[first + 3])


@inline
def _typical_penalty(units: np.ndarray, sample: np.ndarray, mean: float) -> float:
    """The mean penalty of neighbours in the sample. With none, a blank would win by being unknown."""
    total = 0.0
    for place in range(1, len(sample)):
        total += _penalty(dot(units, sample[place - 1], units, sample[place]), mean)
    return total / max(len(sample) - 1, 1)


select = greedy(choose)
