"""Options that several commands share, and the small syntaxes of their values."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal, overload

from typer import Argument, Option

import divsvc
from divsvc.errors import OptionError
from divsvc.methods.registry import METHODS

if TYPE_CHECKING:
    from divsvc.service.api import Service


Db = Annotated[str | None, Option(help="The database. [default: $DIVSVC_DB, or db/divsvc.duckdb]")]
Format = Annotated[
    Literal["table", "csv", "exact-csv", "json"],
    Option(help="csv is safe to open in a spreadsheet; exact-csv and json change no text."),
]
Run = Annotated[str, Argument(help="A run's name, for its published version, or NAME:VERSION.")]
Version = Annotated[int | None, Option(help="The run's version.")]
User = Annotated[str | None, Option(help="One user's id.")]
Users = Annotated[
    str | None, Option(help="Only these users: ids with commas between, or a file with a column user_id.")
]
Pool = Annotated[str, Option(help="The pool: NAME or NAME:VERSION.")]
Features = Annotated[str, Option(help="The feature set: NAME or NAME:VERSION.")]
K = Annotated[int, Option("--k", "-k", help="The length of a list.")]
Diversity = Annotated[float | None, Option(help="From 0 (score order) to 1. [default: the method's own]")]
Method = Annotated[str, Option(help=f"One of {', '.join(METHODS)}.")]
Methods = Annotated[str | None, Option(help="Methods, with commas between, or 'all'.")]

Update = Annotated[bool, Option("--update", help="Replace the stored data with this newer edition of it.")]
Replace = Annotated[bool, Option("--replace", help="Publish even if users lose their list.")]
Tolerance = Annotated[float, Option(help="The share of users who may lose their list without --replace.")]
OnUnknown = Annotated[Literal["error", "drop"], Option(help="What to do with unknown items and missing ids.")]
MinRating = Annotated[float | None, Option(help="Count only held-out ratings of at least this as hits.")]


def existing(db: str | None) -> "Service":
    return divsvc.open(db, create=False)


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]


def method_list(text: str | None) -> list[str] | Literal["all"] | None:
    return "all" if text == "all" else listed(text)


def number[Number: (int, float)](name: str, text: str, kind: Callable[[str], Number]) -> Number:
    try:
        return kind(text)
    except ValueError:
        raise OptionError(f"{name} takes {'whole ' if kind is int else ''}numbers, not {text!r}") from None


@overload
def mapping(name: str, text: str | None) -> dict[str, str | None] | None: ...
@overload
def mapping[Number: (int, float)](
    name: str, text: str | None, kind: Callable[[str], Number]
) -> dict[str, Number] | None: ...
def mapping[Number: (int, float)](name: str, text: str | None, kind: Callable[[str], Number] | None = None) -> object:
    """From NAME=VALUE pairs with commas between. Each value is a number of that `kind`, or else text or None."""
    if text is None:
        return None
    values: dict[str, object] = {}
    for pair in listed(text) or ():
        key, _, written = pair.rpartition("=")
        if not key:
            raise OptionError(f"{name} takes NAME=VALUE pairs with commas between, not {text!r}")
        value = (written or None) if kind is None else number(name, written, kind)
        if values.setdefault(key, value) != value:
            raise OptionError(f"{name} names {key} twice")
    return values
