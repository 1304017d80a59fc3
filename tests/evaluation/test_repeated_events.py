"""Splits of logs in which a user comes back to an item, or which label their rows."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import divsvc
from divsvc.storage.feature_inputs import tag_counts
from tests.builds import skip_without_build
from tests.evaluation.oracles import compute_ndcg

PAIR = ["user_id", "item_id"]
REPEAT_PURCHASE = pd.DataFrame(
    {
        "user_id": 1,
        "item_id": [1, 2, 3, 1],
        "rated_at": pd.to_datetime(["2026-01-01", "2026-01-10", "2026-01-20", "2026-06-01"]),
    }
)


@pytest.fixture
def shop(empty):
    empty.load_items({"item_id": range(1, 9), "genres": list("xxyyzzxy")})
    return empty


@pytest.fixture
def events():
    """Simulated purchases at distinct times, in no order. Most pairs repeat."""
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user_id": generator.integers(1, 13, 240),
            "item_id": generator.integers(1, 9, 240),
            "rating": generator.integers(1, 6, 240).astype(float),
            "rated_at": pd.Timestamp("2026-01-01") + pd.to_timedelta(generator.permutation(240), "D"),
        }
    )


def get_items_by_part(split):
    return split.to_pandas().groupby("part")["item_id"].agg(list).to_dict()


def get_rows(frame):
    return frame.sort_values(["part", *PAIR])[["part", *PAIR, "rating", "rated_at"]].fillna({"rating": -1})


@pytest.mark.parametrize("options", [{"at": "2026-05-01"}, {"by": "last"}, {"by": "time"}])
def test_a_repeat_purchase_stays_in_training(shop, options):
    shop.load_ratings(REPEAT_PURCHASE)
    split = shop.split(**options)
    assert get_items_by_part(split) == {"train": [1, 2], "validation": [3], "test": [1]}
    pool = shop.add_pool("p", {"user": [1] * 3, "item": [1, 2, 4], "score": [3, 2, 1]}, split=split)
    assert shop.rerank(pool, rules=[{"exclude": "rated"}]).to_pandas()["item_id"].tolist() == [4]


def test_a_truth_table_with_times_holds_out_only_the_events_from_then_on(shop):
    shop.load_ratings(REPEAT_PURCHASE[:3])
    assert get_items_by_part(shop.split(truth=REPEAT_PURCHASE[3:])) == {"train": [1, 2, 3], "test": [1]}
    assert get_items_by_part(shop.split(truth=REPEAT_PURCHASE[:1])) == {"train": [2, 3], "test": [1]}


@pytest.mark.parametrize("batch_count", [1, 5])
@pytest.mark.parametrize("aggregate", ["last", "count", "sum"])
def test_each_part_aggregates_only_its_own_events(shop, events, aggregate, batch_count):
    for index in range(batch_count):
        shop.append_ratings(events[index::batch_count], aggregate)
    split = shop.split(at="2026-07-01", validation=0.3)
    cutoffs = pd.to_datetime([split.parameters["validation_from"], "2026-07-01 00:00:00"])
    parts = np.array(["train", "validation", "test"])[cutoffs.searchsorted(events["rated_at"], "right")]
    grouped = events.assign(part=parts).sort_values("rated_at").groupby(["part", *PAIR], as_index=False)
    expected = grouped.agg(rating=("rating", aggregate), rated_at=("rated_at", "max"))
    assert get_rows(split.to_pandas()).to_numpy().tolist() == get_rows(expected).to_numpy().tolist()
    assert (parts == "validation").sum() == pytest.approx(0.3 * (parts != "test").sum(), abs=1)


@pytest.mark.parametrize("by", ["time", "last"])
def test_a_users_training_part_is_their_history_before_validation(shop, events, by):
    shop.append_ratings(events, "count")
    rows = shop.split(by=by).to_pandas()
    last_times = events.groupby(PAIR, as_index=False)["rated_at"].max()
    starts = rows.query("part == 'validation'").merge(last_times).groupby("user_id")["rated_at"].min()
    expected = events[events["rated_at"] < events["user_id"].map(starts)].groupby(PAIR).size()
    assert rows.query("part == 'train'").set_index(PAIR)["rating"].to_dict() == expected.to_dict()
    assert rows["rating"].sum() == len(events)


def test_a_random_split_holds_out_whole_pairs(shop, events):
    shop.append_ratings(events, "count")
    rows = shop.split(by="random").to_pandas()
    assert not rows.duplicated(PAIR).any() and rows["rating"].sum() == len(events)


def test_loading_again_keeps_or_replaces_the_events(shop):
    shop.load_ratings(REPEAT_PURCHASE)
    assert not shop.load_ratings(REPEAT_PURCHASE[::-1]).changed
    assert not shop.load_ratings(shop.sql("FROM ratings")).changed
    assert len(shop.sql("FROM rating_events")) == 2
    earlier = REPEAT_PURCHASE.replace(pd.Timestamp("2026-01-01"), pd.Timestamp("2025-01-01"))
    with pytest.raises(divsvc.DataError, match="update=True"):
        shop.load_ratings(earlier)
    shop.load_ratings(earlier, update=True)
    assert shop.sql("FROM rating_events")["rated_at"].min().year == 2025
    shop.load_ratings(REPEAT_PURCHASE[:3], update=True)
    assert shop.sql("FROM rating_events").empty


def test_a_migrated_log_must_be_loaded_again_for_a_split_by_date(shop):
    shop.load_ratings(REPEAT_PURCHASE)
    shop.split("old", at="2026-05-01")
    with shop.database.write() as session:  # the state in which format 0009 is after its migration
        session.run("DELETE FROM rating_events")
        session.run("INSERT INTO missing_events VALUES (NULL, '2026-06-01'), (1, '2026-06-01')")
    with pytest.raises(divsvc.DataError, match="load_ratings"):
        shop.split(at="2026-05-01")
    assert "load_ratings" in shop.split(by="last").notes[0]
    shop.load_ratings(REPEAT_PURCHASE, update=True)
    assert get_items_by_part(shop.split(at="2026-05-01"))["train"] == [1, 2]
    with pytest.raises(divsvc.DataError, match="make the split and its pools again"):
        shop.evaluate({"user": [1], "item": [1], "rank": [1]}, split="old")


@pytest.mark.parametrize("call", ["load_ratings", "append_ratings"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("label", [1, 1, 1, 1, 0]),
        ("clicked", [True] * 4 + [False]),
        ("liked", [1] * 4 + [-1]),
        ("rating", [5] * 4 + [0]),
    ],
)
def test_a_row_graded_0_or_less_is_no_hit_in_a_split_either(shop, call, name, values):
    times = pd.date_range("2026-01-01", periods=5)
    log = pd.DataFrame({"user_id": 1, "item_id": range(1, 6), name: values, "timestamp": times})
    getattr(shop, call)(log)
    last_item = {"user": [1], "item": [5], "rank": [1]}
    assert shop.evaluate(last_item, split=shop.split(by="last"))["precision"] == 0
    assert shop.evaluate(last_item, truth=log)["precision"] == 0


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"label": [1, 0, 0, 0]}, [1, 0, 0]),
        ({"label": [1, 1, 1, 1]}, [-1, -1, -1]),
        ({"label": ["view", "view", "buy", "buy"]}, [-1, -1, -1]),
    ],
)
def test_a_label_is_a_rating_only_if_it_marks_misses(shop, columns, expected):
    shop.load_ratings(REPEAT_PURCHASE.assign(**columns))
    assert shop.sql("FROM ratings ORDER BY item_id")["rating"].fillna(-1).tolist() == expected


def test_labels_extend_a_log_and_never_replace_ratings(shop):
    for day, label in enumerate([1, 0, 1, 1]):
        shop.append_ratings({"user": [1], "item": [day + 1], "label": [label]})
    assert shop.sql("FROM ratings ORDER BY item_id")["rating"].fillna(1).tolist() == [1, 0, 1, 1]
    shop.load_ratings({"user": [1], "item": [1], "rating": [4]}, update=True)
    with pytest.raises(divsvc.DataError, match="has no ratings"):
        shop.append_ratings({"user": [1], "item": [1], "label": [0]})


def test_two_labels_raise_until_one_is_named(shop):
    log = REPEAT_PURCHASE.assign(label=[1, 0, 1, 1], clicked=[0, 1, 1, 0])
    with pytest.raises(divsvc.DataError, match="could each"):
        shop.load_ratings(log)
    shop.load_ratings(log, columns={"rating": None})
    assert shop.sql("FROM ratings")["rating"].isna().all()


@skip_without_build("implicit")
def test_als_on_online_retail_scores_as_on_the_true_history(empty):
    directory = os.environ.get("DIVSVC_ONLINE_RETAIL") or pytest.skip("set DIVSVC_ONLINE_RETAIL to Online Retail")
    from implicit import als

    lines = pd.read_parquet(Path(directory, "invoice_lines.parquet")).query("Quantity > 0 and CustomerID > 0")
    log = pd.DataFrame(
        {"user_id": lines["CustomerID"].astype(int), "item_id": lines["StockCode"].factorize()[0]}
        | {"rated_at": lines["InvoiceDate"]}
    )
    empty.load_items({"item_id": log["item_id"].unique(), "genres": ["gift"] * log["item_id"].nunique()})
    empty.load_ratings(log)
    split = empty.split(by="date")
    cutoffs = pd.to_datetime([split.parameters["validation_from"], split.parameters["test_from"]])
    parts = np.array(["train", "validation", "test"])[cutoffs.searchsorted(log["rated_at"], "right")]
    expected = log.assign(part=parts).groupby(["part", *PAIR], as_index=False)["rated_at"].max()
    assert len(split.to_pandas().merge(expected)) == len(expected) == sum(split.sizes.values())

    train = split.to_pandas("train")
    rows, users = pd.factorize(train["user_id"])
    bought = csr_matrix((np.ones(len(train)), (rows, train["item_id"])))
    with threadpool_limits(1):
        model = als.AlternatingLeastSquares(factors=32, random_state=0, num_threads=1)
        model.fit(bought, show_progress=False)
    best, _ = model.recommend(np.arange(len(users)), bought, N=10)
    listed = pd.DataFrame({"user_id": users.repeat(10), "item_id": best.ravel(), "rank": [*range(10)] * len(users)})
    ndcg = empty.evaluate(listed, split=split)["ndcg"]
    assert ndcg == pytest.approx(compute_ndcg(listed, expected).mean())
    assert ndcg == pytest.approx(0.077, abs=0.006)


@pytest.mark.parametrize("call", ["load_ratings", "append_ratings"])
@pytest.mark.parametrize(("heading", "precision"), [("label", 0), ("rating", 1)])
def test_a_rating_that_contradicts_its_label_raises_until_one_is_named(shop, call, heading, precision):
    times = pd.date_range("2026-01-01", periods=5)
    log = pd.DataFrame({"user": 1, "item": range(1, 6), "rating": 3, "label": [1, 1, 1, 1, 0], "timestamp": times})
    with pytest.raises(divsvc.DataError, match=r"1 row with 'rating' above 0.*'label'.*columns="):
        getattr(shop, call)(log)
    getattr(shop, call)(log, columns={"rating": heading})
    assert shop.evaluate({"user": [1], "item": [5], "rank": [1]}, split=shop.split(by="last"))["precision"] == precision


@pytest.mark.parametrize("labels", [[1, 1, 1], [1, 1, 0], ["a", "b", "c"]])
def test_a_rating_is_stored_beside_a_label_that_agrees(shop, labels):
    shop.load_ratings({"user": [1, 1, 1], "item": [1, 2, 3], "rating": [5, 3, 0], "label": labels})
    assert shop.sql("FROM ratings ORDER BY item_id")["rating"].tolist() == [5, 3, 0]


@pytest.mark.parametrize(
    ("extra_columns", "columns"), [({}, None), ({"rating": 3}, None), ({"clicked": 0}, {"rating": "label"})]
)
def test_count_leaves_out_the_events_that_are_labelled_as_misses(shop, extra_columns, columns):
    times = pd.date_range("2026-01-01", periods=6)
    log = pd.DataFrame({"user": 1, "item": [1, 1, 1, 2, 3, 1], "label": [1, 0, 2, 1, 0, 0], "timestamp": times})
    shop.append_ratings(log.assign(**extra_columns), aggregate="count", columns=columns)
    assert shop.sql("FROM ratings ORDER BY item_id")["rating"].tolist() == [2, 1, 0]
    split = shop.split(at="2026-01-05")
    assert shop.evaluate({"user": [1, 1], "item": [1, 3], "rank": [1, 2]}, split=split)["precision"] == 0


def test_events_survive_a_prune_and_go_with_their_user(shop, events):
    shop.load_ratings(events.drop(columns="rating"))
    expected = get_rows(shop.split("before", by="last").to_pandas().query("user_id != 3"))
    shop.forget_users([3])
    shop.prune(keep=1)
    assert shop.sql("FROM rating_events WHERE user_id = 3").empty
    found = get_rows(shop.split("after", by="last").to_pandas())
    assert found.to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_split_by_date_has_the_tags_from_before_its_validation_part(shop):
    shop.load_ratings(REPEAT_PURCHASE)
    split = shop.split(at="2026-05-01")
    with shop.database.write() as session:
        session.run("""
            INSERT INTO tags (user_id, item_id, tag, tagged_at) VALUES
                (1, 1, 'before, held out later', '2026-01-02'), (1, 2, 'before', '2026-01-11'), (1, 4, 'no time', NULL),
                (1, 1, 'no time, held out', NULL), (2, 5, 'validation', '2026-01-20'), (2, 6, 'test', '2026-07-01')
        """)
        item_ids, _, use_counts = tag_counts(session, split.id, 10)
    assert (item_ids.tolist(), use_counts.tolist()) == ([1, 2, 4], [1, 1, 1])
