"""What number a text spells, in a column that marks decimals with a point or with a comma."""

import re
from typing import Literal

DecimalMark = Literal[".", ","]
DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")

# How databases, R, pandas and spreadsheets write a missing number or time, in lower case.
MISSING = frozenset({"", r"\n", "null", "na", "n/a", "#n/a", "<na>", "none", "nat", "nan"})

_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_CURRENCY_SIGN = "[$\xa2-\xa5\u0e3f\u20a0-\u20c0]"
_CURRENCY = re.compile(rf"[A-Z]{{0,3}}{_CURRENCY_SIGN}|[A-Z]{{3}}")
_QUANTITY = re.compile(
    rf"(?P<sign>[-+]?)(?P<prefix>[A-Z]{{0,3}}{_CURRENCY_SIGN}|[^\W\d_]{{1,3}}\.?)? *"
    r"(?P<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?) *(?P<suffix>[^\d\s.,+-]\D{0,15})?"
)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{thousands} '])\d{{3}}(?:(?P=mark)\d{{3}})*"
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+]?(?:{digits})(?:[eE][-+]?\d+)?", re.ASCII)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def read_number(text: str, decimal_mark: DecimalMark = ".") -> float | None:
    """The number that a text spells, with or without marks for thousands, or None if it spells none."""
    text = text.strip()
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    match = _SPELLINGS[decimal_mark].fullmatch(text)
    if match is None:
        return float(text) if _INFINITY.fullmatch(text) else None
    if match["mark"]:
        text = text.replace(match["mark"], "")
    return float(text.replace(decimal_mark, "."))


def decimal_mark_of(text: str) -> DecimalMark | None:
    """The only decimal mark under which the text is a number. None for `12` and `1,250`, which fit both."""
    fitting = [mark for mark in DECIMAL_MARKS if read_number(text, mark) is not None]
    return fitting[0] if len(fitting) == 1 else None


def is_ambiguous(text: str) -> bool:
    """Whether the text is one number with a decimal point and another with a decimal comma, as `1,250` is."""
    numbers = {read_number(text, mark) for mark in DECIMAL_MARKS}
    return len(numbers - {None}) > 1


def split_unit(text: str) -> tuple[str, str]:
    """The number and its unit, such as ("9.50", "$"). The unit is "" if there is none, or if the text is no number."""
    match = _QUANTITY.fullmatch(text.translate(_TYPOGRAPHY))
    if match is None:
        return text, ""
    return match["sign"] + match["number"], " ".join(filter(None, match.group("prefix", "suffix")))


def is_currency(unit: str) -> bool:
    return _CURRENCY.fullmatch(unit) is not None
