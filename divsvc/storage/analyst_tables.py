"""Searching the tables that divsvc does not own for user ids."""

import re
from collections.abc import Collection

from divsvc.storage.compaction import Table
from divsvc.storage.session import CATALOG, Session, identifier

# Matches the letters of a column's name or JSON path, in lower case: user_id, CustomerNo, viewerIds.
USER_COLUMN_PATTERN = (
    "(user|usr|customer|cust|client|member|visitor|shopper|reviewer|buyer|subscriber|viewer|reader|listener|account"
    "|person|profile|owner|recipient)(id|key|no|num|number|code|ref)?s?$|uids?$"
)
_SEARCHABLE_TYPE = re.compile(r"VARCHAR|JSON|UUID|ENUM|BLOB|INT(?!ERVAL)|DECIMAL|^(DOUBLE|FLOAT)$")
_TEXT_TYPE = re.compile(r"VARCHAR|JSON|UUID|ENUM|BLOB")
_NESTED_TYPE = re.compile(r"^(STRUCT|MAP|UNION|JSON)|\]$")


def find_user_ids(session: Session, external_ids: Collection[str]) -> dict[str, list[str]]:
    """The columns that hold one of the ids, by `schema.table`.

    An id that is not a number counts in any column. A number counts only under a name that suggests a user, because
    ranks, counts and item ids have the same values.
    """
    import pyarrow as pa

    is_number = [bool(re.fullmatch(r"-?\d+", external_id)) for external_id in external_ids]
    forgotten = pa.table({"external_id": list(external_ids), "is_number": is_number})
    found: dict[str, list[str]] = {}
    for table, column, column_type in _list_columns(session):
        # The `id` of a table named `customers` is a customer id.
        name = table.name.lower().removesuffix("s") + column if column.lower() in ("id", "key") else column
        name = re.sub("[^a-z]", "", name.lower())
        is_nested = bool(_NESTED_TYPE.search(column_type))
        may_hold_text_id = not all(is_number) and _TEXT_TYPE.search(column_type)
        if not (is_nested or may_hold_text_id or re.search(USER_COLUMN_PATTERN, name)):
            continue
        cells = f"(SELECT DISTINCT {identifier(column)} AS cell FROM {table.within(CATALOG)})"
        values = f"SELECT cell::VARCHAR AS text, '' AS path FROM {cells}"
        if is_nested:
            values = f"SELECT atom ->> '$' AS text, fullkey AS path FROM {cells}, json_tree(to_json(cell))"
        query = rf"""
            SELECT EXISTS (
                FROM ({values}) JOIN forgotten ON external_id = regexp_replace(text, '^\s*(-?\d+)\.0+\s*$', '\1')
                WHERE NOT is_number OR regexp_matches($1 || regexp_replace(lower(path), '[^a-z]', '', 'g'), $2)
            )
        """
        if session.value(query, [name, USER_COLUMN_PATTERN], forgotten=forgotten):
            found.setdefault(f"{table.schema}.{table.name}", []).append(column)
    return found


def _list_columns(session: Session) -> list[tuple[Table, str, str]]:
    """The table, name and type of each column that can hold an id, outside the tables that divsvc declares."""
    from divsvc.storage.tables import metadata

    query = """
        SELECT schema_name, table_name, column_name, data_type
        FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (database_name, schema_name, table_name)
        WHERE database_name = ? AND NOT (schema_name IN ('main', current_schema()) AND table_name IN ?)
        ORDER BY schema_name, table_name, column_index
    """
    rows = session.rows(query, [CATALOG, [*metadata.tables, "alembic_version"]])
    return [
        (Table(schema, table), column, column_type)
        for schema, table, column, column_type in rows
        if _SEARCHABLE_TYPE.search(column_type)
    ]
