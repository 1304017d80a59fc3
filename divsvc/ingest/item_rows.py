"""The rows that a table of items becomes in the database, for a whole edition and for an upsert alike."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.ingest.attributes import AttributeColumn
from divsvc.ingest.cells import TYPES
from divsvc.ingest.converters.vectors import sizes_of
from divsvc.ingest.item_table import ItemTable
from divsvc.values.attribute_types import AttributeType
from divsvc.values.id_index import IdIndex

DESCRIPTIONS = ("title", "year", "genres")
_VECTORS = pa.large_list(pa.float32())


def number_items(own_ids: pa.Array, stored: IdIndex) -> tuple[pa.Array, np.ndarray]:
    """The integers to store for some items, and their rows in `stored`, which are -1 for new ones.

    A stored text id keeps its integer. New ones follow in sorted order, so that row order changes nothing.
    """
    stored_rows = stored.rows_of_column(own_ids) if len(stored) else np.full(len(own_ids), -1)
    if pa.types.is_integer(own_ids.type):
        return own_ids, stored_rows
    is_new = stored_rows < 0
    ids = np.empty(len(own_ids), np.int64)
    ids[~is_new] = stored.ids[stored_rows[~is_new]]
    ids[is_new] = stored.ids.max(initial=0) + pc.rank(own_ids.filter(is_new)).to_numpy().astype(np.int64)
    return pa.array(ids), stored_rows


def item_rows(table: ItemTable, ids: pa.Array, before: pa.Table, clears: bool = True) -> pa.Table:
    """The rows of `items`. Columns that the table lacks are as in `before`; so are empty cells, unless it `clears`."""
    columns = {name: before[name] for name in DESCRIPTIONS}
    for name, cells in table.described.items():
        if clears and not (name == "year" and table.has_years_from_titles):  # a title may lack the year
            columns[name] = cells
        else:
            is_filled = pc.greater(pc.list_value_length(cells), 0) if name == "genres" else cells.is_valid()
            columns[name] = pc.if_else(is_filled, cells, before[name].cast(cells.type))
    has_keys = not pa.types.is_integer(table.ids.type)
    return pa.table(
        {
            "item_id": ids,
            "item_key": table.ids if has_keys else pa.nulls(len(ids), pa.string()),
            "title": columns["title"],
            "year": columns["year"].cast(pa.int32()),
            "genres": columns["genres"].cast(TYPES["labels"]).fill_null(pa.scalar([], TYPES["labels"])),
        }
    )


def attribute_rows(name: str, ids: pa.Array, column: AttributeColumn) -> pa.Table:
    """The rows of `item_attributes`. `ids` has the stored id for each row of the table."""
    return attribute_values(name, ids.take(column.rows), column.texts)


def attribute_values(name: str, owners: pa.Array, texts: pa.Array) -> pa.Table:
    """The same, with the stored id of each text's item."""
    return pa.table({"item_id": owners, "name": pa.repeat(name, len(owners)), "value": texts})


def embedding_rows(table: ItemTable, ids: pa.Array) -> pa.Table:
    """The rows of `item_embeddings`, for the items that the table gives one."""
    vectors = pa.nulls(len(ids), _VECTORS) if table.embeddings is None else table.embeddings
    sizes = sizes_of(vectors)
    rows = pa.table({"item_id": ids, "vector": vectors.cast(_VECTORS)})
    return rows if sizes.all() else rows.filter(sizes > 0)


def note_on_new_type(name: str, old: AttributeType, new: AttributeType) -> str:
    return f"The type of {name!r} was {old}, and is now {new}"


def note_on_lacking_embeddings(items: int) -> str:
    return f"No embedding for {checks.counted(items, 'item')}: features made of embeddings have zeros there"


def count_retired(stored: pa.Table, items: pa.Table) -> int:
    """How many of the stored items that aren't retired yet are missing from the new ones."""
    current = stored["item_id"].filter(pc.invert(stored["retired"]))
    return len(current.filter(pc.invert(pc.is_in(current, items["item_id"]))))
