"""The files of a table that was written as a folder of parts, and the columns that its subfolders' names hold."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from divsvc.errors import DataError
from divsvc.ingest.files import File, is_hidden

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


class Part(NamedTuple):
    file: File
    partition: dict[str, str | None]  # from folders such as user=7


class LoggedFormat(NamedTuple):
    """A format whose folder keeps replaced and deleted rows. Only its log says which rows are current."""

    name: str
    marker: str  # a pattern for what its folder holds
    reader: str


LOGGED_FORMATS = (
    LoggedFormat("a Delta", "_delta_log", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    LoggedFormat("an Iceberg", "metadata/*.metadata.json*", "PyIceberg's table.scan().to_arrow()"),
    LoggedFormat("a Hudi", ".hoodie", "spark.read.format('hudi').load(path).toArrow()"),
)


def find_parts(folder: Path) -> list[Part]:
    """The files at any depth, less hidden and empty ones."""
    entries = [entry for entry in sorted(folder.rglob("*")) if not is_hidden(entry.relative_to(folder))]
    resolved = folder.resolve()
    for root in (resolved, *resolved.parents, *(entry for entry in entries if entry.is_dir())):
        _refuse_logged_table(root)
    files = [File(entry) for entry in entries if entry.is_file()]
    parts = [Part(file, _partition(file.path.relative_to(folder))) for file in files if file.head(1)]
    if not parts:
        raise DataError(f"{folder} holds no Parquet, CSV or JSON files with anything in them")
    return parts


def _refuse_logged_table(root: Path) -> None:
    for table_format in LOGGED_FORMATS:
        if any(root.glob(table_format.marker)):
            raise DataError(
                f"{root} is {table_format.name} table, whose files still hold deleted and replaced rows. Read it "
                f"with its own library, as in {table_format.reader}, and pass the result; or export it as plain Parquet"
            )


def _partition(relative: Path) -> dict[str, str | None]:
    pairs = [name.split("=", 1) for name in relative.parent.parts if "=" in name]
    return {unquote(name): None if value == HIVE_NULL else unquote(value) for name, value in pairs}


def partition_types(parts: list[Part]) -> dict[str, pa.DataType]:
    """Integers where every value is a plain one, and text otherwise, so that 007 stays 007."""
    types = {}
    for name in dict.fromkeys(name for part in parts for name in part.partition):
        values = [part.partition.get(name) for part in parts]
        are_integers = all(value is None or PLAIN_INTEGER.fullmatch(value) for value in values)
        types[name] = pa.int64() if are_integers else pa.string()
    return types
