"""Rules as the arrays that the mask and the solver read. Exclusions are applied to the pools beforehand."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.methods.kernel.mask_state import (
    ANY_SIMILARITY,
    BOUND_COLUMNS,
    END,
    IF_PRESENT,
    LEAST,
    MOST,
    NO_END,
    NO_FLOOR,
    START,
    WINDOW,
)
from divsvc.methods.lookup import Attribute, Lookup
from divsvc.methods.rules.definitions import Boost, Count, Pin, Rule, ScoreFloor, SimilarityLimit, Slot
from divsvc.methods.rules.expressions import Expression
from divsvc.values.ambiguity import fold_label
from divsvc.values.labels import label_of

NO_CAP = 2**40
NO_PIN = -1
SIMILARITY_SLACK = 1e-6  # for float32's rounding, so that a pair at the limit itself is allowed
DECIMAL = re.compile(r"-?\d+[.,]\d+")
COUNTING = (Count, Slot)  # the rules that become groups of items


class RuleTables(NamedTuple):
    """`kernel.mask_state` describes each."""

    starts: np.ndarray
    groups: np.ndarray
    bounds: np.ndarray
    pins: np.ndarray
    floor: float
    max_similarity: float

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.groups.nbytes + self.bounds.nbytes


_NONE = np.empty(0, np.int64)
NO_RULES = RuleTables(
    starts=_NONE,
    groups=_NONE,
    bounds=np.empty((0, BOUND_COLUMNS), np.int64),
    pins=_NONE,
    floor=NO_FLOOR,
    max_similarity=ANY_SIMILARITY,
)


def encode_rules(rules: Sequence[Rule], lookup: Lookup) -> RuleTables:
    if not rules:
        return NO_RULES
    counts = tuple([rule for rule in rules if isinstance(rule, COUNTING)])
    # The counts take a pass over the catalogue, so requests that differ only in their other rules share them.
    counted = lookup.derived(counts, lambda: _encode_counts(counts, lookup))
    pins = []
    floor = NO_FLOOR
    max_similarity = ANY_SIMILARITY
    for rule in rules:
        if isinstance(rule, Pin):
            pins.append(rule)
        elif isinstance(rule, ScoreFloor):
            floor = max(floor, rule.share)
        elif isinstance(rule, SimilarityLimit):
            if not lookup.has_features:
                raise OptionError(f"{rule} needs features, and {lookup.name} has none")
            max_similarity = min(max_similarity, rule.similarity + SIMILARITY_SLACK)
    return RuleTables(counted.starts, counted.groups, counted.bounds, _encode_pins(pins, lookup), floor, max_similarity)


def encode_boosts(boosts: Sequence[Boost], lookup: Lookup) -> np.ndarray:
    """Their sum, by catalogue row."""

    def add_up() -> np.ndarray:
        total = np.zeros(len(lookup.items))
        for boost in boosts:
            if isinstance(boost.amount, Expression):
                total += lookup.amounts(boost.amount, boost.where)
            elif boost.where is not None:
                total += boost.amount * lookup.matches(boost.where)
        return total

    return lookup.derived(tuple(boosts), add_up)


def notes_on_idle_rules(rules: Sequence[Rule], lookup: Lookup) -> list[str]:
    """A cap on a value that no item has is met by any list, but the value may be misspelt. So may a condition."""
    notes = []
    for rule in rules:
        if getattr(rule, "value", None) is not None or getattr(rule, "where", None) is not None:
            notes += lookup.derived(("notes", rule), partial(_notes_on, rule, lookup))
    return notes


def _notes_on(rule: Rule, lookup: Lookup) -> list[str]:
    if isinstance(rule, Count) and rule.value is not None and not _codes_of(rule, lookup):
        values = [label_of(value) for value in lookup.attribute(str(rule.attribute)).values]
        return [f"No item counts towards {rule}; {checks.suggestion(rule.value, values)}"]
    where = getattr(rule, "where", None)
    if where is not None and not lookup.matches(where).any():
        close = lookup.close_value(where)
        ending = "." if close is None else f"; did you mean {close!r}?"
        return [f"No item meets the condition of {rule}{ending}"]
    return []


def _encode_counts(rules: Sequence[Count | Slot], lookup: Lookup) -> RuleTables:
    """Each counted value is a group of items with its bounds. Groups that have a least count come first."""
    bounded = [(rule, _bounds_of(rule)) for rule in rules]
    quotas = [(rule, bound) for rule, bound in bounded if bound[LEAST] > 0]
    caps = [(rule, bound) for rule, bound in bounded if bound[MOST] < NO_CAP]
    rows = [_NONE]
    groups = [_NONE]
    bounds = [NO_RULES.bounds]
    group_count = 0
    for rule, bound in [*quotas, *caps]:
        members = _members(rule, lookup)
        rows.append(members.rows)
        groups.append(members.codes + group_count)
        bounds.append(np.tile(bound, (len(members.values), 1)))
        group_count += len(members.values)
    row = np.concatenate(rows)
    group = np.concatenate(groups)
    starts = np.concatenate([[0], np.bincount(row, minlength=len(lookup.items)).cumsum()])
    return NO_RULES._replace(starts=starts, groups=group[np.lexsort((group, row))], bounds=np.concatenate(bounds))


def _bounds_of(rule: Count | Slot) -> np.ndarray:
    bound = np.zeros(BOUND_COLUMNS, np.int64)
    bound[MOST] = NO_CAP
    if isinstance(rule, Slot):
        bound[LEAST] = 1
        bound[START] = rule.position - 1
        bound[END] = rule.position
    else:
        bound[LEAST if rule.bound == "at_least" else MOST] = rule.count
        bound[WINDOW] = rule.within or 0
        bound[END] = rule.first or NO_END
        bound[IF_PRESENT] = rule.attribute is not None and rule.value is None
    return bound


def _encode_pins(pins: Sequence[Pin], lookup: Lookup) -> np.ndarray:
    if not pins:
        return _NONE
    items = [pin.item for pin in pins]
    pinned = lookup.items.search(items).tolist()
    if min(pinned) < 0:
        lookup.items.require(items, " in the rules")
    if len(set(pinned)) < len(pins):
        raise OptionError(f"{' and '.join(map(str, pins))} pin the same item")
    rows = [NO_PIN] * max([pin.position for pin in pins])
    for pin, row in zip(pins, pinned, strict=True):
        rows[pin.position - 1] = row
    return np.array(rows, np.int64)


def _members(rule: Count | Slot, lookup: Lookup) -> Attribute:
    """The items that a rule counts, by value."""
    if isinstance(rule, Slot) or rule.attribute is None:
        members = Attribute.of_one_value(np.arange(len(lookup.items)))
    elif rule.value is None:
        members = lookup.get_groups(rule.attribute, is_cap=rule.bound == "at_most")
    else:
        attribute = lookup.attribute(rule.attribute)
        members = Attribute.of_one_value(np.unique(attribute.rows[np.isin(attribute.codes, _codes_of(rule, lookup))]))
    if rule.where is None:
        return members
    is_met = lookup.matches(rule.where)[members.rows]
    return Attribute(members.rows[is_met], members.codes[is_met], members.values)


def _codes_of(rule: Count, lookup: Lookup) -> list[int]:
    """The attribute's values that are the rule's. Text that differs from one only in case is a slip."""
    attribute = lookup.attribute(str(rule.attribute))
    ambiguities = lookup.get_ambiguities(str(rule.attribute))
    ambiguities.check_equality(rule.value)
    spellings = lookup.derived(("spellings", rule.attribute), lambda: _codes_by_spelling(attribute))
    wanted = label_of(rule.value)
    alike = spellings.get(_loosely(wanted), [])
    if not isinstance(rule.value, str) or _loosely(wanted) in ("true", "false"):
        return alike
    if not alike and (number := _as_number(rule, lookup)) is not None:
        return spellings.get(_loosely(label_of(number)), [])
    exact = [code for code in alike if label_of(attribute.values[code]) == wanted]
    if alike and not exact:
        raise OptionError(f"no item counts towards {rule}; did you mean {attribute.values[alike[0]]!r}?")
    cap_codes = ambiguities.cap_codes
    if rule.bound != "at_most" or cap_codes is None:
        return exact
    return [code for code in alike if cap_codes[code] == cap_codes[exact[0]]]


def _as_number(rule: Count, lookup: Lookup) -> float | None:
    """The number that the rule's text spells, such as "19.90" or "19,90", if its attribute holds numbers."""
    if not DECIMAL.fullmatch(str(rule.value)) or not lookup.holds_decimals(str(rule.attribute)):
        return None
    return float(str(rule.value).replace(",", "."))


def _codes_by_spelling(attribute: Attribute) -> dict[str, list[int]]:
    codes: dict[str, list[int]] = {}
    for code, value in enumerate(attribute.values):
        codes.setdefault(_loosely(label_of(value)), []).append(code)
    return codes


def _loosely(label: str) -> str:
    """Attributes are stored as text, in which True may be "true" or "TRUE", and 3 may be "3.0"."""
    whole, _, decimals = label.partition(".")
    is_whole_number = whole.lstrip("-").isdecimal() and not decimals.strip("0")
    return whole if is_whole_number else fold_label(label)
