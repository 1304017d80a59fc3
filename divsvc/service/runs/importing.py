"""Registering lists that were made elsewhere, such as on Spark, as a run."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from divsvc import checks
from divsvc.errors import DataError, OptionError
from divsvc.exposure.report import ExposureReport
from divsvc.ingest.columns import ITEM, USER, Column
from divsvc.ingest.list_groups import validate_lists
from divsvc.ingest.pairs import Pairs
from divsvc.ingest.reader import TableReader
from divsvc.ingest.sources import reusable
from divsvc.methods.request import OPTIONS, Request
from divsvc.methods.rules.definitions import Pin
from divsvc.service.runs import merge_notes, publishing
from divsvc.service.runs.exposure import exposure_rows
from divsvc.service.runs.publishing import Destination, NewLists
from divsvc.service.runs.run import Run
from divsvc.service.runs.storing import Origin, RunRows
from divsvc.storage import data_versions, items, users
from divsvc.storage.attributes import attribute_types
from divsvc.storage.database import Database
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.imported_lists import ImportedLists
from divsvc.storage.pools import POOLS
from divsvc.storage.session import Session

COLUMNS = (
    USER._replace(needed=False),
    ITEM,
    Column("rank", "integer"),
    Column("score", "number"),
    Column("pool_rank", "integer"),
)


def add_run(
    database: Database,
    source: object,
    settings: object,
    pool: object,
    features: object,
    destination: Destination,
    report: ExposureReport | None = None,
) -> Run:
    """`report` describes the limits on exposure under which the lists were made."""
    name = checks.label("name", destination.name)
    if not isinstance(settings, Mapping) or "method" not in settings:
        raise OptionError("settings must be a mapping with the method, and its k and diversity")
    for key in settings:
        checks.choice("setting", key, ["method", "k", "diversity", *OPTIONS])
    request = Request.from_params(settings)
    # The rules stay as they were given, as those may name a table that the request can't read.
    params = request.to_params() | {key: settings[key] for key in ("rules",) if settings.get(key)}
    source = reusable(source)

    def prepare(session: Session) -> tuple[Pairs, NewLists]:
        table = TableReader(source, COLUMNS)
        validate_lists(table, attribute_types(session))
        pairs = Pairs(session, table, items.item_index(session))
        stored_pool = None if pool is None else POOLS.find(session, pool)
        origin = Origin(
            pool_id=None if stored_pool is None else stored_pool.id,
            feature_set_id=FEATURE_SETS.find(session, features).id,
            data_version=data_versions.current(session),
        )
        rows = _checked_rows(session, pairs, request, origin.pool_id)
        is_partial = stored_pool is not None and rows.lists.rows < stored_pool.lists
        is_on_split = stored_pool is not None and stored_pool.split_id is not None
        if report is not None:
            rows.exposure = exposure_rows(session, report)
            rows.notes = report.notes
        recorded = params | {"users": rows.lists.rows} if is_partial else params
        return pairs, NewLists(name, rows, recorded, origin, is_on_split, rows.notes)

    def commit(session: Session, prepared: tuple[Pairs, NewLists]) -> Run:
        pairs, made = prepared
        pairs.store_users(session)
        notes = merge_notes.on_limits_not_counted(session, name, bool(request.exposure)) if destination.merge else []
        return publishing.deliver(database, session, replace(made, notes=[*notes, *made.notes]), destination)

    return database.write_if_unchanged(prepare, commit)


def _checked_rows(session: Session, pairs: Pairs, request: Request, pool_id: int | None) -> RunRows:
    k = request.k
    source = pairs.table.name
    if pairs.rows == 0:
        raise DataError(f"{source} has no rows")
    query, tables = pairs.relation()
    imported = ImportedLists(session, query, tables, has_users="user_id" in pairs.table)

    def refuse(user_ids: list[int | None], problem: str) -> None:
        if user_ids:
            example = users.user_name(session, user_ids[0])
            raise DataError(f"{source}: {len(user_ids):,} of the lists {problem} (such as {example})")

    refuse(imported.badly_ranked(k), f"don't have ranks 1, 2, ... up to at most k = {k}, each with an item of its own")
    if pool_id is not None:
        problem = "don't match the pool in items, pool ranks or length; register them without a pool"
        index = items.item_index(session)
        pinned = [rule.item for rule in request.rules if isinstance(rule, Pin) and rule.insert]
        inserted = index.ids[index.require(pinned, " in the rules")].tolist()
        refuse(imported.unlike_pool(pool_id, k, inserted), problem)
    rows = RunRows()
    for batch in imported.results():
        rows.results.add(*batch.columns)
    for batch in imported.sizes():
        unknown = pa.nulls(len(batch))
        rows.lists.add(batch["user_id"], batch["size"], unknown, unknown, unknown)
    return rows
