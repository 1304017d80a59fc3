"""Merged versions, unavailable items, lists keyed by something other than a user, and each publication's figures."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

NEW_COLUMNS = {
    "runs": [
        ("keyed_by", sa.String, "What each list is for, such as item or query; NULL for users"),
        ("base_run_id", sa.Integer, "For a merge: the whole run whose lists stay where no merge has replaced them"),
        ("lineage_id", sa.Integer, "For a merge: its rows of merged_lists"),
        ("remnant", sa.Boolean, "True if the version was pruned, and is kept only for lists that later ones serve"),
    ],
    "run_exclusions": [("unavailable", sa.Boolean, "True if no rule excluded it, but it was retired or unavailable")],
    "publications": [
        ("withdrawn", sa.Boolean, "True if the name stopped serving this version, and served none"),
        ("lists", sa.BigInteger, "How many lists the version has"),
        ("items", sa.BigInteger, "How many rows they have"),
        ("relaxed_lists", sa.BigInteger, "How many of the lists dropped a rule"),
        ("churn", sa.Double, "The share of its rows whose item was not in that list just before"),
    ],
}


def upgrade() -> None:
    for table, columns in NEW_COLUMNS.items():
        for name, kind, comment in columns:
            op.add_column(table, sa.Column(name, kind, comment=comment))
    op.execute(
        "COMMENT ON COLUMN candidates.pool_rank IS "
        "'From 1, by falling score, then the ranker''s own rank, then rising item id'"
    )
    op.execute(
        """
        UPDATE publications SET lists = sizes.lists, items = sizes.items, relaxed_lists = sizes.relaxed_lists
        FROM (
            SELECT run_id, count(*) AS lists, sum(size) AS items, count(dropped_rules) AS relaxed_lists
            FROM run_lists GROUP BY run_id
        ) AS sizes
        WHERE publications.run_id = sizes.run_id
        """
    )
    op.create_table(
        "merged_lists",
        sa.Column("lineage_id", sa.Integer, nullable=False, comment="A line of versions, each merged into the last"),
        sa.Column("user_id", sa.BigInteger, nullable=False, comment="The user"),
        sa.Column("run_id", sa.Integer, nullable=False, comment="A run that made the user a new list"),
        comment="Which lists merges replaced. A version serves the newest in its lineage up to its own run_id",
    )
    op.create_table(
        "unavailable_items",
        sa.Column("item_id", sa.BigInteger, nullable=False, comment="The item"),
        sa.Column("since", sa.TIMESTAMP, nullable=False, comment="Since when, in UTC"),
        comment="The items that may not be served for now",
    )
    op.create_table(
        "list_keys",
        sa.Column("key_id", sa.BigInteger, nullable=False, comment="What stands in user_id in pools' and runs' rows"),
        sa.Column("list_key", sa.String, nullable=False, comment="The item's id, the query or other key, as text"),
        comment="The keys of lists that are not for users",
    )
