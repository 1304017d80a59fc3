"""The lists that a repair works on, and the counts over all users as those lists change."""

import numpy as np

from divsvc.exposure.counting import NO_ITEM, listed_places, lists_by_place
from divsvc.exposure.groups import Groups
from divsvc.exposure.making import ListMaker, Remade, dropped_rules
from divsvc.exposure.prices import Priced
from divsvc.exposure.relevance import Scaled
from divsvc.methods.batch import Batch

# A candidate's priority, when its list is remade with the least change.
BARRED = 0  # its list must give it up, for a cap
BLOCKED = 1  # it would break a cap
OPEN = 2
LEAVING = 3
LISTED = 4
NEEDED = 5  # listed, and a floor depends on it
ENTERING = 6


class WorkingLists:
    """Some users' lists. The users stand in an order that depends only on themselves.

    A place is an index into the batch's arrays.

    Attributes:
        positions: The lists.
        counts: By group, over all users.
        values: By place: relevance less prices, or -inf for no candidate.
        owners: By place: its list.
        unit: A typical pool's range of relevance.
    """

    def __init__(
        self, maker: ListMaker, groups: Groups, bounds: np.ndarray, priced: Priced, batch: Batch, unit: float
    ) -> None:
        self.maker = maker
        self.groups = groups
        self.bounds = bounds
        self.prices = priced.prices
        self.batch = batch
        self.unit = unit
        self._scaled = maker.scale(batch)
        picks = maker.pick(batch, priced.adjustment, self._scaled)
        self._dropped = dropped_rules(picks)
        self._first_positions = picks.positions
        self.values = self._scaled.relevance + priced.adjustment[batch.rows]
        self.owners = lists_by_place(batch)
        self.positions = picks.positions.copy()
        self.counts = priced.counts.copy()

    @property
    def violations(self) -> np.ndarray:
        return self.groups.violations(self.counts, self.bounds)

    @property
    def standing(self) -> tuple[int, int]:
        return self.groups.standing(self.counts, self.bounds)

    @property
    def is_changed(self) -> np.ndarray:
        """By list."""
        return (self.positions != self._first_positions).any(axis=1)

    def is_listed(self) -> np.ndarray:
        """By place."""
        is_listed = np.zeros(len(self.values), bool)
        is_listed[listed_places(self.batch, self.positions)] = True
        return is_listed

    def losses(self) -> np.ndarray:
        """By place: how far its value is from that of its list's least valued item, in `unit`s.

        An unlisted candidate with more is one that the method passed over, so it is no better for having more.
        """
        least = np.full(self.positions.shape, np.inf)
        least[self.positions >= 0] = self.values[listed_places(self.batch, self.positions)]
        return np.abs(self.values - least.min(axis=1)[self.owners]) / self.unit

    def by_method(self, lists: np.ndarray, priorities: np.ndarray) -> Remade:
        """These lists as the method makes them, if it avoids what is barred or blocked. `priorities` are by place."""
        places = self._places_of(lists)
        is_avoided = priorities[places] <= BLOCKED
        pools = self.batch.take(lists)
        return self._arranged(lists, self.maker.remake(pools, self.values[places], is_avoided, self._dropped_of(lists)))

    def by_priority(self, lists: np.ndarray, priorities: np.ndarray) -> Remade:
        """These lists by priority, and within one priority by value, as far as their rules allow."""
        places = self._places_of(lists)
        values = self.values[places]
        scores = priorities[places] + 1.0 + np.arctan(values / self.unit) / 4  # which moves each by less than a half
        scores[~np.isfinite(values)] = -np.inf
        return self._arranged(lists, self.maker.prefer(self.batch.take(lists), scores, self._dropped_of(lists)))

    def replace(self, lists: np.ndarray, positions: np.ndarray) -> None:
        self.counts -= self.own_counts()
        self.positions[lists] = positions
        self.counts += self.own_counts()

    def own_counts(self) -> np.ndarray:
        """By group, over these lists alone."""
        return self.groups.membership.count_lists(self.batch, self.positions)

    def rows_at(self, lists: np.ndarray, positions: np.ndarray) -> np.ndarray:
        places = np.where(positions >= 0, positions + self.batch.offsets[lists, None], 0)
        return np.where(positions >= 0, self.batch.rows[places], NO_ITEM)

    def _arranged(self, lists: np.ndarray, remade: Remade) -> Remade:
        places = self._places_of(lists)
        scaled = Scaled(self._scaled.relevance[places], self._scaled.base[places], self._scaled.plain[lists])
        positions = np.full((len(lists), self.positions.shape[1]), -1)
        positions[:, : remade.positions.shape[1]] = remade.positions
        widened = Remade(positions, remade.is_valid)
        return self.maker.arrange(self.batch.take(lists), scaled, widened, self._dropped_of(lists))

    def _places_of(self, lists: np.ndarray) -> np.ndarray:
        sizes = np.diff(self.batch.offsets)[lists]
        return np.arange(sizes.sum()) + np.repeat(self.batch.offsets[lists] - (sizes.cumsum() - sizes), sizes)

    def _dropped_of(self, lists: np.ndarray) -> list[list[int]]:
        return [self._dropped[number] for number in lists.tolist()]
