"""One set of lists with each user's values, and the means and changes that follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from divsvc.metrics import changes
from divsvc.metrics.changes import Change
from divsvc.metrics.lists import Lists
from divsvc.metrics.registry import RUN_METRICS, direction
from divsvc.service.evaluation.measuring import Measurer
from divsvc.service.evaluation.sources import ListSource, each_group_of_users, wanted_shares
from divsvc.service.evaluation.targets import Target
from divsvc.storage.session import Session

# Sets of lists are compared user by user if they share this much of the smallest one's users. Below it they are
# taken for the arms of an A/B test, whose few shared users would be no fair sample.
LEAST_SHARED = 0.5


class Mean(NamedTuple):
    value: float
    users: int  # how many it is defined for


@dataclass(frozen=True)
class Measured:
    users: np.ndarray | None  # sorted; None for one list that is meant for everyone
    rows: np.ndarray  # users x ranks: catalogue rows, padded with -1
    values: dict[str, np.ndarray]  # by metric, then by user

    def among(self, users: np.ndarray, invert: bool = False) -> "Measured":
        """Only those of these users, or with `invert` the others."""
        assert self.users is not None
        is_kept = np.isin(self.users, users, assume_unique=True, invert=invert)
        if is_kept.all():
            return self
        values = {name: by_user[is_kept] for name, by_user in self.values.items()}
        return Measured(self.users[is_kept], self.rows[is_kept], values)

    def means(self, measurer: Measurer) -> dict[str, Mean]:
        """Every metric, with NaN where it is defined for nobody."""
        means = {
            name: Mean(changes.mean(values), int((~np.isnan(values)).sum())) for name, values in self.values.items()
        }
        return means | {name: Mean(value, len(self.rows)) for name, value in self._of_exposure(measurer).items()}

    def changes_from(self, baseline: "Measured", paired: bool, measurer: Measurer) -> dict[str, Change]:
        """For the metrics that both have. `paired` says whether they have the same users."""
        found = {}
        for name, values in self.values.items():
            if paired:
                found[name] = changes.paired_change(values, baseline.values[name], direction(name))
            else:
                found[name] = changes.unpaired_change(values, baseline.values[name])
        before = baseline._of_exposure(measurer)
        for name, value in self._of_exposure(measurer).items():
            change = changes.difference(value, before[name])
            found[name] = replace(change, users=len(self.rows), baseline_users=len(baseline.rows), paired=paired)
        return {name: change for name, change in found.items() if not np.isnan(change.change)}

    def _of_exposure(self, measurer: Measurer) -> dict[str, float]:
        if len(self.rows) == 0:
            return dict.fromkeys(RUN_METRICS, np.nan)
        shown = self.rows[self.rows >= 0]
        return measurer.of_exposure(np.bincount(shown, minlength=len(measurer.current)))


def shared_users(sets: Sequence[np.ndarray]) -> np.ndarray | None:
    """The users who are in every set, if they are enough to compare on."""
    shared = reduce(lambda one, other: np.intersect1d(one, other, assume_unique=True), sets)
    return shared if len(shared) >= LEAST_SHARED * min(map(len, sets)) else None


def measure(
    session: Session, source: ListSource, users: np.ndarray | None, measurer: Measurer, target: Target | None
) -> Measured:
    """A list that is meant for everyone counts as the list of each of `users`."""

    def work(branch: Session, some: np.ndarray | None, lists: Lists) -> Measured:
        truth = target.build_truth(branch, measurer, some) if target else None
        return Measured(some, lists.rows.astype(np.int32), lists.measure(truth))

    if source.users is not None or users is None:
        return _joined(list(source.each_part(session, measurer, users, work)))
    (for_everyone,) = source.each_part(session, measurer, None, lambda _branch, _users, lists: lists)

    def repeat(branch: Session, some: np.ndarray) -> Measured:
        return work(branch, some, for_everyone.repeated(len(some), wanted_shares(branch, measurer, source, some)))

    return _joined(list(each_group_of_users(session, users, repeat)))


def _joined(parts: Sequence[Measured]) -> Measured:
    """In order of user, which the parts of a merged version are not."""
    width = max(part.rows.shape[1] for part in parts)
    padded = [np.pad(part.rows, ((0, 0), (0, width - part.rows.shape[1])), constant_values=-1) for part in parts]
    users = [part.users for part in parts if part.users is not None]
    values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
    if not users:
        return Measured(None, np.concatenate(padded), values)
    owners = np.concatenate(users)
    order = slice(None) if (owners[1:] > owners[:-1]).all() else owners.argsort()
    return Measured(owners[order], np.concatenate(padded)[order], {name: one[order] for name, one in values.items()})
