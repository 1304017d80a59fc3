"""Picking by how much of each candidate lies outside a basis made from the picks: what dpp and ssd share.

A residual only falls while the basis grows, so a candidate's is brought up to date only while it could still win.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Context, Select, greedy
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask import NOBODY, PICKED, Mask, allowed, first_allowed, is_free
from divsvc.methods.kernel.pool import TIE, StagedPool, is_blank

SPENT = 1e-4  # a squared residual below this is float32 noise, and counts as this


class Residuals(NamedTuple):
    """By candidate, as it was when last brought up to date."""

    done: np.ndarray  # how far along the basis that was
    squares: np.ndarray  # the squared length that is left, from 1
    gains: np.ndarray  # no less than the method's gain for it


@allocating
def new_residuals(n: int) -> Residuals:
    return Residuals(done=np.empty(n, np.int64), squares=np.empty(n), gains=np.empty(n))


def by_residual[Workspace](
    gain: Callable[[float], float],
    advance: Callable[[StagedPool, Context, Residuals, Workspace, int], bool],
    project: Callable[[StagedPool, Residuals, Workspace, int], bool],
) -> Select[tuple[Residuals, Workspace]]:
    """Take the largest (1 - d) r + d gain(squared residual).

    `advance(pool, context, residuals, basis, step)` makes the basis that of a step, and says whether it spans the
    whole space. `project(pool, residuals, basis, i)` takes candidate i's square further along the basis, and says
    whether it is now up to date.
    """

    @routine
    def typical_square(pool: StagedPool, mask: Mask, residuals: Residuals, basis: Workspace) -> float:
        """The square of the mean residual of the candidates left, which stands in for a blank's."""
        total = 0.0
        count = 0
        for i in range(pool.n):
            if mask.taken[i] != PICKED and not is_blank(pool, i):
                while not project(pool, residuals, basis, i):
                    pass
                total += np.sqrt(max(residuals.squares[i], SPENT))
                count += 1
        return (total / count) ** 2 if count > 0 else 1.0

    @inline
    def choose(pool: StagedPool, mask: Mask, context: Context, work: tuple[Residuals, Workspace], step: int) -> int:
        residuals, basis = work
        if step == 0:
            for i in range(pool.n):
                residuals.done[i] = 0
                residuals.squares[i] = 1.0
                residuals.gains[i] = gain(1.0)
        if advance(pool, context, residuals, basis, step):
            return first_allowed(pool, mask)  # nothing is left of any candidate, so relevance decides
        blank_gain = gain(typical_square(pool, mask, residuals, basis)) if pool.has_blanks else 0.0
        diversity = pool.diversity
        most_gain = diversity * gain(1.0)
        best = NOBODY
        to_beat = -np.inf
        for i in range(pool.n):
            own = (1 - diversity) * pool.relevance[i]
            if own + most_gain <= to_beat:
                break
            value = own + diversity * residuals.gains[i]
            if value > to_beat and is_free(mask, i):
                if is_blank(pool, i):
                    value = own + diversity * blank_gain
                else:
                    is_current = False
                    while value > to_beat and not is_current:
                        is_current = project(pool, residuals, basis, i)
                        residuals.gains[i] = gain(max(residuals.squares[i], SPENT))
                        value = own + diversity * residuals.gains[i]
                if value > to_beat and allowed(pool, mask, i):
                    best = i
                    to_beat = value + TIE
        return best

    return greedy(choose)
