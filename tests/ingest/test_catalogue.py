import uuid

import numpy as np
import pandas as pd
import pytest

import divsvc
from tests.support import lists

ITEMS = pd.DataFrame(
    {"sku": ["007", "7", "b"], "name": ["Bond", "Seven", "Bee"], "category": [["spy"], ["x", " spy"], None]}
)


def test_text_ids_are_taken_and_shown_as_given(empty, tmp_path):
    empty.load_items(ITEMS)
    empty.load_ratings({"user": ["01", "01", "1", "01"], "item": ["007", "7", "007", "7"]})
    (tmp_path / "p.csv").write_text("user,item,score\n01,b,2\n01,007,1\n1,7,5\n")
    empty.add_pool("p", tmp_path / "p.csv")
    run = empty.rerank("p", "top", name="home")
    assert run.to_pandas()[["user_key", "item_key"]].values.tolist() == [["01", "b"], ["01", "007"], ["1", "7"]]
    assert empty.recommend("01")["item_key"].tolist() == ["b", "007"] == empty.show("home", "01")["item_key"].tolist()
    assert empty.sql("FROM user_list('home', '1')")["item_key"].tolist() == ["7"]
    assert empty.diversify(["7", "007"], [1, 2]).item_ids.tolist() == ["007", "7"]
    assert empty.sql("SELECT raters, score FROM item_scores ORDER BY item_id").values.tolist() == [[2, 2], [1, 1]]
    empty.rerank(name="spare")
    assert empty.recommend(["new", "1"], "home", fallback="spare")["user_key"].tolist() == ["new", "new", "1"]


def test_an_update_keeps_the_integers_of_text_ids(empty):
    empty.load_items(ITEMS[::-1])
    assert not empty.load_items(ITEMS).changed
    with pytest.raises(divsvc.DataError, match="update"):
        empty.load_items(ITEMS.assign(brand="acme"))
    empty.load_items({"sku": ["a", "b"]}, update=True)
    rows = empty.sql("SELECT item_key, retired FROM divsvc_internal.items ORDER BY item_id").values.tolist()
    assert rows == [["007", True], ["7", True], ["b", False], ["a", False]]


@pytest.mark.parametrize("form", ["column", "matrix", "csv", "parquet"])
def test_embeddings_become_the_default_features(empty, tmp_path, form):
    vectors = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    frame = ITEMS.assign(embedding=vectors.tolist(), authors=[["x", "y"], ["y"], []])
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    source = {"column": frame, "matrix": frame.drop(columns="embedding")}.get(form, tmp_path / f"a.{form}")
    empty.load_items(source, embeddings=vectors if form == "matrix" else None)
    stored = empty.features().to_pandas()
    assert (np.stack(stored["vector"]) == vectors).all()
    assert [list(genres) for genres in stored["genres"]] == [["spy"], ["spy", "x"], []]
    assert empty.diversify(
        ["007", "7", "b"], [3, 2, 1], 2, "top", rules=[{"at_most": 1, "per": "authors"}]
    ).item_ids.tolist() == ["007", "b"]
    reduced = empty.build_features("small", "embedding", components=2)
    assert len(reduced.to_pandas()["vector"][0]) == 2 and sum(reduced.variance_spectrum) == pytest.approx(1)


