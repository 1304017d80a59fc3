"""Tables with internal ids move to a schema of their own, and the times that divsvc records get a time zone.

The old table names become views, which are created with the other views after the migrations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

SCHEMA = "divsvc_internal"
MOVED_TABLES = (
    *("items", "item_attributes", "item_embeddings", "item_features", "genome_scores", "links", "unavailable_items"),
    *("users", "ratings", "rating_events", "tags", "split_ratings", "list_keys", "candidates"),
    *("results", "run_lists", "run_exclusions", "run_shown", "merged_lists", "exposure_limits", "exposure_prices"),
    *("list_metrics", "own_list_metrics"),
)
RECORDED_TIMES = (
    *((table, "created_at") for table in ("data_versions", "splits", "feature_sets", "pools", "runs", "tunings")),
    ("rating_batches", "created_at"),
    ("pruned_versions", "created_at"),
    ("pruned_versions", "pruned_at"),
    ("publications", "published_at"),
    ("unavailable_items", "since"),
    ("run_metrics", "measured_at"),
)
IN_MAIN = "database_name = current_database() AND schema_name = 'main'"


def upgrade() -> None:
    with detach_referencing_tables({table for table, _ in RECORDED_TIMES}):
        for table, column in RECORDED_TIMES:
            execute(f"ALTER TABLE {table} ALTER {column} TYPE TIMESTAMPTZ USING timezone('UTC', {column})")
    execute(f"CREATE SCHEMA {SCHEMA}")
    for table, statements in get_definitions(SCHEMA, MOVED_TABLES).items():
        execute(f"{statements}; INSERT INTO {SCHEMA}.{table} FROM main.{table}; DROP TABLE main.{table}")


@contextmanager
def detach_referencing_tables(altered_tables: set[str]) -> Iterator[None]:
    """Drop users' tables with foreign keys into `altered_tables`, which block ALTER, and restore them afterwards."""
    tables = find_referencing_tables(altered_tables)
    definitions = get_definitions("main", tuple(tables))
    for index, table in reversed(list(enumerate(tables))):
        stored_columns = execute(
            f"SELECT column_name FROM duckdb_columns() WHERE {IN_MAIN} AND table_name = ? AND NOT is_generated", table
        )
        columns = ", ".join(map(quote_identifier, stored_columns.scalars()))
        execute(f"CREATE TEMP TABLE detached_{index} AS SELECT {columns} FROM main.{quote_identifier(table)}")
        execute(f"DROP TABLE main.{quote_identifier(table)}")
    yield
    for index, table in enumerate(tables):
        execute(definitions[table])
        insert = f"INSERT INTO main.{quote_identifier(table)} BY NAME FROM temp.detached_{index}"
        if table in tables[table]:  # DuckDB checks a self-reference against the rows of earlier statements only
            for row_id in execute(f"SELECT rowid FROM temp.detached_{index} ORDER BY rowid").scalars().all():
                execute(f"{insert} WHERE rowid = ?", row_id)
        else:
            execute(insert)
        execute(f"DROP TABLE temp.detached_{index}")


def find_referencing_tables(referenced_tables: set[str]) -> dict[str, set[str]]:
    """Each table that references these, directly or not, with the tables that it references. Parents come first."""
    foreign_keys = execute(
        f"""
        SELECT keys.table_name, parents.table_name
        FROM (FROM duckdb_constraints() WHERE {IN_MAIN}) AS keys
        JOIN (FROM duckdb_tables() WHERE {IN_MAIN}) AS parents ON lower(parents.table_name) = lower(referenced_table)
        """
    )
    parents: dict[str, set[str]] = {}
    for child, parent in foreign_keys:
        parents.setdefault(child, set()).add(parent)
    found: dict[str, set[str]] = {}
    for table in TopologicalSorter({child: names - {child} for child, names in parents.items()}).static_order():
        if parents.get(table, set()) & (referenced_tables | set(found)):
            found[table] = parents[table]
    return found


def get_definitions(schema: str, tables: tuple[str, ...]) -> dict[str, str]:
    """For each of these tables of `main`, the statements that create it in `schema`, with its comments and indexes."""
    rows = execute(
        f"""
        SELECT table_name, 1 AS step, NULL, sql FROM duckdb_tables() WHERE {IN_MAIN}
        UNION ALL SELECT table_name, 2, NULL, sql FROM duckdb_indexes() WHERE {IN_MAIN}
        UNION ALL SELECT table_name, 3, NULL, comment FROM duckdb_tables() WHERE {IN_MAIN}
        UNION ALL SELECT table_name, 4, column_name, comment FROM duckdb_columns() WHERE {IN_MAIN}
        ORDER BY step
        """
    )
    statements = {table: [f"USE {schema}"] for table in tables}
    for table, step, column, text in rows:
        if table not in statements or text is None:
            continue
        target = f"TABLE {quote_identifier(table)}"
        if column is not None:
            target = f"COLUMN {quote_identifier(table)}.{quote_identifier(column)}"
        statements[table].append(text if step <= 2 else f"COMMENT ON {target} IS {quote_literal(text)}")
    return {table: ";".join([*table_statements, "USE main"]) for table, table_statements in statements.items()}


def execute(sql: str, *parameters: str | int) -> sa.CursorResult:
    return op.get_bind().exec_driver_sql(sql, parameters)


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
