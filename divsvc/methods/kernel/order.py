"""Putting one pool in score order."""

import numpy as np

from divsvc.methods.kernel.jit import inline, routine


@routine
def sort_pool(
    scores: np.ndarray, ties: np.ndarray, n: int, order: np.ndarray, buckets: np.ndarray, ranked: np.ndarray
) -> None:
    """Fill `order` with 0..n-1 by falling score, then rising `ties`, and `ranked` with those scores."""
    in_order = True
    for i in range(1, n):
        in_order &= scores[i - 1] >= scores[i]
    if in_order:
        for i in range(n):
            order[i] = i
            ranked[i] = scores[i]
    else:
        _bucket_sort(scores, n, order, buckets, ranked)
    # Both ways leave little to move. Where skewed scores crowd one bucket, Shell's sort takes over.
    if not _insertion_pass(ties, n, order, ranked, 1, 8 * n):
        gap = n
        while gap > 1:
            gap = max(gap * 3 // 7, 1) | 1
            _insertion_pass(ties, n, order, ranked, gap, n * n)


@inline
def _bucket_sort(scores: np.ndarray, n: int, order: np.ndarray, buckets: np.ndarray, ranked: np.ndarray) -> None:
    """A counting sort into 2n buckets of equal width."""
    low = scores[0]
    high = scores[0]
    for i in range(n):
        low = min(low, scores[i])
        high = max(high, scores[i])
    buckets_per_unit = (2 * n - 1) / (high - low)
    if not 0 < buckets_per_unit < np.inf:  # the range overflowed or vanished: use one bucket
        buckets_per_unit = 0.0
        high = 0.0
    for bucket in range(2 * n + 1):
        buckets[bucket] = 0
    for i in range(n):
        buckets[np.uint32((high - scores[i]) * buckets_per_unit + 1)] += 1
    for bucket in range(2 * n):
        buckets[bucket + 1] += buckets[bucket]
    for i in range(n):
        home = np.uint32((high - scores[i]) * buckets_per_unit + 1) - 1
        place = buckets[home]
        buckets[home] = place + 1
        order[place] = i
        ranked[place] = scores[i]


@inline
def _insertion_pass(ties: np.ndarray, n: int, order: np.ndarray, ranked: np.ndarray, gap: int, moves: int) -> bool:
    """One pass of insertion sort. False if it was given up after `moves` moves."""
    for i in range(gap, n):
        if ranked[i - gap] > ranked[i]:
            continue
        item = order[i]
        score = ranked[i]
        place = i
        while place >= gap and (
            ranked[place - gap] < score or (ranked[place - gap] == score and ties[order[place - gap]] > ties[item])
        ):
            order[place] = order[place - gap]
            ranked[place] = ranked[place - gap]
            place -= gap
            moves -= 1
        order[place] = item
        ranked[place] = score
        if moves < 0:
            return False
    return True
