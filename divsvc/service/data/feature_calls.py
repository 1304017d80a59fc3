"""The calls of `Service` that make and fetch feature sets."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from divsvc import checks
from divsvc.arguments import Reference, TableSource
from divsvc.service.data.feature_set import FeatureSet
from divsvc.service.job_log import logged
from divsvc.service.state import ServiceState
from divsvc.storage.feature_sets import FEATURE_SETS, LISTING

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

Preset = Literal["default", "classic", "embedding"]


class FeatureCalls(ServiceState):
    @logged
    def build_features(
        self,
        name: str = "default",
        preset: Preset | None = None,
        *,
        components: int | Mapping[str, int] | None = None,
        weights: Mapping[str, float] | None = None,
        embeddings: "TableSource | ArrayLike | None" = None,
    ) -> FeatureSet:
        """Store a new version of a feature set, fitted to today's catalogue.

        Args:
            name: The set's name. Reranks use "default" unless they are given another.
            preset: Which blocks a vector has, and their weights. Left out, it is "embedding" if `embeddings` are
                given or the catalogue has some, and otherwise "default".
            components: The most dimensions that a block may have, as in `{"tags": 20, "title": 128}`. A plain number
                is for the tags, or in the preset "embedding" for the embeddings, which PCA then reduces.
            weights: Weights in the place of the preset's, as in `{"year": 0.25}`; 0 leaves a block out. The name of
                an attribute adds a block of its words, as in `{"description": 1}`.
            embeddings: Vectors to use in the place of the catalogue's own: a table of `item_id` and `embedding`, or
                a matrix or .npy file with a row for every item, in order of `item_id`.

        Returns:
            The stored set.

        Raises:
            OptionError: If a preset, block or number is not valid, or `embeddings` are given for "default".
            DataError: If there are no items, a weight or components are given for a block that the data lacks, or
                `embeddings` can't be read.
            NotFoundError: If `embeddings` has an unknown item.
            LimitError: If the vectors would have too many dimensions.
        """
        from divsvc.service.data import features

        return features.build_features(
            self.database, name, preset, components=components, weights=weights, embeddings=embeddings
        )

    def features(self, name: Reference = "default") -> FeatureSet:
        """Fetch a stored feature set.

        Args:
            name: Its name, for the newest version; or a version such as "default:2", or an id.

        Returns:
            The set.

        Raises:
            NotFoundError: If there is no such set.
        """
        with self.database.read() as session:
            return FeatureSet(self.database, FEATURE_SETS.find(session, name))

    def feature_sets(self, name: str | None = None) -> "pd.DataFrame":
        """List the stored feature sets.

        Args:
            name: Only the versions of this name.

        Returns:
            A row for each version, with its preset and blocks. `changed_items` is empty unless it is a delta.

        Raises:
            OptionError: If the name is not text.
        """
        with self.database.read() as session:
            return session.frame(LISTING, [None if name is None else checks.label("name", name)])
