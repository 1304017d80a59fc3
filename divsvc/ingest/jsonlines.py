"""JSON Lines, or a JSON array of objects, as an Arrow table."""

import json
import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from divsvc.errors import DataError
from divsvc.ingest.arrays import column_to_arrow, stack_tables
from divsvc.ingest.files import File

SUFFIXES = (".jsonl", ".ndjson", ".json")
BLOCK = 8 * 2**20
OBJECT_ON_A_LINE = re.compile(r"\s*\{.*\}[ \t]*\n")
SPACE = re.compile(r"\s*")


def read_json(file: File) -> pa.Table:
    """The whole file, since a key may first appear on its last line."""
    encoding = file.encoding()
    tables = []
    size = 0
    first_line = 1
    with file.text(encoding) as text:
        while block := text.read(BLOCK) + text.readline(BLOCK):
            if size == 0 and not OBJECT_ON_A_LINE.match(block):
                # An array, or objects that are spread over lines, can't be cut at a line's end.
                return _read_by_python(file, file.content().decode(encoding), first_line)
            size += len(block)
            file.check_size(size)
            table = _read_by_arrow(block)
            tables.append(_read_by_python(file, block, first_line) if table is None else table)
            first_line += block.count("\n")
    return stack_tables(tables)


def _read_by_arrow(block: str) -> pa.Table | None:
    """None if the block is faulty, or has values that Arrow can't keep as they are written."""
    data = pa.py_buffer(block.encode())
    read = pyarrow.json.ReadOptions(block_size=len(data) + 1, use_threads=False)
    try:
        table = pyarrow.json.read_json(data, read)
        schema = pa.schema([field.with_type(_without_times(field.type)) for field in table.schema])
        if schema != table.schema:
            table = pyarrow.json.read_json(data, read, pyarrow.json.ParseOptions(explicit_schema=schema))
    except pa.ArrowException:
        return None
    return None if any(map(_may_be_rounded, table.columns)) else table


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text that looks like a date for a time, though it may be an id or a title."""
    if pa.types.is_timestamp(kind):
        return pa.string()
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    return kind


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads an integer that is past 64 bits as a float."""
    if not pa.types.is_floating(column.type):
        return False
    return bool(pc.any(pc.and_(pc.greater_equal(column, 2.0**63), pc.is_finite(column))).as_py())


def _read_by_python(file: File, block: str, first_line: int) -> pa.Table:
    decoder = json.JSONDecoder()
    records: list[dict[str, object]] = []
    offset = _after_space(block, 0)
    while offset < len(block):
        try:
            value, end = decoder.raw_decode(block, offset)
        except (ValueError, RecursionError) as error:
            line = first_line + block.count("\n", 0, offset)
            if isinstance(error, json.JSONDecodeError) and block[offset] == "[":
                line = first_line + error.lineno - 1
            raise DataError(f"{file}, line {line}: not valid JSON ({getattr(error, 'msg', error)})") from None
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(record, dict) for record in values):
            line = first_line + block.count("\n", 0, offset)
            raise DataError(f'{file}, line {line}: each row must be an object, such as {{"item_id": 1}}')
        records += values
        offset = _after_space(block, end)
    names = dict.fromkeys(name for record in records for name in record)
    try:
        return pa.table({name: column_to_arrow([record.get(name) for record in records]) for name in names})
    except UnicodeError as error:
        raise DataError(f"{file} has an escape that is no character ({error})") from None


def _after_space(block: str, offset: int) -> int:
    space = SPACE.match(block, offset)
    return space.end() if space else offset
