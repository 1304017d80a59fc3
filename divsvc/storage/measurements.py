"""Storing what `evaluate` found, and reading what it needs of runs and users."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from divsvc.storage.lists import in_list_order
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session, now
from divsvc.storage.versions import next_number

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


@dataclass(frozen=True)
class Measurement:
    """What was measured, and how: the columns that `run_metrics` and `list_metrics` share."""

    run_id: int | None
    label: str
    settings_key: str
    feature_set_id: int
    part: str | None
    cutoff: int
    split_label: str | None
    truth: str | None
    min_rating: float | None


def add(session: Session, measurement: Measurement, totals: "pa.Table", lists: object) -> int:
    """Store Arrow rows of `run_metrics` and `list_metrics`, and return their measurement_id.

    A run that is measured again under the same settings keeps its id, and has its rows replaced.
    """
    query = "SELECT measurement_id FROM run_metrics WHERE run_id = ? AND settings_key = ?"
    number = session.value(query, [measurement.run_id, measurement.settings_key])
    if number is None:
        number = next_number(session, "measurements")
    else:
        for table in ("run_metrics", "list_metrics"):
            session.run(f"DELETE FROM {table} WHERE measurement_id = ?", [number])
    session.insert("run_metrics", totals, measurement_id=number, measured_at=now(), **asdict(measurement))
    session.insert("list_metrics", lists, measurement_id=number, **asdict(measurement))
    return number


def add_own_values(session: Session, measurement_id: int, run_id: int | None, metric: str, rows: "pa.Table") -> None:
    """`rows` has user_id and value."""
    session.run("DELETE FROM own_list_metrics WHERE measurement_id = ? AND metric = ?", [measurement_id, metric])
    session.insert("own_list_metrics", rows, measurement_id=measurement_id, run_id=run_id, metric=metric)


def add_means(session: Session, measurement_id: int, rows: "pa.Table") -> None:
    _replace(session, "metric_means", rows, measurement_id=measurement_id)


def add_changes(session: Session, measurement_id: int, baseline_id: int, rows: "pa.Table") -> None:
    _replace(session, "metric_changes", rows, measurement_id=measurement_id, baseline_id=baseline_id)


def _replace(session: Session, table: str, rows: "pa.Table", **ids: int) -> None:
    """Figures of other metrics, or under another way to segment, stay."""
    same_ids = " AND ".join(f"{name} = ${name}" for name in ids)
    session.run(
        f"""
        DELETE FROM {table} AS stored WHERE {same_ids} AND EXISTS (
            FROM newer
            WHERE newer.metric = stored.metric AND newer.segmented_by IS NOT DISTINCT FROM stored.segmented_by
        )
        """,
        ids,
        newer=rows,
    )
    session.insert(table, rows, **ids)


def listed_items(session: Session, run: RunRecord) -> "pa.Table":
    """user_id (0 for everyone), rank and item_id of a run's lists, in that order."""
    query = f"SELECT coalesce(user_id, 0) AS user_id, rank, item_id FROM {run.rows('results')}"
    return in_list_order(session.arrow(query), "rank")


def activity(session: Session, split_id: int | None) -> "list[np.ndarray]":
    """user_id, sorted, and how many ratings of theirs a model may learn from."""
    query = "SELECT user_id, count(*) FROM known_ratings(?) GROUP BY user_id ORDER BY user_id"
    return session.arrays(query, [split_id])


def mainstream_taste(session: Session, split_id: int | None) -> "list[np.ndarray]":
    """user_id, sorted, and the mean number of raters of the items that they rated."""
    query = """
        WITH raters AS (SELECT item_id, count(*) AS raters FROM known_ratings($1) GROUP BY item_id)
        SELECT user_id, avg(raters) FROM known_ratings($1) JOIN raters USING (item_id) GROUP BY user_id ORDER BY user_id
    """
    return session.arrays(query, [split_id])
