"""The queries of a load: reading the stored catalogue, comparing it with a new edition, and replacing it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa

DataTable = Literal[
    "items", "item_attributes", "item_embeddings", "ratings", "tags", "genome_scores", "genome_tags", "links"
]

SAME_TITLE = 0.8  # the least Jaro-Winkler similarity of two editions' titles for one item

# The columns that a load writes.
_COLUMNS: dict[DataTable, str] = {
    "items": "item_id, item_key, title, year, genres",
    "item_attributes": "item_id, name, value",
    "item_embeddings": "item_id, vector",
    "ratings": "user_id, item_id, rating, rated_at",
    "tags": "user_id, item_id, tag, tagged_at",
    "genome_scores": "item_id, tag_id, relevance",
    "genome_tags": "tag_id, tag",
    "links": "item_id, imdb_id, tmdb_id",
}


class Relation(NamedTuple):
    """A query, and the Arrow tables that it reads, by name. A stream among them can be read only once."""

    query: str
    tables: dict[str, object]


@dataclass(frozen=True)
class Sizes:
    items: int  # that are not retired
    ratings: int


@dataclass(frozen=True)
class Overlap:
    shared_ids: int
    same_titles: int


def sizes(session: Session) -> Sizes:
    return Sizes(items=count_rows(session, "items"), ratings=count_rows(session, "ratings"))


def count_rows(session: Session, table: DataTable) -> int:
    return session.value(f"SELECT count(*) FROM {_current(table)}")


def count_distinct(session: Session, table: DataTable, columns: list[str] | None = None) -> int:
    """How many different values the columns have together; by default all of them."""
    names = _COLUMNS[table] if columns is None else ", ".join(columns)
    return session.value(f"SELECT count(*) FROM (SELECT DISTINCT {names} FROM {table})")


def attributes_outside(session: Session, items: "pa.Table", names: list[str]) -> "pa.Table":
    """The stored attributes that are of other items than these, or have other names."""
    return session.arrow(
        """
        SELECT item_id, name, value FROM item_attributes
        WHERE item_id NOT IN (SELECT item_id FROM given) OR NOT list_contains(?::VARCHAR[], name)
        """,
        [names],
        given=items,
    )


def embeddings_outside(session: Session, items: "pa.Table") -> "pa.Table":
    """The stored embeddings of other items than these."""
    return session.arrow("SELECT item_id, vector FROM item_embeddings ANTI JOIN given USING (item_id)", given=items)


def embedded_items(session: Session) -> "pa.ChunkedArray":
    return session.arrow("SELECT item_id FROM item_embeddings")["item_id"]


def overlap(session: Session, items: "pa.Table") -> Overlap:
    """How far other items agree with the stored ones."""
    shared_ids, same_titles = session.rows(
        """
        SELECT count(*), count(*) FILTER (jaro_winkler_similarity(items.title, given.title) > ?)
        FROM items JOIN given USING (item_id)
        """,
        [SAME_TITLE],
        given=items,
    )[0]
    return Overlap(shared_ids, same_titles)


def has_rows(session: Session, table: DataTable, rows: Relation) -> bool:
    """Whether the table holds just these rows, in any order."""
    columns = _COLUMNS[table]
    digest = f"SELECT count(*), sum(hash(hash({columns}), 1)) FROM "
    # The union gives the rows the table's types, and the columns that they lack.
    shaped = f"((SELECT {columns} FROM {table} LIMIT 0) UNION ALL BY NAME ({rows.query}))"
    return session.rows(digest + _current(table)) == session.rows(digest + shaped, **rows.tables)


def replace_rows(session: Session, table: DataTable, rows: Relation) -> None:
    """Items that have gone stay, retired, so that old runs stay whole."""
    if table == "items":
        session.run(f"DELETE FROM items WHERE item_id IN (SELECT item_id FROM ({rows.query}))", **rows.tables)
        session.run("UPDATE items SET retired = true")
        session.run(f"INSERT INTO items BY NAME SELECT *, false AS retired FROM ({rows.query})", **rows.tables)
    else:
        session.run(f"DELETE FROM {table}")
        session.run(f"INSERT INTO {table} BY NAME {rows.query}", **rows.tables)
    if table == "ratings":
        session.run("DELETE FROM rating_events; DELETE FROM missing_events WHERE split_id IS NULL")


def delete_identical_rows(session: Session, table: DataTable) -> None:
    """Keep the first of each set of identical rows."""
    firsts = f"SELECT min(rowid) FROM {table} GROUP BY {_COLUMNS[table]}"
    session.run(f"DELETE FROM {table} WHERE rowid NOT IN ({firsts})")


def _current(table: DataTable) -> str:
    return "(FROM items WHERE NOT retired)" if table == "items" else table
