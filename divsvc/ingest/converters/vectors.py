"""Columns of vectors: lists, tensors, Spark's vectors, lists saved as text, or a column for each dimension."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks, limits
from divsvc.ingest.arrays import ordinary
from divsvc.ingest.cells import BadCell, Converter, Origin, is_list, is_text, refuse, tidy, without_markers
from divsvc.ingest.columns import Column
from divsvc.ingest.converters.numbers import Numbers

LARGEST_VALUE = 3e38  # that float32 holds
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_DECIMAL_COMMAS = r"^(-?\d+(,\d+)?([eE][-+]?\d+)?[\s;|]+)+-?\d+(,\d+)?([eE][-+]?\d+)?$"  # as in 0,5 1,5
_VALUE = Column("value", "number")


class Vectors(Converter):
    def convert(self, cells: pa.Array) -> pa.Array:
        lists = _as_lists(cells)
        try:
            values = ordinary(lists.flatten())
            if pa.types.is_nested(values.type):
                raise BadCell(0, "is itself a list")
            numbers = Numbers(_VALUE, Origin())
            quickly = numbers.quick(values) if is_text(values) else None
            values = numbers.convert(values) if quickly is None else quickly
            refuse(pc.or_kleene(values.is_null(), pc.greater(pc.abs(values), LARGEST_VALUE)), "is not a finite number")
        except BadCell as bad:
            row = pc.list_parent_indices(lists)[bad.row].as_py()
            raise BadCell(row, f"has a value that {bad.problem}") from None
        offsets = np.concatenate([[0], sizes_of(lists).cumsum()]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, values.cast(pa.float32()), mask=lists.is_null())


def could_be_vectors(cells: pa.Array) -> bool:
    """Whether a column that is only guessed to hold vectors does. Text must be several numbers, as many in each."""
    try:
        sizes = sizes_of(Vectors(_VALUE, Origin()).convert(cells))
    except BadCell, pa.ArrowException:
        return is_list(cells) and pa.types.is_floating(cells.type.value_type)  # so that a NaN is reported
    distinct = np.unique(sizes[sizes > 0])
    return not is_text(cells) or (len(distinct) == 1 and distinct[0] > 1)


def from_dimensions(dimensions: list[np.ndarray]) -> pa.Array:
    """A vector for each row. A row that is NaN throughout has none."""
    matrix = np.column_stack(dimensions)
    is_empty = np.isnan(matrix).all(axis=1)
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), len(dimensions), mask=pa.array(is_empty))


def sizes_of(vectors: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(vectors).fill_null(0).to_numpy()


def finite_rows(matrix: np.ndarray) -> np.ndarray:
    """Which rows hold only numbers that a float32 can."""
    return (np.abs(matrix) < LARGEST_VALUE).all(axis=1)


def vector_column(matrix: np.ndarray) -> pa.Array:
    """A matrix as an Arrow column with a vector for each row."""
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return pa.LargeListArray.from_arrays(offsets, matrix.astype(np.float32, copy=False).ravel())


def _as_lists(cells: pa.Array) -> pa.Array:
    if isinstance(cells, pa.ExtensionArray):  # a tensor
        cells = cells.storage
    if is_text(cells):
        inside = tidy(pc.utf8_trim(without_markers(cells), "[](){} \n"))
        has_decimal_commas = pc.match_substring_regex(inside, _DECIMAL_COMMAS)
        if has_decimal_commas.true_count:
            inside = pc.if_else(has_decimal_commas, pc.replace_substring(inside, ",", "."), inside)
        return pc.split_pattern_regex(inside, r"[\s,;|]+")
    if pa.types.is_struct(cells.type) and set(cells.type.names) == _SPARK_FIELDS:
        return pa.array([vector and _dense(**vector) for vector in cells.to_pylist()], pa.list_(pa.float64()))
    if is_list(cells):
        return cells
    refuse(without_markers(cells).is_valid(), "is not a list of numbers")
    return pa.nulls(len(cells), pa.list_(pa.float32()))


def _dense(type: int, size: int | None, indices: list[int] | None, values: list[float]) -> list[float]:
    """One of Spark's vectors, which lists its indices if it is sparse."""
    if size is None or indices is None:
        return values
    checks.within("the number of embedding dimensions", size, limits.DIMENSIONS)
    value_at = dict(zip(indices, values, strict=False))
    return [value_at.get(index, 0.0) for index in range(size)]
