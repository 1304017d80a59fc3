"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.columns import plain

SAMPLE_ROWS = 100
ROWS_OF_A_TABLE = 3  # so many full rows, straight above a line, show that the line is in a table's body

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
RECBOLE_TYPE = re.compile(r":(token|float)(?P<list>_seq)?$")

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: tuple[str, ...]
    first_row: int  # the number of rows above the data
    known_names: int = 0
    list_places: frozenset[int] = frozenset()  # the columns whose cells are lists, split on spaces
    notes: tuple[str, ...] = ()


def no_header(source_name: str, first_row: Sequence[str]) -> DataError:
    return DataError(
        f"{source_name} has no header line: it starts with {checks.examples(first_row)}. Add a line that names the "
        "columns or, where the call takes columns, give each one's position from 0, as in columns={'item_id': 0}"
    )


def is_filled(row: Sequence[str]) -> bool:
    return any(cell.strip() for cell in row)


def count_known(row: Sequence[str], known: set[str]) -> int:
    return len({plain(_column_name(cell, known)) for cell in row} & known)


def positions(width: int) -> tuple[str, ...]:
    return tuple(str(place) for place in range(width))


def find_header(source_name: str, rows: Rows, known: set[str], by_position: bool) -> Header:
    """`known` holds the plain names of the wanted columns. At least one of the rows must be filled."""
    named = _named_header(rows, known)
    if by_position:
        return _positional_header(rows, named)
    if named is not None:
        return named
    first = _first_filled(rows)
    if _has_number(rows[first]) or _is_like_next(rows, first):
        raise no_header(source_name, rows[first])
    return _header_at(rows, first, known)


def _named_header(rows: Rows, known: set[str]) -> Header | None:
    """The first row that names the most known columns. A title may stand above it."""
    counts = [count_known(row, known) for row in rows]
    most = max(counts)
    if most == 0:
        return None
    best = [number for number, count in enumerate(counts) if count == most]
    # A title may hold a column's name too, but is seldom as wide as the table.
    widest = max(best, key=lambda number: _filled_cells(rows[number]))
    number = widest if _filled_cells(rows[best[0]]) == 1 and not _has_number(rows[widest]) else best[0]
    if most == 1 and _is_in_body(rows, number):
        return None
    return _header_at(rows, number, known)


def _is_in_body(rows: Rows, number: int) -> bool:
    """Whether the row is data, of which a cell happens to be a column's name."""
    width = _filled_cells(rows[number])
    above = rows[max(number - ROWS_OF_A_TABLE, 0) : number]
    full = [row for row in above if _filled_cells(row) >= width]
    if width > 1 and full and (_has_number(rows[number]) or _is_like_next(rows, number)):
        return True
    return len(full) == ROWS_OF_A_TABLE


def _header_at(rows: Rows, number: int, known: set[str]) -> Header:
    cells = [cell.strip() for cell in rows[number]]
    types = [RECBOLE_TYPE.search(cell) for cell in cells]
    titles = sum(is_filled(row) for row in rows[:number])
    return Header(
        names=tuple(_column_name(cell, known) for cell in cells),
        first_row=number + 1,
        known_names=count_known(cells, known),
        list_places=frozenset(place for place, match in enumerate(types) if match and match["list"]),
        notes=(f"skipped {checks.counted(titles, 'line')} above the header",) if titles else (),
    )


def _positional_header(rows: Rows, named: Header | None) -> Header:
    if named is not None and _is_plainly_header(rows, named):
        note = f"skipped the header ({checks.examples(named.names)}), as columns are given by position"
        return named._replace(names=positions(len(named.names)), notes=(*named.notes, note))
    first = _first_filled(rows)
    notes: tuple[str, ...] = ()
    if _is_above_numbers(rows, first):
        notes = (f"read the first line ({checks.examples(rows[first])}) as data, as columns are given by position",)
    return Header(positions(len(rows[first])), first, notes=notes)


def _is_plainly_header(rows: Rows, header: Header) -> bool:
    number = header.first_row - 1
    if _has_number(rows[number]) or any(_has_number(row) and len(row) > 1 for row in rows[:number]):
        return False
    return header.known_names >= min(2, len(header.names)) or _is_above_numbers(rows, number)


def _column_name(cell: str, known: set[str]) -> str:
    """Without RecBole's type, as in user_id:token, unless the caller asked for the column with it."""
    name = cell.strip()
    return name if plain(name) in known else RECBOLE_TYPE.sub("", name)


def _first_filled(rows: Rows) -> int:
    return next(number for number, row in enumerate(rows) if is_filled(row))


def _filled_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_number(row: Sequence[str]) -> bool:
    return any(NUMBER.fullmatch(cell.strip()) for cell in row)


def _is_above_numbers(rows: Rows, number: int) -> bool:
    below = [row for row in rows[number + 1 :] if is_filled(row)]
    return bool(below) and not _has_number(rows[number]) and all(map(_has_number, below))


def _is_like_next(rows: Rows, number: int) -> bool:
    """Whether the row and the next both start with a code, such as N1 and N2."""
    pair = rows[number : number + 2]
    return len(pair) == 2 and all(row and re.fullmatch(r"\S*\d\S*", row[0].strip()) for row in pair)
