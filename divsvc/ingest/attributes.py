"""One column of a table of items as an attribute: its values, their type, and what the user should know of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.ingest.cells import NO_TEXT, BadCell, is_list, is_text
from divsvc.ingest.converters.attribute_values import Values, from_text, from_typed, has_value_type
from divsvc.ingest.converters.labels import WHITESPACE, label_lists
from divsvc.storage.attributes import ColumnFormat
from divsvc.values.attribute_types import AttributeType, ValueType, widest
from divsvc.values.labels import NO_LABEL, KnownLabels

MOST_LOOKALIKES = 3


@dataclass(frozen=True)
class AttributeColumn:
    """Row `rows[i]` of the table has the value `texts[i]`. Rows rise, and no pair is there twice."""

    type: AttributeType
    rows: np.ndarray
    texts: pa.Array
    format: ColumnFormat
    why_text: str | None = None  # for a column that looks as if it had another type


class UnfitCell(Exception):
    """A row's value is not of the type that its column must have."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


def given_separator(column_format: ColumnFormat) -> str | None:
    return column_format.separator if column_format.is_separator_given else None


def read_attribute(
    cells: pa.Array,
    expected: ColumnFormat,
    value_type: ValueType | None = None,
    known: Callable[[], KnownLabels] | None = None,
) -> AttributeColumn:
    """Raises `UnfitCell` if a `value_type` is asked for and a cell doesn't have it; otherwise the column is text."""
    flat = cells.flatten() if is_list(cells) else cells
    if has_value_type(flat.type):
        rows = pc.list_parent_indices(cells).to_numpy() if is_list(cells) else np.arange(len(cells))
        values = from_typed(flat)
        declared = ColumnFormat(is_type_given=expected.is_type_given)
        if value_type is not None and widest(value_type) != widest(values.type):
            return of_texts(rows, values.texts, is_list(cells), replace(declared, decimal_mark="."), value_type)
        return _column(rows, values, is_list(cells), declared)
    if is_text(cells) and not (expected.separator and pc.match_substring(cells, expected.separator).true_count):
        single = _single_values(cells, expected, value_type)
        if single is not None:
            return single
    labels = label_lists(cells, given_separator(expected), False, known)
    rows = pc.list_parent_indices(labels.rows).to_numpy()
    if labels.found_separator:
        expected = replace(expected, separator=labels.found_separator)
    return of_texts(rows, labels.rows.flatten(), labels.has_lists, expected, value_type)


def of_texts(
    rows: np.ndarray, texts: pa.Array, has_lists: bool, expected: ColumnFormat, value_type: ValueType | None = None
) -> AttributeColumn:
    """From single values that are text so far. Row `rows[i]` has `texts[i]`."""
    why_text = None
    try:
        values = from_text(texts, expected, value_type)
    except BadCell as unfit:
        why_text = f"{texts[unfit.row].as_py()!r:.60} {unfit.problem}"
        if value_type is not None:
            raise UnfitCell(int(rows[unfit.row]), why_text) from None
        values = None
    return replace(_column(rows, values or Values("text", texts), has_lists, expected), why_text=why_text)


def _single_values(cells: pa.Array, expected: ColumnFormat, value_type: ValueType | None) -> AttributeColumn | None:
    """The column, if each cell is one number, time or boolean. The comma of `1,5` then separates nothing."""
    trimmed = pc.utf8_trim(cells, WHITESPACE)
    filled = pc.if_else(pc.is_in(trimmed, pa.array(list(NO_LABEL))), NO_TEXT, trimmed)
    try:
        values = from_text(filled, expected, value_type)
    except BadCell:
        return None
    return None if values is None else _column(np.arange(len(cells)), values, False, expected)


def _column(rows: np.ndarray, values: Values, has_lists: bool, expected: ColumnFormat) -> AttributeColumn:
    pairs = pa.table({"row": rows, "text": values.texts}).drop_null()
    has_several = bool((np.diff(pairs["row"].to_numpy()) == 0).any())
    if has_several:  # 1.5 and 1.50 are now one value
        pairs = pairs.group_by(["row", "text"], use_threads=False).aggregate([]).sort_by("row")
    shown = replace(expected, decimal_mark=values.decimal_mark, is_day_first=values.is_day_first, unit=values.unit)
    attribute_type = AttributeType(values.type, has_lists or has_several)
    return AttributeColumn(attribute_type, pairs["row"].to_numpy(), pairs["text"].combine_chunks(), shown)


def note_on_lookalikes(heading: str, labels: pa.Array, stored: pa.Array | None = None) -> list[str]:
    """Points out labels that differ only in case or spacing, from each other or from `stored` ones."""
    given = pc.unique(labels)
    distinct = given if stored is None else pc.unique(pa.concat_arrays([given, stored]))
    folded = _folded(distinct)
    counts = pc.value_counts(folded)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated) and stored is not None:
        repeated = repeated.filter(pc.is_in(repeated, _folded(given)))
    if len(repeated) == 0:
        return []
    groups = [sorted(distinct.filter(pc.equal(folded, form)).to_pylist()) for form in repeated.sort()[:MOST_LOOKALIKES]]
    shown = "; ".join(" and ".join(f"{label!r:.60}" for label in group[:MOST_LOOKALIKES]) for group in groups)
    more = "; ..." if len(repeated) > MOST_LOOKALIKES else ""
    return [
        f"{heading!r} has {checks.counted(len(repeated), 'value')} in spellings that differ only in case or spacing, "
        f"which conditions, and caps on values with digits, keep apart: {shown}{more}"
    ]


def _folded(labels: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.replace_substring(pc.utf8_lower(labels), " ", ""), "\xa0", "")
