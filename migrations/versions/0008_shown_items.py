"""What was shown before a run's lists."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "run_shown",
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run"),
        sa.Column("user_id", sa.BigInteger, comment="The user; NULL if it was shown to everyone"),
        sa.Column("rank", sa.Integer, nullable=False, comment="The order in which they were shown, from 1"),
        sa.Column("item_id", sa.BigInteger, nullable=False, comment="The item"),
        comment="The items that a run took as shown, if they came from a list or a table",
    )
