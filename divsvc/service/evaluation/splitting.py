"""Making a split: computed first, then written."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa

from divsvc import checks
from divsvc.arguments import OnUnknown
from divsvc.errors import DataError, OptionError
from divsvc.ingest.pairs import Pairs
from divsvc.ingest.sources import reusable
from divsvc.service.evaluation.shuffling import SHUFFLE, rating_keys, user_keys
from divsvc.service.evaluation.split import Split
from divsvc.service.evaluation.truth_tables import open_truth, truth_rows
from divsvc.storage import data_versions, dividing, held_out, items, rating_events, splits
from divsvc.storage.database import Database
from divsvc.storage.session import Session
from divsvc.storage.streams import Spool

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1

# The options that each kind of split has a use for.
KINDS = {
    "time": ("by", "test", "validation", "seed"),
    "last": ("by", "seed"),
    "random": ("by", "test", "validation", "seed"),
    "date": ("by", "test", "validation", "at"),
}
WITH_TRUTH = ("truth", "columns", "on_unknown", "seed")


@dataclass(frozen=True)
class SplitOptions:
    """The arguments of `Service.split`, unchecked. None is one that was not given."""

    by: object
    test: object
    validation: object
    at: object
    seed: object
    truth: object
    columns: object
    on_unknown: OnUnknown | None


class _PreparedSplit(NamedTuple):
    parameters: Mapping[str, object]
    data_version: int
    rows: Spool
    truth: Pairs | None = None


def split(database: Database, name: str, options: SplitOptions) -> Split:
    name = checks.label("name", name)
    seed = 0 if options.seed is None else checks.integer("seed", options.seed, least=0, limit=2**62)
    if options.truth is not None:
        _refuse_unused(options, WITH_TRUTH, "a truth table, which says itself what is held out")
        return _around_truth(database, name, reusable(options.truth), options, seed)
    default_kind = "time" if options.at is None else "date"
    by = checks.choice("kind of split", default_kind if options.by is None else options.by, KINDS)
    _refuse_unused(options, KINDS[by], f"by={by!r}")

    def prepare(session: Session) -> _PreparedSplit:
        _require_ratings(session, by)
        if by == "date":
            parameters, batches = _at_one_date(session, options)
        else:
            parameters, batches = _within_users(session, by, options, seed)
        return _PreparedSplit(parameters, data_versions.current(session), _spooled(batches))

    return _store_split(database, name, prepare)


def _store_split(database: Database, name: str, prepare: Callable[[Session], _PreparedSplit]) -> Split:
    def commit(session: Session, prepared: _PreparedSplit) -> Split:
        parameters, data_version, rows, truth = prepared
        if truth is not None:
            truth.store_users(session)
        record = splits.add(session, name, parameters, data_version, rows.stream())
        result = Split(database, session, record, None if truth is None else truth.table.reading)
        if parameters["by"] in ("time", "last") and rating_events.get_missing_until(session) is not None:
            result.notes = [
                "A release before 0.3.0 kept only each user and item's last event, so a repeated item is held out "
                f"whole. {splits.RELOAD_EVENTS}."
            ]
        return result

    return database.write_if_unchanged(prepare, commit)


def _refuse_unused(options: SplitOptions, used: tuple[str, ...], kind: str) -> None:
    for option, value in vars(options).items():
        if value is not None and option not in used:
            needs = " It goes with truth=." if option in ("columns", "on_unknown") else ""
            raise OptionError(f"{option} has no use with {kind}; leave it out.{needs}")


def _require_ratings(session: Session, by: str) -> None:
    counts = dividing.count_ratings(session)
    if counts.total == 0:
        raise DataError("there are no ratings to split; load some, or give a truth table")
    if by != "random" and counts.timed < counts.total:
        raise DataError(f"{counts.total - counts.timed:,} ratings have no time; use by='random'")


def _shares(options: SplitOptions) -> tuple[float, float]:
    test = checks.number("test", TEST_SHARE if options.test is None else options.test, 0, 1)
    given = VALIDATION_SHARE if options.validation is None else options.validation
    validation = checks.number("validation", given, 0, 1)
    if min(test, validation) == 0 or test + validation >= 1:
        raise OptionError("test and validation must each be above 0, and add up to less than 1")
    return test, validation


def _within_users(
    session: Session, by: str, options: SplitOptions, seed: int
) -> tuple[dict[str, object], Iterator[pa.RecordBatch]]:
    test, validation = (0.0, 0.0) if by == "last" else _shares(options)

    def batches() -> Iterator[pa.RecordBatch]:
        for ratings in dividing.ratings_by_user(session):
            keys = rating_keys(seed, ratings["user_id"].to_numpy(), ratings["item_id"].to_numpy())
            shuffled = ratings.append_column("shuffle", pa.array(keys))
            yield from dividing.by_user(session, shuffled, by != "random", test, validation)

    shares = {} if by == "last" else {"test": test, "validation": validation}
    return {"by": by, **shares, "seed": seed, "shuffle": SHUFFLE}, batches()


def _at_one_date(session: Session, options: SplitOptions) -> tuple[dict[str, object], Iterator[pa.RecordBatch]]:
    if options.at is not None and options.test is not None:
        raise OptionError("at and test each say where the test part starts; give one of them")
    test, validation = _shares(options)
    first, last = dividing.time_range(session)
    test_from = dividing.start_of_latest(session, test) if options.at is None else _read_time(options.at)
    validation_from = dividing.start_of_latest(session, validation, before=test_from)
    if test_from is None or validation_from is None or test_from > last or validation_from <= first:
        raise DataError(
            f"a test part that starts at {test_from} leaves a part empty, as the ratings run from {first} to {last}; "
            "give a date well within those as at=, or use by='random'"
        )
    missing_until = rating_events.get_missing_until(session)
    if missing_until is not None and validation_from <= missing_until:
        raise DataError(
            f"a split by date needs each user and item's earlier events, and up to {missing_until} a release before "
            f"0.3.0 kept only the last. {splits.RELOAD_EVENTS}"
        )
    parameters = {"by": "date", "validation_from": str(validation_from), "test_from": str(test_from)}
    return dict(parameters), dividing.by_date(session, validation_from, test_from)


def _read_time(given: object) -> datetime:
    """In UTC, as ratings' times are."""
    if isinstance(given, str | date | np.datetime64):
        with suppress(ValueError):
            time = datetime.fromisoformat(str(given).strip())
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    raise OptionError(f"at must be a date or a time, such as '2026-09-01', not {given!r}")


