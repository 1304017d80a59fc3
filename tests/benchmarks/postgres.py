"""Exporting 2M simulated rows to PostgreSQL on loopback."""

import tempfile
from pathlib import Path

import numpy as np
import psycopg

import divsvc
from tests.benchmarks.harness import faster, heading, once, within
from tests.external import server

USERS = 200_000
ITEMS = 50_000
K = 10
ROUNDS = 3


def _filled(folder):
    rng = np.random.default_rng(0)
    svc = divsvc.open(folder / "lists.duckdb")
    ids = np.arange(ITEMS)
    titles = [f"Simulated item {item}" for item in ids]
    svc.load_items({"item_id": ids, "title": titles, "embedding": rng.normal(size=(ITEMS, 4))})
    items = (rng.integers(ITEMS, size=(USERS, 1)) + 37 * np.arange(K)) % ITEMS
    users = np.arange(USERS).repeat(K)
    svc.add_pool("pool", {"user_id": users, "item_id": items.ravel(), "score": rng.random(USERS * K)})
    svc.rerank("pool", "top", name="home")
    svc.rerank("pool", "top", name="home")
    svc.rerank("pool", "top", name="home", users=range(0, USERS, 100), merge=True)
    return svc


def _copy(pg, rows, before, after):
    """The very rows of the export, from CSV that is ready in memory."""
    with pg.transaction():
        pg.execute(before)
        with pg.cursor().copy("COPY bare FROM STDIN (FORMAT csv)") as copy:
            copy.write(rows)
        if after:
            pg.execute(after)


def postgres():
    with (
        tempfile.TemporaryDirectory() as folder,
        server.running(durable=True) as url,
        psycopg.connect(url, autocommit=True) as pg,
    ):
        svc = _filled(Path(folder))
        svc.export("home:1", url, table="model")
        with pg.cursor().copy("COPY model TO STDOUT (FORMAT csv)") as copy:
            rows = b"".join(map(bytes, copy))
        jobs = {
            "first": lambda: svc.export("home:1", url, table="lists"),
            "bare": lambda: _copy(pg, rows, "CREATE TABLE bare (LIKE model)", "CREATE INDEX ON bare (user_id)"),
            "again": lambda: svc.export("home:2", url, table="lists"),
            "bare again": lambda: _copy(pg, rows, "DELETE FROM bare", None),
            "merge": lambda: svc.export("home:3", url, table="lists"),
        }
        best = dict.fromkeys(jobs, float("inf"))
        for _ in range(ROUNDS):
            pg.execute("DROP TABLE IF EXISTS lists, bare")
            for name, job in jobs.items():
                pg.execute("CHECKPOINT")
                best[name] = min(best[name], once(job))
    bare = "COPY and CREATE INDEX"
    yield heading("Export to PostgreSQL: 200,000 simulated lists of 10")
    yield within("Export 2M rows to a new table", best["first"], bare, best["bare"], 1.5)
    yield within("Replace all of them", best["again"], bare, best["bare"], 1.5)
    yield within("Replace all of them", best["again"], "DELETE and COPY", best["bare again"], 1.5)
    yield faster("Export after a merge of 1% of users", best["merge"], "replacing all lists", best["again"])
