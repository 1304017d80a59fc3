"""Adding a few items or a day's ratings, each in one transaction."""

from typing import get_args

from divsvc import checks
from divsvc.arguments import ColumnNames, OnUnknown, TableSource
from divsvc.features import build
from divsvc.features.deltas import refresh
from divsvc.features.recipe import check_parameters
from divsvc.ingest.item_batches import ItemBatch
from divsvc.ingest.item_table import ItemOptions
from divsvc.ingest.rating_batches import RatingBatch
from divsvc.ingest.sources import reusable
from divsvc.service.data.delta_results import Appended, Upserted
from divsvc.service.data.loading import renew_popular
from divsvc.storage import appends, data_versions, loads
from divsvc.storage.appends import Aggregate, Merge
from divsvc.storage.database import Database, SkipWrite
from divsvc.storage.session import Session


def upsert_items(database: Database, source: TableSource, options: ItemOptions, on_empty: str) -> Upserted:
    clears = checks.choice("on_empty", on_empty, ("clear", "keep")) == "clear"
    table = reusable(source)

    def prepare(session: Session) -> ItemBatch | SkipWrite[Upserted]:
        data_versions.track_tables(session, data_versions.CATALOGUE_TABLES)
        batch = ItemBatch(session, table, options, clears)
        if len(batch.touched) == 0:
            return SkipWrite(Upserted(batch, [], loads.sizes(session), data_versions.current(session)))
        return batch

    def commit(session: Session, batch: ItemBatch) -> Upserted:
        batch.store(session)
        if batch.is_first:
            recipe = check_parameters(build.usual_preset(session))
            feature_sets = [build.store(session, "default", build.build(session, recipe))]
        else:
            feature_sets = refresh(session, batch.touched, batch.changed_columns)
        if len(batch.restored):
            renew_popular(session)
        labels = [record.label for record in feature_sets]
        return Upserted(batch, labels, loads.sizes(session), data_versions.current(session))

    return database.write_if_unchanged(prepare, commit)


def append_ratings(
    database: Database,
    source: TableSource,
    columns: ColumnNames | None,
    aggregate: Aggregate | None,
    label: str | None,
    on_unknown: OnUnknown,
) -> Appended:
    if aggregate is not None:
        checks.choice("aggregate", aggregate, get_args(Aggregate))
    if label is not None:
        checks.label("batch", label)
    checks.choice("on_unknown", on_unknown, get_args(OnUnknown))
    table = reusable(source)

    def prepare(session: Session) -> RatingBatch | SkipWrite[Appended]:
        data_versions.track_tables(session, ["ratings"])
        session.track(appends.batches)
        batch = RatingBatch(session, table, columns, aggregate, label, on_unknown)
        if batch.earlier or len(batch) == 0:
            return SkipWrite(_appended(session, batch, Merge(unchanged=len(batch))))
        return batch

    def commit(session: Session, batch: RatingBatch) -> Appended:
        merge = batch.store(session)
        if merge.added or merge.changed:
            renew_popular(session)
        return _appended(session, batch, merge)

    return database.write_if_unchanged(prepare, commit)


def _appended(session: Session, batch: RatingBatch, merge: Merge) -> Appended:
    return Appended(batch, merge, loads.sizes(session), data_versions.current(session))
