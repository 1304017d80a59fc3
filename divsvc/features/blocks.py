"""The blocks that are made from an item's own columns, each by an encoder that is fitted to a catalogue."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.converters.vectors import sizes_of

YEAR_STEP = 8
ONE_HOT_GENRES = 256  # a catalogue with more genres than this gets codes
CODE_PRIME = 101  # codes have twice as many dimensions, and there are as many of them as its square


@dataclass(frozen=True)
class Encoder(ABC):
    """Turns a column into a block: items x `width`, and 0 for an item that lacks a value.

    Attributes:
        width: The block's number of dimensions; 0 if the catalogue had nothing to fit it to.
        labels: The genres or words that it knows.
        numbers: The rest of what it learned, which each kind of encoder describes.
        spectrum: Every component's share of the variance, if it was just fitted by decomposing the column.
    """

    width: int = 0
    labels: list[str] = field(default_factory=list)
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0))
    spectrum: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(cls, column: pa.ChunkedArray, components: int | None) -> Self:
        """An encoder for a whole catalogue's column."""
        return cls().extended(column) or cls()

    @abstractmethod
    def extended(self, column: pa.ChunkedArray) -> Self | None:
        """An encoder that also covers these values, in further dimensions if need be; None if only a new fit can."""

    @abstractmethod
    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        """The block, for values that it covers."""


class Genres(Encoder):
    """One-hot; or for many genres, the sum of their nearly orthogonal codes."""

    @classmethod
    def fit(cls, column: pa.ChunkedArray, components: int | None) -> Self:
        _, numbers, labels = genre_pairs(column)
        if len(labels) <= ONE_HOT_GENRES:
            return cls(len(labels), labels)
        commonest_first = np.argsort(-np.bincount(numbers), kind="stable")
        return cls(2 * CODE_PRIME, [labels[number] for number in commonest_first])

    @property
    def is_one_hot(self) -> bool:
        return self.width == len(self.labels)

    def extended(self, column: pa.ChunkedArray) -> Self | None:
        new = sorted(set(pc.unique(pc.list_flatten(column)).to_pylist()) - set(self.labels))
        if not new:
            return self
        labels = self.labels + new
        if self.is_one_hot:
            return replace(self, width=len(labels), labels=labels) if len(labels) <= ONE_HOT_GENRES else None
        return replace(self, labels=labels) if len(labels) <= CODE_PRIME**2 else None

    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        rows, numbers, labels = genre_pairs(column)
        places = pc.index_in(pa.array(labels, pa.string()), pa.array(self.labels, pa.string())).to_numpy()
        if self.is_one_hot:
            values = np.zeros((len(column), self.width), np.float32)
            values[rows, places[numbers]] = 1
            return values
        from scipy import sparse

        has_genre = sparse.csr_array((np.ones(len(rows), np.float32), (rows, numbers)), (len(column), len(labels)))
        return has_genre @ _chirps(places)


def _chirps(numbers: np.ndarray) -> np.ndarray:
    """A unit vector for each number: a wave whose phase is a quadratic modulo `CODE_PRIME`.

    Two with the same leading coefficient are orthogonal, as the first `CODE_PRIME` are. Any other two have a cosine
    within 1 / sqrt(CODE_PRIME) of 0, as their product is a Gauss sum. Random codes would have no such bound.
    """
    rates, frequencies = np.divmod(numbers[:, None].astype(np.int64), CODE_PRIME)
    steps = np.arange(CODE_PRIME)
    phases = (rates * steps**2 + frequencies * steps) % CODE_PRIME * (2 * np.pi / CODE_PRIME)
    return (np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(CODE_PRIME)).astype(np.float32)


class Years(Encoder):
    """Overlapping bumps, centred on `numbers`: likeness depends on the gap alone, and is about 1/2 at 13 years."""

    def extended(self, column: pa.ChunkedArray) -> Self:
        nearest = np.unique(np.round(pc.unique(column).drop_null().to_numpy() / YEAR_STEP))
        needed = np.unique(nearest[:, None] + np.arange(-2, 3)) * YEAR_STEP
        new = np.setdiff1d(needed, self.numbers)
        if len(new) == 0:
            return self
        return replace(self, width=self.width + len(new), numbers=np.concatenate([self.numbers, new]))

    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        years, rows = np.unique(column.cast(pa.float64()).to_numpy(), return_inverse=True)
        gaps = (years[:, None] - self.numbers) / YEAR_STEP
        return np.nan_to_num(np.exp(-0.5 * gaps**2)).astype(np.float32)[rows]


class ClassicYears(Encoder):
    """One number: (year - 1990) / 4, or 1 if the year is unknown."""

    def extended(self, column: pa.ChunkedArray) -> Self:
        return self if self.width else replace(self, width=1)

    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        years = column.cast(pa.float64()).to_numpy()
        return np.where(np.isnan(years), 1, (years - 1990) / 4)[:, None]


class Embeddings(Encoder):
    """A team's own vectors. If they are reduced by PCA, `numbers` has their mean and then each axis."""

    @classmethod
    def fit(cls, column: pa.ChunkedArray, components: int | None) -> Self:
        if components is None:
            return cls(_dimensions(column))
        matrix = matrix_of(column)
        return cls.by_pca(matrix[matrix.any(axis=1)].astype(np.float64), components)

    @classmethod
    def by_pca(cls, matrix: np.ndarray, components: int) -> Self:
        from sklearn.decomposition import PCA

        if len(matrix) < 2 or (matrix == matrix[0]).all():
            return cls()
        pca = PCA(svd_solver="covariance_eigh" if len(matrix) >= matrix.shape[1] else "full").fit(matrix)
        axes = pca.components_[:components]
        return cls(len(axes), numbers=np.vstack([pca.mean_, axes]).ravel(), spectrum=pca.explained_variance_ratio_)

    def extended(self, column: pa.ChunkedArray) -> Self | None:
        fitted = len(self.numbers) // (self.width + 1) or self.width
        return self if _dimensions(column) in (0, fitted) else None

    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        matrix = matrix_of(column)
        if matrix.size == 0:
            return np.zeros((len(column), self.width), np.float32)
        if len(self.numbers) == 0:
            return matrix
        return self.project(matrix) * matrix.any(axis=1, keepdims=True)

    def project(self, matrix: np.ndarray) -> np.ndarray:
        learned = self.numbers.reshape(self.width + 1, -1)
        mean = learned[0]
        axes = learned[1:].T
        return matrix @ axes - mean @ axes


def genre_pairs(genres: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each item and genre, the item's row and the genre's number; and the genres, sorted."""
    names = pc.list_flatten(genres)
    labels = pc.unique(names).sort()
    rows = np.repeat(np.arange(len(genres)), sizes_of(genres))
    return rows, pc.index_in(names, labels).to_numpy().astype(np.int64), labels.to_pylist()


def matrix_of(vectors: pa.ChunkedArray) -> np.ndarray:
    """Vectors of one size as a matrix, with zeros in the place of a missing one."""
    has_vector = sizes_of(vectors) > 0
    values = np.asarray(pc.list_flatten(vectors)).reshape(has_vector.sum(), _dimensions(vectors))
    if has_vector.all():
        return values
    matrix = np.zeros((len(vectors), values.shape[1]), np.float32)
    matrix[has_vector] = values
    return matrix


def _dimensions(vectors: pa.ChunkedArray) -> int:
    return int(sizes_of(vectors).max(initial=0))
