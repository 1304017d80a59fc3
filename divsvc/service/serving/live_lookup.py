"""What live requests know of the items. None of it is read from the file during a call."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from divsvc.features.loaded import Features
from divsvc.service.lookup import StoredLookup
from divsvc.service.serving.items import ITEMS
from divsvc.service.serving.snapshot import Loader, Part
from divsvc.service.serving.users import TEXT_USERS, ready_for_calls
from divsvc.storage import items, served
from divsvc.storage.attach import new_connection
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.served import Marks
from divsvc.storage.session import Session


class ItemTables:
    """The tables that rules read, on Arrow. A lookup runs on them the queries that it would run on the file."""

    def __init__(self, tables: dict[str, pa.Table], attribute_names: list[str]) -> None:
        self._tables = tables
        self.attribute_names = attribute_names

    @contextmanager
    def read(self) -> Iterator[Session]:
        with closing(new_connection()) as connection:
            for name, table in self._tables.items():
                connection.register(name, table)
            yield Session(connection)


class _ItemTablesPart(Part[ItemTables]):
    def version(self, marks: Marks) -> object:
        return marks.items

    def read(self, loader: Loader, old: ItemTables | None) -> ItemTables:
        tables = {"items": loader.get(ITEMS).table, **served.rule_tables(loader.session)}
        return ItemTables(tables, items.attribute_names(loader.session))


ITEM_TABLES = _ItemTablesPart()


class LiveLookup(StoredLookup):
    """It encodes a rule when a call first has it, so that a reload takes no longer for the rules that were in use."""

    def __init__(self, session: Session, features: Features, tables: ItemTables) -> None:
        super().__init__(session, features)
        self._raters = super().count_raters()
        self._read = tables.read
        self.tables = tables
        ready_for_calls(self.items)

    def attribute_names(self) -> list[str]:
        return self.tables.attribute_names

    def count_raters(self) -> np.ndarray:
        return self._raters

    def with_availability(self, session: Session) -> "LiveLookup":
        """One that shares the encoded rules, which don't depend on which items are available."""
        lookup = copy(self)
        lookup.unavailable = self._unavailable_rows(session)
        vars(lookup).pop("is_unavailable", None)
        return lookup


@dataclass(frozen=True)
class LookupPart(Part[LiveLookup]):
    """The lookup of a feature set, by the way that a call names it."""

    key: str
    reference: object = field(compare=False)

    most_held = 8

    def version(self, marks: Marks) -> object:
        return marks.feature_sets, marks.data

    def read(self, loader: Loader, old: LiveLookup | None) -> LiveLookup:
        session = loader.session
        record = FEATURE_SETS.find(session, self.reference)
        tables = loader.get(ITEM_TABLES)
        loader.get(TEXT_USERS)
        if old is None or old.features.record != record:
            features = loader.feature_cache.get(session, record)
        elif old.tables is tables and loader.marks.ratings == loader.previous.marks.ratings:
            return old.with_availability(session)
        else:
            features = old.features
        return LiveLookup(session, features, tables)


def lookup_part(reference: object) -> LookupPart:
    if type(reference) is str:
        return _named_part(reference)
    record = getattr(reference, "record", reference)
    return LookupPart(repr(record), record)


@lru_cache(maxsize=64)
def _named_part(name: str) -> LookupPart:
    return LookupPart(repr(name), name)
