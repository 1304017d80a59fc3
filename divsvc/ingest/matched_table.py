"""A source, and which of its columns is which of the wanted ones."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from divsvc.errors import DataError
from divsvc.ingest import cells
from divsvc.ingest.columns import (
    KEY_NAMES,
    Column,
    Kind,
    check_mapping,
    dimension_places,
    known_names,
    match,
    places_of,
    plain,
)
from divsvc.ingest.converters.vectors import could_be_vectors
from divsvc.ingest.nested import Unnested
from divsvc.ingest.sources import open_source

SAMPLE_ROWS = 100


class MatchedTable:
    """Columns are matched by their names, and where those leave it open, by a sample of their cells.

    Attributes:
        name: What messages call the table.
        mapping: The user's `columns`, checked.
        columns: Those of the wanted columns that it has, by divsvc's name.
        places: Where each of those stands in the source's header.
    """

    def __init__(self, given: object, columns: Sequence[Column], mapping: object) -> None:
        self._mappable = mapping is not ...
        self.mapping = check_mapping(columns, mapping if self._mappable else None)
        by_position = any(isinstance(theirs, int) for theirs in self.mapping.values())
        self.source = open_source(given, known_names(columns, self.mapping), by_position, self.mapping)
        self.name = self.source.name
        if isinstance(self.source, Unnested) and self.source.layout.item_column:
            self.mapping["item_id"] = self.source.layout.item_column
        self.places = match(self.name, self.source.header, columns, self.mapping, self._mappable)
        self.columns = {column.name: column for column in columns if column.name in self.places}
        self._dimensions: dict[str, list[int]] = {}  # the places of a vector with a column for each dimension
        self._twins: set[int] = set()  # the place of item_id where item_key is read, or the other way round
        for column in columns:
            if column.name in self.mapping:
                continue
            if column.is_id and column.name in self:
                self._choose_key_or_id(column.name)
            if column.kind == "vector":
                self._find_vectors(column)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def heading(self, name: str) -> str:
        """The table's own name for a column."""
        header = self.source.header
        if name in self._dimensions:
            return f"{header[self._dimensions[name][0]]} to {header[self._dimensions[name][-1]]}"
        return header[self.places[name]]

    def is_guess(self, name: str) -> bool:
        """Whether the column was taken under a name that may mean something else."""
        column = self.columns[name]
        return name not in self.mapping and bool(places_of([self.heading(name)], column.guesses + column.hints))

    def others(self) -> dict[str, int]:
        """The columns that weren't asked for, with their places."""
        taken = {*self._read_places(), *self._twins}
        return {name: place for place, name in enumerate(self.source.header) if place not in taken and plain(name)}

    def include(self, column: Column, place: int) -> None:
        self.columns[column.name] = column
        self.places[column.name] = place

    def leave_out(self, name: str) -> None:
        self.columns.pop(name, None)
        self.places.pop(name, None)
        self._dimensions.pop(name, None)

    def set_kind(self, name: str, kind: Kind) -> None:
        if name in self:
            self.columns[name] = self.columns[name]._replace(kind=kind)

    def where(self, rows: Sequence[int]) -> list[str]:
        return self.source.where([int(row) for row in rows], self._read_places())

    def fault(self, rows: Sequence[int], problem: str) -> DataError:
        return DataError(f"{self.name}, {' and '.join(self.where(rows))}: {problem}")

    def _read_places(self) -> list[int]:
        dimensions = [place for places in self._dimensions.values() for place in places]
        return list(dict.fromkeys([*self.places.values(), *dimensions]))

    def _column_at(self, place: int) -> Iterator[pa.Array]:
        return (cells.tidy(batch[0]) for batch in self.source.batches([place]))

    def _sample(self, place: int) -> pa.Array | None:
        """The first cells that hold something, or None if the column is empty."""
        for values in self._column_at(place):
            filled = values.filter(cells.without_markers(values).is_valid())
            if len(filled):
                return filled[:SAMPLE_ROWS]
        return None

    def _choose_key_or_id(self, name: str) -> None:
        """divsvc's own tables have item_id and item_key, and the key is empty where ids are integers."""
        key_place = self.places[name]
        id_places = [place for place in places_of(self.source.header, [name]) if place not in self.places.values()]
        if id_places and plain(self.heading(name)) == plain(KEY_NAMES[name]):
            self._twins |= {key_place, id_places[0]}
            if self._sample(key_place) is None:
                self.places[name] = id_places[0]

    def _find_vectors(self, column: Column) -> None:
        if column.name in self and self.is_guess(column.name):
            sample = self._sample(self.places[column.name])
            if sample is None or not could_be_vectors(sample):
                self.leave_out(column.name)
        places = dimension_places(self.source.header)
        if column.name not in self and places and set(places).isdisjoint(self.places.values()):
            self.include(column, places[0])
            self._dimensions[column.name] = places
