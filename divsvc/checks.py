"""Checks of single arguments, worded the same way everywhere."""

import math
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real

from divsvc.errors import LimitError, OptionError


def integer(name: str, value: object, least: int = 1, limit: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if limit is not None:
        within(name, int(value), limit)
    return int(value)


def number(name: str, value: object, low: float = 0.0, high: float = math.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    if high < math.inf:
        wanted = f"a number from {low:g} to {high:g}"
    else:
        wanted = f"a number of at least {low:g}" if low > -math.inf else "a finite number"
    raise OptionError(f"{name} must be {wanted}, not {value!r}")


def within(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitError(f"{name} is {size:,}, and the limit is {limit:,}")


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"unknown {name} {value!r}; {suggestion(value, choices)}")
    return value


def label(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise OptionError(f"{name} must be text that is not empty, not {value!r}")
    return value


def closest(value: object, choices: Collection[str]) -> str | None:
    """The choice that the value may be a misspelling of."""
    from difflib import get_close_matches

    close = get_close_matches(str(value), list(choices), n=1, cutoff=0.7)
    return close[0] if close else None


def suggestion(value: object, choices: Collection[str]) -> str:
    close = closest(value, choices)
    if close is not None:
        return f"did you mean {close!r}?"
    return f"choose from {examples(choices, 15)}" if choices else "there is none to choose from"


def examples(values: Iterable[object], most: int = 5) -> str:
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
