"""Reading the result of a query into Arrow."""

import re
from collections.abc import Sequence
from decimal import Decimal

import psycopg
import pyarrow as pa
from psycopg.abc import Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.rows import TupleRow
from psycopg.types.string import TextLoader

from divsvc import checks
from divsvc.errors import DataError
from divsvc.external.server import Server
from divsvc.ingest.arrays import CONVERSION_ERRORS, column_to_arrow, stack_tables
from divsvc.storage.session import identifier, literal

FETCHED_ROWS = 50_000

# Output formats alone. DateStyle's field order and TimeZone stay, since they decide what the query means.
OUTPUT_SETTINGS = "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3"


class PaddedTextLoader(Loader):
    """Loads `char(n)` without its padding, as PostgreSQL's cast to text does."""

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").rstrip(" ")


def fetch_table(url: str, query: str) -> pa.Table:
    server = Server(url)
    statement = checks.label("query", query).encode()
    with server.transaction(read_only=True) as connection:
        _configure_output(connection)
        with connection.cursor("divsvc") as cursor:
            cursor.execute(statement)
            names = [column.name for column in cursor.description or ()]
            repeated = [name for name in names if names.count(name) > 1]
            if repeated:
                raise DataError(f"the query has more than one column named {repeated[0]!r}; rename or drop one")
            batches = []
            while rows := _fetch_rows(cursor):
                batches.append(pa.table({name: _convert_column(rows, index, name) for index, name in enumerate(names)}))
    return stack_tables(batches) if batches else pa.table({name: [] for name in names})


def _configure_output(connection: psycopg.Connection) -> None:
    """Make the loaded values independent of the settings of the server, the database and the role."""
    connection.execute(OUTPUT_SETTINGS)
    [(money_scale,)] = connection.execute("SELECT scale(0::money::numeric)")

    class MoneyLoader(Loader):
        """Every `lc_monetary` prints all `money_scale` fractional digits, among its own symbols and separators."""

        def load(self, data: Buffer) -> Decimal:
            sign = "-" if re.search(rb"[-(]", data) else ""
            return Decimal(sign + re.sub(rb"\D", b"", data).decode()).scaleb(-money_scale)

    connection.adapters.register_loader("bpchar", PaddedTextLoader)
    connection.adapters.register_loader("money", MoneyLoader)
    connection.adapters.register_loader("timetz", TextLoader)  # Arrow's times have no offset


def _fetch_rows(cursor: psycopg.ServerCursor[TupleRow]) -> list[TupleRow]:
    try:
        return cursor.fetchmany(FETCHED_ROWS)
    except psycopg.DataError as error:
        if error.sqlstate is None:  # from a loader, and not from the server
            _check_columns(cursor)
        raise


def _check_columns(cursor: psycopg.ServerCursor[TupleRow]) -> None:
    """Load the fetched rows again by column, to name the one whose value Python can't represent."""
    result = cursor.pgresult
    assert result is not None
    for index, column in enumerate(cursor.description or ()):
        loader = Transformer(cursor).get_loader(column.type_code, cursor.format)
        for row_index in range(result.ntuples):
            if (value := result.get_value(row_index, index)) is not None:
                try:
                    loader.load(value)
                except psycopg.DataError as error:
                    raise DataError(
                        f"the query's column {column.name!r} can't be read: {error}. Replace such values in the query, "
                        f"as with nullif({identifier(column.name)}, {literal(value.decode())}), or drop the column"
                    ) from None


def _convert_column(rows: Sequence[TupleRow], index: int, name: str) -> pa.Array | pa.ChunkedArray:
    try:
        return column_to_arrow([row[index] for row in rows])
    except CONVERSION_ERRORS as error:
        raise DataError(f"the query's column {name!r} can't be read: {error}; cast it to text, or drop it") from None
