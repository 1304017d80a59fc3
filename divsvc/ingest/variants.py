"""A shop's export, in which an item has a row with its title, and a row with no title for each further variant."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.attributes import AttributeColumn
from divsvc.ingest.cells import is_list
from divsvc.ingest.columns import columns_option
from divsvc.ingest.faults import MOST_EXAMPLES, Example, Faults
from divsvc.ingest.reader import TableReader


class Variants:
    """Merges the rows of each item. Items are in the order of their first rows.

    Attributes:
        ids: Each item's id.
    """

    def __init__(self, reader: TableReader, ids: pa.Array, titles: pa.ChunkedArray | None) -> None:
        """Raises `DataError` unless exactly one row of each repeated id has a title."""
        self._reader = reader
        encoded = ids.dictionary_encode()
        self.ids = encoded.dictionary
        self._item_indices = encoded.indices.to_numpy()
        has_title = np.zeros(len(ids), bool) if titles is None else _has_value(titles.combine_chunks())
        is_repeated = np.bincount(self._item_indices) > 1
        title_counts = np.bincount(self._item_indices[has_title], minlength=len(self.ids))
        is_duplicate = (is_repeated & (title_counts != 1))[self._item_indices]
        is_counted = has_title | (title_counts == 0)[self._item_indices]
        hint = "; keep one row for each item. For variants of one item, leave the title empty in all rows but one"
        if titles is None:
            hint += f", and name the title column with {columns_option('title')}"
        self._validate_unique(np.flatnonzero(is_duplicate & is_counted), hint)

    def merge_values(self, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Each item's one value. Its rows may repeat it or be empty, and must not differ."""
        values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        rows = np.flatnonzero(_has_value(values))
        source_rows = np.unique(self._item_indices, return_index=True)[1]
        items, first_indices = np.unique(self._item_indices[rows], return_index=True)
        source_rows[items] = rows[first_indices]
        for row in rows[source_rows[self._item_indices[rows]] != rows].tolist():
            source_row = int(source_rows[self._item_indices[row]])
            if values[row] != values[source_row]:
                self._validate_unique(np.array([source_row, row]), _describe_conflict(self._reader.heading(name)))
        return values.take(source_rows)

    def merge_attributes(
        self, columns: Mapping[str, AttributeColumn], single_valued: set[str]
    ) -> Iterator[tuple[str, AttributeColumn]]:
        """An item has all its variants' values. Those of an attribute in `single_valued` must not differ."""
        for name, column in columns.items():
            pairs = pa.table({"item": self._item_indices[column.rows], "text": column.texts, "row": column.rows})
            pairs = pairs.group_by(["item", "text"], use_threads=False).aggregate([("row", "min")]).sort_by("item")
            items = pairs["item"].to_numpy().astype(np.int64)
            if name in single_valued:
                hint = f"{_describe_conflict(name)}, or make it a list by loading the catalogue with update=True"
                self._validate_unique(np.unique(pairs["row_min"].to_numpy()), hint)
            merged_type = replace(column.type, is_list=column.type.is_list or bool((np.diff(items) == 0).any()))
            yield name, replace(column, type=merged_type, rows=items, texts=pairs["text"].combine_chunks())

    def _validate_unique(self, rows: np.ndarray, hint: str) -> None:
        """Raise if two of the ascending `rows` are of one item."""
        items = self._item_indices[rows]
        distinct, counts = np.unique(items, return_counts=True)
        duplicates = Faults(self._reader, "duplicate")
        duplicates.count = len(rows) - len(distinct)
        for item in distinct[counts > 1][:MOST_EXAMPLES].tolist():
            duplicates.examples.append(Example(f"item {self.ids[item].as_py()!r}", rows[items == item][:2].tolist()))
        duplicates.refuse(hint)


def _describe_conflict(column_name: str) -> str:
    return f"; these rows differ in {column_name!r}, of which an item has one value. Keep one of the values"


def _has_value(values: pa.Array) -> np.ndarray:
    is_filled = pc.greater(pc.list_value_length(values), 0).fill_null(False) if is_list(values) else values.is_valid()
    return is_filled.to_numpy(zero_copy_only=False)
