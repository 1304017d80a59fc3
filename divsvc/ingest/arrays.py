"""Columns from Python, pandas and Arrow as Arrow arrays of ordinary types."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from numbers import Real
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.values.ids import LARGEST_EXACT_FLOAT

CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)
_NUMPY_ONLY_TYPES = (np.longdouble, np.complex64, np.complex128, np.clongdouble)
_POLARS_ONLY_TYPES = re.compile("Int128|Object")  # in a dtype's name, also inside a list or a struct

# Arrow converts a column whose values are all of one of these families. It would misread some mixtures of them.
FAMILIES: tuple[type | tuple[type, ...], ...] = (
    str,
    bytes,
    (bool, np.bool_),
    Real,
    datetime,
    date,
    (list, np.ndarray),
    dict,
)


def is_list_type(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def ordinary(cells: pa.Array) -> pa.Array:
    """Without dictionaries, views or extension types, and with one type for text."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return ordinary(cells.dictionary).take(cells.indices)
    if pa.types.is_run_end_encoded(kind):
        return ordinary(pc.run_end_decode(cells))
    if isinstance(kind, pa.BaseExtensionType):
        return _from_extension(cells)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return cells.cast(pa.string())
    if pa.types.is_binary_view(kind):
        return cells.cast(pa.binary())
    is_view = pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)
    if is_view or (is_list_type(kind) and not pa.types.is_primitive(kind.value_type)):
        ends = pc.list_value_length(cells).fill_null(0).to_numpy().cumsum()
        offsets = pa.array(np.concatenate([[0], ends]), pa.int32())
        return pa.ListArray.from_arrays(offsets, ordinary(cells.flatten()), mask=cells.is_null())
    return cells


def _from_extension(cells: pa.ExtensionArray) -> pa.Array:
    name = cells.type.extension_name
    if name in ("pandas.period", "pandas.interval"):
        return _as_text(cells.type.to_pandas_dtype().__from_arrow__(cells))
    if name == "arrow.uuid":
        return _as_text(cells.to_pylist())
    if name == "arrow.bool8":
        return cells.storage.cast(pa.bool_())
    if name == "arrow.variable_shape_tensor":
        return ordinary(pc.struct_field(cells.storage, "data"))
    return ordinary(cells.storage)


def column_to_arrow(values: object) -> pa.Array | pa.ChunkedArray:
    """From a list, or a numpy, pandas, Polars or Arrow column. Values of mixed types become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if getattr(getattr(values, "dtype", None), "type", None) in _NUMPY_ONLY_TYPES and getattr(values, "ndim", 1) == 1:
        return _as_text(np.asarray(values))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return _from_pandas(values)
    polars = sys.modules.get("polars")
    if polars and isinstance(values, polars.Series) and _POLARS_ONLY_TYPES.search(str(values.dtype)):
        return _from_objects(values.to_list())
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype != object:
        return pa.array(values)
    if getattr(values, "ndim", 1) == 2:
        return _from_objects(list(np.asarray(values)))
    return _from_objects(list(cast(Iterable[object], values)))


def _from_pandas(values: object) -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return _from_pandas(series.cat.categories).take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.SparseDtype):
        return _from_pandas(series.sparse.to_dense())
    if isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        return _as_text(series)
    if series.dtype != object:
        return pa.array(series)
    if pd.api.types.infer_dtype(series) == "string":
        return pa.array(series)
    return _from_objects(series.where(series.notna(), None).tolist())


def _from_objects(values: list[object]) -> pa.Array | pa.ChunkedArray:
    if _is_one_family(values) and not _holds_lists_of_tuples(values):
        try:
            return pa.array(values)
        except CONVERSION_ERRORS:
            pass  # the mixture lies deeper, or an integer is too large
    simple = [_simple(value) for value in values]
    attempts = [simple, [_with_text_inside(value) for value in simple]] if _is_one_family(simple) else []
    for attempt in attempts:
        try:
            return pa.array(attempt)
        except CONVERSION_ERRORS:
            continue
    return _as_text(simple)


def _is_one_family(values: list[object]) -> bool:
    types = set(map(type, values)) - {type(None)}
    families = {next((family for family in FAMILIES if issubclass(kind, family)), kind) for kind in types}
    # Any other single type, such as Decimal or UUID, is left to Arrow. Sets have no order, and tuples may have names.
    return len(families) <= 1 and not any(issubclass(kind, set | frozenset | tuple) for kind in types)


def _holds_lists_of_tuples(values: list[object]) -> bool:
    """Arrow would drop the names of Spark's rows. The values must be of one family."""
    for value in values:
        if isinstance(value, list) and value:
            return isinstance(value[0], tuple)
        if not isinstance(value, list | None):
            return False
    return False


def _simple(value: object) -> object:
    """Collections as lists and dicts, and missing values as None."""
    if hasattr(value, "asDict"):  # a Spark row
        return _simple(value.asDict())
    if hasattr(value, "_asdict"):  # a named tuple
        return _simple(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): _simple(inner) for key, inner in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_simple, value), key=str)
    if isinstance(value, list | tuple):
        return [_simple(inner) for inner in value]
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return _simple(value.tolist())
    return None if _is_missing(value) else value


def _is_missing(value: object) -> bool:
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _with_text_inside(value: object) -> object:
    if isinstance(value, list):
        return [_with_text_inside(inner) if isinstance(inner, dict) else _text(inner) for inner in value]
    if isinstance(value, dict):
        return {key: _text(inner) for key, inner in value.items()}
    return value


def _as_text(values: Iterable[object]) -> pa.Array:
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: object) -> str | None:
    if _is_missing(value):
        return None
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT_FLOAT:
        return str(int(value))
    return str(value)


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType | None:
    """A type that holds values of all those types, if there is one."""
    schemas = [pa.schema({"column": kind}) for kind in dict.fromkeys(kinds)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field("column").type
    except pa.ArrowException:
        return None


def stack_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """One below the other, with every column that any has. A column whose types clash becomes text."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        pieces = [table[name] if name in table.column_names else pa.nulls(len(table)) for table in tables]
        try:
            stacked = pa.concat_tables([pa.table({name: piece}) for piece in pieces], promote_options="permissive")
            columns[name] = stacked[name]
        except pa.ArrowException:
            columns[name] = _from_objects([value for piece in pieces for value in piece.to_pylist()])
    return pa.table(columns)
