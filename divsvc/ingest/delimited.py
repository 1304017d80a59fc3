"""Delimited text as batches of text cells. Nothing is given a type here, so nothing is misread."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest import headers
from divsvc.ingest.files import File
from divsvc.ingest.layouts import TREC_QRELS, WHITESPACE, Layout, find_layout
from divsvc.ingest.quotes import QuoteError, Quotes
from divsvc.threads import ahead

BLOCK = 2 * 2**20
LONGEST_LINE = 2**20
UNIT = "\x1f"  # stands in for `::`, as parsers take one character
FILLER = ' ",;\t|'  # a line of nothing else is an empty row


class Delimited:
    """A text file of rows.

    Args:
        file: The file.
        known: The plain names that mark a line as the header.
        layout: Its layout, if that need not be found.
        by_position: Whether to name the columns "0", "1", ..., and expect no header line.
    """

    def __init__(self, file: File, known: set[str], layout: Layout | None = None, by_position: bool = False) -> None:
        self.name = str(file)
        self.file = file
        self.encoding = file.encoding()
        self.layout = layout or find_layout(self.name, self.first_lines(), known, by_position)
        self.header = list(self.layout.header)
        self.notes = list(self.layout.notes)
        self.separator = UNIT if self.layout.separator == "::" else self.layout.separator
        may_be_raw = self.separator == "\t" and not self.layout.quotes_all
        self._quotes = Quotes(self.separator, len(self.header), may_be_raw, cache(self._has_stray_quote))
        if self.layout is TREC_QRELS:
            self._require_qrels()

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        return ahead(partial(self._parse, places), self._standard_blocks())

    def where(self, rows: Sequence[int], places: Sequence[int]) -> list[str]:
        return [f"line {line}" for line in pick(self.filled_lines(places), rows)]

    def filled_lines(self, places: Sequence[int]) -> Iterator[int]:
        """The line of each row that has a value at one of the places."""
        for line, cells in self._numbered_rows():
            if len(cells) == len(self.header) and any(cells[place].strip() for place in places):
                yield line

    def first_lines(self) -> list[str]:
        with self.file.text(self.encoding) as text:
            return [text.readline(LONGEST_LINE) for _ in range(headers.SAMPLE_ROWS)]

    def _require_qrels(self) -> None:
        """The first lines of ratings that are sorted by item look like qrels too, if the first item is 0."""
        for (iterations,) in self.batches([1]):
            if not set(pc.unique(iterations).to_pylist()) <= {"0", "Q0", "q0", ""}:
                raise headers.no_header(self.name, self.first_lines()[0].split())

    def _parse(self, places: Sequence[int], block: str) -> list[pa.Array]:
        names = headers.positions(len(self.header))
        wanted = [names[place] for place in places]
        has_quotes = self.layout.quoted and '"' in block
        data = block.encode()
        read = pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False)
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char='"' if has_quotes else False,
            newlines_in_values=has_quotes,
            invalid_row_handler=lambda row: "error" if row.text.strip(FILLER) else "skip",
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted, check_utf8=False
        )
        try:
            table = pyarrow.csv.read_csv(pa.py_buffer(data), read, parse, convert)
        except pa.ArrowInvalid as error:
            self._refuse_ragged_row()
            raise DataError(f"{self.name}: {error}") from None
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return split_lists(columns, places, self.layout.list_places)

    def _blocks(self) -> Iterator[str]:
        """The text below the header, in whole lines, with a single character between cells."""
        with self.file.text(self.encoding) as text:
            header_line = ""
            for _ in range(self.layout.first_line):
                header_line = text.readline(LONGEST_LINE)
            size = 0
            while block := text.read(BLOCK):
                block += text.readline(LONGEST_LINE)
                if not block.endswith("\n") and text.read(1):
                    raise DataError(f"{self.name} has a line of over {LONGEST_LINE:,} characters")
                if "\0" in block:
                    raise DataError(f"{self.name} holds NUL bytes, and so is damaged or not text; save it as UTF-8")
                size += len(block)
                self.file.check_size(size)
                if len(self.header) > 1 and header_line.strip(FILLER + "\n"):
                    block = _without_line(block, header_line)
                if self.separator == UNIT:
                    yield self._with_units(block)
                elif self.separator == WHITESPACE:
                    yield _with_single_spaces(block)
                else:
                    yield block

    def _standard_blocks(self) -> Iterator[str]:
        """The same in whole rows, with standard quoting."""
        if not self.layout.quoted:
            yield from self._blocks()
            return
        blocks = self._blocks()
        following = next(blocks, "")
        rest = ""
        done = 0
        while following:
            block = rest + following
            following = next(blocks, "")
            try:
                rewritten = self._quotes.rewrite(block, is_last=not following)
            except QuoteError as error:
                raise DataError(f"{self.name}, line {self._line_at(done + error.offset)}: {error.problem}") from None
            rest = rewritten.rest
            done += len(block) - len(rest)
            if rewritten.text:
                yield rewritten.text

    def _line_at(self, offset: int) -> int:
        """The line of a character of `_blocks`."""
        line = self.layout.first_line + 1
        for block in self._blocks():
            line += block.count("\n", 0, offset)
            offset -= len(block)
            if offset <= 0:
                break
        return line

    def _has_stray_quote(self) -> bool:
        return any(map(self._quotes.has_stray_quote, self._blocks()))

    def _with_units(self, block: str) -> str:
        if self.layout.free_text is None:
            return block.replace("::", UNIT)
        cells = ["(.*)" if place == self.layout.free_text else "(.*?)" for place in range(len(self.header))]
        return re.sub(f"^{'::'.join(cells)}$", lambda line: UNIT.join(line.groups()), block, flags=re.MULTILINE)

    def _numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number of its first line. This is slow, and only for errors."""
        csv.field_size_limit(max(csv.field_size_limit(), 16 * LONGEST_LINE))
        lines = (line for block in self._standard_blocks() for line in re.findall(r".*\n|.+", block))
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.layout.quoted else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.separator, quoting=quoting)
        lines_read = 0
        for cells in reader:
            yield self.layout.first_line + lines_read + 1, cells
            lines_read = reader.line_num

    def _refuse_ragged_row(self) -> None:
        width = len(self.header)
        for line, cells in self._numbered_rows():
            if len(cells) != width and "".join(cells).strip(FILLER):
                problem = f"{checks.counted(len(cells), 'cell')} where there should be {width}"
                if len(cells) > width and self.separator == ",":
                    problem += "; a comma inside a cell needs quotes"
                raise DataError(f"{self.name}, line {line}: {problem}")


def pick[T](values: Iterator[T], rows: Sequence[int]) -> list[T]:
    """The values at those rows, in the rows' order."""
    found = {row: value for row, value in enumerate(islice(values, max(rows) + 1)) if row in rows}
    return [found[row] for row in rows]


def split_lists(columns: list[pa.Array], places: Sequence[int], list_places: frozenset[int]) -> list[pa.Array]:
    """The columns, with those at `list_places` split on spaces."""
    return [_words(cells) if place in list_places else cells for cells, place in zip(columns, places, strict=True)]


def _words(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(trimmed, ""), None, trimmed))


def _without_line(block: str, line: str) -> str:
    """Files that were joined end to end repeat their header. It becomes an empty line, to keep line numbers."""
    if line not in block:
        return block
    return re.sub(f"^\ufeff?{re.escape(line)}", "\n", block, flags=re.MULTILINE)


def _with_single_spaces(block: str) -> str:
    block = block.replace("\t", " ")
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
