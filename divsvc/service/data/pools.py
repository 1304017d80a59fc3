"""Making a pool: computed first, then written."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa

from divsvc import checks, limits
from divsvc.arguments import OnUnknown, Scorer
from divsvc.errors import DataError, OptionError
from divsvc.features.loaded import FeatureCache
from divsvc.ingest.pairs import Pairs
from divsvc.ingest.reading import Reading
from divsvc.ingest.scores import ScoreReader
from divsvc.ingest.sources import Typed, reusable
from divsvc.methods.rules.definitions import Exclusion, parse_exclusion
from divsvc.pools import given, scorers
from divsvc.pools.builder import PoolBuilder
from divsvc.pools.exclusions import resolve_exclusions
from divsvc.service.analysis import queries
from divsvc.service.buffering import buffer_argument
from divsvc.service.data import keyed_pools
from divsvc.service.data.pool import Pool
from divsvc.storage import popularity, ratings
from divsvc.storage.attributes import attribute_types
from divsvc.storage.database import Database
from divsvc.storage.items import item_index
from divsvc.storage.pools import users_with
from divsvc.storage.session import Session
from divsvc.storage.splits import SPLITS, SplitRecord, require_sound
from divsvc.storage.users import user_index
from divsvc.values.id_index import AnyInteger, IdIndex, UserIndex

DEFAULT_COMPONENTS = 32
MOST_COMPONENTS = 1024
QUERY_START = re.compile(r"\s*(--|/\*|\(|(select|from|with)\s)", re.IGNORECASE)


class _PreparedPool(NamedTuple):
    builder: PoolBuilder
    reading: Reading
    users_without_pool: list[int | str]
    notes: list[str]
    pairs: Pairs | None = None  # the scores, if they were read from a table


def _store_pool(database: Database, name: str, prepare: Callable[[Session], _PreparedPool]) -> Pool:
    def commit(session: Session, prepared: _PreparedPool) -> Pool:
        if prepared.pairs is not None:
            prepared.pairs.store_users(session)
        record = prepared.builder.store(session, name)
        return Pool(database, record, prepared.reading, prepared.users_without_pool, prepared.notes)

    return database.write_if_unchanged(prepare, commit)


def build_pool(
    database: Database,
    cache: FeatureCache,
    name: str,
    scorer: Scorer,
    *,
    size: int,
    per_user: bool | None,
    exclude: object,
    split: object,
    components: int | None,
    features: object,
) -> Pool:
    name = checks.label("name", name)
    checks.choice("scorer", scorer, get_args(Scorer))
    size = checks.integer("size", size, limit=limits.POOL_SIZE)
    if scorer == "svd" and per_user is False:
        raise OptionError("svd always makes a pool for each user")
    if scorer != "svd" and components is not None:
        raise OptionError("components is an option of the svd scorer")
    rank = DEFAULT_COMPONENTS if components is None else checks.integer("components", components, limit=MOST_COMPONENTS)
    is_personal = bool(per_user) or scorer == "svd"
    rule = None if exclude is None else parse_exclusion(buffer_argument(exclude))
    parameters: dict[str, object] = {"size": size, "per_user": is_personal, **_exclusion_parameters(rule)}
    if scorer == "svd":
        parameters["components"] = rank
    if scorer == "similar":
        if per_user is not None or split is not None:
            raise OptionError("similar makes a pool for each item, so per_user and split don't go with it")
        reference = "default" if features is None else features
        return keyed_pools.build_similar_pool(database, cache, name, reference, size, parameters, rule)
    if features is not None:
        raise OptionError("features is an option of the similar scorer")

    def prepare(session: Session) -> _PreparedPool:
        users = user_index(session)
        exclusions = resolve_exclusions([] if rule is None else [rule], item_index(session), users)
        exclusions.rated |= is_personal
        exclusions.require_users(is_personal)
        split_record = None if split is None else SPLITS.find(session, split)
        split_id = split_record.id if split_record else None
        require_sound(session, split_id)
        builder = PoolBuilder(session, scorer, parameters, split_id)
        if scorer == "svd":
            scored_users = scorers.by_svd(session, builder, size, rank, exclusions)
        else:
            scored_users = scorers.by_popularity(session, builder, scorer, size, is_personal, exclusions)
        reading = _ratings_reading(session, split_record)
        if builder.rows == 0:
            cause = "every rated item is excluded or retired" if reading.rows else "there are no ratings to score from"
            raise DataError(f"the pool {name!r} would be empty: {cause}")
        without_pool = np.setdiff1d(scored_users, builder.users, assume_unique=True)
        if isinstance(users, IdIndex):
            without_pool = users.own_ids(users.rows_of_ids(without_pool))
        return _PreparedPool(builder, reading, without_pool.tolist(), exclusions.notes)

    return _store_pool(database, name, prepare)


def add_pool(
    database: Database,
    name: str,
    source: object,
    *,
    columns: object,
    size: int | None,
    exclude: object,
    split: object,
    on_unknown: OnUnknown,
    keyed_by: str | None,
) -> Pool:
    name = checks.label("name", name)
    size = None if size is None else checks.integer("size", size)
    checks.choice("on_unknown", on_unknown, get_args(OnUnknown))
    rule = None if exclude is None else parse_exclusion(buffer_argument(exclude))
    parameters: dict[str, object] = {"size": size, **_exclusion_parameters(rule)}
    if isinstance(source, str) and QUERY_START.match(source) and not _is_path(source):
        parameters["query"] = source
        source = _query_result(database, source)
    source = reusable(source)
    if keyed_by is not None:
        if split is not None:
            raise OptionError("a split holds out users' ratings, so it doesn't go with keyed_by")
        return keyed_pools.add_keyed_pool(
            database, name, source, keyed_by, parameters, columns=columns, size=size, rule=rule, on_unknown=on_unknown
        )

    def prepare(session: Session) -> _PreparedPool:
        items = item_index(session)
        split_id = None if split is None else SPLITS.find(session, split).id
        require_sound(session, split_id)
        table = ScoreReader(source, columns, items, attribute_types(session))
        pairs = Pairs(session, table, items, on_unknown=on_unknown)
        users = AnyInteger() if pairs.new_users is None else users_with(session, pairs.new_users)
        exclusions = resolve_exclusions([] if rule is None else [rule], items, users)
        builder = PoolBuilder(session, Path(table.name).name, parameters, split_id)
        given.fill(session, builder, table, pairs.by_user(session), items, size, exclusions)
        reading = table.reading
        if builder.rows == 0:
            raise DataError(f"the pool {name!r} would be empty. {' '.join(reading.sentences())}")
        without_pool = _users_without_pool(table, users, builder)
        return _PreparedPool(builder, reading, without_pool, exclusions.notes, pairs)

    return _store_pool(database, name, prepare)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.exists(source)  # noqa: PTH110 - Path fails on long text


def _exclusion_parameters(rule: Exclusion | None) -> dict[str, object]:
    return {} if rule is None else {"exclude": rule.to_params()["exclude"]}


def _query_result(database: Database, query: str) -> Typed:
    """A column that a join gives twice, as it does item_key, is kept once."""
    with database.read() as session, queries.guarding(session, query, sealed=False):
        result = session.arrow(query)
    first_by_name: dict[str, pa.ChunkedArray] = {}
    kept = []
    for place, name in enumerate(result.column_names):
        if name not in first_by_name or not result[place].equals(first_by_name[name]):
            kept.append(place)
        first_by_name.setdefault(name, result[place])
    return Typed("the query", result.select(kept))


def _ratings_reading(session: Session, split: SplitRecord | None) -> Reading:
    names = ["user_id", "item_id", "rating"] if ratings.have_values(session) else ["user_id", "item_id"]
    return Reading(
        source=f"the training part of {split.label}" if split else "the ratings",
        columns={name: name for name in names},
        rows=popularity.count_known_ratings(session, split.id if split else None),
    )


def _users_without_pool(table: ScoreReader, users: UserIndex, builder: PoolBuilder) -> list[int | str]:
    if "user_id" not in table:
        return []
    everyone = table.users()
    ids, is_known = users.stored_ids(everyone)
    has_pool = is_known.copy()
    has_pool[is_known] = np.isin(ids, builder.users)
    return sorted(everyone.filter(~has_pool).to_pylist())
