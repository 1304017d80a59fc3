"""Columns of numbers."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.ingest.cells import (
    NO_TEXT,
    Converter,
    Origin,
    characters_of,
    each_distinct,
    is_text,
    plain_integers,
    refuse,
    unread,
    without_markers,
)
from divsvc.ingest.columns import Column
from divsvc.ingest.converters.ids import whole_numbers
from divsvc.values.ids import read_integer
from divsvc.values.numbers import DecimalMark, decimal_mark_of, is_ambiguous, read_number
from divsvc.values.scores import widened

_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}


class Numbers(Converter):
    """For the kinds "number" and "score". A column has one decimal mark, which is remembered once it shows."""

    def __init__(self, column: Column, origin: Origin) -> None:
        super().__init__(column, origin)
        self.mark: DecimalMark | None = None

    def quick(self, cells: pa.Array) -> pa.Array | None:
        values = None if cells.null_count else self._plain_numbers(cells)
        return values if values is not None and np.isfinite(values.to_numpy()).all() else None

    def convert(self, cells: pa.Array) -> pa.Array:
        if is_text(cells):
            values = self._from_text(without_markers(cells))
        elif self.column.kind == "score" and cells.type == pa.float16():
            values = pa.array(widened(cells.to_numpy(zero_copy_only=False)))
        else:
            values = cells.cast(pa.float64(), safe=False)
        if self.column.kind == "score":
            return values
        if self.column.blanks:
            values = without_markers(values)
        refuse(pc.invert(pc.is_finite(values)), "is not a finite number")
        return values

    def notes(self) -> list[str]:
        return ["has decimal commas"] if self.mark == "," else []

    def _plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        """By Arrow's cast, if no cell has a mark for thousands or another oddity."""
        has_point = self.mark != "." and bool((characters_of(cells) == ord(".")).any())
        if self.mark == ",":
            if has_point:
                return None
            cells = pc.replace_substring(cells, ",", ".")
        try:
            values = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        if has_point:
            self.mark = "."
        return values

    def _from_text(self, cells: pa.Array) -> pa.Array:
        if self.mark is None and pc.any(pc.match_substring(cells, ",")).as_py():
            self.mark = self._find_mark(cells)
        values = self._plain_numbers(cells)
        if values is not None:
            return values
        if self.mark is None:
            self.mark = _first_mark([cells])
        mark = self.mark or "."
        values = each_distinct(cells, lambda text: read_number(text, mark), pa.float64())
        bad = unread(cells, values)
        if bad.true_count:
            other_way = each_distinct(cells, lambda text: read_number(text, _OTHER_MARK[mark]), pa.float64())
            refuse(
                pc.and_(bad, other_way.is_valid()),
                f"has {_OTHER_MARK[mark]!r} for decimals where others have {mark!r}; use one mark for all",
            )
            refuse(bad, "is not a number")
        return values

    def _find_mark(self, cells: pa.Array) -> DecimalMark | None:
        mark = _first_mark([cells]) or _first_mark(self.origin.whole_column())
        has_points = pc.any(pc.match_substring(cells, ".")).as_py()
        if mark is None and self.origin.separator == ";" and not has_points:
            return ","  # which is why spreadsheets save with semicolons
        if mark is None:
            refuse(
                each_distinct(cells, lambda text: "," in text and is_ambiguous(text), pa.bool_()),
                "is ambiguous: the comma may be for decimals or for thousands, and no other cell shows which. "
                "Save the column with a decimal point and no mark for thousands",
            )
        return mark


def _first_mark(batches: Iterable[pa.Array]) -> DecimalMark | None:
    for cells in batches:
        if is_text(cells):
            for text in pc.unique(cells.drop_null()):
                mark = decimal_mark_of(text.as_py())
                if mark is not None:
                    return mark
    return None


class Integers(Converter):
    """For whole numbers that aren't users' or items' ids, so that a leading zero means nothing."""

    def __init__(self, column: Column, origin: Origin) -> None:
        super().__init__(column, origin)
        self.words = 0

    def quick(self, cells: pa.Array) -> pa.Array | None:
        return plain_integers(cells)

    def convert(self, cells: pa.Array) -> pa.Array:
        if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
            return whole_numbers(cells)
        if pa.types.is_integer(cells.type):
            return cells
        cells = without_markers(cells.cast(pa.string()))
        if self.column.blanks and self.origin.is_guess:
            is_word = pc.invert(pc.match_substring_regex(cells, r"\d"))  # such as "unknown" for a year
            self.words += is_word.true_count
            cells = pc.if_else(is_word, NO_TEXT, cells)
        unpadded = pc.replace_substring_regex(cells, r"^0+(\d)", r"\1")
        values = each_distinct(unpadded, read_integer, pa.int64())
        refuse(unread(cells, values), "is not a whole number in plain digits")
        return values

    def notes(self) -> list[str]:
        return [f"has {checks.counted(self.words, 'cell')} with no number, taken as missing"] if self.words else []
