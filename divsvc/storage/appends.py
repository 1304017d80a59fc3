"""Adding a batch of events to the ratings, and remembering which batches were added."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from divsvc.storage import rating_events
from divsvc.storage.loads import Relation
from divsvc.storage.session import Session, now
from divsvc.storage.streams import ROW_GROUP

if TYPE_CHECKING:
    import pyarrow as pa

Aggregate = Literal["last", "count", "sum"]

MOST_MIXED_GROUPS = 16

# One rating from a pair's events. Ties and sums are ordered, so that the order of the rows changes nothing.
_OF_EVENTS: dict[Aggregate, str] = {
    "last": "max({time: coalesce(rated_at, '-infinity'), rating: rating}).rating",
    "count": "(count(*) FILTER (coalesce(rating > 0, true)))::DOUBLE",
    "sum": "sum(rating ORDER BY rating)",
}
# The batch's rating together with the stored one. An interaction without a rating counts as one event.
_WITH_STORED: dict[Aggregate, str] = {
    "last": "CASE WHEN stored.rated_at > pairs.rated_at THEN stored.rating ELSE pairs.rating END",
    "count": "coalesce(stored.rating, 1) + pairs.rating",
    "sum": "coalesce(stored.rating, 1) + pairs.rating",
}


@dataclass(frozen=True)
class BatchRecord:
    fingerprint: str
    label: str | None
    aggregate: Aggregate
    source: str


@dataclass(frozen=True)
class Merge:
    """How many of a batch's pairs of user and item were new, changed their rating or time, or changed nothing."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0


def fingerprint(session: Session, events: Relation) -> str:
    """Of user_id, item_id, rating and rated_at in any order. A rating counts as a float32, as some formats keep it."""
    count, total = session.rows(
        f"""
        WITH lines AS (
            SELECT json_array(user_id::VARCHAR, item_id::VARCHAR, rating::FLOAT::VARCHAR, epoch_us(rated_at)) AS line
            FROM ({_with_all_columns(events.query)})
        )
        SELECT count(*), coalesce(sum(('0x' || left(md5(line), 16))::UBIGINT), 0) FROM lines
        """,
        **events.tables,
    )[0]
    return f"{count}-{total % 2**64:016x}"


def batches(session: Session) -> list[BatchRecord]:
    """Those that were appended since the ratings were last loaded whole, oldest first."""
    rows = session.rows("SELECT fingerprint, label, aggregate, source FROM rating_batches ORDER BY created_at")
    return [BatchRecord(*row) for row in rows]


def remember(session: Session, batch: BatchRecord) -> None:
    session.add("rating_batches", **vars(batch), created_at=now())


def forget_batches(session: Session) -> None:
    session.run("DELETE FROM rating_batches")


def group_events(session: Session, events: Relation, aggregate: Aggregate, by_time: bool = False) -> "pa.Table":
    """user_id, item_id, rating and rated_at, with one row for each pair, or `by_time` for each pair and timestamp."""
    query = f"""
        SELECT user_id, item_id, {_OF_EVENTS[aggregate]} AS rating, max(rated_at) AS rated_at
        FROM ({_with_all_columns(events.query)}) GROUP BY user_id, item_id{", rated_at" if by_time else ""}
    """
    return session.arrow(query, **events.tables)


def count_ties(session: Session, events: Relation) -> tuple[int, int]:
    """How many pairs have different ratings at their last time; and how many have such and an event with no time."""
    query = f"""
        WITH events AS (
            SELECT *, max(rated_at) OVER pair AS last_time, bool_or(rated_at ISNULL) OVER pair AS lacks_time
            FROM ({_with_all_columns(events.query)})
            WINDOW pair AS (PARTITION BY user_id, item_id)
        ),
        ties AS (
            SELECT lacks_time FROM events WHERE lacks_time OR rated_at = last_time
            GROUP BY user_id, item_id, lacks_time HAVING min(rating) < max(rating)
        )
        SELECT count(*) FILTER (NOT lacks_time), count(*) FILTER (lacks_time) FROM ties
    """
    at_one_time, without_time = session.rows(query, **events.tables)[0]
    return at_one_time, without_time


def merge(session: Session, pairs: "pa.Table", events: "pa.Table", aggregate: Aggregate) -> Merge:
    """`pairs` and `events` are the batch, as `group_events` gives it without and with `by_time`.

    A changed row is deleted and added again. An update would have DuckDB rewrite the whole column.
    """
    known = session.arrow(
        f"""
        SELECT
            user_id,
            item_id,
            {_WITH_STORED[aggregate]} AS new_rating,
            greatest(stored.rated_at, pairs.rated_at) AS new_time,
            new_rating IS DISTINCT FROM stored.rating OR new_time IS DISTINCT FROM stored.rated_at AS differs,
            stored.rating AS old_rating,
            stored.rated_at AS old_time,
            stored.rowid AS stored_row
        FROM ratings AS stored JOIN pairs USING (user_id, item_id)
        """,
        pairs=pairs,
    )
    rating_events.append(session, events, known, "last" if aggregate == "last" else "sum")
    changed = known.filter(known["differs"])
    if len(changed):
        session.run("DELETE FROM ratings WHERE rowid IN (SELECT stored_row FROM changed)", changed=changed)
    session.run(
        """
        INSERT INTO ratings (user_id, item_id, rating, rated_at)
        SELECT user_id, item_id, rating, rated_at FROM pairs ANTI JOIN known USING (user_id, item_id)
        UNION ALL
        SELECT user_id, item_id, new_rating, new_time FROM known WHERE differs
        ORDER BY user_id, item_id
        """,
        pairs=pairs,
        known=known,
    )
    return Merge(added=len(pairs) - len(known), changed=len(changed), unchanged=len(known) - len(changed))


def keep_in_order(session: Session) -> None:
    """Sort the newest ratings by user, once they fill several row groups that all span the same users.

    DuckDB skips a row group whose range of users lacks those that a query asks for, and each batch spans them all.
    Sorted groups don't overlap, so a row is moved about once. Call it before the transaction adds any rating, as
    those have no lasting rowid yet.
    """
    end = session.value("SELECT coalesce(max(rowid) + 1, 0) FROM ratings")
    first_row = end - MOST_MIXED_GROUPS * ROW_GROUP
    if first_row < 0:
        return
    query = """
        WITH ranges AS (
            SELECT min(user_id) AS lowest, max(user_id) AS highest
            FROM ratings WHERE rowid >= $first GROUP BY (rowid - $first) // $size
        )
        SELECT max(lowest) < min(highest) FROM ranges
    """
    if session.value(query, {"first": first_row, "size": ROW_GROUP}):
        newest = session.arrow("FROM ratings WHERE rowid >= ? ORDER BY user_id, item_id", [first_row])
        session.run("DELETE FROM ratings WHERE rowid >= ?", [first_row])
        session.insert("ratings", newest)


def _with_all_columns(query: str) -> str:
    return f"(SELECT NULL::DOUBLE AS rating, NULL::TIMESTAMP AS rated_at LIMIT 0) UNION ALL BY NAME ({query})"
