"""One run: computed with no lock held, then stored and published in one transaction."""

from typing import NamedTuple

from divsvc import checks
from divsvc.exposure.allocation import NONE_STAYING
from divsvc.features.loaded import FeatureCache, Features
from divsvc.methods.request import Request
from divsvc.pools.chunks import chosen_users
from divsvc.service import stored_shown
from divsvc.service.runs import publishing
from divsvc.service.runs.exposure import as_staying, under_limits_of
from divsvc.service.runs.making import make_lists
from divsvc.service.runs.publishing import Destination, NewLists
from divsvc.service.runs.run import Run
from divsvc.service.runs.storing import Origin, RunRows
from divsvc.service.stored_pools import PoolReranker
from divsvc.storage import data_versions, exposure, pools, runs
from divsvc.storage.database import Database
from divsvc.storage.pools import POOLS, PoolRecord
from divsvc.storage.session import Session


class _PreparedRun(NamedTuple):
    name: str
    rows: RunRows
    params: dict[str, object]
    pool: PoolRecord
    features: Features
    data_version: int
    notes: list[str]


def rerank(
    database: Database,
    cache: FeatureCache,
    original_request: Request,
    pool: object,
    features: object,
    users: object,
    destination: Destination,
) -> Run:
    def prepare(session: Session) -> _PreparedRun:
        request = original_request
        stored_pool = POOLS.find(session, pool)
        default_name = f"{stored_pool.name}-{request.method}"
        name = checks.label("name", default_name if destination.name is None else destination.name)
        user_ids = chosen_users(session, stored_pool, users)
        vectors = cache.get(session, features, stored_pool.split_id)
        span = stored_shown.span_of(user_ids)
        shown_list = stored_shown.read_shown_list(session, request.shown, vectors.index, stored_pool.keyed_by, span)
        shown = None if shown_list is None else shown_list.shown
        served = runs.published(session, name) if destination.merge else None
        notes = []
        if (
            served is not None
            and request.exposure is None
            and served.params.get("exposure")
            and stored_pool.is_personal
        ):
            request = under_limits_of(request, served.params)
            notes.append(f"The limits on exposure of {served.label} hold for this merge too; exposure=[] lifts them.")
        reranker = PoolReranker(
            session,
            [request],
            vectors,
            stored_pool.split_id,
            stored_pool.keyed_by,
            shown,
            across_users=stored_pool.is_personal,
        )
        staying = NONE_STAYING
        if served is not None and request.is_across_users:
            remade = pools.user_ids(session, stored_pool) if user_ids is None else user_ids
            staying = as_staying(exposure.staying_rows(session, served, remade), vectors.index)
        rows = make_lists(session, stored_pool, reranker, user_ids, staying=staying)
        notes += reranker.notes + rows.notes
        data_version = data_versions.current(session)
        params = request.to_params()
        if shown_list is not None:
            params["shown"] = {"from": shown_list.version.label, "run_id": shown_list.version.id}
        if reranker.shown is not None and stored_shown.is_in_rows(params):
            stored_shown.record(reranker.shown, rows.lists, vectors.index, rows.shown)
        if user_ids is not None:
            params["users"] = len(user_ids)
        if destination.merge and request.exposure:
            session.track(_get_served_run_id, name)  # its other lists count towards the limits
        elif destination.merge and request.exposure is None:
            session.track(_serves_exposure_limits, name)
        if isinstance(pool, str) and destination.publish is not False:
            session.track(_serves_newer_pool, name, stored_pool.name, stored_pool.version)
        return _PreparedRun(name, rows, params, stored_pool, vectors, data_version, notes)

    def commit(session: Session, prepared: _PreparedRun) -> Run:
        stored_pool = prepared.pool
        origin = Origin(
            stored_pool.id, prepared.features.stored(session).id, prepared.data_version, stored_pool.keyed_by
        )
        is_on_split = stored_pool.split_id is not None
        made = NewLists(prepared.name, prepared.rows, prepared.params, origin, is_on_split, prepared.notes)
        return publishing.deliver(database, session, made, destination)

    return database.write_if_unchanged(prepare, commit)


def _get_served_run_id(session: Session, name: str) -> int | None:
    served = runs.published(session, name)
    return None if served is None else served.id


def _serves_exposure_limits(session: Session, name: str) -> bool:
    served = runs.published(session, name)
    return served is not None and bool(served.params.get("exposure"))


def _serves_newer_pool(session: Session, name: str, pool_name: str, pool_version: int) -> bool:
    """If this becomes true, a rerank that started later has finished first, and older scores must not replace it."""
    served = runs.published(session, name)
    if served is None or served.pool_id is None:
        return False
    served_pool = POOLS.find(session, served.pool_id)
    return served_pool.name == pool_name and served_pool.version > pool_version
