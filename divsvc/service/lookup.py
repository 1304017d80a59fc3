"""How requests find the items and attributes of a database."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pyarrow as pa

from divsvc.errors import OptionError
from divsvc.features.loaded import FeatureCache, Features
from divsvc.methods.lookup import Attribute, Lookup
from divsvc.service.data.feature_set import FeatureSet
from divsvc.storage import attributes, exposure, items, ratings, runs
from divsvc.storage.session import Session
from divsvc.values.ambiguity import Declarations
from divsvc.values.id_index import IdIndex


class StoredLookup(Lookup):
    """A feature set's vectors and genres, with today's attributes and the items that are unavailable today."""

    argument_hint = "to load_items with update=True (--types or --separator, with --update)"

    def __init__(
        self,
        session: Session,
        features: Features,
        split_id: int | None = None,
        read: Callable[[], AbstractContextManager[Session]] | None = None,
    ) -> None:
        """Attributes are read when first asked for: in `session`, or through `read` if this outlives that."""
        super().__init__(features.catalogue, features.index, f"the feature set {features.label}")
        self.features = features
        self.split_id = split_id
        self.has_features = bool(features.record.blocks)
        self.unavailable = self._unavailable_rows(session)
        self._read = read or (lambda: nullcontext(session))

    def _unavailable_rows(self, session: Session) -> np.ndarray:
        rows = self.items.rows_of_ids(items.withheld_ids(session))
        return rows[rows >= 0]

    def attribute_names(self) -> list[str]:
        with self._read() as session:
            return items.attribute_names(session)

    def read_attribute(self, name: str) -> Attribute:
        with self._read() as session:
            table = items.attribute_values(session, name)
        rows = self.items.rows_of_ids(table["item_id"].to_numpy())
        return Attribute.of_pairs(rows[rows >= 0], table["value"].filter(rows >= 0))

    def read_declarations(self, name: str | None) -> Declarations:
        with self._read() as session:
            return attributes.read_declarations(session, name)

    def typed_items(self, names: Iterable[str]) -> pa.Table:
        with self._read() as session:
            rows = items.item_index(session).rows_of_ids(self.items.ids)
            return attributes.typed_items(session, names).take(pa.array(rows, mask=rows < 0))

    def count_raters(self) -> np.ndarray:
        with self._read() as session:
            item_ids, counts = ratings.raters(session, self.split_id)
        rows = self.items.rows_of_ids(item_ids)
        raters = np.zeros(len(self.items), np.int64)
        raters[rows[rows >= 0]] = counts[rows >= 0]
        return raters


def find_priced_run(session: Session, reference: object) -> int:
    """For a merge, the whole run that it builds on: its own prices are about the room that the other lists left."""
    run = runs.find(session, reference)
    for run_id in (run.base_run_id, run.id):
        if run_id is not None and exposure.totals(session, run_id) is not None:
            return run_id
    raise OptionError(f"{run.label} has no prices, as it was made without exposure and spread")


def prices_by_row(session: Session, run_id: int, catalogue: IdIndex) -> np.ndarray:
    item_ids, stored_prices = exposure.prices(session, run_id)
    rows = catalogue.rows_of_ids(item_ids)
    prices = np.zeros(len(catalogue))
    prices[rows[rows >= 0]] = stored_prices[rows >= 0]
    return prices


def lookup_of(feature_set: FeatureSet) -> StoredLookup:
    """For a door that is handed a stored feature set, and no service."""
    database = feature_set.database
    with database.read() as session:
        return StoredLookup(session, FeatureCache().get(session, feature_set), read=database.read)
