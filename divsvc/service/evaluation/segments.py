"""Groups of users that are measured apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError, LimitError, OptionError
from divsvc.ingest.columns import USER, Column
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import Reading
from divsvc.service.evaluation.own_users import OwnUsers
from divsvc.storage import measurements
from divsvc.storage.session import Session

# Each gives a number for every user with ratings, by which they are cut into thirds with these names.
BUILT_IN = {
    "activity": (measurements.activity, ("low", "medium", "high")),
    "mainstream": (measurements.mainstream_taste, ("niche", "mixed", "mainstream")),
}
NO_RATINGS = "no ratings"
NOT_IN_TABLE = "no segment"
MOST_SEGMENTS = 1000
SEGMENT = Column("segment", "text", guesses=("group", "cohort"), needed=False, blanks=True)


@dataclass(frozen=True)
class Segments:
    by: str
    members: dict[str, np.ndarray]  # each segment's users, sorted; none is empty
    reading: Reading | None = None


def find_segments(
    session: Session, by: object, measured: Sequence[np.ndarray | None], split_id: int | None, own_users: OwnUsers
) -> Segments:
    """Among the users that any set of lists is `measured` for."""
    personal = [users for users in measured if users is not None]
    if not personal:
        raise OptionError("by needs users, and these lists are for everyone; measure them on a split or on truth=")
    users = np.unique(np.concatenate(personal))
    if isinstance(by, str) and (by in BUILT_IN or by.isidentifier()):
        return _thirds(session, checks.choice("way to segment", by, BUILT_IN), users, split_id)
    return _from_table(by, users, own_users)


def thirds_of(numbers: np.ndarray) -> np.ndarray:
    """0, 1 or 2 for each, from the lowest. Equal numbers stay together, so the thirds are not exact."""
    return np.quantile(numbers, [1 / 3, 2 / 3]).searchsorted(numbers)


def _thirds(session: Session, by: str, users: np.ndarray, split_id: int | None) -> Segments:
    numbers_of, names = BUILT_IN[by]
    raters, numbers = numbers_of(session, split_id)
    is_measured = np.isin(raters, users)
    if not is_measured.any():
        raise OptionError(f"by={by!r} is worked out from ratings, and these users have none; give a table of segments")
    raters = raters[is_measured]
    numbers = numbers[is_measured]
    thirds = thirds_of(numbers)
    members = {name: raters[thirds == third] for third, name in enumerate(names)}
    return Segments(by, _with_rest(members, users, NO_RATINGS))


def _from_table(source: object, users: np.ndarray, own_users: OwnUsers) -> Segments:
    """A user may be in several segments."""
    table = TableReader(source, (USER, SEGMENT))
    if "segment" not in table:
        others = table.others()
        if len(others) != 1:
            raise DataError(
                f"{table.name} must have the user and one other column, or one named segment; it has "
                f"{checks.examples(table.source.header, 12)}"
            )
        table.include(SEGMENT, *others.values())
    table.set_kind("user_id", "key" if own_users.are_text else "integer")
    rows = table.read().drop_null()
    user_ids, is_known = own_users.stored_ids(rows["user_id"])
    is_measured = np.isin(user_ids, users)
    if not is_measured.any():
        raise DataError(f"{table.name} gives a segment to none of the users who have lists")
    table.dropped["no segment, or no list"] = table.rows - table.dropped["empty"] - int(is_measured.sum())
    user_ids = user_ids[is_measured]
    labels = rows["segment"].filter(is_known).filter(is_measured)
    names = pc.unique(labels).sort()
    if len(names) > MOST_SEGMENTS:
        raise LimitError(f"{table.name} has {len(names):,} segments, and the limit is {MOST_SEGMENTS:,}; group them")
    codes = pc.index_in(labels, names).to_numpy()
    members = {name: np.unique(user_ids[codes == code]) for code, name in enumerate(names.to_pylist())}
    return Segments(table.heading("segment"), _with_rest(members, users, NOT_IN_TABLE), table.reading)


def _with_rest(members: dict[str, np.ndarray], users: np.ndarray, name: str) -> dict[str, np.ndarray]:
    rest = np.setdiff1d(users, np.concatenate(list(members.values())))
    everyone = members | {name: np.union1d(rest, members.get(name, rest))}
    return {segment: ids for segment, ids in everyone.items() if len(ids)}
