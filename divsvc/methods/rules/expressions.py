"""DuckDB expressions over an item, as rules hold them. `Lookup` gives their values."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal

from divsvc import checks
from divsvc.errors import OptionError

LONGEST_EXPRESSION = 10_000  # characters
LONGEST_TEXT = 1_000  # characters in a parameter's value
LONGEST_LIST = 10_000  # values in a parameter
EXPRESSION_KEYS = ("parameters", "today")  # the keys of a rule that serve its expressions
TODAY = "current_date"

_PARAMETER = re.compile(r"\$(\w+)")


@dataclass(frozen=True)
class Expression:
    """Two that are equal have the same value for each item."""

    text: str
    parameters: Mapping[str, object] = field(compare=False)
    written_parameters: str  # to compare them by, as 1, 1.0 and True are different values in SQL
    today: date | None  # the value of `current_date`, if the text has that
    is_today_given: bool = field(compare=False)

    def __str__(self) -> str:
        values = [f"${name} = {value!r:.40}" for name, value in self.parameters.items()]
        return ", ".join([self.text, *values])


def parse_expressions(name: str, fields: Mapping[str, object], keys: Iterable[str]) -> dict[str, Expression]:
    """Those that a rule has under any of these keys, each with the parameters that it names."""
    parameters = _parse_parameters(name, fields.get("parameters", {}))
    given_day = _parse_day(name, fields["today"]) if "today" in fields else None
    expressions = {}
    for key in keys:
        if key in fields:
            text = checks.label(f"{name}: {key}", fields[key])
            checks.within(f"{name}: the length of {key}", len(text), LONGEST_EXPRESSION)
            named = set(_PARAMETER.findall(text))
            own = {parameter: value for parameter, value in parameters.items() if parameter in named}
            today = (given_day or datetime.now(UTC).date()) if TODAY in text.lower() else None
            expressions[key] = Expression(text, own, repr(own), today, given_day is not None)
    for parameter in parameters:
        if not any(parameter in expression.parameters for expression in expressions.values()):
            raise OptionError(f"{name} has the parameter {parameter!r}, but no ${parameter} in an expression")
    if given_day is not None and all(expression.today is None for expression in expressions.values()):
        raise OptionError(f"{name} has `today`, but no {TODAY} in an expression")
    return expressions


def expression_fields(expressions: Iterable[Expression], is_recorded: bool) -> dict[str, object]:
    """A rule's `parameters` and `today`. A run records the day on which it was made."""
    fields: dict[str, object] = {}
    parameters: dict[str, object] = {}
    for expression in expressions:
        parameters |= {name: _as_json(value) for name, value in expression.parameters.items()}
        if expression.today is not None and (is_recorded or expression.is_today_given):
            fields["today"] = expression.today.isoformat()
    return fields | {"parameters": parameters} if parameters else fields


def _parse_parameters(name: str, given: object) -> dict[str, object]:
    if not isinstance(given, Mapping):
        raise OptionError(f"{name}: parameters must be a mapping such as {{'limit': 20}}, not {given!r:.80}")
    return {str(parameter): _parse_value(f"{name}: ${parameter}", value) for parameter, value in given.items()}


def _parse_value(name: str, given: object) -> object:
    value = _plain(given)
    if not isinstance(value, list | tuple | set | frozenset):
        return _parse_scalar(name, value)
    checks.within(f"{name}: the number of values", len(value), LONGEST_LIST)
    values = [_parse_scalar(name, _plain(each)) for each in value]
    return values if isinstance(value, list | tuple) else sorted(values, key=repr)


def _plain(given: object) -> object:
    """numpy's and pandas's values as Python's."""
    if not hasattr(given, "tolist"):
        return given
    if str(getattr(given, "dtype", "")) == "datetime64[ns]":  # which Python would get as integers
        given = given.astype("datetime64[us]")  # type: ignore[attr-defined]
    return given.tolist()


def _parse_scalar(name: str, value: object) -> object:
    if isinstance(value, Mapping) and list(value) == ["date"]:
        return _parse_day(name, value["date"])
    if isinstance(value, Mapping) and list(value) == ["timestamp"]:
        try:
            value = datetime.fromisoformat(str(value["timestamp"]))
        except ValueError:
            raise OptionError(f"{name} must be a time such as 2026-12-01T09:30:00, not {value!r:.80}") from None
    if isinstance(value, datetime) and value == value:  # NaT is unlike itself
        in_utc = value.astimezone(UTC) if value.tzinfo else value
        return datetime.combine(in_utc.date(), in_utc.time())  # plain, whatever subclass it came as
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return float(value)
    if isinstance(value, str):
        checks.within(f"{name}: the length", len(value), LONGEST_TEXT)
    if value is None or isinstance(value, str | int) or type(value) is date:
        return value
    raise OptionError(f"{name} must be text, a finite number, a boolean, a date or a list of those, not {value!r:.80}")


def _parse_day(name: str, given: object) -> date:
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise OptionError(f"{name}: a day is written as 2026-12-01, not as {given!r:.80}") from None


def _as_json(value: object) -> object:
    """In a form that `_parse_value` reads back, as JSON has no dates."""
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    if isinstance(value, date):
        return {"timestamp" if isinstance(value, datetime) else "date": value.isoformat()}
    return value
