"""Finishing the lists that got stuck.

A mended list keeps as many of the method's preferred items as it can (the picks before the dead end, then those
made without rules), and the rest go by score. That is coverage with no genres, on each candidate's worth, so
coverage's own search settles most lists in microseconds. The solver takes what it leaves, and the stuck lists of
a method that proves its optimum.
"""

from dataclasses import replace

import numpy as np

from divsvc.methods.algorithms.coverage import genre_prize
from divsvc.methods.batch import Batch
from divsvc.methods.catalogue import Catalogue
from divsvc.methods.kernel.loop import DONE, IMPOSSIBLE, LIMITED, STUCK
from divsvc.methods.kernel.mask_state import NO_FLOOR, NOBODY
from divsvc.methods.kernel.staged import StagedBatch, stage_batch
from divsvc.methods.plan import Lists, Plan
from divsvc.methods.registry import METHODS, kernel_of
from divsvc.methods.rules.encoding import NO_RULES
from divsvc.methods.rules.solver import Objective, Solution, Solver, SolverLimitError
from divsvc.methods.rules.solver_model import RuledPool
from divsvc.threads import in_parts

SEARCHER = "coverage"


def make_lists(plan: Plan, batch: Batch, catalogue: Catalogue, width: int, threads: int | None) -> Lists:
    """The kernel and then the repair, for pools that are known to be sound."""
    lists = plan.run(batch, catalogue, width, threads)
    repair(plan, batch, catalogue, lists, threads)
    return lists


def repair(plan: Plan, batch: Batch, catalogue: Catalogue, lists: Lists, threads: int | None) -> None:
    """Settle each list that is STUCK as DONE, IMPOSSIBLE or LIMITED."""
    stuck = np.flatnonzero(lists.outcomes == STUCK)
    if len(stuck):
        partial = Lists(lists.outcomes[stuck], lists.sizes[stuck], lists.positions[stuck])
        lists.update(stuck, _Repair(plan, batch.take(stuck), catalogue, partial, threads).finish())


