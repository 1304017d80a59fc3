"""What the kernels know about items: unit vectors, and genres as bits."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from divsvc import checks, limits
from divsvc.errors import DataError, OptionError
from divsvc.methods.kernel.vectors import to_units
from divsvc.values.arrays import as_features, as_numbers
from divsvc.values.labels import get_cells, label_of, read_labels

WORD = 64  # genres to a word of bits
NO_BITS = np.empty((0, 0), np.int64)


class Catalogue(NamedTuple):
    units: np.ndarray
    known: np.ndarray  # whether each vector is not zero
    bits: np.ndarray
    labels: Sequence[object]  # the genre of each bit

    def genre_table(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Rows x genres, as booleans."""
        table = np.unpackbits(self.bits[rows].view(np.uint8), axis=-1, bitorder="little")
        return table[..., : len(self.labels)].view(bool)

    def genre_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each item and genre of it, the item's row and the genre's number."""
        rows, words = np.nonzero(self.bits)
        flags = np.unpackbits(self.bits[rows, words].view(np.uint8), bitorder="little").reshape(-1, WORD)
        filled, bits = np.nonzero(flags)
        return rows[filled], words[filled] * WORD + bits

    def shares(self, target: object, lists: int = 1) -> np.ndarray:
        """A `target` as the kernels take it: one row of weights for all lists, or one for each."""
        if target is None:
            return np.zeros((1, len(self.labels)))
        is_named = isinstance(target, Mapping) or (hasattr(target, "items") and not _is_numbered(target))
        if is_named:
            target = self._weights_by_name(cast(Mapping[object, object], target))
        shares = np.atleast_2d(as_numbers("target", target, np.float64))
        if shares.shape not in ((1, len(self.labels)), (lists, len(self.labels))):
            raise OptionError(f"target must have a weight for each of the {len(self.labels)} genres")
        if not (shares >= 0).all() or not np.isfinite(shares.sum()) or not shares.any():
            raise OptionError("target's weights must be finite, none below 0 and not all 0")
        return shares

    def _weights_by_name(self, target: Mapping[object, object]) -> np.ndarray:
        """From a mapping, or a pandas Series or DataFrame that is labelled by genre."""
        names = [label_of(label) for label in self.labels]
        weights = {label_of(genre): as_numbers("target", weight, np.float64) for genre, weight in target.items()}
        unknown = [genre for genre in weights if genre not in names]
        if unknown:
            raise OptionError(f"target has an unknown genre {unknown[0]!r}; {checks.suggestion(unknown[0], names)}")
        return np.stack(np.broadcast_arrays(*(weights.get(name, 0.0) for name in names)), axis=-1)


def _is_numbered(table: object) -> bool:
    """Whether a pandas Series or DataFrame has only its default labels, and so is read by position."""
    return type(table.keys()).__name__ == "RangeIndex"  # type: ignore[attr-defined]


def build_catalogue(
    size: int,
    features: object,
    genres: object,
    names: np.ndarray | None = None,
    threads: int | None = None,
    separator: str | None = None,
) -> Catalogue:
    """Check and convert `size` items' features and genres. `names` are the rows' names in errors."""
    if features is None:
        units = np.empty((size, 0), np.float32)
        known = np.empty(size, bool)
    else:
        units, known = unit_vectors(as_features(features, size), names, threads)
    if genres is None:
        return Catalogue(units, known, NO_BITS, ())
    bits, labels = genre_bits(genres, size, separator)
    return Catalogue(units, known, bits, labels)


def unit_vectors(
    features: np.ndarray, names: np.ndarray | Sequence[str] | None = None, threads: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The vectors at unit length, and whether each is not zero."""
    units, known, bad = to_units(features, threads)
    if bad >= 0:
        raise DataError(f"the features of item {bad if names is None else names[bad]} hold NaN or infinity")
    return units, known


