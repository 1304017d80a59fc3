"""How requests find the items and attributes of arrays, where an item is its row number."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from divsvc import checks
from divsvc.errors import DataError
from divsvc.methods.catalogue import Catalogue
from divsvc.methods.lookup import Attribute, Lookup, require_cells
from divsvc.values.ambiguity import Declarations
from divsvc.values.attribute_types import ValueType, typed_column
from divsvc.values.id_index import RowNumbers
from divsvc.values.labels import get_cells, read_labels

if TYPE_CHECKING:
    import pyarrow as pa

    from divsvc.ingest.attributes import AttributeColumn

_MARKED_DIGITS = re.compile(r"\d[.,/]\d")  # as in numbers and dates, which people write in several ways


class ArrayLookup(Lookup):
    def __init__(
        self,
        catalogue: Catalogue,
        size: int,
        attributes: Mapping[str, object] | None,
        genres: object = None,
        separator: str | Mapping[str, str] | None = None,
        types: Mapping[str, ValueType] | None = None,
    ) -> None:
        """`genres` are the cells of which `catalogue` was made."""
        super().__init__(catalogue, RowNumbers("item", size), "this call")
        self.has_genres = catalogue.bits.shape[1] > 0  # given, though this pool's items may have none
        self._cells = {} if attributes is None else attributes
        self._genres = genres
        self._separator = separator
        self._types: Mapping[str, ValueType] = {}
        if isinstance(separator, Mapping):
            for name in separator:
                checks.choice("column in separator:", name, ["genres", *self._cells])
        if types is not None:
            from divsvc.ingest.item_table import check_types

            self._types = check_types(list(self._cells), types, {})

    def attribute_names(self) -> list[str]:
        return list(self._cells)

    def read_attribute(self, name: str) -> Attribute:
        attribute = Attribute.of_cells(name, self._cells[name], len(self.items), get_separator(self._separator, name))
        if name not in self._types and not any(_MARKED_DIGITS.search(str(value)) for value in attribute.values):
            return attribute
        column = self._as_loaded(name)  # which is slower, and gives "28,5" as 28.5
        return attribute if column is None else Attribute.of_pairs(column.rows, column.texts)

    def read_declarations(self, name: str | None) -> Declarations:
        cells = cast(Iterable[object], self._genres if name is None else self._cells[name])
        is_list = name is not None and bool((np.diff(self.attribute(name).rows) == 0).any())
        if not is_list and isinstance(cells, Iterable):
            is_list = any(isinstance(cell, list | tuple | set | np.ndarray) for cell in get_cells(cells))
        return Declarations(name in self._types, get_separator(self._separator, name or "genres") is not None, is_list)

    def typed_items(self, names: Iterable[str]) -> "pa.Table":
        import pyarrow as pa

        columns = {"item_id": pa.array(np.arange(len(self.items)))}
        if self.has_genres:
            rows, codes = self.catalogue.genre_pairs()
            is_item = rows < len(self.items)
            offsets = np.concatenate([[0], np.bincount(rows[is_item], minlength=len(self.items)).cumsum()])
            labels = pa.array(list(self.catalogue.labels) or [""]).take(codes[is_item])
            columns["genres"] = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), labels)
        columns |= {name: self._typed_cells(name) for name in names if name in self._cells}
        return pa.table(columns)

    def _typed_cells(self, name: str) -> "pa.Array":
        import pyarrow as pa

        size = len(self.items)
        column = self._as_loaded(name)
        return pa.nulls(size) if column is None else typed_column(size, column.rows, column.texts, column.type)

    def _as_loaded(self, name: str) -> "AttributeColumn | None":
        """As `load_items` would read the column, or None if it is empty."""
        import pyarrow as pa

        from divsvc.ingest.attributes import UnfitCell, read_attribute
        from divsvc.storage.attributes import ColumnFormat

        given = self._cells[name]
        separator = get_separator(self._separator, name)
        require_cells(name, given, len(self.items))
        try:
            cells = pa.array(given, from_pandas=True)
        except pa.ArrowException, TypeError:  # cells of mixed kinds
            rows = read_labels(cast(Sequence[object], given), separator)
            has_several = any(len(labels) > 1 for labels in rows)
            cells = pa.array(rows if has_several else ["".join(labels) for labels in rows])
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.null_count == len(cells):
            return None
        value_type = self._types.get(name)
        expected = ColumnFormat(separator, is_separator_given=separator is not None, is_type_given=name in self._types)
        try:
            return read_attribute(cells.cast(pa.string()) if _is_text(cells.type) else cells, expected, value_type)
        except UnfitCell as unfit:
            raise DataError(f"item {unfit.row}: {name} {unfit.problem}, and its type is {value_type}") from None


def get_separator(separator: str | Mapping[str, str] | None, name: str) -> str | None:
    """The one that a `separator` argument gives for a column."""
    return separator.get(name) if isinstance(separator, Mapping) else separator


def _is_text(kind: "pa.DataType") -> bool:
    return str(kind) in ("large_string", "string_view")
