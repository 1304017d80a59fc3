"""Stored pools of scored candidates."""

from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from divsvc.storage.own_ids import build_select_list
from divsvc.storage.session import Session, in_span
from divsvc.storage.versions import Json, Version, VersionedTable

if TYPE_CHECKING:
    import duckdb
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from divsvc.values.id_index import IdIndex


@dataclass(frozen=True)
class NewPool:
    """The columns of a pool that are known before it is stored."""

    source: str
    parameters: Json
    lists: int
    candidates: int
    chunk_starts: list[int]  # the first user of each chunk that it is read in
    split_id: int | None
    data_version: int


@dataclass(frozen=True)
class PoolRecord(Version, NewPool):
    @property
    def is_personal(self) -> bool:
        """Whether it has a list for each user, and not one for everyone."""
        return bool(self.chunk_starts)

    @property
    def keyed_by(self) -> str | None:
        """What each list is for, if not a user."""
        return self.parameters.get("keyed_by")


POOLS = VersionedTable("pools", PoolRecord, "pool", command="pool")


def add(session: Session, name: str, new: NewPool, candidates: object) -> PoolRecord:
    """`candidates` are Arrow rows of that table, in order of user and rank."""
    pool = POOLS.add(session, name, **asdict(new))
    session.insert("candidates", candidates, pool_id=pool.id)
    return pool


def listing(session: Session, name: str | None) -> "AbstractContextManager[duckdb.DuckDBPyConnection]":
    """An open result with a row for each pool, or for each of that name."""
    query = """
        SELECT
            pool_id, pools.name, pools.version, source, len(chunk_starts) > 0 AS per_user, lists, candidates,
            splits.name || ':' || splits.version AS split, pools.created_at
        FROM pools LEFT JOIN splits USING (split_id)
        WHERE $1 IS NULL OR pools.name = $1
        ORDER BY pool_id
    """
    return session.query(query, [name])


def users_with(session: Session, new_users: "pa.Table") -> "IdIndex":
    """The users who have text ids, with those that a pool is about to add."""
    from divsvc.values.id_index import IdIndex

    everyone = session.arrow("FROM users UNION ALL FROM new_users ORDER BY user_id", new_users=new_users)
    return IdIndex("user", everyone["user_id"].to_numpy(), everyone["user_key"])


def candidates(session: Session, pool: PoolRecord, span: tuple[int, int] | None) -> "pa.Table":
    """user_id, item_id, score and pool_rank, for a first and last user if a span is given. In stored order."""
    return session.arrow(
        f"SELECT user_id, item_id, score, pool_rank FROM candidates WHERE pool_id = {pool.id:d} AND {in_span(span)}"
    )


def candidates_of(session: Session, pool: PoolRecord, users: "np.ndarray") -> "pa.Table":
    """The same for a few users, however far apart."""
    query = "SELECT user_id, item_id, score, pool_rank FROM candidates WHERE pool_id = ? AND user_id IN ?"
    return session.arrow(query, [pool.id, users.tolist()])


def own_user_ids(session: Session, pool: PoolRecord) -> list[int | str]:
    """The users or keys that have candidates, as the team knows them."""
    rows = session.rows(
        """
        SELECT user_id, coalesce(list_key, user_key)
        FROM candidates LEFT JOIN users USING (user_id) LEFT JOIN list_keys ON key_id = user_id
        WHERE pool_id = ? AND pool_rank = 1 AND user_id NOTNULL ORDER BY user_id
        """,
        [pool.id],
    )
    return [user_id if text is None else text for user_id, text in rows]


def user_ids(session: Session, pool: PoolRecord, span: tuple[int, int] | None = None) -> "np.ndarray":
    """The users who have candidates, sorted; those from a first to a last one if a span is given."""
    query = f"SELECT user_id FROM candidates WHERE pool_id = ? AND pool_rank = 1 AND {in_span(span)} ORDER BY user_id"
    (ids,) = session.arrays(query, [pool.id])
    return ids


def top_score(session: Session, pool: PoolRecord, user_id: int | None) -> float:
    query = "SELECT max(score) FROM candidates WHERE pool_id = ? AND user_id IS NOT DISTINCT FROM ?"
    return session.value(query, [pool.id, user_id])


def candidates_frame(session: Session, pool: PoolRecord) -> "pd.DataFrame":
    owner = ("user_id", "user_key") if pool.keyed_by is None else ("list_key",)
    columns = build_select_list(session, (*owner, "item_id", "item_key", "score", "pool_rank"))
    query = f"SELECT {columns} FROM pool_candidates WHERE pool_id = ? ORDER BY {owner[0]}, pool_rank"
    return session.frame(query, [pool.id])
