"""Erasing users from every table."""

import re
from typing import TYPE_CHECKING

from divsvc.storage import data_versions, users
from divsvc.storage.pools import POOLS
from divsvc.storage.recorded_users import remove_users
from divsvc.storage.runs import RUNS
from divsvc.storage.session import Session, to_json
from divsvc.storage.tunings import TUNINGS
from divsvc.storage.versions import Json, VersionedTable

if TYPE_CHECKING:
    import numpy as np


def tables_of_users() -> list[str]:
    """Every table that divsvc declares with a user_id, so that none can be left out."""
    from divsvc.storage.tables import metadata

    return [name for name, table in metadata.tables.items() if "user_id" in table.columns]


def erase(session: Session, user_ids: "np.ndarray", own_ids: set[str]) -> dict[str, int]:
    """Returns how many rows went, by table. `own_ids` are the same users' own ids, as text."""
    ids = user_ids.tolist() + _find_orphaned_user_ids(session)
    users.reserve_user_ids(session)
    _recount_runs(session, ids)
    _recount_pools(session, ids)
    removed = {table: session.value(f"DELETE FROM {table} WHERE user_id IN ?", [ids]) for table in tables_of_users()}
    _mend_chunks(session, ids)
    _erase_from_settings(session, own_ids)
    if any(removed.values()):
        data_versions.add(session, "forget_users", [table for table, rows in removed.items() if rows])
    return {table: rows for table, rows in removed.items() if rows}


def _find_orphaned_user_ids(session: Session) -> list[int]:
    """With text ids: those that have rows but no row in `users`. A job of 0.2.0 stored them if it raced an erasure."""
    if users.user_kind(session) != "key":
        return []
    stored = " UNION ".join(f"SELECT user_id FROM {table} WHERE user_id > 0" for table in tables_of_users())
    return [user_id for (user_id,) in session.rows(f"FROM ({stored}) ANTI JOIN users USING (user_id)")]


def _recount_runs(session: Session, ids: list[int]) -> None:
    session.run(
        """
        UPDATE runs SET lists = lists - going, short_lists = short_lists - short
        FROM (
            SELECT run_id, count(*) AS going, count(*) FILTER (size < (params ->> 'k')::INTEGER) AS short
            FROM run_lists JOIN runs USING (run_id) WHERE user_id IN ? GROUP BY run_id
        ) AS theirs
        WHERE runs.run_id = theirs.run_id
        """,
        [ids],
    )


def _recount_pools(session: Session, ids: list[int]) -> None:
    session.run(
        """
        UPDATE pools SET lists = lists - users, candidates = candidates - going
        FROM (
            SELECT pool_id, count(DISTINCT user_id) AS users, count(*) AS going
            FROM candidates WHERE user_id IN ? GROUP BY pool_id
        ) AS theirs
        WHERE pools.pool_id = theirs.pool_id
        """,
        [ids],
    )


def _mend_chunks(session: Session, ids: list[int]) -> None:
    """A pool names the first user of each chunk. One that has no user left stays a pool of users, with a 0."""
    for pool in POOLS.where(session, "list_has_any(chunk_starts, ?::BIGINT[])", [ids]):
        query = "SELECT min(user_id) FROM candidates WHERE pool_id = ? AND user_id >= ?"
        starts = {session.value(query, [pool.id, start]) if start in ids else start for start in pool.chunk_starts}
        session.run("UPDATE pools SET chunk_starts = ? WHERE pool_id = ?", [sorted(starts - {None}) or [0], pool.id])


def _erase_from_settings(session: Session, own_ids: set[str]) -> None:
    """Recorded settings name users where a rule excludes items for them, and in a table of shown items."""
    for pool in POOLS.where(session):
        _replace(session, POOLS, pool.id, "parameters", pool.parameters, remove_users(pool.parameters, own_ids))
    for run in RUNS.where(session, "keyed_by IS NULL"):
        _replace(session, RUNS, run.id, "params", run.params, remove_users(run.params, own_ids))
    for tuning in TUNINGS.where(session):
        parameters = remove_users(tuning.parameters, own_ids)
        answer = remove_users(_without_examples(tuning.answer, own_ids), own_ids)
        _replace(session, TUNINGS, tuning.id, "parameters", tuning.parameters, parameters)
        _replace(session, TUNINGS, tuning.id, "answer", tuning.answer, answer)


def _replace(session: Session, table: VersionedTable, record_id: int, column: str, old: Json, new: object) -> None:
    if new != old:
        session.run(f"UPDATE {table.table} SET {column} = ? WHERE {table.id_column} = ?", [to_json(new), record_id])


def _without_examples(answer: Json, own_ids: set[str]) -> Json:
    """A tuning keeps a few users' lists for its report, each under a caption that names the user."""
    names = [re.escape(f"user {spelling}") for own in own_ids for spelling in (own, repr(own))]
    named = re.compile(rf"({'|'.join(names)})(,|$)")
    if "examples" in answer:
        return {**answer, "examples": [kept for kept in answer["examples"] if not named.search(kept["caption"])]}
    if named.search(answer["example"]["headline"]):  # as 0.1.0 stored it
        return {**answer, "example": {"headline": "", "lists": {**answer["example"]["lists"], "data": []}}}
    return answer
