"""Checking and ordering lists that were made elsewhere, in a temporary table of a reading session."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa


class ImportedLists:
    def __init__(self, session: Session, query: str, tables: Mapping[str, object], has_users: bool) -> None:
        """`query` gives rank, item_id, score, pool_rank and perhaps user_id, from `tables`."""
        self._session = session
        user = "user_id" if has_users else "NULL::BIGINT AS user_id"
        columns = f"{user}, rank, item_id, score, pool_rank"
        session.run(f"CREATE TEMP TABLE listed AS SELECT {columns} FROM ({query})", **tables)

    def badly_ranked(self, k: int) -> list[int | None]:
        """The users whose ranks aren't 1, 2, ... up to at most k, each with an item of its own."""
        rows = self._session.rows(
            """
            SELECT user_id FROM listed GROUP BY user_id
            HAVING min(rank) <> 1 OR max(rank) <> count(*) OR count(*) > ? OR min(pool_rank) < 1
                OR least(count(DISTINCT rank), count(DISTINCT item_id)) < count(*)
            """,
            [k],
        )
        return [user_id for (user_id,) in rows]

    def unlike_pool(self, pool_id: int, k: int, inserted: list[int]) -> list[int | None]:
        """The users whose lists differ from what the pool allows, in items, pool ranks or length.

        The items that pins insert have the pool ranks after the pool's last, in the order of `inserted`.
        """
        rows = self._session.rows(
            """
            WITH sized AS (
                SELECT *, coalesce(pool_rank - list_position($inserted::BIGINT[], item_id), -1) AS pool_size FROM listed
            )
            SELECT coalesce(listed.user_id, pooled.user_id) AS owner
            FROM sized AS listed FULL JOIN (FROM candidates WHERE pool_id = $pool) AS pooled
                ON listed.user_id IS NOT DISTINCT FROM pooled.user_id
                AND (listed.item_id, listed.pool_rank) = (pooled.item_id, pooled.pool_rank)
            GROUP BY owner
            HAVING count(rank) > 0 AND (
                count(rank) <> least($k, count(*))
                OR min(pool_size) FILTER (pool_id IS NULL) <> count(pool_id)
                OR max(pool_size) FILTER (pool_id IS NULL) <> count(pool_id)
            )
            """,
            {"pool": pool_id, "k": k, "inserted": inserted},
        )
        return [user_id for (user_id,) in rows]

    def results(self) -> "Iterator[pa.RecordBatch]":
        columns = "* REPLACE (rank::INTEGER AS rank, pool_rank::INTEGER AS pool_rank)"
        return self._session.stream(f"SELECT {columns} FROM listed ORDER BY user_id, rank")

    def sizes(self) -> "Iterator[pa.RecordBatch]":
        """user_id and size."""
        query = "SELECT user_id, count(*)::INTEGER AS size FROM listed GROUP BY user_id ORDER BY user_id"
        return self._session.stream(query)
