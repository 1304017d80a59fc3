"""Sliding spectrum decomposition (Huang et al., 2021).

With a 1 appended to each unit vector, take the largest (1 - d) r + d (length of the item's residual against
the basis). The basis holds the residuals that the last `window` items had when they were shown. An item that has
left the window therefore still counts, through the residuals of those that followed it.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.pool import StagedPool
from divsvc.methods.kernel.residuals import SPENT, Residuals, by_residual, new_residuals
from divsvc.methods.kernel.simd import dot, scale_row, vector_table

WHOLE_SQUARE = 2.0  # of a unit vector with a 1 appended; `Residuals` holds squares as shares of it

# The cells of `span`: the vectors in the window.
FIRST = 0
END = 1


class Basis(NamedTuple):
    """Every vector that the basis has had, oldest first, each of length 1."""

    vectors: np.ndarray
    appended: np.ndarray  # each one's coordinate in the appended dimension
    shown_at: np.ndarray  # the position of its item in the list; negative for a recent item
    span: np.ndarray


@allocating
def workspace(sizes: Sizes) -> tuple[Residuals, Basis]:
    shown = sizes.k + sizes.recent
    basis = Basis(
        vectors=vector_table(shown, sizes.dimensions),
        appended=np.empty(shown),
        shown_at=np.empty(shown, np.int64),
        span=np.empty(2, np.int64),
    )
    return new_residuals(sizes.n), basis


@inline
def _gain(square: float) -> float:
    return np.sqrt(WHOLE_SQUARE * square)


@inline
def _share_along(pool: StagedPool, basis: Basis, i: int, axis: int) -> float:
    """The share of candidate i's squared length that lies along one basis vector."""
    coordinate = dot(pool.units, pool.rows[i], basis.vectors, axis) + basis.appended[axis]
    return coordinate * coordinate / WHOLE_SQUARE


@inline
def _project(pool: StagedPool, residuals: Residuals, basis: Basis, i: int) -> bool:
    square = residuals.squares[i]
    for axis in range(max(residuals.done[i], basis.span[FIRST]), basis.span[END]):
        square -= _share_along(pool, basis, i, axis)
    residuals.squares[i] = square
    residuals.done[i] = basis.span[END]
    return True


@routine
def _advance(pool: StagedPool, context: Context, residuals: Residuals, basis: Basis, step: int) -> bool:
    """Add the newest pick to the basis, or at the start the recent items, and slide the window."""
    if step == 0:
        basis.span[FIRST] = 0
        basis.span[END] = 0
        count = len(context.recent)
        for age in range(min(context.window, count) if context.window else count, 0, -1):
            _add(pool, basis, context.recent[count - age], -age)
        return False
    _add(pool, basis, pool.rows[pool.picks[step - 1]], step - 1)
    oldest = basis.span[FIRST]
    if context.window and oldest < basis.span[END] and basis.shown_at[oldest] < step - context.window:
        basis.span[FIRST] = oldest + 1
        for i in range(pool.n):
            if residuals.done[i] > oldest:
                residuals.squares[i] += _share_along(pool, basis, i, oldest)
                residuals.gains[i] = _gain(1.0)
    return False


@routine
def _add(pool: StagedPool, basis: Basis, row: int, position: int) -> None:
    """Add an item's residual by modified Gram-Schmidt, unless nothing is left of it."""
    if row < 0 or not pool.known[row]:
        return
    new = basis.span[END]
    residual = basis.vectors[new]
    unit = pool.units[row]
    for column in range(len(residual)):
        residual[column] = unit[column]
    appended = 1.0
    for axis in range(basis.span[FIRST], new):
        coordinate = np.float32(dot(basis.vectors, new, basis.vectors, axis) + appended * basis.appended[axis])
        vector = basis.vectors[axis]
        for column in range(len(residual)):
            residual[column] -= coordinate * vector[column]
        appended -= float(coordinate) * basis.appended[axis]
    square = dot(basis.vectors, new, basis.vectors, new) + appended * appended
    if square > WHOLE_SQUARE * SPENT:
        length = np.sqrt(square)
        scale_row(basis.vectors, new, np.float32(1 / length))
        basis.appended[new] = appended / length
        basis.shown_at[new] = position
        basis.span[END] = new + 1


select = by_residual(_gain, _advance, _project)
