"""From pools to lists: the kernel, then a repair of what got stuck, then relaxed rules."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from divsvc import checks
from divsvc.errors import DataError, DivsvcError, InfeasibleError, LimitError
from divsvc.methods.batch import Batch
from divsvc.methods.catalogue import Catalogue
from divsvc.methods.kernel.loop import DONE, LIMITED, UNSOUND
from divsvc.methods.kernel.relevance import DEFAULT_SCALE, RANK_SCALE
from divsvc.methods.kernel.single import NOT_DONE
from divsvc.methods.kernel.staging import PADDING
from divsvc.methods.kernel.vectors import SHARED_OUT_FROM
from divsvc.methods.lookup import Lookup
from divsvc.methods.plan import NO_ADJUSTMENT, Lists, Plan
from divsvc.methods.registry import METHODS, kernel_of, one_pool_kernel_of
from divsvc.methods.request import Request
from divsvc.methods.rules.definitions import Boost, Exclusion, Pin, Rule
from divsvc.methods.rules.encoding import encode_boosts, notes_on_idle_rules
from divsvc.methods.rules.relaxing import Relaxer, RuleSet
from divsvc.methods.rules.repair import repair
from divsvc.values.arrays import as_features
from divsvc.values.scores import is_masked

NAMED_LISTS = 3  # how many lists an error names
_NO_NARROW = np.empty((0, 0), np.float32)
_NO_WIDE = np.empty((0, 0), np.float64)

NameOfList = Callable[[int], str]
NameOfCandidate = Callable[[int, int], str]  # from its list and its position in the pool
OneList = tuple[np.ndarray, float, Sequence[int], Sequence[str]]  # its positions, gap, dropped rules and notes


class Picks(NamedTuple):
    """A list for each pool of a batch, but for those that are `impossible`."""

    sizes: np.ndarray
    positions: np.ndarray  # lists x k: places in each pool, then -1 past the list's size
    gaps: dict[int, float]  # by list, where the solver's limit stopped it short of a proof
    dropped: dict[int, list[int]]  # by list: the numbers of the rules that were relaxed
    impossible: Mapping[int, int]  # the lists that were not made, each with its outcome: IMPOSSIBLE or LIMITED
    limited: Sequence[int] = ()  # the lists that dropped a rule at the solver's limit, with no proof that they must


class _LimitCause(str):
    """The cause of a list that may exist, though the solver did not find it."""


class _CatalogueCause(str):
    """A sentence on a rule that no item counts towards. It is about all of the lists, and not one."""


class Picker:
    """A method with its request and rules. It keeps no state between calls, so threads can share it."""

    def __init__(self, request: Request, lookup: Lookup | None = None, ties_by_row: bool = False) -> None:
        """Only rules need a `lookup`. Ties go to the lower catalogue row, or else position."""
        self.request = request
        self.method = METHODS[request.method]
        self.rules = [rule for rule in request.rules if not isinstance(rule, (Exclusion, Boost))]  # those that can fail
        self.lookup = lookup
        self._rule_set = RuleSet(self.rules, lookup)
        self._adjustment = NO_ADJUSTMENT  # what `with_adjustment` gave
        self.boosts = NO_ADJUSTMENT  # by catalogue row, or empty for none
        boosts = [rule for rule in request.rules if isinstance(rule, Boost)]
        if boosts:
            assert lookup is not None, "rules have a lookup"
            self.boosts = encode_boosts(boosts, lookup)
        self._plan = Plan(
            name=request.method,
            method=self.method,
            kernel=kernel_of(request.method),
            tables=self._rule_set.tables,
            k=request.k,
            diversity=float(request.diversity),
            scale=RANK_SCALE if request.score_scale == "rank" else float(request.score_scale or DEFAULT_SCALE),
            ties_by_row=ties_by_row,
            window=request.window or 0,
            focus=request.focus or 0.0,
            adjustment=self.boosts,
        )
        self._one_pool_kernel = one_pool_kernel_of(request.method)

    def with_rules(self, rules: Sequence[Rule], boosts: Sequence[Rule] | None = None) -> "Picker":
        """The same method under other rules, which it does not relax. Unless others are given, its boosts stay."""
        if boosts is None:
            boosts = [rule for rule in self.request.rules if isinstance(rule, Boost) and rule not in rules]
        request = replace(self.request, rules=(*rules, *boosts), on_infeasible="error")
        picker = Picker(request, self.lookup, self._plan.ties_by_row)
        return picker.with_adjustment(self._adjustment) if len(self._adjustment) else picker

    def with_adjustment(self, values: np.ndarray) -> "Picker":
        """The same request, with a finite number for each catalogue row added to its scaled relevance.

        They add to the request's boosts, and take the place of any earlier adjustment. Score kept and its floor stay
        on the ranker's own scores.
        """
        values = np.ascontiguousarray(values, np.float64)
        is_by_row = values.ndim == 1 and (self.lookup is None or len(values) == len(self.lookup.items))
        if not is_by_row or not np.isfinite(values).all():
            raise ValueError("an adjustment must have one finite number for each catalogue row")
        picker = copy(self)
        picker._adjustment = values
        picker._plan = replace(self._plan, adjustment=values + self.boosts if len(self.boosts) else values)
        return picker

    @property
    def scale(self) -> float:
        """The request's `score_scale`, as the kernels take it."""
        return self._plan.scale

    @property
    def pinned(self) -> np.ndarray:
        """By position, up to the last pin's: a catalogue row, or -1."""
        return self._plan.tables.pins

    def pick_from_features(self, scores: np.ndarray, features: object) -> np.ndarray | None:
        """For a request without rules: one pool's list, from its own features. None leaves it to `pick_list`."""
        n = len(scores)
        if self._one_pool_kernel is None or features is None or n > self.method.pool_limit:
            return None
        table = as_features(features, n)
        if table.size >= SHARED_OUT_FROM:
            return None
        plan = self._plan
        positions = np.empty(plan.k, np.int64)
        narrow = table if table.itemsize == _NO_NARROW.itemsize else _NO_NARROW
        wide = _NO_WIDE if narrow is table else table
        size = self._one_pool_kernel.run(scores, narrow, wide, plan.diversity, plan.scale, plan.window, positions)
        if size == NOT_DONE:
            return None
        return positions if size == plan.k else positions[:size]

    def pick_list(self, batch: Batch, catalogue: Catalogue, name: NameOfCandidate) -> OneList:
        """A batch's only list, with the least overhead."""
        n = len(batch.scores)
        if n + len(batch.shown) > self.method.pool_limit:
            check_pool_sizes(batch, self.method.pool_limit)
        outcomes = np.empty(1, np.int64)
        sizes = np.empty(1, np.int64)
        positions = np.empty((1, min(self.request.k, n)), np.int64)
        if self._plan.fill(batch, catalogue, outcomes, sizes, positions):
            return positions[0, : sizes.item()], 0.0, (), ()
        picks = self._finish(batch, catalogue, Lists(outcomes, sizes, positions), name, None)
        self.require_possible(batch, catalogue, picks, lambda _: "the pool")
        notes = notes_on_limited(len(picks.limited))
        return picks.positions[0, : picks.sizes[0]], picks.gaps.get(0, 0.0), picks.dropped.get(0, ()), notes

    def pick(self, batch: Batch, catalogue: Catalogue, name: NameOfCandidate, threads: int | None = None) -> Picks:
        """A list for each pool. `name` words a candidate for an error."""
        largest = int(np.diff(batch.offsets).max(initial=0))
        check_pool_sizes(batch, self.method.pool_limit)
        lists = self._plan.run(batch, catalogue, min(self.request.k, largest), threads)
        return self._finish(batch, catalogue, lists, name, threads)

    def _finish(
        self, batch: Batch, catalogue: Catalogue, lists: Lists, name: NameOfCandidate, threads: int | None
    ) -> Picks:
        is_unsound = lists.outcomes == UNSOUND
        if is_unsound.any():
            raise _why_unsound(batch, int(is_unsound.argmax()), len(catalogue.known), name)
        repair(self._plan, batch, catalogue, lists, threads)
        failed = np.flatnonzero(lists.outcomes != DONE)
        if len(failed) and self.request.on_infeasible == "relax":
            relaxed = Relaxer(self._plan, self._rule_set, batch, catalogue, threads).relax(lists)
            return Picks(lists.sizes, lists.positions, lists.gaps, relaxed.dropped, {}, relaxed.limited)
        impossible = dict(zip(failed.tolist(), lists.outcomes[failed].tolist(), strict=True))
        return Picks(lists.sizes, lists.positions, lists.gaps, {}, impossible)

    def require_possible(self, batch: Batch, catalogue: Catalogue, picks: Picks, who: NameOfList) -> None:
        if picks.impossible:
            raise infeasible(len(picks.impossible), "list", self.causes(batch, catalogue, picks.impossible, who))

    def causes(self, batch: Batch, catalogue: Catalogue, impossible: Mapping[int, int], who: NameOfList) -> list[str]:
        """Why the first few of `Picks.impossible` have no list."""
        causes: list[str] = []
        for number, outcome in islice(impossible.items(), NAMED_LISTS):
            if outcome == LIMITED:
                causes.append(_LimitCause(f"the solver reached its limit on {who(number)}"))
                continue
            rules = Relaxer(self._plan, self._rule_set, batch, catalogue).conflict(number)
            cause = f"{who(number)} can't meet {' with '.join(map(str, rules))}"
            if len(rules) == 1 and isinstance(rules[0], Pin):
                cause += ", as the item is excluded or not in the pool, or the list is too short"
            causes.append(cause)
            assert self.lookup is not None, "rules have a lookup"
            causes += map(_CatalogueCause, notes_on_idle_rules(rules, self.lookup))
        return causes


