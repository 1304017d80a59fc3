"""What runs are made from: splits, feature sets and pools."""

from sqlalchemy import ARRAY, JSON, TIMESTAMP, BigInteger, Boolean, Double, Float, Integer, String, Table

from divsvc.storage.tables import columns
from divsvc.storage.tables.columns import metadata, optional, primary_key, required

splits = Table(
    "splits",
    metadata,
    primary_key("split_id"),
    *columns.name_and_version(),
    required("parameters", JSON, "The settings that it was made with"),
    columns.data_version(),
    columns.created_at(),
    comment="Named divisions of the ratings",
)

split_ratings = Table(
    "split_ratings",
    metadata,
    required("split_id", Integer, "The split"),
    required("part", String, "train, validation or test"),
    columns.user_id(),
    columns.item_id(),
    optional("rating", Double, "The rating"),
    optional("rated_at", TIMESTAMP, "When, in UTC"),
    comment="Each split's own copy of the ratings",
)

feature_sets = Table(
    "feature_sets",
    metadata,
    primary_key("feature_set_id"),
    *columns.name_and_version(),
    required("parameters", JSON, "The settings that it was made with"),
    required("blocks", JSON, "The vector's blocks in order, each with its number of dimensions"),
    required("variance_spectrum", ARRAY(Double), "Every component's share of the variance, kept or not"),
    optional("split_id", Integer, "The split whose training part alone it was made from"),
    columns.data_version(),
    columns.created_at(),
    comment="Named, versioned sets of item vectors",
)

item_features = Table(
    "item_features",
    metadata,
    required("feature_set_id", Integer, "The feature set"),
    columns.item_id(),
    required("vector", ARRAY(Float), "The features; all 0 where nothing is known"),
    required("genres", ARRAY(String), "The item's genres as they were then"),
    required("retired", Boolean, "Whether the item had left the catalogue by then, and so is never picked"),
    comment="One vector for each feature set and item",
)

pools = Table(
    "pools",
    metadata,
    primary_key("pool_id"),
    *columns.name_and_version(),
    required("source", String, "The scorer, or where the scores came from"),
    required("parameters", JSON, "The settings that it was made with"),
    required("lists", BigInteger, "Its users; 1 for a pool meant for everyone"),
    required("candidates", BigInteger, "Its rows"),
    required("chunk_starts", ARRAY(BigInteger), "The first user of each chunk it is read in; empty without users"),
    optional("split_id", Integer, "The split whose training part alone it was made from"),
    columns.data_version(),
    columns.created_at(),
    comment="Named, versioned sets of scored candidates",
)

candidates = Table(
    "candidates",
    metadata,
    required("pool_id", Integer, "The pool"),
    columns.list_user_id(),
    columns.item_id(),
    columns.score(),
    required("pool_rank", Integer, "From 1, by falling score, then the ranker's own rank, then rising item id"),
    comment="The pools' rows, stored by user and pool rank",
)
