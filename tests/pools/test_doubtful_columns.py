"""Unused columns that could give another order, or divide the rows into several lists."""

import pandas as pd
import pytest

import divsvc

ITEMS = {"item_id": [1, 2, 3, 4]}
NEAREST = [0.1, 0.2, 0.3]
RELEVANCE = [0.1, 0.9, 0.5]


def select_items(table, **options):
    return divsvc.diversify_frame(table, ITEMS, method="top", **options)["item_id"].tolist()


@pytest.mark.parametrize(
    ("chosen", "rival", "role"),
    [
        ({"_distance": NEAREST}, {"_relevance_score": RELEVANCE}, "score"),
        ({"distance": NEAREST}, {"similarity": RELEVANCE}, "score"),
        ({"distance": NEAREST}, {"rerankDistance": [3, 1, 2]}, "distance"),
        ({"_score": [3, 2, 1], "_distance": NEAREST}, {"_relevance_score": RELEVANCE}, "score"),
        ({"score": [3, 2, 1]}, {"rerank_score": RELEVANCE}, "score"),
        ({"score": [3, 2, 1], "rank": [1, 2, 3]}, {"final_rank": [3, 1, 2]}, "rank"),
        ({"_distance": NEAREST}, {"confidence": RELEVANCE}, "score"),
        ({"score": [3, 2, 1]}, {"cross_encoder": RELEVANCE}, "score"),
        ({"score": [3, 2, 1]}, {"reranker": RELEVANCE}, "score"),
        ({"rating": [5, 4, 3]}, {"als_score": RELEVANCE}, "score"),
        ({"position": [1, 2, 3]}, {"click_probability": RELEVANCE}, "score"),
    ],
)
@pytest.mark.parametrize("is_file", [False, True])
def test_a_column_that_gives_another_order(tmp_path, chosen, rival, role, is_file):
    table = pd.DataFrame({"user_id": "ann", "item_id": [1, 2, 3], **chosen, **rival})
    if is_file:
        table.to_csv(tmp_path / "scores.csv", index=False)
        table = tmp_path / "scores.csv"
    (name,) = rival
    with pytest.raises(divsvc.DataError, match=f"could each order.*--columns {role}={name}"):
        select_items(table)
    assert select_items(table, columns={role: name}) == [2, 3, 1]


@pytest.mark.parametrize(
    "columns",
    [
        {"distance": NEAREST, "relevance_score": [0.9, None, 0.1]},
        {"distance": NEAREST, "score_explanation": ["a", "c", "b"]},
        {"score": [3, 2, 1], "popularity_score": RELEVANCE, "sales_rank": [3, 1, 2], "distance": [3, 1, 2]},
        {"prediction": [3, 2, 1], "rating": [1, 5, 3]},
        {"rank": [1, 1, 2], "model_score": [1, 9, 8], "user_id": [7, 8, 8]},
    ],
)
def test_columns_that_leave_the_order_certain(columns):
    assert select_items({"item_id": [1, 2, 3], **columns}) == [1, 2, 3]


SCORES = {"item_id": [1, 2, 3, 4], "score": [0.9, 0.5, 0.8, 0.4]}


@pytest.mark.parametrize(
    "column",
    [
        {"query_id": [7, 7, 8, 8]},
        {"QueryText": ["red", "red", "red", "blue"]},
        {"sessionid": [5, 6, 7, 8]},
        {"source_item_id": [7, 7, 7, 8]},
        {"kunde": ["ann", "ann", "bob", "bob"]},
        {"kunde": ["ann", "ann", "ann", "bob"], "rank": [1, 2, 3, 1], "score": [4, 3, 2, 1]},
    ],
)
def test_a_column_that_divides_the_rows_into_lists(column):
    name = next(iter(column))
    with pytest.raises(divsvc.DataError, match=f"'{name}' could say which list.*--columns user_id={name}"):
        select_items(SCORES | column)
    lists = divsvc.diversify_frame(SCORES | column, ITEMS, method="top", columns={"user_id": name})
    assert dict(zip(lists["item_id"], lists["user_id"], strict=True)) == dict(enumerate(column[name], start=1))
    assert len(select_items(SCORES | column, columns={"user_id": None, "rank": None})) == 4


