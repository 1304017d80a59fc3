"""Limits across users, against a minimum-cost flow and against first come, first served.

The users are noisy copies of ml-latest-small's 610, with svd pools of 100, and the sellers are simulated.
"""

import multiprocessing
import os
from pathlib import Path

import numpy as np
import pyarrow as pa

import divsvc
from tests import slow
from tests.benchmarks.harness import FOLDER, MOVIELENS, Row, faster, heading, once, remove, within
from tests.exposure import oracles
from tests.support import arrays_of, lists

USERS = int(os.environ.get("DIVSVC_BENCH_USERS", 200_000))
K = 10
NOISE = 0.1  # of a pool's range of scores
SELLERS = 100
CAP_SHARE = 0.04  # of the lists, for each item
FLOOR_SHARE = 0.03  # and for each seller
SPREAD = 0.3
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


def item_caps(users):
    return [{"at_most": int(CAP_SHARE * users), "per": "item"}]


def caps_and_floors(users):
    return [*item_caps(users), {"at_least": int(FLOOR_SHARE * users), "per": "seller"}]


def exposure():
    if not MOVIELENS:
        yield heading("Exposure: skipped, as DIVSVC_MOVIELENS is not set")
        return
    path = remove(FOLDER / "exposure.duckdb")
    svc = divsvc.open(path)
    svc.load(MOVIELENS)
    svc.rerank(svc.build_pool("trial", "svd", split=svc.split("holdout")))
    yield from spread(svc)

    svc.build_pool("real", "svd")
    ids = svc.features("default").to_pandas()["item_id"].to_numpy()
    svc.upsert_items({"item_id": ids, "seller": np.random.default_rng(0).integers(SELLERS, size=len(ids))})
    real_scores, real_rows, features, _, ids = arrays_of(svc, "real")
    yield heading(f"Each item in at most {CAP_SHARE:.0%} of lists, on noisy copies of ml-latest-small's svd pools")
    for users in sorted({10_000, USERS // 10, USERS}):
        scores, rows = noisy_copies(real_scores, real_rows, users)
        table = {"user_id": np.arange(users).repeat(100), "item_id": ids[rows].ravel(), "score": scores.ravel()}
        svc.add_pool(f"copies{users}", pa.table(table))
        yield from against_flow(svc, scores, rows, len(ids))
    yield against_first_come(svc, scores, rows, features)
    yield from times(path)
    remove(path)


def noisy_copies(scores, rows, users):
    originals = np.arange(users) % len(scores)
    noise = np.random.default_rng(1).normal(size=(users, scores.shape[1]))
    noisy = scores[originals] + NOISE * np.ptp(scores, axis=1)[originals, None] * noise
    order = np.argsort(-noisy, axis=1)
    return np.take_along_axis(noisy, order, axis=1), np.take_along_axis(rows[originals], order, axis=1)


def positions_of(run):
    return run.to_pandas()["pool_rank"].to_numpy().reshape(-1, K) - 1


def against_flow(svc, scores, rows, items):
    users = len(scores)
    runs = []
    ours = min(
        once(lambda: runs.append(svc.rerank(f"copies{users}", "top", exposure=item_caps(users)))) for _ in range(2)
    )
    positions = positions_of(runs[0])
    cap = int(CAP_SHARE * users)
    assert np.bincount(np.take_along_axis(rows, positions, axis=1).ravel()).max() <= cap
    relevance = oracles.relevance_of(scores)
    problem = oracles.flow_problem(relevance, rows, K, np.full(items, cap))
    theirs = once(problem.solve)
    best = -problem.optimal_cost() / oracles.COST_UNITS
    found = np.take_along_axis(relevance, positions, axis=1).sum()
    job = f"top, {users:,} users: summed relevance"
    share = found / best
    yield Row(job, f"{found:,.0f}", "min-cost flow", f"{best:,.0f}", f"{share:.3%}", "≥ 99.9%", bool(share >= 0.999))
    if users == USERS:
        yield faster(f"top, {users:,} users, read and stored", ours, "OR-Tools' solve alone", theirs, target=5)


def against_first_come(svc, scores, rows, features):
    """Each user in turn gets the default method's list from the items that are not yet at their caps."""
    users = len(scores)
    room = np.full(len(features), int(CAP_SHARE * users))
    relevance = oracles.relevance_of(scores)
    gains = np.zeros(users)
    for user in range(users):
        picked = divsvc.diversify(np.where(room[rows[user]] > 0, scores[user], -np.inf), features[rows[user]]).indices
        room[rows[user, picked]] -= 1
        gains[user] = relevance[user, picked] @ DISCOUNTS[: len(picked)]
    plain_gains = relevance[:, :K] @ DISCOUNTS
    positions = positions_of(svc.rerank(f"copies{users}", exposure=item_caps(users)))
    ours = 1 - np.mean(np.take_along_axis(relevance, positions, axis=1) @ DISCOUNTS / plain_gains)
    theirs = 1 - np.mean(gains / plain_gains)
    job = f"the default method, {users:,} users: score lost"
    result = f"{ours / theirs:.2f}x its loss"
    return Row(
        job, f"{ours:.1%}", "first come, first served", f"{theirs:.1%}", result, "≤ 0.7x", bool(ours <= 0.7 * theirs)
    )


def times(path):
    plain, limited, peak = in_new_process(path, USERS)
    _, tenth, _ = in_new_process(path, USERS // 10)
    job = f"the default method with item caps and floors for {SELLERS} sellers, {USERS:,} users"
    yield within(job, limited, "a plain rerank", plain, target=8)
    yield within("the same", limited, "a tenth of the users", tenth, target=10)
    yield Row("its peak memory", f"{peak:.2f} GB", "", "", "", "< 2 GB", peak < 2)


def in_new_process(path, users):
    with multiprocessing.get_context("spawn").Pool(1) as process:
        return process.apply(timed_reranks, (path, users))


def timed_reranks(path, users):
    """The best time of two without limits, the same with them, and the peak memory in GB."""
    svc = divsvc.open(path)
    pool = f"copies{users}"
    plain = min(once(lambda: svc.rerank(pool)) for _ in range(2))
    limited = min(once(lambda: svc.rerank(pool, exposure=caps_and_floors(users))) for _ in range(2))
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return plain, limited, peak_kb * 1024 / 1e9


def spread(svc):
    scores, rows, _, _, ids = arrays_of(svc, "trial", "default@holdout")
    truth = lists(svc.sql("FROM split_ratings WHERE part = 'test' ORDER BY user_id")).values()

    def measured(**options):
        """Distinct items, Gini, score kept and nDCG, by the plain formulae."""
        positions = positions_of(svc.rerank("trial", **options))
        shown = np.take_along_axis(rows, positions, axis=1)
        counts = np.sort(np.bincount(shown.ravel(), minlength=len(ids)))
        gini = (2 * np.arange(1, len(ids) + 1) - len(ids) - 1) @ counts / (len(ids) * counts.sum())
        kept = [slow.score_kept(slow.relevance(pool), own) for pool, own in zip(scores, positions, strict=True)]
        hits = zip(shown, truth, strict=True)
        ndcg = [np.isin(ids[own], held) @ DISCOUNTS / DISCOUNTS[: len(held)].sum() for own, held in hits]
        return np.count_nonzero(counts), gini, np.mean(kept), np.mean(ndcg)

    items, gini, kept, ndcg = measured(spread=SPREAD)
    old_items, old_gini, old_kept, old_ndcg = measured()
    against = "no spread"
    yield heading(f"spread={SPREAD} with the default method, on ml-latest-small's 610 svd pools of 100")
    yield Row(
        "distinct items",
        f"{items:,}",
        against,
        f"{old_items:,}",
        f"{items / old_items:.2f}x",
        "≥ 1.7x",
        bool(items >= 1.7 * old_items),
    )
    yield Row(
        "Gini", f"{gini:.3f}", against, f"{old_gini:.3f}", f"{gini - old_gini:+.3f}", "lower", bool(gini < old_gini)
    )
    points = 100 * (old_kept - kept)
    yield Row(
        "score kept", f"{kept:.3f}", against, f"{old_kept:.3f}", f"{points:.1f} points less", "≤ 5", bool(points <= 5)
    )
    yield Row("held-out nDCG", f"{ndcg:.3f}", against, f"{old_ndcg:.3f}", f"{ndcg / old_ndcg - 1:+.0%}", "", None)
