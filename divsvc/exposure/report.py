"""What an allocation came to, with the team's own ids: for a run to store, or a call to return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from divsvc import checks
from divsvc.exposure.allocation import Allocation, Tally
from divsvc.exposure.counting import NO_ITEM
from divsvc.exposure.groups import SPREAD
from divsvc.exposure.swaps import CAP
from divsvc.exposure.sweeps import SCORE_UNITS
from divsvc.methods.rules.exposure_limits import ITEM

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, list[object]]


@dataclass(frozen=True)
class ExposureReport:
    """What `exposure` and `spread` did to a set of lists.

    Attributes:
        limits: By column, the rows of the table `exposure_limits`: each floor, and each cap that has a price or
            whose items are shown. `item_id` is your own id.
        prices: By item, what was taken off its relevance. Items without a price are left out.
        score_kept: The lists' mean score kept.
        unlimited_score_kept: The same without `exposure` and `spread`.
        notes: What the limits leave unlimited, and the floors that gave way.
    """

    limits: Columns
    prices: dict[int | str, float]
    score_kept: float
    unlimited_score_kept: float
    notes: list[str]

    @property
    def cost(self) -> float:
        """The score kept that was given up."""
        return self.unlimited_score_kept - self.score_kept

    def to_pandas(self) -> "pd.DataFrame":
        """`limits` as a table."""
        import pandas as pd

        return pd.DataFrame({name: pd.array(values) for name, values in self.limits.items()})

    def __repr__(self) -> str:
        return f"<ExposureReport: {checks.counted(len(self.prices), 'priced item')}, at a cost of {self.cost:.1%}>"

    def __deepcopy__(self, memo: object) -> "ExposureReport":
        """pandas copies a frame's `attrs` in every operation."""
        return self


def report_on(allocation: Allocation, final: Tally) -> ExposureReport:
    """`final` is the sum of what `Decision.lists_of` gave for all the parts, which this confirms."""
    allocation.confirm(final)
    adjustment = allocation.decision.adjustment
    priced = np.flatnonzero(adjustment)
    own_ids = allocation.groups.items.own_ids(priced).tolist()
    units = SCORE_UNITS * max(allocation.lists, 1)
    return ExposureReport(
        limits=_limit_columns(allocation),
        prices=dict(zip(own_ids, (-adjustment[priced]).tolist(), strict=True)),
        score_kept=final.score_kept / units,
        unlimited_score_kept=allocation.unlimited_score_kept / units,
        notes=[*allocation.groups.notes, *_notes_on_unmet(allocation)],
    )


def _limit_columns(allocation: Allocation) -> Columns:
    groups = allocation.groups
    is_told = (groups.signs != CAP) | (allocation.counts > 0) | (allocation.prices != 0)
    told = np.flatnonzero(is_told & (groups.numbers != SPREAD))
    numbers = groups.numbers[told].tolist()
    attributes = {number: None if limit.per == ITEM else limit.per for number, limit in groups.limits.items()}
    rows = groups.item_rows[told]
    is_cap = groups.signs[told] == CAP
    return {
        "limit_number": numbers,
        "item_id": _only(rows != NO_ITEM, groups.items.own_ids(rows.clip(min=0))),
        "attribute": [attributes[number] for number in numbers],
        "value": [None if groups.values[group] is None else str(groups.values[group]) for group in told.tolist()],
        "at_most": _only(is_cap, allocation.bounds[told]),
        "at_least": _only(~is_cap, allocation.bounds[told]),
        "shown": allocation.counts[told].tolist(),
        "shortfall": allocation.shortfalls[told].tolist(),
        "price": allocation.prices[told].tolist(),
    }


def _only(is_known: np.ndarray, values: np.ndarray) -> list[object]:
    return [value if known else None for known, value in zip(is_known.tolist(), values.tolist(), strict=True)]


def _notes_on_unmet(allocation: Allocation) -> list[str]:
    groups = allocation.groups
    violations = groups.violations(allocation.counts, allocation.bounds)
    notes = []
    for number, limit in groups.limits.items():
        own = violations * (groups.numbers == number)
        if own.any():
            amount = checks.counted(int(own.sum()), "row" if limit.is_share else "list")
            what = f"The lists that stay exceed {limit}" if limit.is_cap else f"The lists fall short of {limit}"
            notes.append(f"{what} by {amount}, most of all for {groups.name(int(own.argmax()))}.")
    return notes
