"""Tables in memory, and their Parquet files, down to their raw cells."""

import uuid
from collections import namedtuple
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import divsvc
from divsvc.ingest.sources import open_source
from tests.ingest.sources import ITEMS, PAIRS, cells

KEY = uuid.UUID(int=7)


@pytest.mark.parametrize("make", [dict, lambda columns: pd.DataFrame(columns, dtype=object)])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, "a", 2.0, None, float("nan")], ["1", "a", "2", None, None]),
        ([KEY, None], [str(KEY), None]),
        ([KEY, "a"], [str(KEY), "a"]),
        ([{"b", "a"}, ("c",), ["d"], None], [["a", "b"], ["c"], ["d"], None]),
        ([["ab"], "cd"], ['["ab"]', "cd"]),
        ([[1, "a"], [2]], [["1", "a"], ["2"]]),
        ([2**70, 1], [str(2**70), "1"]),
        ([date(2024, 1, 2), datetime(2024, 1, 2, 10)], ["2024-01-02", "2024-01-02 10:00:00"]),
        ([True, 2], ["true", "2"]),
        ([pd.Period("2024-01"), None], ["2024-01", None]),
        ([{"a": 1}, {"a": "x"}], [{"a": "1"}, {"a": "x"}]),
        ([np.array([1.0, 2.0]), None], [[1.0, 2.0], None]),
    ],
)
def test_python_values(make, values, expected):
    assert cells(make({"value": values}), ITEMS) == {"value": expected}


def test_an_unused_column_is_never_converted():
    class Unprintable:
        def __str__(self):
            raise AssertionError

    source = open_source(pd.DataFrame({"item": [1, 2], "extra": [Unprintable(), 1]}), PAIRS)
    assert [batch[0].to_pylist() for batch in source.batches([0])] == [[1, 2]]


@pytest.mark.parametrize("door", ["pandas", "arrow", "parquet"])
def test_periods_and_intervals_are_their_text(tmp_path, door):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2024-01", None], freq="M"),
            "span": pd.interval_range(0, 2),
            "band": pd.cut([5, 50], [0, 10, 20]),
        }
    )
    given = pa.table(frame) if door == "arrow" else frame
    expected = {"month": ["2024-01", None], "span": ["(0, 1]", "(1, 2]"], "band": ["(0, 10]", None]}
    if door == "parquet":
        given = tmp_path / "a.parquet"
        frame.drop(columns="band").to_parquet(given)  # which pandas can't write
        del expected["band"]
    assert cells(given, ITEMS) == expected


def test_arrow_extensions_and_views():
    table = pa.table(
        {
            "key": pa.array([KEY.bytes], pa.uuid()),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1.0, 2.0]])),
            "view": pa.array([["a"]], pa.list_view(pa.string_view())),
            "struct": [{"a": 1}],
        }
    )
    assert cells(table) == {"key": [str(KEY)], "tensor": [[1.0, 2.0]], "view": [["a"]], "struct": [{"a": 1}]}


RECOMMENDATIONS = {
    "user": [1, 2, 3, 4],
    "recommendations": [
        [{"item": 5, "rating": 0.5}, {"item": 6, "rating": 0.25}],
        [],
        None,
        [{"item": 7, "rating": 1.0}],
    ],
}


@pytest.mark.parametrize("door", ["dict", "pandas", "rows", "polars", "arrow", "parquet", "jsonl"])
def test_a_list_of_items_for_each_user_is_unnested(tmp_path, door):
    frame = pd.DataFrame(RECOMMENDATIONS)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    row = namedtuple("Row", ["item", "rating"])
    rows = [entries and [row(**entry) for entry in entries] for entries in RECOMMENDATIONS["recommendations"]]
    given = {
        "dict": RECOMMENDATIONS,
        "pandas": frame,
        "rows": frame.assign(recommendations=rows),
        "polars": pl.DataFrame(RECOMMENDATIONS),
        "arrow": pa.table(RECOMMENDATIONS),
    }.get(door, tmp_path / f"a.{door}")
    assert cells(given) == {"user": [1, 1, 4], "item": [5, 6, 7], "rating": [0.5, 0.25, 1.0]}
    source = open_source(given, PAIRS)
    assert source.where([1, 2], [0]) == ["row 1, entry 2", "row 4, entry 1"]
    assert "unnested 'recommendations'" in source.notes[0]


def test_lists_under_the_callers_own_names_are_unnested():
    table = {"member": [1], "top": [[{"isbn": "a", "p": 0.5}]]}
    assert cells(table, PAIRS | {"member", "isbn", "p"}) == {"member": [1], "isbn": ["a"], "p": [0.5]}


@pytest.mark.parametrize("key", ["item_id", "id", "isbn"])
def test_a_list_that_describes_an_item_stays(key):
    items = {key: [1], "genres": [[{"id": 1, "name": "Action"}, {"id": 2, "name": "War"}]]}
    assert cells(items, ITEMS | {"isbn"}) == items
    assert cells(items | {"user": [3]}, PAIRS | {"isbn"}) == items | {"user": [3]}


@pytest.mark.parametrize(("table", "words"), [({"a": [1], "b": [1, 2]}, "differ in length"), ({"a": "xy"}, "a list")])
def test_a_dict_that_is_no_table(table, words):
    with pytest.raises(divsvc.DataError, match=words):
        cells(table)
