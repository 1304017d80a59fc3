"""One pool's rules as CP-SAT constraints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from divsvc.methods.kernel.mask_state import (
    ANY_SIMILARITY,
    END,
    FLOOR_SLACK,
    IF_PRESENT,
    LEAST,
    MOST,
    NO_FLOOR,
    START,
    WINDOW,
    is_placed,
    whole_list_cap,
    whole_list_minimum,
)
from divsvc.methods.rules.encoding import RuleTables

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar

FLOOR_UNITS = 10**12  # in the plain list's score, as CP-SAT counts in integers
LARGEST_LOSS = 10 * FLOOR_UNITS  # of one slot, so that their sum can't overflow

Chosen = Mapping[int, "IntVar | int"]  # by candidate: whether the list has it
Slots = dict[tuple[int, int], "IntVar"]  # by candidate and position: whether it stands there


class RuledPool:
    """One pool under the rules. Candidates are numbered in order of relevance, and score kept counts their `base`."""

    def __init__(self, rows: np.ndarray, base: np.ndarray, k: int, tables: RuleTables, units: np.ndarray) -> None:
        self.n = len(rows)
        self.k = k
        self.base = base
        self._ranked = np.sort(base)[::-1]
        self._tables = tables
        self._rows = rows
        self._units = units
        self.limits_similarity = tables.max_similarity != ANY_SIMILARITY
        self._discounts = 1 / np.log2(np.arange(k) + 2)
        self._plain = self._ranked[:k] @ self._discounts
        self.has_floor = tables.floor != NO_FLOOR and self._plain != 0

        self.groups: list[tuple[int, ...]] = [()] * self.n  # by candidate
        if len(tables.bounds):
            spans = zip(tables.starts[rows].tolist(), tables.starts[rows + 1].tolist(), strict=True)
            self.groups = [tuple(tables.groups[start:end].tolist()) for start, end in spans]
        required = np.flatnonzero((tables.bounds[:, LEAST] > 0) & (tables.bounds[:, IF_PRESENT] == 0))
        self._members: dict[int, list[int]] = defaultdict(list, {group: [] for group in required.tolist()})
        for i, groups in enumerate(self.groups):
            for group in groups:
                self._members[group].append(i)
        self.order_matters = self.has_floor or any(is_placed(tables.bounds, group) for group in self._members)

        candidate_of = {row: i for i, row in enumerate(rows.tolist())}
        pinned_rows = {position: row for position, row in enumerate(tables.pins.tolist()) if row >= 0}
        self.pins = {position: candidate_of[row] for position, row in pinned_rows.items() if row in candidate_of}
        self.can_hold_pins = len(self.pins) == len(pinned_rows) and all(position < k for position in self.pins)

    def can_reach_floor(self, members: Sequence[int]) -> bool:
        """Whether these k candidates meet the floor in score order, which is their best."""
        loss = self._plain - np.sort(self.base[list(members)])[::-1] @ self._discounts
        return not self.has_floor or loss <= (1 - self._tables.floor + FLOOR_SLACK) * abs(self._plain)

    def add_set(self, model: "CpModel", candidates: Sequence[int]) -> dict[int, "IntVar"]:
        """Choose k of the candidates, under the rules' counts, pins and limit on similarity."""
        chosen = {i: model.new_bool_var("") for i in candidates}
        model.add(sum(chosen.values()) == self.k)
        for i in self.pins.values():
            model.add(chosen[i] == 1)
        for group, members in self._members.items():
            least = int(whole_list_minimum(self._tables.bounds, group, self.k))
            most = int(whole_list_cap(self._tables.bounds, group, self.k))
            present = [chosen[i] for i in members if i in chosen]
            if least > 0 or len(present) > most:
                model.add_linear_constraint(sum(present), least, most)
        if self.limits_similarity:
            vectors = self._units[self._rows[list(candidates)]]
            too_similar = np.triu(vectors @ vectors.T > np.float64(self._tables.max_similarity), 1)
            for first, second in np.argwhere(too_similar).tolist():
                model.add_at_most_one(chosen[candidates[first]], chosen[candidates[second]])
        return chosen

    def add_positions(self, model: "CpModel", chosen: Chosen) -> Slots:
        """Give each chosen candidate a position, under the pins, the placed counts and the floor."""
        positions = range(self.k)
        slots = {(i, position): model.new_bool_var("") for i in chosen for position in positions}
        for i in chosen:
            model.add(sum(slots[i, position] for position in positions) == chosen[i])
        for position in positions:
            model.add_exactly_one(slots[i, position] for i in chosen)
        for position, pinned in self.pins.items():
            model.add(slots[pinned, position] == 1)
        self._add_placed_counts(model, chosen, slots)
        if self.has_floor:
            self._add_floor(model, slots)
        return slots

    def _add_placed_counts(self, model: "CpModel", chosen: Chosen, slots: Slots) -> None:
        for group, members in self._members.items():
            least = int(self._tables.bounds[group, LEAST])
            most = int(self._tables.bounds[group, MOST])
            present = [i for i in members if i in chosen]
            if not is_placed(self._tables.bounds, group) or (least == 0 and len(present) <= most):
                continue
            for stretch in self._stretches(group):
                model.add_linear_constraint(
                    sum(slots[i, position] for i in present for position in stretch), least, most
                )

    def _stretches(self, group: int) -> list[range]:
        """The runs of positions in each of which a placed count holds."""
        bounds = self._tables.bounds[group].tolist()
        window = min(bounds[WINDOW], self.k)
        if window == 0:
            return [range(bounds[START], min(bounds[END], self.k))]
        return [range(start, start + window) for start in range(self.k - window + 1)]

    def _add_floor(self, model: "CpModel", slots: Slots) -> None:
        # Each term is its slot's loss against the plain list, rounded so that rounding can't refuse a list.
        candidates, positions = np.array(list(slots)).T
        losses = (self._ranked[positions] - self.base[candidates]) * self._discounts[positions] / abs(self._plain)
        weights = np.floor(np.clip(losses * FLOOR_UNITS, -LARGEST_LOSS, LARGEST_LOSS)).astype(np.int64)
        lost = sum(weight * slot for weight, slot in zip(weights.tolist(), slots.values(), strict=True))
        model.add(lost <= int((1 - self._tables.floor + FLOOR_SLACK) * FLOOR_UNITS))
