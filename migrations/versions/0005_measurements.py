"""Measurements keep their settings, may be of lists that are no run, and have segments, changes and new metrics."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

MEASURED_RUN = "The run; NULL for lists that were given as a table"
NEW_METRICS = {
    "near_duplicates": "Pairs in the list whose items are nearly the same",
    "tail_share": "The share of the list that is in the long tail",
    "mean_popularity": "How many users rated an item of the list, on average",
}


def optional(name: str, kind: type[sa.types.TypeEngine], comment: str) -> sa.Column:
    return sa.Column(name, kind, comment=comment)


def required(name: str, kind: type[sa.types.TypeEngine], comment: str) -> sa.Column:
    return sa.Column(name, kind, nullable=False, comment=comment)


def settings() -> list[sa.Column]:
    return [
        optional("measurement_id", sa.Integer, "One set of lists under one set of settings; NULL if 0.1.0 measured it"),
        optional("label", sa.String, "The name that the lists were given, or the run's name:version"),
        optional("settings_key", sa.String, "Equal for measurements with the same settings, data and choice of users"),
        optional("cutoff", sa.Integer, "The k that the lists were measured at"),
        optional("split_label", sa.String, "The split, as name:version"),
        optional("truth", sa.String, "Where the later events came from, if they took the place of a split"),
        optional("min_rating", sa.Double, "The lowest rating that was a hit"),
    ]


def measurement_id() -> sa.Column:
    return required("measurement_id", sa.Integer, "The measurement, as in run_metrics")


def segment_and_metric() -> list[sa.Column]:
    return [
        optional("segmented_by", sa.String, "activity, mainstream or a table's column; NULL for all users"),
        optional("segment", sa.String, "The segment; NULL for all users"),
        required("metric", sa.String, "The metric's name"),
    ]


def upgrade() -> None:
    for table in ("run_metrics", "list_metrics"):
        op.alter_column(table, "run_id", nullable=True)
        op.execute(f"COMMENT ON COLUMN {table}.run_id IS '{MEASURED_RUN}'")
        for column in settings():
            op.add_column(table, column)
    op.add_column("run_metrics", optional("measured_at", sa.TIMESTAMP, "When, in UTC"))
    for table in ("run_metrics", "list_metrics", "tuning_points"):
        for name, comment in NEW_METRICS.items():
            op.add_column(table, optional(name, sa.Double, comment))
    op.create_table(
        "own_list_metrics",
        measurement_id(),
        optional("run_id", sa.Integer, MEASURED_RUN),
        optional("user_id", sa.BigInteger, "The user; NULL in a list meant for everyone"),
        required("metric", sa.String, "The metric's name"),
        optional("value", sa.Double, "Its value for the list"),
        comment="Each evaluated list's values of a team's own metrics",
    )
    op.create_table(
        "metric_means",
        measurement_id(),
        *segment_and_metric(),
        required("value", sa.Double, "Its mean over the lists, or its one value for them all"),
        required("users", sa.BigInteger, "How many users it is defined for"),
        comment="Every metric of a measurement, a team's own too, for all users and by segment",
    )
    op.create_table(
        "metric_changes",
        measurement_id(),
        required("baseline_id", sa.Integer, "The baseline's measurement"),
        *segment_and_metric(),
        required("baseline", sa.Double, "The baseline's mean"),
        required("value", sa.Double, "The measured lists' mean"),
        required("change", sa.Double, "value - baseline"),
        optional("low", sa.Double, "The lower end of the change's 95% interval"),
        optional("high", sa.Double, "Its upper end"),
        optional("relative", sa.Double, "The change as a share of the baseline"),
        optional("relative_low", sa.Double, "The lower end of that share's 95% interval"),
        optional("relative_high", sa.Double, "Its upper end"),
        optional("p_value", sa.Double, "Of the two-sided t test that the means are equal"),
        optional("better_off", sa.Double, "The share of users whose value got better, if paired"),
        optional("worse_off", sa.Double, "The share of users whose value got worse, if paired"),
        required("users", sa.BigInteger, "How many users value is the mean of"),
        required("baseline_users", sa.BigInteger, "How many users baseline is the mean of"),
        required("paired", sa.Boolean, "Whether those are the same users"),
        comment="How each metric differs from a baseline's, for all users and by segment",
    )
