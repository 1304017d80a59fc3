"""A team's own PostgreSQL database: reading a query, and keeping a table of lists. Needs the extra `postgres`."""

from importlib import import_module

import pyarrow as pa

from divsvc.errors import OptionError

__all__ = ["read_query"]


def read_query(url: str, query: str) -> pa.Table:
    """Run a query on a PostgreSQL database, for any call that takes a table.

    Args:
        url: The database, as in "postgresql://user@host/db".
        query: One SELECT. It runs in a read-only transaction.

    Returns:
        Its rows.

    Raises:
        OptionError: If the URL is not valid, or the extra `postgres` is not installed.
        StorageError: If the database can't be reached, or refuses the query.
        DataError: If two columns have one name, or a column can't be read.
    """
    require_driver()
    from divsvc.external.queries import fetch_table

    return fetch_table(url, query)


def require_driver() -> None:
    """Call this before importing any module of this package, as they import psycopg."""
    try:
        import_module("psycopg")
    except ImportError:
        raise OptionError("a PostgreSQL database needs the extra `postgres`: pip install 'divsvc[postgres]'") from None
