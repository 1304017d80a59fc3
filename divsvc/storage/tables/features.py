"""What lets a feature set take in new and changed items: its fit, and its deltas."""

from sqlalchemy import ARRAY, BigInteger, Double, Integer, String, Table

from divsvc.storage.tables.columns import metadata, required

feature_fits = Table(
    "feature_fits",
    metadata,
    required("feature_set_id", Integer, "The feature set"),
    required("block", String, "The block"),
    required("positions", ARRAY(Integer), "Its places in a vector, from 0"),
    required("labels", ARRAY(String), "The genres or words that it knows"),
    required("numbers", ARRAY(Double), "Words' rarities, years or PCA's axes"),
    comment="What each block learned from the catalogue; a delta has rows only for blocks that it extended",
)

feature_deltas = Table(
    "feature_deltas",
    metadata,
    required("feature_set_id", Integer, "The feature set"),
    required("base_id", Integer, "The last version before it that stores every item"),
    required("items", BigInteger, "How many items it stores"),
    required("dimensions", Integer, "The size to which older vectors are padded"),
    comment="The versions of feature sets that store only new and changed items",
)
