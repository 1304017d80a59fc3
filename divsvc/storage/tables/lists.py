"""Runs, their lists, and which of them are served."""

from sqlalchemy import ARRAY, JSON, BigInteger, Boolean, Double, Integer, String, Table

from divsvc.storage.tables import columns
from divsvc.storage.tables.columns import metadata, optional, primary_key, required

runs = Table(
    "runs",
    metadata,
    primary_key("run_id"),
    *columns.name_and_version(),
    required("method", String, "The method"),
    required("params", JSON, "Its settings and rules"),
    optional("pool_id", Integer, "The pool; NULL for lists that were made elsewhere without one"),
    required("feature_set_id", Integer, "The feature set"),
    required("lists", BigInteger, "How many lists it has"),
    required("short_lists", BigInteger, "How many of them have fewer than k items"),
    required("package_version", String, "The version of divsvc that made it"),
    columns.data_version(),
    columns.created_at(),
    optional("keyed_by", String, "What each list is for, such as item or query; NULL for users"),
    optional("base_run_id", Integer, "For a merge: the whole run whose lists stay where no merge has replaced them"),
    optional("lineage_id", Integer, "For a merge: its rows of merged_lists"),
    optional("remnant", Boolean, "True if the version was pruned, and is kept only for lists that later ones serve"),
    comment="One row for each rerank",
)

results = Table(
    "results",
    metadata,
    columns.run_id(),
    columns.list_user_id(),
    required("rank", Integer, "The place in the list, from 1"),
    columns.item_id(),
    columns.score(),
    required("pool_rank", Integer, "The item's place in its pool"),
    comment="The runs' lists",
)

run_lists = Table(
    "run_lists",
    metadata,
    columns.run_id(),
    columns.list_user_id(),
    required("size", Integer, "Its length"),
    optional("optimal", Boolean, "For coverage: whether it is proven optimal"),
    optional("gap", Double, "For coverage: how far below the optimum it may be, as a share"),
    optional("dropped_rules", ARRAY(Integer), "The rules that were relaxed for it, numbered from 1"),
    comment="One row for each list of a run",
)

run_exclusions = Table(
    "run_exclusions",
    metadata,
    columns.run_id(),
    columns.list_user_id(),
    columns.item_id(),
    optional("unavailable", Boolean, "True if no rule excluded it, but it was retired or unavailable"),
    comment="The candidates that a run's rules excluded",
)

publications = Table(
    "publications",
    metadata,
    primary_key("publication_id"),
    required("name", String, "The name"),
    columns.run_id(),
    required("version", Integer, "The run's version"),
    required("published_at", columns.TIMESTAMPTZ, "When, in UTC"),
    optional("withdrawn", Boolean, "True if the name stopped serving this version, and served none"),
    optional("lists", BigInteger, "How many lists the version has"),
    optional("items", BigInteger, "How many rows they have"),
    optional("relaxed_lists", BigInteger, "How many of the lists dropped a rule"),
    optional("churn", Double, "The share of its rows whose item was not in that list just before"),
    comment="Every publish and rollback. A name serves its last one",
)

merged_lists = Table(
    "merged_lists",
    metadata,
    required("lineage_id", Integer, "A line of versions, each merged into the last"),
    columns.user_id(),
    required("run_id", Integer, "A run that made the user a new list"),
    comment="Which lists merges replaced. A version serves the newest in its lineage up to its own run_id",
)

unavailable_items = Table(
    "unavailable_items",
    metadata,
    columns.item_id(),
    required("since", columns.TIMESTAMPTZ, "Since when, in UTC"),
    comment="The items that may not be served for now",
)

list_keys = Table(
    "list_keys",
    metadata,
    required("key_id", BigInteger, "What stands in user_id in pools' and runs' rows"),
    required("list_key", String, "The item's id, the query or other key, as text"),
    comment="The keys of lists that are not for users",
)
