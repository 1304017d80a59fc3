"""Serving from memory and over HTTP, on simulated items and users. The HTTP part needs wrk."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa
import pyversity

import divsvc
from tests.benchmarks.harness import FOLDER, HEADER, Row, duration, faster, heading, race, remove, times, within
from tests.server.process import running
from tests.server.process import serving as divsvc_server
from tests.support import ROOT, python

ITEMS = 10_000
DIMENSIONS = 70
USERS = 2_000
CANDIDATES = 100
NAMES = 100
PUBLISHES = 50


def vectors():
    return np.random.default_rng(0).standard_normal((ITEMS, DIMENSIONS), np.float32)


def pools(seed, users, size, items=ITEMS):
    """Users x size distinct item ids, and their scores."""
    random = np.random.default_rng(seed)
    item_ids = np.stack([random.choice(items, size, replace=False) for _ in range(users)])
    return item_ids, random.random((users, size))


def as_table(item_ids, values, name):
    users = np.arange(len(item_ids)).repeat(item_ids.shape[1])
    return {"user_id": users, "item_id": item_ids.ravel(), name: values.ravel()}


def item_table(embeddings):
    numbers = range(len(embeddings))
    return pa.table(
        {
            "item_id": np.array(numbers),
            "title": [f"Simulated item {number}" for number in numbers],
            "genres": [f"genre {number % 20}" for number in numbers],
            "embedding": pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1]),
        }
    )


def shop():
    svc = divsvc.open(remove(FOLDER / "serving.duckdb"))
    svc.load_items(item_table(vectors()))
    svc.load_ratings(as_table(*pools(1, USERS, 100), "rating"))
    svc.add_pool("personal", as_table(*pools(2, USERS, 30), "score"))
    svc.rerank("personal", "top", name="home")
    svc.rerank("personal", "mmr", name="home")
    return svc


def live_calls(svc):
    item_ids, scores = pools(3, 200, CANDIDATES)
    rated = svc.sql("SELECT list(item_id) AS items FROM ratings GROUP BY user_id ORDER BY user_id")["items"]
    pins = [int(np.setdiff1d(pool, rated[user])[0]) for user, pool in enumerate(item_ids)]
    ready = vectors()[item_ids]

    def ours():
        for user, pin in enumerate(pins):
            rules = [{"exclude": "rated"}, {"at_most": 2, "per": "genre"}, {"pin": pin, "position": 1}]
            svc.diversify(item_ids[user], scores[user], 10, "mmr", 0.5, user=user, rules=rules)

    def theirs():
        for user in range(len(pins)):
            pyversity.diversify(ready[user], scores[user], 10, "mmr", 0.5)

    ours()
    our_time, their_time = race(ours, theirs, seconds=2)
    job = "svc.diversify with a user, exclude: rated, a cap and a new pin"
    yield faster(job, our_time / len(pins), "pyversity, with none of them", their_time / len(pins), 1)

    with duckdb.connect(svc.database.path, read_only=True) as connection:
        query = "FROM results WHERE run_id = 2 AND user_id = ?"
        our_time, their_time = race(
            lambda: [svc.recommend(user, "home") for user in range(100)],
            lambda: [connection.execute(query, [user]).fetchall() for user in range(100)],
            seconds=1,
        )
    yield faster("svc.recommend", our_time / 100, "a parameterised query, connection open", their_time / 100)


def p99(svc, seconds=1.0):
    taken = []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        svc.recommend(len(taken) % USERS, "home")
        taken.append(time.perf_counter() - started)
    return np.percentile(taken, 99)


@contextmanager
def writes_in_a_thread(svc):
    is_done = threading.Event()

    def write():
        while not is_done.is_set():
            svc.rerank("personal", "top", name="home")

    thread = threading.Thread(target=write)
    thread.start()
    yield
    is_done.set()
    thread.join()


@contextmanager
def writes_in_a_process(svc):
    code = """
import select, sys, divsvc
svc = divsvc.open(sys.argv[1])
while not select.select([sys.stdin], [], [], 0)[0]:
    print(svc.rerank("personal", "top", name="home").version, flush=True)
"""
    writer = python(code, svc.database.path)
    writer.stdout.readline()
    yield
    writer.communicate()


def during_writes(svc):
    for writer, writes in (("another process", writes_in_a_process), ("another thread", writes_in_a_thread)):
        idle = []
        busy = []
        for _ in range(3):
            idle.append(p99(svc, 0.5))
            with writes(svc):
                busy.append(p99(svc))
        yield within(f"svc.recommend's p99 while {writer} publishes", median(busy), "its idle p99", median(idle))

    code = "import sys, time, divsvc; print(divsvc.open(sys.argv[1]).publish('home:1').version, time.time())"
    publisher = python(code, svc.database.path)
    while svc.recommend(0, "home")["version"][0] != 1:
        time.sleep(0.005)
    seen_at = time.time()
    delay = max(seen_at - float(publisher.communicate()[0].split()[1]), 0)
    yield Row("Until another process's publish is served", duration(delay), "", "", "", "≤ 1 s", delay <= 1)


def memory_of_names():
    items = 1_000_000
    with divsvc.open(remove(FOLDER / "serving-names.duckdb")) as svc:
        svc.load_items(item_table(np.random.default_rng(0).standard_normal((items, 2), np.float32)))
        svc.add_pool("personal", as_table(*pools(4, 2 * USERS, 10, items), "score"))
        for name in range(NAMES):
            svc.rerank("personal", "top", name=f"list-{name}")
    code = f"""
