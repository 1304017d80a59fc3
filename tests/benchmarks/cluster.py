"""Spark, with two executor processes."""

import numpy as np
import pandas as pd
import pyversity

from tests.benchmarks.harness import FOLDER, faster, heading, race
from tests.benchmarks.kernels import vectors

USERS = 200_000


def spark():
    from divsvc.spark import rerank
    from tests.spark.cluster import start

    rng = np.random.default_rng(0)
    session = start()
    features = vectors(rng, 10_000, 70)
    starts = rng.integers(10_000, size=(USERS, 1))
    rows = {"user_id": np.arange(USERS).repeat(100), "item_id": ((starts + 97 * np.arange(100)) % 10_000).ravel()}
    pd.DataFrame(rows).assign(score=rng.random(USERS * 100)).to_parquet(FOLDER / "candidates.parquet")
    candidates = session.read.parquet(str(FOLDER / "candidates.parquet"))
    items = session.createDataFrame(pd.DataFrame({"item_id": range(10_000), "vector": features.tolist()}))
    shared = session.sparkContext.broadcast(features)

    def per_user(pool):
        picks = pyversity.diversify(shared.value[pool["item_id"].to_numpy()], pool["score"].to_numpy(), 10, "mmr", 0.5)
        return pool.iloc[picks.indices].assign(rank=np.arange(1, 11))

    def finish(lists):
        lists.write.format("noop").mode("overwrite").save()

    ours, theirs = race(
        lambda: finish(rerank(candidates, items, "mmr", 0.5)),
        lambda: finish(
            candidates.groupBy("user_id").applyInPandas(per_user, "user_id long, item_id long, score double, rank long")
        ),
    )
    session.stop()
    yield heading("Spark, two executors of one core: 200,000 users x 100 candidates, from Parquet")
    yield faster("divsvc.spark.rerank, mmr", ours, "applyInPandas with pyversity", theirs, 5)
