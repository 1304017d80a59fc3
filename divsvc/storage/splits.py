"""Stored divisions of the ratings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from divsvc.errors import DataError
from divsvc.storage import rating_events
from divsvc.storage.own_ids import build_select_list
from divsvc.storage.session import Session
from divsvc.storage.versions import Json, Version, VersionedTable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SplitRecord(Version):
    parameters: Json

    @property
    def settings_in_words(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.parameters.items() if name != "shuffle")


SPLITS = VersionedTable("splits", SplitRecord, "split", command="split")

MOST_AMONG_TIES = 0.1  # for a split by time that 0.1.0 made

RELOAD_EVENTS = (
    "Load the original events again, by load_ratings(update=True) or in a new database, and append later batches"
)

# Its parameter is a name, or NULL for all.
LISTING = """
    WITH sizes AS (
        SELECT
            split_id,
            count(*) FILTER (part = 'train') AS train,
            count(*) FILTER (part = 'validation') AS validation,
            count(*) FILTER (part = 'test') AS test
        FROM split_ratings GROUP BY split_id
    )
    SELECT split_id, name, version, parameters ->> 'by' AS kind, train, validation, test, parameters, created_at
    FROM splits JOIN sizes USING (split_id)
    WHERE $1 IS NULL OR name = $1
    ORDER BY split_id
"""


def add(session: Session, name: str, parameters: Json, data_version: int, ratings: object) -> SplitRecord:
    """`ratings` are Arrow rows of `split_ratings`."""
    split = SPLITS.add(session, name, parameters=parameters, data_version=data_version)
    session.insert("split_ratings", ratings, split_id=split.id)
    return split


def require_sound(session: Session, split_id: int | None) -> None:
    """Refuse a split on which figures would be wrong. None, for no split, passes.

    0.1.0 recorded no `shuffle`, and put the items in nearly the same order for many users. That spoils its random
    splits, and those by time in which that order had much to decide, as where times are whole days.
    """
    if split_id is None:
        return
    split = SPLITS.find(session, split_id)
    by = split.parameters["by"]
    if by == "date" and rating_events.get_missing_until(session, split.id) is not None:
        raise DataError(
            f"the split {split.label} was made before divsvc 0.3.0, which left repeated items out of the training "
            f"part, so figures measured on it are too high. {RELOAD_EVENTS}, then make the split and its pools again"
        )
    if "shuffle" in split.parameters or by not in ("random", "time", "last"):
        return
    if by == "random" or _share_held_out_among_ties(session, split) > MOST_AMONG_TIES:
        raise DataError(
            f"the split {split.label} was made by divsvc 0.1.0, which held the same items out for many users, so "
            f"figures measured on it are wrong. Make it again with split({split.name!r}, by={by!r}), then build its "
            "pools again, and train your own ranker on the new training part"
        )


def _share_held_out_among_ties(session: Session, split: SplitRecord) -> float:
    """The share of the held-out ratings whose user has a training rating with the same time."""
    query = """
        WITH ratings AS (FROM split_ratings WHERE split_id = ?),
        trained AS (SELECT user_id, max(rated_at) AS last_time FROM ratings WHERE part = 'train' GROUP BY user_id)
        SELECT coalesce(avg((rated_at = last_time)::INTEGER), 0)
        FROM ratings JOIN trained USING (user_id) WHERE part <> 'train'
    """
    return session.value(query, [split.id])


def part_sizes(session: Session, split: SplitRecord) -> dict[str, int]:
    return dict(session.rows("SELECT part, count(*) FROM split_ratings WHERE split_id = ? GROUP BY part", [split.id]))


def ratings_frame(session: Session, split: SplitRecord, part: str | None) -> "pd.DataFrame":
    columns = build_select_list(session, ("part", "user_id", "user_key", "item_id", "item_key", "rating", "rated_at"))
    return session.frame(
        f"""
        SELECT {columns}
        FROM split_ratings JOIN (SELECT item_id, item_key FROM items) USING (item_id) LEFT JOIN users USING (user_id)
        WHERE split_id = $1 AND ($2 IS NULL OR part = $2)
        ORDER BY user_id, item_id, rated_at
        """,
        [split.id, part],
    )
