"""Errors about many rows of a table: a count, and the first few with where they stand."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.converters.ids import NO_SUCH_ID
from divsvc.ingest.reader import TableReader
from divsvc.storage.session import Session
from divsvc.storage.streams import Stream

MOST_EXAMPLES = 3


class Example(NamedTuple):
    what: str
    rows: list[int]  # the table's rows to point at


class Faults:
    """Counts one kind of bad row across a whole table, and keeps the first few."""

    def __init__(self, table: TableReader, noun: str) -> None:
        self.table = table
        self.noun = noun
        self.count = 0
        self.examples: list[Example] = []

    def note(self, bad: np.ndarray, batch: pa.RecordBatch, first_row: int) -> None:
        """`bad` flags rows of a batch of users and items, which starts at the table's row `first_row`."""
        rows = np.flatnonzero(bad)
        self.count += len(rows)
        for row in rows[: MOST_EXAMPLES - len(self.examples)].tolist():
            self.examples.append(Example(_pair_name(batch.slice(row, 1).to_pylist()[0]), [first_row + row]))

    def refuse(self, advice: str = "") -> None:
        if self.count == 0:
            return
        places = iter(self.table.where([row for example in self.examples for row in example.rows]))
        shown = [f"{what} ({' and '.join(next(places) for _ in rows)})" for what, rows in self.examples]
        more = ", ..." if self.count > len(shown) else ""
        count = checks.counted(self.count, self.noun)
        raise DataError(f"{self.table.name} has {count}: {', '.join(shown)}{more}{advice}")


def refuse_repeats(
    session: Session, table: TableReader, keys: list[str], allow_identical: bool = False, advice: str = ""
) -> None:
    """Read the table again to say where a key is repeated. With `allow_identical`, only in rows that differ."""
    names = list(table.columns) if allow_identical else keys

    def numbered() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in table.batches():
            rows = batch.select(names).append_column("place", pa.array(done + np.arange(len(batch))))
            done += len(batch)
            if "item_id" in table.allow_text_ids and pa.types.is_integer(batch["item_id"].type):
                rows = rows.filter(pc.not_equal(batch["item_id"], NO_SUCH_ID))
            yield rows.filter(reduce(pc.and_, [rows[key].is_valid() for key in keys]))

    schema = pa.schema([*map(table.schema.field, names), ("place", pa.int64())])
    rows = "(SELECT * EXCLUDE (place), min(place) AS place FROM numbered GROUP BY ALL)"
    found = session.rows(
        f"""
        SELECT sum(count(*) - 1) OVER (), min(place, 2) AS places, {", ".join(keys)}
        FROM {rows if allow_identical else "numbered"}
        GROUP BY {", ".join(keys)} HAVING count(*) > 1
        ORDER BY places LIMIT {MOST_EXAMPLES}
        """,
        numbered=Stream(schema, numbered()),
    )
    repeats = Faults(table, "duplicate")
    for count, places, *values in found:
        repeats.count = count
        repeats.examples.append(Example(_pair_name(dict(zip(keys, values, strict=True))), places))
    repeats.refuse(advice or ("; these rows differ, so keep one of each" if allow_identical else ""))


def _pair_name(row: dict[str, object]) -> str:
    """Such as "item 3 for user 'ann'"."""
    names = [name for name in ("item_id", "user_id", "tag_id") if name in row]
    return " for ".join(f"{name.removesuffix('_id')} {row[name]!r}" for name in names)
