"""What metrics need to know about the catalogue's items."""

import math
from functools import cached_property

import numpy as np

from divsvc.methods.catalogue import Catalogue
from divsvc.methods.lookup import POPULARITY_BANDS, Attribute

# Two items are near-duplicates if their similarity is this many standard deviations above the catalogue's mean,
# though no less than the first share of the way from that mean to 1, and no more than the second.
NEAR_DUPLICATE_DEVIATIONS = 4.5
NEAR_DUPLICATE_LEVELS = (0.5, 0.75)
SPREAD_SAMPLE = 4096  # items
# Where all items have one vector, rounding alone would decide which pairs reach the threshold.
HIGHEST_THRESHOLD = 1 - 1e-5


class ItemFacts:
    """Arrays are by catalogue row, with NaN where there are no ratings to go by.

    Attributes:
        catalogue: The vectors and genres.
        raters: How many users rated each item.
        users: How many users rated anything.
    """

    def __init__(self, catalogue: Catalogue, raters: np.ndarray, users: int) -> None:
        self.catalogue = catalogue
        self.raters = raters
        self.users = users

    @cached_property
    def rarity(self) -> np.ndarray:
        return np.log2(self.users / np.where(self.raters > 0, self.raters, np.nan))

    @cached_property
    def popularity(self) -> np.ndarray:
        return self.raters.astype(np.float64) if self.raters.any() else np.full(len(self.raters), np.nan)

    @cached_property
    def is_tail(self) -> np.ndarray:
        """1 for the items in the tail of the attribute `popularity`, and 0 for the rest."""
        if not self.raters.any():
            return np.full(len(self.raters), np.nan)
        bands = Attribute.of_popularity(self.raters).codes
        return (bands == POPULARITY_BANDS.index("tail")).astype(np.float64)

    @cached_property
    def mean_similarity(self) -> float:
        """Over all pairs of items that have a vector. The square of the vectors' sum holds every pair."""
        count = int(self.catalogue.known.sum())
        if count < 2:
            return 0.0
        total = self.catalogue.units.sum(axis=0, dtype=np.float64)
        return float(total @ total - count) / (count * (count - 1))

    @cached_property
    def near_duplicate_similarity(self) -> float:
        """Measured by the catalogue's own similarities, as some text models put every pair between 0.7 and 0.95."""
        mean = max(self.mean_similarity, 0.0)
        least, most = (level * (1 - mean) for level in NEAR_DUPLICATE_LEVELS)
        above_mean = min(max(NEAR_DUPLICATE_DEVIATIONS * self._similarity_deviation(), least), most)
        return min(mean + above_mean, HIGHEST_THRESHOLD)

    def _similarity_deviation(self) -> float:
        """The standard deviation over the pairs of evenly spaced items. It takes no table of all those pairs."""
        rows = np.flatnonzero(self.catalogue.known)
        if len(rows) < 2:
            return 0.0
        sample = self.catalogue.units[rows[:: math.ceil(len(rows) / SPREAD_SAMPLE)]].astype(np.float64)
        count = len(sample)
        pairs = count * (count - 1)
        mean = (np.square(sample.sum(axis=0)).sum() - count) / pairs
        mean_square = (np.square(sample.T @ sample).sum() - count) / pairs
        return math.sqrt(max(mean_square - mean**2, 0.0))
