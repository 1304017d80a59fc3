import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import divsvc
from divsvc.ingest import typed
from divsvc.pools import builder
from divsvc.storage.streams import Spool
from tests.support import contents, lists

SCORES = pd.DataFrame({"userId": [2, 1, 1, 1], "MovieID": [5, 9, 3, 4], "Prediction": [0.5, 1.0, 1.0, 7.0]})
RANKED = [[1, 4, 7.0, 1], [1, 3, 1.0, 2], [1, 9, 1.0, 3], [2, 5, 0.5, 1]]


def test_scores_come_from_anywhere(svc, tmp_path):
    SCORES.to_csv(tmp_path / "a.csv")
    SCORES.to_parquet(tmp_path / "a[1].parquet")
    SCORES.to_parquet(tmp_path / "k=5", partition_cols=["userId"])
    (tmp_path / "k=5" / "_SUCCESS").touch()
    svc.save_table("scores", SCORES)
    arrow = pa.table(SCORES)
    frames = [SCORES, SCORES.set_index("userId"), SCORES.astype("category"), SCORES.astype(float)]
    arrows = [pl.from_arrow(arrow), arrow, arrow.to_reader()]
    files = [tmp_path / "a.csv", tmp_path / "a[1].parquet", str(tmp_path / "k=5")]
    for version, source in enumerate([*frames, *arrows, *files, "SELECT * FROM analyst.scores"], 1):
        pool = svc.add_pool("mine", source)
        assert pool.to_pandas().values.tolist() == RANKED and pool.version == version


def test_columns_ranks_and_a_list_for_everyone(svc):
    pool = svc.add_pool(
        "a", SCORES.set_axis(list("uip"), axis=1), columns={"user_id": "u", "item_id": "i", "score": "p"}
    )
    assert pool.to_pandas().values.tolist() == RANKED
    ranked = svc.add_pool("b", {"item": [7, 8, 9], "rank": [3, 1, 2]}).to_pandas()
    assert ranked["item_id"].tolist() == [8, 9, 7] and ranked["user_id"].isna().all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"MovieID": [5, 999, 3, 998]}, r"2 unknown items: item 999 for user 1 \(row 2\), item 998"),
        ({"MovieID": [5, 9, 9, 9]}, r"2 duplicates: item 9 for user 1 \(row 2 and row 3\)"),
        ({"Prediction": [np.nan, 1, np.inf, 1]}, r"2 non-finite scores: item 5 for user 2 \(row 1\), item 3"),
        ({"userId": [1, 1, None, 1]}, "row 3: userId is missing"),
        ({"score": 1}, "could each be"),
    ],
)
def test_bad_scores_are_counted_with_examples(svc, change, words):
    before = contents(svc.database.path)
    with pytest.raises(divsvc.DataError, match=words):
        svc.add_pool("bad", SCORES.assign(**change))
    assert contents(svc.database.path) == before


def test_exclusions_come_before_the_cut(abcd):
    scores = {"item": list("ABCD"), "score": [0.9, 0.8, 0.6, 0.5]}
    assert abcd.add_pool("p", scores, size=2, exclude=["A", "B"]).to_pandas()["item_key"].tolist() == ["C", "D"]
    personal = {"user": ["ann"] * 2 + ["bo"] * 2, "item": list("ABAB"), "score": [2, 1, 2, 1]}
    pool = abcd.add_pool("p", personal, size=1, exclude={"user": ["bo", "other"], "item": ["A", "A"]})
    assert pool.to_pandas()[["user_key", "item_key"]].values.tolist() == [["ann", "A"], ["bo", "B"]]
    assert pool.dropped == {"excluded": 1, "beyond size": 1}
    pool = abcd.add_pool("p", scores, exclude=["Z"])
    assert pool.candidates == 4 and "'Z'" in pool.notes[-1]


