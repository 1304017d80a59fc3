"""Lists that can't meet every rule: which rules to keep, and which of them conflict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divsvc.methods.batch import Batch
from divsvc.methods.catalogue import Catalogue
from divsvc.methods.kernel.loop import DONE, IMPOSSIBLE, LIMITED
from divsvc.methods.kernel.mask_state import LEAST
from divsvc.methods.lookup import Lookup
from divsvc.methods.plan import Lists, Plan
from divsvc.methods.rules.definitions import Rule
from divsvc.methods.rules.encoding import COUNTING, NO_RULES, RuleTables, encode_rules
from divsvc.methods.rules.insertion import with_only
from divsvc.methods.rules.repair import make_lists

Choice = tuple[int, ...]  # some of the rules, as rising indices into `RuleSet.rules`


class RuleSet:
    """Rules that are encoded once. The tables for some of them are cut from the whole, with no second look-up."""

    def __init__(self, rules: Sequence[Rule], lookup: Lookup | None) -> None:
        self.rules = rules
        self._lookup = lookup
        self.tables = self._encode(rules)

    def tables_of(self, choice: Choice) -> RuleTables:
        assert self._lookup is not None, "rules have a lookup"
        chosen = [self.rules[index] for index in choice]
        others = self._encode([rule for rule in chosen if not isinstance(rule, COUNTING)])
        counts = tuple(rule for rule in chosen if isinstance(rule, COUNTING))
        counted = self._lookup.derived(counts, lambda: self._cut_counts(choice))  # as `encode_rules` keeps them
        return others._replace(starts=counted.starts, groups=counted.groups, bounds=counted.bounds)

    def _cut_counts(self, choice: Choice) -> RuleTables:
        is_chosen = np.zeros(len(self.rules), bool)
        is_chosen[list(choice)] = True
        is_kept = is_chosen[self._rule_of_group]
        is_kept_entry = is_kept[self.tables.groups]
        kept_before = np.concatenate([[0], is_kept_entry.cumsum()])
        new_numbers = is_kept.cumsum() - 1
        return NO_RULES._replace(
            starts=kept_before[self.tables.starts],
            groups=new_numbers[self.tables.groups[is_kept_entry]],
            bounds=self.tables.bounds[is_kept],
        )

    def _encode(self, rules: Sequence[Rule]) -> RuleTables:
        if not rules:
            return NO_RULES
        assert self._lookup is not None, "rules have a lookup"
        return encode_rules(rules, self._lookup)

    @cached_property
    def _rule_of_group(self) -> np.ndarray:
        """Groups stand in their rules' order, but those with a least count come first."""
        bounds = [self._encode([rule]).bounds for rule in self.rules]
        indices = np.repeat(np.arange(len(bounds)), [len(own) for own in bounds])
        return indices[np.argsort(np.concatenate(bounds)[:, LEAST] == 0, kind="stable")]


@dataclass(frozen=True)
class Relaxed:
    dropped: dict[int, list[int]]  # by list: the numbers of the rules that it dropped
    limited: list[int]  # the lists that dropped one at the solver's limit


class Relaxer:
    """Tries some of the rules on some of a batch's pools. A plain list shows that they can hold."""

    def __init__(
        self, plan: Plan, rule_set: RuleSet, batch: Batch, catalogue: Catalogue, threads: int | None = None
    ) -> None:
        self._plan = plan
        self._rule_set = rule_set
        self._batch = batch
        self._catalogue = catalogue
        self._threads = threads
        self._width = min(plan.k, int(np.diff(batch.offsets).max()))
        self._all_rules = tuple(range(len(rule_set.rules)))
        self._last_failure = np.full(batch.lists, IMPOSSIBLE)  # by list: the outcome of its last failed try
        self._is_limited = np.zeros(batch.lists, bool)

    def relax(self, lists: Lists) -> Relaxed:
        """Make each list that is not done, keeping each rule, in order, that can hold with those kept before it."""
        self._last_failure[:] = lists.outcomes
        dropped = {}
        for kept, numbers in self._split(np.flatnonzero(lists.outcomes != DONE), (), self._all_rules):
            lists.update(numbers, self._make(self._plan, numbers, kept))
            lost = [self._rule_set.rules[index].number for index in sorted(set(self._all_rules) - set(kept))]
            dropped.update({number: list(lost) for number in numbers.tolist()})
        return Relaxed(dict(sorted(dropped.items())), np.flatnonzero(self._is_limited).tolist())

    def conflict(self, number: int) -> list[Rule]:
        """For a pool that has no list: rules that can't hold together, though any fewer of them can."""
        needed = self._all_rules
        for index in reversed(self._all_rules):
            rest = tuple(other for other in needed if other != index)
            if rest and self._make(self._plan.by_score(), np.array([number]), rest).outcomes[0] == IMPOSSIBLE:
                needed = rest
        return [self._rule_set.rules[index] for index in needed]

    def _add(self, numbers: np.ndarray, kept: Choice, pending: Choice) -> list[tuple[Choice, np.ndarray]]:
        """These lists, which can meet `kept`, grouped by the rules that they have once `pending` is tried."""
        outcomes = self._make(self._plan.by_score(), numbers, kept + pending).outcomes
        is_met = outcomes == DONE
        groups = [(kept + pending, numbers[is_met])] if is_met.any() else []
        if is_met.all():
            return groups
        self._last_failure[numbers[~is_met]] = outcomes[~is_met]
        return groups + self._split(numbers[~is_met], kept, pending)

    def _split(self, numbers: np.ndarray, kept: Choice, pending: Choice) -> list[tuple[Choice, np.ndarray]]:
        """`_add` for lists that can't meet all of `pending`. By halves, one bad rule among many takes few tries."""
        if len(pending) == 1:
            self._is_limited[numbers] |= self._last_failure[numbers] == LIMITED
            return [(kept, numbers)]
        first_half = pending[: len(pending) // 2]
        second_half = pending[len(pending) // 2 :]
        groups = []
        for so_far, some in self._add(numbers, kept, first_half):
            is_known_to_fail = so_far == kept + first_half
            groups += (self._split if is_known_to_fail else self._add)(some, so_far, second_half)
        return groups

    def _make(self, plan: Plan, numbers: np.ndarray, choice: Choice) -> Lists:
        variant = replace(plan, tables=self._rule_set.tables_of(choice))
        batch = with_only(self._batch.take(numbers), variant.tables.pins)
        return make_lists(variant, batch, self._catalogue, self._width, self._threads)
