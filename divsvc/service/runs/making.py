"""Making the rows of a run: a stored pool, chunk by chunk, through a method."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from divsvc.exposure.allocation import NONE_STAYING, Staying, Tally, allocate
from divsvc.exposure.groups import Groups
from divsvc.exposure.report import report_on
from divsvc.exposure.sources import Part
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk
from divsvc.methods.picker import Picker, Picks, infeasible
from divsvc.pools.builder import user_column
from divsvc.pools.chunks import each_chunk
from divsvc.service.runs.exposure import StoredSource, exposure_rows
from divsvc.service.runs.storing import RunRows
from divsvc.service.stored_pools import PoolReranker, PreparedChunk, list_names, with_exclusions_of
from divsvc.storage.pools import PoolRecord
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

Columns = list[np.ndarray | pa.Array]


@dataclass(frozen=True)
class _ChunkOutcome:
    """A chunk's columns for `RunRows`, or else how many of its lists can't meet the rules, and why."""

    results: Columns = field(default_factory=list)
    lists: Columns = field(default_factory=list)
    exclusions: Columns = field(default_factory=list)
    impossible: int = 0
    causes: list[str] = field(default_factory=list)


def make_lists(
    session: Session,
    pool: PoolRecord,
    reranker: PoolReranker,
    users: np.ndarray | None,
    remakes: RunRecord | None = None,
    staying: Staying = NONE_STAYING,
) -> RunRows:
    """For all of the pool's users, or some. What the rules of the run that it `remakes` excluded stays out."""
    (picker,) = reranker.pickers
    items = reranker.features.index
    causes: list[str] = []

    def prepare(branch: Session, chunk: Chunk) -> PreparedChunk:
        if remakes is not None:
            chunk = chunk._replace(batch=with_exclusions_of(branch, remakes, chunk, items, by_rules_alone=True))
        requested = reranker.apply_request(chunk, reranker.ratings(branch))
        return PreparedChunk(chunk.users, reranker.without_unavailable(requested), requested.skip)

    def work(branch: Session, chunk: Chunk) -> _ChunkOutcome:
        prepared = prepare(branch, chunk)
        picks = reranker.pick(picker, prepared.batch)
        if picks.impossible:
            # Finding a cause is slow, and the error names only the first few.
            found = [] if causes else reranker.causes(picker, prepared.batch, picks, list_names(branch, chunk))
            return _ChunkOutcome(impossible=len(picks.impossible), causes=found)
        return _outcome(prepared, picks, picker, items.ids)

    if picker.request.is_across_users:
        return _make_across_users(session, StoredSource(session, pool, reranker, users, prepare), reranker, staying)
    rows = RunRows()
    impossible = 0
    for outcome in each_chunk(session, pool, items, work, users, "Reranking"):
        impossible += outcome.impossible
        causes += outcome.causes
        if not impossible:
            _add(rows, outcome)
    if impossible:
        raise infeasible(impossible, "user" if pool.is_personal else "list", causes)
    return rows


def _make_across_users(session: Session, source: StoredSource, reranker: PoolReranker, staying: Staying) -> RunRows:
    maker = source.maker
    allocation = allocate(maker, source, Groups(maker.request, reranker.lookup), staying)

    def work(prepared: PreparedChunk, part: Part) -> tuple[_ChunkOutcome, Tally]:
        picks, tally = allocation.decision.lists_of(part)
        return _outcome(prepared, picks, maker.picker, reranker.features.index.ids), tally

    rows = RunRows()
    final = Tally()
    for outcome, tally in source.each(work):
        _add(rows, outcome)
        final += tally
    report = report_on(allocation, final)
    rows.exposure = exposure_rows(session, report)
    rows.notes = report.notes
    return rows


def _outcome(prepared: PreparedChunk, picks: Picks, picker: Picker, item_ids: np.ndarray) -> _ChunkOutcome:
    return _ChunkOutcome(
        results=_result_columns(prepared.users, prepared.batch, picks, item_ids),
        lists=_list_columns(prepared.users, picks, picker),
        exclusions=_exclusion_columns(prepared.users, prepared.batch, prepared.by_rules, item_ids),
    )


def _add(rows: RunRows, outcome: _ChunkOutcome) -> None:
    rows.results.add(*outcome.results)
    rows.lists.add(*outcome.lists)
    rows.exclusions.add(*outcome.exclusions)


def _result_columns(users: np.ndarray | None, batch: Batch, picks: Picks, item_ids: np.ndarray) -> Columns:
    is_filled = picks.positions >= 0
    places = (picks.positions + batch.offsets[:-1, None])[is_filled]
    all_ranks = np.arange(1, is_filled.shape[1] + 1, dtype=np.int32)
    ranks = np.broadcast_to(all_ranks, is_filled.shape)[is_filled]
    pool_ranks = (picks.positions[is_filled] + 1).astype(np.int32)
    return [user_column(users, picks.sizes), ranks, item_ids[batch.rows[places]], batch.scores[places], pool_ranks]


def _list_columns(users: np.ndarray | None, picks: Picks, picker: Picker) -> Columns:
    count = len(picks.sizes)
    optimal = pa.nulls(count)
    gaps = pa.nulls(count)
    dropped_rules = pa.nulls(count)
    if picker.method.proves_optimum and not picker.request.is_across_users:
        gaps = np.zeros(count)
        gaps[list(picks.gaps)] = list(picks.gaps.values())
        optimal = gaps == 0
    if picks.dropped:
        dropped_rules = pa.array(map(picks.dropped.get, range(count)), pa.list_(pa.int32()), size=count)
    return [user_column(users, np.ones(count, int)), picks.sizes.astype(np.int32), optimal, gaps, dropped_rules]


def _exclusion_columns(users: np.ndarray | None, batch: Batch, by_rules: np.ndarray, item_ids: np.ndarray) -> Columns:
    skipped = np.flatnonzero(batch.skip)
    owners = user_column(users, np.diff(skipped.searchsorted(batch.offsets)))
    is_only_unavailable = ~by_rules[skipped] if len(by_rules) else np.ones(len(skipped), bool)
    return [owners, item_ids[batch.rows[skipped]], is_only_unavailable]
