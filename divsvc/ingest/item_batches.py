"""Some new items, or some columns of known ones. Whatever the batch doesn't hold is left alone."""

from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks, limits
from divsvc.errors import DataError
from divsvc.ingest import item_rows
from divsvc.ingest.item_table import ItemOptions, ItemTable, Precedent
from divsvc.ingest.reading import Reading
from divsvc.storage import attributes, data_versions, loads, upserts
from divsvc.storage.items import item_index
from divsvc.storage.loads import DataTable
from divsvc.storage.session import Session
from divsvc.values.attribute_types import AttributeType, common_type
from divsvc.values.id_index import IdIndex

_CELLS = pa.schema({"item_id": pa.int64(), "name": pa.string()})
_VALUES = _CELLS.append(pa.field("value", pa.string()))


class ItemBatch:
    """A batch that has been read and compared with the catalogue.

    Attributes:
        source: The table's name.
        is_first: Whether the database has no items yet.
        added: The stored ids of the items that are new.
        restored: Of those that were retired.
        changed: Of the other known ones of which something differs.
        changed_columns: How many known items differ in each column.
        cleared: How many stored cells an empty one replaces, by column.
    """

    def __init__(self, session: Session, source: object, options: ItemOptions, clears: bool) -> None:
        """`clears` says whether an empty cell takes the stored value away."""
        self.is_first = loads.count_rows(session, "items") == 0
        index = IdIndex("item", np.empty(0, np.int64)) if self.is_first else item_index(session)
        self._stored_types = attributes.attribute_types(session)
        self._table = ItemTable(source, options, index, None if self.is_first else self._precedent(session))
        self.source = Path(self._table.reader.name).name
        ids, stored_rows = item_rows.number_items(self._table.ids, index)
        before = upserts.stored_rows(session, ids)
        self._items = item_rows.item_rows(self._table, ids, before, clears)
        self._embeddings = item_rows.embedding_rows(self._table, ids)
        cells, self._values = self._attribute_rows(ids, clears)
        self._description_changes = upserts.description_changes(session, self._items)
        self._attribute_changes = upserts.attribute_changes(session, cells, self._values)
        self._embedding_changes = upserts.embedding_changes(session, self._embeddings)
        self._new_types = self._types_to_store()

        self.added = ids.filter(stored_rows < 0)
        self.restored = ids.filter(before["retired"].combine_chunks())
        changes = pa.concat_tables([self._description_changes, self._attribute_changes, self._embedding_changes])
        changes = changes.filter(pc.invert(pc.is_in(changes["item_id"], self.added)))
        self.changed = pc.unique(changes["item_id"].filter(pc.invert(pc.is_in(changes["item_id"], self.restored))))
        self.changed_columns = _count_names(changes)
        self.cleared = _count_names(changes.filter(changes["is_cleared"]))
        self._check_embeddings(session)
        if "genres" in self._table.described:
            checks.within("the number of genres", upserts.count_genres_with(session, self._items), limits.LABELS)

    def __len__(self) -> int:
        return len(self._table)

    @property
    def reading(self) -> Reading:
        return self._table.reader.reading

    @property
    def touched(self) -> np.ndarray:
        """The stored ids of all the items that storing it would add or change."""
        return pa.concat_arrays([self.added, self.restored, self.changed]).to_numpy()

    def store(self, session: Session) -> None:
        changed: list[DataTable] = []
        described = pa.concat_arrays([self.added, self.restored, self._description_changes["item_id"].combine_chunks()])
        if len(described):
            upserts.replace_items(session, "items", _of_items(self._items, described))
            changed.append("items")
        if len(self._attribute_changes):
            upserts.replace_attributes(session, self._attribute_changes, self._values)
            changed.append("item_attributes")
        if len(self._embedding_changes):
            embeddings = _of_items(self._embeddings, self._embedding_changes["item_id"])
            upserts.replace_items(session, "item_embeddings", embeddings)
            changed.append("item_embeddings")
        attributes.set_types(session, self._new_types)
        # A few rows say less of a column's format than the catalogue did.
        new_names = self._table.formats if self.is_first else self._new_types.keys() - self._stored_types.keys()
        attributes.set_formats(session, {name: self._table.formats[name] for name in new_names})
        data_versions.add(session, self.source, list(changed))

    def _precedent(self, session: Session) -> Precedent:
        labels = cache(partial(attributes.labels_in_use, session))
        return Precedent(self._stored_types, attributes.formats(session), upserts.has_years_in_titles(session), labels)

    def _attribute_rows(self, ids: pa.Array, clears: bool) -> tuple[pa.Table, pa.Table]:
        """The cells that the batch sets, and their values."""
        columns = self._table.attributes
        rows = [item_rows.attribute_rows(name, ids, column) for name, column in columns.items()]
        values = pa.concat_tables([_VALUES.empty_table(), *rows])
        if not clears:
            return values.select(_CELLS.names), values
        cells = [pa.table([ids, pa.repeat(name, len(ids))], schema=_CELLS) for name in columns]
        return pa.concat_tables([_CELLS.empty_table(), *cells]), values

    def _types_to_store(self) -> dict[str, AttributeType]:
        """A stored type only widens: from integer to number, from date to timestamp, from one value to a list."""
        notes = self._table.reader.notes
        types = {}
        for name, column in self._table.attributes.items():
            stored = self._stored_types.get(name)
            if len(column.rows) == 0:
                continue
            if stored is None:
                types[name] = column.type
                if not self.is_first:
                    notes.append(f"{name!r} is a new attribute")
                continue
            has_several = len(np.unique(column.rows)) < len(column.rows)
            wider = AttributeType(common_type(stored.values, column.type.values), stored.is_list or has_several)
            if wider != stored:
                types[name] = wider
                notes.append(item_rows.note_on_new_type(name, stored, wider))
        return types

    def _check_embeddings(self, session: Session) -> None:
        reader = self._table.reader
        stored_size = upserts.embedding_size(session)
        size = len(self._embeddings["vector"][0]) if len(self._embeddings) else stored_size
        if stored_size not in (None, size):
            raise DataError(
                f"{reader.name} has embeddings of {size} dimensions, and the stored ones have {stored_size}; to "
                "replace them all, load the whole catalogue with update=True (--update)"
            )
        if size and stored_size is None and not self.is_first:
            reader.notes.append("These are the first embeddings; build_features(preset='embedding') uses them")
        lacking = pc.is_in(self.added, self._embeddings["item_id"]).false_count
        if size and lacking:
            reader.notes.append(item_rows.note_on_lacking_embeddings(lacking))


def _count_names(changes: pa.Table) -> dict[str, int]:
    return dict(sorted(Counter(changes["name"].to_pylist()).items()))


def _of_items(rows: pa.Table, item_ids: pa.Array | pa.ChunkedArray) -> pa.Table:
    return rows.filter(pc.is_in(rows["item_id"], item_ids)).sort_by("item_id")
