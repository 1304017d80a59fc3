"""Printing results: tables for people, CSV and JSON for pipes. Users' text stays text in each."""

import csv
import json
import math
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TextIO

from divsvc.errors import printable
from divsvc.service.results import Result, cell_text
from divsvc.storage.exports import FORMULA_STARTS
from divsvc.values.json_ids import has_unsafe_integer

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

TABLE_ROWS = 200
PIPED_ROWS = 10_000  # fetched at a time
PIPED_WIDTH = 200
SPOOLED_BYTES = 2**26  # of JSON in memory; the rest waits in a temporary file

Row = Sequence[object]


def say(text: str, file: TextIO | None = None) -> None:
    print(printable(text, keep="\n"), file=file)


def summary(result: Result) -> None:
    """Print a result's words, without its tables."""
    for line in (result.headline, *result.notes):
        say(line)


def query(result: "duckdb.DuckDBPyConnection", format: str, hide: Sequence[str] = ()) -> None:
    """Print an open DuckDB result. In a table, those of the columns in `hide` that are redundant are left out."""

    def fetched() -> Iterator[Row]:
        while batch := result.fetchmany(TABLE_ROWS + 1 if format == "table" else PIPED_ROWS):
            yield from batch

    rows([name for name, *_ in result.description], fetched(), format, hide=hide)


def shown(result: Result, format: str = "table", data: "pd.DataFrame | None" = None) -> None:
    """Print a result. A pipe gets `data`, or else the result's main table, and the words go to standard error."""
    words = sys.stdout if format == "table" else sys.stderr
    say(result.headline, words)
    if format == "table":
        for title, section in result.sections().items():
            if len(section):
                frame(section.dropna(axis="columns", how="all"), format, title)
    else:
        frame(result.to_pandas() if data is None else data, format)
    for note in result.notes:
        say(note, words)


def frame(table: "pd.DataFrame", format: str, title: str = "") -> None:
    cells = table.astype(object).where(table.notna(), None)
    rows(list(table.columns), cells.itertuples(index=False), format, title)


def rows(columns: list[str], cells: Iterable[Row], format: str, title: str = "", hide: Sequence[str] = ()) -> None:
    if format == "table":
        _print_table(columns, list(islice(cells, TABLE_ROWS + 1)), title, hide)
    elif format == "json":
        _print_json(columns, cells)
    else:
        _print_csv(columns, cells, for_spreadsheets=format == "csv")


def _is_redundant(columns: list[str], cells: list[Row], index: int) -> bool:
    """Whether the column is empty, or is a key column that repeats the id column before it."""
    is_key = columns[index].endswith("_key")
    return all(row[index] is None or (is_key and row[index] == row[index - 1]) for row in cells)


def _print_table(columns: list[str], cells: list[Row], title: str, hide: Sequence[str]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    places = [at for at, name in enumerate(columns) if name not in hide or not _is_redundant(columns, cells, at)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at in places:
        is_numeric = all(isinstance(row[at], int | float | None) for row in cells)
        heading = Text(printable(columns[at]))
        table.add_column(heading, justify="right" if is_numeric else "left", overflow="fold", no_wrap=is_numeric)
    for row in cells[:TABLE_ROWS]:
        table.add_row(*(Text(cell_text(row[at])) for at in places))
    if title:
        say(f"\n{title}")
    Console(width=None if sys.stdout.isatty() else PIPED_WIDTH).print(table)
    if len(cells) > TABLE_ROWS:
        say(f"These are the first {TABLE_ROWS} rows; --format csv gives all.", sys.stderr)


def _print_json(columns: list[str], cells: Iterable[Row]) -> None:
    def json_cell(cell: object) -> object:
        value = _plain(cell)
        return None if isinstance(value, float) and not math.isfinite(value) else value  # JSON has no NaN

    # A column's integers are all numbers or all strings, so the rows are spooled until each has been seen.
    string_columns: set[str] = set()
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as lines:
        for row in cells:
            values = dict(zip(columns, map(json_cell, row), strict=True))
            string_columns.update(name for name, value in values.items() if has_unsafe_integer(value))
            lines.write(f"{json.dumps(values, default=str)}\n".encode())
        lines.seek(0)
        opening = "["
        for line in map(bytes.decode, lines):
            text = _quote_integers(line, string_columns) if string_columns else line.rstrip()
            sys.stdout.write(f"{opening}\n{text}")
            opening = ","
    print("[]" if opening == "[" else "\n]")


def _quote_integers(line: str, columns: set[str]) -> str:
    quoted = json.loads(line, parse_int=str)
    return json.dumps(json.loads(line) | {name: quoted[name] for name in columns})


def _print_csv(columns: list[str], cells: Iterable[Row], for_spreadsheets: bool) -> None:
    is_terminal = sys.stdout.isatty()

    def csv_cell(cell: object) -> object:
        value = _plain(cell)
        if isinstance(value, list):
            value = "|".join(map(str, value))
        if not isinstance(value, str):
            return value
        text = printable(value) if is_terminal else value
        return f"'{text}" if for_spreadsheets and text.startswith(tuple(FORMULA_STARTS)) else text

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(csv_cell, columns))
    writer.writerows(map(csv_cell, row) for row in cells)


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else value
