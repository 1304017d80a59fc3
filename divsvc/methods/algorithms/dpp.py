"""Greedy inference in a determinantal point process (Chen, Zhang and Zhou, 2018).

Each pick adds the most to (1 - d) (sum of r) + d WEIGHT log det S, where S holds the picks' similarities.
It is an incremental Cholesky factorisation, from which a pick that leaves the window is rotated out.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Sizes
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.pool import StagedPool, is_blank
from divsvc.methods.kernel.residuals import SPENT, Residuals, by_residual, new_residuals
from divsvc.methods.kernel.simd import dots, leading_dots
from divsvc.methods.kernel.vectors import is_past_end

WEIGHT = 0.5
TILE = 4  # axes that are worked out together
MOST_AXES_AT_ONCE = 16  # after this many, a candidate that can no longer win is left where it is
IN_BASIS = -np.inf  # in place of a squared residual


class Basis(NamedTuple):
    size: np.ndarray  # one cell: how many vectors it has
    members: np.ndarray  # by vector: the candidate whose residual it was
    inverse_lengths: np.ndarray  # by vector: one over the length of that residual
    coordinates: np.ndarray  # candidates x vectors
    cosines: np.ndarray  # by vector: the Givens rotation that last turned it
    sines: np.ndarray


@allocating
def workspace(sizes: Sizes) -> tuple[Residuals, Basis]:
    rank = min(sizes.k, sizes.dimensions + 1)
    basis = Basis(
        size=np.empty(1, np.int64),
        members=np.empty(rank, np.int64),
        inverse_lengths=np.empty(rank),
        coordinates=np.empty((sizes.n, rank)),
        cosines=np.empty(rank),
        sines=np.empty(rank),
    )
    return new_residuals(sizes.n), basis


@inline
def _gain(square: float) -> float:
    return WEIGHT * np.log(square)


@inline
def _project(pool: StagedPool, residuals: Residuals, basis: Basis, i: int) -> bool:
    """Take a candidate along the next few vectors of the basis. True once it has reached the last."""
    own = basis.coordinates[i]
    square = residuals.squares[i]
    done = residuals.done[i]
    start = done // TILE * TILE  # so that an axis is always worked out in the same tile, and rounds the same way
    end = min(start + max(TILE, min(start, MOST_AXES_AT_ONCE)), basis.size[0])
    for first in range(start, end if done < end else start, TILE):
        members = _members_from(basis, first)
        rows = (pool.rows[members[0]], pool.rows[members[1]], pool.rows[members[2]], pool.rows[members[3]])
        overlaps = dots(pool.units, (pool.rows[i],), pool.units, rows)
        explained = leading_dots(basis.coordinates, i, members, first // TILE)  # by the axes of earlier tiles
        for offset in range(TILE):
            axis = first + offset
            if done <= axis < end:
                left = overlaps[offset] - explained[offset]
                for earlier in range(offset):
                    left -= own[first + earlier] * basis.coordinates[members[offset], first + earlier]
                own[axis] = left * basis.inverse_lengths[axis]
                square -= own[axis] * own[axis]
    residuals.squares[i] = square
    residuals.done[i] = end
    return end == basis.size[0]


@inline
def _members_from(basis: Basis, first: int) -> tuple[int, int, int, int]:
    """`TILE` members of the basis, with the last standing in past the end."""
    last = basis.size[0] - 1
    return (
        basis.members[first],
        basis.members[min(first + 1, last)],
        basis.members[min(first + 2, last)],
        basis.members[min(first + 3, last)],
    )


@routine
def _advance(pool: StagedPool, context: Context, residuals: Residuals, basis: Basis, step: int) -> bool:
    """Let the oldest pick out of the window, and add the newest to the basis. True if that spans the whole space."""
    if step == 0:
        basis.size[0] = 0
        return False
    first = step - 1
    if 0 < context.window < step and _remove(pool, residuals, basis, pool.picks[step - 1 - context.window]):
        first = step - context.window  # picks that the old basis explained may now add something
    for i in pool.picks[first:step]:
        size = basis.size[0]
        if is_blank(pool, i) or residuals.squares[i] == IN_BASIS or size == len(basis.members):
            continue
        while not _project(pool, residuals, basis, i):
            pass
        if residuals.squares[i] > SPENT:
            length = np.sqrt(residuals.squares[i])
            basis.coordinates[i, size] = length
            basis.inverse_lengths[size] = 1 / length
            basis.members[size] = i
            basis.size[0] = size + 1
            residuals.squares[i] = IN_BASIS
            residuals.done[i] = size + 1
    return _spans_all(pool, basis)


@inline
def _spans_all(pool: StagedPool, basis: Basis) -> bool:
    """Whether the basis has as many vectors as the features have dimensions."""
    size = basis.size[0]
    for member in basis.members[:size]:
        if not is_past_end(pool.units, pool.rows[member], size):
            return False
    return size > 0


@inline
def _remove(pool: StagedPool, residuals: Residuals, basis: Basis, item: int) -> bool:
    """Take an item out of the basis. False if it was not in it."""
    size = basis.size[0]
    removed = 0
    while removed < size and basis.members[removed] != item:
        removed += 1
    if removed == size:
        return False
    for axis in range(removed + 1, size):
        member = basis.coordinates[basis.members[axis]]
        _rotate(basis, member, removed, axis)
        length = np.hypot(member[axis - 1], member[axis])
        basis.cosines[axis] = member[axis - 1] / length
        basis.sines[axis] = member[axis] / length
        member[axis - 1] = length
        basis.inverse_lengths[axis - 1] = 1 / length
        basis.members[axis - 1] = basis.members[axis]
    basis.size[0] = size - 1
    for i in range(pool.n):
        if residuals.done[i] > removed and residuals.squares[i] != IN_BASIS:
            _rotate(basis, basis.coordinates[i], removed, residuals.done[i])
            residuals.done[i] -= 1
            residuals.squares[i] += basis.coordinates[i, residuals.done[i]] ** 2
            residuals.gains[i] = _gain(1.0)
    return True


@inline
def _rotate(basis: Basis, coordinates: np.ndarray, first: int, end: int) -> None:
    for axis in range(first + 1, end):
        before = coordinates[axis - 1]
        after = coordinates[axis]
        coordinates[axis - 1] = basis.cosines[axis] * before + basis.sines[axis] * after
        coordinates[axis] = basis.cosines[axis] * after - basis.sines[axis] * before


select = by_residual(_gain, _advance, _project)
