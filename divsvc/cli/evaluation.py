"""Commands that hold data out, and say what lists gain and cost."""

from typing import Annotated, Literal, Unpack

from typer import Argument, Option

from divsvc.cli import output
from divsvc.cli.columns import Columns, column_names
from divsvc.cli.options import Db, Diversity, Features, Format, K, Methods, MinRating, Pool, User, existing, method_list
from divsvc.cli.request_options import with_request_options
from divsvc.errors import OptionError
from divsvc.methods.request import Options
from divsvc.storage.splits import LISTING

UNKNOWN_ITEMS = "For a file's unknown items and missing ids. [default: error]"


def split(
    name: Annotated[str, Argument(help="The split's name.")] = "holdout",
    by: Annotated[
        Literal["time", "last", "random", "date"] | None,
        Option(help="Each user's latest ratings, last two, or any; or everyone's from one date. [default: time]"),
    ] = None,
    test: Annotated[float | None, Option(help="The share of the ratings. [default: 0.2]")] = None,
    validation: Annotated[float | None, Option(help="The share of the ratings. [default: 0.1]")] = None,
    at: Annotated[str | None, Option(help="The date on which the test part starts, for everyone.")] = None,
    seed: Annotated[int | None, Option(help="For the random order. [default: 0]")] = None,
    truth: Annotated[str | None, Option(help="Your own file of held-out users and items.")] = None,
    columns: Columns = None,
    on_unknown: Annotated[Literal["error", "drop"] | None, Option(help=UNKNOWN_ITEMS)] = None,
    db: Db = None,
) -> None:
    """Hold ratings out for validation and test."""
    result = existing(db).split(
        name,
        by,
        test=test,
        validation=validation,
        at=at,
        seed=seed,
        truth=truth,
        columns=column_names(columns),
        on_unknown=on_unknown,
    )
    output.shown(result)


def splits(
    name: Annotated[str | None, Argument(help="Only this name's.")] = None, format: Format = "table", db: Db = None
) -> None:
    """List the stored splits."""
    with existing(db).database.read() as session, session.query(LISTING, [name]) as result:
        output.query(result, format)


@with_request_options
def compare(
    pool: Pool = "popular",
    methods: Methods = None,
    user: User = None,
    k: K = 10,
    diversity: Diversity = None,
    features: Features = "default",
    classic: Annotated[bool, Option("--classic", help="Use the classic features and settings.")] = False,
    format: Format = "table",
    db: Db = None,
    **options: Unpack[Options],
) -> None:
    """Put the plain list beside each method's."""
    result = existing(db).compare(
        pool, method_list(methods), user=user, k=k, diversity=diversity, features=features, classic=classic, **options
    )
    output.shown(result, format, result.rows.merge(result.metrics))


def evaluate(
    names: Annotated[list[str], Argument(help="Runs (NAME or NAME:VERSION), or files of user, item and rank.")],
    features: Features = "default",
    split: Annotated[str | None, Option(help="The split. [default: the one that the runs' pools are on]")] = None,
    part: Annotated[Literal["test", "validation"], Option(help="The split's part.")] = "test",
    truth: Annotated[str | None, Option(help="A file of later events, in the place of a split.")] = None,
    min_rating: MinRating = None,
    score_all_users: Annotated[
        bool | None, Option(help="Count a user with no held-out item as 0. [default: in an A/B test]")
    ] = None,
    k: Annotated[int | None, Option("--k", "-k", help="Measure each list's first k. [default: the shortest k]")] = None,
    baseline: Annotated[str | None, Option(help="The run or file that the others are compared with.")] = None,
    by: Annotated[str | None, Option(help="Segments: activity, mainstream, or a file of user and segment.")] = None,
    columns: Columns = None,
    truth_columns: Annotated[list[str] | None, Option(help="The same for the file of --truth.")] = None,
    on_unknown: Annotated[Literal["error", "drop"], Option(help=UNKNOWN_ITEMS, show_default=False)] = "error",
    table: Annotated[
        Literal["means", "changes", "segments", "users"] | None,
        Option(help="Which figures a --format other than table prints. [default: means]"),
    ] = None,
    format: Format = "table",
    db: Db = None,
) -> None:
    """Measure runs or files of lists, and store the figures."""
    if table is not None and format == "table":
        raise OptionError("--table chooses what goes to a pipe; add --format csv or --format json")
    if (table == "changes" and baseline is None) or (table == "segments" and by is None):
        raise OptionError("--table changes needs --baseline, and --table segments needs --by")
    result = existing(db).evaluate(
        *names,
        features=features,
        split=split,
        part=part,
        truth=truth,
        min_rating=min_rating,
        score_all_users=score_all_users,
        k=k,
        baseline=baseline,
        by=by,
        columns=column_names(columns),
        truth_columns=column_names(truth_columns, "--truth-columns"),
        on_unknown=on_unknown,
    )
    if table == "users":
        output.shown(result, format, result.per_user())
    else:
        output.shown(result, format, {"changes": result.changes, "segments": result.segments}.get(table or ""))
