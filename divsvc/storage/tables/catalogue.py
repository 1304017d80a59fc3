"""The catalogue, its users and ratings, and the database's own bookkeeping."""

from sqlalchemy import ARRAY, TIMESTAMP, BigInteger, Boolean, Double, Float, Integer, String, Table

from divsvc.storage.tables import columns
from divsvc.storage.tables.columns import metadata, optional, primary_key, required

divsvc_meta = Table(
    "divsvc_meta",
    metadata,
    required("key", String, "The setting"),
    required("value", String, "Its value"),
    comment="Marks the file as divsvc's, and records which views and macros it holds",
)

counters = Table(
    "counters",
    metadata,
    required("kind", String, "The table"),
    required("name", String, "The name whose versions are counted; empty for the table's ids"),
    required("last", Integer, "The last number"),
    comment="The last id and version given out, so that pruning never frees one",
)

pruned_versions = Table(
    "pruned_versions",
    metadata,
    required("kind", String, "The table that it was in"),
    required("id", Integer, "Its id there"),
    *columns.name_and_version(),
    columns.created_at(),
    required("pruned_at", columns.TIMESTAMPTZ, "When it was removed, in UTC"),
    comment="The names of the runs, pools, feature sets, splits and tunings that prune removed",
)

data_versions = Table(
    "data_versions",
    metadata,
    primary_key("data_version"),
    required("source", String, "What was loaded"),
    required("changed", ARRAY(String), "The tables that it changed"),
    columns.created_at(),
    comment="Every load that changed the data",
)

items = Table(
    "items",
    metadata,
    columns.item_id(),
    optional("item_key", String, "The item's text id, if the catalogue has text ids"),
    optional("title", String, "The title, as given"),
    optional("year", Integer, "The year, if known"),
    required("genres", ARRAY(String), "Genres or other labels, sorted"),
    required("retired", Boolean, "Gone from the newest edition, and kept for older runs"),
    comment="The catalogue",
)

item_attributes = Table(
    "item_attributes",
    metadata,
    columns.item_id(),
    required("name", String, "The attribute"),
    required("value", String, "One of its values"),
    comment="Further attributes for rules, such as brand or author",
)

item_embeddings = Table(
    "item_embeddings",
    metadata,
    columns.item_id(),
    required("vector", ARRAY(Float), "As given"),
    comment="The catalogue's own vectors",
)

users = Table(
    "users",
    metadata,
    columns.user_id(),
    required("user_key", String, "The text id"),
    comment="The integer for each text user id",
)

ratings = Table(
    "ratings",
    metadata,
    columns.user_id(),
    columns.item_id(),
    optional("rating", Double, "The rating; NULL for an interaction without one"),
    optional("rated_at", TIMESTAMP, "When, in UTC"),
    comment="One row for each user and item rated",
)

rating_events = Table(
    "rating_events",
    metadata,
    columns.user_id(),
    columns.item_id(),
    optional("rating", Double, "The rating, or under sum the increment"),
    optional("rated_at", TIMESTAMP, "When, in UTC"),
    required("aggregate", String, "How it combines with earlier events: last, max or sum"),
    comment="The events of each user and item that has more than one timestamp",
)

missing_events = Table(
    "missing_events",
    metadata,
    optional("split_id", Integer, "A split by date that was made without them; NULL for the ratings"),
    required("missing_until", TIMESTAMP, "The latest affected time, in UTC"),
    comment="Where events may be missing, because a release before 0.3.0 kept only each pair's last time",
)

tags = Table(
    "tags",
    metadata,
    columns.user_id(),
    columns.item_id(),
    optional("tag", String, "The tag"),
    optional("tagged_at", TIMESTAMP, "When, in UTC"),
    comment="Users' free-text tags",
)

genome_tags = Table(
    "genome_tags",
    metadata,
    required("tag_id", BigInteger, "The genome tag"),
    required("tag", String, "Its text"),
    comment="The tag genome's vocabulary",
)

genome_scores = Table(
    "genome_scores",
    metadata,
    columns.item_id(),
    required("tag_id", BigInteger, "The genome tag"),
    required("relevance", Double, "How well it fits"),
    comment="The tag genome",
)

links = Table(
    "links",
    metadata,
    columns.item_id(),
    optional("imdb_id", BigInteger, "On IMDb"),
    optional("tmdb_id", BigInteger, "On TMDB"),
    comment="Ids on other sites",
)
