"""CP-SAT, for what the kernels can't finish: dead ends under rules, and hard coverage.

It first finds the best set of k, which needs no positions, and then tries to order that set. Only if placed counts
or the floor refuse every order does it choose the items and their positions together, which is far harder.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from divsvc import limits
from divsvc.errors import LimitError
from divsvc.methods.rules.deadline import get_remaining_seconds
from divsvc.methods.rules.solver_model import Chosen, RuledPool, Slots

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, CpSolver

FINEST_SCALE = 10**9  # CP-SAT counts in integers
LARGEST_SUM = 2**60  # and refuses an objective whose terms could add up to an overflow
MOST_COMPARED = 700  # candidates under a limit on similarity, as each pair of them may be a constraint
SHORTLIST = 4  # times k: the candidates to choose positions among, where all of them would be too many


class SolverLimitError(Exception):
    """The solver found no list within its limits, and no proof that there is none."""


@dataclass(frozen=True)
class Objective:
    """A list's value: its candidates' worth, and a prize for each genre that it has."""

    worth: np.ndarray
    genres: np.ndarray  # candidates x genres
    prize: float = 0.0


@dataclass(frozen=True)
class Solution:
    picks: list[int]
    gap: float  # how far the objective may be below the optimum, as a share; 0 when proven


@dataclass(frozen=True)
class _Answer:
    """From one run of CP-SAT. With neither values nor a proof, the run reached its limit."""

    values: "CpSolver | None"
    is_proven: bool  # that those values are best, or that there are none

    @property
    def is_infeasible(self) -> bool:
        return self.is_proven and self.values is None


class Solver:
    """Finds one pool's valid list of the most value, as near to `order` as it can be."""

    def __init__(self, pool: RuledPool, objective: Objective, order: Sequence[int], known: Sequence[int] = ()) -> None:
        """`known` is a valid list, if there is one yet."""
        self._pool = pool
        self._objective = objective
        self._order = order
        self._best = list(known)
        self._by_worth = np.argsort(-objective.worth, kind="stable").tolist()
        self._candidates = sorted({*self._contenders(), *known})
        self._can_prove = not pool.limits_similarity or len(self._candidates) == pool.n
        # In whole numbers. Ties go to more worth rather than more genres, and then to better ranks.
        terms = len(self._candidates) + objective.genres.shape[1]
        scale = min(FINEST_SCALE, LARGEST_SUM // (terms * pool.n))
        self._unit = scale / (max(np.abs(objective.worth[self._candidates]).max(), objective.prize) or 1.0)
        self._reward = max(round(objective.prize * self._unit) - pool.k, 0) * pool.n
        self._bound = np.inf  # on the value of any list

    def solve(self, fallback: Callable[[], list[int]]) -> Solution | None:
        """None if there is no list. At the limit it gives the best list found, or else `fallback`'s."""
        if not self._pool.can_hold_pins:
            return None
        answer, members = self._choose_set()
        if answer.is_infeasible and self._can_prove:
            return None
        self._offer(self._arrange(members) if members else [])
        if self._pool.order_matters and (not self._best or set(self._best) != set(members)):
            fits = len(self._candidates) * self._pool.k <= limits.SOLVER_VARIABLES
            candidates = self._candidates if fits else self._shortlist(members)
            if len(candidates) * self._pool.k <= limits.SOLVER_VARIABLES:
                answer = self._choose_positions(candidates)
                if fits and self._can_prove and answer.is_infeasible and not self._best:
                    return None
        if not self._best:
            self._best = fallback()
        if not self._best:
            raise SolverLimitError
        if self._bound == np.inf or not self._can_prove:
            candidates = self._candidates if self._can_prove else list(range(self._pool.n))
            self._bound = sum(sorted(self._value([i]) for i in candidates)[-self._pool.k :])
        return Solution(self._best, max(self._bound - self._value(self._best), 0) / max(abs(self._bound), 1))

    def _choose_set(self) -> tuple[_Answer, list[int]]:
        model = _new_model()
        chosen = self._pool.add_set(model, self._candidates)
        self._maximise(model, chosen)
        answer = _run(model)
        if answer.values is None:
            return answer, []
        members = [i for i in chosen if answer.values.value(chosen[i])]
        self._bound = self._value(members) if answer.is_proven else answer.values.best_objective_bound
        return answer, members

    def _choose_positions(self, candidates: list[int]) -> _Answer:
        model = _new_model()
        chosen = self._pool.add_set(model, candidates)
        slots = self._pool.add_positions(model, chosen)
        self._maximise(model, chosen)
        answer = _run(model)
        if answer.values is not None:
            picks = _list_in(answer.values, slots)
            self._offer(self._arrange(picks, is_valid=True) or picks)
            if candidates is self._candidates:
                bound = self._value(picks) if answer.is_proven else answer.values.best_objective_bound
                self._bound = min(self._bound, bound)
        return answer

    def _arrange(self, members: list[int], is_valid: bool = False) -> list[int]:
        """The set, each item as near to its place in `order` as the rules allow. Empty if no order is found."""
        pool = self._pool
        wanted = set(members)
        in_order = [i for i in self._order if i in wanted]
        if not pool.order_matters:
            unpinned = (i for i in in_order if i not in pool.pins.values())
            return [pool.pins[position] if position in pool.pins else next(unpinned) for position in range(pool.k)]
        if pool.k**2 > limits.SOLVER_VARIABLES or not pool.can_reach_floor(members):
            return []
        model = _new_model()
        slots = pool.add_positions(model, dict.fromkeys(in_order, 1))
        if is_valid:
            for (i, position), slot in slots.items():
                model.add_hint(slot, members[position] == i)
        place_of = {i: place for place, i in enumerate(in_order)}
        model.minimize(sum((place_of[i] - position) ** 2 * slot for (i, position), slot in slots.items()))
        answer = _run(model)
        return [] if answer.values is None else _list_in(answer.values, slots)

    def _offer(self, picks: list[int]) -> None:
        if picks and (not self._best or self._value(picks) >= self._value(self._best)):
            self._best = picks

    def _maximise(self, model: "CpModel", chosen: Chosen) -> None:
        candidates = list(chosen)
        genres = self._objective.genres
        terms = [self._weight(i) * chosen[i] for i in candidates]
        if self._best:
            best = set(self._best)
            for i in candidates:
                model.add_hint(chosen[i], i in best)
        for genre in np.flatnonzero(genres[candidates].any(axis=0)):
            covered = model.new_bool_var("")
            holders = np.flatnonzero(genres[candidates, genre]).tolist()
            model.add_bool_or([~covered, *(chosen[candidates[holder]] for holder in holders)])
            terms.append(self._reward * covered)
            if self._best:
                model.add_hint(covered, bool(genres[self._best, genre].any()))
        model.maximize(sum(terms))

    def _weight(self, i: int) -> int:
        return round(self._objective.worth[i] * self._unit) * self._pool.n - i

    def _value(self, picks: list[int]) -> int:
        genres = int(self._objective.genres[picks].any(axis=0).sum())
        return sum(map(self._weight, picks)) + self._reward * genres

    def _contenders(self) -> list[int]:
        """Of candidates that the rules and genres can't tell apart, only the k best can matter.

        Under a floor, one counts as better only if its own score is no worse either.
        """
        k = self._pool.k
        if self._pool.limits_similarity:
            return [*self._by_worth[:MOST_COMPARED], *self._pool.pins.values()]
        favoured = {*self._by_worth[: 2 * k], *self._pool.pins.values()}
        seen: dict[tuple[tuple[int, ...], bytes], list[float]] = defaultdict(list)  # by kind: rising scores
        contenders = []
        for i, groups in enumerate(self._pool.groups):
            scores = seen[groups, self._objective.genres[i].tobytes()]
            score = float(self._pool.base[i]) if self._pool.has_floor else 0.0
            if len(scores) - bisect_left(scores, score) < k or i in favoured:
                contenders.append(i)
                insort(scores, score)
        return contenders

    def _shortlist(self, members: list[int]) -> list[int]:
        """The likeliest candidates: the best set's, the worthiest, and the best scored."""
        size = SHORTLIST * self._pool.k
        by_score = sorted(self._candidates, key=lambda i: -self._pool.base[i])
        return sorted({*members, *self._best, *self._pool.pins.values(), *self._by_worth[:size], *by_score[:size]})


def _list_in(values: "CpSolver", slots: Slots) -> list[int]:
    by_position = {position: i for (i, position), slot in slots.items() if values.value(slot)}
    return [by_position[position] for position in range(len(by_position))]


def _new_model() -> "CpModel":
    from ortools.sat.python import cp_model  # slow to import, and most runs never need it

    return cp_model.CpModel()


def _run(model: "CpModel") -> _Answer:
    from ortools.sat.python import cp_model

    if get_remaining_seconds() < 0:
        raise LimitError("the solver ran out of time for this request; give fewer rules, or ones that conflict less")
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1  # which keeps it repeatable
    solver.parameters.max_deterministic_time = limits.SOLVER_WORK
    solver.parameters.linearization_level = 2
    solver.parameters.cp_model_presolve = False
    solver.parameters.catch_sigint_signal = False
    status = solver.solve(model)
    if status == cp_model.MODEL_INVALID:
        raise AssertionError(f"CP-SAT refused the model: {model.validate()}")
    has_values = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return _Answer(solver if has_values else None, status in (cp_model.OPTIMAL, cp_model.INFEASIBLE))
