"""Parsing the date and the time zone of a text. An ambiguous date is parsed in each field order that fits it."""

import re
from contextlib import suppress
from datetime import date
from typing import Literal

type DateOrder = Literal["day", "month", "year"]  # the first field of a date that has only numbers
DATE_ORDERS: frozenset[DateOrder] = frozenset({"day", "month", "year"})

# Spreadsheets and strptime disagree on the century of these two-digit years.
AMBIGUOUS_YEARS = range(30, 69)

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}
_IGNORED_WORDS = re.compile(
    r"(?<![a-z])(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of|at|t|utc|gmt)(?![a-z])"
    r"|(?<=\d)(?:st|nd|rd|th)(?![a-z])"
)
_TOKEN = re.compile(r"[0-9]+|[^0-9\s,./:_@年月日-]+")
_DASHED = re.compile(r"\d\d-\d\d?-\d\d?")
_ZONE = re.compile(
    r"\s*(?:UTC|GMT|UT|Z)?\s*(?P<sign>[-+\u2212])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d)(?::00)?)?(?![\d:./-])"
    r"\s*(?:\(.*\)|\[.*\]|[A-Z]{2,5}$)?"  # the zone's name, after its offset
    r"|\s*(?i:UTC|GMT|UT|Z)\b(?![-+])(?:\[UTC\])?"
)


def parse_date(text: str) -> dict[DateOrder, date]:
    """The date under each field order that fits. It is the same under all three if the text is unambiguous."""
    tokens = _TOKEN.findall(_IGNORED_WORDS.sub(" ", text.lower()))
    numbers = [token for token in tokens if token.isascii() and token.isdigit()]
    words = [token for token in tokens if token not in numbers]
    candidates: dict[DateOrder, list[str]] = {}
    if len(words) == 1 and words[0] in _MONTHS and numbers:
        year, *day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        if day or len(year) == 4:
            candidates = {order: [year, str(_MONTHS[words[0]]), *(day or ["1"])] for order in DATE_ORDERS}
    elif not words and len(numbers) in (2, 3) and len(numbers[0]) == 4:
        candidates = {order: [*numbers, "1"][:3] for order in DATE_ORDERS}
    elif not words and len(numbers) == 2 and len(numbers[1]) == 4:
        candidates = {order: [numbers[1], numbers[0], "1"] for order in DATE_ORDERS}
    elif not words and len(numbers) == 3:
        first, second, third = numbers
        candidates = {"day": [third, second, first], "month": [third, first, second]}
        if _DASHED.search(text) and len(third) <= 2:
            candidates["year"] = numbers
    dates = {}
    for order, fields in candidates.items():
        with suppress(ValueError, OverflowError):
            year, month, day_of_month = fields
            dates[order] = date(_parse_year(year), int(month), int(day_of_month))
    return dates


def split_zone(text: str) -> tuple[int, str]:
    """The UTC offset in minutes with which `text` starts, or 0, and the rest. `GMT+2` is two hours ahead of UTC."""
    match = _ZONE.match(text)
    if match is None:
        return 0, text
    minutes = 60 * int(match["hours"] or 0) + int(match["minutes"] or 0)
    return minutes if match["sign"] == "+" else -minutes, text[match.end() :]


def _parse_year(text: str) -> int:
    year = int(text)
    if len(text) == 4:
        return year
    if len(text) != 2 or year in AMBIGUOUS_YEARS:
        raise ValueError(f"the century of the year {text} is ambiguous")
    return year + (2000 if year < AMBIGUOUS_YEARS.start else 1900)
