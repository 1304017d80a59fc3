"""Pools from a team's own scores."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from divsvc.errors import DataError
from divsvc.ingest.faults import refuse_repeats
from divsvc.ingest.reader import TableReader
from divsvc.ingest.scores import ScoreReader, order_block
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk, group_offsets
from divsvc.pools.builder import Candidates, PoolBuilder
from divsvc.pools.exclusions import Exclusions
from divsvc.pools.stored_ratings import StoredRatings
from divsvc.storage.items import retired_ids
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex

# Reasons in `Reading.dropped`.
RETIRED = "retired item"
EXCLUDED = "excluded"
BEYOND_SIZE = "beyond size"


def fill(
    session: Session,
    builder: PoolBuilder,
    table: ScoreReader,
    rows_by_user: Iterable[pa.RecordBatch],
    items: IdIndex,
    size: int | None,
    exclusions: Exclusions,
) -> None:
    """Add each user's best candidates, and count the other rows in the table's account."""
    from divsvc.pools.kernels import rank_pools

    is_personal = "user_id" in table
    exclusions.require_users(is_personal)
    is_retired = np.isin(items.ids, retired_ids(session))
    dropped: Counter[str] = Counter()
    for block in _whole_lists(rows_by_user, is_personal):
        owners = block["user_id"].to_numpy() if is_personal else None
        offsets = np.array([0, len(block)]) if owners is None else group_offsets(owners)
        scores, order = order_block(table.ordering, block, offsets)
        item_ids = block["item_id"].to_numpy()
        rows = items.rows_of_ids(item_ids)

        skip = is_retired[rows] if is_retired.any() else np.zeros(len(block), bool)
        retired = int(np.count_nonzero(skip))
        if exclusions:
            chunk = Chunk(None if owners is None else owners[offsets[:-1]], Batch(offsets, scores, rows))
            skip |= exclusions.skips(chunk, len(items), StoredRatings(session, builder.split_id, items))
        skipped = int(np.count_nonzero(skip))

        most = min(size or len(block), len(block))
        places, ranks, are_distinct = rank_pools.run(offsets, scores, rows, skip, most)
        if not are_distinct:
            _refuse_repeats(session, table)
        if order is not None:
            # The kernel gives a tie to the lower row, so each candidate's place in the order stands in for its row.
            places, ranks, _ = rank_pools.run(offsets, scores, _inverse(order), skip, most)
        builder.add(Candidates(None if owners is None else owners[places], item_ids[places], scores[places], ranks))
        dropped[RETIRED] += retired
        dropped[EXCLUDED] += skipped - retired
        dropped[BEYOND_SIZE] += len(block) - skipped - len(places)
    table.dropped.update(dropped)


def _inverse(order: np.ndarray) -> np.ndarray:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _refuse_repeats(session: Session, table: TableReader) -> None:
    try:
        refuse_repeats(session, table, [name for name in ("user_id", "item_id") if name in table])
    except DataError as error:
        if "user_id" in table or not table.others():
            raise
        hint = f"If one of {list(table.others())} holds the user, name it with columns={{'user_id': ...}}"
        raise DataError(f"{error}. {hint}") from None


def _whole_lists(batches: Iterable[pa.RecordBatch], is_personal: bool) -> Iterator[pa.Table]:
    """The same rows, which are in order of user, cut only between users."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        last_list_start = 0
        if is_personal:
            users = batch["user_id"].to_numpy()
            last_list_start = int(users.searchsorted(users[-1]))
        if last_list_start > 0:
            yield pa.Table.from_batches([*held, batch[:last_list_start]])
            held = []
        held.append(batch[last_list_start:])
    if held:
        yield pa.Table.from_batches(held)
