"""The one reading of a table of scores: which column orders it, and which rows are not candidates."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.arguments import ColumnNames
from divsvc.errors import DataError, OptionError
from divsvc.ingest.columns import ITEM, USER, Column, columns_option, places_of, plain
from divsvc.ingest.list_groups import validate_lists
from divsvc.ingest.order_rivals import (
    ORDER_COLUMNS,
    OrderColumn,
    OrderSource,
    find_rivals,
    format_option,
    validate_same_order,
)
from divsvc.ingest.reader import TableReader
from divsvc.values.id_index import NOT_FOUND, IdIndex
from divsvc.values.scores import MASK, is_masked

SCORE = Column(
    "score",
    "score",
    aliases=("prediction", "pred", "scores"),
    guesses=("predicted_rating", "est", "relevance", "rating"),
    needed=False,
    blanks=True,
    hints=("similarity", "cosine_similarity"),
)
DISTANCE = Column(
    "distance",
    "score",
    aliases=("distances",),
    needed=False,
    blanks=True,
    hints=("dist", "l2_distance", "cosine_distance", "euclidean_distance"),
)
RANK = Column("rank", "number", guesses=("pool_rank",), needed=False, hints=("position",))
SCORE_COLUMNS = (USER._replace(needed=False), ITEM, SCORE, DISTANCE, RANK)

PADDING = -1  # the item with which FAISS and implicit fill up a short list

# Reasons in `Reading.dropped`.
MASKED = "masked score"
PADDED = "padding"


class Ordering(NamedTuple):
    """How a table says which of a user's candidates is better."""

    source: str  # the table's name, for messages
    by: OrderColumn
    headings: Mapping[str, str]  # the table's own names for `by` and, if it breaks ties, for "rank"
    must_agree: bool = False  # whether a rank that contradicts `by` is refused

    @property
    def rank_breaks_ties(self) -> bool:
        return self.by != "rank" and "rank" in self.headings


class Ordered(NamedTuple):
    scores: np.ndarray  # by row of the block; higher is better, and `MASK` is no candidate
    # The rows, list by list and best first, where a rank settles tied scores. None where ties go by item id.
    order: np.ndarray | None


def choose_ordering(source: str, header: Sequence[str], places: Mapping[str, int], mapping: ColumnNames) -> Ordering:
    """`places` and `mapping` are what `match` and `check_mapping` give for `SCORE_COLUMNS`."""
    headings = {name: header[places[name]] for name in ORDER_COLUMNS if name in places}
    named = [name for name in headings if mapping.get(name) is not None]
    if not headings:
        raise DataError(
            f"{source} has no column for a score, a distance or a rank; it has {list(header)}. Name yours with "
            f"{columns_option('score')} if higher is better, or as 'distance' or 'rank' if lower is better"
        )
    if "score" in named and "distance" in named:
        raise OptionError("columns names both a score and a distance; name the one that orders the candidates")
    by = (named or list(headings))[0]
    if not named and by == "score" and "distance" in headings and places_of([headings[by]], SCORE.guesses):
        raise DataError(
            f"{source}: {headings[by]!r} and {headings['distance']!r} could each order the candidates; say which "
            f"with {format_option(by, headings[by])} for highest first, or "
            f"{format_option('distance', headings['distance'])} for nearest first"
        )
    used: dict[str, str] = {name: heading for name, heading in headings.items() if name in (by, "rank")}
    return Ordering(source, by, used, must_agree=len(used) == 2 and len(named) != 1)


def scores_of(ordering: Ordering, block: pa.Table | pa.RecordBatch) -> np.ndarray:
    """The block's scores, where higher is better. A masked one stays masked, and a missing one is NaN."""
    values = block[ordering.by].to_numpy(zero_copy_only=False)
    if ordering.by == "score":
        return values
    if ordering.by == "distance" and is_masked(values).any():
        heading = ordering.headings["distance"]
        raise DataError(
            f"{ordering.source}: {heading!r} is padded with a float's lowest value, as an inner-product search "
            f"pads its similarities, so higher is better in it; pass {format_option('score', heading)}"
        )
    return 0.0 - values  # not -values, which would make -0.0


