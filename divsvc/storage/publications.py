"""The record of what each name served when."""

from divsvc.storage import merges
from divsvc.storage.runs import RunRecord, RunTotals
from divsvc.storage.session import Session, now
from divsvc.storage.versions import next_number


def add(session: Session, run: RunRecord, totals: RunTotals, new_rows: int | None) -> None:
    """`new_rows` is what `count_new_rows` gives, or None if the name served nothing before."""
    churn = None if new_rows is None or totals.rows == 0 else new_rows / totals.rows
    _add(session, run, lists=totals.lists, items=totals.rows, relaxed_lists=totals.relaxed_lists, churn=churn)


def add_withdrawal(session: Session, run: RunRecord) -> None:
    _add(session, run, withdrawn=True)


def count_new_rows(session: Session, old: RunRecord, new: RunRecord, extends_old: bool) -> int:
    """How many of the new version's rows hold an item that the same list didn't in the old one.

    If the new version `extends_old` by merges, only their lists can differ.
    """
    changed = merges.results_since(new, old) if extends_old else new.rows("results")
    return session.value(
        f"""
        SELECT count(*) FROM (SELECT coalesce(user_id, 0) AS owner, item_id FROM {changed})
        ANTI JOIN (SELECT coalesce(user_id, 0) AS owner, item_id FROM {old.rows("results")}) USING (owner, item_id)
        """
    )


def _add(session: Session, run: RunRecord, **figures: object) -> None:
    session.add(
        "publications",
        publication_id=next_number(session, "publications"),
        name=run.name,
        run_id=run.id,
        version=run.version,
        published_at=now(),
        **figures,
    )
