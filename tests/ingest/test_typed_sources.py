"""Values of typed sources that Arrow's defaults can't hold."""

import gzip
from datetime import datetime, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import divsvc

DATES = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 6)]


@pytest.mark.parametrize("layout", ["file", "gzip", "directory", "mixed units"])
def test_int96_dates_outside_the_range_of_nanoseconds(empty, tmp_path, layout):
    table = pa.table({"item_id": [1, 2, 3], "valid_to": DATES, "sales": [[date] for date in DATES]})
    directory = tmp_path / "items"
    directory.mkdir()
    source = directory / "part-0.parquet"
    as_spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pyarrow.parquet.write_table(table[:2] if layout == "mixed units" else table, source, **as_spark)
    if layout == "mixed units":
        precise = pa.array([pd.Timestamp(DATES[2]) + pd.Timedelta(1, "ns")], pa.timestamp("ns"))
        pyarrow.parquet.write_table(table[2:].set_column(1, "valid_to", precise), directory / "part-1.parquet")
    if layout == "gzip":
        (tmp_path / "items.parquet.gz").write_bytes(gzip.compress(source.read_bytes()))
    empty.load_items({"file": source, "gzip": tmp_path / "items.parquet.gz"}.get(layout, directory))
    values = empty.sql("SELECT value FROM item_attributes ORDER BY name, item_id")["value"]
    assert values.tolist() == ["9999-12-31", "0001-01-01", "2024-05-06"] * 2


UNUSUAL_COLUMNS = [
    pl.Series("hash", [2**100, 1], pl.Int128),
    pl.Series("hashes", [[2**100], [1]], pl.List(pl.Int128)),
    pl.Series("record", [{"hash": 2**100}, {"hash": 1}], pl.Struct({"hash": pl.Int128})),
    pl.Series("handle", [object(), object()], pl.Object),
    pl.Series("age", [timedelta(1), timedelta(2)]),
    pl.Series("digest", [b"\xff\xfe", b"\x00"]),
]


def test_unused_polars_columns_may_have_any_type(empty):
    empty.load_items({"item_id": [1, 2]})
    events = pl.DataFrame({"user_id": [7, 7], "item_id": [1, 2], "score": [1.0, 2.0]}).with_columns(UNUSUAL_COLUMNS)
    assert empty.load_ratings(events).ratings == 2
    assert empty.add_pool("pool", events).to_pandas()["item_id"].tolist() == [2, 1]
    assert divsvc.diversify_frame(events, {"item_id": [1, 2]}, method="top")["item_id"].tolist() == [2, 1]


def test_polars_int128_as_an_id_and_an_attribute(empty):
    items = pl.DataFrame([pl.Series("item_id", [1, 2], pl.Int128), *UNUSUAL_COLUMNS])
    assert empty.load_items(items).items == 2
    values = empty.sql("SELECT value FROM item_attributes WHERE name = 'hash' ORDER BY item_id")["value"]
    assert values.tolist() == [str(2**100), "1"]


@pytest.mark.parametrize("dtype", ["complex128", "longdouble"])
def test_numpy_types_that_arrow_lacks_do_not_stop_a_catalogue(dtype):
    items = pd.DataFrame({"item_id": [1, 2], "phase": pd.Series([1, 2], dtype=dtype)})
    lists = divsvc.diversify_frame({"item_id": [1, 2], "score": [1, 2]}, items, method="top")
    assert lists["item_id"].tolist() == [2, 1]


def test_a_polars_enum_is_not_nested_whatever_its_categories():
    item_ids = ["playlist", "construction"]
    scores = pl.DataFrame({"item_id": pl.Series(item_ids, dtype=pl.Enum(item_ids)), "score": [1, 2]})
    assert divsvc.diversify_frame(scores, {"item_id": item_ids}, method="top")["item_id"].tolist() == item_ids[::-1]
