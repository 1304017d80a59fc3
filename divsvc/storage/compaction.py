"""Copying a whole database into a new file, which leaves its free space behind."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb

from divsvc.errors import StorageError
from divsvc.storage.attach import Mode
from divsvc.storage.session import CATALOG, Session, identifier, literal

TARGET = "compacted"


@dataclass(frozen=True)
class Table:
    schema: str
    name: str

    def within(self, catalog: str) -> str:
        return f"{catalog}.{identifier(self.schema)}.{identifier(self.name)}"


@dataclass(frozen=True)
class ForeignKey:
    columns: list[str]
    parent: Table
    parent_columns: list[str]


def foreign_keys(session: Session) -> dict[Table, list[ForeignKey]]:
    """Each table's foreign keys. Only users' own tables have any."""
    rows = session.rows(
        """
        SELECT schema_name, table_name, constraint_column_names, referenced_table, referenced_column_names
        FROM duckdb_constraints() WHERE database_name = ? AND constraint_type = 'FOREIGN KEY'
        """,
        [CATALOG],
    )
    tables = {(table.schema, table.name.lower()): table for table in _tables(session)}
    keys = defaultdict(list)
    for schema, name, columns, parent, parent_columns in rows:
        keys[Table(schema, name)].append(ForeignKey(columns, tables[schema, parent.lower()], parent_columns))
    return dict(keys)


def copy_database(session: Session, path: Path) -> None:
    """Write everything in the session's database to a new file."""
    keys = foreign_keys(session)
    session.run(f"ATTACH {literal(path)} AS {TARGET} (TYPE duckdb, {Mode.CREATE.value})")
    try:
        path.chmod(0o600)
        if keys:
            _copy_parents_first(session, keys)
        else:
            session.run(f"COPY FROM DATABASE {CATALOG} TO {TARGET}")
        session.run(f"CHECKPOINT {TARGET}")
    except duckdb.Error:
        session.run("PRAGMA disable_checkpoint_on_shutdown")  # the file is about to be deleted
        raise
    session.run(f"DETACH {TARGET}")


def _tables(session: Session) -> list[Table]:
    rows = session.rows("SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = ?", [CATALOG])
    return [Table(schema, name) for schema, name in rows]


def _copy_parents_first(session: Session, keys: dict[Table, list[ForeignKey]]) -> None:
    """DuckDB's own copy fails on a row that refers to another in its table, as it checks before it inserts."""
    session.run(f"COPY FROM DATABASE {CATALOG} TO {TARGET} (SCHEMA)")
    parents = {table: {key.parent for key in keys.get(table, [])} - {table} for table in _tables(session)}
    for table in TopologicalSorter(parents).static_order():
        insert = _insert_statement(session, table)
        keys_to_itself = [key for key in keys.get(table, []) if key.parent == table]
        if keys_to_itself:
            _copy_by_generation(session, table, insert, keys_to_itself)
        else:
            session.run(insert)


def _insert_statement(session: Session, table: Table) -> str:
    """Copies the table's rows, which it calls `child`, without their generated columns."""
    rows = session.rows(
        """
        SELECT column_name FROM duckdb_columns()
        WHERE database_name = ? AND schema_name = ? AND table_name = ? AND NOT is_generated ORDER BY column_index
        """,
        [CATALOG, table.schema, table.name],
    )
    columns = ", ".join(identifier(name) for (name,) in rows)
    return f"INSERT INTO {table.within(TARGET)} ({columns}) SELECT {columns} FROM {table.within(CATALOG)} AS child"


def _copy_by_generation(session: Session, table: Table, insert: str, keys: list[ForeignKey]) -> None:
    """Copy the rows whose parents are already there, until none is left."""
    conditions = " AND ".join(_parent_is_copied(key) for key in keys)
    session.run(f"CREATE OR REPLACE TEMP TABLE waiting AS SELECT rowid AS row_id FROM {table.within(CATALOG)}")
    while session.value("SELECT count(*) FROM temp.waiting"):
        ready = session.value(
            f"""
            CREATE OR REPLACE TEMP TABLE ready AS SELECT rowid AS row_id FROM {table.within(CATALOG)} AS child
            WHERE rowid IN (FROM temp.waiting) AND {conditions}
            """
        )
        if not ready:
            raise StorageError(f"the rows of {table.schema}.{table.name} refer to each other in a circle")
        session.run(f"{insert} WHERE rowid IN (FROM temp.ready)")
        session.run("DELETE FROM temp.waiting WHERE row_id IN (FROM temp.ready)")


def _parent_is_copied(key: ForeignKey) -> str:
    """A condition on `child`. A key with a NULL in it refers to nothing."""
    has_null = " OR ".join(f"child.{identifier(column)} IS NULL" for column in key.columns)
    matches = " AND ".join(
        f"child.{identifier(column)} = parent.{identifier(parent_column)}"
        for column, parent_column in zip(key.columns, key.parent_columns, strict=True)
    )
    return f"({has_null} OR EXISTS (FROM {key.parent.within(TARGET)} AS parent WHERE {matches}))"
