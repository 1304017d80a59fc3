"""From the mappings that users write to typed rules. docs/rules.md has the forms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Literal

from divsvc import checks, limits
from divsvc.errors import OptionError
from divsvc.methods.rules.definitions import (
    GENRE,
    Boost,
    Count,
    ExcludeWhere,
    Exclusion,
    Pin,
    Rule,
    RuleMapping,
    ScoreFloor,
    SimilarityLimit,
    Slot,
    parse_exclusion,
)
from divsvc.methods.rules.expressions import EXPRESSION_KEYS, TODAY, parse_expressions

LARGEST_BOOST = 1e6  # relevance runs from 0 to 1, and must still be told apart beside it


def parse_rules(rules: object, k: int) -> tuple[Rule, ...]:
    """From one mapping, or a list of them in order of priority, for lists of k items."""
    if not isinstance(rules, list | tuple):
        if not isinstance(rules, Mapping):
            raise OptionError(f"rules must be a list of mappings such as {{'at_most': 2, 'per': 'genre'}}: {rules!r}")
        rules = [rules]
    parsed = tuple([_parse_or_recall(number, fields) for number, fields in enumerate(rules, 1)])
    _check_positions([rule for rule in parsed if isinstance(rule, (Pin, Slot))], k)
    return parsed


def _parse_or_recall(number: int, fields: object) -> Rule:
    """A live service gives most of its rules again with each call. Only plain values can't have changed since."""
    if type(fields) is dict and "pin" not in fields:
        for key, value in fields.items():
            kind = type(value)
            if type(key) is not str or kind not in (str, int, float) or (kind is str and TODAY in value.lower()):
                break
        else:
            return _parse_plain_rule(number, **fields)
    return _parse_rule(number, fields)


@lru_cache(maxsize=1024, typed=True)
def _parse_plain_rule(number: int, /, **fields: object) -> Rule:
    return _parse_rule(number, fields)


def _parse_count(number: int, fields: RuleMapping) -> Count:
    name = f"rule {number}"
    bound: Literal["at_most", "at_least"] = "at_most" if "at_most" in fields else "at_least"
    count = checks.integer(f"{name}: {bound}", fields[bound], least=0, limit=limits.POOL_SIZE)
    places = {
        key: checks.integer(f"{name}: {key}", fields[key], limit=limits.POOL_SIZE)
        for key in ("first", "within")
        if key in fields
    }
    if len(places) > 1:
        raise OptionError(f"{name} can have `first` or `within`, not both")
    where = parse_expressions(name, fields, ["where"]).get("where")
    counted = fields.keys() & {GENRE, "per", "attribute", "value"}
    if counted not in ({GENRE}, {"per"}, {"attribute", "value"}) and (counted or where is None):
        raise OptionError(f"{name} must say what it counts: where, genre, per, or attribute with value")
    attribute = None
    if counted:
        attribute = checks.label(f"{name}: the attribute", fields.get("per", fields.get("attribute", GENRE)))
    return Count(
        number=number,
        bound=bound,
        count=count,
        attribute=GENRE if attribute == "genres" else attribute,
        value=_one_value(name, fields.get(GENRE, fields.get("value"))) if counted - {"per"} else None,
        within=places.get("within"),
        first=places.get("first"),
        where=where,
    )


def _parse_pin(number: int, fields: RuleMapping) -> Pin:
    name = f"rule {number}"
    insert = fields.get("insert", False)
    if not isinstance(insert, bool):
        raise OptionError(f"{name}: insert must be true or false, not {insert!r}")
    return Pin(number, _one_value(name, fields["pin"]), _position(name, fields), insert)


def _parse_slot(number: int, fields: RuleMapping) -> Slot:
    name = f"rule {number}"
    return Slot(number, parse_expressions(name, fields, ["where"])["where"], _position(name, fields))


def _parse_boost(number: int, fields: RuleMapping) -> Boost:
    name = f"rule {number}"
    if isinstance(fields["boost"], str):
        expressions = parse_expressions(name, fields, ["boost", "where"])
        return Boost(number, expressions["boost"], expressions.get("where"))
    amount = checks.number(f"{name}: boost", fields["boost"], -LARGEST_BOOST, LARGEST_BOOST)
    if "where" not in fields:
        raise OptionError(f"{name} adds the same to every item; say with `where` which ones it boosts")
    return Boost(number, amount, parse_expressions(name, fields, ["where"])["where"])


