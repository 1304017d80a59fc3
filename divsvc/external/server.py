"""Connecting to the database that a URL names. The password goes to the driver, and nowhere else."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import make_conninfo

from divsvc.errors import StorageError
from divsvc.external.connection_urls import format_label, parse_url

DEFAULT_PARAMETERS = {"connect_timeout": "10", "fallback_application_name": "divsvc"}


class Server:
    """A PostgreSQL database.

    Attributes:
        label: Its URL without the password, for messages.
    """

    def __init__(self, url: str | sa.URL) -> None:
        parameters = parse_url(url)
        self.label = format_label(parameters)
        self._conninfo = make_conninfo("", **DEFAULT_PARAMETERS | parameters | {"client_encoding": "utf8"})

    @contextmanager
    def transaction(self, read_only: bool = False) -> Iterator[psycopg.Connection]:
        """Commit at the end of the block, or roll back if it raises."""
        try:
            # A connection pooler may lose prepared statements.
            with psycopg.connect(self._conninfo, prepare_threshold=None) as connection:
                # What is read after waiting for a lock must be current.
                connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                connection.read_only = read_only
                yield connection
            return
        except (psycopg.Error, UnicodeError) as error:  # the latter for a host name that IDNA can't encode
            first_line = str(error).partition("\n")[0]
        # Outside the handler, since a failed connection's error holds the password.
        raise StorageError(f"{self.label}: {first_line}") from None
