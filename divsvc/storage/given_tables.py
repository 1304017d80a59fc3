"""Putting in order the tables of held-out items and of lists that a caller gives. Nothing here is stored."""

import pyarrow as pa

from divsvc.storage.loads import Relation
from divsvc.storage.session import Session


def truth_pairs(session: Session, given: Relation, columns: set[str]) -> pa.Table:
    """A row for each user_id and item_id, in that order, with its highest rating, first time, part and `in_both`.

    Where there is a relevance, it stands in for a missing rating, and for any rating if it is 0 or less.
    """
    rating = "max(rating)" if "rating" in columns else "NULL::DOUBLE"
    if "relevance" in columns:
        rating = f"CASE WHEN max(relevance) > 0 THEN coalesce({rating}, max(relevance)) ELSE max(relevance) END"
    rated_at = "min(rated_at)" if "rated_at" in columns else "NULL::TIMESTAMP"
    part = "lower(part)" if "part" in columns else "NULL::VARCHAR"
    query, tables = given
    return session.arrow(
        f"""
        SELECT
            user_id,
            item_id,
            {rating} AS rating,
            {rated_at} AS rated_at,
            min({part}) AS part,
            min({part}) <> max({part}) AS in_both
        FROM ({query}) GROUP BY user_id, item_id ORDER BY user_id, item_id
        """,
        **tables,
    )


def ordered_lists(session: Session, given: Relation, has_users: bool, by: str) -> pa.Table:
    """The distinct rows of user_id (0 for everyone), item_id and place: the rank, the distance, or minus the score."""
    user = "user_id" if has_users else "0::BIGINT"
    place = {"rank": "rank", "distance": "distance", "score": "-score"}[by]
    query, tables = given
    return session.arrow(
        f"SELECT DISTINCT {user} AS user_id, item_id, {place} AS place FROM ({query}) ORDER BY user_id, place, item_id",
        **tables,
    )


def count_pairs(session: Session, rows: pa.Table) -> int:
    """How many distinct pairs of user_id and item_id there are."""
    return session.value("SELECT count(*) FROM (SELECT DISTINCT user_id, item_id FROM listed)", listed=rows)
