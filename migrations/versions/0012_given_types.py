"""A column's format records whether the user named its type, and the unit of its numbers."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("column_formats", sa.Column("is_type_given", sa.Boolean, comment="Whether the user named its type"))
    op.add_column(
        "column_formats",
        sa.Column("unit", sa.String, comment="The unit or currency that its numbers were written with"),
    )
    op.execute("UPDATE column_formats SET is_type_given = false")
