"""Tables with a row for each user and lists of that user's items."""

import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import divsvc

ITEMS = {"item_id": [1, 2, 3]}
RECORDS = [
    {"input": {"userId": "7"}, "output": {"recommendedItems": ["3", "1"], "scores": [0.6, 0.4]}, "error": None},
    {"input": {"userId": "9"}, "output": None, "error": "no such user"},
    {"input": {"userId": "8"}, "output": {"recommendedItems": ["1", "2"], "scores": [0.1, 0.2]}, "error": None},
]


def read_lists(source, **options):
    rows = divsvc.diversify_frame(source, ITEMS, method="top", **options)
    return {str(user): group.tolist() for user, group in rows.groupby("user_id")["item_id"]}


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet", "pandas", "normalized", "polars", "arrow", "duckdb"])
def test_input_and_output_structs(tmp_path, kind):
    table = pa.Table.from_pylist(RECORDS)
    (tmp_path / "out.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    (tmp_path / "out.json").write_text(json.dumps(RECORDS, indent=1))
    pyarrow.parquet.write_table(table, tmp_path / "out.parquet")
    source = {
        "pandas": pd.DataFrame(RECORDS),
        "normalized": pd.json_normalize(RECORDS),
        "polars": pl.DataFrame(RECORDS),
        "arrow": table,
        "duckdb": duckdb.connect().from_arrow(table),
    }.get(kind, tmp_path / f"out.{kind}")
    assert read_lists(source) == {"7": [3, 1], "8": [2, 1]}


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ({"user_id": [7], "items": [[1, 3]], "scores": [[0.4, 0.6]]}, None),
        ({"user_id": [7], "item_id": [[1, 3]], "distances": [[0.6, 0.4]], "embedding": [[1, 2, 3]]}, None),
        ({"user_id": [7], "item_ids": [[1, 3]], "predictions": [[0.4, 0.6]]}, None),
        ({"user": [{"id": 7}], "recommendations": [[3, 1]]}, None),
        ({"input": [{"userId": 7, "itemList": [1, 3]}], "output": [{"recommendedItems": [3, 1]}]}, None),
        (
            {
                "input": [{"userId": 7}],
                "output": [{"itemList": [{"itemId": 3, "score": 2}, {"itemId": 1, "score": 1}]}],
            },
            None,
        ),
        ({"who": [7], "out": [{"top": [1, 3], "p": [1, 2]}]}, {"user_id": "who", "item_id": "out.top", "score": "p"}),
    ],
)
def test_other_layouts(table, columns):
    assert read_lists(table, columns=columns) == {"7": [3, 1]}


def test_nested_pools_are_stored(empty):
    empty.load_items(ITEMS)
    pool = empty.add_pool("personal", pd.DataFrame(RECORDS[:1])).to_pandas()
    assert pool[["item_id", "score"]].to_numpy().tolist() == [[3, 0.6], [1, 0.4]]
    similar = {"input": [{"itemId": "2"}, {"itemId": "3"}], "output": [{"recommendedItems": ["3", "1"]}, None]}
    pool = empty.add_pool("similar", similar, keyed_by="itemId").to_pandas()
    assert pool[["list_key", "item_id"]].to_numpy().tolist() == [["2", 3], ["2", 1]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"user": [7, 8], "items": [[1], [1, 3]], "scores": [[1], [2]]}, "row 2: the length of 'scores' is 1"),
        ({"user": [7], "items": [[1]], "candidates": [[2]]}, "several lists of items"),
    ],
)
def test_lists_that_do_not_match(table, message):
    with pytest.raises(divsvc.DataError, match=message):
        read_lists(table)
