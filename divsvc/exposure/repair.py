"""Changing some users' lists until the counts over all users are within their bounds."""

import numpy as np

from divsvc.exposure.chains import move_along_chains
from divsvc.exposure.counting import listed_places, listed_rows
from divsvc.exposure.groups import SPREAD
from divsvc.exposure.making import Remade
from divsvc.exposure.swaps import CAP, NO_PLACE, Swaps, accept, find_swaps
from divsvc.exposure.working import BARRED, BLOCKED, ENTERING, LEAVING, LISTED, NEEDED, OPEN, WorkingLists

FIRST_LOSS = 0.004  # the most that a swap may lose in the first round, in units of a pool's range of relevance
LOSS_GROWTH = 2.0
LAST_FINITE_LOSS = 20.0
GOOD_ROUND = 0.75  # after a round that leaves less than this share of the violation, the loss grows more slowly
CAP_WEIGHT = 1_000  # a floor's is 1, so that no cap gives way to a floor
PATIENCE = 40  # rounds without a better result, before giving up
MOST_EXACT_CANDIDATES = 5_000


def repair(lists: WorkingLists) -> None:
    """Leaves the lists as close to the limits as it could get them, caps first."""
    groups = lists.groups
    has_only_items = (groups.is_per_item | (groups.numbers == SPREAD)).all()
    is_plain = lists.maker.is_plain
    if not (has_only_items and is_plain):
        _Swapper(lists, CAP_WEIGHT).cheapest_first()
    if groups.is_per_item.any() and (is_plain or lists.violations[groups.is_per_item].any()):
        move_along_chains(lists)
    if has_only_items and not lists.maker.picker.rules:  # no lists can do better than the chains'
        return
    for cap_weight in (CAP_WEIGHT, 1):
        _Swapper(lists, cap_weight).search()
    if lists.violations.any() and len(lists.values) <= MOST_EXACT_CANDIDATES:
        from divsvc.exposure.exact import choose_exactly

        choose_exactly(lists)


class _Swapper:
    """Rounds in which each list gives up at most one item, or one group's items, and takes others."""

    def __init__(self, lists: WorkingLists, cap_weight: int) -> None:
        self._lists = lists
        self._groups = lists.groups
        self._first_weights = np.where(lists.groups.signs == CAP, cap_weight, 1)
        self._weights = self._first_weights.copy()
        self._is_movable = np.isfinite(lists.values)  # until its list's rules have stood in the way of a move
        self._failures = np.zeros(lists.batch.lists, np.int64)

    def cheapest_first(self) -> None:
        most_loss = FIRST_LOSS
        while self._lists.violations.any() and most_loss < LAST_FINITE_LOSS:
            before = self._lists.violations.sum()
            self._round(most_loss)
            most_loss *= LOSS_GROWTH**0.5 if self._lists.violations.sum() < GOOD_ROUND * before else LOSS_GROWTH

    def search(self) -> None:
        """Where no swap helps, a violated group weighs more. Its trouble then passes to one that may have a way out."""
        lists = self._lists
        best = lists.standing
        best_positions = lists.positions.copy()
        idle_rounds = 0
        while lists.violations.any() and idle_rounds < PATIENCE:
            if not self._round(np.inf):
                self._weights += self._first_weights * (lists.violations > 0)
            idle_rounds += 1
            if lists.standing < best:
                best = lists.standing
                best_positions = lists.positions.copy()
                idle_rounds = 0
        lists.replace(np.arange(lists.batch.lists), best_positions)

    def _round(self, most_loss: float) -> bool:
        """Returns whether any swap was found."""
        lists = self._lists
        planned = lists.counts.copy()
        swaps = find_swaps.run(
            self._failures.argsort(kind="stable"),
            lists.batch.offsets,
            lists.batch.rows,
            lists.losses(),
            self._is_movable,
            lists.positions,
            listed_rows(lists.batch, lists.positions),
            most_loss,
            *self._limits(),
            planned,
        )
        numbers = np.flatnonzero(swaps.leaving != NO_PLACE)
        if len(numbers) == 0:
            return False
        priorities = self._priorities(swaps, numbers, planned)
        if lists.maker.diversifies:  # the method itself chooses what replaces an item over its cap, if it can
            relieving = numbers[swaps.is_barred[swaps.leaving[numbers]]]
            numbers = np.setdiff1d(numbers, self._accept(relieving, lists.by_method(relieving, priorities)))
        remade = lists.by_priority(numbers, priorities)
        is_failed = ~np.isin(numbers, self._accept(numbers, remade))
        self._learn_from(swaps, numbers[is_failed], remade.positions[is_failed])
        return True

    def _priorities(self, swaps: Swaps, numbers: np.ndarray, planned: np.ndarray) -> np.ndarray:
        batch = self._lists.batch
        is_needed = self._groups.membership.max_by_row((self._groups.signs != CAP) & (planned <= self._lists.bounds))
        priorities = np.where(swaps.is_blocked, np.int8(BLOCKED), np.int8(OPEN))
        listed = listed_places(batch, self._lists.positions)
        priorities[listed] = np.where(is_needed[batch.rows[listed]], NEEDED, LISTED)
        priorities[swaps.leaving[numbers]] = LEAVING
        priorities[swaps.entering[numbers]] = ENTERING
        priorities[swaps.is_barred] = BARRED
        return priorities

    def _accept(self, numbers: np.ndarray, remade: Remade) -> np.ndarray:
        """Take those of the remade lists that lower the weighted violation, in order. Returns their numbers."""
        lists = self._lists
        numbers = numbers[remade.is_valid]
        positions = remade.positions[remade.is_valid]
        is_accepted = np.zeros(len(numbers), bool)
        old_rows = lists.rows_at(numbers, lists.positions[numbers])
        accept.run(old_rows, lists.rows_at(numbers, positions), *self._limits(), lists.counts, is_accepted)
        lists.positions[numbers[is_accepted]] = positions[is_accepted]
        return numbers[is_accepted]

    def _learn_from(self, swaps: Swaps, failed: np.ndarray, positions: np.ndarray) -> None:
        """These lists go after the others from now on, and don't try again what their rules refused."""
        self._failures[failed] += 1
        starts = self._lists.batch.offsets[failed]
        has_entered = (positions == (swaps.entering[failed] - starts)[:, None]).any(axis=1)
        has_stayed = (positions == (swaps.leaving[failed] - starts)[:, None]).any(axis=1)
        self._is_movable[swaps.entering[failed[~has_entered]]] = False
        self._is_movable[swaps.leaving[failed[has_entered & has_stayed]]] = False

    def _limits(self) -> tuple[np.ndarray, ...]:
        """As both kernels take them."""
        return *self._groups.membership, self._groups.signs, self._lists.bounds, self._weights
