"""The whole job in one command, in a database of its own."""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import divsvc
from divsvc.cli import output

TUNED = ["distinct", "coverage", "mmr", "topic"]
SEED = 2  # one whose plain top 10 is repetitive, so that every method has something to do


def demo(
    source: Annotated[str | None, Argument(help="Real MovieLens: a folder, a zip or a release's name.")] = None,
    db: Annotated[Path | None, Option(help="[default: db/demo.duckdb, or db/demo-SOURCE.duckdb]")] = None,
) -> None:
    """Run the whole job, on simulated or real data."""
    from divsvc.ingest.download import locate
    from divsvc.ingest.simulate import simulate
    from divsvc.service.evaluation.comparison import CLASSIC_DIVERSITY

    with tempfile.TemporaryDirectory() as scratch:
        if source is None:
            output.say(
                "This is simulated data: no film or rating is real. `divsvc demo ml-latest-small` uses real data."
            )
        data = simulate(Path(scratch) / "simulated", seed=SEED) if source is None else locate(source)
        path = db or Path("db", "demo.duckdb" if source is None else f"demo-{data.resolve().stem}.duckdb")
        service = divsvc.open(path)
        output.shown(service.load(data, update=db is None))
    _before_and_after(service)
    print("\nThe core methods, on the most popular films.")
    for method in CLASSIC_DIVERSITY:
        output.say(service.rerank("popular", method).headline)
    print()
    output.shown(service.compare())
    print("\nNow for every user: holding out the latest ratings, scoring pools, and tuning.")
    pool = service.build_pool("trial", "svd", split=service.split("holdout"))
    tuning = service.tune(pool, loss="score_kept", methods=TUNED, sample=5_000)
    output.shown(tuning)
    query = "SELECT name, rank, title FROM current_results ORDER BY name, rank"
    output.say(f"\nTry next:  divsvc sql --db {shlex.quote(str(path))} {shlex.quote(query)}")
    output.say(f"The report: {service.report(path.with_name(f'{path.stem}-report.html'), tuning)}")


def _before_and_after(service: "divsvc.Service") -> None:
    """Show the user whose plain list has the most near-duplicates, and the list that the default method makes."""
    pool = service.build_pool("personal", "svd")
    plain = service.rerank(pool, "top", publish=False)
    by_user = service.evaluate(plain).per_user()
    user = by_user["user_id"].to_numpy()[by_user["near_duplicates"].argmax()]
    print("\nThe most repetitive plain list, before and after.")
    output.shown(service.compare(pool, "distinct", user=int(user)))
