"""What a load did."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from divsvc import checks
from divsvc.ingest.reading import Reading
from divsvc.service.results import Result
from divsvc.storage.loads import Sizes

if TYPE_CHECKING:
    import pandas as pd


class ReadResult(Result):
    """What the results of the calls that load data have in common. Printed, one says all of this in words.

    Attributes:
        data_version: The number of the database's data after the call.
        items: How many items the catalogue now has, without the retired ones.
        ratings: How many ratings the database now has.
        reading: How the table was read. For MovieLens, the ratings; or the movies, if it has no ratings.
        readings: The same for each table that was read.
        columns: From divsvc's name for each column of `reading` to the table's name for it.
        attributes: The columns that became attributes of the items.
        unused: The columns that were not read, in all tables.
        merged: How many rows repeated an earlier one and were merged with it, in all tables.
        dropped: How many rows were left out, by reason, in all tables.
        headline: The result in one line.
        notes: The rest in sentences, with what was decided and what was kept.
    """

    def __init__(self, readings: Sequence[Reading], sizes: Sizes, data_version: int) -> None:
        self.data_version = data_version
        self.items = sizes.items
        self.ratings = sizes.ratings
        self.reading = readings[0]
        self.readings = tuple(readings)
        self.columns: Mapping[str, str] = self.reading.columns
        self.attributes = self.reading.attributes
        self.unused = tuple(name for reading in readings for name in reading.unused)
        self.merged = sum(reading.merged for reading in readings)
        self.dropped: dict[str, int] = {}
        for reading in readings:
            for reason, count in reading.dropped.items():
                self.dropped[reason] = self.dropped.get(reason, 0) + count
        self.notes = [line for reading in readings for line in reading.sentences()]

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each column that was read: `source`, the table's `column`, and what it was `read_as`."""
        import pandas as pd

        rows = []
        for reading in self.readings:
            rows += [(reading.source, theirs, ours) for ours, theirs in reading.columns.items()]
            rows += [(reading.source, name, "attribute") for name in reading.attributes]
        return pd.DataFrame(rows, columns=["source", "column", "read_as"])


class Loaded(ReadResult):
    """The result of `load`, `load_items` or `load_ratings`. It has the attributes of `ReadResult` too.

    Attributes:
        changed: The tables that the load changed; empty if the data was already there.
        retired: How many items this load retired, as the new edition lacks them.
    """

    def __init__(
        self,
        source: str,
        changed: Sequence[str],
        readings: Sequence[Reading],
        *,
        before: Sizes,
        after: Sizes,
        retired: int,
        data_version: int,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(readings, after, data_version)
        self.changed = list(changed)
        self.retired = retired
        self.headline = self._headline(source, before)
        self.notes = [*self._retirement(before), *notes, *self.notes]

    def _headline(self, source: str, before: Sizes) -> str:
        did = f"Loaded {source}" if self.changed else f"{source} is already loaded"
        parts = [f"{did}: {checks.counted(self.items, 'item')}, {checks.counted(self.ratings, 'rating')}"]
        if before.items and "items" in self.changed:
            parts.append(f"the items take the place of the earlier {before.items:,}")
        if self.retired:
            parts.append(f"{self.retired:,} retired")
        if before.ratings and "ratings" in self.changed:
            parts.append(f"the ratings take the place of the earlier {before.ratings:,}")
        return "; ".join(parts)

    def _retirement(self, before: Sizes) -> list[str]:
        if 2 * self.retired <= before.items:
            return []
        return [
            f"This retired most of the catalogue: {self.retired:,} of {before.items:,} items. If the table was cut "
            "short, load the whole one with update=True (--update), which brings them back."
        ]
