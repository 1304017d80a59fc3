"""The rows of a list that pins inserted, which its pool doesn't have."""

from typing import TYPE_CHECKING

from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pandas as pd


def rows_at(session: Session, run: RunRecord, user_id: int | None, ranks: list[int]) -> "pd.DataFrame":
    """With the columns of `lists.listed_and_top_candidates`."""
    return session.frame(
        """
        SELECT rank, item_id, item_key, title, score, pool_rank, item_vectors.genres, vector, false AS excluded
        FROM results JOIN items USING (item_id) JOIN item_vectors USING (item_id)
        WHERE run_id = ? AND user_id IS NOT DISTINCT FROM ? AND rank IN ? AND feature_set_id = ?
        """,
        [run.id, user_id, ranks, run.feature_set_id],
    )
