"""Having DuckDB write a run's lists to a file."""

from pathlib import Path
from typing import Literal

from divsvc.storage.lists import LIST_COLUMNS, get_list_columns
from divsvc.storage.own_ids import get_column_expressions
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session, literal
from divsvc.values.json_ids import MAX_SAFE_INTEGER

FileFormat = Literal["csv", "exact-csv", "parquet", "jsonl"]

FORMULA_STARTS = "=+-@\t\r"  # a spreadsheet runs a cell that starts so, unless an apostrophe comes first
COPY_OPTIONS = {
    "csv": "FORMAT csv, HEADER",
    "exact-csv": "FORMAT csv, HEADER",
    "parquet": "FORMAT parquet",
    "jsonl": "FORMAT json",
}
_TEXT_COLUMNS = ("name", "user_key", "list_key", "item_key", "title", "genres")


def write_lists(session: Session, run: RunRecord, path: Path, file_format: str) -> None:
    sources = get_column_expressions(session, get_list_columns(run, LIST_COLUMNS))
    expressions = {source: source for source in sources.values()}
    if file_format in ("csv", "exact-csv"):
        expressions["genres"] = "array_to_string(genres, '|')"
    if file_format == "csv":
        expressions |= {name: _guarded(expressions[name]) for name in _TEXT_COLUMNS if name in expressions}

    def build_columns(*names: str) -> str:
        return ", ".join(f"{expressions.get(name, name)} AS {name}" for name in names)

    if run.keyed_by is None:
        owners = f"SELECT {build_columns('user_id', 'user_key')} FROM users"
    else:
        owners = f"SELECT key_id AS user_id, {build_columns('list_key')} FROM list_keys"
    # The text is made once for each item and user, and not once for each row.
    query = f"""
        SELECT {", ".join(f"{source} AS {name}" for name, source in sources.items())}
        FROM {run.rows("results")}
        JOIN (SELECT {build_columns("item_id", "item_key", "title", "genres")} FROM items) USING (item_id)
        LEFT JOIN ({owners}) USING (user_id)
        CROSS JOIN (SELECT {build_columns("name", "version")} FROM runs WHERE run_id = $run)
        ORDER BY user_id, rank
    """
    if file_format == "jsonl" and (names := _find_unsafe_id_columns(session, run)):
        query = f"SELECT * REPLACE ({', '.join(f'{name}::VARCHAR AS {name}' for name in names)}) FROM ({query})"
    options = f"{COPY_OPTIONS[file_format]}, USE_TMP_FILE false"
    session.run(f"COPY ({query}) TO {literal(path)} ({options})", {"run": run.id})


def _find_unsafe_id_columns(session: Session, run: RunRecord) -> list[str]:
    """The columns of which a JSON number would round some id: any of the catalogue's, or of the run's users."""
    tables = {"item_id": "items", "user_id": run.rows("run_lists")}
    return [
        name
        for name, table in tables.items()
        if session.value(f"SELECT max(abs({name})) > {MAX_SAFE_INTEGER} FROM {table}")
    ]


def _guarded(text: str) -> str:
    is_formula = f"contains({literal(FORMULA_STARTS)}, left({text}, 1)) AND {text} <> ''"
    return f"CASE WHEN {is_formula} THEN '''' || {text} ELSE {text} END"
