"""Rewriting the quotes of delimited text in standard form, so that a parser can't join rows by mistake.

A parser takes any quote at the start of a cell as opening a quoted cell, and reads on to the next quote, however
many rows away. So each row whose quotes are not plainly standard is read here, and written again.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

LONGEST_CELL = 2**20

STANDARD_TEXT = r'(?:[^"]++|"")*+'
BACKSLASHED_TEXT = r'(?:[^"\\]++|\\.)*+'
REMEDY = 'write a quote inside a cell twice, and put that cell in quotes, as in "a 55"" screen"'


class QuoteError(Exception):
    """A row that can't be read with confidence. `offset` is where it starts in the block."""

    def __init__(self, offset: int, problem: str) -> None:
        self.offset = offset
        self.problem = problem


class Row(NamedTuple):
    cells: list[str]
    end: int  # the offset of its line end


class Rewritten(NamedTuple):
    text: str
    rest: str  # the end of the block, which needs more text after it before it can be read


class Quotes:
    """How one file uses quotes.

    Args:
        separator: The character between cells.
        width: The number of columns.
        may_be_raw: Whether the file may have been written with no thought of quoting, as tab-separated files are.
        is_raw: Says whether it was. It may read the whole file, so it is called only when the answer matters.
    """

    def __init__(self, separator: str, width: int, may_be_raw: bool, is_raw: Callable[[], bool]) -> None:
        self.separator = separator
        self.width = width
        self.may_be_raw = may_be_raw
        self.is_raw = is_raw
        mark = re.escape(separator)
        padding = "" if separator == " " else " *"
        cell_end = rf"(?=[{mark}\n]|\Z)"
        self._standard_cell = re.compile(rf'{padding}"({STANDARD_TEXT})"{padding}{cell_end}')
        self._backslashed_cell = re.compile(rf'{padding}"({BACKSLASHED_TEXT})"{padding}{cell_end}', re.DOTALL)
        self._bare_cell = re.compile(rf"[^{mark}\n]*")
        self._plain_row = self._plain_row_pattern(possessive="")
        self._plain_rows = re.compile(rf"(?:{self._plain_row_pattern(possessive='+')}\n)*+")

    def _plain_row_pattern(self, possessive: str) -> str:
        """Matches a row that a standard parser is sure to read right. Python needs possessive repeats for speed."""
        mark = re.escape(self.separator)
        many = "*" + possessive
        padding = "" if self.separator == " " else f" {many}"
        bare = rf'{padding}(?:[^" {mark}\n][^{mark}\n]{many})?'
        if self.may_be_raw:
            return rf"{bare}(?:{mark}{bare}){many}"
        on_one_line = rf'"[^"\\\n]{many}(?:(?:""|\\[^"\n])[^"\\\n]{many}){many}"'
        forms = [on_one_line]
        if self.width > 1 and self.separator in ",;":
            # Lines of prose: every separator has a space after it, which it would not have between cells.
            forms.append(rf'"[^"\\{mark}]{many}(?:(?:""|{mark} )[^"\\{mark}]{many}){many}"')
        cell = f"(?:{'|'.join([*forms, bare])})"
        return rf"{cell}(?:{mark}{cell}){many}"

    def rewrite(self, block: str, is_last: bool) -> Rewritten:
        """The block in standard form, with the same lines. It must start at the start of a row."""
        if '"' not in block or _matches(block, rf"\A(?:{self._plain_row}\n)*{self._plain_row}\z"):
            return Rewritten(block, "")
        stop = len(block) if is_last else len(block) - LONGEST_CELL
        pieces = []
        offset = 0
        while offset < stop:
            plain_rows = self._plain_rows.match(block, offset)
            if plain_rows and plain_rows.end() > offset:
                pieces.append(plain_rows.group())
                offset = plain_rows.end()
                continue
            row = self._read_row(block, offset)
            pieces.append(self.separator.join(map(_quoted, row.cells)) + "\n")
            offset = row.end + 1
        return Rewritten("".join(pieces), block[offset:])

    def has_stray_quote(self, block: str) -> bool:
        """Whether a line has a cell that no program that quotes its cells would write.

        Only lines with a separator for every column count, as the others may lie inside a quoted cell.
        """
        if '"' not in block:
            return False
        for line in block.split("\n"):
            if '"' in line and line.count(self.separator) == self.width - 1:
                cells = [cell.strip() for cell in line.split(self.separator)]
                # The first cell may be the end of a cell of many lines.
                if any(_is_stray(cell, is_first=place == 0) for place, cell in enumerate(cells)):
                    return True
        return False

    def _read_row(self, block: str, start: int) -> Row:
        """The first reading that gives a cell for each column: standard, with backslashes, or as typed."""
        standard = self._split(block, start, self._standard_cell)
        readings = [standard]
        if standard is None or len(standard.cells) != self.width:
            readings.append(self._split(block, start, self._backslashed_cell))
        fitting = next((row for row in readings if row and len(row.cells) == self.width), None)
        if fitting and not self._joins_rows(block[start : fitting.end]):
            return fitting
        line = block[start : _line_end(block, start)]
        typed = line.split(self.separator)
        if self.may_be_raw and len(typed) == self.width:
            return Row(self._cells_as_typed(typed), start + len(line))
        if fitting:
            raise QuoteError(start, f"a quote opens here and takes in the rows below it as one cell; {REMEDY}")
        if standard is None:
            raise QuoteError(start, f"a quote is not closed properly; {REMEDY}")
        return standard  # it has too few or too many cells, which the parser reports

    def _cells_as_typed(self, cells: list[str]) -> list[str]:
        """Of a line with a stray quote. Another cell of it may still be quoted properly."""
        matches = [self._standard_cell.fullmatch(cell) for cell in cells]
        return [self._unquoted(match) if match else cell for cell, match in zip(cells, matches, strict=True)]

    def _split(self, block: str, start: int, quoted_cell: re.Pattern[str]) -> Row | None:
        """None if a quote is left open."""
        cells = []
        offset = start
        while True:
            if match := quoted_cell.match(block, offset):
                cells.append(self._unquoted(match))
            else:
                match = self._bare_cell.match(block, offset)
                assert match is not None
                cell = match.group()
                if cell.lstrip(" ").startswith('"') and (cell.count('"') % 2 or '\\"' in cell):
                    return None
                cells.append(cell)
            offset = match.end()
            if not block.startswith(self.separator, offset):
                return Row(cells, offset)
            offset += 1

    def _unquoted(self, match: re.Match[str]) -> str:
        text = match.group(1)
        if match.re is self._backslashed_cell:
            return re.sub(r'\\(["\\])', r"\1", text)
        needs_quotes = '"' in text or "\n" in text or self.separator in text
        if self.may_be_raw and text and not needs_quotes and self.is_raw():
            return match.group()
        return text.replace('""', '"')

    def _joins_rows(self, row_text: str) -> bool:
        """Whether what reads as one row of many lines is rather many rows, between two stray quotes."""
        if "\n" not in row_text:
            return False
        first, *others = (line.split(self.separator) for line in row_text.split("\n") if line.strip())
        rows = sum(self._is_row_like(cells, first) for cells in others)
        # A first line that lacks cells is what a cell of many lines leaves, so it takes more to doubt it.
        fewest = 1 if len(first) >= self.width else 2
        return rows >= fewest and 2 * rows >= len(others)

    def _is_row_like(self, cells: list[str], model: list[str]) -> bool:
        """Whether a line's cells look like a row of the table. `model` is a line that is known to start one."""
        if len(cells) < self.width:
            return False
        if self.separator == "\t":
            return True  # prose holds commas, but hardly tabs
        if _is_code(model[0]):
            return _is_code(cells[0]) and _is_spaced(cells[:2]) == _is_spaced(model[:2])
        is_padded = all(cell.startswith(" ") for cell in model[1:])
        return len(cells) == self.width and (is_padded or not _is_spaced(cells))


def _matches(block: str, pattern: str) -> bool:
    """By Arrow's engine, which is several times as fast as Python's and lets other threads run."""
    return bool(pc.match_substring_regex(pa.scalar(block.encode(), pa.large_binary()), pattern).as_py())


def _line_end(block: str, start: int) -> int:
    end = block.find("\n", start)
    return len(block) if end < 0 else end


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _is_stray(cell: str, is_first: bool) -> bool:
    inner = cell.removeprefix('"').removesuffix('"')
    if '\\"' in cell or '"' not in cell:
        return False
    if not cell.startswith('"') and not is_first:
        return True
    return '"' in inner.replace('""', "") and not cell.endswith('""')


def _is_code(cell: str) -> bool:
    """Whether it looks like an id or a number: one word, with a digit."""
    return re.fullmatch(r'[^\s"]*\d[^\s"]*', cell.strip(' "')) is not None


def _is_spaced(cells: list[str]) -> bool:
    """Whether a space follows a separator, as in prose."""
    return any(cell.startswith(" ") for cell in cells[1:])
