"""Exposure on a stored pool: its chunks as a source, the lists that stay, and the rows that a run stores."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from divsvc.exposure.allocation import Staying
from divsvc.exposure.keys import keys_of_ids
from divsvc.exposure.making import ListMaker
from divsvc.exposure.report import ExposureReport
from divsvc.exposure.sources import KeyedPools, Part
from divsvc.methods.chunk import Chunk, Grouped, group_offsets
from divsvc.methods.picker import NameOfList
from divsvc.methods.request import Request
from divsvc.methods.rules.exposure_limits import parse_limits
from divsvc.pools.chunks import each_chunk
from divsvc.service.stored_pools import PoolReranker, PreparedChunk, list_names
from divsvc.storage import items
from divsvc.storage.exposure import ExposureRows
from divsvc.storage.list_keys import owner_index
from divsvc.storage.pools import PoolRecord
from divsvc.storage.session import Session
from divsvc.threads import ahead
from divsvc.values.id_index import IdIndex, UserIndex

KEPT_CANDIDATES = 24_000_000  # about 400 MB. A larger pool is read again for each pass

_LIMIT_COLUMNS = pa.schema(
    {
        "limit_number": pa.int32(),
        "item_id": pa.int64(),
        "attribute": pa.string(),
        "value": pa.string(),
        "at_most": pa.int64(),
        "at_least": pa.int64(),
        "shown": pa.int64(),
        "shortfall": pa.int64(),
        "price": pa.float64(),
    }
)


class StoredSource:
    """A stored pool's users, or some of them."""

    def __init__(
        self,
        session: Session,
        pool: PoolRecord,
        reranker: PoolReranker,
        users: np.ndarray | None,
        prepare: Callable[[Session, Chunk], PreparedChunk],
    ) -> None:
        self.maker = ListMaker(reranker)
        self.lists = pool.lists if users is None else len(users)
        self._session = session
        self._pool = pool
        self._items = reranker.features.index
        self._users = users
        self._prepare = prepare
        self._owners = owner_index(session, pool.keyed_by)
        self._kept: list[tuple[PreparedChunk, Part]] = []

    def sweep[T](self, work: Callable[[Part], T]) -> Iterator[T]:
        return self.each(lambda _, part: work(part))

    def each[T](self, work: Callable[[PreparedChunk, Part], T]) -> Iterator[T]:
        """In order of user."""
        if self._kept:
            with closing(ahead(lambda kept: work(*kept), self._kept)) as results:
                yield from results
            return

        def read(branch: Session, chunk: Chunk) -> tuple[PreparedChunk, Part, T]:
            prepared = self._prepare(branch, chunk)
            pools = KeyedPools(prepared.batch, user_keys(self._owners, chunk))
            part = Part(self.maker, pools, names_in_any_thread(self._session, chunk._replace(batch=prepared.batch)))
            return prepared, part, work(prepared, part)

        kept = []
        candidates = 0
        for prepared, part, result in each_chunk(self._session, self._pool, self._items, read, self._users, "Exposure"):
            candidates += len(prepared.batch.rows)
            kept.append((prepared, part))
            if candidates > KEPT_CANDIDATES:
                kept.clear()
            yield result
        self._kept = kept


def user_keys(owners: UserIndex, chunk: Chunk) -> np.ndarray:
    """From the team's own ids, as the numbers that stand for text ids depend on the order of loading."""
    assert chunk.users is not None, "exposure needs a list for each user"
    if isinstance(owners, IdIndex) and owners.keys is not None:
        return keys_of_ids(owners.keys.take(owners.ids.searchsorted(chunk.users)))
    return keys_of_ids(pa.array(chunk.users))


def names_in_any_thread(session: Session, chunk: Chunk) -> NameOfList:
    def name_of_list(number: int) -> str:
        with session.branch() as branch:
            return list_names(branch, chunk)(number)

    return name_of_list


def as_staying(rows: pa.Table, catalogue: IdIndex, may_exceed: bool = False) -> Staying:
    """From the stored ids of lists' rows, in any order."""
    user_ids = rows["user_id"].to_numpy()
    item_ids = rows["item_id"].to_numpy()
    order = user_ids.argsort(kind="stable")
    return Staying(Grouped(group_offsets(user_ids[order]), catalogue.rows_of_ids(item_ids[order])), may_exceed)


def under_limits_of(request: Request, params: Mapping[str, object]) -> Request:
    """With the limits that a version recorded."""
    return replace(request, exposure=parse_limits(params["exposure"]) if params.get("exposure") else None)


def exposure_rows(session: Session, report: ExposureReport) -> ExposureRows:
    index = items.item_index(session)

    def stored_ids(own_ids: list[object]) -> pa.Array:
        rows = index.rows_of_column(pa.array(own_ids))
        return pa.array(index.ids[rows], mask=rows < 0)

    limits = {**report.limits, "item_id": stored_ids(report.limits["item_id"])}
    prices = {"item_id": stored_ids(list(report.prices)), "price": pa.array(report.prices.values(), pa.float64())}
    return ExposureRows(
        pa.table(limits, _LIMIT_COLUMNS), pa.table(prices), report.score_kept, report.unlimited_score_kept
    )
