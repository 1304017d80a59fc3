"""Tables of a team's own ids, read whole and with no database. An index then says what each id means."""

from itertools import product

import pyarrow as pa

from divsvc.errors import OptionError
from divsvc.ingest.cells import TextIds
from divsvc.ingest.columns import ITEM, USER, Column, Kind
from divsvc.ingest.reader import TableReader

ID_COLUMNS = ("user_id", "item_id")
RANK = Column("rank", "number", needed=False)
LIST_COLUMNS = {"score", "pool_rank", "title", "genres"}  # of a list that divsvc gave; none of them is a user
PREFERENCE_COLUMNS = (USER, Column("genre", "text"), Column("share", "number"))


def read_with_own_ids(reader: TableReader) -> pa.Table:
    """Ids stay integers only where the table's own types say so. In a text file they are text, as written."""
    choices: list[Kind] = ["id", "key"] if reader.source.separator is None else ["key"]
    for kinds in product(choices, choices):
        for name, kind in zip(ID_COLUMNS, kinds, strict=True):
            reader.set_kind(name, kind)
        try:
            return reader.read()
        except TextIds:
            continue
    raise AssertionError("text ids were refused as text")


def read_ids(source: object, column: Column) -> list[str]:
    """One column of a table, as text."""
    reader = TableReader(source, [column._replace(kind="key")])
    return reader.read()[column.name].to_pylist()


def read_exclusions(source: object) -> pa.Table:
    """item_id, and user_id if the exclusions are personal."""
    return _read_items(TableReader(source, (USER._replace(needed=False), ITEM)))


def read_shown(source: object) -> pa.Table:
    """item_id, and perhaps user_id and rank."""
    return _read_items(TableReader(source, (USER._replace(needed=False), ITEM, RANK)))


def _read_items(reader: TableReader) -> pa.Table:
    if "user_id" not in reader and set(reader.others()) - LIST_COLUMNS:
        raise OptionError(
            f"{reader.name} has no user column that divsvc knows, but has {list(reader.others())}. "
            "Call the user column user_id or, if these items are everyone's, give the items alone"
        )
    return read_with_own_ids(reader)
