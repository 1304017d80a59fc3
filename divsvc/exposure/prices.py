"""Finding a price for each group, on a sample of users. A floor's price is negative."""

from dataclasses import dataclass

import numpy as np

from divsvc.exposure.groups import SPREAD, Groups
from divsvc.exposure.making import ListMaker
from divsvc.exposure.relevance import Scaled
from divsvc.exposure.swaps import CAP
from divsvc.methods.batch import Batch

# In units of a typical pool's range of relevance.
FIRST_STEP = 0.1
LARGEST_STEP = 2.0
LARGEST_PRICE = 10.0
HALVING_PRICE = 0.05  # what is taken to halve the count of a group that the sample hardly shows
SPREAD_RISE = 1.5  # at a spread of 1: what an item's price rises to over its first showings
SPREAD_TAIL = 0.1  # and what it gains from then on, times the logarithm of its count
HALF_RISEN = 0.5  # the count by which it has made half of that rise, as a share of an even count

STEP_GROWTH = 1.3  # while a count stays on one side of its bound
STEP_DECAY = 0.5  # when it crosses over
SMOOTHING = 1.0  # added to counts, so that the ratio of two is finite

FEWEST_USERS = 1_000  # in a subsample
# Each later stage has more users, and fewer rounds: (one user in how many, rounds).
STAGES = ((16, 24), (4, 8), (1, 4))
CORRECTION_ROUNDS = 4


@dataclass(frozen=True)
class Targets:
    """What the lists that are being made should come to."""

    bounds: np.ndarray  # by group, less what the lists that stay count for
    staying: np.ndarray
    lists: int
    even_count: float  # how often each item would be shown, if all that are in any pool were shown equally


@dataclass(frozen=True)
class Priced:
    prices: np.ndarray
    adjustment: np.ndarray  # what they add to each catalogue row's relevance
    counts: np.ndarray  # of all users' lists under them


class PriceSearch:
    """Each round moves a price by its own step times log(count / bound), and never past 0."""

    def __init__(
        self, maker: ListMaker, groups: Groups, targets: Targets, sample: Batch, unit: float, spread: float
    ) -> None:
        self._maker = maker
        self._groups = groups
        self._targets = targets
        self._sample = sample
        self._unit = unit
        self._spread = spread
        self._is_spread = groups.numbers == SPREAD
        is_closed = (groups.signs == CAP) & (targets.bounds <= 0)
        self._sizes = np.where(is_closed, LARGEST_PRICE * unit, 0.0)  # each price without its sign
        self._steps = np.full(len(groups), FIRST_STEP * unit)
        self._errors = np.zeros(len(groups))
        self._round = 0

    @property
    def prices(self) -> np.ndarray:
        return self._groups.signs * self._sizes + 0.0  # adding 0 turns -0 into 0

    def search(self) -> None:
        for stride, rounds in STAGES:
            stride = max(min(stride, self._sample.lists // FEWEST_USERS), 1)
            users = self._sample.take(np.arange(0, self._sample.lists, stride))
            scaled = self._maker.scale_to_keep(users)
            for _ in range(rounds):
                self._update(self._counts(users, scaled) * (self._targets.lists / users.lists))

    def correct(self, counts: np.ndarray) -> None:
        """From all users' counts at the present prices. The sample then only has to tell how they change."""
        anchor = self.prices
        scaled = self._maker.scale_to_keep(self._sample)
        sampled_at_anchor = self._counts(self._sample, scaled)
        self._errors[:] = 0
        self._steps = self._steps.clip(min=FIRST_STEP * self._unit / 2)
        self._update(counts)
        for _ in range(CORRECTION_ROUNDS - 1):
            assumed = np.exp2(((anchor - self.prices) / (HALVING_PRICE * self._unit)).clip(-10, 10))
            change = (self._counts(self._sample, scaled) + SMOOTHING * assumed) / (sampled_at_anchor + SMOOTHING)
            self._update(counts * change)

    def _counts(self, users: Batch, scaled: Scaled | None) -> np.ndarray:
        picks = self._maker.pick(users, self._groups.adjustment(self.prices), scaled)
        return self._groups.membership.count_lists(users, picks.positions)

    def _update(self, counts: np.ndarray) -> None:
        ratios = (counts + SMOOTHING) / (self._targets.bounds.clip(min=0) + SMOOTHING)
        errors = self._groups.signs * np.log(ratios).clip(-1, 1)
        errors[(self._sizes == 0) & (errors < 0)] = 0
        agreement = errors * self._errors
        self._steps *= np.select([agreement > 0, agreement < 0], [STEP_GROWTH, STEP_DECAY], 1)
        self._steps = self._steps.clip(max=LARGEST_STEP * self._unit)
        self._errors = errors
        sizes = (self._sizes + self._steps * errors).clip(0, LARGEST_PRICE * self._unit)
        self._round += 1
        if self._spread:
            wanted = self._spread_prices(counts + self._targets.staying)
            averaged = self._sizes + (wanted - self._sizes) * 2 / (self._round + 3)  # later rounds weigh more
            sizes[self._is_spread] = averaged[self._is_spread]
        self._sizes = sizes

    def _spread_prices(self, counts: np.ndarray) -> np.ndarray:
        """Steep at first, which brings in items that nobody gets, and then slow, which keeps the best in most lists."""
        relative = counts / self._targets.even_count
        prices = SPREAD_RISE * relative / (relative + HALF_RISEN) + SPREAD_TAIL * np.log1p(relative)
        return self._spread * self._unit * prices
