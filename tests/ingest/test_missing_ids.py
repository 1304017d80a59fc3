"""What `on_unknown="drop"` leaves out: rows with no user or no item, and unknown recent items."""

import os
from pathlib import Path

import pandas as pd
import pytest

import divsvc

ITEMS = {"item_id": [1, 2, 3], "embedding": [[1, 0], [1, 0.1], [0, 1]]}
DROPPED = {"missing user": 3, "missing item": 1, "unknown item": 1}


def create_events(user="ann", missing=None):
    users = [user, missing, missing, missing, user, user, user]
    return {"user_id": users, "item_id": [1, 1, 1, 99, None, 99, 2], "score": [3, 4, 5, 1, 1, 1, 2]}


@pytest.fixture
def shop(empty):
    empty.load_items(ITEMS)
    return empty


@pytest.mark.parametrize("call", ["load_ratings", "append_ratings"])
def test_ratings(shop, call):
    with pytest.raises(divsvc.DataError, match=r"row 2: user_id is missing.*on_unknown='drop'"):
        getattr(shop, call)(create_events())
    result = getattr(shop, call)(create_events(), on_unknown="drop")
    assert result.dropped == DROPPED
    assert shop.sql("SELECT user_key, item_id FROM ratings JOIN users USING (user_id) ORDER BY ALL")[
        ["user_key", "item_id"]
    ].to_numpy().tolist() == [["ann", 1], ["ann", 2]]


def test_pools_and_evaluation(shop):
    pool = shop.add_pool("pool", create_events(), on_unknown="drop")
    assert (pool.dropped, pool.users_without_pool, pool.to_pandas()["item_id"].tolist()) == (DROPPED, [], [1, 2])
    assert shop.add_pool("keyed", create_events(), keyed_by="user_id", on_unknown="drop").dropped == DROPPED
    assert shop.evaluate(create_events(), truth=create_events(), k=2, on_unknown="drop")["precision"] == 1
    split = shop.split("given", truth=create_events(), on_unknown="drop")
    assert split.to_pandas("test")["item_id"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("user", "missing", "is_file"),
    [
        (7, float("nan"), False),
        ("ann", "", False),
        (7, "", True),
        (7, "NULL", True),
        (7, "NA", True),
        ("ann", r"\N", True),
    ],
)
def test_spellings_of_a_missing_user(tmp_path, user, missing, is_file):
    events = pd.DataFrame(create_events(user, missing))
    if is_file:
        events.to_csv(tmp_path / "events.csv", index=False)
        events = tmp_path / "events.csv"
    with pytest.raises(divsvc.DataError, match="is missing"):
        divsvc.diversify_frame(events, ITEMS, method="top")
    lists = divsvc.diversify_frame(events, ITEMS, method="top", ratings=events, on_unknown="drop")
    assert lists[["user_id", "item_id"]].to_numpy().tolist() == [[user, 1], [user, 2]]
    assert "Dropped 3 rows: missing user. Dropped 1 row: missing item." in lists.attrs["notes"][0]


def test_a_duplicate_is_reported_among_rows_with_no_user(shop):
    events = {"user_id": [None, None, 7, 7], "item_id": [1, 1, 2, 2], "rating": [1, 2, 3, 4]}
    with pytest.raises(divsvc.DataError, match=r"1 duplicate: item 2 for user 7 \(row 3 and row 4\)"):
        shop.load_ratings(events, on_unknown="drop")


def test_unknown_recent_items(shop):
    scores = {"item_id": [2, 3], "score": [1.0, 0.9]}
    options = {"k": 1, "method": "ssd", "diversity": 0.9}
    for recent, expected in [([99, 1], [3]), ([99], [2])]:
        live = shop.diversify(*scores.values(), recent=recent, on_unknown="drop", **options)
        frame = divsvc.diversify_frame(scores, ITEMS, recent=recent, on_unknown="drop", **options)
        assert live.item_ids.tolist() == frame["item_id"].tolist() == expected
        assert "1 recent item" in live.notes[0] and live.notes[0] in frame.attrs["notes"]
    with pytest.raises(divsvc.NotFoundError, match="1 unknown item in recent"):
        shop.diversify(*scores.values(), recent=[99, 1], **options)


def test_guests_of_a_real_shop(empty):
    directory = os.environ.get("DIVSVC_ONLINE_RETAIL") or pytest.skip("set DIVSVC_ONLINE_RETAIL to Online Retail")
    path = Path(directory, "invoice_lines.parquet")
    lines = pd.read_parquet(path, columns=["StockCode", "CustomerID"])
    empty.load_items(lines[["StockCode"]].drop_duplicates())
    loaded = empty.load_ratings(path, on_unknown="drop")
    assert loaded.dropped == {"missing user": lines["CustomerID"].isna().sum()}
    assert loaded.ratings == len(lines.dropna().drop_duplicates())