def _parse_floor(number: int, fields: RuleMapping) -> ScoreFloor:
    return ScoreFloor(number, checks.number(f"rule {number}: min_score_kept", fields["min_score_kept"], 0, 1))


def _parse_similarity(number: int, fields: RuleMapping) -> SimilarityLimit:
    return SimilarityLimit(number, checks.number(f"rule {number}: max_similarity", fields["max_similarity"], 0, 1))


def _parse_exclude(number: int, fields: RuleMapping) -> Exclusion:
    return parse_exclusion(fields["exclude"], number, fields.get("user"))


def _parse_exclude_where(number: int, fields: RuleMapping) -> Exclusion:
    return ExcludeWhere(number, parse_expressions(f"rule {number}", fields, ["exclude_where"])["exclude_where"])


@dataclass(frozen=True)
class _Form:
    parse: Callable[[int, RuleMapping], Rule]
    further_keys: tuple[str, ...] = ()


_COUNT = _Form(_parse_count, (GENRE, "per", "attribute", "value", "where", "first", "within", *EXPRESSION_KEYS))
_SLOT = _Form(_parse_slot, ("position", *EXPRESSION_KEYS))

# By the key that says which kind of rule a mapping is. A slot has no key of its own.
_FORMS = {
    "at_most": _COUNT,
    "at_least": _COUNT,
    "pin": _Form(_parse_pin, ("position", "insert")),
    "boost": _Form(_parse_boost, ("where", *EXPRESSION_KEYS)),
    "exclude": _Form(_parse_exclude, ("user",)),
    "exclude_where": _Form(_parse_exclude_where, EXPRESSION_KEYS),
    "min_score_kept": _Form(_parse_floor),
    "max_similarity": _Form(_parse_similarity),
}
_KEYS = dict.fromkeys([*_FORMS, *(key for form in _FORMS.values() for key in form.further_keys)])


def _parse_rule(number: int, fields: object) -> Rule:
    if type(fields) is not dict and not isinstance(fields, Mapping):
        raise OptionError(f"rule {number} must be a mapping, not {fields!r}")
    return _form_of(number, *fields).parse(number, fields)


@lru_cache(maxsize=1024)
def _form_of(number: int, *keys: str) -> _Form:
    name = f"rule {number}"
    for key in keys:
        checks.choice(f"key in {name}:", key, _KEYS)
    kinds = [kind for kind in _FORMS if kind in keys]
    is_slot = not kinds and "where" in keys and "position" in keys
    if len(kinds) != 1 and not is_slot:
        raise OptionError(f"{name} must have exactly one of {', '.join(_FORMS)}; or where with position")
    kind = "where" if is_slot else kinds[0]
    form = _SLOT if is_slot else _FORMS[kind]
    strays = [key for key in keys if key != kind and key not in form.further_keys]
    if strays:
        raise OptionError(f"{name}: {strays[0]!r} does not go with {kind!r}")
    return form


def _position(name: str, fields: RuleMapping) -> int:
    position = fields.get("position")
    return position if type(position) is int and position > 0 else checks.integer(f"{name}: position", position)


def _one_value(name: str, given: object) -> object:
    """As a plain Python value, so that a run can record it."""
    value = given.tolist() if hasattr(given, "tolist") else given
    if type(value) not in (int, str) and (value is None or isinstance(value, list | tuple | set | Mapping)):
        raise OptionError(f"{name} takes one value, not {given!r}; write a rule for each")
    return value


def _check_positions(rules: list[Pin | Slot], k: int) -> None:
    for rule in rules:
        if rule.position > k:
            raise OptionError(f"rule {rule.number}: position {rule.position} is past the list's end, as k is {k}")
    for earlier, later in combinations([rule for rule in rules if isinstance(rule, Pin)], 2):
        if earlier.item == later.item or earlier.position == later.position:
            raise OptionError(f"{earlier} and {later} pin the same item or position")
