"""Tables in, a table out."""

from collections.abc import Mapping
from typing import Unpack, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.arguments import ColumnNames, OnUnknown, TableSource
from divsvc.errors import DataError, OptionError
from divsvc.frames.items import TableLookup
from divsvc.frames.pools import Pools, Preferences, UserInputs, times_of
from divsvc.ingest.columns import ITEM, TIME, USER
from divsvc.ingest.id_tables import PREFERENCE_COLUMNS, read_with_own_ids
from divsvc.ingest.item_table import ItemOptions
from divsvc.ingest.missing_ids import MissingIds
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import UNKNOWN_ITEM
from divsvc.ingest.scores import ScoreReader
from divsvc.methods.chunk import UserItems
from divsvc.methods.keywords import takes_options
from divsvc.methods.registry import DEFAULT_METHOD, MethodName
from divsvc.methods.request import Options, Request, takes
from divsvc.pools.ratings import RatingsInMemory
from divsvc.reranking.requests import drop_unknown_recent, read_request
from divsvc.values.attribute_types import ValueType
from divsvc.values.id_index import NOT_FOUND, IdIndex


@takes_options
def diversify_frame(
    scores: TableSource,
    items: TableSource,
    k: int = 10,
    method: MethodName = DEFAULT_METHOD,
    diversity: float | None = None,
    *,
    columns: ColumnNames | None = None,
    item_columns: ColumnNames | None = None,
    separator: str | Mapping[str, str] | None = None,
    types: Mapping[str, ValueType] | None = None,
    ratings: TableSource | None = None,
    preferences: TableSource | None = None,
    on_unknown: OnUnknown = "error",
    threads: int | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Pick a list for every user in a table of scores, with no database.

    The lists are those that `load_items`, `add_pool` and `rerank` give for the same tables.

    Args:
        scores: user_id, item_id and score, as for `add_pool`. Without users, it is one pool.
        items: item_id, and any of title, genres, year, embedding and attributes, as for `load_items`.
        k: The length of a list.
        method: One of `divsvc.METHODS`.
        diversity: From 0 (score order) to 1. By default, the method's own.
        columns: Your names for the columns of `scores`.
        item_columns: Your names for the columns of `items`.
        separator: What stands between labels in a cell of `items`, as for `load_items`.
        types: The type of some attributes of `items`, as for `load_items`.
        ratings: user_id, item_id and perhaps rated_at: for genre preferences, `recent`, and excluding what is "rated".
        preferences: user_id, genre and share, in place of those in `ratings`.
        on_unknown: "drop" to leave out scores and `recent` items that `items` lacks, and rows with no user or item.
        threads: How many to use. By default, one for each core.
        **options

    Returns:
        user_id, rank, item_id, score and pool_rank, by user and rank. An item that a pin inserted has its pool's
        lowest score, and a pool rank past the pool's end. Its `attrs["notes"]` say how the tables were
        read, and `attrs["dropped_rules"]` has the rules that were relaxed, by user. With `exposure` or `spread`,
        `attrs["exposure"]` has the prices, the counts and the cost.

    Raises:
        DataError: If a table lacks a column, or has an unknown or repeated item or a score that is NaN.
        OptionError: If an argument or a rule is not valid.
        InfeasibleError: If some user's pool has no list that meets the rules, or the limits on exposure can't be met.
    """
    request = read_request(method, k, diversity, options)
    drops_unknown = checks.choice("on_unknown", on_unknown, get_args(OnUnknown)) == "drop"
    threads = None if threads is None else checks.integer("threads", threads)
    history = None if ratings is None else _History(ratings, on_unknown)
    lookup = TableLookup(
        items,
        ItemOptions(item_columns, separator=separator, types=types),
        with_vectors=request.reads_features,
        count_raters=lambda index: None if history is None else history.raters(index),
    )
    reader = ScoreReader(scores, columns, lookup.items, lookup.attribute_names())
    missing_ids = MissingIds(reader, on_unknown)
    reader.set_kind("item_id", lookup.items.kind)
    reader.allow_text_ids.add("item_id")
    rows = reader.with_ids("user_id", "id", reader.read)
    is_complete = missing_ids.find_complete(rows)
    user_ids, offsets, rows = _by_user(rows if is_complete.all() else rows.filter(is_complete))
    pools = Pools(user_ids, offsets, rows, reader.ordering, lookup, drops_unknown)
    reader.dropped[UNKNOWN_ITEM] = pools.unknown_items
    inputs = UserInputs(
        ratings=None if history is None else history.of(pools.users, lookup.items),
        preferences=None if preferences is None else _read_preferences(preferences, request, pools.users),
    )
    request, recent_notes = drop_unknown_recent(request, lookup.items) if drops_unknown else (request, [])
    made = pools.rerank(request, inputs, threads)

    frame = made.rows.to_pandas()
    relaxed = made.picks.dropped
    owners = [None] * len(relaxed) if user_ids is None else user_ids.take(pa.array(relaxed, pa.int64())).to_pylist()
    frame.attrs["dropped_rules"] = dict(zip(owners, relaxed.values(), strict=True))
    frame.attrs["notes"] = [*reader.reading.sentences(), *lookup.reading.sentences(), *recent_notes, *made.notes]
    if made.exposure is not None:
        frame.attrs["exposure"] = made.exposure
    return frame


def _by_user(rows: pa.Table) -> tuple[pa.Array | None, np.ndarray, pa.Table]:
    """The users in order, where each one's rows start and the last ones end, and the rows in that order."""
    if "user_id" not in rows.column_names:
        return None, np.array([0, len(rows)]), rows
    if len(rows) == 0:
        raise DataError("the table of scores has no candidates")
    users = rows["user_id"]
    if pc.any(pc.less(users[1:], users[:-1])).as_py():
        rows = rows.sort_by("user_id")
    runs = pc.run_end_encode(rows["user_id"].combine_chunks(), run_end_type=pa.int64())
    return runs.values, np.r_[0, runs.run_ends.to_numpy()], rows


class _History:
    """The table of ratings. Those of items that the catalogue lacks say nothing about its items, and are left out."""

    def __init__(self, source: TableSource, on_unknown: OnUnknown) -> None:
        reader = TableReader(source, (USER, ITEM, TIME))
        missing_ids = MissingIds(reader, on_unknown)
        table = read_with_own_ids(reader)
        self._table = table.filter(missing_ids.find_complete(table))

    def of(self, users: IdIndex, items: IdIndex) -> RatingsInMemory:
        lists = users.rows_of_column(self._table["user_id"])
        rows = items.rows_of_column(self._table["item_id"])
        is_used = (lists != NOT_FOUND) & (rows != NOT_FOUND)
        has_times = "rated_at" in self._table.column_names
        times = times_of(self._table["rated_at"])[is_used] if has_times else None
        return RatingsInMemory(UserItems(lists[is_used], rows[is_used]), times)

    def raters(self, items: IdIndex) -> np.ndarray:
        pairs = self._table.group_by(["user_id", "item_id"]).aggregate([])
        rows = items.rows_of_column(pairs["item_id"])
        return np.bincount(rows[rows != NOT_FOUND], minlength=len(items))


def _read_preferences(source: TableSource, request: Request, users: IdIndex) -> Preferences:
    if not takes(request.method, "target"):
        raise OptionError(f"{request.method} reads no genre preferences")
    table = read_with_own_ids(TableReader(source, PREFERENCE_COLUMNS))
    lists = users.rows_of_column(table["user_id"])
    return Preferences(lists, table["genre"].combine_chunks(), table["share"].to_numpy())
