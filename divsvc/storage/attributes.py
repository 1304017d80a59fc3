"""The items' attributes with their types, and how the catalogue's columns were written."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from divsvc.storage.items import have_text_ids
from divsvc.storage.session import Session
from divsvc.values.ambiguity import BUILT_IN, Declarations
from divsvc.values.attribute_types import AttributeType, typed_column
from divsvc.values.numbers import DecimalMark

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ColumnFormat:
    """What a whole column showed of how it is written, and a few rows of it may not."""

    separator: str | None = None  # between labels, besides `|`
    is_separator_given: bool = False  # by the user, and not found
    decimal_mark: DecimalMark | None = None
    is_day_first: bool | None = None
    is_type_given: bool = False  # by the user, and not inferred
    unit: str | None = None  # that its numbers were written with, such as USD

    def to_declarations(self, is_list: bool = False) -> Declarations:
        return Declarations(self.is_type_given, self.is_separator_given, is_list)


Formats = Mapping[str | None, ColumnFormat]  # by attribute, and under None for the genres


def attribute_types(session: Session) -> dict[str, AttributeType]:
    """By name, in order of name."""
    rows = session.rows("SELECT name, type, is_list FROM attribute_types ORDER BY name")
    return {name: AttributeType(values, is_list) for name, values, is_list in rows}


def typed_items(session: Session, names: Iterable[str]) -> "pa.Table":
    """Every item, retired ones too, in order of the stored item_id.

    The columns are item_id (the team's own), title, year, genres, and each of `names` that is an attribute. An
    attribute that is itself named title, year or genres takes that column's place.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    items = session.arrow("SELECT item_id, item_key, title, year, genres FROM items ORDER BY item_id")
    columns = {
        "item_id": items["item_key" if have_text_ids(session) else "item_id"],
        "title": items["title"],
        "year": items["year"],
        "genres": items["genres"].cast(pa.list_(pa.string())),
    }
    types = attribute_types(session)
    for name in names:
        if name in types and name != "item_id":
            pairs = session.arrow("SELECT item_id, value FROM item_attributes WHERE name = ?", [name])
            rows = pc.index_in(pairs["item_id"], items["item_id"]).to_numpy()
            columns[name] = typed_column(len(items), rows, pairs["value"].combine_chunks(), types[name])
    return pa.table(columns)


def set_types(session: Session, types: Mapping[str, AttributeType]) -> None:
    for name, attribute_type in types.items():
        session.run("DELETE FROM attribute_types WHERE name = ?", [name])
        session.add("attribute_types", name=name, type=attribute_type.values, is_list=attribute_type.is_list)


def formats(session: Session) -> Formats:
    records = session.records("FROM column_formats")
    return {record.pop("attribute"): ColumnFormat(**record) for record in records}


def read_declarations(session: Session, attribute: str | None) -> Declarations:
    """Of an attribute, or for None of the genres."""
    column_format = formats(session).get(attribute, ColumnFormat())
    if attribute is None:
        return column_format.to_declarations()
    attribute_type = attribute_types(session).get(attribute)
    return BUILT_IN if attribute_type is None else column_format.to_declarations(attribute_type.is_list)


def set_formats(session: Session, new: Formats) -> None:
    stored = formats(session)
    for attribute, column_format in new.items():
        if column_format != stored.get(attribute, ColumnFormat()):
            session.run("DELETE FROM column_formats WHERE attribute IS NOT DISTINCT FROM ?", [attribute])
            session.add("column_formats", attribute=attribute, **asdict(column_format))


def labels_in_use(session: Session, attribute: str | None) -> "pa.Array":
    """The distinct values of an attribute, or for None the genres."""
    if attribute is None:
        labels = session.arrow("SELECT DISTINCT unnest(genres) AS value FROM items")
    else:
        labels = session.arrow("SELECT DISTINCT value FROM item_attributes WHERE name = ?", [attribute])
    return labels["value"].combine_chunks()
