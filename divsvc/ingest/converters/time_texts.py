"""Parsing a column of times that are written as text. Arrow extracts the clock; Python parses each distinct date."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.cells import TYPES, BadCell, refuse
from divsvc.values.dates import DateOrder, parse_date, split_zone

TIMESTAMP = TYPES["time"]
MICROSECONDS = 1_000_000  # in a second

# ISO 8601's basic format, such as 20241231, 20241231102233 or 20241231T102233Z.
_BASIC_DATE = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
BASIC_FORMAT_DIGITS = _BASIC_DATE + r"(?:(?:[01]\d|2[0-3])(?:[0-5]\d(?:[0-5]\d(?:\d{3})?)?)?)?$"
_REWRITES = (  # to the extended format, and `10 PM` to `10:00 PM`
    (r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)(\d{3})$", r"\1-\2-\3 \4:\5:\6.\7"),
    (r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1-\2-\3 \4:\5:\6\7"),
    (r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\D|$)", r"\1-\2-\3 \4:\5\6"),
    (r"^(\d{4})(\d\d)(\d\d)(\D|$)", r"\1-\2-\3\4"),
    (r"(?i)([\sT]\d{1,2})(\s?[ap]m\b)", r"\1:00\2"),
)
_CLOCK = (
    r"^(?P<before>(?:.*?\D)??)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?P<after>\D.*|)$"
)
_MERIDIEM = re.compile(r"\s*([ap])\.?m\b\.?", re.IGNORECASE)
_ZONE_NAME = re.compile(r"\s*([A-Z]{2,5}|[A-Z]\w+/\S+)\b")
_CLOCK_MARK = "\0"  # replaces the clock, which leaves few distinct texts


def parse_iso(cells: pa.Array) -> pa.Array | None:
    """Fast path: the times, if all are in ISO 8601's extended format and either all or none have a zone."""
    for kind in (TIMESTAMP, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return cells.cast(kind).cast(TIMESTAMP)
    return None


class TimeTexts:
    """Cells that are parsed except for the field order of dates such as 01/02/2024, which the whole column decides."""

    def __init__(self, cells: pa.Array) -> None:
        distinct = cells.dictionary_encode()
        self._rows = distinct.indices
        cells = distinct.dictionary
        for pattern, replacement in _REWRITES:
            if pc.match_substring_regex(cells, pattern).true_count:  # far quicker than a replacement
                cells = pc.replace_substring_regex(cells, pattern, replacement)
        self._clock = pc.extract_regex(cells, _CLOCK)
        before, after = (pc.struct_field(self._clock, name) for name in ("before", "after"))
        encoded = pc.coalesce(pc.binary_join_element_wise(before, after, _CLOCK_MARK), cells).dictionary_encode()
        self._indices = encoded.indices
        self._texts: list[str] = encoded.dictionary.to_pylist()
        parsed = list(map(_parse_without_clock, self._texts))
        self._meridiems = [meridiem for meridiem, _, _ in parsed]
        self._offsets = [offset for _, offset, _ in parsed]
        self._dates = [dates for _, _, dates in parsed]

    def narrow_orders(self, orders: frozenset[DateOrder]) -> frozenset[DateOrder]:
        """Those of `orders` that fit every date. A date that fits none is left for `to_timestamps` to report."""
        for dates in self._dates:
            orders = orders.intersection(dates) or orders
        return orders

    def is_ambiguous(self, orders: frozenset[DateOrder]) -> bool:
        return any(len({dates.get(order) for order in orders}) > 1 for dates in self._dates)

    def to_timestamps(self, orders: frozenset[DateOrder]) -> pa.Array:
        """In UTC. Raises `BadCell` for a cell that is not one and the same time under each of `orders`."""
        self._validate(orders)
        dates = pa.array([dates[min(orders)] for dates in self._dates], pa.date32()).cast(TIMESTAMP).cast(pa.int64())
        midnights = pc.subtract(dates, pa.array(60 * MICROSECONDS * np.array(self._offsets, np.int64)))
        times = pc.add(midnights.take(self._indices), pa.array(self._get_time_of_day()))
        return times.cast(TIMESTAMP).take(self._rows)

    def _validate(self, orders: frozenset[DateOrder]) -> None:
        for index, dates in enumerate(self._dates):
            readings = {dates.get(order) for order in orders}
            if not dates:
                problem = _describe_invalid_date(self._texts[index])
            elif None in readings:
                problem = "has day and month the other way round from others; write dates as 2024-12-31"
            elif len(readings) > 1:
                choices = " or ".join(f"{order} first" for order in sorted(orders))
                problem = f"could be {choices}; write dates as 2024-12-31"
            else:
                continue
            raise BadCell(pc.index(self._indices.take(self._rows), index).as_py(), problem)

    def _get_time_of_day(self) -> np.ndarray:
        """Microseconds since midnight."""
        hour, minute, second = (self._get_digits(name, 2, pc.ascii_lpad) for name in ("hour", "minute", "second"))
        meridiem = np.array(self._meridiems, str)[self._indices.to_numpy()]
        is_invalid = (hour > np.where(meridiem == "a", 12, 23)) | (minute > 59) | (second > 59)
        refuse(pa.array(is_invalid).take(self._rows), "has a time of day that does not exist")
        hour = np.where(meridiem == "", hour, hour % 12 + 12 * (meridiem == "p"))
        return (3600 * hour + 60 * minute + second) * MICROSECONDS + self._get_digits("fraction", 6, pc.ascii_rpad)

    def _get_digits(self, field: str, width: int, pad: Callable[[pa.Array, int, str], pa.Array]) -> np.ndarray:
        digits = pad(pc.struct_field(self._clock, field).fill_null(""), width, "0")
        return pc.utf8_slice_codeunits(digits, 0, width).cast(pa.int64()).to_numpy()


@lru_cache(maxsize=2**14)  # each batch of a file has much the same dates
def _parse_without_clock(text: str) -> tuple[str, int, dict[DateOrder, date]]:
    """The first letter of AM or PM if there is one, the UTC offset in minutes, and the date by field order."""
    before, _, after = text.partition(_CLOCK_MARK)
    meridiem = _MERIDIEM.match(after)
    offset, rest = split_zone(after[meridiem.end() :] if meridiem else after)
    return meridiem[1].lower() if meridiem else "", offset, parse_date(f"{before} {rest}")


def _describe_invalid_date(text: str) -> str:
    before, has_clock, after = text.partition(_CLOCK_MARK)
    after = _MERIDIEM.sub("", after)
    if has_clock and not re.search(r"\d", before + split_zone(after)[1]):
        return "is a time of day with no date"
    if zone := _ZONE_NAME.match(split_zone(after)[1]):
        return f"has the time zone {zone[1]}, which is a name and not an offset; write an offset such as +02:00"
    return "is not a date with an unambiguous day, month and year; write dates as 2024-12-31"
