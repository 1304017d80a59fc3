"""The option --columns, which may be given more than once."""

from typing import Annotated

from typer import Option

from divsvc.cli.options import mapping

Columns = Annotated[
    list[str] | None, Option(help="Your names for columns, as in item_id=sku,user_id=shopper, or their positions.")
]


def column_names(given: list[str] | None, option: str = "--columns") -> dict[str, str | int | None] | None:
    """The value of --columns, in which a number is a position."""
    pairs = joined_mapping(option, given)
    if pairs is None:
        return None
    return {ours: int(theirs) if theirs and theirs.isdecimal() else theirs for ours, theirs in pairs.items()}


def joined_mapping(option: str, given: list[str] | None) -> dict[str, str | None] | None:
    """The NAME=VALUE pairs from every use of an option."""
    return mapping(option, ",".join(given)) if given else None
