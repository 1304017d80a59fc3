"""Reading the ratings that a model may learn from: a split's training part, or for no split all of them."""

from typing import TYPE_CHECKING

from divsvc.storage.session import Session, in_span

if TYPE_CHECKING:
    import numpy as np


def exist(session: Session) -> bool:
    return session.value("SELECT EXISTS (FROM ratings)")


def have_times(session: Session) -> bool:
    return session.value("SELECT EXISTS (FROM ratings WHERE rated_at NOTNULL)")


def have_values(session: Session) -> bool:
    """False for interactions that came without a rating."""
    return session.value("SELECT EXISTS (FROM ratings WHERE rating NOTNULL)")


def could_be_labels(session: Session) -> bool:
    """Whether the stored ratings can be those of a labelled log: none is above 1, or some are 0 or less."""
    return session.value("SELECT coalesce(min(rating) <= 0 OR max(rating) <= 1, true) FROM ratings")


def pairs(session: Session, split_id: int | None, first: int, last: int) -> "list[np.ndarray]":
    """user_id and item_id, for a range of users."""
    split = "NULL" if split_id is None else f"{split_id:d}"
    return session.arrays(f"SELECT user_id, item_id FROM known_ratings({split}) WHERE {in_span((first, last))}")


def latest_pairs(session: Session, split_id: int | None, first: int, last: int, count: int) -> "list[np.ndarray]":
    """user_id and item_id of each user's newest ratings, oldest first."""
    return session.arrays(
        f"""
        SELECT user_id, item_id FROM known_ratings(?) WHERE {in_span((first, last))} AND rated_at NOTNULL
        QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY rated_at DESC, item_id) <= ?
        ORDER BY user_id, rated_at, item_id DESC
        """,
        [split_id, count],
    )


def raters(session: Session, split_id: int | None) -> "list[np.ndarray]":
    """item_id, and how many users rated it."""
    return session.arrays("SELECT item_id, count(*) FROM known_ratings(?) GROUP BY item_id", [split_id])
