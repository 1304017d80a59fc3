"""Columns of users' and items' ids."""

from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.cells import (
    NO_TEXT,
    BadCell,
    Converter,
    Origin,
    TextIds,
    each_distinct,
    is_text,
    plain_integers,
    refuse,
    unread,
)
from divsvc.ingest.columns import Column
from divsvc.values.ids import LARGEST_EXACT_FLOAT, LARGEST_INTEGER, read_integer

NO_SUCH_ID = -LARGEST_INTEGER - 1  # stands for a text id where ids are integers; it is no id itself
LARGEST_EXACT_FLOAT32 = 2**24
UUID_BYTES = pa.binary(16)
_NO_ID = ["", "NULL", "null", "NaN", "nan", "NA", "N/A", "<NA>", "#N/A", "None", r"\N"]  # among integers
_LIST_HINT = "give a row for each id, or parallel lists of ids and scores in a frame, Parquet or JSON"


class IntegerIds(Converter):
    """For the kinds "integer" and "id". With `allow_text`, a text id becomes `NO_SUCH_ID` and is no error."""

    def __init__(self, column: Column, origin: Origin, allow_text: bool = False) -> None:
        super().__init__(column, origin)
        self.allow_text = allow_text

    def quick(self, cells: pa.Array) -> pa.Array | None:
        return plain_integers(cells)

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = _as_text_or_integers(cells)
        is_open = self.column.kind == "id"
        if not is_text(cells):
            if cells.type != pa.uint64() or (pc.max(cells).as_py() or 0) <= LARGEST_INTEGER:
                return cells.cast(pa.int64())
            cells = cells.cast(pa.string())
        if is_open and self.origin.separator is None:
            raise TextIds  # a typed table says so itself
        values = plain_integers(cells)
        if values is not None:
            return values
        values = each_distinct(cells, read_integer, pa.int64())
        is_key = unread(cells, values)
        if is_key.true_count == 0:
            return values
        is_marker = pc.is_in(cells, pa.array(_NO_ID))
        if not is_open or is_marker.true_count == is_key.true_count < len(cells):
            if not self.column.blanks:
                refuse(is_marker, "is missing")
            is_key = pc.and_not(is_key, is_marker)
            if is_key.true_count == 0:
                return values
        _refuse_damaged(cells, is_key)
        if is_open:
            raise TextIds
        refuse(pc.match_substring_regex(cells, r"^\[.*,.*\]$"), f"is a list saved as text; {_LIST_HINT}")
        if self.allow_text:
            return pc.if_else(is_key, NO_SUCH_ID, values)
        integers_only = f"and the {self.column.name.removesuffix('_id')} ids here are integers"
        refuse(pc.match_substring_regex(cells, r"^0\d+$"), f"is a text id, as it has a leading zero, {integers_only}")
        raise BadCell(pc.index(is_key, True).as_py(), f"is not a whole number, {integers_only}")


class TextKeys(Converter):
    """For the kind "key". An integer is the text id with its digits."""

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = _as_text_or_integers(cells)
        if not is_text(cells):
            return cells.cast(pa.string())
        is_missing = pc.equal(cells, "") if self.origin.separator is None else pc.is_in(cells, pa.array(["", r"\N"]))
        if is_missing.true_count:
            cells = pc.if_else(is_missing, NO_TEXT, cells)
        if self.origin.separator is None:
            return cells
        if pc.any(pc.starts_with(cells, "'")).as_py():
            return pc.replace_substring_regex(cells, "^'([-+=@])", r"\1")  # the guard that CSV export adds
        return cells


def whole_numbers(cells: pa.Array) -> pa.Array:
    """Floats or decimals as integers, and NaN as nothing."""
    if pa.types.is_decimal(cells.type):
        values = each_distinct(cells, read_integer, pa.int64())
        refuse(unread(cells, values), "is not a whole number of up to 18 digits")
        return values
    largest = LARGEST_EXACT_FLOAT if cells.type == pa.float64() else LARGEST_EXACT_FLOAT32
    cells = cells.cast(pa.float64())
    cells = pc.if_else(pc.is_nan(cells), None, cells)
    refuse(pc.not_equal(cells, pc.floor(cells)), "is not a whole number")
    refuse(pc.greater(pc.abs(cells), float(largest)), "is too large to have kept its digits as a float")
    return cells.cast(pa.int64())


def _as_text_or_integers(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if is_text(cells) or pa.types.is_integer(kind):
        return cells
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return whole_numbers(cells)
    if isinstance(kind, pa.UuidType) or kind == UUID_BYTES:
        return each_distinct(cells.cast(UUID_BYTES), lambda value: str(UUID(bytes=value)), pa.string())
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        text = each_distinct(cells, _decoded, pa.string())
        refuse(unread(cells, text), "is not text in UTF-8; give such ids as hex")
        return text
    hint = f"; {_LIST_HINT}" if pa.types.is_nested(kind) else ""
    refuse(cells.is_valid(), f"is of type {kind}, and an id is a whole number or text{hint}")
    return pa.nulls(len(cells), pa.int64())


def _decoded(value: bytes) -> str | None:
    """None for bytes that aren't text. With their odd bytes replaced, different ids would become one."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def _refuse_damaged(cells: pa.Array, is_key: pa.Array) -> None:
    """Text that a spreadsheet made out of integers must not pass for text ids."""
    refuse(pc.match_substring_regex(cells, r"^\d[.,]\d+[eE]\+\d\d$"), "lost its digits in a spreadsheet")
    refuse(
        pc.match_substring_regex(cells, r"^[1-9]\d{0,2}[.,]000$"),
        "is ambiguous: the mark may be for decimals or for thousands; save ids as plain digits",
    )
    if is_key.true_count == 1:
        is_total = pc.match_substring_regex(cells, "^(grand )?totals?:?$", ignore_case=True)
        refuse(is_total, "looks like a row of totals; remove it")
