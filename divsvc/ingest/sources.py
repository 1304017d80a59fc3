"""Where a table can come from: a file, a folder of parts, or a frame in memory."""

import copy
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

import pyarrow as pa

from divsvc.arguments import ColumnNames
from divsvc.errors import DataError, OptionError
from divsvc.ingest import headers, jsonlines, workbooks
from divsvc.ingest.arrays import stack_tables
from divsvc.ingest.delimited import Delimited
from divsvc.ingest.files import File, existing, files_in
from divsvc.ingest.folders import Part, find_parts, partition_types
from divsvc.ingest.nested import unnest_items
from divsvc.ingest.textparts import TextParts
from divsvc.ingest.typed import Typed, TypedSource, in_memory
from divsvc.urls import is_url

Format = Literal["Parquet", "JSON", "a workbook", "delimited text"]

PARQUET_START = re.compile(rb"PAR1\x15")
JSON_START = re.compile(rb'\s*\{\s*"')


class Source(Protocol):
    """A table as raw Arrow columns under a header. It can be read any number of times."""

    name: str  # what messages call it
    header: list[str]
    notes: list[str]  # what the result of a load should say about how it was read

    @property
    def separator(self) -> str | None:
        """None for typed data. Otherwise the cells are text, or lists of text."""

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns at those places of the header, some rows at a time."""

    def where(self, rows: Sequence[int], places: Sequence[int]) -> list[str]:
        """Where rows stand, such as "line 7". Text sources don't count rows that are empty at all of `places`."""


def is_table(given: object) -> bool:
    return isinstance(given, str | os.PathLike | Mapping | File | TypedSource) or hasattr(given, "columns")


def reusable(given: object) -> str | os.PathLike[str] | TypedSource:
    """A path or a source that can be read twice, which an Arrow stream can't."""
    _refuse_url(given)
    if isinstance(given, str | os.PathLike | TypedSource):
        return given
    return in_memory(given)


def to_arrow(given: object) -> pa.Table:
    """From pandas, Polars, Arrow, a DuckDB relation or a dict of columns."""
    source = in_memory(given)
    if isinstance(source, Typed):
        return source.data
    return source.table(range(len(source.header)))


def open_source(
    given: object, known: set[str], by_position: bool = False, mapping: ColumnNames | None = None
) -> Source:
    """Open a path, a file in a zip or a table in memory.

    Args:
        given: The table.
        known: The plain names of the wanted columns, by which a header, a sheet or a list of items is recognised.
        by_position: Whether the caller gives columns by position. The header is then "0", "1", ..., and a file
            needs no header line.
        mapping: The caller's `columns`, checked.
    """
    source = _open(given, known, by_position)
    if not isinstance(source, TypedSource):
        return source
    if by_position:
        return _with_positions(source)
    return unnest_items(source, known, mapping or {})


def _refuse_url(given: object) -> None:
    """Without quoting it, as it may hold a password."""
    if is_url(given):
        raise OptionError(
            "a URL is not a table. Download a file first; for a PostgreSQL database, give a query too, or pass "
            "divsvc.external.read_query(url, query)"
        )


def _with_positions(source: TypedSource) -> TypedSource:
    """A frame whose columns are already named by numbers keeps them."""
    if all(name.isdigit() for name in source.header):
        return source
    renamed = copy.copy(source)
    renamed.header = list(headers.positions(len(source.header)))
    return renamed


def _open(given: object, known: set[str], by_position: bool) -> Source:
    _refuse_url(given)
    if isinstance(given, Delimited | TextParts | workbooks.Sheet | TypedSource):
        return given
    if isinstance(given, File):
        return _open_file(given, known, by_position)
    if not isinstance(given, str | os.PathLike):
        return in_memory(given)
    path = existing(given)
    if path.is_dir():
        return _open_folder(path, known, by_position)
    files = files_in(path) if path.suffix.lower() == ".zip" else [File(path)]
    if len(files) != 1:
        raise DataError(f"{path} holds {len(files)} files, and a table in a zip must be one; unpack it")
    return _open_file(files[0], known, by_position)


def _format_of(file: File) -> Format:
    if file.suffix in workbooks.SUFFIXES:
        return "a workbook"
    start = file.head(64)
    if file.suffix in (".parquet", ".pq") or PARQUET_START.match(start):
        return "Parquet"
    if file.suffix in jsonlines.SUFFIXES or JSON_START.match(start):
        return "JSON"
    return "delimited text"


def _open_file(file: File, known: set[str], by_position: bool) -> Source:
    match _format_of(file):
        case "Parquet":
            from divsvc.ingest import parquet  # pyarrow.dataset is slow to import

            return parquet.open_file(file)
        case "JSON":
            return _json_source(str(file), [Part(file, {})])
        case "a workbook":
            return workbooks.Sheet(file, known, by_position)
        case "delimited text":
            return Delimited(file, known, by_position=by_position)


def _open_folder(folder: Path, known: set[str], by_position: bool) -> Source:
    parts = find_parts(folder)
    examples = {_format_of(part.file): part.file for part in parts}
    if len(examples) > 1 or "a workbook" in examples:
        found = " and ".join(f"{name} ({file.path.relative_to(folder)})" for name, file in examples.items())
        raise DataError(f"{folder} holds {found}; name one file, or a folder of only Parquet, CSV or JSON parts")
    if "Parquet" in examples:
        from divsvc.ingest import parquet

        return parquet.open_parts(folder, parts)
    if "JSON" in examples:
        return _json_source(str(folder), parts)
    return TextParts(folder, parts, known, by_position)


def _json_source(name: str, parts: list[Part]) -> Typed:
    types = partition_types(parts)
    tables = []
    for part in parts:
        table = jsonlines.read_json(part.file)
        for column, value in part.partition.items():
            if column not in table.column_names:
                cell = pa.scalar(value, pa.string()).cast(types[column])
                table = table.append_column(column, pa.repeat(cell, len(table)))
        tables.append(table)
    stacked = stack_tables(tables)
    if stacked.num_columns == 0:
        raise DataError(f"{name} is empty")
    return Typed(name, stacked)
