"""A catalogue from a table of items, read as `load_items` reads it."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.features.vectors import default_vectors
from divsvc.ingest.cells import TYPES
from divsvc.ingest.item_table import ItemOptions, ItemTable
from divsvc.methods.catalogue import Catalogue, build_catalogue, pairs_to_bits
from divsvc.methods.lookup import Attribute, Lookup
from divsvc.values.ambiguity import BUILT_IN, Declarations
from divsvc.values.attribute_types import AttributeType, typed_column
from divsvc.values.id_index import IdIndex


class TableLookup(Lookup):
    """Rows are in order of item id, which is what breaks ties. The vectors are those of the `default` features."""

    def __init__(
        self,
        source: object,
        options: ItemOptions,
        with_vectors: bool,
        count_raters: Callable[[IdIndex], np.ndarray | None],
    ) -> None:
        table = ItemTable(source, options)
        embeddings = {} if table.embeddings is None else {"embedding": table.embeddings}
        order = pc.sort_indices(table.ids).to_numpy()
        self._table = pa.table({"item_id": table.ids, **table.described, **embeddings}).take(order)
        self._sorted_rows = np.argsort(order)  # by row of the given table
        self._own_attributes = table.attributes
        self._formats = table.formats
        self._count_raters = count_raters
        self.reading = table.reader.reading
        super().__init__(self._catalogue(with_vectors), self._index(), "the table of items")

    def attribute_names(self) -> list[str]:
        built_in = [name for name in ("year", "title") if name in self._table.column_names]
        return list(dict.fromkeys([*built_in, *self._own_attributes]))

    def attribute_types(self) -> dict[str, AttributeType]:
        return {name: column.type for name, column in self._own_attributes.items()}

    def read_attribute(self, name: str) -> Attribute:
        if name not in self._own_attributes:
            return _as_attribute(self._table[name])
        column = self._own_attributes[name]
        return Attribute.of_pairs(self._sorted_rows[column.rows], column.texts)

    def read_declarations(self, name: str | None) -> Declarations:
        if name not in self._formats:
            return BUILT_IN
        return self._formats[name].to_declarations(name is not None and self._own_attributes[name].type.is_list)

    def typed_items(self, names: Iterable[str]) -> pa.Table:
        """As `divsvc.storage.attributes.typed_items` gives them once the table is loaded."""
        size = len(self._table)
        columns = {"item_id": self._table["item_id"]}
        for name, kind in (("title", pa.string()), ("year", pa.int32()), ("genres", TYPES["labels"])):
            columns[name] = self._table[name].cast(kind) if name in self._table.column_names else pa.nulls(size, kind)
        columns["genres"] = columns["genres"].fill_null(pa.scalar([], TYPES["labels"]))
        for name in names:
            if name in self._own_attributes and name != "item_id":
                column = self._own_attributes[name]
                columns[name] = typed_column(size, self._sorted_rows[column.rows], column.texts, column.type)
        return pa.table(columns)

    def count_raters(self) -> np.ndarray | None:
        return self._count_raters(self.items)

    def _index(self) -> IdIndex:
        ids = self._table["item_id"]
        if pa.types.is_integer(ids.type):
            return IdIndex("item", ids.to_numpy())
        return IdIndex("item", np.arange(len(ids)), ids)

    def _catalogue(self, with_vectors: bool) -> Catalogue:
        size = len(self._table)
        features = default_vectors(self._table) if with_vectors else None
        catalogue = build_catalogue(size, features.vectors if features and features.blocks else None, None)
        has_genres = "genres" in self._table.column_names
        genres = _as_attribute(self._table["genres"] if has_genres else pa.chunked_array([], pa.string()))
        bits = pairs_to_bits(genres.rows, genres.codes, size, len(genres.values))
        return catalogue._replace(bits=bits, labels=genres.values)


def _as_attribute(column: pa.ChunkedArray) -> Attribute:
    """From one value or one list of them for each item."""
    cells = column.combine_chunks()
    if pa.types.is_list(cells.type):
        return Attribute.of_pairs(pc.list_parent_indices(cells).to_numpy(), cells.flatten())
    return Attribute.of_pairs(np.flatnonzero(cells.is_valid()), cells.drop_null().cast(pa.string()))