import sys, divsvc, divsvc.service.serving.frames
def resident():
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmRSS"))
svc = divsvc.open(sys.argv[1])
print(resident())
for name in range({NAMES}):
    svc.recommend(0, f"list-{{name}}")
    if name in (0, {NAMES - 1}):
        print(resident())
"""
    at_start, with_one, with_all = map(int, python(code, svc.database.path).communicate()[0].split())
    per_row = (with_all - with_one) / ((NAMES - 1) * 2 * USERS * 10)
    first = f"{(with_one - at_start) / 1e6:.0f} MB"
    job = f"Memory for {NAMES} names on 1M items, past the first"
    yield Row(job, f"{per_row:.0f} bytes a row", "the first, with the items", first, "", "< 40 bytes", per_row < 40)


def peer_app():
    """The service that a team would write. Its handler is async, which is the quicker kind for so short a call."""
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Pool(BaseModel):
        item_ids: list[int]
        scores: list[float]
        k: int = 10
        method: str = "mmr"
        diversity: float = 0.5

    class Picked(BaseModel):
        item_ids: list[int]

    app = FastAPI()
    held = vectors()

    @app.get("/ready")
    async def ready():
        return {}

    @app.post("/diversify")
    async def diversify(pool: Pool) -> Picked:
        item_ids = np.array(pool.item_ids)
        picked = pyversity.diversify(held[item_ids], np.array(pool.scores), pool.k, pool.method, pool.diversity)
        return Picked(item_ids=item_ids[picked.indices].tolist())

    return app


def start_wrk(url, seconds, script=None):
    options = [] if script is None else ["--script", script]
    command = ["wrk", "--threads=1", "--connections=8", f"--duration={seconds}s", *options, url]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def wrk_figures(wrk):
    """Requests a second, requests, and failures."""
    report = wrk.communicate()[0]
    failures = " ".join(re.findall(r"(?:Socket errors|3xx responses): (.*)", report))
    rate = float(re.search(r"Requests/sec: *([\d.]+)", report)[1])
    return rate, int(re.search(r"(\d+) requests in", report)[1]), sum(map(int, re.findall(r"\d+", failures)))


def over_http(svc):
    item_ids, scores = pools(5, 1, CANDIDATES)
    body = {"item_ids": item_ids[0].tolist(), "scores": scores[0].tolist(), "k": 10, "method": "mmr", "diversity": 0.5}
    script = FOLDER / "post.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [[{json.dumps(body)}]]\n'
    )
    peer = ["uvicorn", "--factory", "tests.benchmarks.serving:peer_app", "--no-access-log", "--app-dir", ROOT]
    with divsvc_server(svc.database.path, FOLDER / "serve.log") as ours, running(peer, FOLDER / "peer.log") as theirs:
        rates = {ours: [], theirs: []}
        for client in (ours, theirs) * 4:
            rate, _, failures = wrk_figures(start_wrk(f"{client.url}/diversify", 1, script))
            assert failures == 0
            rates[client].append(rate)
        our_rate, their_rate = map(median, rates.values())
        ratio = our_rate / their_rate
        figures = (f"{our_rate:,.0f} a second", "FastAPI and pyversity", f"{their_rate:,.0f} a second")
        yield Row("POST /diversify, 100 candidates, one worker", *figures, times(ratio), "≥ 2x", ratio >= 2)

        loads = [start_wrk(f"{ours.url}/diversify", 120, script), start_wrk(f"{ours.url}/lists/home?user=7", 120)]
        try:
            for number in range(PUBLISHES):
                svc.publish("home", version=2 - number % 2)
        finally:
            for wrk in loads:
                wrk.send_signal(signal.SIGINT)  # on which wrk reports
        _, requests, failures = np.sum([wrk_figures(wrk) for wrk in loads], axis=0)
        result = f"{failures:.0f} of {requests:,.0f}"
        yield Row(f"Requests that fail across {PUBLISHES} publishes", result, "", "", "", "0", bool(failures == 0))


def serving():
    yield heading("Serving")
    with shop() as svc:
        yield from live_calls(svc)
        yield from during_writes(svc)
        if shutil.which("wrk"):
            yield from over_http(svc)
        else:
            print("wrk is not installed, so HTTP is not measured", file=sys.stderr)
    yield from memory_of_names()


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for row in serving():
        print(row, flush=True)
