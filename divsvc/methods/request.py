"""What a caller asks for: a method, its settings and the rules, as one checked value behind every door.

To add an option, give it a field in `Request`, a line in `Options`, and a place in the registry's entry of each
method that takes it. The Python calls, the command line and Spark then take it, and runs record it.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Number
from typing import TYPE_CHECKING, Literal, TypedDict, cast

from divsvc import checks, limits
from divsvc.arguments import Ids, Reference, TableSource
from divsvc.errors import OptionError
from divsvc.methods.registry import METHODS
from divsvc.methods.rules.definitions import Rule, Rules, SimilarityLimit
from divsvc.methods.rules.exposure_limits import ExposureLimit, parse_limits
from divsvc.methods.rules.parsing import parse_rules
from divsvc.values.ids import as_list

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

ScoreScale = float | Literal["rank"]
OnInfeasible = Literal["error", "relax"]


class Options(TypedDict, total=False):
    """The keywords that every reranking call takes. `Request` explains each."""

    score_scale: ScoreScale | None
    rules: Rules | None
    on_infeasible: OnInfeasible
    window: int | None
    focus: float | None
    target: "Mapping[str, float] | ArrayLike | None"
    recent: "int | Ids | ArrayLike | None"
    attribute: str | None
    shown: "Ids | ArrayLike | TableSource | Reference | None"
    exposure: Rules | None
    spread: float | None
    prices: Reference | None


@dataclass(frozen=True)
class Option:
    about: str  # for docstrings and --help
    written_as: type  # how the command line reads its text: int, float, str, or dict for NAME=NUMBER pairs
    check: Callable[[object], object]
    for_every_method: bool = False  # if not, the registry says which methods take it
    default: object = None  # for the methods that take it


def _check_score_scale(given: object) -> object:
    if isinstance(given, str):
        return checks.choice("score_scale", given, ["rank"])
    if checks.number("score_scale", given) == 0:
        raise OptionError("score_scale must be above 0")
    return checks.number("score_scale", given)


def _check_recent(given: object) -> object:
    if isinstance(given, Number):
        return checks.integer("recent", given, least=0, limit=limits.K)
    return given if getattr(given, "ndim", 1) > 1 else tuple(as_list(given))


def is_run(given: object) -> bool:
    return hasattr(given, "record")


def _check_shown(given: object) -> object:
    """Items become a tuple. Anything else is for the door to read."""
    if isinstance(given, Number):
        raise OptionError(f"shown={given} could be an item or a run; give [{given}], or the run itself or its name")
    is_table = isinstance(given, Mapping | os.PathLike) or hasattr(given, "columns") or getattr(given, "ndim", 1) > 1
    return given if is_table or isinstance(given, str) or is_run(given) else tuple(as_list(given))


def _check_target(given: object) -> object:
    """The weights are checked against the catalogue's genres, once those are known."""
    return dict(given) if isinstance(given, Mapping) else given


_SCORE_SCALE = Option(
    "Relevance is the score over this number, or for 'rank' the rank. By default, min-max within each pool.",
    float,
    _check_score_scale,
    for_every_method=True,
)
_RULES = Option(
    "Business rules in order of priority: a list of mappings, JSON text, or the path of a TOML or JSON file.",
    str,
    lambda rules: rules,  # `Request.check` parses them, as that needs k
    for_every_method=True,
)
_ON_INFEASIBLE = Option(
    "For a list that can't meet the rules: 'error', or 'relax' to keep each rule that can hold with those before it. "
    "With 'relax', floors on exposure give way too.",
    str,
    lambda given: checks.choice("on_infeasible", given, ("error", "relax")),
    for_every_method=True,
)
_WINDOW = Option(
    "Compare an item with only this many above it. By default, with all.",
    int,
    lambda given: checks.integer("window", given, limit=2 * limits.K),
)
_FOCUS = Option(
    "The weight of the genre whose turn it is, from 0 to 1. By default 0.7.",
    float,
    lambda given: checks.number("focus", given, 0, 1),
    default=0.7,
)
_TARGET = Option(
    "The wanted weight of each genre. By default, the shares in the user's history, or else in the pool.",
    dict,
    _check_target,
)
_RECENT = Option(
    "What counts as just shown: a number of each user's latest ratings, or items, oldest first.",
    int,
    _check_recent,
)
_ATTRIBUTE = Option(
    "An attribute whose values take the place of genres, such as 'brand', or 'popularity' for head, middle and tail.",
    str,
    lambda given: checks.label("attribute", given),
)
_SHOWN = Option(
    "What was shown before: it is not repeated, and counts as already picked. Items, oldest first; a table of users "
    "and items; or, with a database, a list's name or a run.",
    str,
    _check_shown,
    for_every_method=True,
)

