"""External ids in the results that callers see."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from divsvc.storage.session import Parameters, Session

if TYPE_CHECKING:
    import pandas as pd

KEY_COLUMNS = ("user_key", "item_key")


def columns_in_use(session: Session, columns: Iterable[str]) -> list[str]:
    """The columns, without `user_key` and `item_key` where those ids aren't text."""
    users, items = session.rows("SELECT EXISTS (FROM users), (SELECT item_key NOTNULL FROM items LIMIT 1)")[0]
    is_in_use = {"user_key": users, "item_key": items}
    return [name for name in columns if is_in_use.get(name, True)]


def get_column_expressions(session: Session, columns: Iterable[str]) -> dict[str, str]:
    """The SQL expression for each of the columns in use. A text id column is read from its key column."""
    names = columns_in_use(session, columns)
    keys_by_id_column = {_id_column(key): key for key in KEY_COLUMNS if key in names}
    return {name: keys_by_id_column.get(name, name) for name in names}


def build_select_list(session: Session, columns: Iterable[str]) -> str:
    """The select list of a result for the caller, in which `user_id` and `item_id` are external ids."""
    return ", ".join(f"{source} AS {name}" for name, source in get_column_expressions(session, columns).items())


def replace_internal_ids(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Overwrite `user_id` and `item_id` with `user_key` and `item_key`, where the frame has those columns."""
    return frame.assign(**{_id_column(key): frame[key] for key in KEY_COLUMNS if key in frame})


def with_own_ids(session: Session, query: str, parameters: Parameters = None) -> str:
    """A user's query for whole rows, with `user_key` and `item_key` as last columns where those ids are text.

    A key column in a view such as `ratings` itself would make `item_key` ambiguous in a join with `items`.
    """
    keys = columns_in_use(session, KEY_COLUMNS)
    if not keys or not _selects_whole_rows(session, query):
        return query
    query = query.strip().removesuffix(";")
    types = {name: kind for name, kind, *_ in session.rows(f"DESCRIBE {query}\n", parameters)}
    missing = [key for key in keys if key not in types and types.get(_id_column(key)) == "VARCHAR"]
    key_columns = ", ".join(f"{_id_column(key)} AS {key}" for key in missing)
    return f"SELECT *, {key_columns} FROM ({query}\n)" if missing else query


def _id_column(key: str) -> str:
    return key.replace("_key", "_id")


def _selects_whole_rows(session: Session, query: str) -> bool:
    """Whether it is `SELECT *`, or starts with FROM, and reads none of an analyst's own tables."""
    parsed = session.value("SELECT json_serialize_sql(?::VARCHAR)::VARCHAR", [query])
    statements = json.loads(parsed).get("statements", [])
    selected = statements[0]["node"].get("select_list", []) if statements else []
    is_bare_star = len(selected) == 1 and selected[0]["class"] == "STAR" and not selected[0].get("exclude_list")
    return is_bare_star and '"analyst"' not in parsed.lower()
