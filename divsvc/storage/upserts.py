"""Comparing some items with the stored ones, and storing those that differ."""

from typing import TYPE_CHECKING, Literal

from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa


def stored_rows(session: Session, item_ids: "pa.Array") -> "pa.Table":
    """title, year, genres and retired for each of the items, in their order; nulls for one that is not stored."""
    import numpy as np
    import pyarrow as pa

    wanted = pa.table({"item_id": item_ids, "place": np.arange(len(item_ids))})
    query = "SELECT title, year, genres, retired FROM wanted LEFT JOIN items USING (item_id) ORDER BY place"
    return session.arrow(query, wanted=wanted)


def description_changes(session: Session, items: "pa.Table") -> "pa.Table":
    """item_id, name and is_cleared for each title, year or list of genres that differs from the stored item's."""
    return session.arrow(
        """
        WITH compared AS (
            SELECT item_id, unnest([
                {name: 'title', differs: items.title IS DISTINCT FROM given.title, is_cleared: given.title ISNULL},
                {name: 'year', differs: items.year IS DISTINCT FROM given.year, is_cleared: given.year ISNULL},
                {name: 'genres', differs: items.genres <> given.genres, is_cleared: len(given.genres) = 0}
            ], recursive := true)
            FROM given JOIN items USING (item_id)
        )
        SELECT item_id, name, is_cleared FROM compared WHERE differs
        """,
        given=items,
    )


def attribute_changes(session: Session, cells: "pa.Table", values: "pa.Table") -> "pa.Table":
    """item_id, name and is_cleared for each of the `cells` (item_id, name) whose `values` aren't the stored ones."""
    return session.arrow(
        """
        WITH sides AS (
            SELECT item_id, name, value, false AS is_given FROM item_attributes SEMI JOIN cells USING (item_id, name)
            UNION ALL
            SELECT item_id, name, value, true FROM given
        ),
        compared AS (
            SELECT item_id, name, value, bool_or(is_given) AS is_given, count(*) = 1 AS differs FROM sides GROUP BY ALL
        )
        SELECT item_id, name, NOT bool_or(is_given) AS is_cleared FROM compared GROUP BY ALL HAVING bool_or(differs)
        """,
        cells=cells,
        given=values,
    )


def embedding_changes(session: Session, embeddings: "pa.Table") -> "pa.Table":
    """item_id, name and is_cleared for each of the embeddings that isn't the stored one."""
    return session.arrow(
        """
        SELECT item_id, 'embedding' AS name, false AS is_cleared
        FROM given LEFT JOIN item_embeddings AS stored USING (item_id)
        WHERE stored.vector IS DISTINCT FROM given.vector
        """,
        given=embeddings,
    )


def embedding_size(session: Session) -> int | None:
    return session.value("SELECT len(vector) FROM item_embeddings LIMIT 1")


def has_years_in_titles(session: Session) -> bool | None:
    """Whether most titles hold their item's year in brackets. None without titles."""
    return session.value(
        "SELECT 2 * count(*) FILTER (contains(title, '(' || year)) > nullif(count(title), 0) FROM items"
    )


def count_genres_with(session: Session, items: "pa.Table") -> int:
    """How many genres the catalogue would have with these items in the place of the stored ones."""
    return session.value(
        """
        WITH lists AS (
            SELECT genres FROM items ANTI JOIN given USING (item_id) WHERE NOT retired
            UNION ALL
            SELECT genres FROM given
        )
        SELECT count(DISTINCT genre) FROM (SELECT unnest(genres) AS genre FROM lists)
        """,
        given=items,
    )


def replace_items(session: Session, table: Literal["items", "item_embeddings"], rows: "pa.Table") -> None:
    """Put each row in the place of its item's. Deleting only marks rows, where an update would rewrite the column."""
    session.run(f"DELETE FROM {table} WHERE item_id IN (SELECT item_id FROM given)", given=rows)
    session.insert(table, rows, **({"retired": False} if table == "items" else {}))


def replace_attributes(session: Session, cells: "pa.Table", values: "pa.Table") -> None:
    """Give the `cells` (item_id, name) their rows among `values`, and no others."""
    delete = """
        DELETE FROM item_attributes AS stored
        USING cells WHERE stored.item_id = cells.item_id AND stored.name = cells.name
    """
    session.run(delete, cells=cells)
    insert = "INSERT INTO item_attributes BY NAME FROM given SEMI JOIN cells USING (item_id, name) ORDER BY ALL"
    session.run(insert, cells=cells, given=values)
