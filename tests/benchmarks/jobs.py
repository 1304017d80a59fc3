"""Jobs that run in a process of their own, so that their start-up and peak memory can be measured."""

import os
import time


def classic_lists(folder, path):
    """From CSV to the three stored classic lists."""
    import divsvc

    svc = divsvc.open(path)
    svc.load(folder, preset="classic")
    scale = 0.8 * svc.sql("SELECT max(score) FROM candidates").iloc[0, 0]
    for method, diversity in (("coverage", 0.5), ("mmr", 0.7), ("topic", 0.7)):
        svc.rerank("popular", method, diversity, score_scale=scale)


def pandas_path(folder):
    import pandas as pd
    from sklearn.decomposition import PCA

    pd.read_csv(f"{folder}/movies.csv")
    ratings = pd.read_csv(f"{folder}/ratings.csv")
    totals = ratings.groupby("movieId")["rating"].agg(["mean", "count"])
    (totals["mean"] * totals["count"]).nlargest(50)
    genome = pd.read_csv(f"{folder}/genome-scores.csv")
    PCA().fit_transform(genome.pivot(index="movieId", columns="tagId", values="relevance").fillna(0))


def rerank(path, pool, on_one_core=False):
    """The best time of two, on a service that is open."""
    if on_one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.environ["DIVSVC_THREADS"] = "1"
    import divsvc

    svc = divsvc.open(path)
    taken = []
    for _ in range(2):
        started = time.perf_counter()
        svc.rerank(pool, name=pool)
        taken.append(time.perf_counter() - started)
    return min(taken)


def pyversity_rerank(path, pool_id, features_id, out):
    """The same job as a team's own script: read the pool from DuckDB, loop, write back."""
    import duckdb
    import numpy as np
    import pyarrow as pa
    import pyversity

    started = time.perf_counter()
    connection = duckdb.connect(out)
    connection.execute(f"ATTACH '{path}' AS stored (READ_ONLY)")
    items = connection.sql(f"FROM stored.item_features WHERE feature_set_id = {features_id}").to_arrow_table()
    vectors = items["vector"].combine_chunks().flatten().to_numpy().reshape(len(items), -1)
    row_of = np.zeros(items["item_id"].to_numpy().max() + 1, int)
    row_of[items["item_id"].to_numpy()] = np.arange(len(items))
    pool = connection.sql(
        f"SELECT user_id, item_id, score FROM stored.candidates WHERE pool_id = {pool_id}"
    ).fetchnumpy()
    rows = row_of[pool["item_id"]].reshape(-1, 100)
    scores = pool["score"].reshape(-1, 100)
    scores = (scores - scores[:, -1:]) / (scores[:, :1] - scores[:, -1:])
    picks = np.array(
        [pyversity.diversify(vectors[r], s, 10, "mmr", 0.5).indices for r, s in zip(rows, scores, strict=True)]
    )
    places = (picks + 100 * np.arange(len(picks))[:, None]).ravel()
    ranks = {"rank": np.tile(np.arange(1, 11), len(picks)), "pool_rank": picks.ravel() + 1}
    connection.register("lists", pa.table({name: values[places] for name, values in pool.items()} | ranks))
    connection.execute("CREATE TABLE results AS FROM lists")
    connection.close()
    return time.perf_counter() - started
