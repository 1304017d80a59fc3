"""Rows with no user or no item, such as a guest's purchase, under `on_unknown`."""

from collections import Counter

import numpy as np
import pyarrow as pa

from divsvc.arguments import OnUnknown
from divsvc.ingest.reader import TableReader

_REASONS = {"user_id": "missing user", "item_id": "missing item"}  # in `Reading.dropped`


class MissingIds:
    """Counts such rows for one pass over a table. Under "error" the table's reader raises at the first."""

    def __init__(self, table: TableReader, on_unknown: OnUnknown | None) -> None:
        """`on_unknown` is None where the call has no such option."""
        self._table = table
        self._counts: Counter[str] = Counter()
        if on_unknown == "drop":
            table.allow_missing_ids()
        elif on_unknown == "error":
            table.missing_id_hint = "; to leave out such rows, pass on_unknown='drop' (--on-unknown drop)"

    def find_complete(self, rows: pa.RecordBatch | pa.Table) -> np.ndarray:
        """Which rows have their ids. The others are counted in the table's `dropped`, each once."""
        is_complete = np.ones(len(rows), bool)
        for name, reason in _REASONS.items():
            if name in self._table and rows[name].null_count:
                is_missing = rows[name].is_null().to_numpy(zero_copy_only=False) & is_complete
                self._counts[reason] += int(is_missing.sum())
                self._table.dropped[reason] = self._counts[reason]
                is_complete &= ~is_missing
        return is_complete
