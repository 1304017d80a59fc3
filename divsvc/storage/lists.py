"""Reading the lists of stored versions, whichever runs made them.

A `Query` is for the caller to run, as a frame or as rows to print.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from divsvc.storage.own_ids import build_select_list, columns_in_use
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session, in_span

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

ROW_COLUMNS = ("user_id", "user_key", "rank", "item_id", "item_key", "score", "pool_rank")
TITLED_COLUMNS = (*ROW_COLUMNS, "title", "genres")
LIST_COLUMNS = ("name", "version", *TITLED_COLUMNS, "run_id")
DIFF_COLUMNS = ("user_id", "user_key", "change", "item_id", "item_key", "title", "old_rank", "new_rank")

Span = tuple[int, int] | None  # a first and a last user; None for the one list that is meant for everyone


class Query(NamedTuple):
    sql: str
    parameters: Sequence[object]


@dataclass(frozen=True)
class ListOutcome:
    optimal: bool | None
    gap: float | None
    dropped_rules: list[int]


def runs_query(name: str | None) -> Query:
    sql = """
        SELECT
            run_id, runs.name, runs.version, run_id IN (SELECT run_id FROM published_runs) AS published,
            method, (params ->> 'diversity')::DOUBLE AS diversity, (params ->> 'k')::INTEGER AS k,
            pools.name || ':' || pools.version AS pool,
            feature_sets.name || ':' || feature_sets.version AS features,
            runs.lists, short_lists, runs.created_at, base_run_id NOTNULL AS merged
        FROM runs LEFT JOIN pools USING (pool_id) JOIN feature_sets USING (feature_set_id)
        WHERE ($1 IS NULL OR runs.name = $1) AND remnant IS NOT true
        ORDER BY run_id
    """
    return Query(sql, [name])


def get_list_columns(run: RunRecord, columns: Sequence[str]) -> Sequence[str]:
    """The columns, with `list_key` instead of the user columns if the run's lists are keyed."""
    if run.keyed_by is None:
        return columns
    return ["list_key" if name == "user_id" else name for name in columns if name != "user_key"]


def rows_query(session: Session, run: RunRecord, user_id: int | None, columns: Sequence[str] = LIST_COLUMNS) -> Query:
    """One user's list, or for None all of the version's."""
    keys = "LEFT JOIN users USING (user_id)" if run.keyed_by is None else "JOIN list_keys ON key_id = user_id"
    sql = f"""
        SELECT {build_select_list(session, get_list_columns(run, columns))}
        FROM {run.rows("results")} JOIN items USING (item_id) {keys}, (SELECT ? AS name, ?::INTEGER AS version)
    """
    if user_id is None:
        return Query(f"{sql} ORDER BY user_id, rank", [run.name, run.version])
    return Query(f"{sql} WHERE user_id = ? ORDER BY rank", [run.name, run.version, user_id])


def diff_query(session: Session, old: RunRecord, new: RunRecord, user_id: int | None) -> Query:
    sql = f"SELECT {build_select_list(session, get_list_columns(new, DIFF_COLUMNS))} FROM run_diff(?, ?)"
    if user_id is None:
        return Query(sql, [old.id, new.id])
    is_own = "user_id = ?" if new.keyed_by is None else "list_key = (SELECT list_key FROM list_keys WHERE key_id = ?)"
    return Query(f"{sql} WHERE {is_own}", [old.id, new.id, user_id])


def results_frame(session: Session, run: RunRecord) -> "pd.DataFrame":
    if run.keyed_by is not None or columns_in_use(session, ("user_key", "item_key")):
        return session.frame(*rows_query(session, run, None, ("run_id", *ROW_COLUMNS)))
    return session.frame(f"FROM {run.rows('results')} ORDER BY user_id, rank")


def first_user(session: Session, run: RunRecord) -> int | None:
    return session.value("SELECT min(user_id) FROM run_lists WHERE run_id = ?", [run.id])


def user_ids(session: Session, run: RunRecord) -> "np.ndarray":
    (ids,) = session.arrays(f"SELECT user_id FROM {run.rows('run_lists')} ORDER BY user_id")
    return ids


def makers(session: Session, run: RunRecord) -> "list[np.ndarray]":
    """user_id, sorted, and the run_id of the run that made that user's list."""
    return session.arrays(f"SELECT user_id, run_id FROM {run.rows('run_lists')} ORDER BY user_id")


