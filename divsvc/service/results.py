"""What calls return, and how it shows itself in a notebook or at a prompt."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from divsvc.errors import printable
from divsvc.storage.database import Database
from divsvc.storage.versions import Version

if TYPE_CHECKING:
    import pandas as pd

NOTEBOOK_ROWS = 60


class Result:
    """What a call did or found.

    Attributes:
        headline: One sentence.
        notes: What else the caller should know.
    """

    headline = ""
    notes: Sequence[str] = ()

    def sections(self) -> "dict[str, pd.DataFrame]":
        """The tables that it shows, by title."""
        return {}

    def to_pandas(self) -> "pd.DataFrame":
        """Its main table."""
        import pandas as pd

        return next(iter(self.sections().values()), pd.DataFrame())

    def __repr__(self) -> str:
        tables = [f"{title}\n{frame.to_string(index=False)}" for title, frame in self._for_people().items()]
        return printable("\n\n".join([self.headline, *tables, *self.notes]).strip(), keep="\n")

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(self.headline)}</b></p>"]
        for title, frame in self._for_people().items():
            parts.append(f"<p>{escape(title)}</p>{frame.to_html(index=False, max_rows=NOTEBOOK_ROWS)}")
        parts += [f"<p><i>{escape(note)}</i></p>" for note in self.notes]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _for_people(self) -> "dict[str, pd.DataFrame]":
        """The sections as text, without empty tables or columns, and with nothing in the place of a missing value."""
        filled = {title: frame.dropna(axis="columns", how="all") for title, frame in self.sections().items()}
        return {
            title: frame.astype(object).where(frame.notna(), None).map(cell_text)
            for title, frame in filled.items()
            if len(frame)
        }


class Stored[Record: Version](Result):
    """A run, pool, feature set, split or tuning. It can be passed wherever its name can.

    Attributes:
        id: Its number in the database.
        name: Its name.
        version: Which version of that name it is, from 1.
    """

    def __init__(self, database: Database, record: Record) -> None:
        self._database = database
        self.record = record
        self.id = record.id
        self.name = record.name
        self.version = record.version

    @property
    def database(self) -> Database:
        return self._database


def cell_text(value: object) -> str:
    """A table's cell as a person reads it."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.1f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    if hasattr(value, "microsecond"):
        value = value.replace(microsecond=0)  # type: ignore[attr-defined]
    return printable(str(value))
