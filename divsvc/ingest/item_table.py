"""A team's table of items, read and checked, for a load, an upsert or a call without a database."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks, limits
from divsvc.errors import DataError, OptionError
from divsvc.ingest import movies
from divsvc.ingest.attributes import AttributeColumn, UnfitCell, given_separator, note_on_lookalikes, read_attribute
from divsvc.ingest.columns import ITEM_COLUMNS, Column, places_of, plain
from divsvc.ingest.converters.labels import label_lists
from divsvc.ingest.embeddings import from_column, from_matrix
from divsvc.ingest.reader import ATTRIBUTE, TableReader
from divsvc.ingest.typed import IN_MEMORY
from divsvc.ingest.variants import Variants
from divsvc.storage.attributes import ColumnFormat, Formats
from divsvc.values.attribute_types import VALUE_TYPES, AttributeType, ValueType, widest
from divsvc.values.id_index import IdIndex
from divsvc.values.labels import KnownLabels

LAST_YEAR = 9999
_TOTALS = ("total", "totals", "grandtotal", "sum")
_TO_CHANGE_A_TYPE = "; to change a stored type, load the whole catalogue with update=True (--update)"


@dataclass(frozen=True)
class ItemOptions:
    """The user's options, not checked yet."""

    columns: object = ...  # left out where a call has no such option
    embeddings: object = None
    separator: object = None
    types: object = None


@dataclass(frozen=True)
class Precedent:
    """How a stored catalogue was read, for a table that holds only some more of its rows."""

    types: Mapping[str, AttributeType] = field(default_factory=dict)
    formats: Formats = field(default_factory=dict)
    has_years_in_titles: bool | None = None
    labels: Callable[[str | None], pa.Array] | None = None  # of an attribute, or for None the genres