def test_hundreds_of_labels(empty):
    from tests import slow

    scores, _, genres = slow.random_pool(np.random.default_rng(1), 150, 2, 600, 0.006)
    empty.load_items({"id": np.arange(150) * 10**12, "labels": [np.flatnonzero(row).tolist() for row in genres]})
    empty.add_pool("p", {"user": [5] * 150, "id": np.arange(150) * 10**12, "score": scores})
    picks = np.array(lists(empty.rerank("p", "coverage", 0.3).to_pandas())[5]) // 10**12
    r = slow.relevance(scores)
    assert 0.7 * r[picks].sum() + 0.3 * genres[picks].any(axis=0).sum() == pytest.approx(
        slow.coverage_optimum(r, genres, 10, 0.3)
    )
    assert empty.sql("SELECT optimal, gap FROM run_lists").values.tolist() == [[True, 0]]


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ({"id": [1, 2, 1]}, "item 1 .row 1 and row 3"),
        ({"id": [1, None]}, "row 2.*missing"),
        ({"id": [1, 2], "embedding": [[1, 2], [1]]}, "2 and 1 dimensions"),
        ({"id": [1, 2], "embedding": [[1, 2], [1, np.nan]]}, "row 2.*finite"),
        ({"id": [1], "year": [20240101]}, "not a year"),
        ({"id": []}, "no items"),
        ({"title": ["a"]}, "no column for item_id"),
        ({"id": [1], "genres": [list(map(str, range(5001)))]}, "limit"),
    ],
)
def test_bad_items_are_named(empty, items, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        empty.load_items(items)
    assert len(empty.sql("FROM items")) == 0


def test_ratings_are_checked_and_replaced_only_with_update(abcd):
    with pytest.raises(divsvc.DataError, match=r"item 'A' for user 1 \(row 1 and row 2"):
        abcd.load_ratings({"user": [1, 1], "item": ["A", "A"], "rating": [1, 2]})
    abcd.load_ratings({"who": [1], "what": ["A"]}, columns={"user_id": "who", "what": "item_id"})
    with pytest.raises(divsvc.DataError, match="update"):
        abcd.load_ratings({"user": [2], "item": ["B"]})
    with pytest.raises(divsvc.DataError, match="'ann' is not a whole number"):
        abcd.load_ratings({"user": ["ann"], "item": ["B"]}, update=True)
    assert abcd.load_ratings({"user": [2], "item": ["B"]}, update=True).ratings == 1


def test_a_retired_item_is_not_picked_again_but_old_runs_stay_and_can_be_measured(abcd):
    old = abcd.rerank("abcd", "top", k=2)
    loaded = abcd.load_items({"item_id": list("ACD"), "embedding": np.eye(3)}, update=True)
    assert "the earlier 4" in loaded.headline
    new = abcd.rerank("abcd", "top", k=2)
    assert new.to_pandas()["item_key"].tolist() == ["A", "C"]
    assert abcd.diversify(list("ABCD"), [4, 3, 2, 1], 2, "top").item_ids.tolist() == ["A", "C"]
    assert abcd.rerank(**old.arguments()).to_pandas()["item_key"].tolist() == ["A", "C"]
    assert old.to_pandas()["item_key"].tolist() == ["A", "B"]
    assert abcd.evaluate(old, new)["score_kept"].tolist() == [1, 1]


def test_a_query_for_item_id_gives_the_text_ids(empty):
    empty.load_items({"sku": [str(n) for n in range(1, 13)]})
    empty.load_ratings({"user": list("abca"), "sku": ["2", "2", "2", "3"]})
    for query in ("item_id, score FROM item_scores", "item_key, score FROM item_scores JOIN items USING (item_id)"):
        assert empty.add_pool("p", f"SELECT {query}").to_pandas()["item_id"].tolist() == ["2", "3"]
    with pytest.raises(divsvc.DataError, match="use popularity"):
        empty.build_pool("q", "bayes")


def test_an_update_keeps_the_default_features_recipe(empty):
    empty.load_items(ITEMS, embeddings=np.eye(3))
    assert empty.build_features("small", components=2).record.blocks == {"embedding": 2}
    blocks = empty.build_features("default", "default", weights={"embedding": 2, "title": 0}).record.blocks
    empty.load_items(ITEMS, embeddings=np.eye(3)[::-1], update=True)
    assert empty.features().version == 3
    assert empty.features().record.blocks == blocks == {"genres": 2, "embedding": 3}


def test_embeddings_in_another_order_are_refused(empty):
    with pytest.raises(divsvc.DataError, match="another order"):
        empty.load_items(ITEMS, embeddings=pd.DataFrame(np.eye(3), index=["b", "7", "007"]))


@pytest.mark.parametrize(("attribute", "value", "first"), [("stocked", False, 2), ("price", 3.0, 2), ("new", False, 1)])
def test_rules_take_an_attributes_own_kind_of_value(empty, attribute, value, first):
    empty.load_items({"id": [1, 2], "stocked": [False, True], "price": [3.0, 1.5], "new": [True, True]})
    rule = {"at_most": 0, "attribute": attribute, "value": value}
    assert empty.diversify([1, 2], [2, 1], 1, "top", rules=[rule]).item_ids.tolist() == [first]


def test_odd_text_ids_come_back_from_csv(empty, tmp_path):
    keys = [uuid.UUID(int=1), uuid.UUID(int=2)]
    empty.load_items({"id": keys})
    rows = empty.add_pool("p", {"user": ["+44x", "-a"], "item": keys, "score": [1, 2]}).to_pandas()
    assert empty.add_pool("q", empty.export(empty.rerank("p", "top"), tmp_path / "a.csv")).to_pandas().equals(rows)
