"""The one place that runs SQL. Users' text goes in as parameters or Arrow tables, never as SQL."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import sqlalchemy as sa

    from divsvc.storage.jobs import ForgottenUsers

CATALOG = "divsvc"  # the name under which the file is attached
INTERNAL_SCHEMA = "divsvc_internal"  # relations with internal ids; a session looks here first, and then in main
BATCH_ROWS = 500_000

# A value that a query gave. Its type depends on the SQL, which a type checker can't read.
type Cell = Any
type Row = tuple[Cell, ...]

# The values of a query's `?` or `$1` marks in order, or of its `$name` marks by name.
type Parameters = Sequence[object] | Mapping[str, object] | None


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    """For the few statements, such as ATTACH and COPY, that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def in_span(span: tuple[int, int] | None) -> str:
    """The condition for the users from a first to a last one, or for None all.

    It is for bulk reads, which take no parameters: with any, DuckDB copies the rows once more on their way to Arrow.
    """
    return "true" if span is None else f"user_id BETWEEN {span[0]:d} AND {span[1]:d}"


def to_json(value: object) -> str:
    """Numpy's numbers and arrays, and sets, become plain ones."""
    return json.dumps(value, default=_plain)


def _plain(value: Iterable[object]) -> object:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def now() -> datetime:
    """The current time, as the tables record it."""
    return datetime.now(UTC)


class Session:
    """A connection to one state of the database. Keyword arguments are tables for the query to read.

    Attributes:
        connection: DuckDB's connection.
        transaction: SQLAlchemy's, on the same one. None in a session that only reads.
        forgotten_users: In both sessions of `Database.write_if_unchanged`, the users who were forgotten after the
            call started. Nothing of theirs may be stored.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, transaction: "sa.Connection | None" = None) -> None:
        self.connection = connection
        self.transaction = transaction
        self.forgotten_users: ForgottenUsers | None = None
        self._read_set: dict[tuple[Callable[..., object], tuple[Hashable, ...]], object] = {}

    def track[*Arguments, T](self, read: Callable[["Session", *Arguments], T], *arguments: *Arguments) -> T:
        """Return `read(self, *arguments)`. `Database.write_if_unchanged` commits only while that value is current.

        `read` is called again under the writer lock, so it must be cheap. `arguments` must be hashable.
        """
        value = read(self, *arguments)
        self._read_set[read, arguments] = value
        return value

    def is_current(self, later: "Session") -> bool:
        """Whether each tracked read has the same value in a later session."""
        return all(read(later, *arguments) == value for (read, arguments), value in self._read_set.items())

    @contextmanager
    def branch(self) -> Iterator["Session"]:
        """Another reading session on the same state, for another thread or a second open result."""
        with self.connection.cursor() as cursor:
            cursor.execute(f"USE {CATALOG}.{INTERNAL_SCHEMA}")
            branch = Session(cursor)
            branch.forgotten_users = self.forgotten_users
            branch._read_set = self._read_set
            yield branch

    @contextmanager
    def _registered(self, tables: Mapping[str, object]) -> Iterator[None]:
        for name, table in tables.items():
            self.connection.register(name, table)
        try:
            yield
        except duckdb.Error, OSError:
            for table in tables.values():
                failure = getattr(table, "failure", None)  # a `Stream` keeps the error that DuckDB would reword
                if isinstance(failure, BaseException):
                    raise failure from None
            raise
        for name in tables:
            self.connection.unregister(name)

    @contextmanager
    def query(self, sql: str, parameters: Parameters = (), /, **tables: object) -> Iterator[duckdb.DuckDBPyConnection]:
        """The open result, to be fetched within the block."""
        with self._registered(tables):
            yield self.connection.execute(sql, parameters)

    def rows(self, sql: str, parameters: Parameters = (), /, **tables: object) -> list[Row]:
        with self.query(sql, parameters, **tables) as result:
            return result.fetchall()

    def run(self, sql: str, parameters: Parameters = (), /, **tables: object) -> None:
        self.rows(sql, parameters, **tables)

    def value(self, sql: str, parameters: Parameters = (), /, **tables: object) -> Cell:
        """The first cell, or None if there is no row."""
        rows = self.rows(sql, parameters, **tables)
        return rows[0][0] if rows else None

    def records(self, sql: str, parameters: Parameters = (), /) -> list[dict[str, Cell]]:
        """Rows by column name, with JSON parsed."""
        with self.query(sql, parameters) as result:
            types = {name: str(kind) for name, kind, *_ in result.description}
            names = [name for name, *_ in result.description]
            records = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
        for record in records:
            for name, cell in record.items():
                if types[name] == "JSON" and cell is not None:
                    record[name] = json.loads(cell)
        return records

    def arrow(self, sql: str, parameters: Parameters = (), /, **tables: object) -> "pa.Table":
        with self._registered(tables):
            return self.connection.sql(sql, params=parameters).to_arrow_table()

    def arrays(self, sql: str, parameters: Parameters = (), /, **tables: object) -> "list[np.ndarray]":
        """One numpy array per column."""
        return [column.to_numpy() for column in self.arrow(sql, parameters, **tables).columns]

    def frame(self, sql: str, parameters: Parameters = (), /, **tables: object) -> "pd.DataFrame":
        with self.query(sql, parameters, **tables) as result:
            return result.df()

    def stream(self, sql: str, parameters: Parameters = (), /, **tables: object) -> "Iterator[pa.RecordBatch]":
        """Arrow batches. The session runs nothing else until they have all been read."""
        with self._registered(tables):
            yield from self.connection.sql(sql, params=parameters).to_arrow_reader(BATCH_ROWS)

    def add(self, table: str, /, **values: object) -> None:
        """Insert one row into a table that `divsvc.storage.tables` declares."""
        from divsvc.storage.tables import metadata

        assert self.transaction is not None, "only a writing session adds rows"
        self.transaction.execute(metadata.tables[table].insert().values(values))

    def insert(self, table: str, rows: object, /, **constants: object) -> int:
        """Insert Arrow rows by column name, with the same `constants` in each. Returns how many."""
        extra = "".join(f", ? AS {name}" for name in constants)
        sql = f"INSERT INTO {table} BY NAME SELECT *{extra} FROM incoming"
        return self.value(sql, list(constants.values()), incoming=rows)
