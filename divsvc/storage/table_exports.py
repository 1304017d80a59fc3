"""A run's lists as rows for a table in another database, and how they differ from what that table holds.

An owner is the user or the key that a list is for, under the team's own id.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from divsvc import limits
from divsvc.storage.own_ids import columns_in_use
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

DIGEST_LENGTH = 16  # hexadecimal digits of a SHA-256
DIGESTED_LISTS = 100_000  # in one query, which holds their rows' text in memory


def build_row_text(score_hex: str) -> str:
    """SQL for an exported row as text, with the same result in DuckDB and PostgreSQL.

    Args:
        score_hex: SQL for the score's bits in lower-case hexadecimal, since the two print floats differently.
    """
    rank = f"rank + {10 * limits.K}::bigint"  # of one width, so that a list's texts sort by rank
    return f"concat_ws(chr(31), {rank}, item_id, pool_rank, {score_hex}, run_id, title, checksum, chr(30))"


class Difference(NamedTuple):
    unsent: pa.Table  # those of `ExportedLists.lists` that the table lacks, or holds otherwise
    stale_owners: pa.ChunkedArray  # whose rows must go from the table


class ExportedLists:
    """One version of a name.

    Attributes:
        owner: The column that says whose list a row is in.
        columns: All of a row's columns.
        lists: For each list that has rows: its stored user_id, its owner, its size, and a checksum of its rows.
    """

    def __init__(self, session: Session, run: RunRecord) -> None:
        self._session = session
        self._results = run.rows("results")
        keys = columns_in_use(session, ("user_key", "item_key"))
        self._item = "item_key" if "item_key" in keys else "item_id"
        if run.keyed_by is not None:
            self.owner = pa.field("list_key", pa.string())
            self.lists = self._lists("list_key", "JOIN list_keys ON key_id = user_id")
        elif "user_key" in keys:
            self.owner = pa.field("user_id", pa.string())
            self.lists = self._lists("user_key", "LEFT JOIN users USING (user_id)")
        else:
            self.owner = pa.field("user_id", pa.int64())
            self.lists = self._lists("user_id", "")
        self.columns = pa.schema(
            {
                self.owner.name: self.owner.type,
                "rank": pa.int32(),
                "item_id": pa.string() if "item_key" in keys else pa.int64(),
                "score": pa.float64(),
                "pool_rank": pa.int32(),
                "title": pa.string(),
                "run_id": pa.int32(),
                "checksum": pa.int64(),
            }
        )

    def _lists(self, owner: str, join: str) -> pa.Table:
        """The checksum is of the values, since a run's id alone says nothing of titles or of other databases."""
        return self._session.arrow(
            f"""
            WITH summed AS (
                SELECT
                    user_id,
                    count(*) AS size,
                    bit_xor(hash(hash(rank, item_hash, score, pool_rank, run_id))) AS checksum
                FROM {self._results}
                JOIN (SELECT item_id, hash({self._item}, title) AS item_hash FROM items) USING (item_id)
                GROUP BY user_id
            )
            SELECT user_id, {owner} AS owner, size, (checksum >> 1)::BIGINT AS checksum FROM summed {join}
            """
        )

    def has_matching_checksum(self, checksums: pa.Table) -> bool:
        """Whether any list is among `checksums`, which has an `owner` and a `checksum` for each list in the table."""
        query = """
            SELECT count(*) > 0 FROM ours JOIN stored
            ON ours.owner IS NOT DISTINCT FROM stored.owner AND ours.checksum = stored.checksum
        """
        return self._session.value(query, ours=self.lists, stored=checksums)

    def count_removed(self, stored: pa.Table) -> int:
        """How many of the `owner` values in `stored` have no list in this version."""
        query = "SELECT count(*) FROM stored ANTI JOIN ours ON ours.owner IS NOT DISTINCT FROM stored.owner"
        return self._session.value(query, ours=self.lists, stored=stored)

    def compute_digests(self) -> pa.Table:
        """`lists`, with the `digest` that PostgreSQL computes for each if its rows there are intact."""
        row_text = build_row_text("lower(hex(score::BIT::BLOB))")
        list_text = f"array_to_string(list_sort(list({row_text})), '')"  # faster than an ordered string_agg
        digest = f"left(sha256({list_text}), {DIGEST_LENGTH})"
        lists = self.lists.sort_by("user_id")  # so that each query scans one range of the results
        batches = []
        for start in range(0, len(lists), DIGESTED_LISTS):
            chosen = lists.slice(start, DIGESTED_LISTS)
            query = f"""
                SELECT chosen.*, digest
                FROM (SELECT owner, {digest} AS digest FROM ({self._build_rows_query(chosen)}) GROUP BY 1) AS digests
                JOIN chosen ON chosen.owner IS NOT DISTINCT FROM digests.owner
            """
            batches.append(self._session.arrow(query, chosen=chosen))
        return pa.concat_tables(batches)

    def compare_digests(self, expected: pa.Table, stored: pa.Table) -> Difference:
        """`expected` is from `compute_digests`, and `stored` has the `owner` and `digest` of each list in the table."""
        is_same = "expected.owner IS NOT DISTINCT FROM stored.owner AND expected.digest = stored.digest"
        tables = {"expected": expected, "stored": stored}
        unsent = self._session.arrow(f"FROM expected ANTI JOIN stored ON {is_same}", **tables)
        stale = self._session.arrow(f"SELECT owner FROM stored ANTI JOIN expected ON {is_same} ORDER BY ALL", **tables)
        return Difference(unsent, stale["owner"])

    def rows(self, lists: pa.Table) -> Iterator[pa.RecordBatch]:
        """The rows of some of `self.lists`, unsorted so that they stream at once."""
        return self._session.stream(self._build_rows_query(lists), chosen=lists)

    def _build_rows_query(self, lists: pa.Table) -> str:
        """The query reads `lists` as the table `chosen`. PostgreSQL has no NUL in text."""
        is_own = "IS NOT DISTINCT FROM" if lists["user_id"].null_count else "="
        return f"""
            SELECT
                owner, rank, own_id AS item_id, score, pool_rank, title, run_id,
                CASE WHEN rank = 1 THEN checksum END AS checksum
            FROM {self._results} AS listed
            JOIN chosen ON chosen.user_id {is_own} listed.user_id
            JOIN (
                SELECT item_id, {self._item} AS own_id, replace(title, chr(0), '\N{REPLACEMENT CHARACTER}') AS title
                FROM items
            ) USING (item_id)
        """
