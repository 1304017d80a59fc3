"""A stored feature set, as calls return it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from divsvc.service.results import Stored
from divsvc.storage import feature_sets
from divsvc.storage.database import Database
from divsvc.storage.feature_sets import FEATURE_SETS, FeatureSetRecord

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class FeatureSet(Stored[FeatureSetRecord]):
    """A stored set of item vectors.

    Attributes:
        blocks: The parts of a vector in order, each with its number of dimensions.
            Dimensions that later items brought, as for a new genre, come last, under "added later".
        variance_spectrum: Every component's share of the variance, kept or not, of the tags or else the embeddings.
    """

    def __init__(self, database: Database, record: FeatureSetRecord, notes: Sequence[str] = ()) -> None:
        super().__init__(database, record)
        self.notes = notes
        self.blocks = dict(record.blocks)
        self.variance_spectrum = record.variance_spectrum
        parts = ", ".join(f"{name} {size}" for name, size in self.blocks.items())
        self.headline = f"Feature set {record.label}: {sum(self.blocks.values())} dimensions ({parts})"
        if not self.blocks:
            self.headline = f"Feature set {record.label}: the items have nothing to make features from"

    def plot(self) -> "Figure":
        """Draw the cumulative explained variance, with the number of components kept.

        Returns:
            A Matplotlib figure.
        """
        from divsvc.report import figures

        return figures.variance(self.variance_spectrum, self.blocks)

    def to_pandas(self) -> "pd.DataFrame":
        """Read the whole set.

        Returns:
            Each item's vector and genres, in order of `item_id`.

        Raises:
            NotFoundError: If the set has been pruned.
        """
        with self._database.read() as session:
            return feature_sets.vectors_frame(session, FEATURE_SETS.find(session, self))
