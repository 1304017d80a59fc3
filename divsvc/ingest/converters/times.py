"""Columns of times: timestamps, dates as text, digits such as 20241231, or counts since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.cells import Converter, Origin, is_text, plain_integers, refuse, without_markers
from divsvc.ingest.columns import Column
from divsvc.ingest.converters.numbers import Numbers
from divsvc.ingest.converters.time_texts import BASIC_FORMAT_DIGITS, MICROSECONDS, TIMESTAMP, TimeTexts, parse_iso
from divsvc.values.dates import DATE_ORDERS, DateOrder

SPREADSHEET_DAYS = (25_569, 73_051)  # serial numbers of the days from 1970 to 2099
UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
RECENT_SECONDS = (6e8, 4.2e9)  # 1989 to 2103: a count in this range shows its unit
MAX_SECONDS = 1e11  # past the year 5000, so that a larger count is in a smaller unit
MAX_PLAUSIBLE_SECONDS = 1e10  # the year 2286

_COUNT = r"^-?\d+([.,]\d*)?((e\+?|E)\d+)?$"  # not 1.7E+12, to which a spreadsheet has rounded
# Dates without separators, also invalid ones and those with the year last, which `TimeTexts` rejects.
_DATE_DIGITS = BASIC_FORMAT_DIGITS + r"|^(?:19|20)\d{6}(?:\d{4})?$|^[0-3]?\d[0-3]\d(?:19|20)\d\d$"
_REMEDY = "write dates as 2024-12-31"


class Times(Converter):
    """Remembers the column's format: the field order of its dates, or the unit of its counts.

    Attributes:
        orders: The field orders that fit every date so far.
    """

    def __init__(self, column: Column, origin: Origin, default_order: DateOrder | None = None) -> None:
        """`default_order` applies if the column itself leaves the order open."""
        super().__init__(column, origin)
        self.orders = DATE_ORDERS
        self._default_order = default_order
        self._counts = Numbers(column._replace(kind="number"), origin)
        self._is_epoch: bool | None = None  # whether its numbers count from 1970; None before the first number
        self._units_per_second: int | None = None

    def quick(self, cells: pa.Array) -> pa.Array | None:
        unit = self._units_per_second
        if unit is None or (counts := plain_integers(cells)) is None or not _is_recent(counts.to_numpy(), unit).all():
            return None
        return _to_timestamps(counts, unit)

    def convert(self, cells: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return cells.cast(TIMESTAMP, safe=False)
        counts = plain_integers(cells) if is_text(cells) else cells
        if counts is not None and pa.types.is_integer(counts.type):
            return self._convert_numbers(counts.cast(pa.int64()))
        if is_text(cells):
            cells = without_markers(cells)
            is_count = pc.match_substring_regex(cells, _COUNT)
            is_date = pc.or_(pc.invert(is_count), pc.match_substring_regex(cells, BASIC_FORMAT_DIGITS))
            if is_date.drop_null()[:1].true_count and (is_count.false_count or is_date.false_count == 0):
                return self._convert_texts(cells)
            refuse(pc.invert(is_count), "is not a date in seconds since 1970, as those above are")
        return self._convert_numbers(self._counts.convert(cells))

    def _convert_texts(self, cells: pa.Array) -> pa.Array:
        times = parse_iso(cells)
        if times is not None:
            return times
        texts = TimeTexts(cells)
        self.orders = texts.narrow_orders(self.orders)
        if texts.is_ambiguous(self.orders):
            for batch in self.origin.whole_column():
                self.orders = TimeTexts(batch).narrow_orders(self.orders) if is_text(batch) else self.orders
                if not texts.is_ambiguous(self.orders):
                    break
        if self._default_order is not None and self._default_order in self.orders:
            return texts.to_timestamps(frozenset([self._default_order]))
        return texts.to_timestamps(self.orders)

    def _convert_numbers(self, numbers: pa.Array) -> pa.Array:
        if numbers.null_count == len(numbers):
            return pa.nulls(len(numbers), TIMESTAMP)
        if self._is_epoch is None:
            self._is_epoch = _is_epoch(numbers)
        return self._convert_epoch(numbers) if self._is_epoch else self._convert_texts(_to_digits(numbers))

    def _convert_epoch(self, counts: pa.Array) -> pa.Array:
        """The column has one unit, from seconds to nanoseconds."""
        values = counts.fill_null(0).to_numpy()
        sizes = np.abs(values)
        unit = self._units_per_second or next(
            (unit for unit in UNITS_PER_SECOND if sizes.max() < MAX_SECONDS * unit), UNITS_PER_SECOND[-1]
        )
        is_recent = _is_recent(values, unit)
        if is_recent.any():
            self._units_per_second = unit
        if not is_recent.all():
            has_other_unit = np.any([_is_recent(values, other) for other in UNITS_PER_SECOND if other != unit], axis=0)
            refuse(pa.array(has_other_unit), "has another unit than other counts since 1970; use one unit for all")
            refuse(pa.array(sizes > MAX_PLAUSIBLE_SECONDS * unit), f"is too large for a count since 1970; {_REMEDY}")
            if self._units_per_second:
                is_date = pc.and_not(
                    pc.match_substring_regex(_to_digits(counts), BASIC_FORMAT_DIGITS), pa.array(is_recent)
                )
                refuse(is_date, f"looks like a date among counts since 1970; {_REMEDY}")
        return _to_timestamps(counts, unit)


def _is_epoch(numbers: pa.Array) -> bool:
    """False if all look like dates, such as 20241231. Raises `BadCell` for a spreadsheet's serial numbers."""
    bounds = pc.min_max(numbers).as_py()
    if SPREADSHEET_DAYS[0] <= bounds["min"] and bounds["max"] <= SPREADSHEET_DAYS[1]:
        refuse(numbers.is_valid(), f"looks like a day's number, not seconds since 1970; {_REMEDY}")
    filled = numbers.drop_null()
    return any(pc.match_substring_regex(_to_digits(part), _DATE_DIGITS).false_count for part in (filled[:1], filled))


def _to_digits(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.int64(), safe=False).cast(pa.string())


def _is_recent(counts: np.ndarray, units_per_second: int) -> np.ndarray:
    return (counts >= RECENT_SECONDS[0] * units_per_second) & (counts <= RECENT_SECONDS[1] * units_per_second)


def _to_timestamps(counts: pa.Array, units_per_second: int) -> pa.Array:
    if units_per_second > MICROSECONDS:
        microseconds = pc.divide(counts, units_per_second // MICROSECONDS)
    else:
        microseconds = pc.multiply(counts, MICROSECONDS // units_per_second)
    return microseconds.cast(pa.int64(), safe=False).view(TIMESTAMP)
