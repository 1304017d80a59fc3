"""The prices, counts and cost of limits on exposure."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "exposure_limits",
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run"),
        sa.Column(
            "limit_number", sa.Integer, nullable=False, comment="The limit's place in the run's exposure, from 1"
        ),
        sa.Column("item_id", sa.BigInteger, comment="The item, for a limit per item"),
        sa.Column("item_key", sa.String, comment="The item's text id, if any"),
        sa.Column("attribute", sa.String, comment="The attribute, for a limit per attribute"),
        sa.Column("value", sa.String, comment="Its value"),
        sa.Column("at_most", sa.BigInteger, comment="The cap, in lists or for a share in rows"),
        sa.Column("at_least", sa.BigInteger, comment="The floor, likewise"),
        sa.Column(
            "shown",
            sa.BigInteger,
            nullable=False,
            comment="The count that the limit bounds, with the lists that a merge left",
        ),
        sa.Column(
            "shortfall", sa.BigInteger, nullable=False, comment="How far that is below a floor which gave way, or 0"
        ),
        sa.Column(
            "price",
            sa.Double,
            nullable=False,
            comment="What the limit took off its items' relevance; negative for a floor",
        ),
        comment="Each floor of a run's exposure, and each cap that has a price or whose items are shown",
    )
    op.create_table(
        "exposure_prices",
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run"),
        sa.Column("item_id", sa.BigInteger, nullable=False, comment="The item"),
        sa.Column("item_key", sa.String, comment="The item's text id, if any"),
        sa.Column(
            "price", sa.Double, nullable=False, comment="What all limits and spread together took off its relevance"
        ),
        comment="The items that have a price in a run",
    )
    op.create_table(
        "exposure_costs",
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run"),
        sa.Column("score_kept", sa.Double, nullable=False, comment="The mean over the lists that the run made"),
        sa.Column("unlimited_score_kept", sa.Double, nullable=False, comment="The same without exposure and spread"),
        sa.Column("cost", sa.Double, nullable=False, comment="The second less the first"),
        comment="What exposure and spread cost each run that has them",
    )
    op.add_column("tuning_points", sa.Column("spread", sa.Double, comment="Its spread, in a sweep of that"))
