"""The table of lists that divsvc keeps in a PostgreSQL database.

Rows change by DELETE and COPY alone. TRUNCATE would stall readers, and show an empty table to one with an older
snapshot; swapping in another table would leave grants and views behind.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import psycopg
import pyarrow as pa
import pyarrow.csv

from divsvc import checks
from divsvc.errors import OptionError, StorageError
from divsvc.storage.session import identifier
from divsvc.storage.table_exports import DIGEST_LENGTH, build_row_text

MARK = "Lists exported by divsvc"  # the table's comment starts so, which is how divsvc knows its own
LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one short
SENT_ROWS = 20_000  # the server reads one such piece while the next is made
DELETED_LISTS = 100_000  # in one statement
FETCHED_LISTS = 100_000
ALTER_LOCK_TIMEOUT = "3s"  # readers queue behind an ALTER TABLE that waits for its lock

_SQL_TYPES = {pa.int32(): "integer", pa.int64(): "bigint", pa.float64(): "double precision", pa.string(): "text"}
_CSV = pyarrow.csv.WriteOptions(include_header=False)


class TableName(NamedTuple):
    schema: str | None
    name: str

    @classmethod
    def parse(cls, given: object) -> "TableName":
        parts = checks.label("table", given).split(".")
        if len(parts) > 2 or not all(0 < len(part.encode()) <= LONGEST_NAME for part in parts):
            raise OptionError(f"table must be NAME or SCHEMA.NAME, each of up to {LONGEST_NAME} bytes, not {given!r}")
        return cls(parts[0] if len(parts) == 2 else None, parts[-1])

    def __str__(self) -> str:
        return ".".join(part for part in self if part)


class ListTable:
    """The table within one transaction, during which other exports to it wait.

    Attributes:
        is_new: Whether the database had no such table.
    """

    def __init__(self, connection: psycopg.Connection, name: TableName) -> None:
        self._connection = connection
        self._name = name
        self._sql_name = ".".join(identifier(part) for part in name if part)
        self._acquire_lock()
        self.is_new = not self._exists()
        if not self.is_new and self._needs_replica_identity():
            self._commit_replica_identity()
            self._acquire_lock()

    def _acquire_lock(self) -> None:
        lock_key = zlib.crc32(f"divsvc {self._name.name}".encode())
        self._connection.execute("SELECT pg_advisory_xact_lock(%s::bigint)", [lock_key])

    def _exists(self) -> bool:
        """Raises if the name belongs to anything that divsvc didn't make."""
        query = "SELECT relkind = 'r', obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(%s)"
        found = self._connection.execute(query, [self._sql_name]).fetchone()
        if found is None:
            return False
        is_table, comment = found
        if not is_table or not (comment or "").startswith(MARK):
            raise OptionError(
                f"{self._name} was not made by divsvc, and is left as it is: it is not a table whose comment starts "
                f"with {MARK!r}; choose another name"
            )
        return True

    def _needs_replica_identity(self) -> bool:
        """Whether a publication replicates the table's deletes, which PostgreSQL refuses without a replica identity."""
        query = """
            SELECT FROM pg_class
            WHERE oid = to_regclass(%s) AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL
                AND (relnamespace::regnamespace::text, relname) IN (
                    SELECT quote_ident(schemaname), tablename
                    FROM pg_publication_tables JOIN pg_publication USING (pubname) WHERE pubdelete
                )
        """
        return self._connection.execute(query, [self._sql_name]).rowcount > 0

    def _commit_replica_identity(self) -> None:
        """In a transaction of its own, so that its exclusive lock doesn't block readers during the export."""
        statement = f"ALTER TABLE {self._sql_name} REPLICA IDENTITY FULL"
        try:
            self._run(f"SET LOCAL lock_timeout = '{ALTER_LOCK_TIMEOUT}'; {statement}")
        except (psycopg.errors.LockNotAvailable, psycopg.errors.InsufficientPrivilege) as error:
            raise StorageError(
                f"{self._name} is in a publication and has no replica identity, which could not be set "
                f"({error.diag.message_primary}); have its owner run {statement}"
            ) from None
        self._connection.commit()

    def create(self, columns: pa.Schema) -> None:
        definitions = ", ".join(f"{column.name} {_SQL_TYPES[column.type]}" for column in columns)
        self._run(f"CREATE TABLE {self._sql_name} ({definitions})")
        self._run(f"ALTER TABLE {self._sql_name} REPLICA IDENTITY FULL")  # no key is possible: user_id may be NULL
        self._run(f"COMMENT ON TABLE {self._sql_name} IS '{MARK}'")

    def add_index(self, column: str) -> None:
        self._run(f"CREATE INDEX ON {self._sql_name} ({column})")

    def require_columns(self, columns: pa.Schema) -> None:
        """A column is never altered, since views and programs depend on it."""
        query = "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = to_regclass(%s)"
        present: dict[str, str] = dict(self._connection.execute(query, [self._sql_name]).fetchall())
        for column in columns:
            needed = _SQL_TYPES[column.type]
            if present.get(column.name) != needed:
                raise OptionError(
                    f"these lists need a column {column.name} of the type {needed}, which {self._name} lacks; "
                    "export them to another table, or drop that one"
                )

    def fetch_checksums(self, owner: pa.Field) -> pa.Table:
        """`owner` and `checksum` of each list, as an export stored them in the list's first row."""
        query = f"SELECT {owner.name}, checksum FROM {self._sql_name} WHERE rank = 1"
        return self._fetch_table(query, pa.schema({"owner": owner.type, "checksum": pa.int64()}))

    def compute_digests(self, owner: pa.Field) -> pa.Table:
        """`owner` and `digest` of each list, from every value that its rows have."""
        row_text = build_row_text("encode(float8send(score), 'hex')")
        list_bytes = f"convert_to(string_agg({row_text}, '' ORDER BY rank), 'UTF8')"
        digest = f"left(encode(sha256({list_bytes}), 'hex'), {DIGEST_LENGTH})"
        query = f"SELECT {owner.name}, {digest} FROM {self._sql_name} GROUP BY 1"
        return self._fetch_table(query, pa.schema({"owner": owner.type, "digest": pa.string()}))

    def _fetch_table(self, query: str, columns: pa.Schema) -> pa.Table:
        batches = []
        with self._connection.cursor("divsvc", binary=True) as cursor:
            cursor.execute(query.encode())
            while rows := cursor.fetchmany(FETCHED_LISTS):
                batches.append(pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(columns))))
        return pa.Table.from_batches(batches, columns)

    def delete_lists(self, column: str, owners: pa.ChunkedArray) -> None:
        name = self._sql_name.replace("%", "%%")
        statement = f"DELETE FROM {name} WHERE {column} = ANY(%b::{_SQL_TYPES[owners.type]}[])".encode()
        for start in range(0, len(owners), DELETED_LISTS):
            self._connection.execute(statement, [owners.slice(start, DELETED_LISTS).to_pylist()])
        if owners.null_count:
            self._run(f"DELETE FROM {self._sql_name} WHERE {column} IS NULL")

    def delete_all(self) -> None:
        self._run(f"DELETE FROM {self._sql_name}")

    def append(self, columns: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """A new table's rows are frozen, so that even a reader with an older snapshot doesn't find it empty."""
        statement = f"COPY {self._sql_name} ({', '.join(columns.names)}) FROM STDIN (FORMAT csv, FREEZE {self.is_new})"
        with self._connection.cursor().copy(statement.encode()) as copy:
            for batch in batches:
                for start in range(0, len(batch), SENT_ROWS):
                    text = pa.BufferOutputStream()
                    pyarrow.csv.write_csv(batch.slice(start, SENT_ROWS), text, _CSV)
                    copy.write(text.getvalue().to_pybytes())

    def _run(self, statement: str) -> None:
        self._connection.execute(statement.encode())
