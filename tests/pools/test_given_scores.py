"""Scores as rankers and search indexes really write them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import divsvc
from divsvc.cli.app import app
from divsvc.ingest import typed
from tests.support import contents, lists

LOWEST = float(np.finfo(np.float32).min)
CONTRADICTORY = {"item": list("ABC"), "score": [0.1, 0.5, 0.9], "rank": [1, 2, 3]}


def keys(pool):
    return "".join(pool.to_pandas()["item_key"])


@pytest.mark.parametrize("name", ["distance", "_distance", "Distances", "cosine_distance"])
def test_a_distance_means_nearest_first(abcd, name):
    pool = abcd.add_pool("p", {"item": list("ABC"), name: [0.7, 0.0, 0.3]})
    assert keys(pool) == "BCA" and pool.columns["distance"] == name


def test_a_search_indexs_padding_is_no_candidate(svc, tmp_path):
    found = pd.DataFrame({"user": [1, 1, 1, 2, 2], "item": [4, 2, -1, -1, -1], "distance": [2, 1, *[-LOWEST] * 3]})
    found.astype({"distance": "float32"}).to_csv(tmp_path / "found.csv", index=False)
    for source in (found, tmp_path / "found.csv"):
        pool = svc.add_pool("p", source)
        assert lists(pool.to_pandas()) == {1: [2, 4]}
        assert pool.dropped == {"masked score": 3} and pool.users_without_pool == [2]
        assert "No pool for 1 user" in repr(pool)
    pool = svc.add_pool("p", {"item": [4, 2, -1, -1], "rank": [0, 1, 2, 3]})
    assert pool.to_pandas()["item_id"].tolist() == [4, 2] and pool.dropped == {"padding": 2}


def test_the_item_minus_one_is_kept_if_the_catalogue_has_it(empty):
    empty.load_items({"item_id": [-1, 2], "genres": ["a", "b"]})
    assert empty.add_pool("p", {"item": [2, -1], "score": [1, 2]}).to_pandas()["item_id"].tolist() == [-1, 2]


def test_inner_products_are_not_taken_for_distances(abcd):
    found = {"item": ["A", "B", "-1"], "distance": [0.9, 0.2, LOWEST]}
    with pytest.raises(divsvc.DataError, match=r"higher is better.*'score': 'distance'"):
        abcd.add_pool("p", found)
    assert keys(abcd.add_pool("p", found, columns={"score": "distance"})) == "AB"


def test_a_rank_that_contradicts_the_score_is_refused_until_one_is_named(abcd):
    before = contents(abcd.database.path)
    for columns in (None, {"score": "score", "rank": "rank"}):
        with pytest.raises(divsvc.DataError, match=r"contradict.*'rank': 'rank'.*'score': 'score'"):
            abcd.add_pool("p", CONTRADICTORY, columns=columns)
    assert contents(abcd.database.path) == before
    by_rank = abcd.add_pool("p", CONTRADICTORY, columns={"rank": "rank"})
    assert keys(by_rank) == "ABC" and by_rank.unused == ("score",)
    assert keys(abcd.add_pool("p", CONTRADICTORY, columns={"score": "score"})) == "CBA"
    assert keys(abcd.add_pool("p", CONTRADICTORY, columns={"score": None})) == "ABC"


def test_a_rank_breaks_ties_in_the_pool_and_in_its_lists(abcd):
    pool = abcd.add_pool("p", {"item": list("ABCD"), "score": [1, 1, 1, 2], "rank": [4, 3, 2, 1]}, size=3)
    assert keys(pool) == "DCB"
    assert keys(abcd.rerank(pool, k=3, method="top")) == "DCB"


@pytest.mark.parametrize("mask", [LOWEST, -np.inf, np.finfo(np.float64).min])
def test_a_masked_row_may_have_any_item(abcd, mask):
    pool = abcd.add_pool("p", {"item": ["A", "A", "nothing", None, "B"], "score": [0.9, *[mask] * 4]})
    assert keys(pool) == "A" and pool.dropped == {"masked score": 4}
    with pytest.raises(divsvc.DataError, match=r"would be empty.*masked score"):
        abcd.add_pool("p", {"item": ["A"], "score": [mask]})


@pytest.mark.parametrize(
    ("last", "words"), [("Z", r"'Z' \(row 4\)"), ("B", r"'B' \(row 3 and row 4\)"), (None, "row 4: item is missing")]
)
def test_errors_point_past_the_dropped_rows(abcd, monkeypatch, last, words):
    monkeypatch.setattr(typed, "ROWS", 3)
    with pytest.raises(divsvc.DataError, match=words):
        abcd.add_pool("p", {"item": ["A", "A", "B", last], "score": [LOWEST, LOWEST, 2, 1]})


def test_retired_and_unknown_items_are_counted(empty):
    empty.load_items({"item_id": [1, 2, 3], "genres": list("abc")})
    empty.load_items({"item_id": [1, 2], "genres": list("ab")}, update=True)
    scores = {"user": [1, 1, 1, 2, 3], "item": [3, 9, 1, 3, 9], "score": [3, 2, 1, 1, 1], "model": ["a"] * 5}
    with pytest.raises(divsvc.DataError, match="2 unknown items"):
        empty.add_pool("p", scores)
    with pytest.raises(divsvc.OptionError, match="on_unknown"):
        empty.add_pool("p", scores, on_unknown="skip")
    pool = empty.add_pool("p", scores, on_unknown="drop")
    assert lists(pool.to_pandas()) == {1: [1]}
    assert pool.dropped == {"unknown item": 2, "retired item": 2}
    assert pool.unused == ("model",) and pool.users_without_pool == [2, 3]


@pytest.mark.parametrize("seed", range(4))
def test_untidy_scores_against_pandas(svc, monkeypatch, seed):
    monkeypatch.setattr(typed, "ROWS", 37)
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"user_id": np.repeat(np.arange(20), 9), "item_id": np.tile(np.arange(1, 10), 20)})
    rows = rows.assign(score=rng.integers(3, size=len(rows)).astype(float)).sample(frac=1, random_state=seed)
    rows["rank"] = rows.groupby("user_id")["score"].rank(method="first", ascending=False)
    masked = rng.random(len(rows)) < 0.6
    expected = rows[~masked].sort_values(["user_id", "rank"]).groupby("user_id").head(3)
    rows.loc[masked, ["item_id", "score", "rank"]] = [1, LOWEST, 0]
    pool = svc.add_pool("p", rows, size=3)
    assert lists(pool.to_pandas()) == lists(expected)
    assert pool.candidates + sum(pool.dropped.values()) == pool.reading.rows == len(rows)
    assert pool.users_without_pool == sorted(set(range(20)) - set(expected["user_id"]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.trec", "1 Q0 4 1 1250.25 bm25\n1 Q0 3 2 -0.25 bm25\n2 Q0 5 1 0.5 bm25\n"),
        ("run.txt", "1\tQ0\t4\t0\t1250.25\tbm25\n1\tQ0\t3\t1\t-0.25\tbm25\n2\tQ0\t5\t0\t0.5\tbm25\n"),
        ("top.inter", "user_id:token\titem_id:token\tscore:float\n1\t4\t1250.25\n1\t3\t-0.25\n2\t5\t0.5\n"),
        ("sheet.csv", 'user,item,score\n1,3,\N{MINUS SIGN}0.25\n1,4,"1,250.25"\n2,5,0.5\n'),
        (
            "scores.jsonl",
            '{"user":1,"item":3,"score":-0.25}\n{"user":1,"item":4,"score":1250.25}\n{"user":2,"item":5,"score":0.5}\n',
        ),
    ],
)
def test_rankers_files(svc, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = svc.add_pool("p", tmp_path / name).to_pandas()
    assert found.to_numpy().tolist() == [[1, 4, 1250.25, 1], [1, 3, -0.25, 2], [2, 5, 0.5, 1]]


def test_sparks_nested_recommendations(svc, tmp_path):
    rows = [
        {"userId": 2, "recommendations": [{"movieId": 5, "rating": 0.5}]},
        {"userId": 1, "recommendations": [{"movieId": 4, "rating": 2.0}, {"movieId": 3, "rating": 1.0}]},
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "all.parquet")
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for source in (tmp_path / "all.parquet", tmp_path / "all.jsonl", pd.DataFrame(rows)):
        assert lists(svc.add_pool("p", source).to_pandas()) == {1: [4, 3], 2: [5]}


def test_a_built_in_pool_gives_its_account(empty):
    empty.load_items({"item_id": list("AB"), "genres": list("ab")})
    empty.load_ratings({"user": ["ann", "ann", "bo"], "item": list("ABA")})
    for scorer in ("popularity", "svd"):
        pool = empty.build_pool("p", scorer, per_user=True)
        assert keys(pool) == "B" and pool.users_without_pool == ["ann"]
        assert list(pool.columns) == ["user_id", "item_id"] and pool.reading.rows == 3


def test_pools_are_listed_and_fetched(svc):
    made = svc.build_pool("personal", size=3)
    assert svc.pools()["name"].tolist() == ["popular", "personal", "trial", "personal"]
    assert svc.pools("trial")["split"].tolist() == ["holdout:1"]
    assert svc.pools("personal")["per_user"].tolist() == [True, False]
    assert svc.pool("personal").to_pandas().equals(made.to_pandas())
    assert svc.pool("personal", 1).id == svc.pool("personal:1").id != made.id
    with pytest.raises(divsvc.NotFoundError, match="did you mean 'personal'"):
        svc.pool("personel")


def test_the_command_line(db, tmp_path):
    (tmp_path / "bare.csv").write_text("0.5,3,1\n0.9,4,1\n0.7,99999,1\n")
    options = ["--columns", "score=0,item_id=1,user_id=2", "--on-unknown", "drop", "--db", str(db)]
    made = CliRunner().invoke(app, ["pool", "bare", "--from", str(tmp_path / "bare.csv"), *options])
    assert "2 candidates for 1 user" in made.output and "Dropped 1 row: unknown item" in made.output
    listed = CliRunner().invoke(app, ["pools", "bare", "--format", "csv", "--db", str(db)])
    assert listed.output.splitlines()[1].startswith("4,bare,1,bare.csv,")
