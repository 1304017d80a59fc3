"""What conditions, boosts and shown items add to a stored rerank. An argument gives the number of users."""

import sys
from functools import partial

import numpy as np
import pyarrow as pa

import divsvc
from tests.benchmarks.harness import FOLDER, HEADER, heading, race, remove, within

ITEMS = 87_585
POOL = 100
DIMENSIONS = 70
RULES = [
    {"exclude_where": "price > 100"},
    {"at_most": 2, "where": "price > 20"},
    {"at_least": 1, "where": "released > DATE '2026-12-01'", "first": 5},
    {"boost": 0.2, "where": "margin > 0.3"},
]


def simulated_shop(path, users):
    """About 2% of the items cost over 100, 30% over 20, 15% are new and 25% have a high margin."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=ITEMS * DIMENSIONS).astype(np.float32)
    items = {
        "item_id": np.arange(ITEMS),
        "embedding": pa.FixedSizeListArray.from_arrays(vectors, DIMENSIONS),
        "price": rng.lognormal(2.45, 1.05, ITEMS).round(2),
        "released": np.datetime64("2026-12-31") - rng.integers(200, size=ITEMS),
        "margin": rng.uniform(0, 0.4, ITEMS).round(2),
    }
    stretch = ITEMS // POOL  # a pool has one item of each stretch, so none twice
    scores = {
        "user_id": np.arange(users).repeat(POOL),
        "item_id": (np.arange(POOL) * stretch + rng.integers(stretch, size=(users, POOL))).ravel(),
        "score": rng.random(users * POOL),
    }
    service = divsvc.open(path)
    service.load_items(pa.table(items))
    service.add_pool("shop", pa.table(scores))
    return service


def merchandising(users=200_000):
    yield heading(f"A simulated shop: {ITEMS:,} items, {users:,} users, pools of {POOL}")
    path = remove(FOLDER / "shop.duckdb")
    service = simulated_shop(path, users)
    service.rerank("shop", name="home")
    rerank = partial(service.rerank, "shop", publish=False)
    plain, ruled, second = race(rerank, partial(rerank, rules=RULES), partial(rerank, shown="home"), seconds=10)
    yield within("three conditions and a boost", ruled, "a plain rerank", plain, 1.5)
    yield within("a second page", second, "a plain rerank", plain)
    remove(path)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(HEADER, *merchandising(*map(int, sys.argv[1:])), sep="\n")
