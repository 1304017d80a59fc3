"""Sources whose columns have types: Arrow tables, Parquet datasets, pandas frames and dicts of columns."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from divsvc.errors import DataError, OptionError
from divsvc.ingest.arrays import CONVERSION_ERRORS, column_to_arrow, is_list_type, ordinary

if TYPE_CHECKING:
    import pandas as pd

ROWS = 500_000
IN_MEMORY = "the table"  # what messages call a table that has no path
_LIST_DTYPES = ("list", "large_list", "fixed_size_list", "array")  # how their names start in pandas and Polars


class TypedSource(ABC):
    separator = None

    def __init__(self, name: str, header: Sequence[str]) -> None:
        self.name = name
        self.header = list(header)
        self.notes: list[str] = []

    @abstractmethod
    def read(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """As `batches`, in whatever types the columns have."""

    @abstractmethod
    def get_nested_type(self, index: int) -> pa.DataType | None:
        """The column's type if it holds lists or structs. That of a list's entries is exact only for structs."""

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        try:
            for columns in self.read(places):
                yield [ordinary(column) for column in columns]
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self.name} can't be read: {error}") from None

    def where(self, rows: Sequence[int], places: Sequence[int]) -> list[str]:
        return [f"row {row + 1}" for row in rows]


class Typed(TypedSource):
    """An Arrow table."""

    def __init__(self, name: str, data: pa.Table) -> None:
        super().__init__(name, data.schema.names)
        self.data = data

    def read(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        for batch in self.data.select(places).to_batches(ROWS):
            yield batch.columns

    def get_nested_type(self, index: int) -> pa.DataType | None:
        return keep_if_nested(self.data.schema.field(index).type)


class Frame(TypedSource):
    """Columns in memory. Each is converted when it is first read, so that an unused one can hold anything."""

    def __init__(self, header: Sequence[str], columns: Sequence[object]) -> None:
        super().__init__(IN_MEMORY, header)
        self._columns = columns
        self._converted: dict[int, pa.Array | pa.ChunkedArray] = {}

    def table(self, places: Sequence[int]) -> pa.Table:
        return pa.table([self._column(place) for place in places], names=[self.header[place] for place in places])

    def read(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        for batch in self.table(places).to_batches(ROWS):
            yield batch.columns

    def get_nested_type(self, index: int) -> pa.DataType | None:
        """Judged from the column's dtype or its first value, so that only structs need to be converted."""
        column = self._columns[index]
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return keep_if_nested(column.type)
        dtype = str(getattr(column, "dtype", "object")).lower()
        value = _find_first_value(column) if dtype == "object" else None
        is_list = isinstance(value, list | tuple | np.ndarray) or dtype.startswith(_LIST_DTYPES)
        entry = value[0] if isinstance(value, list | tuple | np.ndarray) else None
        has_structs = dtype.startswith(("struct", *_LIST_DTYPES)) and "struct" in dtype
        if has_structs or _is_record(value) or isinstance(entry, dict | tuple):
            with suppress(DataError):  # reported if the column is read
                return keep_if_nested(self._column(index).type)
            return None
        return pa.list_(pa.null()) if is_list or getattr(column, "ndim", 1) == 2 else None

    def _column(self, place: int) -> pa.Array | pa.ChunkedArray:
        if place not in self._converted:
            try:
                self._converted[place] = column_to_arrow(self._columns[place])
            except CONVERSION_ERRORS as error:
                raise DataError(f"the table's column {self.header[place]!r} can't be read: {error}") from None
        return self._converted[place]


def _find_first_value(column: object) -> object:
    """The first value of a column of objects that is not missing and not an empty list."""
    for value in cast(Iterable[object], column):
        if isinstance(value, list | tuple | np.ndarray):
            if getattr(value, "ndim", 1) and len(value):
                return value
        elif isinstance(value, str | int | Mapping):
            return value
    return None


def _is_record(value: object) -> bool:
    """A dict, a named tuple or a Spark row."""
    return isinstance(value, Mapping) or hasattr(value, "_asdict") or hasattr(value, "asDict")


def keep_if_nested(data_type: pa.DataType) -> pa.DataType | None:
    return data_type if is_list_type(data_type) or pa.types.is_struct(data_type) else None


def in_memory(given: object) -> Typed | Frame:
    """From pandas, Polars, Arrow, a DuckDB relation or a dict of columns."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(given, pandas.DataFrame):
        return _from_pandas(given)
    polars = sys.modules.get("polars")
    if polars and isinstance(given, polars.DataFrame):
        return Frame(given.columns, given.get_columns())
    if isinstance(given, Mapping):
        return _from_mapping(given)
    if not hasattr(given, "__arrow_c_stream__"):
        raise OptionError(f"a table must be a path, or a pandas, Polars or Arrow table, not {type(given).__name__}")
    try:
        return Typed(IN_MEMORY, pa.table(given))
    except CONVERSION_ERRORS as error:
        raise DataError(f"the table can't be read: {error}") from None


def _from_pandas(frame: "pd.DataFrame") -> Frame:
    """An index that has a name counts as a column."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    header = [str(name) for name in frame.columns]
    repeated = [name for name in header if header.count(name) > 1]
    if repeated:
        raise DataError(f"the table has more than one column named {repeated[0]!r}; rename or drop one")
    return Frame(header, [column for _, column in frame.items()])


def _from_mapping(given: Mapping[object, object]) -> Frame:
    columns = {}
    for name, values in given.items():
        column = list(values) if isinstance(values, Iterator) else values
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Sized):
            raise DataError(f"the table's column {name!r} must be a list of values, not {type(values).__name__}")
        columns[str(name)] = column
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
        raise DataError(f"the table's columns differ in length: {lengths}")
    return Frame(list(columns), list(columns.values()))
