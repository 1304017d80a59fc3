"""Some users' lists, as the functions in the registry see them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from divsvc.metrics.accuracy import Hits, Truth, rank_discounts
from divsvc.metrics.diversity import GenreFacts, PairFacts, compare_pairs, count_genres
from divsvc.metrics.items import ItemFacts
from divsvc.metrics.pools import PoolFacts
from divsvc.metrics.registry import LIST_METRICS, Metric, OfLists


class Lists:
    """What several metrics share is worked out when the first of them asks for it.

    Attributes:
        rows: Lists x ranks: catalogue rows, padded with -1.
        items: What is known of the catalogue.
    """

    def __init__(self, rows: np.ndarray, items: ItemFacts, shares: np.ndarray) -> None:
        """`shares` are the wanted weights by genre: a row for each list, or one for all."""
        self.rows = np.ascontiguousarray(rows, np.int64)
        self.items = items
        self._shares = shares
        self._is_filled = self.rows >= 0
        self._pools: PoolFacts | None = None
        self._candidates = np.empty(0, np.int64)
        self._truth: Truth | None = None

    @classmethod
    def picked_from(cls, pools: PoolFacts, positions: np.ndarray, items: ItemFacts) -> "Lists":
        """`positions` are as in `Picks`: places in each pool, padded with -1."""
        candidates = np.maximum(positions, 0) + pools.batch.offsets[:-1, None]
        rows = np.where(positions >= 0, pools.batch.rows.take(candidates, mode="clip"), -1)
        lists = cls(rows, items, pools.shares)
        lists._pools = pools
        lists._candidates = candidates
        return lists

    def repeated(self, users: int, shares: np.ndarray) -> "Lists":
        """One list that is meant for everyone, as the list of each of some users who want these `shares`."""
        shares = np.where(shares.any(axis=1, keepdims=True), shares, self._shares)
        lists = Lists(self.rows.repeat(users, axis=0), self.items, shares)
        lists._pools = self._pools
        lists._candidates = self._candidates
        return lists

    def measure(self, truth: Truth | None = None, names: Iterable[str] = LIST_METRICS) -> dict[str, np.ndarray]:
        """Each metric's value for each user. One list that is meant for everyone counts for each of `truth`'s users."""
        self._truth = truth
        vars(self).pop("hits", None)
        users = len(self.rows) if truth is None else len(truth.sizes)
        values = {}
        for name in names:
            metric = LIST_METRICS[name]
            if (metric.needs == "pool" and self._pools is None) or (metric.needs == "truth" and truth is None):
                values[name] = np.full(users, np.nan)
            elif metric.needs == "truth":
                values[name] = self._compute_accuracy(metric)
            else:
                values[name] = np.broadcast_to(metric.compute(self), users)
        return values

    def _compute_accuracy(self, metric: Metric[OfLists]) -> np.ndarray:
        """NaN for a user who is not scored, and for a list of k ignored items."""
        is_defined = self.truth.is_scored & (self.hits.cutoffs > 0)
        if metric.kind == "diversity":
            is_defined &= self.truth.has_genres
        return np.where(is_defined, np.where(self.truth.sizes > 0, metric.compute(self), 0.0), np.nan)

    @property
    def shown(self) -> np.ndarray:
        """The catalogue row at each filled place."""
        return self.rows[self._is_filled]

    @property
    def pools(self) -> PoolFacts:
        assert self._pools is not None, "only a metric that needs the pool may read it"
        return self._pools

    @property
    def truth(self) -> Truth:
        assert self._truth is not None, "only a metric that needs the truth may read it"
        return self._truth

    @property
    def ranks(self) -> np.ndarray:
        return np.arange(1, self.rows.shape[1] + 1)

    @property
    def discounts(self) -> np.ndarray:
        return rank_discounts(self.rows.shape[1])

    @cached_property
    def sizes(self) -> np.ndarray:
        return self._is_filled.sum(axis=1)

    @cached_property
    def pairs(self) -> PairFacts:
        if self._pools is None:
            return compare_pairs(self.rows, self.items, np.full(len(self.rows), self.items.mean_similarity))
        return compare_pairs(self.rows, self.items, np.resize(self._pools.blank_similarity, len(self.rows)))

    @cached_property
    def genres(self) -> GenreFacts:
        return count_genres(self.rows, self.items, self._shares)

    @cached_property
    def hits(self) -> Hits:
        return self.truth.hits(self.rows)

    def of_candidates(self, values: np.ndarray) -> np.ndarray:
        """Lists x ranks, from a value for each of the pools' candidates. Padding is 0."""
        return values.take(self._candidates, mode="clip") * self._is_filled

    def mean_over_items(self, values: np.ndarray) -> np.ndarray:
        """By list, from a value for each catalogue row. NaN is left out."""
        listed = values[self.rows]
        counts = self._is_filled & ~np.isnan(listed)
        ones = np.ones(self.rows.shape[1])  # a product adds up short rows faster than `sum`
        sizes = counts @ ones
        return np.where(counts, listed, 0.0) @ ones / np.where(sizes == 0, np.nan, sizes)
