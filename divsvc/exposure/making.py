"""The ways in which an allocation runs a request's method. Every list that comes from here meets its own rules."""

from dataclasses import dataclass, replace

import numpy as np

from divsvc.exposure.counting import listed_places, listed_rows
from divsvc.exposure.plain import pick_plain
from divsvc.exposure.relevance import LAST_RESORT_GAP, Scaled, scale_pools
from divsvc.methods.batch import NO_SKIPS, Batch
from divsvc.methods.picker import Picker, Picks
from divsvc.methods.rules.definitions import ScoreFloor
from divsvc.reranking.reranker import Reranker

SCORE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Remade:
    positions: np.ndarray
    is_valid: np.ndarray  # by list: whether it meets the rules that its first version met


class ListMaker:
    """A request's picker, and variants of it that take relevance in the place of scores.

    The variants can't see the ranker's own scores, so a floor on score kept is checked here.
    """

    def __init__(self, reranker: Reranker, picker: Picker | None = None, threads: int | None = None) -> None:
        """By default, for the reranker's first picker."""
        picker = picker or reranker.pickers[0]
        self.reranker = reranker
        self.picker = picker
        self.request = picker.request
        self.threads = threads
        self._score_floors = [rule for rule in picker.rules if isinstance(rule, ScoreFloor)]
        rules = tuple(rule for rule in picker.rules if not isinstance(rule, ScoreFloor))
        on_relevance = replace(self.request, score_scale=1.0, rules=rules)
        self._by_method = Picker(on_relevance, picker.lookup)
        self._by_relevance = Picker(replace(on_relevance, diversity=0.0), picker.lookup)

    @property
    def is_plain(self) -> bool:
        """Whether a list is just the k most relevant candidates."""
        return not self.diversifies and not self.picker.rules

    @property
    def diversifies(self) -> bool:
        return self.request.method != "top" and self.request.diversity > 0

    @property
    def has_score_floor(self) -> bool:
        return bool(self._score_floors)

    def scale(self, batch: Batch) -> Scaled:
        """Its relevance includes the request's boosts."""
        scaled = scale_pools.run(batch.offsets, batch.scores, batch.rows, batch.skip, self.request.k, self.picker.scale)
        if len(self.picker.boosts):
            np.add(scaled.relevance, self.picker.boosts[batch.rows], out=scaled.relevance)
        return scaled

    def scale_to_keep(self, batch: Batch) -> Scaled | None:
        """For `pick`, where it is worth its memory."""
        return self.scale(batch) if self.is_plain else None

    def pick(self, batch: Batch, adjustment: np.ndarray, scaled: Scaled | None = None) -> Picks:
        """The method's lists, with a number for each catalogue row added to relevance. `scaled` may save time."""
        if self.is_plain and adjustment.any():
            return pick_plain(batch, (scaled or self.scale(batch)).relevance, adjustment, self.request.k)
        picker = self.picker.with_adjustment(adjustment) if adjustment.any() else self.picker
        return self._run(picker, batch)

    def remake(self, batch: Batch, values: np.ndarray, is_avoided: np.ndarray, dropped: list[list[int]]) -> Remade:
        """The method's lists by `values`, with avoided candidates only where a list can't do without them.

        `dropped` has the rules that were relaxed for each list's first version.
        """
        is_scored = np.isfinite(values)
        last_resort = -np.ceil(LAST_RESORT_GAP * (np.abs(values[is_scored]).max(initial=0) + 1))
        return self._checked(self._by_method, batch, np.where(is_avoided & is_scored, last_resort, values), dropped)

    def prefer(self, batch: Batch, priorities: np.ndarray, dropped: list[list[int]]) -> Remade:
        """The candidates of highest priority, as far as each list's rules allow."""
        return self._checked(self._by_relevance, batch, priorities, dropped)

    def arrange(self, batch: Batch, scaled: Scaled, remade: Remade, dropped: list[list[int]]) -> Remade:
        """The same items in the order that the method gives them without prices, or else one that meets the rules."""
        positions = remade.positions.copy()
        is_valid = remade.is_valid & self._keeps_score(batch, scaled, positions, dropped)
        pending = remade.is_valid.copy()
        for picker in (self._by_method, self._by_relevance):
            if pending.any():
                arranged = self._in_order(picker, batch, scaled, remade.positions, pending, dropped)
                is_better = arranged.is_valid & self._keeps_score(batch, scaled, arranged.positions, dropped)
                positions[is_better] = arranged.positions[is_better]
                is_valid |= is_better
                pending &= ~is_better
        return Remade(positions, is_valid)

    def arrange_priced(self, batch: Batch, scaled: Scaled, picks: Picks, adjustment: np.ndarray) -> np.ndarray:
        """A price says whether an item is shown, and not where. Lists that hold no priced item stay as they are."""
        is_priced = ((picks.positions >= 0) & (adjustment != 0)[listed_rows(batch, picks.positions)]).any(axis=1)
        return self.arrange(batch, scaled, Remade(picks.positions, is_priced), dropped_rules(picks)).positions

    def _in_order(
        self,
        picker: Picker,
        batch: Batch,
        scaled: Scaled,
        positions: np.ndarray,
        is_wanted: np.ndarray,
        dropped: list[list[int]],
    ) -> Remade:
        """Runs the picker on pools that hold nothing but each list's items."""
        members = np.sort(np.where(is_wanted[:, None], positions, -1), axis=1)
        places = listed_places(batch, members)
        offsets = np.concatenate([[0], (members >= 0).sum(axis=1).cumsum()])
        pools = batch._replace(offsets=offsets, rows=batch.rows[places], skip=NO_SKIPS, inserted=0)
        ordered = self._checked(picker, pools, scaled.relevance[places], dropped)
        lists, ranks = np.nonzero(ordered.positions >= 0)
        arranged = np.full(positions.shape, -1)
        arranged[lists, ranks] = members[members >= 0][listed_places(pools, ordered.positions)]
        return Remade(arranged, ordered.is_valid & is_wanted)

    def _run(self, picker: Picker, batch: Batch) -> Picks:
        """Not through the reranker's `pick`, which may keep count of the lists that it makes."""
        return Reranker.pick(self.reranker, picker, batch, threads=self.threads)

    def _checked(self, picker: Picker, batch: Batch, scores: np.ndarray, dropped: list[list[int]]) -> Remade:
        picks = self._run(picker, batch._replace(scores=scores))
        is_valid = np.ones(batch.lists, bool)
        is_valid[list(picks.impossible)] = False
        if self.request.on_infeasible == "relax":
            floors = {rule.number for rule in self._score_floors}
            for number in {*picks.dropped, *(number for number, rules in enumerate(dropped) if rules)}:
                is_valid[number] &= set(picks.dropped.get(number, ())) == set(dropped[number]) - floors
        return Remade(np.where(is_valid[:, None], picks.positions, -1), is_valid)

    def _keeps_score(self, batch: Batch, scaled: Scaled, positions: np.ndarray, dropped: list[list[int]]) -> np.ndarray:
        keeps = np.ones(batch.lists, bool)
        for rule in self._score_floors:
            is_relaxed = np.array([rule.number in rules for rules in dropped], bool)
            keeps &= is_relaxed | (scaled.score_kept(batch, positions) >= rule.share - SCORE_TOLERANCE)
        return keeps


def dropped_rules(picks: Picks) -> list[list[int]]:
    """By list: the numbers of the rules that were relaxed."""
    dropped: list[list[int]] = [[]] * len(picks.sizes)
    for number, rules in picks.dropped.items():
        dropped[number] = rules
    return dropped
