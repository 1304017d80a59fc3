"""From items' columns to their vectors, with no database."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc import checks, limits
from divsvc.errors import DataError
from divsvc.features.blocks import ClassicYears, Embeddings, Encoder, Genres, Years
from divsvc.features.recipe import Recipe, check_parameters, weighted_blocks
from divsvc.features.text import Text, unit_rows
from divsvc.ingest.converters.vectors import sizes_of

_ENCODERS: dict[str, type[Encoder]] = {"genres": Genres, "year": Years, "embedding": Embeddings}


@dataclass(frozen=True)
class Fit:
    """All that is needed to give any item its vector.

    Attributes:
        recipe: The blocks and their weights.
        encoders: One for each block that is made from an item's own columns.
        positions: Where in the vector each block's dimensions are.
    """

    recipe: Recipe
    encoders: Mapping[str, Encoder]
    positions: Mapping[str, np.ndarray]

    @property
    def dimensions(self) -> int:
        return sum(len(positions) for positions in self.positions.values())

    @property
    def blocks(self) -> dict[str, int]:
        """The number of dimensions of each block that has any."""
        return {block: len(positions) for block, positions in self.positions.items() if len(positions)}

    def extended(self, columns: Mapping[str, pa.ChunkedArray]) -> "Fit | None":
        """A fit that also covers these columns' values; None if only a new fit can.

        Further dimensions, as for a new genre, go at the end. So the vectors made before need only zeros after them.
        """
        encoders = {}
        positions = dict(self.positions)
        dimensions = self.dimensions
        for block, fitted in self.encoders.items():
            encoder = fitted.extended(columns[block])
            if encoder is None:
                return None
            encoders[block] = encoder
            added = np.arange(dimensions, dimensions + encoder.width - fitted.width)
            positions[block] = np.concatenate([positions[block], added])
            dimensions += len(added)
        checks.within("the number of feature dimensions", dimensions, limits.DIMENSIONS)
        return Fit(self.recipe, encoders, positions)

    def vectors(self, size: int, columns: Mapping[str, pa.ChunkedArray], ready: Mapping[str, np.ndarray]) -> np.ndarray:
        """The vectors of `size` items. A block is encoded from its column, or is `ready`, or else is left at 0."""
        vectors = np.zeros((size, max(self.dimensions, 1)), np.float32)
        for block in self.blocks:
            if block in self.encoders:
                self._put(vectors, block, self.encoders[block].encode(columns[block]))
            elif block in ready:
                self._put(vectors, block, ready[block])
        return vectors

    def _put(self, vectors: np.ndarray, block: str, values: np.ndarray) -> None:
        keeps_scale = self.recipe["preset"] == "classic" or weighted_blocks(self.recipe) == ["embedding"]
        scaled = values if keeps_scale else unit_rows(values)
        positions = self.positions[block]
        span = slice(positions.min(), positions.max() + 1)
        is_one_piece = span.stop - span.start == len(positions)
        if is_one_piece:  # which needs no further copy of the block
            np.multiply(scaled, self.recipe["weights"][block], out=vectors[:, span])
        else:
            vectors[:, positions] = scaled * self.recipe["weights"][block]


class ItemVectors(NamedTuple):
    vectors: np.ndarray  # items x dimensions; one column of zeros if there is no block
    blocks: dict[str, int]  # in order, each with its number of dimensions


def default_vectors(items: pa.Table) -> ItemVectors:
    """What `load_items` would store as the feature set `default`, row for row.

    Args:
        items: Any of the columns title, genres (lists of text), year and embedding (lists of numbers, all of one size
            or missing), with cells as the reader of tables gives them. Other columns are not read.
    """
    has_embeddings = "embedding" in items.column_names and sizes_of(items["embedding"]).any()
    recipe = check_parameters("embedding" if has_embeddings else "default")
    columns = {block: items[block] for block in ("genres", "year", "title", "embedding") if block in items.column_names}
    fit = fit_blocks(recipe, columns, {})
    return ItemVectors(fit.vectors(len(items), columns, {}), fit.blocks)


def fit_blocks(recipe: Recipe, columns: Mapping[str, pa.ChunkedArray], ready: Mapping[str, np.ndarray]) -> Fit:
    """Fit an encoder to each block's column, and lay the blocks side by side with those that are `ready`."""
    encoders = {}
    positions = {}
    dimensions = 0
    for block in weighted_blocks(recipe):
        if block in ready:
            width = ready[block].shape[1]
        elif block in columns:
            encoders[block] = encoder_type(recipe, block).fit(columns[block], recipe["components"].get(block))
            width = encoders[block].width
        else:
            width = 0
        if block == "embedding" and width == 0:
            raise DataError("the catalogue has no embeddings, or too few that differ; `load_items` takes them")
        positions[block] = np.arange(dimensions, dimensions + width)
        dimensions += width
    checks.within("the number of feature dimensions", dimensions, limits.DIMENSIONS)
    return Fit(recipe, encoders, positions)


def encoder_type(recipe: Recipe, block: str) -> type[Encoder]:
    if block == "year" and recipe["preset"] == "classic":
        return ClassicYears
    return _ENCODERS.get(block, Text)
