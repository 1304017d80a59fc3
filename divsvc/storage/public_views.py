"""The documented relations in `main`: views of the internal ones, with external ids as `user_id` and `item_id`.

A view's column has one type, so the views are created again when the database gets its first text ids.
"""

from collections import defaultdict
from typing import NamedTuple

from divsvc.storage import items, users
from divsvc.storage.session import CATALOG, INTERNAL_SCHEMA, Session, identifier, literal

# Each internal id with its external one. That of a list's key is its key_id, as text.
_USER_MAP = f"""(
    SELECT user_id AS internal_id, user_key AS external_id FROM {INTERNAL_SCHEMA}.users
    UNION ALL
    SELECT key_id, key_id::VARCHAR FROM {INTERNAL_SCHEMA}.list_keys
)"""
_ITEM_MAP = f"(SELECT item_id AS internal_id, item_key AS external_id FROM {INTERNAL_SCHEMA}.items)"
_USER_COLUMNS = ("user_id", "owner_id", "key_id")  # the id of a user, or of a list's key


class IdTypes(NamedTuple):
    has_text_users: bool
    has_text_items: bool


def get_id_types(session: Session) -> IdTypes:
    return IdTypes(has_text_users=users.have_text_ids(session), has_text_items=items.have_text_ids(session))


def create_public_views(session: Session, id_types: IdTypes) -> None:
    """Create or replace one view in `main` for each relation of the internal schema, with the same comments."""
    statements = []
    for (relation, comment), columns in _describe_internal_relations(session).items():
        view = f"{CATALOG}.main.{identifier(relation)}"
        statements.append(f"CREATE OR REPLACE VIEW {view} AS {_build_query(relation, list(columns), id_types)}")
        statements.append(f"COMMENT ON VIEW {view} IS {literal(comment)}")
        statements += [
            f"COMMENT ON COLUMN {view}.{identifier(name)} IS {literal(text)}" for name, text in columns.items()
        ]
    session.run(";".join(statements))


def create_item_id_macro(session: Session, id_types: IdTypes) -> None:
    """Create `external_item_id`, for macros that read the internal tables. Its type is that of the item ids."""
    column = "item_key" if id_types.has_text_items else "item_id"
    session.run(f"CREATE OR REPLACE MACRO {INTERNAL_SCHEMA}.external_item_id(item_id, item_key) AS {column}")


def _describe_internal_relations(session: Session) -> dict[tuple[str, str], dict[str, str]]:
    """The comment of each column, in column order, by the name and the comment of its table or view."""
    query = """
        SELECT table_name, relations.comment, column_name, columns.comment
        FROM (
            SELECT table_oid, comment FROM duckdb_tables() UNION ALL SELECT view_oid, comment FROM duckdb_views()
        ) AS relations
        JOIN duckdb_columns() AS columns USING (table_oid)
        WHERE database_name = ? AND schema_name = ?
        ORDER BY table_name, column_index
    """
    relations: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name, comment, column, column_comment in session.rows(query, [CATALOG, INTERNAL_SCHEMA]):
        relations[name, comment][column] = column_comment
    return relations


def _build_query(relation: str, columns: list[str], id_types: IdTypes) -> str:
    id_maps = dict.fromkeys(_USER_COLUMNS, _USER_MAP) if id_types.has_text_users else {}
    if id_types.has_text_items:
        id_maps["item_id"] = _ITEM_MAP
    expressions = []
    joins = []
    for column in columns:
        key_column = column.replace("_id", "_key")
        if column not in id_maps:
            source = f"stored.{identifier(column)}"
        elif key_column in columns:
            source = f"stored.{key_column}"
        else:
            source = f"{column}_map.external_id"
            id_map = f"{id_maps[column]} AS {column}_map"
            joins.append(f"LEFT JOIN {id_map} ON {column}_map.internal_id = stored.{column}")
        expressions.append(f"{source} AS {identifier(column)}")
    return f"SELECT {', '.join(expressions)} FROM {INTERNAL_SCHEMA}.{identifier(relation)} AS stored {' '.join(joins)}"
