"""The account that a call gives of a table that it read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from divsvc import checks
from divsvc.ingest.columns import plain

MOST_NAMES = 20
UNKNOWN_ITEM = "unknown item"  # a reason in `Reading.dropped`


@dataclass(frozen=True)
class Reading:
    """How a table was read.

    Attributes:
        source: The file's name, or "the table".
        columns: From divsvc's name for each column that was read to the table's name for it.
        unused: The table's columns that were not read.
        rows: How many rows were read, with those that were then merged or dropped.
        merged: How many rows repeated an earlier one, and were merged with it.
        dropped: How many rows were left out, by reason, as in `{"unknown item": 2}`.
        notes: What else was decided, such as that genres were split on commas.
        attributes: The columns that became attributes of the items.
    """

    source: str
    columns: Mapping[str, str]
    unused: tuple[str, ...] = ()
    rows: int = 0
    merged: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()

    def sentences(self) -> list[str]:
        """The same in plain sentences, for a result's notes."""
        read = [
            ours if plain(ours) == plain(theirs) else f"{theirs!r} as {ours}" for ours, theirs in self.columns.items()
        ]
        parts = [f"Read {checks.counted(self.rows, 'row')} of {self.source}: {', '.join(read)}."]
        if self.attributes:
            parts.append(f"Attributes: {checks.examples(self.attributes, MOST_NAMES)}.")
        if self.unused:
            parts.append(f"Not used: {checks.examples(self.unused, MOST_NAMES)}.")
        if self.merged:
            parts.append(f"Merged {checks.counted(self.merged, 'repeated row')}.")
        parts += [f"Dropped {checks.counted(count, 'row')}: {reason}." for reason, count in self.dropped.items()]
        return [" ".join(parts), *(f"{note.removesuffix('.')}." for note in self.notes)]
