"""A day's new ratings and items, beside sending everything again. Run alone, it takes a share of the size: 0.1."""

import shutil
import sys

import numpy as np
import pandas as pd

import divsvc
from divsvc.storage import ratings
from tests.benchmarks.harness import FOLDER, HEADER, Row, faster, heading, once, race, remove, within
from tests.benchmarks.operations import simulated

DAYS = 200
BLOCK_USERS = 2_000


def deltas(share=1.0):
    users = round(200_000 * share)
    stored = round(32_000_000 * share)
    new = round(100_000 * share)
    folder = simulated(
        "32m" if share == 1 else f"32m-{share}", movies=87_585, users=users, ratings=stored, genome_movies=0
    )
    yield heading(f"Deltas, simulated: {stored:,} ratings, 87,585 items, {users:,} users")
    service = divsvc.open(remove(FOLDER / "deltas.duckdb"))
    service.load(folder)
    whole = divsvc.open(shutil.copy(service.database.path, FOLDER / "whole.duckdb"))
    movies = pd.read_csv(folder / "movies.csv")
    days = (day_of_events(day, new, users, movies["movieId"]) for day in range(DAYS + 1))
    yield from new_ratings(service, whole, next(days))
    yield from new_items(service, whole, movies)
    yield from many_days(service, whole, days, users)
    remove(service.database.path)
    remove(whole.database.path)


def day_of_events(day, size, users, item_ids):
    """From users all over the range of ids, which is the worst case for the stored order."""
    rng = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "user_id": rng.integers(1, users + 1, size),
            "item_id": rng.choice(item_ids, size),
            "rating": rng.integers(1, 11, size) / 2,
            "rated_at": 1_800_000_000 + 86_400 * day + rng.integers(0, 86_400, size),
        }
    )


def new_ratings(service, whole, events):
    size_before = service.database.stamp().size
    ours = once(lambda: service.append_ratings(events))
    our_disk = (service.database.stamp().size - size_before) / 1e6
    everything = FOLDER / "all-ratings.parquet"
    with service.database.read() as session:
        session.run(f"COPY (SELECT user_id, item_id, rating, rated_at FROM ratings) TO '{everything}'")
    theirs = once(lambda: whole.load_ratings(everything, update=True))
    their_disk = (whole.database.stamp().size - size_before) / 1e6
    remove(everything)
    yield faster(f"append_ratings: {len(events):,} events", ours, "load_ratings of all, from Parquet", theirs, 20)
    yield Row("the file's growth", f"{our_disk:.1f} MB", "the same", f"{their_disk:.1f} MB", "", "", None)


def new_items(service, whole, movies):
    new = movies[:100].assign(movieId=movies["movieId"].max() + np.arange(1, 101))
    everything = pd.concat([movies, new])
    ours = once(lambda: service.upsert_items(new))
    theirs = once(lambda: whole.load_items(everything, update=True))
    yield faster("upsert_items: 100 new items", ours, "load_items of all", theirs, 10)


def many_days(service, whole, days, users):
    seconds = [once(lambda events=events: service.append_ratings(events)) for events in days]
    yield within(f"the mean of {DAYS} more appends", np.mean(seconds), "the first ten", np.mean(seconds[:10]))
    with service.database.read() as session, whole.database.write() as in_order:
        in_order.run("DELETE FROM ratings")
        in_order.insert("ratings", session.arrow("FROM ratings ORDER BY user_id, item_id"))

    def read_by_blocks(of):
        with of.database.read() as session:
            for first in range(1, users + 1, BLOCK_USERS):
                ratings.pairs(session, None, first, first + BLOCK_USERS - 1)

    ours, theirs = race(lambda: read_by_blocks(service), lambda: read_by_blocks(whole))
    yield within(f"then reading them, {BLOCK_USERS:,} users at a time", ours, "the same rows in order of user", theirs)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for row in deltas(float(sys.argv[1])):
        print(row, flush=True)
