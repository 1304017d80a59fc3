"""A request's limits as groups of items, each with one cap or one floor."""

from dataclasses import dataclass

import numpy as np

from divsvc import checks
from divsvc.errors import DataError
from divsvc.exposure.counting import NO_ITEM, Membership
from divsvc.exposure.swaps import CAP, FLOOR
from divsvc.methods.lookup import Attribute, Lookup
from divsvc.methods.request import Request
from divsvc.methods.rules.exposure_limits import ITEM, MOST_LISTS, ExposureLimit

SPREAD = 0  # stands for a limit's number, in the group that `spread` gives each item
ROUNDING = 1e-6  # of a row: 0.07 x 100 is 7.000000000000001


@dataclass(frozen=True)
class _LimitGroups:
    """The groups of one limit."""

    members: Attribute  # a group is a code
    amounts: np.ndarray
    item_rows: np.ndarray  # for a limit per item


class Groups:
    """The groups of all limits, numbered together. The arrays are by group.

    Attributes:
        numbers: The number of its limit, or SPREAD.
        signs: CAP or FLOOR.
        item_rows: Its item's catalogue row in a limit per item, or else NO_ITEM.
        is_per_item: Whether it is of a limit per item.
        values: Its attribute's value in a limit per attribute, or else None.
        notes: What the limits leave unlimited.
    """

    def __init__(self, request: Request, lookup: Lookup, user_share: float = 1.0) -> None:
        """For a sample, `user_share` of all users, the numbers of lists shrink to that share."""
        limits = list(request.exposure or ())
        self.limits = {limit.number: limit for limit in limits}
        self.items = lookup.items
        self.notes: list[str] = []
        every_item = ExposureLimit(SPREAD, "at_most", MOST_LISTS, ITEM, None)
        limits = [*limits, every_item] if request.spread else limits
        parts = [_groups_of(limit, lookup, self.notes) for limit in limits]
        sizes = [len(part.amounts) for part in parts]
        self.numbers = np.repeat([limit.number for limit in limits], sizes)
        self.signs = np.repeat([CAP if limit.is_cap else FLOOR for limit in limits], sizes)
        self.item_rows = np.concatenate([part.item_rows for part in parts])
        self.is_per_item = (self.item_rows != NO_ITEM) & (self.numbers != SPREAD)
        self.values = [value for part in parts for value in part.members.values]
        self._amounts = np.concatenate([part.amounts for part in parts])
        self._is_share = np.repeat([limit.is_share for limit in limits], sizes)
        if user_share < 1:
            sampled = np.where(
                self.signs == CAP, np.ceil(self._amounts * user_share), np.floor(self._amounts * user_share)
            )
            self._amounts = np.where(self._is_share, self._amounts, sampled)

        firsts = np.cumsum(sizes) - sizes
        rows = np.concatenate([part.members.rows for part in parts])
        groups = np.concatenate([part.members.codes + first for part, first in zip(parts, firsts, strict=True)])
        starts = np.concatenate([[0], np.bincount(rows, minlength=len(lookup.items)).cumsum()])
        self.membership = Membership(starts, groups[np.lexsort((groups, rows))], np.where(self._is_share, request.k, 1))

    def __len__(self) -> int:
        return len(self.numbers)

    def bounds(self, rows: int) -> np.ndarray:
        """Each cap or floor as a whole number, when all the lists together have that many rows."""
        amounts = np.where(self._is_share, self._amounts * rows, self._amounts)
        whole = np.where(self.signs == CAP, np.floor(amounts + ROUNDING), np.ceil(amounts - ROUNDING))
        return whole.clip(0, MOST_LISTS).astype(np.int64)

    def violations(self, counts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """How far each count is past its bound."""
        return (self.signs * (counts - bounds)).clip(min=0)

    def standing(self, counts: np.ndarray, bounds: np.ndarray) -> tuple[int, int]:
        """The excess over all caps, and the shortfall from all floors. Less is better, in that order."""
        violations = self.violations(counts, bounds)
        return int(violations[self.signs == CAP].sum()), int(violations[self.signs == FLOOR].sum())

    def adjustment(self, prices: np.ndarray) -> np.ndarray:
        """What prices add to each catalogue row's relevance."""
        return -self.membership.sum_by_row(prices)

    def name(self, group: int) -> str:
        """Such as "item 318" or "seller 'acme'", and "the matching items" for a condition alone."""
        if self.item_rows[group] != NO_ITEM:
            return f"item {self.items.own_ids(self.item_rows[[group]]).tolist()[0]!r}"
        per = self.limits[self.numbers[group]].per
        return "the matching items" if per is None else f"{per} {self.values[group]!r}"


def _groups_of(limit: ExposureLimit, lookup: Lookup, notes: list[str]) -> _LimitGroups:
    size = len(lookup.items)
    if limit.per is None or limit.per == ITEM:
        rows = np.arange(size)
        codes = np.zeros(size, np.int64) if limit.per is None else rows
        attribute = Attribute(rows, codes, [None] * (1 if limit.per is None else size))
    else:
        attribute = lookup.get_groups(limit.per, limit.is_cap)
    is_counted = np.ones(size, bool) if limit.where is None else lookup.matches(limit.where)
    is_member = is_counted[attribute.rows]
    pairs = np.unique(attribute.codes[is_member] * size + attribute.rows[is_member])
    codes, rows = np.divmod(pairs, max(size, 1))
    if len(rows) == 0:
        close = None if limit.where is None or is_counted.any() else lookup.close_value(limit.where)
        ending = "." if close is None else f"; did you mean {close!r}?"
        notes.append(f"No item counts towards {limit}{ending}")

    is_used = np.full(len(attribute.values), limit.per is None)
    is_used[codes if limit.is_cap else codes[~lookup.is_unavailable[rows]]] = True  # what is off sale has no floor
    if isinstance(limit.amount, str):
        amounts = _amounts_from_attribute(limit, lookup, Attribute(rows, codes, attribute.values))
        unlimited = int((is_used & np.isnan(amounts)).sum())
        if unlimited:
            counted = checks.counted(unlimited, str(limit.per))
            notes.append(f"There is no {limit.amount} for {counted}, which {limit} leaves unlimited.")
        is_used &= ~np.isnan(amounts)
    else:
        amounts = np.full(len(is_used), float(limit.amount))

    used = np.flatnonzero(is_used)
    is_kept = is_used[codes]
    members = Attribute(
        rows[is_kept], used.searchsorted(codes[is_kept]), [attribute.values[code] for code in used.tolist()]
    )
    return _LimitGroups(members, amounts[used], used if limit.per == ITEM else np.full(len(used), NO_ITEM))


def _amounts_from_attribute(limit: ExposureLimit, lookup: Lookup, members: Attribute) -> np.ndarray:
    """By code: the number that its items have, or NaN if none has one."""
    numbers = _numbers(limit, lookup)[members.rows]
    lowest = np.full(len(members.values), np.nan)
    highest = lowest.copy()
    np.fmin.at(lowest, members.codes, numbers)
    np.fmax.at(highest, members.codes, numbers)
    differs = lowest < highest
    if differs.any():
        code = int(differs.argmax())
        raise DataError(
            f"{limit} needs one {limit.amount} for each {limit.per}, "
            f"and the items of {members.values[code]!r} have from {lowest[code]:g} to {highest[code]:g}"
        )
    return lowest


def _numbers(limit: ExposureLimit, lookup: Lookup) -> np.ndarray:
    """By catalogue row: the attribute that a limit takes its number from, or NaN."""
    import pyarrow as pa

    from divsvc.reranking.expression_types import describe_text_column

    name = checks.choice(f"attribute in {limit}:", limit.amount, lookup.column_names())
    column = lookup.column(name)
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not (is_numeric or pa.types.is_decimal(column.type) or pa.types.is_null(column.type)):
        is_text = pa.types.is_string(column.type)
        problem = (
            describe_text_column(lookup.get_ambiguities(name)) if is_text else f"{name!r} holds {column.type} values"
        )
        raise DataError(f"{limit} needs one number for each item, and {problem}")
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