def test_item_scores_and_genre_tables_against_pandas(svc):
    ratings = svc.sql("FROM ratings")
    items = svc.sql("FROM items")
    expected = ratings.groupby("item_id")["rating"].agg(["mean", "count", "sum"])
    found = svc.sql("FROM item_scores ORDER BY item_id")
    weight = expected["count"].mean()
    bayes = (expected["sum"] + weight * ratings["rating"].mean()) / (expected["count"] + weight)
    assert found[["avg_rating", "raters", "score", "bayes_score"]].to_numpy() == pytest.approx(
        expected.assign(bayes=bayes).to_numpy()
    )
    for pool, scores in ((svc.build_pool("b", "bayes", 7), bayes), (svc.build_pool("p", size=7), expected["sum"])):
        assert pool.to_pandas()["item_id"].tolist() == scores.nlargest(7).index.tolist()
    pairs = items.explode("genres").merge(ratings, on="item_id")
    assert svc.sql("FROM genre_stats ORDER BY genre")["ratings"].tolist() == pairs.groupby("genres").size().tolist()
    parts = pairs.assign(part=1 / pairs.groupby(["user_id", "item_id"])["genres"].transform("size"))
    shares = parts.groupby(["user_id", "genres"])["part"].sum() / ratings.groupby("user_id").size()
    assert svc.sql("FROM user_genres ORDER BY user_id, genre")["share"].tolist() == pytest.approx(shares.tolist())


@pytest.mark.parametrize("size", [1, 20, 500])
def test_personal_popularity_against_a_loop(svc, size):
    ranking = svc.build_pool("all", size=1000).to_pandas()["item_id"].tolist()
    rated = lists(svc.sql("FROM ratings"))
    pool = svc.build_pool("mine", size=size, per_user=True, exclude=ranking[1:3]).to_pandas()
    assert lists(pool) == {
        user: [i for i in ranking if i not in seen + ranking[1:3]][:size] for user, seen in rated.items()
    }
    assert (pool["pool_rank"] == pool.groupby("user_id").cumcount() + 1).all()


def test_svd_against_a_dense_decomposition(svc):
    table = svc.sql("FROM ratings").pivot(index="user_id", columns="item_id", values="rating")
    directions = np.linalg.svd(table.fillna(0))[2][:55]
    scores = (table.fillna(0) @ directions.T @ directions).set_axis(table.columns, axis=1).mask(table.notna())
    scores.loc[3, 150] = scores.loc[4, 151] = np.nan
    pool = svc.build_pool("svd", "svd", 500, components=55, exclude={"user": [3, 4], "item": [150, 151]}).to_pandas()
    found = pool.pivot(index="user_id", columns="item_id", values="score").reindex_like(scores)
    assert found.to_numpy() == pytest.approx(scores.to_numpy(), abs=1e-3, nan_ok=True)
    short = svc.build_pool("svd", "svd", 9, components=55, exclude={"user": [3, 4], "item": [150, 151]}).to_pandas()
    assert short.equals(pool[pool["pool_rank"] <= 9].reset_index(drop=True))


def test_chunks_row_order_and_spilling_change_nothing(svc, monkeypatch):
    rows = svc.sql("SELECT user_id, item_id, round(score, 1) AS score FROM candidates WHERE pool_id = 3")
    rows = rows.sample(frac=0.7, random_state=0)
    request = {"method": "calibrated", "rules": [{"exclude": "rated"}, {"exclude": [20]}], "publish": False}

    def outcome(source):
        pool = svc.add_pool("p", source, split="holdout")
        runs = [svc.rerank(pool, **request), svc.rerank(pool, users=[60, 2, 31], **request)]
        frames = [*(run.to_pandas() for run in runs), svc.evaluate(runs).per_user()]
        tuning = svc.tune(pool, methods="mmr", diversities=0.3, loss="score_kept", max_loss=0.5)
        return len(pool.record.chunk_starts), [
            *(frame.drop(columns=["run_id", "run"], errors="ignore") for frame in frames),
            tuning.curves,
            tuning.changes,
        ]

    whole = outcome(rows.sort_values("user_id"))
    monkeypatch.setattr(builder, "CHUNK_ROWS", 700)
    monkeypatch.setattr(typed, "ROWS", 333)
    monkeypatch.setattr(Spool, "IN_MEMORY", 900)
    for source in (rows, rows.sort_values("user_id")):
        cut = outcome(source)
        assert whole[0] == 1 and cut[0] > 5
        for a, b in zip(whole[1], cut[1], strict=True):
            pd.testing.assert_frame_equal(a, b)
