"""Removing users from the settings and answers that are stored as JSON."""

import re
from collections.abc import Container, Mapping

from divsvc.values.ids import as_list, read_text

REDACTED_QUERY = "-- removed, because it named a forgotten user"

# A quoted string, as SQL or `repr` writes it, or an integer.
_LITERAL = re.compile(r"""'((?:[^']|'')*)'|"([^"]*)"|(?<![\w.])(-?\d+)(?![\w]|\.\d)""")


def remove_users(value: object, external_ids: Container[str | None]) -> object:
    """A copy of a JSON value without the rules, rows, notes and query that name one of the users."""
    if isinstance(value, list):
        return [remove_users(element, external_ids) for element in value]
    if not isinstance(value, Mapping):
        return value
    if "exclude" in value and "user" in value:
        named = as_list(value["user"])
        others = [user for user in named if read_text(user) not in external_ids]
        if len(others) < len(named):
            return {**value, "user": others} if others else {"exclude": []}
    if isinstance(value.get("user_id"), list):  # a table of exclusions or of shown items, kept as its columns
        kept = [row for row, user in enumerate(value["user_id"]) if read_text(user) not in external_ids]
        return {name: [cells[row] for row in kept] for name, cells in value.items()} if kept else []
    cleaned = {key: remove_users(inner, external_ids) for key, inner in value.items()}
    if isinstance(value.get("query"), str) and _has_literal(value["query"], external_ids):
        cleaned["query"] = REDACTED_QUERY
    if isinstance(value.get("notes"), list):
        cleaned["notes"] = [
            note for note in value["notes"] if not _has_literal(note.partition("unknown user")[2], external_ids)
        ]
    return cleaned


def _has_literal(text: str, external_ids: Container[str | None]) -> bool:
    literals = (single.replace("''", "'") or double or number for single, double, number in _LITERAL.findall(text))
    return any(literal in external_ids for literal in literals)