def check_pool_sizes(batch: Batch, limit: int) -> None:
    """A shown item that a pool lacks joins it in the kernel, and so counts towards `limit`."""
    sizes = np.diff(batch.offsets) - batch.inserted
    checks.within("the pool's size", int(sizes.max(initial=0)), limit)
    for number in np.flatnonzero(sizes + np.diff(batch.shown_spans).ravel() > limit).tolist():
        rows = batch.rows[batch.offsets[number] : batch.offsets[number + 1]]
        added_count = int(np.isin(batch.shown_for(number), rows, invert=True).sum())
        subject = f"the pool's size, with {checks.counted(added_count, 'item')} of `shown` that it lacks,"
        checks.within(subject, int(sizes[number]) + added_count, limit)


def infeasible(count: int, noun: str, causes: Sequence[str]) -> DivsvcError:
    """The error for `count` lists that were not made, from what `Picker.causes` says of some."""
    named = [cause for cause in causes if not isinstance(cause, _CatalogueCause)][:NAMED_LISTS]
    details = f"{checks.counted(count, noun)}: {'; '.join(named)}"
    remedy = (
        "With on_infeasible='relax' (--on-infeasible relax), such lists keep each rule that can hold with those "
        "before it"
    )
    if named and all(isinstance(cause, _LimitCause) for cause in named):
        return LimitError(
            f"no way to meet the rules was found, nor a proof that there is none, for {details}. "
            f"Use fewer rules, a smaller k or smaller pools. {remedy}"
        )
    shared = dict.fromkeys(cause for cause in causes if isinstance(cause, _CatalogueCause))
    sentences = [cause if cause.endswith((".", "?")) else f"{cause}." for cause in shared]
    return InfeasibleError(" ".join([f"the rules can't be met for {details}.", *sentences, remedy]))


def notes_on_limited(lists: int) -> list[str]:
    """For the number of `Picks.limited`."""
    if lists == 0:
        return []
    return [f"{checks.counted(lists, 'list')} dropped a rule at the solver's limit, with no proof that it can't hold."]


def _why_unsound(batch: Batch, number: int, catalogue_size: int, name: NameOfCandidate) -> DataError:
    """Why the kernel refused a pool."""
    span = slice(batch.offsets[number], batch.offsets[number + 1])
    scores = batch.scores[span]
    masked = is_masked(scores)
    first_position: dict[int, int] = {}
    for position, row in enumerate(batch.rows[span].tolist()):
        if not (PADDING if masked[position] else 0) <= row < catalogue_size:
            return DataError(f"{name(number, position)} is not among the catalogue's {catalogue_size:,} items")
        if masked[position]:
            continue
        if not np.isfinite(scores[position]):
            return DataError(
                f"the score of {name(number, position)} is {scores[position]}; "
                "scores must be finite, or -inf for an item that is no candidate"
            )
        if first_position.setdefault(row, position) != position:
            return DataError(
                f"{name(number, position)} is in the pool twice, at positions {first_position[row]} and {position}"
            )
    raise AssertionError("the kernel refused a sound pool")
