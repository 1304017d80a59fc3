"""What an executor does with its Arrow batches, each of many users with one row apiece."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.exposure.allocation import Decision
from divsvc.frames.pools import Pools, Preferences, UserInputs, times_of
from divsvc.ingest.columns import TIME, Column
from divsvc.ingest.id_tables import RANK
from divsvc.ingest.list_groups import validate_one_list_per_user
from divsvc.ingest.order_rivals import OrderSource, format_option, validate_same_order
from divsvc.ingest.reader import TableReader
from divsvc.ingest.scores import SCORE_COLUMNS, Ordering
from divsvc.methods.chunk import UserItems
from divsvc.methods.lookup import Lookup
from divsvc.methods.registry import METHODS, Method
from divsvc.methods.request import Request
from divsvc.pools.ratings import RatingsInMemory
from divsvc.reranking.shown import Shown
from divsvc.spark.transfer import ShippedItems


@dataclass(frozen=True)
class Doubts:
    """Unused columns that travel with the candidates, to show that they give no other order and no other lists."""

    chosen: OrderSource
    rivals: list[OrderSource]
    request_columns: dict[str, int]  # such as query_id: each one's index in the DataFrame, by name
    user_column: str

    @property
    def column_indices(self) -> dict[str, int]:
        """By their names in a record of a pool."""
        indices = [*(rival.column_index for rival in self.rivals), *self.request_columns.values()]
        return {_name_unused(index): index for index in indices}

    def validate(self, source: str, list_indices: np.ndarray, records: pa.Table, values: pa.ChunkedArray) -> None:
        """`values` are those of the chosen column."""
        for name, index in self.request_columns.items():
            hint = f"pass {format_option('user_id', self.user_column)}"
            validate_one_list_per_user(source, name, pa.array(list_indices), records[_name_unused(index)], hint)
        for rival in self.rivals:
            rival_values = records[_name_unused(rival.column_index)].cast(pa.float64(), safe=False).to_numpy()
            validate_same_order(source, self.chosen, rival, list_indices, values.to_numpy(), rival_values)


def _name_unused(index: int) -> str:
    return f"unused_{index}"


@dataclass(frozen=True)
class Task:
    """A batch has user_id and `pool`, and may have lists of records: `excluded`, `shown`, `ratings`, `preferences`."""

    request: Request
    method: Method  # a user's own is registered on the driver alone
    items: ShippedItems
    ordering: Ordering
    doubts: Doubts
    drops_unknown: bool
    decision: Decision | None = None  # for exposure and spread

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for pools, inputs in self.pools_in(batches):
            # One thread, as Spark has a task on each core.
            made = pools.rerank(self.request, inputs, threads=1, decision=self.decision)
            yield from made.rows.to_batches()

    def pools_in(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Pools, UserInputs]]:
        if self.method.gain is not None:
            METHODS[self.request.method] = self.method
        lookup = self.items.snapshot().restore()
        for users in batches:
            if len(users):
                yield self._pools(users, lookup), _inputs(users, lookup)

    def _pools(self, users: pa.RecordBatch, lookup: Lookup) -> Pools:
        offsets = users["pool"].offsets.to_numpy().astype(np.int64)
        list_indices, records = _unnested(users["pool"])
        numbers = {
            column.name: _read(records[column.name], column)
            for column in SCORE_COLUMNS
            if column.name in self.ordering.headings
        }
        self.doubts.validate(self.ordering.source, list_indices, records, numbers[self.ordering.by])
        rows = pa.table({"item_id": records["item_id"], **numbers})
        return Pools(users["user_id"], offsets - offsets[0], rows, self.ordering, lookup, self.drops_unknown)


def _inputs(users: pa.RecordBatch, lookup: Lookup) -> UserInputs:
    excluded = None
    shown = None
    ratings = None
    preferences = None
    if "shown" in users.schema.names:
        lists, records = _unnested(users["shown"])
        ranks = _read(records["rank"], RANK).to_numpy() if "rank" in records.column_names else None
        shown = Shown.of_pairs(UserItems(lists, lookup.items.rows_of_column(records["item_id"])), ranks)
    if "excluded" in users.schema.names:
        lists, records = _unnested(users["excluded"])
        excluded = UserItems(lists, lookup.items.rows_of_column(records["item_id"]))
    if "ratings" in users.schema.names:
        lists, records = _unnested(users["ratings"])
        rows = lookup.items.rows_of_column(records["item_id"])
        times = times_of(_read(records["rated_at"], TIME))[rows >= 0] if "rated_at" in records.column_names else None
        ratings = RatingsInMemory(UserItems(lists[rows >= 0], rows[rows >= 0]), times)
    if "preferences" in users.schema.names:
        lists, records = _unnested(users["preferences"])
        genres = records["genre"].combine_chunks().cast(pa.string())
        preferences = Preferences(lists, genres, records["share"].cast(pa.float64()).to_numpy())
    return UserInputs(ratings, preferences, excluded, shown)


def _unnested(column: pa.Array) -> tuple[np.ndarray, pa.Table]:
    """Each record's list, and the records."""
    return pc.list_parent_indices(column).to_numpy(), pa.Table.from_struct_array(column.flatten())


def _read(cells: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    """As the one reader of tables takes such cells."""
    if cells.type == pa.float64() and column.kind != "time":
        return cells
    return TableReader(pa.table({column.name: cells}), [column._replace(blanks=True)]).read()[column.name]
