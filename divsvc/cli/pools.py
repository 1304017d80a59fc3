"""Commands that make and list pools."""

import os
from typing import Annotated, Literal

from typer import Argument, Option

from divsvc.arguments import Scorer
from divsvc.cli import output
from divsvc.cli.columns import Columns, column_names
from divsvc.cli.options import Db, Format, existing, listed
from divsvc.errors import OptionError
from divsvc.storage.pools import listing

# With one of these, a missing file is an error, and is not taken for an item's id.
FILE_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".zip", ".parquet", ".json", ".jsonl", ".xlsx", "/")


def pool(
    name: Annotated[str, Argument(help="The pool's name.")],
    source: Annotated[str | None, Option("--from", help="Your scores: a file, a folder of parts or a query.")] = None,
    scorer: Annotated[Scorer | None, Option(help="A built-in scorer. [default: popularity]")] = None,
    size: Annotated[int | None, Option(help="Candidates per user. [default: 100, or all of yours]")] = None,
    per_user: Annotated[bool, Option("--per-user", help="A pool per user, without what they rated.")] = False,
    exclude: Annotated[str | None, Option(help="A file of items or of users and items, 'rated', or ids.")] = None,
    split: Annotated[str | None, Option(help="The split whose training part alone it is made from.")] = None,
    components: Annotated[int | None, Option(help="The rank of svd. [default: 32]")] = None,
    features: Annotated[str | None, Option(help="The feature set of similar. [default: default]")] = None,
    keyed_by: Annotated[str | None, Option(help="The column of keys, for lists that are not for users.")] = None,
    query: Annotated[str | None, Option(help="A SELECT to run on PostgreSQL, whose URL is then --from.")] = None,
    columns: Columns = None,
    on_unknown: Annotated[
        Literal["error", "drop"] | None, Option(help="For unknown items and missing ids. [default: error]")
    ] = None,
    db: Db = None,
) -> None:
    """Make a pool of candidates, or add your own scores."""
    if source is None:
        if columns is not None or on_unknown is not None or keyed_by is not None or query is not None:
            raise OptionError("--columns, --on-unknown, --keyed-by and --query go with --from")
        made = existing(db).build_pool(
            name,
            scorer or "popularity",
            100 if size is None else size,
            per_user=per_user or None,
            exclude=_exclusion(exclude),
            split=split,
            components=components,
            features=features,
        )
    else:
        if scorer or per_user or features or components is not None:
            raise OptionError("--from takes your own scores, so the options of a built-in scorer don't go with it")
        made = existing(db).add_pool(
            name,
            source,
            columns=column_names(columns),
            size=size,
            exclude=_exclusion(exclude),
            split=split,
            on_unknown=on_unknown or "error",
            keyed_by=keyed_by,
            query=query,
        )
    output.shown(made)


def pools(
    name: Annotated[str | None, Argument(help="Only this name's.")] = None, format: Format = "table", db: Db = None
) -> None:
    """List the stored pools."""
    with existing(db).database.read() as session, listing(session, name) as result:
        output.query(result, format)


def _exclusion(text: str | None) -> str | list[str] | None:
    if text is None or text == "rated":
        return text
    is_file = text.lower().endswith(FILE_ENDINGS) or os.path.exists(text)  # noqa: PTH110 - Path fails on long text
    return text if is_file else listed(text)
