"""From a request's limits and all its users to the prices and the repaired lists that meet them.

1. Survey the lists as they would be, and keep a sample of users.
2. Find prices on the sample, count all users' lists under them, and correct them by those counts.
3. Repair what is left, on the sample and on the users who bear on it. If they are too few, take more.

So only prices, counts and some users' pools are in one place at a time. Nothing depends on the order of users.
"""

from dataclasses import dataclass, field

import numpy as np

from divsvc.errors import OptionError
from divsvc.exposure import failures, sweeps
from divsvc.exposure.chains import closed_items
from divsvc.exposure.counting import Membership
from divsvc.exposure.groups import SPREAD, Groups
from divsvc.exposure.keys import fingerprints
from divsvc.exposure.making import ListMaker
from divsvc.exposure.prices import Priced, PriceSearch, Targets
from divsvc.exposure.repair import repair
from divsvc.exposure.sources import KeyedPools, Part, Source
from divsvc.exposure.swaps import CAP
from divsvc.exposure.working import WorkingLists
from divsvc.methods.chunk import Grouped
from divsvc.methods.picker import Picks
from divsvc.methods.rules.exposure_limits import MOST_LISTS

SAMPLE_USERS = 16_000
MOST_CORRECTIONS = 3
REPAIRABLE_SHARE = 0.05  # of the sample's rows: if the counts are further than this from their bounds, correct again
USERS_PER_MOVE = 4  # how many users the repair has to choose from, for each one whose list must change
SPARE_USERS = 20
GROWTH = 4
LOWER_PRICES = (0.3, 0.0)


@dataclass(frozen=True)
class Staying:
    """Lists that are not made again, and count towards the limits."""

    lists: Grouped  # of catalogue rows, with NO_ITEM for an item that the catalogue lacks
    may_exceed: bool = False  # if they alone exceed a cap, that is no error, and the new lists add nothing to it


NONE_STAYING = Staying(Grouped(np.zeros(1, np.int64), np.empty(0, np.int64)))


@dataclass(frozen=True)
class Tally:
    """Of some final lists. Tallies add up, from `Tally()`."""

    score_kept: int = 0  # summed, in `sweeps.SCORE_UNITS`
    counts: np.ndarray | int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.score_kept + other.score_kept, self.counts + other.counts)


@dataclass(frozen=True)
class Decision:
    """All that is needed to make any part's final lists."""

    membership: Membership
    adjustment: np.ndarray
    keys: np.ndarray  # of the users whose lists the repair changed, sorted
    positions: np.ndarray  # their lists

    def lists_of(self, part: Part) -> tuple[Picks, Tally]:
        picks = sweeps.priced_picks(part, self.adjustment)
        scaled = part.scale()
        positions = part.maker.arrange_priced(part.batch, scaled, picks, self.adjustment)
        is_repaired = np.isin(part.pools.keys, self.keys)
        repaired = self.positions[self.keys.searchsorted(part.pools.keys[is_repaired]), : positions.shape[1]]
        positions[is_repaired, : repaired.shape[1]] = repaired
        score_kept = sweeps.in_score_units(scaled.score_kept(part.batch, positions))
        return picks._replace(positions=positions), Tally(
            score_kept, self.membership.count_lists(part.batch, positions)
        )


@dataclass(frozen=True)
class Allocation:
    """The arrays are by group. Counts include the lists that stay."""

    decision: Decision
    groups: Groups
    prices: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray
    staying: np.ndarray
    lists: int
    unlimited_score_kept: int  # summed over the lists as they would be without limits, in `sweeps.SCORE_UNITS`

    def confirm(self, final: Tally) -> None:
        """The limits hold only if the lists that were made in the end are those that were counted."""
        is_different = final.counts + self.staying != self.counts
        if (is_different & (self.groups.numbers != SPREAD)).any():
            raise OptionError(
                "exposure needs a method that gives the same list each time for the same pool; "
                "make the method's gain depend on its arguments alone"
            )

    @property
    def shortfalls(self) -> np.ndarray:
        return np.where(self.groups.signs == CAP, 0, self.bounds - self.counts).clip(min=0)


def allocate(maker: ListMaker, source: Source, groups: Groups, staying: Staying = NONE_STAYING) -> Allocation:
    """Decide all the source's lists.

    Raises:
        InfeasibleError: If a list can't meet its own rules, or a cap is exceeded, or a floor is not reached and
            the request doesn't relax it.
    """
    return _Allocator(maker, source, groups, staying).allocate()


