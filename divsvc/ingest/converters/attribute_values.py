"""The type of an attribute's values, decided for the whole column, and each value's one spelling.

The spelling is that of `label_of`, and casts to the type exactly. A type depends on the values alone, so that it is
the same from a frame and from a file: numbers that are all whole are integers, and times that are all midnight dates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.cells import NO_TEXT, BadCell, Origin, each_distinct, is_text, refuse, unread, without_markers
from divsvc.ingest.columns import TIME
from divsvc.ingest.converters.times import TIMESTAMP, Times
from divsvc.storage.attributes import ColumnFormat
from divsvc.values.attribute_types import ValueType, widest
from divsvc.values.dates import DateOrder
from divsvc.values.ids import LARGEST_EXACT_FLOAT, LARGEST_INTEGER
from divsvc.values.labels import label_of
from divsvc.values.numbers import (
    DECIMAL_MARKS,
    DecimalMark,
    decimal_mark_of,
    is_ambiguous,
    is_currency,
    read_number,
    split_unit,
)

SAMPLE_CELLS = 100
_NUMBER = r"^[-+\x{2212}\x{2013}]?([\d.,'\x{2019} \x{a0}\x{202f}\x{2009}]*\d[.,]?([eE][-+]?\d+)?|(?i:inf(inity)?))$"
# These would lose something as numbers: 007, a part number such as 12E3, a telephone number, a serial number.
_CODE = r"^[-+]?0\d|^\d+[eE]\d+$|^\+[\d ]{7,}$|^-?\d{20,}$"
_INTEGER = r"^-?\d+$"
_SMALL_NUMBER = r"^-?\d{1,7}([.,]\d*)?$"  # such as a year, which would pass for seconds since 1970
_CLOCK = r"([T ]\d{1,2}:\d\d(:\d\d(\.\d{1,9})?)? ?([-+]\d\d(:?\d\d)?|Z|UTC)?)?$"
_YEAR_FIRST = r"^([12]\d{3}|9999)[-/]\d{1,2}[-/]\d{1,2}" + _CLOCK
_YEAR_LAST = r"^\d{1,2}[-/.]\d{1,2}[-/.]([12]\d{3}|9999)" + _CLOCK
_WITH_MONTH_NAME = r"^(\d{1,2}[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d{1,2},? )\d{4}$"
_MULTIPLIERS = frozenset({"k", "K", "M", "B", "mn", "bn", "thousand", "million", "billion"})
_AMBIGUOUS_MARK = "is ambiguous: its mark may be for decimals or for thousands, and no other cell shows which"
_BOOLEAN = r"^(?i:true|false)$"


@dataclass(frozen=True)
class Values:
    """A column's values in their one spelling, with null for a missing one, and what it showed of its format."""

    type: ValueType
    texts: pa.Array
    decimal_mark: DecimalMark | None = None
    is_day_first: bool | None = None
    unit: str | None = None