@pytest.mark.parametrize(
    "column",
    [
        {"query_id": [7, 7, 7, 7]},
        {"brand_id": [7, 7, 8, 8]},
        {"row_id": [5, 6, 7, 8]},
        {"is_new": [True, True, False, False]},
        {"margin": [0.5, 0.5, 1.0, 1.0]},
        {"user_id": [7, 7, 7, 7], "question": list("abcd"), "tag_list": ["x", "x", "y", "y"]},
        {"context": list("abcd"), "reason": ["new", "new", "trending", "trending"]},
        {"list_price": [5, 5, 6, 6]},
        {"material": ["oak", "oak", "oak", "tin"]},
        {"user_id": [7, 7, 7, 7], "seed_item_id": [1, 1, 2, 2], "request_id": ["r", "r", "r", "r"]},
    ],
)
def test_columns_that_leave_one_list(column):
    assert select_items(SCORES | column) == [1, 3, 2, 4]


def test_several_queries_of_one_user():
    table = SCORES | {"user": [1, 1, 1, 1], "query_id": [7, 7, 8, 8]}
    with pytest.raises(divsvc.DataError, match=r"several values of 'query_id' for one user.*user_id=user"):
        select_items(table)
    assert select_items(table, columns={"user_id": "user"}) == [1, 3, 2, 4]


def test_several_nested_lists_with_no_user():
    with pytest.raises(divsvc.DataError, match="several lists of items and no user column"):
        select_items({"ids": [[1, 2], [3, 4]], "distances": [[0.1, 0.2], [0.1, 0.2]]})
    assert select_items({"ids": [[1, 2]], "distances": [[0.2, 0.1]]}) == [2, 1]


def test_stored_pools_runs_and_evaluations(empty):
    empty.load_items(ITEMS | {"store_id": [1, 1, 2, 2]})
    table = SCORES | {"query_id": [7, 7, 8, 8]}
    ranked = table | {"rank": [1, 2, 3, 4], "pool_rank": [1, 2, 3, 4]}
    for call in (
        lambda: empty.add_pool("search", table),
        lambda: empty.evaluate(table),
        lambda: empty.add_run("search", ranked, {"method": "top", "k": 4}),
    ):
        with pytest.raises(divsvc.DataError, match="'query_id' could say which list"):
            call()
    assert empty.add_pool("search", table, keyed_by="query_id").to_pandas()["list_key"].tolist() == list("7788")
    assert len(empty.add_pool("joined", SCORES | {"store_id": [1, 1, 2, 2]}).to_pandas()) == 4

    reranked = SCORES | {"user_id": [7] * 4, "rerank_score": [4, 3, 2, 1]}
    truth = {"user_id": [7], "item_id": [2]}
    with pytest.raises(divsvc.DataError, match="could each order"):
        empty.evaluate(reranked, truth=truth)
    assert empty.evaluate(reranked | {"rank": [1, 2, 3, 4]}, truth=truth, k=2)["recall"] == 1


@pytest.mark.parametrize("items", [["[1, 3]"], [[[1, 0.1], [3, 0.4]]]])
def test_lists_that_are_not_unnested_name_the_supported_shapes(items):
    with pytest.raises(divsvc.DataError, match="a row for each id, or parallel lists"):
        select_items({"user": [7], "items": items, "score": [1]}, columns={"item_id": "items"})


def test_a_text_id_among_integer_items():
    with pytest.raises(divsvc.DataError, match="unknown item: a non-integer item id of user 7"):
        select_items({"user": [7, 7], "item_id": ["1", "mug"], "score": [2, 1]})