@dataclass(frozen=True)
class _Outcome:
    """The counts after a repair, and the lists that it changed, as in `Decision`."""

    priced: Priced
    counts: np.ndarray
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    positions: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.int64))


class _Allocator:
    """Its counts and bounds leave out the lists that stay."""

    def __init__(self, maker: ListMaker, source: Source, groups: Groups, staying: Staying) -> None:
        self._maker = maker
        self._source = source
        self._groups = groups
        self._spread = maker.request.spread or 0.0
        self._relaxes = maker.request.on_infeasible == "relax"
        self._is_cap = groups.signs == CAP
        self._is_item_cap = self._is_cap & groups.is_per_item
        self._sample_rate = min(SAMPLE_USERS / max(source.lists, 1), 1.0)
        needs_reach = bool(self._spread) or not self._is_cap.all()
        self._survey = sweeps.survey(source, groups.membership, self._sample_rate, needs_reach)
        self._staying = groups.membership.count_rows(*staying.lists)
        self._all_rows = self._survey.rows + len(staying.lists.values)
        self._given_bounds = groups.bounds(self._all_rows)
        self._excused = self._is_cap & (self._staying > self._given_bounds) & staying.may_exceed
        bounds = np.where(self._excused, 0, self._given_bounds - self._staying)
        self._require_met(np.where(self._is_cap, 0, self._survey.reach), self._evident_lead())
        self._bounds = np.where(self._is_cap, bounds, np.minimum(bounds, self._survey.reach))

    def allocate(self) -> Allocation:
        no_prices = np.zeros(len(self._groups))
        priced = Priced(no_prices, self._groups.adjustment(no_prices), self._survey.counts)
        outcome = _Outcome(priced, priced.counts)
        if self._survey.rows and (self._spread or self._violations(priced.counts).any()):
            sample, unit = self._in_order(KeyedPools.join(self._survey.sample))
            priced = self._find_prices(sample, unit)
            outcome = self._repair(sample, unit, priced)
            # High prices can spend all the score that a list may lose on its first items, which no swap undoes.
            for share in LOWER_PRICES if self._maker.has_score_floor else ():
                if self._violations(outcome.counts).any():
                    other = self._repair(sample, unit, self._count(priced.prices * share + 0.0))
                    outcome = min(outcome, other, key=lambda one: self._groups.standing(one.counts, self._bounds))
        self._require_met(outcome.counts, "in the closest lists that were found")
        return Allocation(
            decision=Decision(self._groups.membership, outcome.priced.adjustment, outcome.keys, outcome.positions),
            groups=self._groups,
            prices=outcome.priced.prices,
            bounds=self._given_bounds,
            counts=outcome.counts + self._staying,
            staying=self._staying,
            lists=self._source.lists,
            unlimited_score_kept=self._survey.score_kept,
        )

    def _count(self, prices: np.ndarray) -> Priced:
        adjustment = self._groups.adjustment(prices)
        return Priced(prices, adjustment, sweeps.count(self._source, self._groups.membership, adjustment))

    def _find_prices(self, sample: KeyedPools, unit: float) -> Priced:
        items_in_pools = int(np.count_nonzero(self._survey.reach[self._groups.numbers == SPREAD]))
        targets = Targets(self._bounds, self._staying, self._source.lists, self._all_rows / max(items_in_pools, 1))
        search = PriceSearch(self._maker, self._groups, targets, sample.batch, unit, self._spread)
        search.search()
        priced = self._count(search.prices)
        for _ in range(MOST_CORRECTIONS if self._sample_rate < 1 else 0):
            if self._distance(priced) <= REPAIRABLE_SHARE * self._sample_rate * self._survey.rows:
                break
            search.correct(priced.counts)
            priced = self._count(search.prices)
        return priced

    def _repair(self, sample: KeyedPools, unit: float, priced: Priced) -> _Outcome:
        if self._distance(priced) == 0:
            return _Outcome(priced, priced.counts)
        able = np.where(self._is_cap, priced.counts, self._survey.reach - priced.counts).clip(min=1)
        violations = self._violations(priced.counts)
        rates = np.where(violations > 0, (USERS_PER_MOVE * violations + SPARE_USERS) / able, 0.0)
        rate = self._sample_rate
        is_closed = self._groups.membership.max_by_row(self._is_item_cap & (priced.prices > 0))
        while True:
            users = sample
            if self._sample_rate < 1 and max(rate, rates.max()) > self._sample_rate:
                users = self._gather(priced, rate, rates, is_closed)
            lists = WorkingLists(self._maker, self._groups, self._bounds, priced, users.batch, unit)
            repair(lists)
            is_violated = lists.violations > 0
            # A floor that may give way is not worth taking in users who have none of its items.
            is_settled = ~is_violated | (~self._is_cap & (rates >= 1) & self._relaxes)
            if is_settled.all() or len(users.keys) == self._source.lists:
                changed = np.flatnonzero(lists.is_changed)
                changed = changed[users.keys[changed].argsort()]
                return _Outcome(priced, lists.counts, users.keys[changed], lists.positions[changed])
            if (rates[is_violated] >= 1).any():
                rate *= GROWTH
            rates[is_violated] = GROWTH * rates[is_violated].clip(min=rate)
            is_closed = closed_items(lists)

    def _gather(self, priced: Priced, rate: float, rates: np.ndarray, is_closed: np.ndarray) -> KeyedPools:
        """All users at one rate, and those who bear on each group at its own."""
        if_listed = self._groups.membership.max_by_row(rates * self._is_cap)
        if_unlisted = self._groups.membership.max_by_row(rates * ~self._is_cap)
        wanted = sweeps.Wanted(rate, if_listed, if_unlisted, is_closed)
        gathered = sweeps.gather(self._source, priced.adjustment, wanted)
        self._require_room(is_closed, gathered.forced_rows)
        return self._in_order(gathered.pools)[0]

    def _in_order(self, users: KeyedPools) -> tuple[KeyedPools, float]:
        """By what their pools hold, so that ids only tell equal pools apart; and a typical range of relevance."""
        batch = users.batch
        scaled = self._maker.scale(batch)
        is_candidate = np.isfinite(scaled.relevance)
        contents = fingerprints(batch, scaled.base.astype(np.float32), is_candidate)
        unit = 1.0
        if self._maker.request.score_scale not in (None, "rank"):
            is_in_range = is_candidate & (scaled.base > 0)
            firsts = np.unique(batch.offsets[:-1][np.diff(batch.offsets) > 0])
            highest = np.maximum.reduceat(np.where(is_in_range, scaled.relevance, -np.inf), firsts)
            lowest = np.minimum.reduceat(np.where(is_in_range, scaled.relevance, np.inf), firsts)
            ranges = (highest - lowest)[highest > lowest]
            unit = float(np.median(ranges)) if len(ranges) else 1.0
        return users.take(np.lexsort((users.keys, contents))), unit

    def _violations(self, counts: np.ndarray) -> np.ndarray:
        return self._groups.violations(counts, self._bounds)

    def _distance(self, priced: Priced) -> int:
        """How far the counts are past their bounds, or short of those that they pay a price for."""
        is_priced = (priced.prices != 0) & (self._groups.numbers != SPREAD)
        return int(np.where(is_priced, np.abs(priced.counts - self._bounds), self._violations(priced.counts)).sum())

    def _evident_lead(self) -> str:
        if (self._is_cap & (self._staying > self._given_bounds)).any():
            return "in the lists that stay"
        return "even with every candidate that counts"

    def _require_met(self, counts: np.ndarray, lead: str) -> None:
        is_excused = self._excused & (counts == 0)
        counts = counts + self._staying
        is_unmet = (self._groups.violations(counts, self._given_bounds) > 0) & ~is_excused
        if self._relaxes:
            is_unmet &= self._is_cap
        if is_unmet.any():
            raise failures.unmet(self._groups, self._given_bounds, counts, is_unmet, lead)

    def _require_room(self, is_closed: np.ndarray, forced_rows: int) -> None:
        """A proof that there is no allocation, which spares taking in every user to find that out."""
        caps = np.full(len(is_closed), MOST_LISTS)
        np.minimum.at(caps, self._groups.item_rows[self._is_item_cap], self._bounds[self._is_item_cap])
        allowed = int(caps[is_closed].sum())
        if forced_rows > allowed:
            is_named = self._is_item_cap & is_closed[self._groups.item_rows]
            raise failures.too_little_room(self._groups, is_named, forced_rows, allowed)