def has_value_type(kind: pa.DataType) -> bool:
    """Whether Arrow holds these as numbers, booleans or times."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date, pa.types.is_timestamp)
    return any(test(kind) for test in tests) or pa.types.is_decimal(kind)


def from_typed(cells: pa.Array) -> Values:
    """For cells of which `has_value_type` holds."""
    kind = cells.type
    if pa.types.is_boolean(kind):
        return Values("boolean", cells.cast(pa.string()))
    if pa.types.is_temporal(kind):
        return _from_times(cells.cast(TIMESTAMP, safe=False))
    if kind == pa.float64():
        return _from_floats(cells)
    if kind == pa.float16():  # by its shortest spelling, as 0.1 would otherwise become 0.09997
        return _from_floats(pa.array(cells.to_numpy(zero_copy_only=False).astype(str).astype(float)))
    if kind == pa.float32():
        return _from_floats(cells.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_signed_integer(kind):
        return Values("integer", cells.cast(pa.string()))
    texts = each_distinct(cells, label_of, pa.string())
    try:
        return replace(_numbers(texts, ColumnFormat(decimal_mark=".")), decimal_mark=None)
    except BadCell:  # too many digits
        return Values("text", texts)


def from_text(cells: pa.Array, expected: ColumnFormat, value_type: ValueType | None = None) -> Values | None:
    """As `value_type`, or else as the type that most cells look like; None if that is text.

    `expected` settles what the cells leave open. Raises `BadCell` if a cell isn't of the type, or can be read two ways.
    """
    assert is_text(cells)
    value_type = value_type or _likely_type(cells)
    if value_type == "text":
        return None
    return _READERS[widest(value_type)](without_markers(cells), expected)


def _likely_type(cells: pa.Array) -> ValueType:
    filled = cells.drop_null()
    sample = without_markers(filled[:SAMPLE_CELLS]).drop_null()
    if len(sample) == 0:
        sample = without_markers(filled).drop_null()[:SAMPLE_CELLS]
    patterns: list[tuple[ValueType, str]] = [
        ("timestamp", _YEAR_FIRST),
        ("timestamp", _YEAR_LAST),
        ("timestamp", _WITH_MONTH_NAME),
        ("number", _NUMBER),
        ("boolean", _BOOLEAN),
    ]
    for value_type, pattern in patterns:
        if len(sample) and 2 * pc.match_substring_regex(sample, pattern).true_count >= len(sample):
            return value_type
    return "text"


def _booleans(cells: pa.Array, expected: ColumnFormat) -> Values:
    # A column is first taken for booleans only if most of its cells are true or false in so many words.
    lower = pc.ascii_lower(cells)
    is_true = pc.is_in(lower, pa.array(["true", "t", "yes", "y", "1"]))
    is_false = pc.is_in(lower, pa.array(["false", "f", "no", "n", "0"]))
    refuse(pc.and_(cells.is_valid(), pc.equal(is_true, is_false)), "is neither true nor false")
    return Values("boolean", pc.if_else(cells.is_valid(), is_true.cast(pa.string()), NO_TEXT))


def _read_quantities(cells: pa.Array, expected: ColumnFormat) -> Values:
    """Numbers. Only in a column whose type was given may they have a unit, or leading zeros."""
    if not expected.is_type_given:
        return _numbers(cells, expected)
    numbers = each_distinct(cells, lambda text: split_unit(text)[0], pa.string())
    units = each_distinct(cells, lambda text: split_unit(text)[1] or None, pa.string())
    unit = expected.unit or next((unit.as_py() for unit in units.drop_null()), None)
    if unit is not None:
        refuse(pc.not_equal(units, unit), f"is not in {unit!r}, as others are; convert all to one unit")
        if not _MULTIPLIERS.isdisjoint(unit.split()):
            refuse(units.is_valid(), "has a multiplier; write the number in full")
        if is_currency(unit):
            if _shown_mark(numbers.drop_null()) is None and expected.decimal_mark is None:
                refuse(each_distinct(numbers, is_ambiguous, pa.bool_()), _AMBIGUOUS_MARK)
        elif expected.unit is None:  # 0.2 beside 15% is on another scale
            is_bare = pc.and_(units.is_null(), pc.match_substring_regex(numbers, "^[^a-zA-Z]*[1-9]"))
            refuse(is_bare, f"is not in {unit!r}, as others are; convert all to one unit")
    unpadded = pc.replace_substring_regex(numbers, r"^([-+]?)0+(\d)", r"\1\2")
    return replace(_numbers(unpadded, expected), unit=unit)


def _numbers(cells: pa.Array, expected: ColumnFormat) -> Values:
    refuse(pc.invert(pc.match_substring_regex(cells, _NUMBER)), "is not a number")
    refuse(pc.match_substring_regex(cells, _CODE), "is written like a code, and not like a number")
    is_integer = pc.match_substring_regex(cells, _INTEGER)
    if is_integer.false_count == 0:
        try:
            return Values("integer", cells.cast(pa.int64()).cast(pa.string()))
        except pa.ArrowInvalid:
            refuse(each_distinct(cells, lambda text: abs(int(text)) > LARGEST_INTEGER, pa.bool_()), "is too long")
    shown_mark = _shown_mark(cells.filter(pc.invert(is_integer)))
    mark = shown_mark or _assumed_mark(cells, expected.decimal_mark)
    numbers = _parsed_numbers(cells, mark)
    refuse(unread(cells, numbers), f"is not a number with {mark!r} for decimals")
    refuse(pc.and_(is_integer, pc.greater_equal(pc.abs(numbers), float(LARGEST_EXACT_FLOAT))), "has too many digits")
    return replace(_from_floats(numbers), decimal_mark=shown_mark)


def _shown_mark(cells: pa.Array) -> DecimalMark | None:
    return next(filter(None, (decimal_mark_of(cell.as_py()) for cell in cells)), None)


def _assumed_mark(cells: pa.Array, expected: DecimalMark | None) -> DecimalMark:
    """For a column in which no cell shows the mark. `1.250` is in doubt only where commas are expected."""
    if expected != ".":
        doubtful = "." if expected == "," else ","
        refuse(each_distinct(cells, lambda text: doubtful in text and is_ambiguous(text), pa.bool_()), _AMBIGUOUS_MARK)
    return expected or "."


def _parsed_numbers(cells: pa.Array, mark: DecimalMark) -> pa.Array:
    (other_mark,) = set(DECIMAL_MARKS) - {mark}
    if pc.match_substring(cells, other_mark).true_count == 0:
        try:
            return pc.replace_substring(cells, mark, ".").cast(pa.float64())
        except pa.ArrowInvalid:
            pass  # a space for thousands, or a typographic minus
    return each_distinct(cells, lambda text: read_number(text, mark), pa.float64())


def _from_floats(numbers: pa.Array) -> Values:
    numbers = without_markers(numbers)
    sizes = pc.abs(numbers)
    is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less_equal(sizes, float(LARGEST_EXACT_FLOAT)))
    whole = pc.if_else(is_whole, numbers, 0.0).cast(pa.int64()).cast(pa.string())
    texts = pc.if_else(is_whole, whole, numbers.cast(pa.string()))
    # Between these sizes Arrow spells a number as Python does.
    is_odd = pc.and_not(pc.or_(pc.less(sizes, 1e-4), pc.greater(sizes, 1e9)), is_whole).fill_null(False)
    if is_odd.true_count:
        texts = pc.replace_with_mask(texts, is_odd, each_distinct(numbers.filter(is_odd), label_of, pa.string()))
    return Values("number" if is_whole.false_count else "integer", texts)


def _times(cells: pa.Array, expected: ColumnFormat) -> Values:
    refuse(pc.match_substring_regex(cells, _SMALL_NUMBER), "is not a date such as 2024-12-31")
    default_order: DateOrder | None = None
    if expected.is_day_first is not None:
        default_order = "day" if expected.is_day_first else "month"
    converter = Times(TIME, Origin(), default_order)
    values = _from_times(converter.convert(cells))
    is_shown = converter.orders in ({"day"}, {"month"})
    return replace(values, is_day_first="day" in converter.orders if is_shown else None)


def _from_times(times: pa.Array) -> Values:
    dates = times.cast(pa.date32())
    is_midnight = pc.equal(dates.cast(TIMESTAMP), times)
    if is_midnight.false_count == 0:
        return Values("date", dates.cast(pa.string()))
    texts = pc.replace_substring(times.cast(pa.string()), ".000000", "")
    return Values("timestamp", pc.if_else(is_midnight, dates.cast(pa.string()), texts))


_READERS: dict[ValueType, Callable[[pa.Array, ColumnFormat], Values]] = {
    "number": _read_quantities,
    "boolean": _booleans,
    "timestamp": _times,
}
