"""Working out from a text file's first lines how it is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from divsvc.errors import DataError
from divsvc.ingest import headers

WHITESPACE = " "  # any run of spaces and tabs
SEPARATORS = ("\t", "::", ";", "|", ",")  # the less likely one is inside a cell, the earlier
TITLE_LINES = 10  # how far down the header of a folder's later part is looked for


class Layout(NamedTuple):
    """By default, that of a file with no header line and no quoting."""

    separator: str
    header: tuple[str, ...]
    free_text: int | None = None  # the column that may itself hold `::`
    quoted: bool = False  # whether cells may be in quotes
    quotes_all: bool = False  # whether even the first cell is, which shows that the file's writer quotes
    first_line: int = 0  # the number of lines above the data
    list_places: frozenset[int] = frozenset()  # the columns whose cells are lists, split on spaces
    notes: tuple[str, ...] = ()


TREC_RUN = Layout(
    WHITESPACE,
    ("user_id", "", "item_id", "rank", "score", ""),
    notes=("read as a TREC run, with queries as users and documents as items",),
)
TREC_QRELS = Layout(
    WHITESPACE,
    ("user_id", "", "item_id", "relevance"),
    notes=("read as TREC qrels, with queries as users and documents as items",),
)
TREC_LINES = {
    TREC_RUN: re.compile(r"\S+\s+[Qq]0\s+\S+\s+\d+\s+\S+\s+\S+"),
    TREC_QRELS: re.compile(r"\S+\s+[Qq]?0\s+\S+\s+-?\d{1,2}"),
}


def find_layout(source_name: str, lines: Sequence[str], known: set[str], by_position: bool) -> Layout:
    """`known` holds the plain names that mark a line as the header."""
    filled = [line.strip() for line in lines if line.strip()]
    if not by_position and filled:
        for layout, pattern in TREC_LINES.items():
            if all(pattern.fullmatch(line) for line in filled):
                return layout
    readings = {separator: [_cells(line, separator) for line in lines] for separator in (*SEPARATORS, WHITESPACE)}
    separator = _separator_of_header(readings, known)
    if separator is None or by_position:
        separator = _separator_of_data(readings) or separator or ","
    rows = readings[separator]
    if not any(map(headers.is_filled, rows)):
        raise DataError(f"{source_name} is empty")
    header = headers.find_header(source_name, rows, known, by_position)
    top_line = next(line for line in lines[max(header.first_row - 1, 0) :] if line.strip())
    return Layout(
        separator,
        header.names,
        quoted=separator != "::",
        quotes_all=re.match(r'"[^"\t]*"(\t|$)', top_line) is not None,
        first_line=header.first_row,
        list_places=header.list_places,
        notes=header.notes,
    )


def starts_with_header(lines: Sequence[str], separator: str, names: set[str]) -> bool:
    """Whether one of the first lines names two of those plain names, or is one of them."""
    rows = (_cells(line, mark) for line in lines[:TITLE_LINES] for mark in {*SEPARATORS, separator})
    return any(row and headers.count_known(row, names) >= min(2, len(row)) for row in rows)


def _cells(line: str, separator: str) -> list[str]:
    line = line[: csv.field_size_limit()].rstrip("\n")
    if separator == "::":
        return line.split(separator)
    if separator == WHITESPACE:
        line = " ".join(line.split())
    is_open = line.count('"') % 2 == 1
    if separator == "\t" and is_open:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _separator_of_header(readings: dict[str, list[list[str]]], known: set[str]) -> str | None:
    """The separator with which a line names the most known columns, if any line names one."""

    def best_line(separator: str) -> tuple[int, int]:
        return max((headers.count_known(row, known), len(row)) for row in readings[separator])

    separator = max(SEPARATORS, key=best_line)
    known_names, width = best_line(separator)
    if known_names > 0:
        return separator if width > 1 else ","
    if best_line(WHITESPACE)[0] > 0 and _separator_of_data(readings) == WHITESPACE:
        return WHITESPACE
    return None


def _separator_of_data(readings: dict[str, list[list[str]]]) -> str | None:
    """The separator that splits the most lines into the same number of cells. None for a single column."""

    def share_alike(separator: str) -> float:
        widths = [len(row) for row in readings[separator] if headers.is_filled(row)]
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values()) / len(widths) if counts else 0.0

    def rank(separator: str) -> tuple[float, bool, bool]:
        rows = readings[separator]
        cuts_quotes = any(cell.count('"') % 2 for row in rows for cell in row)
        # In `1,Heat,Action|Crime` the bar is inside a cell, however regular it is.
        return share_alike(separator), not cuts_quotes, separator != "|"

    separator = max(SEPARATORS, key=rank)
    if share_alike(separator) >= 0.5:
        return separator
    return WHITESPACE if share_alike(WHITESPACE) == 1 else None
