"""Writing a run's lists to a file, to standard output, or to another database."""

import shutil
import sys
import tempfile
from pathlib import Path

from divsvc import checks
from divsvc.arguments import PathLike
from divsvc.errors import OptionError, printable
from divsvc.external import require_driver
from divsvc.service.output_files import replacing
from divsvc.service.results import Result
from divsvc.storage import exports, runs
from divsvc.storage.database import Database
from divsvc.urls import is_url

STANDARD_OUTPUT = "-"
_OTHER_NAMES = {"json": "jsonl", "ndjson": "jsonl"}


class Exported(Result):
    """An export to a table in another database.

    Attributes:
        table: The table's name.
        lists: How many lists it now holds.
        rows: How many rows they have.
        sent: How many of the lists were new or changed, and so were sent.
        removed: How many users or keys had a list there, and now have none.
    """

    def __init__(self, headline: str, table: str, lists: int, rows: int, sent: int, removed: int) -> None:
        self.headline = headline
        self.table = table
        self.lists = lists
        self.rows = rows
        self.sent = sent
        self.removed = removed


def export(
    database: Database, run: object, path: PathLike, version: int | None, file_format: str | None, table: str | None
) -> Path | Exported:
    if not is_url(path):
        if table is not None:
            raise OptionError("table goes with a database's URL, such as postgresql://host/db, and not with a file")
        return _export_file(database, run, path, version, file_format)
    if file_format is not None:
        raise OptionError("format goes with a file, and not with a database's URL")
    if table is None:
        raise OptionError("an export to a URL goes to a PostgreSQL database, and needs the name of a table")
    require_driver()
    from divsvc.service.runs import table_export

    return table_export.export(database, run, path, version, table)  # type: ignore[arg-type]  # it checks the URL's type


def _export_file(database: Database, run: object, path: PathLike, version: int | None, file_format: str | None) -> Path:
    is_piped = str(path) == STANDARD_OUTPUT
    ending = "csv" if is_piped else Path(str(path).lower().removesuffix(".gz")).suffix.removeprefix(".")
    asked = file_format or ending
    file_format = checks.choice("format", _OTHER_NAMES.get(asked, asked), exports.COPY_OPTIONS)

    def write(target: Path) -> None:
        with database.read() as session:
            exports.write_lists(session, runs.find(session, run, version), target, file_format)

    if is_piped:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "lists"))
            _copy_to_standard_output(Path(folder, "lists"), is_text=file_format != "parquet")
    else:
        with replacing(database, path) as target:
            write(target)
    return Path(path).expanduser()


def _copy_to_standard_output(path: Path, is_text: bool) -> None:
    is_for_a_person = sys.stdout.isatty() or not hasattr(sys.stdout, "buffer")
    if is_for_a_person and not is_text:
        raise OptionError("Parquet is not text; give a file's path, or send the output down a pipe")
    with path.open("rb") as file:
        if is_for_a_person:
            sys.stdout.writelines(printable(line.decode(), keep="\n") for line in file)
        else:
            sys.stdout.flush()
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.flush()
