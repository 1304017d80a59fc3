"""The sheet of a workbook that holds the table, as text cells, like the CSV file that it could be saved as."""

import io
from collections.abc import Iterator, Sequence
from datetime import date, time

import pyarrow as pa

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest import headers
from divsvc.ingest.delimited import pick, split_lists
from divsvc.ingest.files import File

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits


class Sheet:
    separator = "\t"  # the cells are text, and a comma in a number is not known to be for decimals

    def __init__(self, file: File, known: set[str], by_position: bool) -> None:
        self.name = str(file)
        sheets = _read_sheets(file)
        title = _choose_sheet(file, sheets, known)
        self._rows = sheets[title]
        self._header = headers.find_header(self.name, self._rows[: headers.SAMPLE_ROWS], known, by_position)
        self.header = list(self._header.names)
        others = checks.examples(other for other in sheets if other != title)
        self.notes = [f"read the sheet {title!r}" + (f", and not {others}" if others else ""), *self._header.notes]

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        rows = self._rows[self._header.first_row :]
        columns = [pa.array([row[place] for row in rows], pa.string()) for place in places]
        yield split_lists(columns, places, self._header.list_places)

    def where(self, rows: Sequence[int], places: Sequence[int]) -> list[str]:
        first = self._header.first_row
        numbered = enumerate(self._rows[first:], start=first + 1)
        filled = (number for number, row in numbered if any(row[place].strip() for place in places))
        return [f"row {number}" for number in pick(filled, rows)]


def _read_sheets(file: File) -> dict[str, list[list[str]]]:
    """The visible sheets that hold anything, each from its cell A1."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    has_merges = file.suffix != ".ods"  # calamine can't read those of an .ods
    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.content()))
        for entry in workbook.sheets_metadata:
            if entry.typ != SheetTypeEnum.WorkSheet or entry.visible != SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=has_merges)
            rows = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
            merges = sheet.merged_cell_ranges if has_merges else None
            for (top, left), (bottom, _) in merges or []:
                _fill_down(rows[top : bottom + 1], left)
            if any(map(headers.is_filled, rows[: headers.SAMPLE_ROWS])):
                sheets[entry.name] = rows
    except CalamineError as error:
        raise DataError(f"{file} can't be read as a workbook ({error}); save it again, with no password") from None
    if not sheets:
        raise DataError(f"{file} is empty")
    return sheets


def _fill_down(rows: list[list[str]], place: int) -> None:
    """A cell that is merged over rows has its value in the first, and means it for all."""
    for row in rows[1:]:
        if place < len(row) and headers.is_filled(row):
            row[place] = rows[0][place]


def _choose_sheet(file: File, sheets: dict[str, list[list[str]]], known: set[str]) -> str:
    """The one whose header names the most known columns."""
    counts = {
        title: max(headers.count_known(row, known) for row in rows[: headers.SAMPLE_ROWS])
        for title, rows in sheets.items()
    }
    best = [title for title, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        raise DataError(
            f"{file} has several sheets that could be the table: {checks.examples(best)}. Save one as a file of its "
            f"own, or pass pandas.read_excel(path, sheet_name={best[0]!r}, engine='calamine')"
        )
    return best[0]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and abs(value) >= EXACT_BELOW:
        return f"{value:.16E}"  # a number still, but no id: its last digits may be lost
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value)