class ItemTable:
    """Columns that have no other meaning become attributes.

    Attributes:
        reader: Its reader, with the account of what was read.
        ids: The items' own ids, in the table's order. An item's variant rows are merged.
        described: Those of title, year and genres that it has.
        attributes: By name.
        embeddings: None if it has none.
        formats: What its columns showed of how they are written.
    """

    def __init__(
        self, source: object, options: ItemOptions, stored: IdIndex | None = None, precedent: Precedent | None = None
    ) -> None:
        self._precedent = precedent or Precedent()
        self.reader = _open(source, options, self._precedent.types)
        self._separators = _check_separators(self.reader, options.separator)
        names = [name.removeprefix(ATTRIBUTE) for name in self.reader.columns if name.startswith(ATTRIBUTE)]
        self._asked_types = check_types(names, options.types, self._precedent.types)
        cells = self.reader.with_ids("item_id", stored.kind if stored else "id", self.reader.read_cells)
        if len(cells) == 0 and precedent is None:
            raise DataError(f"{self.reader.name} has no items")
        _check_years(self.reader, cells)
        _refuse_totals(self.reader, cells)
        if "title" in self.reader:
            cells = cells.set_column(cells.column_names.index("title"), "title", _nullify_blanks(cells["title"]))
        self.ids = cells["item_id"].combine_chunks()
        variants = None
        if len(pc.unique(self.ids)) < len(cells):
            variants = Variants(self.reader, self.ids, cells["title"] if "title" in self.reader else None)
            self.ids = variants.ids
            self.reader.merged = len(cells) - len(self.ids)
        self.formats: dict[str | None, ColumnFormat] = {}
        self.described = self._descriptions(cells)
        if variants is not None:
            self.described = {name: variants.merge_values(name, column) for name, column in self.described.items()}
        self.attributes = self._attributes({name: cells[ATTRIBUTE + name].combine_chunks() for name in names}, variants)
        self.embeddings: pa.Array | pa.ChunkedArray | None = None
        if options.embeddings is not None:
            self.embeddings = from_matrix(self.reader, options.embeddings, self.ids)
        elif "embedding" in self.reader and len(cells):
            self.embeddings = from_column(self.reader, cells["embedding"])
            if variants is not None:
                self.embeddings = variants.merge_values("embedding", self.embeddings)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_years_from_titles(self) -> bool:
        return "year" in self.described and "year" not in self.reader

    def _descriptions(self, cells: pa.Table) -> dict[str, pa.Array | pa.ChunkedArray]:
        reader = self.reader
        is_movielens = plain(reader.heading("item_id")) == "movieid"
        columns = {name: cells[name] for name in ("title", "year") if name in reader}
        if "title" in reader and "year" not in reader and "year" not in reader.mapping:
            years = movies.years_of(cells["title"])
            dated = len(years) - years.null_count
            has_years = self._precedent.has_years_in_titles
            if has_years is None:
                has_years = 2 * dated > len(self.ids)
            if dated and (is_movielens or has_years):
                columns["year"] = years
                reader.notes.append(f"The year of {checks.counted(dated, 'item')} was read from the title")
        if "genres" in reader:
            genres = pa.chunked_array([self._genres(cells["genres"])])
            columns["genres"] = movies.with_current_names(genres) if is_movielens else genres
        return columns

    def _genres(self, cells: pa.ChunkedArray) -> pa.Array:
        expected = self._expected_format(None)
        labels = label_lists(cells, given_separator(expected), True, self._known_labels(None))
        self._record(None, replace(expected, separator=labels.found_separator or expected.separator))
        self._note_lookalikes(None, labels.rows.flatten())
        return labels.rows

    def _attributes(self, cells: Mapping[str, pa.Array], variants: Variants | None) -> dict[str, AttributeColumn]:
        # A semicolon between a file's fields, or a decimal comma in one column, casts doubt on `1.250` in all.
        has_commas = self.reader.source.separator == ";"
        columns = {name: self._attribute(name, cells[name], has_commas) for name in cells}
        if not has_commas and any(column.format.decimal_mark == "," for column in columns.values()):
            for name, column in columns.items():
                if column.format.decimal_mark is None and (column.type.values != "text" or column.why_text):
                    columns[name] = self._attribute(name, cells[name], True)
        if variants is not None:
            # A condition such as `price > 100` depends on the stored attribute having one value for each item.
            stored = self._precedent.types
            single_valued = {name for name in stored if stored[name].values != "text" and not stored[name].is_list}
            columns = dict(variants.merge_attributes(columns, single_valued))
        for name, column in columns.items():
            self._record(name, column.format)
            if column.why_text:
                self.reader.notes.append(f"{name!r} is text, as {column.why_text}")
            if column.type.values == "text":
                self._note_lookalikes(name, column.texts)
        typed = [f"{name!r} {column.type}" for name, column in columns.items() if column.type != AttributeType("text")]
        if typed:
            self.reader.notes.append(f"Types: {', '.join(typed)}")
        return columns

    def _attribute(self, name: str, cells: pa.Array, has_commas: bool) -> AttributeColumn:
        expected = self._expected_format(name)
        if has_commas:  # if the catalogue had points, neither mark can be assumed
            expected = replace(expected, decimal_mark=None if expected.decimal_mark == "." else ",")
        if name in self._asked_types:
            expected = replace(expected, is_type_given=True)
        stored_type = self._precedent.types.get(name)
        value_type = stored_type.values if stored_type else self._asked_types.get(name)
        try:
            return read_attribute(cells, expected, value_type, self._known_labels(name))
        except UnfitCell as unfit:
            problem = f"{name} {unfit.problem}, and the attribute's type is {value_type}"
            remedy = _TO_CHANGE_A_TYPE if stored_type else ""
            raise self.reader.fault([unfit.row], problem + remedy) from None

    def _expected_format(self, attribute: str | None) -> ColumnFormat:
        expected = self._precedent.formats.get(attribute, ColumnFormat())
        separator = self._separators.get(_reader_name(attribute))
        return expected if separator is None else replace(expected, separator=separator, is_separator_given=True)

    def _known_labels(self, attribute: str | None) -> Callable[[], KnownLabels] | None:
        labels = self._precedent.labels
        stored_type = AttributeType("text", is_list=True) if attribute is None else self._precedent.types.get(attribute)
        if labels is None or stored_type is None:
            return None
        separator = self._expected_format(attribute).separator
        return lambda: KnownLabels(frozenset(labels(attribute).to_pylist()), separator, stored_type.is_list)

    def _record(self, attribute: str | None, column_format: ColumnFormat) -> None:
        self.formats[attribute] = column_format
        if column_format.separator and not column_format.is_separator_given:
            self.reader.found_separators[_reader_name(attribute)] = column_format.separator
        if column_format.unit:
            self.reader.notes.append(f"{attribute!r} is in {column_format.unit!r}")
        if column_format.decimal_mark == ",":
            self.reader.notes.append(f"{attribute!r} has decimal commas")

    def _note_lookalikes(self, attribute: str | None, labels: pa.Array) -> None:
        stored = self._precedent.labels(attribute) if len(labels) and self._precedent.labels else None
        self.reader.notes += note_on_lookalikes(self.reader.heading(_reader_name(attribute)), labels, stored)


