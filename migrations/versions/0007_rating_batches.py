"""The batches of ratings that were appended."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "rating_batches",
        sa.Column("fingerprint", sa.String, nullable=False, comment="Of its rows, in any order and any format"),
        sa.Column("label", sa.String, comment="The name that it was given, if any"),
        sa.Column(
            "aggregate", sa.String, nullable=False, comment="How repeats of a pair were kept: last, count or sum"
        ),
        sa.Column("source", sa.String, nullable=False, comment="What was appended"),
        sa.Column("created_at", sa.TIMESTAMP, nullable=False, comment="When it was made, in UTC"),
        comment="The batches appended since the ratings were last loaded whole, so that none is added twice",
    )
