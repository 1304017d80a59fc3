"""A feature set in memory, as the kernels read it."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from cachetools import LRUCache

from divsvc.features import build
from divsvc.features.blocks import genre_pairs, matrix_of
from divsvc.features.vectors import Fit
from divsvc.methods.catalogue import Catalogue, pairs_to_bits, unit_vectors
from divsvc.storage import feature_sets
from divsvc.storage.feature_sets import FEATURE_SETS, FeatureSetRecord, NewFeatureSet
from divsvc.storage.forks import ForkSafeLock
from divsvc.storage.session import Session
from divsvc.storage.splits import SPLITS
from divsvc.values.id_index import IdIndex

CACHED_SETS = 3


class Features:
    """A stored feature set, or one that was built for a call and is stored only if the call writes."""

    def __init__(
        self, name: str, record: NewFeatureSet, items: pa.Table, vectors: np.ndarray, fit: Fit | None = None
    ) -> None:
        """`fit` is given for a set that is not stored yet."""
        self.name = name
        self.record = record
        self.vectors = vectors
        self.index = IdIndex("item", items["item_id"].to_numpy(), items["item_key"])
        self._items = items
        self._fit = fit

    @cached_property
    def catalogue(self) -> Catalogue:
        units, known = unit_vectors(self.vectors)
        rows, numbers, labels = genre_pairs(self._items["genres"])
        return Catalogue(units, known, pairs_to_bits(rows, numbers, len(self.index), len(labels)), labels)

    @property
    def label(self) -> str:
        return self.record.label if isinstance(self.record, FeatureSetRecord) else self.name

    def stored(self, session: Session) -> FeatureSetRecord:
        """In a write: its record, once it is stored if it was only built."""
        if not isinstance(self.record, FeatureSetRecord):
            assert self._fit is not None
            built = build.Built(self.record, self._items, self.vectors, self._fit)
            self.record = build.store(session, self.name, built)
        return self.record


def unstored(name: str, built: build.Built) -> Features:
    return Features(name, built.record, built.items, built.vectors, built.fit)


class FeatureCache:
    """The last few feature sets read. A stored one never changes, so it is never out of date."""

    def __init__(self) -> None:
        self._held: LRUCache[object, Features] = LRUCache(CACHED_SETS)
        self._lock = ForkSafeLock()

    def get(self, session: Session, reference: object, split_id: int | None = None) -> Features:
        """For a pool on a split, a set made from users' ratings or tags is made again from the training part."""
        record = FEATURE_SETS.find(session, reference)
        if split_id is None or record.split_id == split_id or not record.parameters["from_users"]:
            return self._read(session, record)
        derived = feature_sets.derived_for_split(session, record, split_id)
        if derived:
            return self._read(session, derived)
        built = build.build_again(session, record, split_id)
        return unstored(f"{record.name}@{SPLITS.find(session, split_id).name}", built)

    def _read(self, session: Session, record: FeatureSetRecord) -> Features:
        key = (record.id, record.created_at)
        with self._lock:
            features = self._held.get(key)
        if features is None:
            rows = feature_sets.item_rows(session, record)
            features = Features(record.name, record, rows.drop_columns("vector"), matrix_of(rows["vector"]))
            with self._lock:
                self._held[key] = features
        return features