_EXPOSURE = Option(
    "Caps and floors on how many of all the users' lists hold some items: a list of mappings, JSON text, or the path "
    "of a TOML or JSON file.",
    str,
    parse_limits,
    for_every_method=True,
)
_SPREAD = Option(
    "From 0 to 1: how far to spread all the users' lists over more of the catalogue, with no hard limit.",
    float,
    lambda given: checks.number("spread", given, 0, 1),
    for_every_method=True,
)
_PRICES = Option(
    "For a live call: a run or a list's name, whose prices from exposure and spread steer this list.",
    str,
    lambda reference: reference,  # the live call finds it
    for_every_method=True,
)


@dataclass(frozen=True)
class Request:
    """A method with its checked settings and rules."""

    method: str
    k: int
    diversity: float
    score_scale: ScoreScale | None = field(default=None, metadata={"option": _SCORE_SCALE})
    rules: tuple[Rule, ...] = field(default=(), metadata={"option": _RULES})
    on_infeasible: OnInfeasible = field(default="error", metadata={"option": _ON_INFEASIBLE})
    window: int | None = field(default=None, metadata={"option": _WINDOW})
    focus: float | None = field(default=None, metadata={"option": _FOCUS})
    target: object = field(default=None, metadata={"option": _TARGET})
    recent: object = field(default=None, metadata={"option": _RECENT})
    attribute: str | None = field(default=None, metadata={"option": _ATTRIBUTE})
    shown: object = field(default=None, metadata={"option": _SHOWN})
    exposure: tuple[ExposureLimit, ...] | None = field(default=None, metadata={"option": _EXPOSURE})
    spread: float | None = field(default=None, metadata={"option": _SPREAD})
    prices: object = field(default=None, metadata={"option": _PRICES})

    @property
    def is_across_users(self) -> bool:
        """Whether one user's list depends on the others'."""
        return bool(self.exposure or self.spread)

    @property
    def reads_attributes(self) -> bool:
        return bool(self.rules or self.exposure)

    @property
    def reads_features(self) -> bool:
        return METHODS[self.method].reads == "features" or any(isinstance(rule, SimilarityLimit) for rule in self.rules)

    @classmethod
    def check(cls, method: object, k: object, diversity: object, options: Mapping[str, object]) -> "Request":
        """Check what a caller gave. An option of None is one that was not given."""
        name = checks.choice("method", method, METHODS)
        length = checks.integer("k", k, limit=limits.K)
        checked = {own: OPTIONS[own].default for own in METHODS[name].options}
        for option, value in options.items():
            checks.choice("option", option, _KEYWORDS)
            if value is None:
                continue
            if not takes(name, option):
                raise OptionError(f"{name} has no option {option!r}; it belongs to {', '.join(takers(option))}")
            checked[option] = OPTIONS[option].check(value)
        if "rules" in checked:
            checked["rules"] = parse_rules(checked["rules"], length)
        chosen = METHODS[name].diversity if diversity is None else checks.number("diversity", diversity, 0, 1)
        return cls(name, length, chosen, **checked)  # type: ignore[arg-type]

    @classmethod
    def from_params(cls, params: Mapping[str, object]) -> "Request":
        """From what a run recorded. Tables of exclusions and of shown items are not in there, but in the run's rows."""
        options = {name: params[name] for name in OPTIONS if name in params}
        if isinstance(options.get("shown"), Mapping):
            del options["shown"]
        rules = cast(Sequence[Mapping[str, object]], params.get("rules", ()))
        options["rules"] = [{"exclude": []} if isinstance(rule.get("exclude"), Mapping) else rule for rule in rules]
        return cls.check(params["method"], params.get("k", 10), params.get("diversity"), options)

    def to_params(self) -> dict[str, object]:
        """What a run records."""
        params = self._as_keywords([rule.to_params() for rule in self.rules], is_recorded=True)
        if isinstance(self.shown, tuple):
            params["shown"] = list(self.shown)
        elif self.shown is not None:
            params["shown"] = {"from": os.fspath(self.shown) if isinstance(self.shown, str | os.PathLike) else None}
        return params

    def arguments(self) -> dict[str, object]:
        """The keywords that give this request to any reranking call."""
        return self._as_keywords([rule.to_mapping() for rule in self.rules], is_recorded=False)

    def _as_keywords(self, rules: list[dict[str, object]], is_recorded: bool) -> dict[str, object]:
        keywords = vars(self) | {
            "rules": rules or None,
            "exposure": [limit.to_mapping(is_recorded) for limit in self.exposure or ()] or None,
            "on_infeasible": self.on_infeasible if rules or self.exposure else None,
        }
        return {name: value for name, value in keywords.items() if value is not None}


OPTIONS: dict[str, Option] = {own.name: own.metadata["option"] for own in fields(Request) if own.metadata}
_KEYWORDS = dict.fromkeys(own.name for own in fields(Request))


def takes(method: str, option: str) -> bool:
    return option in OPTIONS and (OPTIONS[option].for_every_method or option in METHODS[method].options)


def takers(option: str) -> list[str]:
    return [method for method in METHODS if takes(method, option)]
