"""The figures of evaluated runs and of tunings."""

from collections.abc import Iterable

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, String, Table

from divsvc.metrics.registry import LIST_METRICS, METRICS, RUN_METRICS
from divsvc.storage.tables import columns
from divsvc.storage.tables.columns import metadata, optional, primary_key, required

# The tables began with this many of the registry's list metrics. A migration can add a column only at the end.
FIRST_LIST_METRICS = 15


def _measured_under() -> Column:
    return required("feature_set_id", Integer, "The feature set under which it was measured")


def _part() -> Column:
    return optional("part", String, "The held-out part that accuracy was measured on: validation, test or NULL")


def _metrics(names: Iterable[str]) -> list[Column]:
    return [optional(name, Double, METRICS[name].about.removesuffix(".")) for name in names]


def _first_list_metrics() -> list[Column]:
    return _metrics(list(LIST_METRICS)[:FIRST_LIST_METRICS])


def _later_list_metrics() -> list[Column]:
    return _metrics(list(LIST_METRICS)[FIRST_LIST_METRICS:])


def _first_run_metrics() -> list[Column]:
    return [
        optional("lists", BigInteger, "How many lists were measured"),
        *_first_list_metrics(),
        *_metrics(RUN_METRICS),
    ]


def _measured_run() -> Column:
    return optional("run_id", Integer, "The run; NULL for lists that were given as a table")


def _measurement_id() -> Column:
    return required("measurement_id", Integer, "The measurement, as in run_metrics")


def _settings() -> list[Column]:
    return [
        optional("measurement_id", Integer, "One set of lists under one set of settings; NULL if 0.1.0 measured it"),
        optional("label", String, "The name that the lists were given, or the run's name:version"),
        optional("settings_key", String, "Equal for measurements with the same settings, data and choice of users"),
        optional("cutoff", Integer, "The k that the lists were measured at"),
        optional("split_label", String, "The split, as name:version"),
        optional("truth", String, "Where the later events came from, if they took the place of a split"),
        optional("min_rating", Double, "The lowest rating that was a hit"),
    ]


def _segment() -> list[Column]:
    return [
        optional("segmented_by", String, "activity, mainstream or a table's column; NULL for all users"),
        optional("segment", String, "The segment; NULL for all users"),
    ]


def _metric() -> Column:
    return required("metric", String, "The metric's name")


run_metrics = Table(
    "run_metrics",
    metadata,
    _measured_run(),
    _measured_under(),
    _part(),
    *_first_run_metrics(),
    *_settings(),
    optional("measured_at", columns.TIMESTAMPTZ, "When, in UTC"),
    *_later_list_metrics(),
    optional("is_partial", Boolean, "Whether it left out some of the users or ranks"),
    optional("has_default_settings", Boolean, "Whether features, part and hits were the default ones"),
    comment="Each evaluated run's means and totals",
)

list_metrics = Table(
    "list_metrics",
    metadata,
    _measured_run(),
    _measured_under(),
    _part(),
    columns.list_user_id(),
    *_first_list_metrics(),
    *_settings(),
    *_later_list_metrics(),
    comment="Each evaluated list's metrics",
)

own_list_metrics = Table(
    "own_list_metrics",
    metadata,
    _measurement_id(),
    _measured_run(),
    columns.list_user_id(),
    _metric(),
    optional("value", Double, "Its value for the list"),
    comment="Each evaluated list's values of a team's own metrics",
)

metric_means = Table(
    "metric_means",
    metadata,
    _measurement_id(),
    *_segment(),
    _metric(),
    required("value", Double, "Its mean over the lists, or its one value for them all"),
    required("users", BigInteger, "How many users it is defined for"),
    comment="Every metric of a measurement, a team's own too, for all users and by segment",
)

metric_changes = Table(
    "metric_changes",
    metadata,
    _measurement_id(),
    required("baseline_id", Integer, "The baseline's measurement"),
    *_segment(),
    _metric(),
    required("baseline", Double, "The baseline's mean"),
    required("value", Double, "The measured lists' mean"),
    required("change", Double, "value - baseline"),
    optional("low", Double, "The lower end of the change's 95% interval"),
    optional("high", Double, "Its upper end"),
    optional("relative", Double, "The change as a share of the baseline"),
    optional("relative_low", Double, "The lower end of that share's 95% interval"),
    optional("relative_high", Double, "Its upper end"),
    optional("p_value", Double, "Of the two-sided t test that the means are equal"),
    optional("better_off", Double, "The share of users whose value got better, if paired"),
    optional("worse_off", Double, "The share of users whose value got worse, if paired"),
    required("users", BigInteger, "How many users value is the mean of"),
    required("baseline_users", BigInteger, "How many users baseline is the mean of"),
    required("paired", Boolean, "Whether those are the same users"),
    comment="How each metric differs from a baseline's, for all users and by segment",
)

tunings = Table(
    "tunings",
    metadata,
    primary_key("tuning_id"),
    *columns.name_and_version(),
    required("pool_id", Integer, "The pool"),
    _measured_under(),
    required("parameters", JSON, "The question"),
    required("answer", JSON, "The settings chosen, their comparison with the plain list, and notes"),
    columns.data_version(),
    columns.created_at(),
    comment="One row for each sweep",
)

tuning_points = Table(
    "tuning_points",
    metadata,
    required("tuning_id", Integer, "The sweep"),
    required("method", String, "The method"),
    required("diversity", Double, "Its setting"),
    _part(),
    *_first_run_metrics(),
    *_later_list_metrics(),
    optional("spread", Double, "Its spread, in a sweep of that"),
    comment="The trade-off curves",
)
