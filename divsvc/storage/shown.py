"""Items that were shown before a list: a version's own rows, or those that a run recorded."""

from typing import TYPE_CHECKING

from divsvc.storage import lists
from divsvc.storage.lists import Span
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session, in_span

if TYPE_CHECKING:
    import pyarrow as pa


def listed(session: Session, version: RunRecord, span: Span) -> "pa.Table":
    """user_id, rank and item_id, by user and rank: for a range of users, or for None all."""
    return _rows(session, version.rows("results"), span)


def recorded(session: Session, run: RunRecord, span: Span) -> "pa.Table":
    """As `listed`, for what a run took as shown."""
    return _rows(session, f"(FROM run_shown WHERE run_id = {run.id})", span)


def recorded_own_ids(session: Session, run: RunRecord) -> "pa.Table":
    """The same under the team's own ids, and without user_id if they were shown to everyone."""
    table = lists.under_own_ids(session, run, "run_shown", "rank")
    return table.drop_columns("user_id") if table["user_id"].null_count == len(table) else table


def _rows(session: Session, relation: str, span: Span) -> "pa.Table":
    query = f"SELECT user_id, rank, item_id FROM {relation} WHERE user_id IS NULL OR {in_span(span)}"
    return lists.in_list_order(session.arrow(query), "rank")
