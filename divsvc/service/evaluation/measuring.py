"""Measuring a chunk's lists: the one path of `evaluate` and `tune`.

measurer = Measurer(session, features, split_id, k)
pools = measurer.pools(batch._replace(shares=wanted_genre_shares))
lists = measurer.lists(pools, picks.positions)
values = lists.measure(target.build_truth(session, measurer, chunk.users), ["ndcg", "ilmd"])
"""

from typing import Literal

import numpy as np

from divsvc.features.loaded import Features
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk
from divsvc.metrics.items import ItemFacts
from divsvc.metrics.lists import Lists
from divsvc.metrics.pools import PoolFacts
from divsvc.metrics.registry import RUN_METRICS
from divsvc.pools.stored_ratings import StoredRatings
from divsvc.reranking.preferences import genre_shares
from divsvc.storage import held_out, items, ratings, splits
from divsvc.storage.session import Session

Part = Literal["validation", "test"]
PARTS: tuple[Part, ...] = ("validation", "test")

NO_ACCURACY = (
    "The pool {pool} was not built on a split, so it may have seen every rating and gets no accuracy figures. "
    "For those, make a split, and build or add the pool with split= (`divsvc split NAME`, `divsvc pool --split NAME`)."
)


class Measurer:
    """What stays the same from chunk to chunk. Threads can share it.

    Attributes:
        items: What metrics know of the catalogue. On a split, popularity is that of the training part.
        current: By catalogue row: whether the item is not retired.
    """

    def __init__(self, session: Session, features: Features, split_id: int | None, k: int) -> None:
        """Raises `DataError` for a split that gives wrong figures."""
        splits.require_sound(session, split_id)
        self.features = features
        self.split_id = split_id
        self.k = k
        item_ids, counts = ratings.raters(session, split_id)
        rows = features.index.rows_of_ids(item_ids)
        raters = np.zeros(len(features.index), np.int64)
        raters[rows[rows >= 0]] = counts[rows >= 0]
        self.items = ItemFacts(features.catalogue, raters, held_out.count_raters(session, split_id))
        self.current = ~np.isin(features.index.ids, items.retired_ids(session))

    def preferences(self, session: Session, users: np.ndarray | None) -> np.ndarray:
        """The genre shares in some sorted users' histories."""
        lists = 1 if users is None else len(users)
        no_candidates = Batch(np.zeros(lists + 1, np.int64), np.empty(0), np.empty(0, np.int64))
        histories = StoredRatings(session, self.split_id, self.features.index)
        return genre_shares(Chunk(users, no_candidates), self.features.catalogue, histories)

    def pools(self, batch: Batch) -> PoolFacts:
        """Once for each batch. Its `shares` must be by genre: they are what miscalibration is measured from."""
        return PoolFacts(batch, self.features.catalogue, self.k)

    def lists(self, pools: PoolFacts, positions: np.ndarray) -> Lists:
        return Lists.picked_from(pools, positions, self.items)

    def of_exposure(self, times_shown: np.ndarray) -> dict[str, float]:
        """The metrics of a whole run, from how often each catalogue row is in `Lists.shown`."""
        return {name: metric.compute(times_shown[self.current]) for name, metric in RUN_METRICS.items()}
