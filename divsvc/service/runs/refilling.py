"""Filling up the lists that hold an unavailable item, each from its own pool by its own method and rules."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError, InfeasibleError, NotFoundError, OptionError
from divsvc.exposure.allocation import NONE_STAYING
from divsvc.features.loaded import FeatureCache
from divsvc.methods.request import Request
from divsvc.service import stored_shown
from divsvc.service.runs import history, publishing
from divsvc.service.runs.exposure import as_staying, under_limits_of
from divsvc.service.runs.making import make_lists
from divsvc.service.runs.storing import Origin, RunRows
from divsvc.service.stored_pools import PoolReranker
from divsvc.storage import availability, data_versions, exposure, runs
from divsvc.storage.availability import StaleLists
from divsvc.storage.runs import RUNS, RunRecord
from divsvc.storage.session import Session


class _Remade(NamedTuple):
    """Lists in the place of some that one run made."""

    maker: RunRecord
    rows: RunRows
    pool_id: int | None


class Refill:
    """New lists for a version's stale ones. Lists that several runs made become as many runs, each with its settings.

    Attributes:
        lists: How many lists are made again.
        lost_rows: How many fewer rows they then have.
        notes: What was done, for the caller's result.
    """

    def __init__(self, session: Session, cache: FeatureCache, version: RunRecord, stale: list[StaleLists]) -> None:
        self._version = version
        self._cache = cache
        self.lists = sum(len(part.user_ids) for part in stale)
        self.notes = [
            f"{checks.counted(self.lists, 'list')} of {version.label} held an unavailable item, and are made again."
        ]
        self._remade: list[_Remade] = []
        for part in stale:  # one by one, as each counts the lists of those before it towards the limits on exposure
            self._remade.append(self._remake(session, part))
        old_rows = sum(availability.count_rows(session, part) for part in stale)
        self.lost_rows = old_rows - sum(remade.rows.results.rows for remade in self._remade)
        if self.lost_rows > 0:
            self.notes.append(
                f"Their pools had too few candidates left to fill {checks.counted(self.lost_rows, 'place')}."
            )

    def store(self, session: Session) -> RunRecord:
        """The new version."""
        version = self._version
        is_personal = runs.is_personal(session, version)
        for maker, rows, pool_id in self._remade:
            params = {**maker.params, "refills": maker.id}
            params.pop("exposure", None)
            if "exposure" in self._version.params:
                params["exposure"] = self._version.params["exposure"]
            if "rules" in params or "exposure" in params:
                params["on_infeasible"] = "relax"
            if is_personal:
                params["users"] = rows.lists.rows
            origin = Origin(pool_id, maker.feature_set_id, data_versions.current(session), maker.keyed_by)
            version = rows.store(session, version.name, params, origin, into=version if is_personal else None)
        return version

    def _remake(self, session: Session, stale: StaleLists) -> _Remade:
        maker = RUNS.find(session, stale.run_id).alone()
        try:
            return _Remade(maker, self._reranked(session, maker, stale), maker.pool_id)
        except (OptionError, NotFoundError, DataError, InfeasibleError) as error:
            # Taking an item out must not fail, as for a method that only another process has registered.
            self.notes.append(f"The lists of {maker.label} only lose the item, as they can't be made again: {error}.")
            return _Remade(maker, _shortened(session, stale), None)

    def _reranked(self, session: Session, maker: RunRecord, stale: StaleLists) -> RunRows:
        """A rule that can no longer hold, such as a pin of the very item, gives way."""
        pool = history.pool_of(session, maker)
        request = replace(Request.from_params(maker.params), on_infeasible="relax")
        request = under_limits_of(request, self._version.params)
        features = self._cache.get(session, maker.feature_set_id)
        users = np.array(stale.user_ids, np.int64) if pool.is_personal else None
        shown = stored_shown.recorded_shown(session, maker, features.index, users)
        reranker = PoolReranker(
            session, [request], features, pool.split_id, pool.keyed_by, shown, across_users=pool.is_personal
        )
        staying = NONE_STAYING
        if users is not None and request.is_across_users:
            staying = as_staying(self._staying_rows(session, users), features.index, may_exceed=True)
        rows = make_lists(session, pool, reranker, users, remakes=maker, staying=staying)
        self.notes += rows.notes
        if shown is not None:
            stored_shown.record(shown, rows.lists, features.index, rows.shown)
        return rows

    def _staying_rows(self, session: Session, users: np.ndarray) -> pa.Table:
        """The users and items of the version's other lists, as they are after the refills so far."""
        refilled = [batch for remade in self._remade for batch in remade.rows.results]
        replaced = [users, *(batch["user_id"].to_numpy() for batch in refilled)]
        kept = exposure.staying_rows(session, self._version, np.concatenate(replaced))
        new = [pa.table(batch.select(kept.column_names)) for batch in refilled]
        return pa.concat_tables([kept, *new])


def _shortened(session: Session, stale: StaleLists) -> RunRows:
    remaining = availability.remaining_rows(session, stale)
    owners = pa.array(stale.user_ids, pa.int64())
    sizes = np.bincount(pc.index_in(remaining["user_id"], owners).to_numpy(), minlength=len(owners))
    unknown = pa.nulls(len(owners))
    rows = RunRows()
    rows.lists.add(owners, sizes.astype(np.int32), unknown, unknown, unknown)
    for batch in remaining.to_batches():
        rows.results.add(*batch.columns)
    return rows


class Refilled(NamedTuple):
    lists: dict[str, int]  # by name: how many were made again
    notes: list[str]


def refill_published(session: Session, cache: FeatureCache, spares_gutted: bool = False) -> Refilled:
    """In a write: have every name serve a version without unavailable items.

    With `spares_gutted`, a name whose lists would lose most of their rows is left as it is.
    """
    refilled = Refilled({}, [])
    for name in runs.published_names(session):
        current = runs.find(session, name)
        stale = availability.stale_lists(session, current)
        if not stale:
            continue
        refill = Refill(session, cache, current, stale)
        if spares_gutted and refill.lost_rows > (1 - publishing.LEAST_FILL_KEPT) * runs.totals(session, current).rows:
            refilled.notes.append(
                f"The lists of {name!r} would lose most of their items, so they are served as they were. If the "
                f"catalogue was cut short, load the whole one. If not, publish({current.label!r}, replace=True) "
                "takes the retired items out."
            )
            continue
        version = refill.store(session)
        publishing.record(session, current, version, runs.totals(session, version), extends_old=True)
        refilled.lists[name] = refill.lists
        refilled.notes.extend(refill.notes)
    return refilled


def after_retiring(session: Session) -> list[str]:
    """In the write of a load that retired items. A cut-short catalogue must not empty what is served."""
    return refill_published(session, FeatureCache(), spares_gutted=True).notes
