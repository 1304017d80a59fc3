"""As much of a SQLAlchemy dialect as transactions, inserts and Alembic need.

The published dialects either pin DuckDB below 2.0 or mix up the rows of two open results.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

import duckdb
from sqlalchemy import ARRAY, JSON, Connection, Engine, NullPool, create_engine
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.pool import PoolProxiedConnection
from sqlalchemy.sql.compiler import GenericTypeCompiler
from sqlalchemy.types import UserDefinedType

from divsvc.storage.session import Row, to_json

if TYPE_CHECKING:
    from sqlalchemy.engine.interfaces import DBAPIModule


class Native(UserDefinedType):
    """A column type in DuckDB's own words, such as `FLOAT[] NOT NULL`."""

    cache_ok = True

    def __init__(self, words: str) -> None:
        self.words = words

    def get_col_spec(self, **_: object) -> str:
        return self.words


class _TypeCompiler(GenericTypeCompiler):
    """DuckDB's names for the types that have no standard one."""

    def visit_ARRAY(self, type_: ARRAY, **options: object) -> str:
        return f"{self.process(type_.item_type, **options)}[]"

    def visit_JSON(self, type_: JSON, **_: object) -> str:
        return "JSON"


class _Cursor:
    """Reads each result whole, as a DuckDB connection has only one open at a time."""

    rowcount = -1

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._rows: deque[Row] = deque()

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> None:
        result = self._connection.execute(statement, parameters)
        names = [column[0] for column in result.description]
        self.description = [(name, None, None, None, None, None, None) for name in names]  # DB-API's seven fields
        self._rows = deque(result.fetchall())
        if names == ["Count"]:  # how DuckDB answers a statement that changes rows
            self.rowcount = self._rows[0][0] if self._rows else 0

    def executemany(self, statement: str, parameters: Iterable[Sequence[object]]) -> None:
        for values in parameters:
            self.execute(statement, values)

    def fetchone(self) -> Row | None:
        return self._rows.popleft() if self._rows else None

    def fetchall(self) -> list[Row]:
        rows = list(self._rows)
        self._rows.clear()
        return rows

    def close(self) -> None:
        pass


class _Connection:
    """The DB-API interface, on a connection that its owner opens and closes."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._in_transaction = False

    def cursor(self) -> _Cursor:
        return _Cursor(self._connection)

    def begin(self) -> None:
        self._connection.begin()
        self._in_transaction = True

    def commit(self) -> None:
        # After a swallowed error DuckDB's commit would roll back in silence; a query raises instead.
        self._connection.execute("SELECT 1").fetchall()
        self._in_transaction = False
        self._connection.commit()

    def rollback(self) -> None:
        if self._in_transaction:
            self._in_transaction = False
            self._connection.rollback()

    def close(self) -> None:
        pass


def _json_text(value: object) -> str:
    """The text to store in a JSON column. A string is taken to be JSON already."""
    return value if isinstance(value, str) else to_json(value)


class DuckDBDialect(DefaultDialect):
    name = "divsvc_duckdb"
    driver = name
    supports_statement_cache = True
    supports_comments = True
    supports_native_boolean = True
    postfetch_lastrowid = False
    default_paramstyle = "qmark"
    type_compiler_cls = _TypeCompiler
    _json_serializer = staticmethod(_json_text)
    _json_deserializer = None

    @classmethod
    def import_dbapi(cls) -> "DBAPIModule":
        return cast("DBAPIModule", duckdb)

    def do_begin(self, dbapi_connection: PoolProxiedConnection) -> None:
        dbapi_connection.begin()

    def has_table(self, connection: Connection, table_name: str, schema: str | None = None, **_: object) -> bool:
        query = "FROM duckdb_tables() WHERE table_name = ? AND schema_name = ? AND NOT temporary"
        return connection.exec_driver_sql(query, (table_name, schema or "main")).first() is not None


registry.register(DuckDBDialect.name, __name__, DuckDBDialect.__name__)


def engine_on(connection: duckdb.DuckDBPyConnection) -> Engine:
    """An engine whose every statement runs on this one connection."""
    return create_engine(f"{DuckDBDialect.name}://", creator=lambda: _Connection(connection), poolclass=NullPool)
