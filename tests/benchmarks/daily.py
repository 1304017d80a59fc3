"""A day's changes at the size of ml-32m, each beside doing the whole job again."""

import shutil

import duckdb
import numpy as np

import divsvc
from tests.benchmarks.harness import FOLDER, Row, faster, heading, once, race, remove, within
from tests.benchmarks.operations import simulated

MERGES = 500


def daily(users=200_000):
    sizes = {"movies": 87_585, "users": users, "ratings": 160 * users, "genome_movies": 0}
    folder = simulated("32m" if users == 200_000 else f"{users}-users", **sizes)
    yield heading(f"A day's changes, simulated: 87,585 items, {users:,} users, pools of 100")
    template = FOLDER / f"daily-{users}.duckdb"
    svc = divsvc.open(remove(template))
    svc.load(folder)
    scores = svc.build_pool("nightly", "svd").to_pandas()[["user_id", "item_id", "score"]]
    svc.rerank("nightly", name="home")
    svc.database.compact()  # so that a write can't hide in free space
    yield from partial_refresh(template, scores)
    yield from stock_out(template)
    yield from many_merges(template, users)
    remove(template)


def fresh_copy(template):
    svc = divsvc.open(shutil.copy(template, FOLDER / "daily.duckdb"))
    svc.diversify([1], [1])  # a job that runs all day has its features in memory
    return svc


def partial_refresh(template, scores):
    def refresh(rows, merge):
        svc = fresh_copy(template)
        seconds = once(lambda: svc.rerank(svc.add_pool("fresh", rows), name="home", merge=merge))
        return seconds, svc.database.path.stat().st_size - template.stat().st_size

    some = scores[scores["user_id"] % 20 == 0]
    ours, our_bytes = min(refresh(some, True) for _ in range(2))
    theirs, their_bytes = min(refresh(scores, False) for _ in range(2))
    yield faster("5% of users, from a frame to a published version", ours, "all users", theirs, 8)
    share = our_bytes / their_bytes
    sizes = [f"{size / 1e6:.0f} MB" for size in (our_bytes, their_bytes)]
    yield Row("the disk that it adds", sizes[0], "all users", sizes[1], f"{share:.2f}x", "≤ 0.1x", share <= 0.1)


def stock_out(template):
    svc = fresh_copy(template)
    query = "SELECT item_id FROM results GROUP BY item_id ORDER BY abs(count(*) - 0.01 * ?), item_id LIMIT 3"
    items = svc.sql(query, [svc.run("home").lists])["item_id"]
    ours = min(once(lambda item=item: svc.set_available(item, False)) for item in items)
    theirs = min(once(lambda: svc.rerank("nightly", name="home")) for _ in items)
    yield within("withdrawing an item that 1% of lists hold", ours, "a full rerank", theirs, 0.33)


def many_merges(template, users):
    merged = fresh_copy(template)
    rng = np.random.default_rng(0)
    for _ in range(MERGES):
        merged.rerank(
            "nightly", "top", users=rng.choice(users, users // 200, replace=False) + 1, name="home", merge=True
        )
    services = (merged, divsvc.open(template))
    asked = rng.integers(1, users, 200).tolist()
    ours, theirs = race(*(lambda svc=svc: [svc.recommend(user, "home") for user in asked] for svc in services))
    yield within(f"recommend after {MERGES} merges", ours / len(asked), "on a fresh run", theirs / len(asked), 2)

    def user_lists(connection):
        return lambda: [connection.execute("FROM user_list('home', ?)", [user]).fetchall() for user in asked[:20]]

    with (
        duckdb.connect(merged.database.path, read_only=True) as after,
        duckdb.connect(template, read_only=True) as fresh,
    ):
        ours, theirs = race(user_lists(after), user_lists(fresh), seconds=2)
    yield within(f"user_list after {MERGES} merges", ours / 20, "on a fresh run", theirs / 20, 2)
    remove(merged.database.path)
