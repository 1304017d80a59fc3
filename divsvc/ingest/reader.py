"""The one reader of tables: any source in, checked and typed Arrow batches out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest import cells
from divsvc.ingest.columns import (
    Column,
    Kind,
    columns_option,
    plain,
)
from divsvc.ingest.converters.ids import IntegerIds, TextKeys
from divsvc.ingest.converters.labels import label_lists
from divsvc.ingest.converters.numbers import Integers, Numbers
from divsvc.ingest.converters.text import Text
from divsvc.ingest.converters.times import Times
from divsvc.ingest.converters.vectors import Vectors, from_dimensions
from divsvc.ingest.matched_table import MatchedTable
from divsvc.ingest.reading import Reading

ATTRIBUTE = "attribute "  # before an attribute's name, which could otherwise be one of divsvc's
_CONVERTERS: dict[Kind, type[cells.Converter]] = {
    "integer": Integers,
    "number": Numbers,
    "score": Numbers,
    "text": Text,
    "time": Times,
    "vector": Vectors,
}


class TableReader(MatchedTable):
    """Converts and checks the cells of the matched columns. It can be read any number of times.

    Callers set `merged`, `dropped` and `notes` as they go, and `reading` then gives the whole account.
    """

    def __init__(self, given: object, columns: Sequence[Column], mapping: object = ...) -> None:
        """`mapping` is the user's `columns`. It is left out where a call has no such option."""
        super().__init__(given, columns, mapping)
        self.found_separators: dict[str, str] = {}  # between labels, by column, where the cells showed one
        self.allow_text_ids: set[str] = set()  # columns of integer ids in which text is unknown, and no error
        self.drops_missing_ids = False
        self.rows = 0
        self.missing_id_hint = ""  # added to the error for a missing id
        self.merged = 0
        self.dropped: dict[str, int] = {}
        self.notes: list[str] = []
        self._cell_notes: list[str] = []

    def with_ids[T](self, name: str, kind: Kind, read: Callable[[], T]) -> T:
        """Call `read` with a column as that kind of id. For "id": as integers, or failing that as text."""
        self.set_kind(name, kind)
        try:
            return read()
        except cells.TextIds:
            self.set_kind(name, "key")
            return read()

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({name: cells.TYPES[column.kind] for name, column in self.columns.items()})

    @property
    def reading(self) -> Reading:
        """The account of the last time that the table was read to its end."""
        read = set(self._read_places())
        splits = [f"{self.heading(name)!r} was split on {mark!r}" for name, mark in self.found_separators.items()]
        return Reading(
            source=Path(self.name).name,
            columns={name: self.heading(name) for name in self.columns if not name.startswith(ATTRIBUTE)},
            unused=tuple(name for place, name in enumerate(self.source.header) if place not in read and plain(name)),
            rows=self.rows,
            merged=self.merged,
            dropped={reason: count for reason, count in self.dropped.items() if count},
            notes=(*self.source.notes, *self._cell_notes, *splits, *self.notes),
            attributes=tuple(self.heading(name) for name in self.columns if name.startswith(ATTRIBUTE)),
        )

    def read(self) -> pa.Table:
        """The whole table. How labels are separated is decided here, as it takes a whole column."""
        table = self.read_cells()
        columns = {name: table[name] for name in self.columns}
        for name, column in self.columns.items():
            if column.kind == "labels" and len(table):
                labels = label_lists(table[name], None, name == "genres")
                columns[name] = labels.rows
                if labels.found_separator:
                    self.found_separators[name] = labels.found_separator
        return pa.table(columns, schema=self.schema)

    def read_cells(self) -> pa.Table:
        """The whole table, with the cells of labels as they were given."""
        batches = list(self._converted())
        if not batches:
            return self.schema.empty_table()
        return pa.table(
            {name: pa.chunked_array([batch[name] for batch in batches]) for name in self.columns}
        ).combine_chunks()

    def read_columns(self, indices: Mapping[Column, int]) -> pa.Table:
        """Other columns of the same source, by their index in its header. Their values may be missing."""
        reader = TableReader(self.source, ())
        for column, index in indices.items():
            reader.include(column._replace(blanks=True), index)
        return reader.read_cells()

    @property
    def is_mappable(self) -> bool:
        """Whether the call has a `columns` option."""
        return self._mappable

    def allow_missing_ids(self) -> None:
        """For a caller that drops the rows with no user or no item."""
        self.drops_missing_ids = True
        for name, column in self.columns.items():
            if column.is_id:
                self.columns[name] = column._replace(blanks=True)

    def batches(self) -> Iterator[pa.RecordBatch]:
        if any(column.kind == "labels" for column in self.columns.values()):
            yield from self.read().to_batches()
            return
        schema = self.schema
        for columns in self._converted():
            yield pa.record_batch(list(columns.values()), schema=schema)

    def _converter(self, column: Column) -> cells.Converter:
        place = self.places[column.name]
        origin = cells.Origin(self.source.separator, lambda: self._column_at(place), self.is_guess(column.name))
        if column.kind == "key":
            return TextKeys(column, origin)
        if column.kind == "id" or column.is_id:
            return IntegerIds(column, origin, column.name in self.allow_text_ids)
        return _CONVERTERS[column.kind](column, origin)

    def _converted(self) -> Iterator[dict[str, pa.Array]]:
        """Each batch's columns by name. Labels are left as they are."""
        converters = {name: self._converter(column) for name, column in self.columns.items() if column.kind != "labels"}
        places = self._read_places()
        done = 0
        empty_rows = 0
        for batch in self.source.batches(places):
            raw = dict(zip(places, batch, strict=True))
            ready: dict[str, pa.Array | None] = {}
            if self.source.separator is not None:
                ready = {
                    name: converter.quick(raw[self.places[name]])
                    for name, converter in converters.items()
                    if cells.is_text(raw[self.places[name]])
                }
                clean = {self.places[name] for name, values in ready.items() if values is not None}
                raw = _without_empty_rows({at: raw[at] if at in clean else cells.tidy(raw[at]) for at in places})
            size = len(raw[places[0]])
            empty_rows += len(batch[0]) - size
            if size == 0:
                continue
            columns = {}
            for name in self.columns:
                values = ready.get(name)
                if name in self._dimensions:
                    values = self._convert(converters[name], self._joined(name, raw, done), done)
                elif values is None and name in converters:
                    values = self._convert(converters[name], raw[self.places[name]], done)
                columns[name] = raw[self.places[name]] if values is None else values
            done += size
            yield columns
        self.rows = done + empty_rows
        self.dropped["empty"] = empty_rows
        self._cell_notes = [
            f"{self.heading(name)!r} {note}" for name in converters for note in converters[name].notes()
        ]

    def _joined(self, name: str, raw: dict[int, pa.Array], done: int) -> pa.Array:
        """One column of vectors from the columns of its dimensions."""
        dimensions: list[np.ndarray] = []
        for place in self._dimensions[name]:
            converter = Numbers(Column(name, "score", blanks=True), cells.Origin(self.source.separator))
            values = self._convert(converter, raw[place], done, self.source.header[place])
            dimensions.append(values.to_numpy(zero_copy_only=False))
        return from_dimensions(dimensions)

    def _convert(self, converter: cells.Converter, raw: pa.Array, done: int, heading: str | None = None) -> pa.Array:
        column = converter.column
        try:
            values = converter.convert(raw).cast(cells.TYPES[column.kind])
            if values.null_count and not column.blanks:
                cells.refuse(values.is_null(), "is missing")
            return values
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            bad = cells.BadCell(0, f"is of type {raw.type}, which can't be read as {column.kind} ({error})")
        except cells.BadCell as error:
            bad = error
        value = raw[bad.row].as_py()
        shown = "" if value is None else f" {value!r:.60}"
        problem = f"{heading or self.heading(column.name)}{shown} {bad.problem}"
        if column.is_id and bad.problem == "is missing" and self.missing_id_hint:
            problem += self.missing_id_hint
        if self._mappable and (self.is_guess(column.name) or column.name in self._dimensions):
            or_none = "" if column.needed else ", or None for none"
            problem += f". If this column is not the {column.name}, name it with {columns_option(column.name)}{or_none}"
        raise self.fault([done + bad.row], problem)


def _without_empty_rows(raw: dict[int, pa.Array]) -> dict[int, pa.Array]:
    if not all(values.null_count for values in raw.values()):
        return raw
    filled = reduce(pc.or_, [values.is_valid() for values in raw.values()])
    return {place: values.filter(filled) for place, values in raw.items()}
