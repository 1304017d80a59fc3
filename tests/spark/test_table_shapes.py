"""Nested, incomplete and ambiguous DataFrames of scores are read as other tables are."""

import pytest

pytestmark = pytest.mark.spark

ITEMS = {"item_id": [1, 2, 3], "embedding": [[1, 0], [1, 0.1], [0, 1]]}


def select_items(frame, method="top", **options):
    import divsvc.spark

    rows = divsvc.spark.rerank(frame, ITEMS, method, **options).collect()
    return [(str(row.user_id), int(row.item_id)) for row in sorted(rows)]


def test_nested_lists(spark):
    schema = "input struct<userId: string>, output struct<recommendedItems: array<string>, scores: array<double>>"
    frame = spark.createDataFrame([(("7",), (["1", "3"], [0.4, 0.6])), (("8",), None)], schema)
    assert select_items(frame) == [("7", 3), ("7", 1)]
    assert select_items(frame.select("input.userId", "output.recommendedItems")) == [("7", 1), ("7", 3)]
    with pytest.raises(Exception, match="non-finite score"):
        select_items(spark.createDataFrame([(("7",), (["1", "3"], [0.4, 0.3, 0.2]))], schema))


def test_doubtful_columns(spark):
    rows = [(7, 1, 0.1, 0.1, "a"), (7, 2, 0.2, 0.9, "a"), (7, 3, 0.3, 0.5, "b")]
    frame = spark.createDataFrame(rows, ["user_id", "item_id", "_distance", "_relevance_score", "query_id"])
    with pytest.raises(Exception, match="could each order"):
        select_items(frame.drop("query_id"))
    with pytest.raises(Exception, match="several values of 'query_id'"):
        select_items(frame.drop("_relevance_score"))
    columns = {"score": "_relevance_score", "user_id": "user_id"}
    assert select_items(frame, columns=columns) == [("7", 2), ("7", 3), ("7", 1)]


def test_missing_ids_and_unknown_recent_items_are_dropped(spark):
    rows = [(7, 2, 1.0), (7, 3, 0.9), (None, 1, 1.0), (7, None, 1.0)]
    frame = spark.createDataFrame(rows, "user_id long, item_id long, score double")
    assert select_items(frame, "ssd", diversity=0.9, k=1, recent=[99, 1], on_unknown="drop") == [("7", 3)]
