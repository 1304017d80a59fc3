"""Commands that load catalogues and ratings."""

from typing import Annotated, Literal, cast

from typer import Argument, Option

import divsvc
from divsvc.cli import output
from divsvc.cli.columns import Columns, column_names, joined_mapping
from divsvc.cli.options import Db, OnUnknown, Update, existing
from divsvc.errors import OptionError
from divsvc.values.attribute_types import ValueType

Table = Annotated[str, Argument(help="A CSV, Parquet, JSON Lines or Excel file, or a folder of parts.")]
Query = Annotated[str | None, Option(help="A SELECT to run on PostgreSQL, whose URL is then the source.")]
Types = Annotated[list[str] | None, Option(help="Some attributes' types, as in version=text,price=number.")]
Separators = Annotated[
    list[str] | None,
    Option("--separator", help="Between the labels in a cell: ',' for all columns, or genres=, for one; '' for none."),
]


def load(
    source: Annotated[str, Argument(help="A folder, a zip, or a release's name such as ml-latest-small.")],
    update: Update = False,
    preset: Annotated[Literal["default", "classic"] | None, Option(help="The default features' preset.")] = None,
    db: Db = None,
) -> None:
    """Load MovieLens; build the default features and a pool."""
    from divsvc.ingest.download import locate

    path = locate(source, refresh=update)  # first, so that a mistyped source creates no database
    output.shown(divsvc.open(db).load(path, update=update, preset=preset))


def load_items(
    source: Table,
    columns: Columns = None,
    components: Annotated[int | None, Option(help="Reduce the embeddings to this many by PCA.")] = None,
    separators: Separators = None,
    types: Types = None,
    update: Update = False,
    query: Query = None,
    db: Db = None,
) -> None:
    """Load your own catalogue."""
    from divsvc.ingest import files

    path = files.existing(source) if query is None else source
    names = column_names(columns)
    separator = _separator(separators or [])
    type_of = _types(types)
    service = divsvc.open(db)
    output.shown(
        service.load_items(
            path, query=query, columns=names, components=components, separator=separator, types=type_of, update=update
        )
    )


def upsert_items(
    source: Table,
    columns: Columns = None,
    separators: Separators = None,
    types: Types = None,
    on_empty: Annotated[Literal["clear", "keep"], Option(help="What an empty cell does to a stored value.")] = "keep",
    query: Query = None,
    db: Db = None,
) -> None:
    """Add items, or change some columns of known ones."""
    names = column_names(columns)
    separator = _separator(separators or [])
    output.shown(
        existing(db).upsert_items(
            source, query=query, columns=names, separator=separator, types=_types(types), on_empty=on_empty
        )
    )


def load_ratings(
    source: Table,
    columns: Columns = None,
    update: Update = False,
    on_unknown: OnUnknown = "error",
    query: Query = None,
    db: Db = None,
) -> None:
    """Load your own ratings or interactions."""
    output.shown(
        existing(db).load_ratings(
            source, query=query, columns=column_names(columns), update=update, on_unknown=on_unknown
        )
    )


def append_ratings(
    source: Table,
    aggregate: Annotated[
        Literal["last", "count", "sum"] | None,
        Option(help="How repeats of a user and item are kept. [default: last; count for events after a count]"),
    ] = None,
    columns: Columns = None,
    batch: Annotated[str | None, Option(help="A name, such as a date. The same rows under a new name are new.")] = None,
    on_unknown: OnUnknown = "error",
    query: Query = None,
    db: Db = None,
) -> None:
    """Add a batch of events to the ratings."""
    names = column_names(columns)
    output.shown(
        existing(db).append_ratings(source, aggregate, query=query, columns=names, batch=batch, on_unknown=on_unknown)
    )


def _types(given: list[str] | None) -> dict[str, ValueType] | None:
    return cast(dict[str, ValueType] | None, joined_mapping("--types", given))  # the call checks them


def _separator(given: list[str]) -> str | dict[str, str] | None:
    by_column = {}
    for text in given:
        column, equals, mark = text.partition("=")
        if column and equals:
            by_column[column] = mark
        elif len(given) == 1:
            return text
        else:
            raise OptionError("--separator is given once for all columns, or as COLUMN=TEXT for each")
    return by_column or None
