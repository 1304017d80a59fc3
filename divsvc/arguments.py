"""The types of the arguments that many public calls share."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal, Protocol
from uuid import UUID

type PathLike = str | os.PathLike[str]

# A team's own id for a user or an item. A float must be a whole number, and bytes are read as UTF-8.
type Id = int | str | bytes | float | UUID
type Ids = Id | Iterable[Id]

# What to do with an item that the catalogue lacks: raise, or leave it out and count it.
OnUnknown = Literal["error", "drop"]

Scorer = Literal["popularity", "bayes", "svd", "similar"]


class ArrowStream(Protocol):
    """A table that can hand over its rows as Arrow: pandas, Polars, PyArrow or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


# A file or folder, a table in memory, or a dict of columns.
type TableSource = PathLike | ArrowStream | Mapping[str, object]

# From divsvc's name for a column to the table's own: its name, its position from 0, or None for no such column.
type ColumnNames = Mapping[str, str | int | None]


class Stored(Protocol):
    """A run, pool, feature set, split or tuning, as a call returned it."""

    id: int
    name: str
    version: int


# A name, "name:3", an id, or the object that a call returned.
type Reference = str | int | Stored
