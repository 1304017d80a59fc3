"""What an upsert of items or an append of ratings did."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from divsvc import checks
from divsvc.service.data.loaded import ReadResult
from divsvc.storage.appends import Merge
from divsvc.storage.loads import Sizes

if TYPE_CHECKING:
    from divsvc.ingest.item_batches import ItemBatch
    from divsvc.ingest.rating_batches import RatingBatch


class Upserted(ReadResult):
    """The result of `upsert_items`. It has the attributes of `ReadResult` too.

    Attributes:
        added: How many items were new.
        restored: How many were retired, and are in the catalogue again.
        changed: How many others had something changed.
        unchanged: How many were already stored as given.
        changed_columns: How many known items changed, by column.
        cleared: How many stored values an empty cell took away, by column.
        feature_sets: The new versions of feature sets, as in "default:2".
    """

    def __init__(self, batch: "ItemBatch", feature_sets: Sequence[str], sizes: Sizes, data_version: int) -> None:
        super().__init__([batch.reading], sizes, data_version)
        self.added = len(batch.added)
        self.restored = len(batch.restored)
        self.changed = len(batch.changed)
        self.unchanged = len(batch) - len(batch.touched)
        self.changed_columns = batch.changed_columns
        self.cleared = batch.cleared
        self.feature_sets = list(feature_sets)
        restored = f", {self.restored:,} no longer retired" if self.restored else ""
        self.headline = (
            f"Upserted {batch.source}: {checks.counted(self.added, 'item')} added{restored}, {self.changed:,} changed, "
            f"{self.unchanged:,} unchanged; the catalogue has {self.items:,}"
        )
        self.notes = [*self._changes(), *self.notes]

    def _changes(self) -> list[str]:
        notes = []
        if self.changed_columns:
            notes.append(f"Changed: {_by_column(self.changed_columns)}.")
        if self.cleared:
            notes.append(f"Empty cells cleared {_by_column(self.cleared)}.")
        if self.feature_sets:
            notes.append(f"New versions of feature sets: {', '.join(self.feature_sets)}.")
        return notes


class Appended(ReadResult):
    """The result of `append_ratings`. It has the attributes of `ReadResult` too.

    Attributes:
        added: How many pairs of user and item were new.
        changed: How many stored pairs got another rating or time.
        unchanged: How many of the batch's pairs stayed as they were.
        aggregate: How repeats of a pair were kept.
        fingerprint: What identifies the batch's rows, in any order and any format.
        is_repeat: Whether the same batch was appended before, so that nothing changed.
    """

    def __init__(self, batch: "RatingBatch", merge: Merge, sizes: Sizes, data_version: int) -> None:
        super().__init__([batch.reading], sizes, data_version)
        self.added = merge.added
        self.changed = merge.changed
        self.unchanged = merge.unchanged
        self.aggregate = batch.record.aggregate
        self.fingerprint = batch.record.fingerprint
        self.is_repeat = batch.earlier is not None
        source = batch.record.source
        total = f"the database has {checks.counted(self.ratings, 'rating')}"
        if batch.earlier is None:
            self.headline = (
                f"Appended {source} by {self.aggregate!r}: {checks.counted(self.added, 'rating')} added, "
                f"{self.changed:,} changed, {self.unchanged:,} unchanged; {total}"
            )
        else:
            self.headline = f"The rows of {source} were already appended, so nothing changed; {total}"
            advice = (
                f"They came from {batch.earlier.source}. If these are new events that only look the same, give the "
                "batch a name of its own, such as its date, with batch= (--batch)."
            )
            self.notes = [advice, *self.notes]


def _by_column(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name!r} of {checks.counted(count, 'item')}" for name, count in counts.items())
