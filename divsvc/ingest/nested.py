"""Tables with a row for each user and lists for that user's items, as Spark's ALS and Amazon Personalize give them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.arguments import ColumnNames
from divsvc.errors import DataError
from divsvc.ingest.arrays import is_list_type, ordinary
from divsvc.ingest.columns import ITEM, USER, plain
from divsvc.ingest.delimited import pick
from divsvc.ingest.nested_layout import ITEM_NAMES, Field, Layout, Output, find_layout
from divsvc.ingest.typed import TypedSource


class Unnested(TypedSource):
    """A row for each entry of the lists of items."""

    def __init__(self, source: TypedSource, layout: Layout) -> None:
        super().__init__(source.name, [output.name for output in layout.outputs])
        self._source = source
        self.layout = layout
        self.notes = [*source.notes, f"unnested {layout.item_list.full_name!r} into a row for each entry of its lists"]

    def read(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        outputs = [self.layout.outputs[index] for index in places]
        first_row = 0
        for values in self._read_fields([self.layout.item_list, *(output.field for output in outputs if output.field)]):
            lengths = _get_lengths(values[self.layout.item_list])
            parents = np.repeat(np.arange(len(lengths)), lengths)
            columns = []
            for output in outputs:
                if output.field is None:
                    columns.append(pa.array(np.arange(len(parents)) - (lengths.cumsum() - lengths)[parents] + 1))
                elif output.is_unnested:
                    columns.append(self._flatten(output, values[output.field], lengths, first_row))
                else:
                    columns.append(values[output.field].take(parents))
            first_row += len(lengths)
            yield columns

    def get_nested_type(self, index: int) -> None:
        return None

    def where(self, rows: Sequence[int], places: Sequence[int]) -> list[str]:
        return [f"row {row}, entry {entry}" for row, entry in pick(self._iterate_entries(), rows)]

    def count_lists(self) -> int:
        """The number of rows of the nested table that have an item."""
        return sum(int(np.count_nonzero(lengths)) for lengths in self._read_lengths())

    def _flatten(self, output: Output, lists: pa.Array, item_counts: np.ndarray, first_row: int) -> pa.Array:
        lengths = _get_lengths(lists)
        differs = lengths != item_counts
        if differs.any():
            row = int(differs.argmax())
            raise DataError(
                f"{self.name}, row {first_row + row + 1}: the length of {output.name!r} is {lengths[row]} and that of "
                f"{self.layout.item_list.full_name!r} is {item_counts[row]}; give one value for each item"
            )
        entries = lists.flatten()
        return entries if output.entry_name is None else pc.struct_field(entries, [output.entry_name])

    def _read_fields(self, fields: Sequence[Field]) -> Iterator[dict[Field, pa.Array]]:
        indices = list(dict.fromkeys(field.column_index for field in fields))
        for batch in self._source.batches(indices):
            columns = dict(zip(indices, batch, strict=True))
            yield {field: _select_field(columns[field.column_index], field.path[1:]) for field in fields}

    def _read_lengths(self) -> Iterator[np.ndarray]:
        item_list = self.layout.item_list
        return (_get_lengths(values[item_list]) for values in self._read_fields([item_list]))

    def _iterate_entries(self) -> Iterator[tuple[int, int]]:
        lengths = (length for batch in self._read_lengths() for length in batch.tolist())
        for row, length in enumerate(lengths, start=1):
            for entry in range(length):
                yield row, entry + 1


def unnest_items(source: TypedSource, known: set[str], mapping: ColumnNames) -> TypedSource:
    """The source with a row for each item, or the source itself if its items are not in lists."""
    if plain(USER.name) not in known:
        return source
    # The usual table is recognised by its item column, so that its other columns are never inspected.
    if not mapping.keys() & {USER.name, ITEM.name}:
        for index, name in enumerate(source.header):
            if plain(name) in ITEM_NAMES and source.get_nested_type(index) is None:
                return source
    fields = [
        field
        for index, name in enumerate(source.header)
        for field in _list_fields(index, (name,), source.get_nested_type(index))
    ]
    layout = find_layout(source.name, fields, known, mapping)
    return source if layout is None else Unnested(source, layout)


def _list_fields(index: int, path: tuple[str, ...], data_type: pa.DataType | None) -> Iterator[Field]:
    if isinstance(data_type, pa.StructType):
        for field in data_type:
            yield from _list_fields(index, (*path, field.name), field.type)
    elif is_list_type(data_type):
        entry_type = data_type.value_type  # type: ignore[union-attr]
        yield Field(index, path, True, tuple(entry_type.names) if isinstance(entry_type, pa.StructType) else ())
    else:
        yield Field(index, path)


def _select_field(column: pa.Array, path: Sequence[str]) -> pa.Array:
    return ordinary(pc.struct_field(column, list(path))) if path else column


def _get_lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()
