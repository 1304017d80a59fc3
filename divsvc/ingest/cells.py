"""What the converters of a column's cells share: Arrow types, tidying, and saying which cell is bad."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.arrays import is_list_type
from divsvc.ingest.columns import Column, Kind
from divsvc.values.numbers import MISSING

TYPES: dict[Kind, pa.DataType] = {
    "integer": pa.int64(),
    "id": pa.int64(),
    "key": pa.string(),
    "text": pa.string(),
    "number": pa.float64(),
    "score": pa.float64(),
    "time": pa.timestamp("us"),
    "labels": pa.list_(pa.string()),
    "vector": pa.list_(pa.float32()),
}
NO_TEXT = pa.scalar(None, pa.string())


class BadCell(Exception):
    """A cell can't be converted. `row` counts within the batch, and `problem` follows the cell's value."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class TextIds(Exception):
    """A column whose kind of id was left open holds text."""


@dataclass(frozen=True)
class Origin:
    """What a converter may need to know of the table that its cells come from."""

    separator: str | None = None  # of a text file; None for typed data
    whole_column: Callable[[], Iterator[pa.Array]] = lambda: iter(())  # to settle what one batch leaves open
    is_guess: bool = False  # whether the column was taken under a name that may mean something else


class Converter:
    """Converts one column, batch after batch."""

    def __init__(self, column: Column, origin: Origin) -> None:
        self.column = column
        self.origin = origin

    def quick(self, cells: pa.Array) -> pa.Array | None:
        """What `convert` would give for a file's untidied text, or None where it needs a closer look."""
        return None

    def convert(self, cells: pa.Array) -> pa.Array:
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What the user should know of the cells so far, in words that follow the column's name."""
        return []


def refuse(bad: pa.Array, problem: str) -> None:
    """Raise for the first cell that is bad."""
    row = pc.index(pc.fill_null(bad, False), True).as_py()
    if row >= 0:
        raise BadCell(row, problem)


def tidy(cells: pa.Array) -> pa.Array:
    """Text without its padding, and empty text as nothing."""
    if not is_text(cells):
        return cells
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(trimmed, ""), NO_TEXT, trimmed)


def without_markers(cells: pa.Array) -> pa.Array:
    """With NaN, and text such as NULL, as nothing."""
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)
    if not is_text(cells):
        return cells
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), pa.array(list(MISSING))), NO_TEXT, trimmed)


def each_distinct(cells: pa.Array, read: Callable[..., object], kind: pa.DataType) -> pa.Array:
    """Apply a Python function to the cells that aren't null, once for each distinct value."""
    encoded = cells.dictionary_encode()
    return pa.array([read(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def unread(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Which cells held something and gave no value."""
    return pc.and_(cells.is_valid(), values.is_null())


def characters_of(cells: pa.Array) -> np.ndarray:
    """The bytes of all the text, end to end."""
    if len(cells) == 0 or cells.buffers()[2] is None:
        return np.empty(0, np.uint8)
    offsets = _offsets_of(cells)
    return np.frombuffer(cells.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """The integers, if every cell is just digits with no leading zero."""
    characters = characters_of(cells)
    if cells.null_count or len(characters) == 0 or characters.min() < ord("0") or characters.max() > ord("9"):
        return None
    try:
        values = cells.cast(pa.int64())
    except pa.ArrowInvalid:  # an empty cell, or too many digits
        return None
    offsets = _offsets_of(cells)
    starts_with_zero = characters.take(offsets[:-1] - offsets[0]) == ord("0")
    if starts_with_zero.any() and (np.diff(offsets)[starts_with_zero] > 1).any():
        return None
    return values


def _offsets_of(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(cells.buffers()[1], np.int32)[cells.offset : cells.offset + len(cells) + 1]


def is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type)


def is_list(cells: pa.Array) -> bool:
    return is_list_type(cells.type)
