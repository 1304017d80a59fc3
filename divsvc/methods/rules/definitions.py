"""Business rules as typed values. `parsing` makes them from the mappings that users write."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from divsvc.arguments import PathLike
from divsvc.errors import OptionError
from divsvc.methods.rules.expressions import Expression, expression_fields
from divsvc.values.ids import as_list

type RuleMapping = Mapping[str, object]
type Rules = Sequence[RuleMapping] | RuleMapping | PathLike  # or JSON text; a path is a TOML or JSON file

GENRE = "genre"


@dataclass(frozen=True)
class Rule:
    number: int  # its place among the request's rules, from 1

    @property
    def expressions(self) -> dict[str, Expression]:
        """By the key that each is written under."""
        return {}

    def to_mapping(self) -> dict[str, object]:
        """The rule as a user would write it."""
        raise NotImplementedError

    def to_params(self) -> dict[str, object]:
        """The rule as a run records it, in values that JSON can hold."""
        return self.to_mapping() | expression_fields(self.expressions.values(), is_recorded=True)

    def describe(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"rule {self.number} ({self.describe()})"

    def _expression_mapping(self) -> dict[str, object]:
        texts = {key: expression.text for key, expression in self.expressions.items()}
        return {**texts, **expression_fields(self.expressions.values(), is_recorded=False)}


@dataclass(frozen=True)
class Count(Rule):
    """A cap or a quota on the items that meet a condition, have one value of an attribute, or both."""

    bound: Literal["at_most", "at_least"]
    count: int
    attribute: str | None
    value: object  # None to count each of the attribute's values apart
    within: int | None  # the count holds in any run of this many places, and not over the whole list
    first: int | None = None  # or it holds in this many places at the top
    where: Expression | None = None

    @property
    def expressions(self) -> dict[str, Expression]:
        return {} if self.where is None else {"where": self.where}

    def to_mapping(self) -> dict[str, object]:
        mapping: dict[str, object] = {self.bound: self.count}
        if self.value is None:
            mapping["per"] = self.attribute
        elif self.attribute == GENRE:
            mapping[GENRE] = self.value
        else:
            mapping |= {"attribute": self.attribute, "value": self.value}
        mapping |= self._expression_mapping() | {"within": self.within, "first": self.first}
        return {key: value for key, value in mapping.items() if value is not None}

    def describe(self) -> str:
        words = [self.bound.replace("_", " "), str(self.count)]
        if self.attribute is not None:
            words.append(f"per {self.attribute}" if self.value is None else f"of {self.attribute} {self.value!r}")
        if self.where is not None:
            words.append(f"where {self.where}")
        if self.within is not None:
            words.append(f"in any {self.within} positions")
        if self.first is not None:
            words.append(f"in the first {self.first}")
        return " ".join(words)


@dataclass(frozen=True)
class Slot(Rule):
    """A position whose item must meet a condition."""

    where: Expression
    position: int  # from 1

    @property
    def expressions(self) -> dict[str, Expression]:
        return {"where": self.where}

    def to_mapping(self) -> dict[str, object]:
        return self._expression_mapping() | {"position": self.position}

    def describe(self) -> str:
        return f"position {self.position} where {self.where}"


@dataclass(frozen=True)
class Pin(Rule):
    item: object
    position: int  # from 1
    insert: bool = False  # whether a pool that lacks the item is given it

    def to_mapping(self) -> dict[str, object]:
        mapping = {"pin": self.item, "position": self.position}
        return mapping | {"insert": True} if self.insert else mapping

    def describe(self) -> str:
        return f"{'insert' if self.insert else 'pin'} {self.item!r} at position {self.position}"


@dataclass(frozen=True)
class Boost(Rule):
    """An addition to relevance. Any list meets it, so it is never relaxed."""

    amount: float | Expression
    where: Expression | None

    @property
    def expressions(self) -> dict[str, Expression]:
        parts = {"boost": self.amount, "where": self.where}
        return {key: part for key, part in parts.items() if isinstance(part, Expression)}

    def to_mapping(self) -> dict[str, object]:
        return {"boost": self.amount, **self._expression_mapping()}

    def describe(self) -> str:
        return f"boost by {self.amount}" + ("" if self.where is None else f" where {self.where}")


@dataclass(frozen=True)
class SimilarityLimit(Rule):
    similarity: float  # the most that any two items of a list may have

    def to_mapping(self) -> dict[str, object]:
        return {"max_similarity": self.similarity}

    def describe(self) -> str:
        return f"no two items more similar than {self.similarity:.4g}"


@dataclass(frozen=True)
class ScoreFloor(Rule):
    share: float

    def to_mapping(self) -> dict[str, object]:
        return {"min_score_kept": self.share}

    def describe(self) -> str:
        return f"keep {self.share:.4g} of the score"


@dataclass(frozen=True)
class Exclusion(Rule):
    """A rule that takes candidates out of the pools before a method sees them. It is never relaxed."""

    def describe(self) -> str:
        return "exclude"


@dataclass(frozen=True)
class ExcludeRated(Exclusion):
    def to_mapping(self) -> dict[str, object]:
        return {"exclude": "rated"}


@dataclass(frozen=True)
class ExcludeItems(Exclusion):
    items: tuple[object, ...]
    user: object = None  # one user or many; None for everyone

    def to_mapping(self) -> dict[str, object]:
        mapping: dict[str, object] = {"exclude": list(self.items)}
        return mapping if self.user is None else mapping | {"user": self.user}


@dataclass(frozen=True)
class ExcludeTable(Exclusion):
    source: object  # a table of items, or of users and items; or text, which may be a path or one item's id

    def to_mapping(self) -> dict[str, object]:
        return {"exclude": self.source}

    def to_params(self) -> dict[str, object]:
        path = os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else None
        return {"exclude": {"table": path}}


@dataclass(frozen=True)
class ExcludeWhere(Exclusion):
    where: Expression

    @property
    def expressions(self) -> dict[str, Expression]:
        return {"exclude_where": self.where}

    def to_mapping(self) -> dict[str, object]:
        return self._expression_mapping()

    def describe(self) -> str:
        return f"exclude where {self.where}"


def parse_exclusion(given: object, number: int = 1, user: object = None) -> Exclusion:
    """From what follows `exclude`, in a rule or as the argument of a pool."""
    is_text = isinstance(given, str)
    is_table = isinstance(given, os.PathLike | Mapping) or hasattr(given, "columns")
    is_rated = is_text and given == "rated"
    if given is None:
        raise OptionError(f"rule {number}: exclude takes items, a table or 'rated', not None")
    if user is not None:
        if is_table or is_rated:
            raise OptionError(f"rule {number}: with `user`, exclude takes a list of items")
        users = as_list(user)
        return ExcludeItems(number, tuple(as_list(given)), users[0] if len(users) == 1 else users)
    if is_rated:
        return ExcludeRated(number)
    if is_text or is_table:
        return ExcludeTable(number, given)
    return ExcludeItems(number, tuple(as_list(given)))
