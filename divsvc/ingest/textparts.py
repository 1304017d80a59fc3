"""A folder of delimited files as one table."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.columns import plain
from divsvc.ingest.delimited import Delimited, pick
from divsvc.ingest.folders import Part, partition_types
from divsvc.ingest.layouts import starts_with_header


class TextParts:
    """Columns are matched by name. A part with no header has the first part's."""

    def __init__(self, folder: Path, parts: list[Part], known: set[str], by_position: bool) -> None:
        self.name = str(folder)
        self._folder = folder
        self._parts = parts
        first = Delimited(parts[0].file, known, by_position=by_position)
        self._sources = [first, *(_open_like(first, part, known, by_position) for part in parts[1:])]
        widest = max(self._sources, key=lambda source: len(source.header))
        for source in self._sources:
            _require_same_table(widest, source, by_position)
        self._file_columns = widest.header
        self.separator = first.separator
        self.header = widest.header + [name for name in partition_types(parts) if name not in widest.header]
        self.notes = list(dict.fromkeys(note for source in self._sources for note in source.notes))

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        for part, source in zip(self._parts, self._sources, strict=True):
            own_places = self._own_places(source, places)
            for batch in source.batches(list(own_places.values())):
                if part.partition:
                    batch = _without_empty_rows(batch)  # which the partition's value would fill
                columns = dict(zip(own_places, batch, strict=True))
                for place in set(places) - set(columns):
                    value = pa.scalar(part.partition.get(self.header[place]) or "", pa.string())
                    columns[place] = pa.repeat(value, len(batch[0]))
                yield [columns[place] for place in places]

    def where(self, rows: Sequence[int], places: Sequence[int]) -> list[str]:
        lines = (
            (source, line)
            for source in self._sources
            for line in source.filled_lines(list(self._own_places(source, places).values()))
        )
        return [f"line {line} of {source.file.path.relative_to(self._folder)}" for source, line in pick(lines, rows)]

    def _own_places(self, source: Delimited, places: Sequence[int]) -> dict[int, int]:
        """From places in the folder's header to those in a part's. Never empty, so that its rows can be counted."""
        if source.header == self._file_columns:
            own = {place: place for place in places if place < len(source.header)}
        else:
            names = {plain(name): place for place, name in enumerate(source.header)}
            wanted = {place: plain(self.header[place]) for place in places}
            own = {place: names[name] for place, name in wanted.items() if name in names}
        return own or {-1: 0}


def _open_like(first: Delimited, part: Part, known: set[str], by_position: bool) -> Delimited:
    headerless = Delimited(part.file, known, first.layout._replace(first_line=0, notes=()))
    has_own_names = not by_position and first.layout.first_line > 0
    names = known | {plain(name) for name in first.header if plain(name) and has_own_names}
    if starts_with_header(headerless.first_lines(), first.layout.separator, names):
        return Delimited(part.file, known, by_position=by_position)
    return headerless


def _require_same_table(widest: Delimited, source: Delimited, by_position: bool) -> None:
    fits = set(map(plain, source.header)) <= set(map(plain, widest.header))
    if not fits or source.separator != widest.separator or (by_position and source.header != widest.header):
        raise DataError(
            f"{widest.name} ({checks.examples(widest.header)}) and {source.name} ({checks.examples(source.header)}) "
            "differ in their columns or separators, so they are not parts of one table; name one file"
        )


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    filled = reduce(pc.or_, map(_is_filled, columns))
    return [column.filter(filled) for column in columns]


def _is_filled(cells: pa.Array) -> pa.Array:
    if pa.types.is_list(cells.type):
        return cells.is_valid()
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "")
