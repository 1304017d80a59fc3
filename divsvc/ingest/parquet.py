"""One or many Parquet files as one table, with every column that any of them has."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from divsvc.errors import DataError
from divsvc.ingest.arrays import common_type
from divsvc.ingest.files import File
from divsvc.ingest.folders import Part, partition_types
from divsvc.ingest.typed import ROWS, Typed, TypedSource, keep_if_nested

# Nanoseconds, Arrow's default for Spark's INT96 timestamps, overflow outside the years 1677 to 2262.
TIME_UNIT = "us"


class ParquetFiles(TypedSource):
    """Datasets, one after the other, whose columns differ from `schema` at most in their unit of time."""

    def __init__(self, name: str, schema: pa.Schema, datasets: Sequence[pyarrow.dataset.Dataset]) -> None:
        super().__init__(name, schema.names)
        self._schema = schema
        self._datasets = datasets

    def read(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        fields = [self._schema.field(index) for index in places]
        names = [field.name for field in fields]
        for dataset in self._datasets:
            for batch in dataset.to_batches(columns=names, batch_size=ROWS, batch_readahead=2, fragment_readahead=1):
                yield [column.cast(field.type, safe=False) for column, field in zip(batch.columns, fields, strict=True)]

    def get_nested_type(self, index: int) -> pa.DataType | None:
        return keep_if_nested(self._schema.field(index).type)


def open_file(file: File) -> TypedSource:
    if not file.is_packed:
        return open_parts(file.path, [Part(file, {})])
    try:
        table = pyarrow.parquet.read_table(pa.BufferReader(file.content()), coerce_int96_timestamp_unit=TIME_UNIT)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{file} can't be read as Parquet: {error}") from None
    return Typed(str(file), table)


def open_parts(path: Path, parts: list[Part]) -> ParquetFiles:
    schemas = {str(part.file.path): _read_schema(part.file.path) for part in parts}
    types = _column_types(list(schemas.values()))
    partitions = {name: types.get(name, kind) for name, kind in partition_types(parts).items()}
    partitioning = pyarrow.dataset.partitioning(pa.schema(partitions), flavor="hive") if partitions else None
    try:
        # A dataset refuses to truncate nanoseconds, so the files that have them are read in their own unit.
        datasets = [
            pyarrow.dataset.dataset(
                list(files),
                schema=pa.schema(types | partitions | nanosecond_types),
                format=pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit=TIME_UNIT),
                partitioning=partitioning,
                partition_base_dir=str(path),
            )
            for nanosecond_types, files in groupby(schemas, lambda file: _find_nanosecond_types(schemas[file]))
        ]
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} can't be read as Parquet: {error}") from None
    return ParquetFiles(str(path), pa.schema(types | partitions), datasets)


def _read_schema(path: Path) -> pa.Schema:
    def read() -> pa.Schema:
        with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit=TIME_UNIT) as file:
            return file.schema_arrow

    try:
        schema = read()
        if any((field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.") for field in schema):
            _register_pandas_types()
            schema = read()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} can't be read as Parquet: {error}") from None
    if len(set(schema.names)) < len(schema.names):
        raise DataError(f"{path} has two columns of the same name; rename or drop one")
    return schema


def _find_nanosecond_types(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in schema if pa.types.is_timestamp(field.type) and field.type.unit == "ns"}


def _register_pandas_types() -> None:
    """Arrow reads periods as bare integers until pandas has converted one."""
    import pandas as pd

    pa.array(pd.array([], dtype="period[D]"))


def _column_types(schemas: list[pa.Schema]) -> dict[str, pa.DataType]:
    """A column whose types clash, such as integers in one file and text in another, is read as text."""
    found: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        coarser = {name: pa.timestamp(TIME_UNIT, kind.tz) for name, kind in _find_nanosecond_types(schema).items()}
        for field in schema:
            found.setdefault(field.name, []).append(coarser.get(field.name, field.type))
    types = {name: common_type(kinds) for name, kinds in found.items()}
    return {name: pa.string() if kind is None else kind for name, kind in types.items()}
