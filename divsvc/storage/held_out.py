"""Reading a split's held-out items. Those with no rating pass any `min_rating`."""

import numpy as np
import pyarrow as pa

from divsvc.storage.samples import filter_users
from divsvc.storage.session import Session, literal


def read_part(session: Session, split_id: int, part: str, users: np.ndarray) -> pa.Table:
    """user_id, item_id and rating, for some sorted users."""
    query = (
        f"SELECT user_id, item_id, rating FROM split_ratings WHERE split_id = {split_id:d} AND part = {literal(part)}"
    )
    return filter_users(session, query, users)


def count_unrated(session: Session, split_id: int) -> int:
    """How many held-out items have no rating."""
    query = "SELECT count(*) FROM split_ratings WHERE split_id = ? AND part <> 'train' AND rating IS NULL"
    return session.value(query, [split_id])


def count_raters(session: Session, split_id: int | None) -> int:
    """How many users have a rating that a model may learn from."""
    return session.value("SELECT count(DISTINCT user_id) FROM known_ratings(?)", [split_id])


def user_ids(session: Session, split_id: int, part: str, min_rating: float | None) -> np.ndarray:
    """The users who have such items, sorted."""
    query = """
        SELECT DISTINCT user_id FROM split_ratings
        WHERE split_id = $1 AND part = $2 AND ($3 IS NULL OR coalesce(rating >= $3, true)) ORDER BY user_id
    """
    (ids,) = session.arrays(query, [split_id, part, min_rating])
    return ids


def count_known(session: Session, split_id: int | None, events: pa.Table) -> int:
    """How many of these pairs of user_id and item_id are among the ratings that a model may learn from."""
    query = "SELECT count(*) FROM known_ratings(?) SEMI JOIN events USING (user_id, item_id)"
    return session.value(query, [split_id], events=events)
