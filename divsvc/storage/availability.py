"""Which items may not be served, and which lists hold them."""

from typing import TYPE_CHECKING, NamedTuple

from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session, now

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


class StaleLists(NamedTuple):
    """Those of a version's lists that one run made, and that hold an item which may not be served."""

    run_id: int
    user_ids: list[int | None]  # sorted; None for a list that is meant for everyone


def set_available(session: Session, item_ids: "np.ndarray", available: bool) -> int:
    """Returns how many of the items were not so already."""
    import pyarrow as pa

    given = pa.table({"item_id": item_ids})
    if available:
        return session.value("DELETE FROM unavailable_items WHERE item_id IN (FROM given)", given=given)
    query = """
        INSERT INTO unavailable_items SELECT DISTINCT item_id, ? FROM given ANTI JOIN unavailable_items USING (item_id)
    """
    return session.value(query, [now()], given=given)


def stale_lists(session: Session, run: RunRecord) -> list[StaleLists]:
    if not session.value("SELECT EXISTS (FROM withheld_items)"):
        return []
    rows = session.rows(
        f"""
        SELECT run_id, list(DISTINCT user_id ORDER BY user_id)
        FROM {run.rows("results")} SEMI JOIN withheld_items USING (item_id)
        GROUP BY run_id ORDER BY run_id
        """
    )
    return [StaleLists(run_id, user_ids) for run_id, user_ids in rows]


def count_rows(session: Session, stale: StaleLists) -> int:
    return session.value(f"SELECT count(*) FROM results WHERE {_IS_STALE}", stale._asdict())


def remaining_rows(session: Session, stale: StaleLists) -> "pa.Table":
    """The lists' rows of `results` without those items, with their ranks closed up."""
    return session.arrow(
        f"""
        SELECT
            user_id, row_number() OVER (PARTITION BY user_id ORDER BY rank)::INTEGER AS rank, item_id, score, pool_rank
        FROM results ANTI JOIN withheld_items USING (item_id)
        WHERE {_IS_STALE}
        ORDER BY user_id, rank
        """,
        stale._asdict(),
    )


_IS_STALE = "run_id = $run_id AND (user_id IS NULL OR user_id IN (SELECT unnest($user_ids::BIGINT[])))"
