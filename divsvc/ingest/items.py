"""A whole edition of a team's own catalogue. An update keeps whatever is stored and not given again."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.ingest.attributes import AttributeColumn, UnfitCell, of_texts
from divsvc.ingest.editions import Edition
from divsvc.ingest.item_rows import (
    DESCRIPTIONS,
    attribute_rows,
    attribute_values,
    count_retired,
    embedding_rows,
    item_rows,
    note_on_lacking_embeddings,
    note_on_new_type,
    number_items,
)
from divsvc.ingest.item_table import ItemOptions, ItemTable, check_genre_count
from divsvc.ingest.reading import Reading
from divsvc.storage import attributes, loads, upserts
from divsvc.storage.attributes import ColumnFormat
from divsvc.storage.items import stored_items
from divsvc.storage.loads import DataTable, Relation
from divsvc.storage.session import Session
from divsvc.values.attribute_types import AttributeType, common_type
from divsvc.values.id_index import IdIndex


class ItemsEdition(Edition):
    def __init__(self, session: Session, source: object, options: ItemOptions) -> None:
        stored = stored_items(session)
        index = IdIndex("item", stored["item_id"].to_numpy(), stored["item_key"])
        self._table = ItemTable(source, options, index)
        self._notes = self._table.reader.notes
        self.source = Path(self._table.reader.name).name
        self._note_columns(has_stored=len(stored) > 0)
        ids, stored_rows = number_items(self._table.ids, index)
        self._ids = ids
        self._has_new_items = bool((stored_rows < 0).any())
        self._kept: list[str] = []  # what is stored and was not given again
        items = self._items(ids, stored.take(pa.array(stored_rows, mask=stored_rows < 0)))
        self._rows: dict[DataTable, pa.Table] = {"items": items.sort_by("item_id")}
        self._new_types: dict[str, AttributeType] = {}  # those that differ from the stored ones
        self._add_attributes(session, ids)
        self._add_embeddings(session, ids)
        self.tables = list(self._rows)
        self.retired = count_retired(stored, items)
        if self._kept:
            self._notes.append(f"Kept as stored, as the table lacks them: {', '.join(self._kept)}")

    def rows(self, table: DataTable) -> Relation:
        return Relation("FROM given", {"given": self._rows[table]})

    def readings(self) -> list[Reading]:
        return [self._table.reader.reading]

    def is_stored(self, session: Session, table: DataTable) -> bool:
        return not (table == "item_attributes" and self._new_types) and super().is_stored(session, table)

    def changes(self, session: Session, update: bool) -> list[DataTable]:
        """An update that only gives a type or a separator is a change too, as rules depend on whether one was given."""
        changed = super().changes(session, update)
        if update and {"items", "item_attributes"}.isdisjoint(changed) and self._has_new_declarations(session):
            changed.append("item_attributes" if "item_attributes" in self._rows else "items")
        return changed

    def store(self, session: Session, changed: list[DataTable]) -> None:
        super().store(session, changed)
        attributes.set_types(session, self._new_types)
        attributes.set_formats(session, self._table.formats)

    def changes_any(self, session: Session, columns: Collection[str]) -> bool:
        """Whether storing it would add an item, or change one of these columns or attributes of one."""
        if self._has_new_items:
            return True
        changes = [upserts.description_changes(session, self._rows["items"])]
        if (
            "embedding" in columns
            and "item_embeddings" in self._rows
            and not self.is_stored(session, "item_embeddings")
        ):
            return True
        for name in self._table.attributes.keys() & columns:
            cells = pa.table({"item_id": self._ids, "name": pa.repeat(name, len(self._ids))})
            values = attribute_rows(name, self._ids, self._table.attributes[name])
            changes.append(upserts.attribute_changes(session, cells, values))
        return any(name in columns for table in changes for name in pc.unique(table["name"]).to_pylist())

    def _has_new_declarations(self, session: Session) -> bool:
        stored = attributes.formats(session)
        return any(
            column_format.to_declarations() != stored.get(name, ColumnFormat()).to_declarations()
            for name, column_format in self._table.formats.items()
        )

    def _note_columns(self, has_stored: bool) -> None:
        table = self._table
        empty = [table.reader.heading(name) for name, cells in table.described.items() if not _has_values(cells)]
        empty += [name for name, column in table.attributes.items() if len(column.rows) == 0]
        if empty and has_stored:
            self._notes.append(f"Empty throughout, in place of any stored values: {', '.join(map(repr, empty))}")
        if table.reader.found_separators:
            self._notes.append("To split labels otherwise, or with '' not at all, pass separator= (--separator)")

    def _items(self, ids: pa.Array, before: pa.Table) -> pa.Table:
        """`before` has each item's stored row, or nulls for a new item."""
        lacking = [name for name in DESCRIPTIONS if name not in self._table.described]
        self._kept += [name for name in lacking if _has_values(before[name])]
        items = item_rows(self._table, ids, before)
        check_genre_count(items["genres"])
        return items

    def _add_attributes(self, session: Session, ids: pa.Array) -> None:
        given = self._table.attributes
        kept = loads.attributes_outside(session, pa.table({"item_id": ids}), list(given))
        kept_names = pc.unique(kept["name"].filter(pc.is_in(kept["item_id"], ids)))
        self._kept += [repr(name) for name in sorted(kept_names.to_pylist())]
        stored_types = attributes.attribute_types(session)
        parts = [kept.filter(pc.invert(pc.is_in(kept["name"], pa.array(given, pa.string()))))]
        for name, column in given.items():
            parts.append(attribute_rows(name, ids, column))
            of_retired = kept.filter(pc.equal(kept["name"], name))
            stored_type = stored_types.get(name)
            if len(column.rows) == 0:  # an empty column shows no type
                parts.append(of_retired)
                continue
            new_type = column.type
            if len(of_retired):
                retired = self._retyped(name, of_retired, column.type)
                parts.append(attribute_values(name, pa.array(retired.rows), retired.texts))
                new_type = AttributeType(
                    common_type(new_type.values, retired.type.values), new_type.is_list or retired.type.is_list
                )
            if new_type != stored_type:
                self._new_types[name] = new_type
                if stored_type is not None:
                    self._notes.append(note_on_new_type(name, stored_type, new_type))
        rows = pa.concat_tables(parts)
        if given and (len(rows) or loads.count_rows(session, "item_attributes")):
            self._rows["item_attributes"] = rows

    def _retyped(self, name: str, rows: pa.Table, new_type: AttributeType) -> AttributeColumn:
        """The values of the items that this edition lacks, in the attribute's new type. Its `rows` are their ids."""
        rows = rows.sort_by("item_id")
        item_ids = rows["item_id"].to_numpy()
        texts = rows["value"].combine_chunks()
        try:
            expected = replace(self._table.formats[name], decimal_mark=".")
            return of_texts(item_ids, texts, False, expected, new_type.values)
        except UnfitCell as unfit:
            self._notes.append(
                f"Retired items lose their values of {name!r}, whose type is now {new_type}: {unfit.problem}"
            )
            return AttributeColumn(new_type, item_ids[:0], texts[:0], ColumnFormat())

    def _add_embeddings(self, session: Session, ids: pa.Array) -> None:
        rows = embedding_rows(self._table, ids)
        if len(rows) == 0:
            kept_ids = loads.embedded_items(session)
        else:
            kept = self._embeddings_to_keep(session, rows)
            kept_ids = kept["item_id"]
            self._rows["item_embeddings"] = pa.concat_tables([rows, kept.cast(rows.schema)])
        kept_count = pc.is_in(ids, kept_ids).true_count
        if kept_count:
            self._kept.append(f"the embeddings of {checks.counted(kept_count, 'item')}")
        lacking = len(ids) - len(rows) - kept_count
        if lacking and (len(rows) or len(kept_ids)):
            self._notes.append(note_on_lacking_embeddings(lacking))

    def _embeddings_to_keep(self, session: Session, new: pa.Table) -> pa.Table:
        """Those of the items that have no new one, unless the new ones have another size."""
        stored = loads.embeddings_outside(session, new.select(["item_id"]))
        dimensions = len(new["vector"][0])
        if len(stored) == 0 or len(stored["vector"][0]) == dimensions:
            return stored
        self._notes.append(
            f"The new embeddings have {dimensions} dimensions, so the stored ones of "
            f"{checks.counted(len(stored), 'other item')}, which have {len(stored['vector'][0])}, were removed"
        )
        return stored.slice(0, 0)


def _has_values(column: pa.Array | pa.ChunkedArray) -> bool:
    values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return values.null_count < len(values)
