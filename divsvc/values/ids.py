"""What an id is. A set of ids is all integers or all text, and each has one reading."""

import re
from collections.abc import Iterable
from numbers import Number
from uuid import UUID

from divsvc.errors import OptionError

LARGEST_INTEGER = 2**63 - 1
LARGEST_EXACT_FLOAT = 2**53

# "12.0" and "12,00" are how spreadsheets save 12. "007" is text, and "1.000" could be a thousand.
_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,18}))(?:[.,]0*)?")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,]000")


def read_integer(value: object) -> int | None:
    """The integer id that a value spells, or None if it spells none."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip()
        match = _INTEGER.fullmatch(text)
        if match is None or _THOUSANDS.fullmatch(text):
            return None
        value = int(match[1])
    number = _whole_number(value)
    return number if number is not None and abs(number) <= LARGEST_INTEGER else None


def read_text(value: object) -> str | None:
    """The text id that a value spells, or None if it spells none. Text is taken exactly as it is."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, UUID):
        return str(value)
    number = _whole_number(value)
    return None if number is None else str(number)


def _whole_number(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, Number):
        return None
    if isinstance(value, float) and abs(value) > LARGEST_EXACT_FLOAT:
        return None  # its last digits are lost
    try:
        number = int(value)  # type: ignore[call-overload]
    except TypeError, ValueError, OverflowError:  # a complex number, NaN or infinity
        return None
    return number if number == value else None


def as_list(given: object) -> list[object]:
    """One id or many, as a list of plain Python values."""
    if hasattr(given, "to_pylist"):  # Arrow
        return given.to_pylist()
    if hasattr(given, "tolist"):  # numpy and pandas, arrays and scalars alike
        given = given.tolist()
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [given]
    return [value.tolist() if hasattr(value, "tolist") else value for value in given]


def as_ids(name: str, given: object) -> list[object]:
    """As `as_list`, for an argument. A table would give its columns' names, so it is refused."""
    if hasattr(given, "columns"):
        raise OptionError(f"{name} takes a list or a column of ids, not a table")
    return as_list(given)
