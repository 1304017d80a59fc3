"""Adding boosts and prices to a staged pool's relevance, which puts its candidates in a new order."""

import numpy as np

from divsvc.methods.kernel.jit import inline, routine
from divsvc.methods.kernel.order import sort_pool
from divsvc.methods.kernel.relevance import DEFAULT_SCALE
from divsvc.methods.kernel.staging import Staging


@routine
def adjust(staging: Staging, n: int, regular: int, scale: float, adjustment: np.ndarray) -> None:
    """Renumber n > 0 candidates by relevance plus `adjustment`, which is by catalogue row or is empty.

    Ties stay in score order, and last resorts stay last.
    """
    scaled = staging.base if scale == DEFAULT_SCALE else staging.relevance
    for i in range(n):
        staging.unsorted_scores[i] = scaled[i] + (adjustment[staging.rows[i]] if len(adjustment) > 0 else 0.0)
        staging.tie_breaks[i] = i
    _sort(staging, 0, regular)
    if regular < n:
        _sort(staging, regular, n)
    for i in range(regular, n):
        staging.relevance[i] = staging.relevance[regular - 1]
    for i in range(n):
        staging.by_score[staging.score_ranks[i]] = i
    reorder(staging.positions, staging.score_ranks, n, staging.unsorted_positions)
    reorder(staging.rows, staging.score_ranks, n, staging.unsorted_positions)
    reorder(staging.base, staging.score_ranks, n, staging.unsorted_scores)


@inline
def _sort(staging: Staging, first: int, end: int) -> None:
    order = staging.score_ranks[first:]
    values = staging.unsorted_scores[first:]
    sort_pool(values, staging.tie_breaks, end - first, order, staging.table, staging.relevance[first:])
    for i in range(end - first):
        order[i] += first


@inline
def reorder(values: np.ndarray, order: np.ndarray, n: int, spare: np.ndarray) -> None:
    for i in range(n):
        spare[i] = values[order[i]]
    for i in range(n):
        values[i] = spare[i]