def order_block(ordering: Ordering, block: pa.Table, offsets: np.ndarray) -> Ordered:
    """For whole lists, of which list p is the rows `offsets[p]:offsets[p + 1]`. Columns have divsvc's names.

    Raises:
        DataError: If the rank contradicts the score or distance, and the caller named neither or both.
    """
    scores = scores_of(ordering, block)
    if not ordering.rank_breaks_ties:
        return Ordered(scores, None)
    is_candidate = ~is_masked(scores)
    scores = np.where(is_candidate, scores, MASK)
    ranks = np.where(is_candidate, block["rank"].to_numpy(zero_copy_only=False), np.nan)
    lists = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    same_list = lists[1:] == lists[:-1]
    if not (same_list & ~((scores[1:] < scores[:-1]) & (ranks[1:] > ranks[:-1]))).any():
        return Ordered(scores, None)  # as a ranker writes them: best first, with no ties
    keys = pa.table({"list": lists, "score": scores, "rank": ranks, "item": block["item_id"]})
    directions = [("list", "ascending"), ("score", "descending"), ("rank", "ascending"), ("item", "ascending")]
    order = pc.sort_indices(keys, directions).to_numpy().astype(np.int64)
    if ordering.must_agree:
        _refuse_contradiction(ordering, block, order[~np.isnan(ranks[order])], lists, ranks)
    return Ordered(scores, order)