def _around_truth(database: Database, name: str, truth: object, options: SplitOptions, seed: int) -> Split:
    on_unknown = options.on_unknown or "error"
    checks.choice("on_unknown", on_unknown, get_args(OnUnknown))

    def prepare(session: Session) -> _PreparedSplit:
        table = open_truth(truth, options.columns, reads_times=True)
        pairs = Pairs(session, table, items.item_index(session), on_unknown=on_unknown)
        rows = truth_rows(session, pairs)
        if "part" not in table:
            rows = rows.drop_columns("part").append_column("part", _halves(rows["user_id"].to_numpy(), seed))
            table.notes.append("It has no column for the part, so half its users are in validation and half in test")
        known_count = 0 if "rated_at" in table else held_out.count_known(session, None, rows)
        if known_count:
            table.notes.append(
                f"The ratings of {checks.counted(known_count, 'held-out pair')} are left out of training; if those "
                "are earlier events of a repeated item, give truth a column rated_at"
            )
        spool = _spooled(dividing.around_truth(session, rows))
        parameters = {"by": "truth", "source": Path(table.name).name, "seed": seed, "shuffle": SHUFFLE}
        return _PreparedSplit(parameters, data_versions.current(session), spool, pairs)

    return _store_split(database, name, prepare)


def _halves(owners: np.ndarray, seed: int) -> pa.Array:
    """Each row's part. An odd user goes to test."""
    users, by_row = np.unique(owners, return_inverse=True)
    places = user_keys(seed, users).argsort().argsort()
    return pa.array(["test", "validation"]).take(places[by_row] % 2)


def _spooled(batches: Iterable[pa.RecordBatch]) -> Spool:
    spool = Spool(
        part=pa.string(), user_id=pa.int64(), item_id=pa.int64(), rating=pa.float64(), rated_at=pa.timestamp("us")
    )
    for batch in batches:
        spool.add(*batch.columns)
    return spool
