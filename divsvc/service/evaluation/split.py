"""A stored split, as calls return it."""

from typing import TYPE_CHECKING, Literal

from divsvc import checks
from divsvc.service.results import Stored
from divsvc.storage import splits
from divsvc.storage.database import Database
from divsvc.storage.session import Session
from divsvc.storage.splits import SPLITS, SplitRecord

if TYPE_CHECKING:
    import pandas as pd

    from divsvc.ingest.reading import Reading

ALL_PARTS = ("train", "validation", "test")


class Split(Stored[SplitRecord]):
    """A stored division of the ratings.

    Attributes:
        parameters: The settings that it was made with.
        sizes: How many ratings are in "train", "validation" and "test".
        reading: How its truth table was read, if the call that returned it read one.
    """

    def __init__(
        self, database: Database, session: Session, record: SplitRecord, reading: "Reading | None" = None
    ) -> None:
        super().__init__(database, record)
        self.parameters = dict(record.parameters)
        self.sizes = dict.fromkeys(ALL_PARTS, 0) | splits.part_sizes(session, record)
        self.reading = reading
        self.notes = reading.sentences() if reading else []
        sizes = ", ".join(f"{size:,} in {part}" for part, size in self.sizes.items())
        self.headline = f"Split {record.label}: {record.settings_in_words}. Ratings: {sizes}"

    def to_pandas(self, part: Literal["train", "validation", "test"] | None = None) -> "pd.DataFrame":
        """Read its ratings.

        Args:
            part: Only those of this part.

        Returns:
            A row for each rating, with its part.

        Raises:
            NotFoundError: If the split has been pruned.
        """
        if part is not None:
            checks.choice("part", part, ALL_PARTS)
        with self._database.read() as session:
            return splits.ratings_frame(session, SPLITS.find(session, self), part)
