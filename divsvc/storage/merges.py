"""Versions in which some users' lists are new and the others' stay.

A merge stores only its own lists. It belongs to a lineage: a whole run, and rows of `merged_lists` that say which
later runs made which users' lists. A version sees the rows up to its own run, so adding to a lineage changes no
earlier version.
"""

from typing import NamedTuple

from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session
from divsvc.storage.versions import next_number

# A lineage is started anew from its live rows once most are dead. Finding a user's list then stays quick however
# many merges there have been, and the copy costs no more than those merges did.
ROWS_PER_LIVE_ROW = 2
SMALL_LINEAGE = 100_000  # rows


class Lineage(NamedTuple):
    id: int
    base_run_id: int


def lineage_after(session: Session, parent: RunRecord) -> Lineage:
    """The lineage for a run that is merged into `parent`."""
    if parent.lineage_id is None or parent.base_run_id is None:
        return Lineage(next_number(session, "merged_lists"), parent.id)
    query = "SELECT max(run_id), count(*), approx_count_distinct(user_id) FROM merged_lists WHERE lineage_id = ?"
    newest, rows, live_rows = session.rows(query, [parent.lineage_id])[0]
    has_branched = (newest or 0) > parent.id  # as after a rollback, or a merge that was not published
    if not has_branched and rows <= max(ROWS_PER_LIVE_ROW * live_rows, SMALL_LINEAGE):
        return Lineage(parent.lineage_id, parent.base_run_id)
    lineage_id = next_number(session, "merged_lists")
    session.run(
        "INSERT INTO merged_lists SELECT ?, user_id, run_id FROM merged_into(?) ORDER BY user_id",
        [lineage_id, parent.id],
    )
    return Lineage(lineage_id, parent.base_run_id)


def add_own_lists(session: Session, run: RunRecord) -> None:
    query = "INSERT INTO merged_lists SELECT ?, user_id, run_id FROM run_lists WHERE run_id = ?"
    session.run(query, [run.lineage_id, run.id])


def lists_since(new: RunRecord, old: RunRecord) -> str:
    """A relation of user_id and run_id: the lists that were merged into `old` to make `new`."""
    return f"(FROM merged_into({new.id}) WHERE run_id > {old.id})"


def results_since(new: RunRecord, old: RunRecord) -> str:
    """A relation of those lists' rows of `results`."""
    return f"(FROM (FROM results WHERE run_id > {old.id}) SEMI JOIN {lists_since(new, old)} USING (run_id, user_id))"
