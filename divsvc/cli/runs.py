"""Commands that make, read and publish runs."""

from typing import Annotated, Unpack, cast

from typer import Argument, Option

import divsvc
from divsvc import checks
from divsvc.cli import output
from divsvc.cli.id_lists import parse_ids, parse_users
from divsvc.cli.options import (
    Db,
    Diversity,
    Features,
    Format,
    K,
    Method,
    OnUnknown,
    Pool,
    Replace,
    Run,
    Tolerance,
    User,
    Users,
    Version,
    existing,
    mapping,
)
from divsvc.cli.request_options import with_request_options
from divsvc.methods.registry import DEFAULT_METHOD
from divsvc.methods.request import Options
from divsvc.service.results import Result
from divsvc.service.runs import history
from divsvc.storage.exports import FileFormat
from divsvc.storage.lists import runs_query


@with_request_options
def rerank(
    pool: Pool = "popular",
    method: Method = DEFAULT_METHOD,
    diversity: Diversity = None,
    k: K = 10,
    name: Annotated[str | None, Option(help="The list's name. [default: POOL-METHOD]")] = None,
    features: Features = "default",
    users: Users = None,
    publish: Annotated[bool | None, Option(help="[default: yes, unless on a split or for some users]")] = None,
    merge: Annotated[bool, Option("--merge", help="Keep the published lists of all other users.")] = False,
    replace: Replace = False,
    tolerance: Tolerance = 0.0,
    db: Db = None,
    **options: Unpack[Options],
) -> None:
    """Make a list for every user of a pool, as a new run."""
    service = existing(db)
    run = service.rerank(
        pool,
        method,
        diversity,
        k,
        name=name,
        features=features,
        users=parse_users(users),
        merge=merge,
        tolerance=tolerance,
        publish=publish,
        replace=replace,
        **options,
    )
    output.summary(run)


OPTIONAL_COLUMNS = ("user_id", "user_key", "item_key")


def show(name: Run, user: User = None, version: Version = None, format: Format = "table", db: Db = None) -> None:
    """Print a run's lists, or one user's."""
    with existing(db).database.read() as session:
        query = history.show_query(session, name, version, user)
        with session.query(*query) as result:
            output.query(result, format, hide=OPTIONAL_COLUMNS)


def runs(
    name: Annotated[str | None, Argument(help="Only this name's.")] = None, format: Format = "table", db: Db = None
) -> None:
    """List the stored runs."""
    with existing(db).database.read() as session, session.query(*runs_query(name)) as result:
        output.query(result, format)


def diff(
    old: Run,
    new: Annotated[str | None, Argument(help="The later run. Left out: OLD against the one served before.")] = None,
    user: User = None,
    format: Format = "table",
    db: Db = None,
) -> None:
    """Show what came, went and moved between two runs."""
    with existing(db).database.read() as session, session.query(*history.diff_query(session, old, new, user)) as result:
        output.query(result, format, hide=OPTIONAL_COLUMNS)


def explain(name: Run, user: User = None, version: Version = None, format: Format = "table", db: Db = None) -> None:
    """Give a reason for each row of a stored list."""
    output.shown(existing(db).explain(name, user, version=version), format)


def publish(
    name: Annotated[str, Argument(help="A run's name, for its newest version, or NAME:VERSION.")],
    version: Version = None,
    replace: Replace = False,
    tolerance: Tolerance = 0.0,
    db: Db = None,
) -> None:
    """Serve a version of a list, or roll back to one."""
    output.summary(existing(db).publish(name, version, replace=replace, tolerance=tolerance))


def unpublish(name: Annotated[str, Argument(help="The list's name.")], db: Db = None) -> None:
    """Stop serving a list. Its versions stay."""
    output.summary(existing(db).unpublish(name))


def set_available(
    items: Annotated[str, Argument(help="Ids with commas between, or a file with a column item_id.")],
    available: Annotated[bool, Option("--available/--unavailable", help="Let them back in, or take them out.")],
    on_unknown: OnUnknown = "error",
    db: Db = None,
) -> None:
    """Take items out of everything that is served, or let them back in."""
    service = existing(db)
    output.summary(service.set_available(parse_ids(items, "item"), available, on_unknown=on_unknown))


def arms(
    weights: Annotated[str, Argument(help="Each arm's weight, as in control=9,new=1.")],
    pool: Pool,
    seed: Annotated[str, Option(help="Another one for each experiment.")] = "0",
    arm: Annotated[str | None, Option(help="Print only this arm's users.")] = None,
    format: Format = "table",
    db: Db = None,
) -> None:
    """Share a pool's users among the arms of an experiment."""
    users = existing(db).pool(pool).user_ids()
    members = divsvc.assign_arms(users, mapping("arms", weights, float) or {}, seed)
    names = list(members) if arm is None else [checks.choice("arm", arm, members)]
    output.rows(["user_id", "arm"], ((user, name) for name in names for user in members[name]), format)


def export(
    name: Run,
    path: Annotated[
        str, Argument(help="A .csv, .parquet or .jsonl file, - for standard output, or a postgresql:// URL.")
    ],
    version: Version = None,
    format: Annotated[
        str | None, Option(help="csv, exact-csv (for bulk loads), parquet or jsonl. [default: the path's ending]")
    ] = None,
    table: Annotated[str | None, Option(help="With a URL: the table, as NAME or SCHEMA.NAME.")] = None,
    db: Db = None,
) -> None:
    """Write a run's lists to a file, or to a table in PostgreSQL."""
    written = existing(db).export(name, path, version=version, format=cast(FileFormat | None, format), table=table)
    if isinstance(written, Result):
        output.summary(written)
    elif path != "-":
        output.say(f"Wrote {written}")
