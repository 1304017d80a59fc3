"""A greedy method's second kernel, for the commonest call: one pool with its own vectors, and no rules.

It runs the pieces that `loop` does, less all that such a call can't need. So it compiles far sooner, and Python has
less to prepare for it. Whatever it can't do, it leaves to `loop`, whose callers know the errors.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes
from divsvc.methods.kernel.jit import (
    Float,
    Float32Table,
    Floats,
    FloatTable,
    Int,
    Kernel,
    OutInts,
    inline,
    with_globals,
)
from divsvc.methods.kernel.mask_state import OpenMask
from divsvc.methods.kernel.pool import as_pool
from divsvc.methods.kernel.relevance import count_regular
from divsvc.methods.kernel.simd import vector_table
from divsvc.methods.kernel.staging import Staging, new_staging, stage
from divsvc.methods.kernel.vectors import ALL_FINITE, scale_rows

NOT_DONE = -1


class _Call(NamedTuple):
    scores: np.ndarray
    rows: np.ndarray  # 0, 1, 2 and so on, as the pool is its own catalogue
    units: np.ndarray
    known: np.ndarray
    no_genres: np.ndarray
    diversity: float
    scale: float
    window: int
    positions: np.ndarray


def build(name: str, method: ModuleType) -> Kernel[int]:
    """The kernel of a module that has `workspace` and `select`. `_run` gives its arguments."""
    select = method.select

    @inline
    def make_list(call: _Call, staging: Staging, mask: OpenMask, work: object) -> int:
        no_skips = call.known[:0]
        n = stage(staging, call.scores, call.rows, no_skips, False, call.scale)
        regular = count_regular(staging.scores, n)
        pool = as_pool(
            staging, regular, call.diversity, call.scale, call.units, call.known, call.no_genres, n - regular, 0
        )
        no_rows = call.rows[:0]
        context = Context(
            shares=call.scores[:0], recent=no_rows, shown=no_rows, window=call.window, focus=0.0, callback=0
        )
        placed = pool.k if call.diversity > 0 else 0  # the rest, if any, follow in score order
        if placed > 0 and select(pool, mask, context, work) != placed:
            return NOT_DONE
        size = min(n, len(call.positions))
        for rank in range(size):
            call.positions[rank] = staging.positions[staging.picks[rank] if rank < placed else rank]
        return size

    run = with_globals(_run, _workspace=method.workspace, _make_list=make_list)
    return Kernel(f"one-pool {name}", run, uses=method)


# `build` gives each method's copy of `_run` its own.
_workspace: Callable[[Sizes], object]
_make_list: Callable[[_Call, Staging, OpenMask, object], int]


def _run(
    scores: Floats,
    narrow: Float32Table,
    wide: FloatTable,
    diversity: Float,
    scale: Float,
    window: Int,
    positions: OutInts,
) -> int:
    """Put the list in `positions`, and return its length or NOT_DONE.

    The features are `narrow` or `wide`, by their type. The other table is empty.
    """
    n = len(scores)
    k = len(positions)
    units = vector_table(n, max(narrow.shape[1], wide.shape[1]))
    known = np.empty(n, np.bool_)
    bad_row = scale_rows(narrow, units, known) if len(narrow) > 0 else scale_rows(wide, units, known)
    is_sound = bad_row == ALL_FINITE
    rows = np.empty(n, np.int64)
    for i in range(n):
        rows[i] = i
        is_sound &= scores[i] < np.inf
    if not is_sound:
        return NOT_DONE
    call = _Call(
        scores=scores,
        rows=rows,
        units=units,
        known=known,
        no_genres=np.empty((0, 0), np.int64),
        diversity=diversity,
        scale=scale,
        window=window,
        positions=positions,
    )
    staging = new_staging(n, k, units.shape[1])
    mask = OpenMask(active=False, only_caps=True, taken=np.empty(n, np.uint8))
    work = _workspace(Sizes(n=n, k=k, dimensions=units.shape[1], labels=0, recent=0, groups=0))  # noqa: F821
    return _make_list(call, staging, mask, work)  # noqa: F821
