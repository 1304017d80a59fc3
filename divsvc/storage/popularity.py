"""The queries of the scorers that rank items by their ratings alone."""

from typing import TYPE_CHECKING, Literal

from divsvc.storage.session import Session

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

PopularityScorer = Literal["popularity", "bayes"]
_SCORE_COLUMNS: dict[PopularityScorer, str] = {"popularity": "score", "bayes": "bayes_score"}


def ranking(session: Session, scorer: PopularityScorer, split_id: int | None, excluded: "pa.Table") -> "pa.Table":
    """item_id, score and place, best first, without the retired items and the item_id of `excluded`."""
    column = _SCORE_COLUMNS[scorer]
    query = f"""
        SELECT item_id, {column} AS score, row_number() OVER (ORDER BY {column} DESC, item_id)::INTEGER AS place
        FROM scores_from(?) SEMI JOIN (FROM items WHERE NOT retired) USING (item_id)
        ANTI JOIN excluded USING (item_id)
        ORDER BY place
    """
    return session.arrow(query, [split_id], excluded=excluded)


def count_known_ratings(session: Session, split_id: int | None) -> int:
    return session.value("SELECT count(*) FROM known_ratings(?)", [split_id])


def users_with_ratings(session: Session, split_id: int | None) -> "np.ndarray":
    (users,) = session.arrays("SELECT DISTINCT user_id FROM known_ratings(?) ORDER BY user_id", [split_id])
    return users
