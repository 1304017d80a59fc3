"""The queries that divide the ratings into train, validation and test. Each gives rows of `split_ratings`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa

from divsvc.storage import rating_events
from divsvc.storage.session import Session, in_span

ROWS_AT_ONCE = 2_000_000

# Every event, whether its pair has one or several. One without a time is taken to be as late as its pair's last.
_EVENTS = """(
    SELECT user_id, item_id, rating, rated_at, 'last' AS aggregate
    FROM ratings ANTI JOIN rating_events USING (user_id, item_id)
    UNION ALL
    SELECT user_id, item_id, events.rating, coalesce(events.rated_at, ratings.rated_at), aggregate
    FROM rating_events AS events JOIN ratings USING (user_id, item_id)
)"""


@dataclass(frozen=True)
class RatingCounts:
    total: int
    timed: int


def count_ratings(session: Session) -> RatingCounts:
    return RatingCounts(*session.rows("SELECT count(*), count(rated_at) FROM ratings")[0])


def ratings_by_user(session: Session) -> Iterator[pa.Table]:
    """All the ratings, some whole users at a time, and those in order."""
    users, counts = session.arrays("SELECT user_id, count(*) FROM ratings GROUP BY user_id ORDER BY user_id")
    cuts = np.flatnonzero(np.diff(counts.cumsum() // ROWS_AT_ONCE)) + 1
    for some in np.split(users, cuts):
        span = (int(some[0]), int(some[-1]))
        yield session.arrow(f"SELECT user_id, item_id, rating, rated_at FROM ratings WHERE {in_span(span)}")


def by_user(
    session: Session, ratings: pa.Table, by_time: bool, test: float, validation: float
) -> Iterator[pa.RecordBatch]:
    """Hold out those shares of each user's ratings, and at least one for each part.

    `ratings` has a column `shuffle`, which orders all that time doesn't: the item's id would hold out the newer
    items. A user with fewer than three ratings stays whole in training.
    """
    query = """
        WITH numbered AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY user_id ORDER BY CASE WHEN $by_time THEN rated_at END DESC, shuffle
                ) AS from_end,
                count(*) OVER (PARTITION BY user_id) AS n
            FROM shuffled
        ),
        sized AS (
            SELECT *, least(greatest(round(n * $test), 1), n - 2) AS tested FROM numbered
        )
        SELECT
            CASE
                WHEN n < 3 THEN 'train'
                WHEN from_end <= tested THEN 'test'
                WHEN from_end <= least(tested + greatest(round(n * $validation), 1), n - 1) THEN 'validation'
                ELSE 'train'
            END AS part,
            user_id, item_id, rating, rated_at
        FROM sized
    """
    if by_time and rating_events.exist(session):
        # An event at the very time when a part starts is known by then, so it goes to the part before.
        cutoffs = """(
            SELECT
                user_id,
                min(rated_at) FILTER (part = 'validation') + INTERVAL 1 MICROSECOND AS validation_from,
                min(rated_at) FILTER (part = 'test') + INTERVAL 1 MICROSECOND AS test_from
            FROM assigned GROUP BY user_id
        )"""
        query = _divide_repeated_pairs(query, f"JOIN {cutoffs} AS cutoffs USING (user_id)")
    return session.stream(
        f"FROM ({query}) ORDER BY user_id",
        {"by_time": by_time, "test": test, "validation": validation},
        shuffled=ratings,
    )


def _divide_repeated_pairs(assigned: str, join_cutoffs: str) -> str:
    """Move the earlier events of held-out pairs to the parts in whose time they fall.

    `assigned` gives each pair the part of its last event. `join_cutoffs` adds validation_from and test_from.
    """
    return f"""
        WITH assigned AS MATERIALIZED ({assigned}),
        divided AS MATERIALIZED (
            SELECT
                CASE
                    WHEN coalesce(events.rated_at = assigned.rated_at, true) THEN part
                    WHEN events.rated_at >= test_from THEN 'test'
                    WHEN events.rated_at >= validation_from THEN 'validation'
                    ELSE 'train'
                END AS part,
                user_id,
                item_id,
                events.rating,
                coalesce(events.rated_at, assigned.rated_at) AS rated_at,
                aggregate
            FROM rating_events AS events JOIN assigned USING (user_id, item_id) {join_cutoffs}
            WHERE assigned.part <> 'train'
        )
        FROM assigned ANTI JOIN divided USING (user_id, item_id)
        UNION ALL
        {rating_events.build_merge_query("divided")}
    """


def time_range(session: Session) -> tuple[datetime, datetime]:
    first, last = session.rows(f"SELECT min(rated_at), max(rated_at) FROM {_EVENTS}")[0]
    return first, last


def start_of_latest(session: Session, share: float, before: datetime | None = None) -> datetime | None:
    """When the latest share of the events starts, or of those before a time. None if there are none."""
    query = f"SELECT quantile_disc(rated_at, $1::DOUBLE) FROM {_EVENTS} WHERE $2 IS NULL OR rated_at < $2"
    return session.value(query, [-share, before])  # a negative share counts from the end


def by_date(session: Session, validation_from: datetime, test_from: datetime) -> Iterator[pa.RecordBatch]:
    query = """
        SELECT
            CASE WHEN rated_at >= $2 THEN 'test' WHEN rated_at >= $1 THEN 'validation' ELSE 'train' END AS part,
            user_id, item_id, rating, rated_at
        FROM ratings
    """
    if rating_events.exist(session):
        query = _divide_repeated_pairs(query, "CROSS JOIN (SELECT $1 AS validation_from, $2 AS test_from)")
    return session.stream(f"FROM ({query}) ORDER BY user_id", [validation_from, test_from])


def around_truth(session: Session, truth: pa.Table) -> Iterator[pa.RecordBatch]:
    """`truth` has part, user_id, item_id, rating and rated_at, which is the pair's first time or NULL.

    Every other rating trains, and so do the events of a held-out pair that are before its time in `truth`.
    """
    earlier_events = f"""(
        SELECT 'train' AS part, events.* FROM {_EVENTS} AS events JOIN truth USING (user_id, item_id)
        WHERE events.rated_at < truth.rated_at
    )"""
    query = f"""
        SELECT part, user_id, item_id, rating, rated_at FROM truth
        UNION ALL
        SELECT 'train', user_id, item_id, rating, rated_at FROM ratings ANTI JOIN truth USING (user_id, item_id)
        UNION ALL
        {rating_events.build_merge_query(earlier_events)}
        ORDER BY user_id
    """
    return session.stream(query, truth=truth)
