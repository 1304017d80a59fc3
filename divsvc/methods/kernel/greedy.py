"""The one greedy loop: at each step a method chooses among what the mask allows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.jit import inline, routine
from divsvc.methods.kernel.mask import NOBODY, PICKED, Mask, allowed, close_step, first_allowed, open_step, start_list
from divsvc.methods.kernel.pool import StagedPool


class Sizes(NamedTuple):
    """The most that a method's `workspace` must hold."""

    n: int
    k: int  # with the shown items
    dimensions: int
    labels: int
    recent: int
    groups: int


class Context(NamedTuple):
    """What only some methods read."""

    shares: np.ndarray  # the wanted weight of each genre; all 0 where the pool's own should serve
    recent: np.ndarray  # catalogue rows shown before, oldest first; -1 for none
    shown: np.ndarray  # catalogue rows, for the methods that pick a set; a greedy one finds them in `pool.picks`
    window: int  # 0 for the whole list
    focus: float
    callback: int  # the address through which a registered method's gain is called


# A method's `select(pool, mask, context, work)` fills `pool.picks`. It returns how many it placed, or one of these.
type Select[Workspace] = Callable[[StagedPool, Mask, Context, Workspace], int]
UNPROVEN = 2**31  # a whole, valid list that the solver may yet improve
NO_LIST = -1  # it has proved that no list meets the rules


def greedy[Workspace](choose: Callable[[StagedPool, Mask, Context, Workspace, int], int]) -> Select[Workspace]:
    """Make `select` from `choose(pool, mask, context, work, step)`, which returns a candidate or NOBODY.

    Its first steps are those of the shown items. It takes note of each as of any pick, and its choice goes unused.
    """

    @inline
    def select(pool: StagedPool, mask: Mask, context: Context, work: Workspace) -> int:
        step = 0
        for attempt in range(2):
            look_ahead = attempt == 1
            if not start_list(pool, mask):
                break
            step = -pool.shown
            while step < pool.k:
                if mask.active and step >= 0:
                    open_step(pool, mask, step, look_ahead)
                pick = choose(pool, mask, context, work, pool.shown + step)
                if step < 0:
                    step += 1
                    continue
                if mask.active:
                    close_step(pool, mask, step, look_ahead, pick)
                if pick == NOBODY:
                    break
                pool.picks[pool.shown + step] = pick
                mask.taken[pick] = PICKED
                step += 1
            if step == pool.k or mask.only_caps:  # looking ahead changes nothing under caps alone
                break
        return step

    return select


@inline
def _best_score(pool: StagedPool, mask: Mask, context: Context, work: int, step: int) -> int:
    return first_allowed(pool, mask)


@inline
def _best_member(pool: StagedPool, mask: Mask, context: Context, members: np.ndarray, step: int) -> int:
    for rank in range(pool.k):
        if allowed(pool, mask, members[rank]):
            return members[rank]
    return NOBODY


_by_score = greedy(_best_score)
_by_member = greedy(_best_member)


@routine
def by_score(pool: StagedPool, mask: Mask, context: Context) -> int:
    """The plain list, as far as the rules allow."""
    return _by_score(pool, mask, context, 0)


@routine
def arrange(pool: StagedPool, mask: Mask, context: Context, members: np.ndarray) -> bool:
    """Put a sorted set of k candidates in score order, as far as the rules allow. False if they don't."""
    return _by_member(pool, mask, context, members) == pool.k
