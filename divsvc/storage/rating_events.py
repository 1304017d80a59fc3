"""The events behind each rating that has more than one timestamp.

`ratings` has one row for each user and item, with the last time. A split by time needs the state at an earlier time, so
such a pair also keeps its events, one for each timestamp and batch. For any other pair, its rating is its one event.
"""

from datetime import datetime
from typing import TYPE_CHECKING

from divsvc.storage.loads import Relation
from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa

COLUMNS = "user_id, item_id, rating, rated_at, aggregate"


def exist(session: Session) -> bool:
    return session.value("SELECT EXISTS (FROM rating_events)")


def get_missing_until(session: Session, split_id: int | None = None) -> datetime | None:
    """The time up to which a migrated database may lack events, for a split or for the ratings. None if it has all."""
    return session.value("SELECT missing_until FROM missing_events WHERE split_id IS NOT DISTINCT FROM ?", [split_id])


def select_repeated(session: Session, rows: Relation, has_ratings: bool) -> "pa.Table":
    """The events to store for a whole load, whose `rows` have rated_at. A pair's rating is its highest."""
    rating = "max(rating)" if has_ratings else "NULL::DOUBLE"
    return session.arrow(
        f"""
        SELECT user_id, item_id, {rating} AS rating, rated_at, 'max' AS aggregate
        FROM ({rows.query}) GROUP BY user_id, item_id, rated_at
        QUALIFY count(*) OVER (PARTITION BY user_id, item_id) > 1
        ORDER BY user_id, item_id, rated_at
        """,
        **rows.tables,
    )


def equal_stored(session: Session, events: "pa.Table") -> bool:
    digest = "SELECT count(*), sum(hash(hash(user_id, item_id, rating, rated_at), 1)) FROM "
    return session.rows(digest + "rating_events") == session.rows(digest + "events", events=events)


def append(session: Session, events: "pa.Table", stored_pairs: "pa.Table", aggregate: str) -> None:
    """Add a batch, before its pairs are merged into `ratings`.

    Args:
        session: The transaction.
        events: The batch's user_id, item_id, rating and rated_at, with one row for each pair and timestamp.
        stored_pairs: user_id, item_id, old_rating and old_time of the batch's pairs that `ratings` has.
        aggregate: "last" or "sum".
    """
    added = session.arrow(
        f"""
        WITH repeated AS (
            SELECT DISTINCT user_id, item_id FROM rating_events SEMI JOIN stored_pairs USING (user_id, item_id)
        ),
        combined AS (
            SELECT user_id, item_id, rating, rated_at, true AS is_new FROM events
            UNION ALL
            SELECT user_id, item_id, old_rating, old_time, false
            FROM stored_pairs ANTI JOIN repeated USING (user_id, item_id)
        ),
        by_time AS (
            SELECT
                user_id,
                item_id,
                CASE WHEN $1 = 'sum' THEN sum(coalesce(rating, 1)) ELSE arg_max_null(rating, is_new) END AS rating,
                rated_at,
                $1 AS aggregate
            FROM combined GROUP BY user_id, item_id, rated_at
        )
        SELECT {COLUMNS} FROM by_time LEFT JOIN (SELECT *, true AS is_repeated FROM repeated) USING (user_id, item_id)
        QUALIFY is_repeated OR count(*) OVER (PARTITION BY user_id, item_id) > 1
        ORDER BY user_id, item_id, rated_at
        """,
        [aggregate],
        events=events,
        stored_pairs=stored_pairs,
    )
    if len(added) and aggregate == "last":  # at one timestamp, the later batch wins
        session.run(
            """
            DELETE FROM rating_events AS stored USING added
            WHERE stored.user_id = added.user_id AND stored.item_id = added.item_id
                AND stored.rated_at IS NOT DISTINCT FROM added.rated_at
            """,
            added=added,
        )
    session.insert("rating_events", added)


def build_merge_query(events: str) -> str:
    """Rows of `split_ratings` from the relation `events`, which has `COLUMNS` and part.

    Each part's rating and time come from that part's events alone, so no later event is counted in an earlier part.
    """
    return f"""
        SELECT part, user_id, item_id, coalesce(increment + base_count * coalesce(base, 1), base) AS rating, rated_at
        FROM (
            SELECT
                part,
                user_id,
                item_id,
                coalesce(
                    arg_max(rating, rated_at) FILTER (aggregate = 'last'), max(rating) FILTER (aggregate = 'max')
                ) AS base,
                bool_or(aggregate <> 'sum')::INTEGER AS base_count,
                sum(rating ORDER BY rating) FILTER (aggregate = 'sum' AND (rated_at < replaced_at) IS NOT true)
                    AS increment,
                max(rated_at) AS rated_at
            FROM (
                SELECT
                    *,
                    max(rated_at) FILTER (aggregate = 'last') OVER (PARTITION BY part, user_id, item_id) AS replaced_at
                FROM {events}
            )
            GROUP BY part, user_id, item_id
        )
    """
