"""Commands that choose a setting and report on it."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from divsvc.cli import output
from divsvc.cli.id_lists import parse_users
from divsvc.cli.options import (
    Db,
    Features,
    Format,
    K,
    Methods,
    MinRating,
    Pool,
    Users,
    existing,
    listed,
    method_list,
    number,
)
from divsvc.cli.request_options import with_request_options
from divsvc.methods.request import Options
from divsvc.service.tuning.calls import DEFAULT_METRIC
from divsvc.storage.tunings import listing_query

Diversities = Annotated[str | None, Option(help="Try exactly these, with commas between. [default: search for one]")]
Spreads = Annotated[str | None, Option(help="Sweep spread over exactly these, with commas between.")]


@with_request_options
def tune(
    pool: Pool = "popular",
    max_loss: Annotated[float, Option(help="The share that may be lost.")] = 0.02,
    metric: Annotated[str, Option(help="The diversity metric to improve.")] = DEFAULT_METRIC,
    loss: Annotated[str | None, Option(help="score_kept or an accuracy metric. [default: ndcg on a split]")] = None,
    methods: Methods = None,
    diversities: Diversities = None,
    spreads: Spreads = None,
    k: K = 10,
    features: Features = "default",
    users: Users = None,
    sample: Annotated[int, Option(help="Measure at most this many users; 0 for all.")] = 20_000,
    min_rating: MinRating = None,
    format: Format = "table",
    db: Db = None,
    **options: Unpack[Options],
) -> None:
    """Find the method and setting to ship."""
    service = existing(db)
    tuning = service.tune(
        pool,
        max_loss,
        metric=metric,
        loss=loss,
        methods=method_list(methods),
        diversities=_numbers("--diversities", diversities),
        spreads=_numbers("--spreads", spreads),
        k=k,
        features=features,
        users=parse_users(users),
        sample=sample or None,
        min_rating=min_rating,
        **options,
    )
    output.shown(tuning, format)


def _numbers(flag: str, given: str | None) -> list[float] | None:
    texts = listed(given)
    return None if texts is None else [number(flag, text, float) for text in texts]


def tunings(
    name: Annotated[str | None, Argument(help="Only this pool's.")] = None, format: Format = "table", db: Db = None
) -> None:
    """List the stored tunings."""
    with existing(db).database.read() as session, session.query(*listing_query(name)) as result:
        output.query(result, format)


def report(
    path: Annotated[Path, Argument(help="The HTML file.")] = Path("report.html"),
    pool: Annotated[str | None, Option(help="Report on this pool's newest tuning. [default: any pool's]")] = None,
    tuning: Annotated[str | None, Option(help="The tuning: NAME or NAME:VERSION. [default: the newest]")] = None,
    db: Db = None,
) -> None:
    """Write a tuning as one HTML file."""
    output.say(f"Wrote {existing(db).report(path, tuning, pool=pool)}")