def is_padding(item_ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """For a catalogue that has no item -1. The ids are integers or text."""
    marker = pa.scalar(PADDING).cast(item_ids.type)
    return pc.equal(item_ids, marker).fill_null(False).to_numpy(zero_copy_only=False)


class ScoreReader(TableReader):
    """Yields only the rows that are candidates, and counts the others. Messages still point at the table's own rows.

    Attributes:
        ordering: Which of its columns order the candidates. It yields no others but the ids.
    """

    def __init__(
        self,
        source: object,
        columns: object,
        items: IdIndex,
        item_attributes: Collection[str] = (),
        prefers_rank: bool = False,
    ) -> None:
        """Raises `DataError` if an unused column leaves the lists or their order in doubt.

        Args:
            source: The table.
            columns: The caller's option.
            items: The catalogue. The item -1 is padding unless it is there.
            item_attributes: The catalogue's attributes. A column with such a name describes the item.
            prefers_rank: Whether the table has finished lists, which follow their rank and not their scores.
        """
        super().__init__(source, SCORE_COLUMNS, columns)
        self.ordering = choose_ordering(self.name, self.source.header, self.places, self.mapping)
        for name in ORDER_COLUMNS:
            if name not in self.ordering.headings:
                self.leave_out(name)
        for optional in ("item_id", "rank"):  # a row that is no candidate needs neither
            if optional in self:
                self.columns[optional] = self.columns[optional]._replace(blanks=True)
        self._drops_padding = items.search([str(PADDING)])[0] == NOT_FOUND
        self._users: list[pa.Array] = []
        validate_lists(self, item_attributes)
        self._validate_order(item_attributes, prefers_rank and "rank" in self)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch, is_candidate in self._flagged():
            candidates = batch if is_candidate.all() else batch.filter(is_candidate)
            if len(candidates):
                yield candidates

    def read(self) -> pa.Table:
        return pa.Table.from_batches(list(self.batches()), self.schema).combine_chunks()

    def users(self) -> pa.Array:
        """Every user of the table when it was last read, whether or not they have a candidate."""
        return pc.unique(pa.chunked_array(self._users, self.schema.field("user_id").type)).drop_null()

    def where(self, rows: Sequence[int]) -> list[str]:
        """`rows` count the candidates alone."""
        table_rows: dict[int, int] = {}
        rows_done = 0
        candidates_done = 0
        for batch, is_candidate in self._flagged():
            places = np.flatnonzero(is_candidate)
            for row in rows:
                if 0 <= row - candidates_done < len(places):
                    table_rows[row] = rows_done + int(places[row - candidates_done])
            rows_done += len(batch)
            candidates_done += len(places)
            if len(table_rows) == len(set(rows)):
                break
        return super().where([table_rows[row] for row in rows])

    def fault(self, rows: Sequence[int], problem: str) -> DataError:
        """`rows` count all rows, as a bad cell is found before any is dropped."""
        return DataError(f"{self.name}, {' and '.join(super().where(rows))}: {problem}")

    def _validate_order(self, item_attributes: Collection[str], follows_rank: bool) -> None:
        role = "rank" if follows_rank else self.ordering.by
        chosen = OrderSource(role, self.heading(role), self.places[role])
        attributes = set(map(plain, item_attributes))
        unused = {name: index for name, index in self.others().items() if plain(name) not in attributes}
        for rival in find_rivals(chosen, unused, self.mapping, self.is_guess(role), follows_rank):
            indices = {Column("chosen", "score"): chosen.column_index, Column("rival", "score"): rival.column_index}
            if "user_id" in self:
                indices[Column("user", "text")] = self.places["user_id"]
            try:
                rows = self.read_columns(indices)
            except DataError:  # the rival holds no numbers, or the table has a bad value that reading it reports
                continue
            list_indices = np.zeros(len(rows), np.int32)
            if "user_id" in self:
                rows = rows.filter(rows["user"].is_valid())
                list_indices = rows["user"].combine_chunks().dictionary_encode().indices.to_numpy()
            values = [rows[name].to_numpy() for name in ("chosen", "rival")]
            validate_same_order(self.name, chosen, rival, list_indices, *values)

    def _flagged(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """Each batch, and which of its rows are candidates."""
        users = []
        masked_count = 0
        padded_count = 0
        done = 0
        for batch in super().batches():
            is_dropped = is_masked(scores_of(self.ordering, batch))
            masked_count += int(np.count_nonzero(is_dropped))
            if self._drops_padding:
                is_padded = is_padding(batch["item_id"]) & ~is_dropped
                padded_count += int(np.count_nonzero(is_padded))
                is_dropped |= is_padded
            if not self.drops_missing_ids:
                self._refuse_missing(batch, "item_id", is_dropped, done)
            if self.ordering.by == "rank":
                self._refuse_missing(batch, "rank", is_dropped, done)
            if "user_id" in self:
                users.append(pc.unique(pc.run_end_encode(batch["user_id"]).values))
            done += len(batch)
            yield batch, ~is_dropped
        self._users = users
        self.dropped[MASKED] = masked_count
        self.dropped[PADDED] = padded_count

    def _refuse_missing(self, batch: pa.RecordBatch, name: str, is_dropped: np.ndarray, first_row: int) -> None:
        if batch[name].null_count == 0:
            return
        is_missing = batch[name].is_null().to_numpy(zero_copy_only=False) & ~is_dropped
        if is_missing.any():
            hint = self.missing_id_hint if name == "item_id" else ""
            raise self.fault([first_row + int(is_missing.argmax())], f"{self.heading(name)} is missing{hint}")


def _refuse_contradiction(
    ordering: Ordering, block: pa.Table, order: np.ndarray, lists: np.ndarray, ranks: np.ndarray
) -> None:
    """`order` has the rows that have a rank, best score first."""
    better = order[:-1]
    worse = order[1:]
    contradicts = (lists[better] == lists[worse]) & (ranks[better] > ranks[worse])
    if not contradicts.any():
        return
    first = int(contradicts.argmax())
    heading = ordering.headings[ordering.by]
    rank_heading = ordering.headings["rank"]
    rows = block.take([worse[first], better[first]]).to_pylist()
    shown = " and ".join(f"{heading} {row[ordering.by]:g} at {rank_heading} {row['rank']:g}" for row in rows)
    best = "highest" if ordering.by == "score" else "nearest"
    raise DataError(
        f"{ordering.source}: {heading!r} and {rank_heading!r} contradict each other, as one list has {shown}. "
        f"Name just the one to follow: {format_option('rank', rank_heading)} for the rank's order, or "
        f"{format_option(ordering.by, heading)} for {best} first"
    )
