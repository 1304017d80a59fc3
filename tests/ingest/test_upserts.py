"""What an upsert does with missing values, and which aggregate an append uses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import divsvc
from divsvc.cli.app import app

ITEMS = {
    "sku": ["A", "B"],
    "title": ["Kettle", "Lamp"],
    "genres": ["kitchen", "light"],
    "year": [2001, 2002],
    "embedding": [[1, 0], [0, 1]],
    "price": [5, 6],
    "adult": [False, False],
    "brand": ["Acme", "Lumo"],
    "added": ["2020-01-01", "2021-01-01"],
}
RECORDS = [
    {"sku": "A", "price": 9, "title": "Jug", "embedding": [1, 1], "added": "2022-02-02"},
    {"sku": "B", "adult": True, "genres": "decor", "year": 2012, "brand": "Zeta"},
]


def read_catalogue(service):
    items = service.sql("SELECT item_key, title, genres, year, vector FROM items JOIN item_embeddings USING (item_id)")
    rows = {key: [title, list(genres), year, list(vector)] for key, title, genres, year, vector in items.to_numpy()}
    values = service.sql("SELECT item_key, value FROM item_attributes JOIN items USING (item_id) ORDER BY name")
    for key, value in values[["item_key", "value"]].to_numpy():
        rows[key].append(value)
    return rows


@pytest.mark.parametrize("source_kind", ["pandas", "polars", "nan", "blank", "csv", "jsonl", "command"])
def test_missing_values_keep_the_stored_ones(empty, tmp_path, source_kind):
    empty.load_items(ITEMS)
    frame = pd.DataFrame(RECORDS)
    frame.to_csv(tmp_path / "batch.csv", index=False)
    frame.to_json(tmp_path / "batch.jsonl", orient="records", lines=True)
    if source_kind == "command":
        arguments = ["upsert-items", str(tmp_path / "batch.csv"), "--db", str(tmp_path / "empty.duckdb")]
        assert CliRunner().invoke(app, arguments).exit_code == 0
    else:
        sources = {
            "pandas": frame,
            "polars": pl.DataFrame(RECORDS),
            "nan": {name: [record.get(name, np.nan) for record in RECORDS] for name in frame},
            "blank": {name: [record.get(name, "") for record in RECORDS] for name in frame},
        }
        assert empty.upsert_items(sources.get(source_kind, tmp_path / f"batch.{source_kind}")).cleared == {}
    assert read_catalogue(empty) == {
        "A": ["Jug", ["kitchen"], 2001, [1, 1], "2022-02-02", "false", "Acme", "9"],
        "B": ["Lamp", ["decor"], 2012, [0, 1], "2021-01-01", "true", "Zeta", "6"],
    }


def test_a_column_of_nan_changes_nothing_unless_it_is_to_clear(empty):
    empty.load_items(ITEMS)
    batch = {"sku": ["A"], **{name: np.array([np.nan]) for name in ITEMS if name != "sku"}}
    assert empty.upsert_items(batch).unchanged == 1
    cleared = empty.upsert_items(batch, on_empty="clear").cleared
    assert cleared == dict.fromkeys(["added", "adult", "brand", "genres", "price", "title", "year"], 1)


@pytest.mark.parametrize("earlier", ["count", "sum"])
def test_a_rating_does_not_inherit_an_aggregate_that_adds(empty, earlier):
    empty.load_items({"item_id": [1, 2]})
    empty.load_ratings({"user_id": [1], "item_id": [1], "rating": [4]})
    first_batch = {"user_id": [2], "item_id": [2], "rating": [3]}
    empty.append_ratings(first_batch, earlier)
    assert empty.append_ratings(first_batch).is_repeat
    correction = {"user_id": [1], "item_id": [1], "rating": [1]}
    with pytest.raises(divsvc.DataError, match="pass aggregate='last'"):
        empty.append_ratings(correction)
    empty.append_ratings(correction, "last")
    assert empty.sql("SELECT rating FROM ratings WHERE user_id = 1")["rating"].tolist() == [1]