def genre_bits(genres: object, size: int, separator: str | None = None) -> tuple[np.ndarray, Sequence[object]]:
    """The bits and their labels, from a table of booleans or from one cell of labels per item."""
    if hasattr(genres, "toarray"):
        genres = as_numbers("genres", genres, widest=limits.LABELS)
    if isinstance(genres, str | Mapping) or not hasattr(genres, "__len__"):
        raise DataError("genres must be a table of booleans, or one collection of labels per item")
    if getattr(genres, "ndim", 1) == 0 or len(genres) != size:
        raise DataError(f"genres must have {size} rows, one per item")
    if getattr(genres, "ndim", 1) > 1 and _is_table_of_flags(genres):
        return _bits_of_flags(genres, size)
    cells = list(get_cells(cast(Sequence[object], genres)))
    if (flags := _stack_flags(cells)) is not None:
        return _bits_of_flags(flags, size)
    rows, codes, labels = label_pairs(read_labels(cells, separator, genres=True))
    return pairs_to_bits(rows, codes, size, len(labels)), labels


def label_pairs(cells: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each item and label of it, the item's row and the label's number; and the labels, sorted."""
    labels = sorted(set(chain.from_iterable(cells)))
    number = {label: at for at, label in enumerate(labels)}
    codes = np.array([number[label] for label in chain.from_iterable(cells)], np.int64)
    rows = np.repeat(np.arange(len(cells)), [len(cell) for cell in cells])
    return rows, codes, labels


def pairs_to_bits(rows: np.ndarray, codes: np.ndarray, size: int, labels: int) -> np.ndarray:
    bits = np.zeros((size, _words(labels)), np.int64)
    np.bitwise_or.at(bits, (rows, codes // WORD), np.left_shift(1, codes.astype(np.int64) % WORD))
    return bits


def _is_table_of_flags(genres: object) -> bool:
    table = np.asarray(genres)
    is_text = table.dtype.kind in "US" or (table.dtype == object and any(type(x) is str for x in table.flat))
    return not is_text


def _stack_flags(cells: Sequence[object]) -> np.ndarray | None:
    """Rows of flags as a matrix; None if the cells hold labels, such as names or genre ids."""
    first = cells[0] if cells else None
    if not isinstance(first, list | tuple | np.ndarray) or len(first) == 0 or isinstance(first[0], str):
        return None
    try:
        table = np.array(cells)
    except ValueError:  # rows of different lengths
        return None
    if table.ndim == 2 and table.dtype == object and all(value in (0, 1, None) for value in table.flat):
        return table  # flags, of which `_bits_of_flags` rejects the missing ones
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        return None
    is_binary = ((table == 0) | (table == 1) | np.isnan(table)).all()
    if is_binary and table.shape[1] == 1 and table.dtype != bool and table.min() < table.max():
        raise DataError(
            "genres has one 0 or 1 per item, which could be a flag or a label; pass flags as booleans, labels as text"
        )
    has_weights = table.dtype.kind == "f" and (table % 1 > 0).any()
    has_counts = (np.count_nonzero(table == 0, axis=1) > 1).any()  # a set of labels has no repeated 0
    return table if is_binary or has_weights or has_counts else None


def _bits_of_flags(genres: object, size: int) -> tuple[np.ndarray, Sequence[object]]:
    table = np.asarray(genres)
    if table.dtype != bool:
        table = as_numbers("genres", table)
    if table.ndim != 2 or (table.dtype != bool and not ((table == 0) | (table == 1)).all()):
        raise DataError("genres, given as a table, must be items x genres and hold only 0 and 1; pass labels as text")
    labels = list(genres.columns) if hasattr(genres, "columns") else range(table.shape[1])
    words = _words(len(labels))
    padded = np.zeros((size, WORD * words), bool)  # so that it packs as one row, which is far quicker
    padded[:, : len(labels)] = table
    return np.packbits(padded, bitorder="little").view(np.int64).reshape(size, words), labels


def _words(labels: int) -> int:
    checks.within("the number of genres", labels, limits.LABELS)
    return max(1, -(-labels // WORD))
