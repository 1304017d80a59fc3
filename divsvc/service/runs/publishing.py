"""Changing which version a name serves, without taking lists away unnoticed or serving what is unavailable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from divsvc import checks
from divsvc.errors import NotFoundError, OptionError
from divsvc.service.runs import history, merge_notes
from divsvc.service.runs.run import Run
from divsvc.storage import availability, publications, runs
from divsvc.storage.database import Database
from divsvc.storage.runs import RunRecord, RunTotals
from divsvc.storage.session import Session

if TYPE_CHECKING:
    from divsvc.service.runs.storing import Origin, RunRows

# Lists that shrink past this share of how full they were point to a cut-short catalogue or pool.
LEAST_FILL_KEPT = 0.5


@dataclass(frozen=True)
class Guard:
    """What a publication may take away."""

    replace: bool = False  # anything
    tolerance: float = 0.0  # the share of users who may lose their list

    def __post_init__(self) -> None:
        checks.number("tolerance", self.tolerance, 0, 1)


@dataclass(frozen=True)
class Destination:
    """Where a new run goes."""

    name: str | None
    publish: bool | None  # None: unless the run is an experiment
    merge: bool
    guard: Guard
    has_stated_rules: bool  # whether the call gave `rules`, even as an empty list


@dataclass(frozen=True)
class NewLists:
    """A run that waits to be stored."""

    name: str
    rows: "RunRows"
    params: Mapping[str, object]
    origin: "Origin"
    is_on_split: bool
    notes: Sequence[str] = ()


class Served(NamedTuple):
    run: RunRecord
    notes: list[str]


def deliver(database: Database, session: Session, made: NewLists, destination: Destination) -> Run:
    """Store a run, and publish it unless it is an experiment: on a split, or for some users and no merge."""
    current = runs.published(session, made.name) if destination.merge else None
    if current is not None:
        _require_mergeable(session, current, made)
    run = made.rows.store(session, made.name, made.params, made.origin, into=current)
    is_experiment = made.is_on_split or (run.is_partial and not destination.merge)
    notes = list(made.notes)
    if destination.merge and current is None:
        notes.append(merge_notes.on_nothing_published(session, run))
    if current is not None and not destination.has_stated_rules:
        notes += merge_notes.on_rules_left_out(session, current)
    publishes = not is_experiment if destination.publish is None else destination.publish
    if publishes:
        served = publish(session, run, destination.guard, extends_current=current is not None)
        run = served.run
        notes += served.notes
    return Run(database, session, run, notes)


def publish(session: Session, run: RunRecord, guard: Guard, extends_current: bool = False) -> Served:
    """Serve a version, or one made from it if it holds unavailable items.

    If it `extends_current`, it was just made by merges into the version that is served.
    """
    current = runs.published(session, run.name)
    notes = []
    stale = availability.stale_lists(session, run)
    if stale:
        from divsvc.features.loaded import FeatureCache
        from divsvc.service.runs.refilling import Refill

        refill = Refill(session, FeatureCache(), run, stale)
        run = refill.store(session)
        notes = refill.notes
    if current is not None and current.id == run.id:
        return Served(run, notes)
    totals = runs.totals(session, run)
    if current is not None and not guard.replace:
        notes += _require_no_loss(session, current, run, totals, guard.tolerance)
    record(session, current, run, totals, extends_current)
    return Served(run, notes)


def record(session: Session, old: RunRecord | None, new: RunRecord, totals: RunTotals, extends_old: bool) -> None:
    """Note that a name now serves the new version."""
    new_rows = None if old is None else publications.count_new_rows(session, old, new, extends_old and new.is_merged)
    publications.add(session, new, totals, new_rows)


def find_published(session: Session, name: str) -> RunRecord:
    current = runs.published(session, name)
    if current is None:
        raise NotFoundError(
            f"no list named {name!r} is published; {checks.suggestion(name, runs.published_names(session))}"
        )
    return current


def _require_mergeable(session: Session, current: RunRecord, made: NewLists) -> None:
    old = history.audience(session, current)
    new = f"each {made.origin.keyed_by or 'user'}" if made.rows.is_personal else "everyone"
    if old != new or new == "everyone":
        raise OptionError(
            f"a merge replaces some lists of many, but {current.label} has a list for {old} and this run for {new}; "
            "leave out merge, or use another name"
        )


def _require_no_loss(session: Session, old: RunRecord, new: RunRecord, after: RunTotals, tolerance: float) -> list[str]:
    """Returns a note on the users who lose their list within the tolerance."""
    before = runs.totals(session, old)
    take_away = f"take the list {new.name!r} away from"
    if before.rows == 0:
        return []
    if after.rows == 0:
        raise _refusal(
            f"{take_away} everyone, as the run's lists are empty: every candidate is unavailable or excluded"
        )
    if old.keyed_by != new.keyed_by:
        raise _refusal(f"{take_away} {history.audience(session, old)}")
    if after.is_personal and not before.is_personal:
        raise _refusal(f"{take_away} everyone but the run's own {checks.counted(after.lists, 'user')}")
    left_out = runs.count_users_left_out(session, old, new) if after.is_personal else 0
    losers = f"{checks.counted(left_out, 'user')} ({left_out / before.lists:.2%})"
    if left_out > tolerance * before.lists + 1e-9:
        loss = f"{take_away} {losers}, whom the run lacks or gives an empty list"
        if runs.lacks_users(session, old, new):
            loss += ". To keep the lists of those whom it lacks, make the run with merge=True (--merge)"
        raise _refusal(loss, ", or a larger tolerance,")
    old_size = before.rows / before.lists
    new_size = after.rows / after.lists
    if new_size < LEAST_FILL_KEPT * min(old_size, new.k):
        raise _refusal(
            f"cut the list {new.name!r} from {old_size:.3g} items to {new_size:.3g} on average, as too few "
            "candidates are left: the others may be retired, unavailable or excluded"
        )
    return [f"{losers} no longer have a list, which is within the tolerance."] if left_out else []


def _refusal(loss: str, other_remedy: str = "") -> OptionError:
    return OptionError(
        f"publishing would {loss}. Pass replace=True (--replace){other_remedy} if the loss is meant, or leave the "
        "run unpublished"
    )
