"""Commands that remove what is no longer needed."""

from typing import Annotated, Literal

from typer import Argument, Option

from divsvc.cli import output
from divsvc.cli.id_lists import parse_ids
from divsvc.cli.options import Db, existing


def prune(
    keep: Annotated[int, Option(help="How many of each name's newest versions, and published ones, stay.")] = 3,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    db: Db = None,
) -> None:
    """Remove old versions, and give their disk space back."""
    output.shown(existing(db).prune(keep, dry_run=dry_run))


def drop(
    name: Annotated[str, Argument(help="The name. A list must be unpublished first.")],
    kind: Annotated[Literal["run", "pool", "features", "split", "tuning"], Option(help="What it names.")] = "run",
    db: Db = None,
) -> None:
    """Prune every version of one name."""
    output.shown(existing(db).drop(name, kind))


def forget_users(
    users: Annotated[str, Argument(help="Ids with commas between, or a file with a column user_id.")], db: Db = None
) -> None:
    """Erase users from every table, and from the file's free space."""
    service = existing(db)
    output.shown(service.forget_users(parse_ids(users, "user")))