def outcome(session: Session, run: RunRecord, user_id: int | None) -> ListOutcome | None:
    """How a list was settled, or None if the run has no list for that user."""
    query = f"SELECT optimal, gap, coalesce(dropped_rules, []) FROM {run.rows('run_lists')}"
    rows = session.rows(f"{query} WHERE {_own(user_id)}", {"user": user_id})
    return ListOutcome(*rows[0]) if rows else None


def positions(session: Session, run: RunRecord, span: Span) -> "list[np.ndarray]":
    """user_id, rank and pool_rank. The user of a list for everyone is 0."""
    query = f"SELECT coalesce(user_id, 0), rank, pool_rank FROM {run.rows('results')} WHERE {in_span(span)}"
    return session.arrays(query)


def excluded(session: Session, run: RunRecord, span: Span, by_rules_alone: bool = False) -> "list[np.ndarray]":
    """user_id and item_id of the candidates that were left out. The user of a list for everyone is 0."""
    query = f"SELECT coalesce(user_id, 0), item_id FROM {run.rows('run_exclusions')} WHERE {in_span(span)}"
    return session.arrays(f"{query} AND unavailable IS NOT true" if by_rules_alone else query)


def excluded_own_ids(session: Session, run: RunRecord) -> "pa.Table":
    """The candidates that the run's rules excluded, under the team's own ids."""
    return under_own_ids(session, run, "(FROM run_exclusions WHERE unavailable IS NOT true)")


def under_own_ids(session: Session, run: RunRecord, relation: str, *others: str) -> "pa.Table":
    """The run's rows of a relation: user_id and item_id as the team knows them, and any other columns."""
    keys = columns_in_use(session, get_list_columns(run, ("user_id", "user_key", "item_key")))
    user = next(name for name in ("user_key", "list_key", "user_id") if name in keys)
    item = "item_key" if "item_key" in keys else "item_id"
    columns = [f"{user} AS user_id", *others, f"{item} AS item_id"]
    return session.arrow(
        f"""
        SELECT {", ".join(columns)}
        FROM {relation} JOIN items USING (item_id)
        LEFT JOIN users USING (user_id) LEFT JOIN list_keys ON key_id = user_id
        WHERE run_id = ?
        """,
        [run.id],
    )


def owners(session: Session, run: RunRecord) -> "pa.Table":
    """user_id and own_key (a text id or a list's key) of each list, in order. A list for everyone has the user 0."""
    return session.arrow(
        f"""
        SELECT coalesce(user_id, 0) AS user_id, coalesce(list_key, user_key) AS own_key
        FROM {run.rows("run_lists")} LEFT JOIN users USING (user_id) LEFT JOIN list_keys ON key_id = user_id
        ORDER BY user_id
        """
    )


def in_list_order(rows: "pa.Table", rank: str) -> "pa.Table":
    """By user and rank. Rows are stored so, but SQL promises no order, and it is far quicker to check than to sort."""
    ranks = rows[rank].to_numpy()
    is_in_order = ranks[1:] > ranks[:-1]
    if rows["user_id"].null_count == 0:
        users = rows["user_id"].to_numpy()
        is_in_order = (users[1:] > users[:-1]) | (is_in_order & (users[1:] == users[:-1]))
    return rows if is_in_order.all() else rows.sort_by([("user_id", "ascending"), (rank, "ascending")])


def listed_and_top_candidates(session: Session, run: RunRecord, user_id: int | None) -> "pd.DataFrame":
    """A list's items by rank, then the rest of its pool's top k, each with the vector and genres that it had."""
    own = _own(user_id)
    return session.frame(
        f"""
        SELECT
            rank, item_id, item_key, title, score, pool_rank, item_vectors.genres, vector, excluded NOTNULL AS excluded
        FROM (SELECT item_id, score, pool_rank FROM candidates WHERE pool_id = $pool AND {own})
        LEFT JOIN (SELECT item_id, rank FROM results WHERE run_id = $run AND {own}) USING (item_id)
        LEFT JOIN (SELECT item_id, 1 AS excluded FROM run_exclusions WHERE run_id = $run AND {own}) USING (item_id)
        JOIN items USING (item_id) JOIN item_vectors USING (item_id)
        WHERE feature_set_id = $features AND (rank NOTNULL OR pool_rank <= $k)
        ORDER BY rank NULLS LAST, pool_rank
        """,
        {"run": run.id, "user": user_id, "pool": run.pool_id, "features": run.feature_set_id, "k": run.k},
    )


def _own(user_id: int | None) -> str:
    """The condition for one list's rows. Plain equality skips far more of a table than IS NOT DISTINCT FROM."""
    return "user_id IS NULL AND $user IS NULL" if user_id is None else "user_id = $user"