class _Repair:
    """Until `finish` returns, its lists hold the numbers of staged candidates, not their positions."""

    def __init__(self, plan: Plan, batch: Batch, catalogue: Catalogue, partial: Lists, threads: int | None) -> None:
        self.plan = plan
        self.batch = batch
        self.catalogue = catalogue
        self.partial = partial
        self.threads = threads
        self.staged: StagedBatch = stage_batch.run(
            batch.offsets,
            batch.scores,
            batch.rows,
            batch.skip,
            batch.shown_spans,
            batch.shown,
            self._preferred(),
            plan.k,
            plan.ties_by_row,
            plan.scale,
            plan.adjustment,
        )

    def finish(self) -> Lists:
        if self.plan.method.proves_optimum and self.plan.diversity > 0:
            lists = Lists(self.partial.outcomes.copy(), self.partial.sizes, self.partial.positions.copy())
        else:
            lists = _search(self.plan, self.staged, self.catalogue, self.partial.width, self.threads)
        stuck = np.flatnonzero(lists.outcomes == STUCK)

        def solve_part(first: int, end: int) -> None:
            for number in stuck[first:end].tolist():
                self._settle(lists, number)

        in_parts(solve_part, len(stuck), len(stuck), self.threads)
        is_picked = (lists.outcomes == DONE)[:, None] & (np.arange(lists.width) < lists.sizes[:, None])
        places = np.where(is_picked, lists.positions + self.staged.offsets[:-1, None], 0)
        positions = np.where(is_picked, self.staged.positions[places], NOBODY)
        return replace(lists, positions=positions, gaps=dict(sorted(lists.gaps.items())))

    def _preferred(self) -> np.ndarray:
        if self.plan.diversity == 0:
            return np.empty((self.batch.lists, 0), np.int64)
        if self.plan.method.proves_optimum:
            return self.partial.positions
        without_rules = replace(self.plan, tables=NO_RULES)
        free = without_rules.run(self.batch, self.catalogue, self.partial.width, self.threads)
        return np.hstack([self.partial.positions, free.positions])

    def _settle(self, lists: Lists, number: int) -> None:
        try:
            solution = self._solve(number)
        except SolverLimitError:
            lists.outcomes[number] = LIMITED
            return
        if solution is None:
            lists.outcomes[number] = IMPOSSIBLE
            return
        lists.outcomes[number] = DONE
        lists.positions[number, : len(solution.picks)] = solution.picks
        if solution.gap > 0:
            lists.gaps[number] = solution.gap

    def _solve(self, number: int) -> Solution | None:
        span = slice(self.staged.offsets[number], self.staged.offsets[number + 1])
        worth = self.staged.worth[span]
        n = len(worth)
        k = min(self.plan.k, n)
        pool = RuledPool(self.staged.rows[span], self.staged.base[span], k, self.plan.tables, self.catalogue.units)
        by_worth = np.argsort(-worth, kind="stable").tolist()
        order = range(n) if self.plan.method.picks_a_set else by_worth
        objective = Objective(worth, np.zeros((n, 0), bool))
        known = []
        if self.plan.method.proves_optimum and self.plan.diversity > 0:
            objective = self._coverage_objective(number, span, k)
            if self.partial.positions[number, k - 1] != NOBODY:
                known = by_worth[:k]  # the best list that its search found
        return Solver(pool, objective, order, known).solve(fallback=lambda: self._plain_list(number, span))

    def _coverage_objective(self, number: int, span: slice, k: int) -> Objective:
        regular = self.staged.regular[number]
        relevance = self.staged.relevance[span].copy()
        genres = self.catalogue.genre_table(self.staged.rows[span])
        genres &= ~self.catalogue.genre_table(self.batch.shown_for(number)).any(axis=0)
        score_range = k * (relevance[0] - relevance[-1])
        prize = genre_prize(self.plan.diversity, score_range, 0.0)
        relevance[regular:] -= score_range + prize * genres.any(axis=0).sum() + 1  # more than a last resort can bring
        return Objective(relevance, genres, prize)

    def _plain_list(self, number: int, span: slice) -> list[int]:
        """The list by score under the same rules, which is often easier to find. Empty if none is found."""
        if self.plan.diversity == 0:
            return []
        pool = self.batch.take(np.array([number]))
        plain = make_lists(self.plan.by_score(), pool, self.catalogue, self.partial.width, 1)
        if plain.outcomes[0] != DONE:
            return []
        candidate_at = {position: i for i, position in enumerate(self.staged.positions[span].tolist())}
        return [candidate_at[position] for position in plain.positions[0, : plain.sizes[0]].tolist()]


def _search(plan: Plan, staged: StagedBatch, catalogue: Catalogue, width: int, threads: int | None) -> Lists:
    """The search can't see scores, so under a floor it only finds out which lists are impossible."""
    searcher = Plan(
        name=SEARCHER,
        method=METHODS[SEARCHER],
        kernel=kernel_of(SEARCHER),
        tables=plan.tables._replace(floor=NO_FLOOR),
        k=plan.k,
        diversity=0.5,  # with no genres, any above 0 gives the most worth
        scale=1.0,
    )
    no_genres = catalogue._replace(bits=np.empty((len(catalogue.known), 0), np.int64))
    pools = Batch(staged.offsets, staged.worth, staged.rows)
    lists = searcher.run(pools, no_genres, width, threads)
    is_done = lists.outcomes == DONE
    if plan.tables.floor != NO_FLOOR:
        lists.outcomes[is_done] = STUCK
    elif plan.method.picks_a_set:  # once more, on the members alone, to put them in score order
        places = lists.positions + staged.offsets[:-1, None]
        skip = np.ones(len(staged.rows), bool)
        skip[places[is_done[:, None] & (lists.positions != NOBODY)]] = False
        members = pools._replace(scores=np.zeros(len(skip)), skip=skip)
        ordered = searcher.run(members, no_genres, width, threads)
        lists.outcomes[is_done] = ordered.outcomes[is_done]
        lists.positions[is_done] = ordered.positions[is_done]
    return lists
