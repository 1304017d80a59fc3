"""The ratings of a sample of users, whose ids lie too far apart to be read as a range."""

import numpy as np
import pyarrow as pa

from divsvc.storage.session import Session, in_span


def rated_pairs(session: Session, split_id: int | None, users: np.ndarray) -> list[np.ndarray]:
    """user_id and item_id of the ratings that a model may learn from, for some sorted users."""
    split = "NULL" if split_id is None else f"{split_id:d}"
    pairs = filter_users(session, f"SELECT user_id, item_id FROM known_ratings({split})", users)
    return [column.to_numpy() for column in pairs.columns]


def filter_users(session: Session, query: str, users: np.ndarray) -> pa.Table:
    """The rows of `query` for some sorted users. The range lets DuckDB skip blocks, and the join does the rest."""
    return session.arrow(
        f"FROM ({query}) SEMI JOIN sampled USING (user_id) WHERE {in_span((int(users[0]), int(users[-1])))}",
        sampled=pa.table({"user_id": users}),
    )
