"""Whether the setting that `tune` picks holds up on other data, and what it does to repeats of a series."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import divsvc
from divsvc.metrics.registry import direction
from tests.benchmarks.harness import MOVIELENS, Row, heading

COLLECTIONS = os.environ.get("DIVSVC_FILM_COLLECTIONS")
BUDGET = 0.02
TOLERANCE = 0.005
SPLITS = 20


def selection(first_seed=0, **question):
    if not MOVIELENS:
        yield heading("Selection: skipped, as DIVSVC_MOVIELENS is not set")
        return
    with divsvc.open(":memory:") as svc:
        svc.load(MOVIELENS)
        pools = [
            svc.build_pool("trial", "svd", split=svc.split("drawn", by="random", seed=seed))
            for seed in range(first_seed, first_seed + SPLITS)
        ]
        tunings = [svc.tune(pool, BUDGET, **question) for pool in pools]
        yield heading(f"tune with a {BUDGET:.0%} budget, on {SPLITS} random splits of ml-latest-small")
        yield from on_other_splits(tunings)
        if COLLECTIONS:
            yield from repeats(svc, pools, tunings, question)


def on_other_splits(tunings):
    """The truth for each pick is the mean over the other splits' test parts, interpolated along its method's grid."""
    metric = tunings[0].record.parameters["metric"]
    curves = pd.concat([changes_on_test_part(tuning, metric) for tuning in tunings], keys=range(len(tunings)))
    losses = []
    shares_of_best = []
    for number, tuning in enumerate(tunings):
        others = curves.drop(number).groupby(["method", "diversity"])
        truth = others.mean()[others.size() == len(tunings) - 1]  # the grid; refined points differ between splits
        best = max(best_gain(truth.loc[method]) for method in truth.index.unique("method"))
        own = truth.loc[tuning.method]
        losses.append(along(own, "loss", tuning.diversity))
        shares_of_best.append(along(own, "gain", tuning.diversity) / best)
    over = sum(loss > BUDGET + TOLERANCE for loss in losses)
    kept = np.mean(shares_of_best)
    spread = f"mean loss {np.mean(losses):.1%}, at most {max(losses):.1%}"
    yield Row(f"picks that lose over {BUDGET + TOLERANCE:.1%} of nDCG", str(over), "", "", spread, "≤ 2", over <= 2)
    job = f"share of the best possible gain in {metric}"
    yield Row(job, f"{kept:.0%}", "", "", f"at least {min(shares_of_best):.0%}", "≥ 60%", bool(kept >= 0.6))


def changes_on_test_part(tuning, metric):
    points = tuning.curves[tuning.curves["part"] == "test"]
    plain = points.iloc[0]
    gains = direction(metric) * (points[metric] - plain[metric])
    return points[["method", "diversity"]].assign(loss=1 - points["ndcg"] / plain["ndcg"], gain=gains)


def along(curve, column, diversity):
    return np.interp(diversity, [0, *curve.index], [0, *curve[column]])


def best_gain(curve):
    diversities = np.linspace(0, 1, 1001)
    return along(curve, "gain", diversities)[along(curve, "loss", diversities) <= BUDGET].max()


def repeats(svc, pools, tunings, question):
    series = pd.read_csv(Path(COLLECTIONS, "collections.csv")).rename(columns={"movieId": "item_id"})

    def count(pool, settings):
        rows = svc.rerank(pool, publish=False, **settings).to_pandas().merge(series)
        return rows.loc[rows.duplicated(["user_id", "collection"]), "user_id"].nunique()

    personal = svc.build_pool("personal", "svd")
    by_time = svc.build_pool("by-time", "svd", split=svc.split("holdout"))
    cases = {
        "score kept, no split": [(personal, svc.tune(personal, BUDGET, **question))],
        "score kept, split by time": [(by_time, svc.tune(by_time, BUDGET, loss="score_kept", **question))],
        "nDCG, split by time": [(by_time, svc.tune(by_time, BUDGET, **question))],
        "nDCG, mean of the random splits": list(zip(pools, tunings, strict=True)),
    }
    for case, tuned in cases.items():
        before = np.mean([count(pool, {"method": "top"}) for pool, _ in tuned])
        after = np.mean([count(pool, tuning.settings) for pool, tuning in tuned])
        share = after / before
        job = f"lists with two films of one series: {case}"
        yield Row(job, f"{after:.0f}", "plain lists", f"{before:.0f}", f"{share:.2f}x", "≤ 0.2x", bool(share <= 0.2))
