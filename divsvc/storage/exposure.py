"""The prices, counts and cost that a run's limits on exposure came to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from divsvc.storage.items import have_text_ids
from divsvc.storage.own_ids import replace_internal_ids
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class ExposureRows:
    """The rows of a run, less `run_id` and `item_key`."""

    limits: "pa.Table"
    prices: "pa.Table"
    score_kept: float
    unlimited_score_kept: float


@dataclass(frozen=True)
class ExposureTotals:
    cost: float
    shortfall: int


def add(session: Session, run_id: int, rows: ExposureRows) -> None:
    for table, incoming, order in (
        ("exposure_limits", rows.limits, "limit_number, item_id, value"),
        ("exposure_prices", rows.prices, "item_id"),
    ):
        session.run(
            f"""
            INSERT INTO {table} BY NAME
            SELECT ? AS run_id, incoming.*, items.item_key FROM incoming LEFT JOIN items USING (item_id)
            ORDER BY {order}
            """,
            [run_id],
            incoming=incoming,
        )
    session.add(
        "exposure_costs",
        run_id=run_id,
        score_kept=rows.score_kept,
        unlimited_score_kept=rows.unlimited_score_kept,
        cost=rows.unlimited_score_kept - rows.score_kept,
    )


def totals(session: Session, run_id: int) -> ExposureTotals | None:
    """None for a run that was made without exposure and spread."""
    found = session.rows(
        """
        SELECT cost, (SELECT coalesce(sum(shortfall), 0)::BIGINT FROM exposure_limits WHERE run_id = $run)
        FROM exposure_costs WHERE run_id = $run
        """,
        {"run": run_id},
    )
    return ExposureTotals(*found[0]) if found else None


def prices(session: Session, run_id: int) -> "list[np.ndarray]":
    """The stored ids of the items that have a price, and their prices."""
    return session.arrays("SELECT item_id, price FROM exposure_prices WHERE run_id = ?", [run_id])


def limits_frame(session: Session, run: RunRecord) -> "pd.DataFrame":
    query = "SELECT * EXCLUDE (run_id) FROM exposure_limits WHERE run_id = ? ORDER BY limit_number, item_id, value"
    frame = session.frame(query, [run.id])
    return replace_internal_ids(frame) if have_text_ids(session) else frame


def staying_rows(session: Session, version: RunRecord, remade_users: "np.ndarray") -> "pa.Table":
    """The users and items of a version's lists, but for those of some users and for items that are withheld."""
    import pyarrow as pa

    return session.arrow(
        f"""
        SELECT user_id, item_id
        FROM {version.rows("results")} ANTI JOIN remade USING (user_id) ANTI JOIN withheld_items USING (item_id)
        WHERE user_id NOTNULL
        """,
        remade=pa.table({"user_id": remade_users}),
    )
