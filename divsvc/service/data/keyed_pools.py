"""Pools whose lists are for an item, a query or another key, and not for users."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc import checks
from divsvc.arguments import OnUnknown
from divsvc.errors import DataError, OptionError
from divsvc.features.loaded import FeatureCache
from divsvc.ingest.columns import check_mapping
from divsvc.ingest.pairs import known_items
from divsvc.ingest.reading import Reading
from divsvc.ingest.scores import SCORE_COLUMNS, ScoreReader
from divsvc.methods.rules.definitions import ExcludeRated, Exclusion
from divsvc.pools import given, scorers
from divsvc.pools.builder import PoolBuilder
from divsvc.pools.exclusions import Exclusions, resolve_exclusions
from divsvc.service.data.pool import Pool
from divsvc.storage import list_keys
from divsvc.storage.attributes import attribute_types
from divsvc.storage.database import Database
from divsvc.storage.items import item_index
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex


class _Computed(NamedTuple):
    builder: PoolBuilder
    keys: IdIndex  # with those that are not stored yet
    notes: list[str]
    reading: Reading | None = None


def add_keyed_pool(
    database: Database,
    name: str,
    source: object,
    keyed_by: str,
    parameters: dict[str, object],
    *,
    columns: object,
    size: int | None,
    rule: Exclusion | None,
    on_unknown: OnUnknown,
) -> Pool:
    """`keyed_by` is the table's column of keys. It is read where a column of users would be."""
    mapping = check_mapping(SCORE_COLUMNS, columns)
    if mapping.get("user_id") is not None:
        raise OptionError("a pool's lists are for users or for keys; leave out keyed_by, or user_id in columns")
    mapping["user_id"] = checks.label("keyed_by", keyed_by)

    def compute(session: Session) -> _Computed:
        items = item_index(session)
        table = ScoreReader(source, mapping, items, attribute_types(session))
        table.set_kind("user_id", "key")
        batches = list(known_items(table, items, on_unknown))
        keys = list_keys.key_index(session, table.users())
        exclusions = _exclusions(rule, items, keys)
        builder = PoolBuilder(session, Path(table.name).name, parameters | {"keyed_by": keyed_by}, None)
        given.fill(session, builder, table, _by_key(batches, keys), items, size, exclusions)
        reading = table.reading
        read_as = {"key" if ours == "user_id" else ours: theirs for ours, theirs in reading.columns.items()}
        return _Computed(builder, keys, exclusions.notes, replace(reading, columns=read_as))

    return _store(database, name, compute)


def build_similar_pool(
    database: Database,
    cache: FeatureCache,
    name: str,
    features: object,
    size: int,
    parameters: dict[str, object],
    rule: Exclusion | None,
) -> Pool:
    """Each item's nearest neighbours, keyed by the item's own id."""

    def compute(session: Session) -> _Computed:
        vectors = cache.get(session, features)
        items = vectors.index
        own_ids = pa.array(items.own_ids(slice(None))).cast(pa.string())
        keys = list_keys.key_index(session, own_ids)
        exclusions = _exclusions(rule, items, keys)
        if exclusions.is_personal:
            raise OptionError("the similar scorer excludes items for all lists alike; give the items alone")
        builder = PoolBuilder(session, "similar", parameters | {"keyed_by": "item", "features": vectors.label}, None)
        scorers.by_similarity(session, builder, vectors, keys.stored_ids(own_ids).ids, size, exclusions)
        return _Computed(builder, keys, exclusions.notes)

    return _store(database, name, compute)


def _store(database: Database, name: str, compute: Callable[[Session], _Computed]) -> Pool:
    def prepare(session: Session) -> _Computed:
        computed = compute(session)
        if computed.builder.rows == 0:
            raise DataError(f"the pool {name!r} would be empty: it has no scores, or every item is excluded")
        return computed

    def commit(session: Session, computed: _Computed) -> Pool:
        list_keys.store_keys(session, computed.keys)
        return Pool(database, computed.builder.store(session, name), computed.reading, notes=computed.notes)

    return database.write_if_unchanged(prepare, commit)


def _exclusions(rule: Exclusion | None, items: IdIndex, keys: IdIndex) -> Exclusions:
    if isinstance(rule, ExcludeRated):
        raise OptionError("only users have rated items, and this pool's lists are for keys")
    return resolve_exclusions([] if rule is None else [rule], items, keys)


def _by_key(batches: list[pa.RecordBatch], keys: IdIndex) -> Iterator[pa.RecordBatch]:
    """The rows with each key's number as their user_id, in order of that."""
    if not batches:
        return
    rows = pa.Table.from_batches(batches)
    numbers = keys.stored_ids(rows["user_id"]).ids
    rows = rows.set_column(rows.schema.get_field_index("user_id"), "user_id", pa.array(numbers))
    yield from rows.take(np.argsort(numbers, kind="stable")).to_batches()
