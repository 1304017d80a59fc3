"""What each block of a feature set learned from the catalogue."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc.storage.session import Session

_SCHEMA = pa.schema(
    {
        "block": pa.string(),
        "positions": pa.list_(pa.int32()),
        "labels": pa.list_(pa.string()),
        "numbers": pa.list_(pa.float64()),
    }
)


class BlockFit(NamedTuple):
    """A row of `feature_fits`."""

    block: str
    positions: np.ndarray
    labels: list[str]
    numbers: np.ndarray


def add(session: Session, feature_set_id: int, fits: Sequence[BlockFit]) -> None:
    if fits:
        rows = pa.Table.from_pylist([fit._asdict() for fit in fits], _SCHEMA)
        session.insert("feature_fits", rows, feature_set_id=feature_set_id)


def of_feature_set(session: Session, feature_set_id: int) -> list[BlockFit]:
    """Each block's latest fit. A set that 0.1.0 stored has none."""
    rows = session.arrow(
        """
        WITH latest AS (
            SELECT block, max(layer_id) AS feature_set_id
            FROM feature_layers AS layers JOIN feature_fits ON feature_fits.feature_set_id = layer_id
            WHERE layers.feature_set_id = ? GROUP BY block
        )
        SELECT block, positions, labels, numbers FROM feature_fits SEMI JOIN latest USING (feature_set_id, block)
        """,
        [feature_set_id],
    )
    return [
        BlockFit(
            block=rows["block"][row].as_py(),
            positions=rows["positions"][row].values.to_numpy(),
            labels=rows["labels"][row].values.to_pylist(),
            numbers=rows["numbers"][row].values.to_numpy(),
        )
        for row in range(len(rows))
    ]
