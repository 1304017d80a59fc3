"""The names of pruned versions, by which the metrics of pruned runs stay readable."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "pruned_versions",
        sa.Column("kind", sa.String, nullable=False, comment="The table that it was in"),
        sa.Column("id", sa.Integer, nullable=False, comment="Its id there"),
        sa.Column("name", sa.String, nullable=False, comment="The name"),
        sa.Column("version", sa.Integer, nullable=False, comment="Counts from 1 per name"),
        sa.Column("created_at", sa.TIMESTAMP, nullable=False, comment="When it was made, in UTC"),
        sa.Column("pruned_at", sa.TIMESTAMP, nullable=False, comment="When it was removed, in UTC"),
        comment="The names of the runs, pools, feature sets, splits and tunings that prune removed",
    )
