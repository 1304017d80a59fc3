"""Feature sets' fits, and versions that store only the items that changed."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "feature_fits",
        sa.Column("feature_set_id", sa.Integer, nullable=False, comment="The feature set"),
        sa.Column("block", sa.String, nullable=False, comment="The block"),
        sa.Column("positions", sa.ARRAY(sa.Integer), nullable=False, comment="Its places in a vector, from 0"),
        sa.Column("labels", sa.ARRAY(sa.String), nullable=False, comment="The genres or words that it knows"),
        sa.Column("numbers", sa.ARRAY(sa.Double), nullable=False, comment="Words' rarities, years or PCA's axes"),
        comment="What each block learned from the catalogue; a delta has rows only for blocks that it extended",
    )
    op.create_table(
        "feature_deltas",
        sa.Column("feature_set_id", sa.Integer, nullable=False, comment="The feature set"),
        sa.Column("base_id", sa.Integer, nullable=False, comment="The last version before it that stores every item"),
        sa.Column("items", sa.BigInteger, nullable=False, comment="How many items it stores"),
        sa.Column("dimensions", sa.Integer, nullable=False, comment="The size to which older vectors are padded"),
        comment="The versions of feature sets that store only new and changed items",
    )
