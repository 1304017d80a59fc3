"""Users' own SQL, and their own tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import duckdb

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.storage.database import Database
from divsvc.storage.scratch import ScratchFolder
from divsvc.storage.session import CATALOG, Session, identifier, literal

SCHEMA = "analyst"
READING_STATEMENTS = ("SELECT", "MULTI", "PRAGMA")  # DuckDB parses a PIVOT as MULTI
EXPLAIN_PREFIX = re.compile(r"^\s*explain(\s+analyze)?\s", re.IGNORECASE)


@contextmanager
def guarding(session: Session, sql: str, sealed: bool = True) -> Iterator[None]:
    """Around running a user's query, on the public relations and on a session that is not used again.

    The database is attached read-only, but a query can hold a COPY that writes any file. A sealed session
    reaches no other file, outside the private folder that it spills to.
    """
    if not isinstance(sql, str):
        raise OptionError(f"a query must be text, not {sql!r}")
    try:
        statements = session.connection.extract_statements(EXPLAIN_PREFIX.sub("", sql))
        if len(statements) != 1 or statements[0].type.name not in READING_STATEMENTS:
            raise OptionError("sql runs one read-only query; `save_table` stores a table of your own")
        session.run(f"USE {CATALOG}.main")
        with _sealed(session) if sealed else nullcontext():
            session.run("SET lock_configuration = true")  # which also keeps the instance from being reused
            yield
    except duckdb.PermissionException:
        raise OptionError("sql reads only the database and writes nothing; for files, use divsvc.connect") from None
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        first_paragraph = str(error).partition("\n\n")[0]
        raise OptionError(f"the query failed: {' '.join(first_paragraph.split())}") from None


@contextmanager
def _sealed(session: Session) -> Iterator[None]:
    spill_folder = ScratchFolder()
    try:
        session.run(f"SET temp_directory = {literal(spill_folder.path)}")
        session.run("SET enable_external_access = false")
        yield
    finally:
        spill_folder.cleanup()


def save_table(database: Database, name: str, frame: object, replace: bool) -> None:
    from divsvc.ingest.sources import to_arrow

    name = checks.label("name", name)
    target = f"{CATALOG}.{SCHEMA}.{identifier(name)}"
    rows = to_arrow(frame)

    def prepare(session: Session) -> None:
        if not replace and session.track(_has_table, name):
            raise OptionError(f"the table {SCHEMA}.{name} exists; pass replace=True to overwrite it")

    def commit(session: Session, _: None) -> None:
        session.run(f"CREATE SCHEMA IF NOT EXISTS {CATALOG}.{SCHEMA}")
        session.run(f"CREATE OR REPLACE TABLE {target} AS FROM given", given=rows)

    database.write_if_unchanged(prepare, commit)


def _has_table(session: Session, name: str) -> bool:
    query = "FROM information_schema.tables WHERE table_schema = ? AND lower(table_name) = lower(?)"
    return session.value(f"SELECT EXISTS ({query})", [SCHEMA, name])
