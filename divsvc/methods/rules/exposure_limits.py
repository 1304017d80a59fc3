"""Limits on exposure across users as typed values, parsed once. docs/exposure.md has the forms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.methods.rules.definitions import GENRE
from divsvc.methods.rules.expressions import EXPRESSION_KEYS, Expression, expression_fields, parse_expressions

Bound = Literal["at_most", "at_least", "share_at_most", "share_at_least"]

ITEM = "item"
MOST_LISTS = 2**40
_BOUNDS: tuple[Bound, ...] = get_args(Bound)
_KEYS = (*_BOUNDS, "per", "where", *EXPRESSION_KEYS)


@dataclass(frozen=True)
class ExposureLimit:
    """A cap or a floor on how often some items are shown, over all the lists of a run."""

    number: int  # its place among the request's limits, from 1
    bound: Bound
    amount: float | str  # a number of lists, the attribute that holds one, or a share of all rows
    per: str | None  # ITEM or an attribute, each of whose values is counted apart
    where: Expression | None

    @property
    def is_cap(self) -> bool:
        return self.bound.endswith("at_most")

    @property
    def is_share(self) -> bool:
        return self.bound.startswith("share")

    def to_mapping(self, is_recorded: bool = False) -> dict[str, object]:
        """The limit as a user would write it, or as a run records it."""
        mapping: dict[str, object] = {self.bound: self.amount}
        if self.per is not None:
            mapping["per"] = self.per
        if self.where is not None:
            mapping |= {"where": self.where.text, **expression_fields([self.where], is_recorded)}
        return mapping

    def __str__(self) -> str:
        if isinstance(self.amount, str):
            amount = f"{self.amount!r} lists"
        else:
            amount = f"{100 * self.amount:.6g}% of rows" if self.is_share else checks.counted(int(self.amount), "list")
        per = "" if self.per is None else f" per {self.per}"
        where = "" if self.where is None else f" where {self.where}"
        return f"exposure limit {self.number} ({'at most' if self.is_cap else 'at least'} {amount}{per}{where})"


def parse_limits(limits: object) -> tuple[ExposureLimit, ...]:
    """From one mapping, or a list of them."""
    if isinstance(limits, Mapping):
        limits = [limits]
    if not isinstance(limits, list | tuple):
        raise OptionError(f"exposure must be a list of mappings such as {{'at_most': 500, 'per': 'item'}}: {limits!r}")
    return tuple(_parse_limit(number, fields) for number, fields in enumerate(limits, 1))


def _parse_limit(number: int, fields: object) -> ExposureLimit:
    name = f"exposure limit {number}"
    if not isinstance(fields, Mapping):
        raise OptionError(f"{name} must be a mapping, not {fields!r}")
    for key in fields:
        checks.choice(f"key in {name}:", key, _KEYS)
    bounds = [bound for bound in _BOUNDS if bound in fields]
    if len(bounds) != 1:
        raise OptionError(f"{name} must have exactly one of {', '.join(_BOUNDS)}")
    (bound,) = bounds
    if "per" not in fields and "where" not in fields:
        raise OptionError(f"{name} must say what it counts: per 'item', per an attribute, or where a condition holds")
    per = checks.label(f"{name}: per", fields["per"]) if "per" in fields else None
    where = parse_expressions(name, fields, ["where"]).get("where")
    amount = _parse_amount(f"{name}: {bound}", bound, fields[bound])
    if isinstance(amount, str) and per is None:
        raise OptionError(f"{name} takes its number from the attribute {amount!r}, so it needs per, such as 'item'")
    return ExposureLimit(number, bound, amount, {"genres": GENRE, "item_id": ITEM}.get(per or "", per), where)


def _parse_amount(name: str, bound: Bound, given: object) -> float | str:
    if bound.startswith("share"):
        return checks.number(name, given, 0, 1)
    if isinstance(given, str):
        return checks.label(name, given)
    if isinstance(given, float) and 0 < given < 1:
        raise OptionError(f"{name} is a number of lists, not {given!r}; for a share of all rows, use share_{bound}")
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    return checks.integer(name, given, least=0, limit=MOST_LISTS)
