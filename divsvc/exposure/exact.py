"""The last resort for a small repair: CP-SAT chooses all its lists' items at once."""

import numpy as np
from ortools.sat.python import cp_model

from divsvc import limits
from divsvc.exposure.counting import Membership, lists_by_place
from divsvc.exposure.swaps import CAP
from divsvc.exposure.working import BLOCKED, LISTED, WorkingLists
from divsvc.methods.batch import Batch

RESOLUTION = 100  # whole units of cost to one unit of relevance
MOST_COST = 10 * RESOLUTION
TRIES = 30


def choose_exactly(lists: WorkingLists) -> None:
    """Changes the lists only if it finds some that meet every limit."""
    choice = _Choice(lists.batch, lists.is_listed(), lists.losses())
    other_counts = lists.counts - lists.own_counts()
    choice.limit(lists.groups.membership, lists.groups.signs, lists.bounds - other_counts)
    for _ in range(TRIES):
        is_chosen = choice.solve()
        if is_chosen is None:
            return
        changed = np.unique(lists.owners[is_chosen != lists.is_listed()])
        remade = lists.by_priority(changed, np.where(is_chosen, LISTED, BLOCKED))
        is_as_chosen = (remade.positions < 0) | is_chosen[remade.positions + lists.batch.offsets[changed, None]]
        refused = changed[~(remade.is_valid & is_as_chosen.all(axis=1))]
        if len(refused) == 0:
            lists.replace(changed, remade.positions)
            return
        for number in refused:
            choice.forbid(np.flatnonzero(is_chosen & (lists.owners == number)))


class _Choice:
    """A model of the limits. It doesn't know the lists' own rules, and is told which choices broke them."""

    def __init__(self, batch: Batch, is_listed: np.ndarray, losses: np.ndarray) -> None:
        """`losses` are by place: the cost of a candidate's entering or leaving, and infinite for no candidate."""
        self._batch = batch
        self._owners = lists_by_place(batch)
        self._model = cp_model.CpModel()
        self._work_left = limits.SOLVER_WORK
        places = np.flatnonzero(np.isfinite(losses))
        places = places[np.lexsort((batch.rows[places], self._owners[places]))]
        self._chosen = {place: self._model.new_bool_var("") for place in places.tolist()}
        for own in np.split(places, self._owners[places].searchsorted(np.arange(1, batch.lists))):
            self._model.add(sum(self._chosen[place] for place in own.tolist()) == int(is_listed[own].sum()))
        costs = np.rint((losses[places] * RESOLUTION).clip(max=MOST_COST)).astype(np.int64) + 1
        signed_costs = np.where(is_listed[places], -costs, costs).tolist()
        self._model.minimize(cp_model.LinearExpr.weighted_sum(list(self._chosen.values()), signed_costs))

    def limit(self, membership: Membership, signs: np.ndarray, bounds: np.ndarray) -> None:
        """`bounds` are by group, for these lists alone."""
        members: list[dict[int, list[cp_model.IntVar]]] = [{} for _ in bounds]  # by group, and then by list
        for place, chosen in self._chosen.items():
            row = self._batch.rows[place]
            for group in membership.groups[membership.starts[row] : membership.starts[row + 1]]:
                members[group].setdefault(self._owners[place], []).append(chosen)
        for group, by_list in enumerate(members):
            counts_lists = membership.per_list[group] == 1
            count = sum(self._any(chosen) if counts_lists else sum(chosen) for chosen in by_list.values())
            bound = int(bounds[group])
            self._model.add(count <= bound if signs[group] == CAP else count >= bound)

    def forbid(self, places: np.ndarray) -> None:
        """These candidates may not all be chosen."""
        self._model.add_bool_or([~self._chosen[place] for place in np.sort(places).tolist()])

    def solve(self) -> np.ndarray | None:
        """By place: whether it is chosen. None if no choice is found within the limit on work."""
        if self._work_left <= 0:
            return None
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1  # which keeps it repeatable
        solver.parameters.max_deterministic_time = self._work_left
        solver.parameters.catch_sigint_signal = False
        solver.parameters.stop_after_first_solution = True
        status = solver.solve(self._model)
        self._work_left -= solver.deterministic_time
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None
        is_chosen = np.zeros(len(self._batch.rows), bool)
        is_chosen[list(self._chosen)] = [solver.boolean_value(chosen) for chosen in self._chosen.values()]
        return is_chosen

    def _any(self, chosen: list[cp_model.IntVar]) -> cp_model.IntVar:
        if len(chosen) == 1:
            return chosen[0]
        is_any = self._model.new_bool_var("")
        self._model.add_max_equality(is_any, chosen)
        return is_any