def check_genre_count(genres: pa.Array | pa.ChunkedArray) -> None:
    checks.within("the number of genres", len(pc.unique(pc.list_flatten(genres))), limits.LABELS)


def _reader_name(attribute: str | None) -> str:
    return "genres" if attribute is None else ATTRIBUTE + attribute


def _open(source: object, options: ItemOptions, stored_attributes: Collection[str]) -> TableReader:
    reader = TableReader(source, ITEM_COLUMNS, options.columns)
    attributes = reader.others()
    for name, column in list(reader.columns.items()):
        if column.is_id or name in reader.mapping:
            continue
        heading = reader.heading(name)
        if places_of([heading], column.hints):  # too weak a reason to take a column away from rules
            attributes[heading] = reader.places[name]
        elif _stored_name(heading, stored_attributes) in stored_attributes:  # as `category` is beside `genres`
            attributes[heading] = reader.places[name]
            reader.leave_out(name)
    for heading, place in attributes.items():
        name = _stored_name(heading, [name for name in stored_attributes if name not in attributes])
        reader.include(Column(ATTRIBUTE + name, "labels", blanks=True), place)
    if options.embeddings is not None:
        reader.leave_out("embedding")
    return reader


def _stored_name(heading: str, stored_attributes: Collection[str]) -> str:
    """The stored attribute that a heading names, in whatever case; or else the heading."""
    return next((name for name in stored_attributes if name.casefold() == heading.casefold()), heading)


def _nullify_blanks(titles: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(titles), ""), None, titles)


def _check_years(reader: TableReader, cells: pa.Table) -> None:
    if "year" in reader:
        row = pc.index(pc.greater(pc.abs(cells["year"]), LAST_YEAR), True).as_py()
        if row >= 0:
            raise reader.fault([row], f"{cells['year'][row]} is not a year")


def _refuse_totals(reader: TableReader, cells: pa.Table) -> None:
    """Among text ids, the sums under a spreadsheet's columns would pass for one more item."""
    if len(cells) < 2 or reader.name == IN_MEMORY:
        return
    last = cells.slice(len(cells) - 1).to_pylist()[0]
    if plain(str(last["item_id"])) in _TOTALS and not last.get("title") and not last.get("genres"):
        problem = f"{last['item_id']!r} looks like a row of totals; remove it, or if it is an item move it up"
        raise reader.fault([len(cells) - 1], problem)


def _check_separators(reader: TableReader, separator: object) -> dict[str, str]:
    """By the reader's name for each column of labels."""
    names = [name for name, column in reader.columns.items() if column.kind == "labels"]
    if separator is None:
        return {}
    if isinstance(separator, str):
        return dict.fromkeys(names, separator)
    if not isinstance(separator, Mapping) or not all(isinstance(mark, str) for mark in separator.values()):
        raise OptionError(f"separator must be text, or a mapping such as {{'genres': ','}}, not {separator!r}")
    name_of = {reader.heading(name): name for name in reversed(names)}
    if "genres" in names:
        name_of.setdefault("genres", "genres")
    return {name_of[checks.choice("column in separator:", key, name_of)]: mark for key, mark in separator.items()}


def check_types(attributes: list[str], types: object, stored: Mapping[str, AttributeType]) -> dict[str, ValueType]:
    if not isinstance(types, Mapping | None):
        raise OptionError(f"types must be a mapping such as {{'version': 'text'}}, not {types!r}")
    for name, value_type in (types or {}).items():
        checks.choice("attribute in types:", name, attributes)
        checks.choice("type", value_type, VALUE_TYPES)
        if name in stored and widest(stored[name].values) != widest(value_type):
            raise OptionError(f"the type of {name!r} is {stored[name]}{_TO_CHANGE_A_TYPE}")
    return dict(types or {})
