"""Reading what feature sets are made from: the items' columns, tags and ratings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from divsvc.storage.session import Session

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


def has_embeddings(session: Session) -> bool:
    return session.value("SELECT EXISTS (FROM item_embeddings)")


def item_columns(session: Session, item_ids: "np.ndarray | None" = None) -> "pa.Table":
    """item_id, item_key, genres, retired, year and title, of some items or all, in order of id."""
    query = "SELECT item_id, item_key, genres, retired, year, title FROM items {only} ORDER BY item_id"
    return of_items(session, query, [], item_ids)


def embeddings(session: Session, item_ids: "np.ndarray | None" = None) -> "pa.Table":
    """item_id and value, in order of id."""
    query = "SELECT item_id, vector AS value FROM item_embeddings {only} ORDER BY item_id"
    return of_items(session, query, [], item_ids)


def attribute_texts(session: Session, name: str, item_ids: "np.ndarray | None" = None) -> "pa.Table":
    """item_id and value, which is all of the item's values of an attribute as one text, in order of id."""
    query = """
        SELECT item_id, string_agg(value, ' ' ORDER BY value) AS value
        FROM item_attributes {only} WHERE name = ? GROUP BY item_id ORDER BY item_id
    """
    return of_items(session, query, [name], item_ids)


def of_items(session: Session, query: str, parameters: list[object], item_ids: "np.ndarray | None") -> "pa.Table":
    """Run a query for some items, or for all. It has `{only}` where the join that picks them goes."""
    import pyarrow as pa

    if item_ids is None:
        return session.arrow(query.format(only=""), parameters)
    wanted = pa.table({"item_id": item_ids})
    return session.arrow(query.format(only="SEMI JOIN wanted USING (item_id)"), parameters, wanted=wanted)


def genome_ids(session: Session) -> "tuple[np.ndarray, np.ndarray]":
    """The items and the tags of the tag genome, sorted."""
    (item_ids,) = session.arrays("SELECT DISTINCT item_id FROM genome_scores ORDER BY item_id")
    (tag_ids,) = session.arrays("SELECT DISTINCT tag_id FROM genome_scores ORDER BY tag_id")
    return item_ids, tag_ids


def genome_scores(session: Session) -> "Iterator[pa.RecordBatch]":
    return session.stream("SELECT item_id, tag_id, relevance FROM genome_scores")


def tag_counts(session: Session, split_id: int | None, vocabulary: int) -> "list[np.ndarray]":
    """For each item and tag among the most used: the item, the tag's number, and its uses.

    A split by date leaves out the tags after its training part. Otherwise those of held-out pairs are left out.
    """
    return session.arrays(
        """
        WITH counts AS (
            SELECT item_id, lower(tag) AS word, count(*) AS uses
            FROM tags LEFT JOIN (
                SELECT DISTINCT user_id, item_id, true AS is_held_out
                FROM split_ratings WHERE split_id = $1 AND part <> 'train'
            ) USING (user_id, item_id)
            WHERE tag NOTNULL AND coalesce(
                tagged_at < (SELECT (parameters ->> 'validation_from')::TIMESTAMP FROM splits WHERE split_id = $1),
                is_held_out ISNULL
            )
            GROUP BY ALL
        ),
        vocabulary AS (
            SELECT word, row_number() OVER (ORDER BY count(*) DESC, sum(uses) DESC, word) - 1 AS number
            FROM counts GROUP BY word
        )
        SELECT item_id, number, uses FROM counts JOIN vocabulary USING (word) WHERE number < $2 ORDER BY ALL
        """,
        [split_id, vocabulary],
    )


def rating_counts(session: Session, split_id: int | None) -> "list[np.ndarray]":
    """The users, sorted, and how many ratings each has."""
    return session.arrays("SELECT user_id, count(*) FROM known_ratings(?) GROUP BY ALL ORDER BY user_id", [split_id])


def rating_batches(session: Session, split_id: int | None) -> "Iterator[pa.RecordBatch]":
    """user_id, item_id and rating, which is 1 for an event that has none."""
    query = "SELECT user_id, item_id, coalesce(rating, 1)::FLOAT AS rating FROM known_ratings(?)"
    return session.stream(query, [split_id])
