"""The loop around a method: check, stage and select for each pool of a batch."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.adjustment import adjust
from divsvc.methods.kernel.greedy import NO_LIST, Context, Sizes, by_score
from divsvc.methods.kernel.jit import (
    Flag,
    Flags,
    Float,
    Float32Table,
    Floats,
    FloatTable,
    Int,
    Ints,
    IntTable,
    Kernel,
    OutInts,
    OutIntTable,
    inline,
    with_globals,
)
from divsvc.methods.kernel.mask_state import NOBODY, Mask, new_mask
from divsvc.methods.kernel.pool import as_pool
from divsvc.methods.kernel.relevance import count_regular
from divsvc.methods.kernel.shown import ShownWork, most_shown, new_shown_work, stage_with_shown
from divsvc.methods.kernel.staging import Staging, is_sound, largest_pool, new_staging, stage

# A list's outcome.
DONE = 0
STUCK = 1  # at a dead end, or not yet proven best: `rules.repair` takes it from here
IMPOSSIBLE = 2
UNSOUND = 3  # its pool has a bad score or row
LIMITED = 4  # the solver stopped at its limit, with no list and no proof that there is none


class _Call(NamedTuple):
    """The arguments of `_run` that the loop reads. Python passes them singly, as numba unpacks that fastest."""

    offsets: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    skip: np.ndarray
    shares: np.ndarray
    recent: np.ndarray
    shown_spans: np.ndarray
    shown: np.ndarray
    units: np.ndarray
    known: np.ndarray
    bits: np.ndarray
    adjustment: np.ndarray
    diversity: float
    scale: float
    ties_by_row: bool
    window: int
    focus: float
    callback: int
    outcomes: np.ndarray
    sizes: np.ndarray
    positions: np.ndarray


def build(name: str, method: ModuleType, is_greedy: bool) -> Kernel[bool]:
    """The kernel of a module that has `workspace` and `select`. `_run` gives its arguments."""
    select = method.select

    @inline
    def each_list(call: _Call, staging: Staging, shown_work: ShownWork, mask: Mask, work: object) -> bool:
        all_done = True
        for number in range(len(call.outcomes)):
            start = call.offsets[number]
            end = call.offsets[number + 1]
            scores = call.scores[start:end]
            rows = call.rows[start:end]
            if not is_sound(scores, rows, len(call.known), staging.table):
                call.outcomes[number] = UNSOUND
                all_done = False
                continue
            skip = call.skip[start:end]
            span = call.shown_spans[number % len(call.shown_spans)]
            shown = call.shown[span[0] : span[1]]
            picked = 0  # how many shown items stand among the candidates
            if len(shown) > 0:
                n, regular = stage_with_shown(
                    staging,
                    shown_work,
                    scores,
                    rows,
                    skip,
                    shown,
                    call.ties_by_row,
                    call.scale,
                    call.adjustment,
                    is_greedy,
                )
                picked = len(shown) if is_greedy and n > 0 else 0
            else:
                n = stage(staging, scores, rows, skip, call.ties_by_row, call.scale)
                regular = count_regular(staging.scores, n)
                if len(staging.by_score) > 0 and n > 0:
                    adjust(staging, n, regular, call.scale, call.adjustment)
            size = min(n - picked, call.positions.shape[1])
            pool = as_pool(
                staging, regular, call.diversity, call.scale, call.units, call.known, call.bits, n - regular, picked
            )
            shares = call.shares[number % len(call.shares)]
            recent = call.recent[number % len(call.recent)]
            context = Context(shares, recent, shown, call.window, call.focus, call.callback)
            if pool.k == 0 or (mask.active and pool.k < size):
                placed = 0
            elif call.diversity == 0:
                placed = by_score(pool, mask, context)
            else:
                placed = select(pool, mask, context, work)
            if regular < n:
                placed = _with_last_resorts(staging, mask, placed, regular, size, picked)
            _record(call, number, staging, placed, size, picked)
            all_done &= placed == size
        return all_done

    return Kernel(name, with_globals(_run, _workspace=method.workspace, _each_list=each_list), uses=method)


@inline
def _with_last_resorts(staging: Staging, mask: Mask, placed: int, regular: int, size: int, shown: int) -> int:
    """Fill up a list that its regular candidates leave short. Under rules, that is left to the repair."""
    if mask.active or placed != regular - shown:
        return 0 if placed == NO_LIST else placed
    for rank in range(regular, shown + size):
        staging.picks[rank] = rank
    return size


@inline
def _record(call: _Call, number: int, staging: Staging, placed: int, size: int, shown: int) -> None:
    if placed == size:
        call.outcomes[number] = DONE
    else:
        call.outcomes[number] = IMPOSSIBLE if placed == NO_LIST else STUCK
    call.sizes[number] = size
    filled = min(placed, size)
    for rank in range(call.positions.shape[1]):
        call.positions[number, rank] = staging.positions[staging.picks[shown + rank]] if rank < filled else NOBODY


# `build` gives each method's copy of `_run` its own.
_workspace: Callable[[Sizes], object]
_each_list: Callable[[_Call, Staging, ShownWork, Mask, object], bool]


def _run(
    offsets: Ints,
    scores: Floats,
    rows: Ints,
    skip: Flags,
    shares: FloatTable,
    recent: IntTable,
    shown_spans: IntTable,
    shown: Ints,
    units: Float32Table,
    known: Flags,
    bits: IntTable,
    starts: Ints,
    groups: Ints,
    bounds: IntTable,
    pins: Ints,
    floor: Float,
    max_similarity: Float,
    adjustment: Floats,
    diversity: Float,
    scale: Float,
    ties_by_row: Flag,
    window: Int,
    focus: Float,
    callback: Int,
    outcomes: OutInts,
    sizes: OutInts,
    positions: OutIntTable,
) -> bool:
    """Fill the last three arguments for each list, and return whether all are DONE.

    The others are the fields of `Batch`, `Catalogue`, `Mask` and `Plan` that have the same names. `positions`
    are places in each pool, and NOBODY from where a list ends or got stuck.
    """
    k = positions.shape[1]
    longest_shown = most_shown(shown_spans)
    staging = new_staging(largest_pool(offsets), k, units.shape[1], len(adjustment) > 0, longest_shown)
    n = len(staging.rows)
    mask = new_mask(n, k, starts, groups, bounds, pins, floor, max_similarity)
    most = Sizes(
        n=n,
        k=longest_shown + k,
        dimensions=units.shape[1],
        labels=64 * bits.shape[1],
        recent=recent.shape[1],
        groups=len(bounds),
    )
    call = _Call(
        offsets=offsets,
        scores=scores,
        rows=rows,
        skip=skip,
        shares=shares,
        recent=recent,
        shown_spans=shown_spans,
        shown=shown,
        units=units,
        known=known,
        bits=bits,
        adjustment=adjustment,
        diversity=diversity,
        scale=scale,
        ties_by_row=ties_by_row,
        window=window,
        focus=focus,
        callback=callback,
        outcomes=outcomes,
        sizes=sizes,
        positions=positions,
    )
    return _each_list(call, staging, new_shown_work(n, longest_shown), mask, _workspace(most))  # noqa: F821
