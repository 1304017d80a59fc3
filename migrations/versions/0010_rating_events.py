"""Repeated ratings keep their events, and a measurement records whether it covers its whole run."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

# Earlier formats merged a pair's events in appended batches, and in loads without a rating column.
MAY_HAVE_MERGED_EVENTS = "(EXISTS (FROM rating_batches) OR EXISTS (FROM ratings WHERE rating IS NULL))"


def upgrade() -> None:
    op.create_table(
        "rating_events",
        sa.Column("user_id", sa.BigInteger, nullable=False, comment="The user"),
        sa.Column("item_id", sa.BigInteger, nullable=False, comment="The item"),
        sa.Column("rating", sa.Double, comment="The rating, or under sum the increment"),
        sa.Column("rated_at", sa.TIMESTAMP, comment="When, in UTC"),
        sa.Column(
            "aggregate", sa.String, nullable=False, comment="How it combines with earlier events: last, max or sum"
        ),
        comment="The events of each user and item that has more than one timestamp",
    )
    op.create_table(
        "missing_events",
        sa.Column("split_id", sa.Integer, comment="A split by date that was made without them; NULL for the ratings"),
        sa.Column("missing_until", sa.TIMESTAMP, nullable=False, comment="The latest affected time, in UTC"),
        comment="Where events may be missing, because a release before 0.3.0 kept only each pair's last time",
    )
    op.execute(
        f"""
        INSERT INTO missing_events
        SELECT NULL, max(rated_at) FROM ratings WHERE {MAY_HAVE_MERGED_EVENTS} HAVING max(rated_at) IS NOT NULL
        UNION ALL
        SELECT split_id, max(rated_at) FROM split_ratings JOIN splits USING (split_id)
        WHERE (parameters ->> 'by') = 'date' AND (
            rating IS NULL OR splits.created_at > (SELECT min(created_at) FROM rating_batches)
        )
        GROUP BY split_id
        """
    )
    op.add_column(
        "run_metrics", sa.Column("is_partial", sa.Boolean, comment="Whether it left out some of the users or ranks")
    )
    op.add_column(
        "run_metrics",
        sa.Column("has_default_settings", sa.Boolean, comment="Whether features, part and hits were the default ones"),
    )
    op.execute(
        """
        UPDATE run_metrics SET is_partial = true
        FROM (SELECT run_id, max(lists) AS lists, max(cutoff) AS cutoff FROM run_metrics GROUP BY run_id) AS largest
        WHERE run_metrics.run_id = largest.run_id
            AND (run_metrics.lists < largest.lists OR run_metrics.cutoff < largest.cutoff)
        """
    )
