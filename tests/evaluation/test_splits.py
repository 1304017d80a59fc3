import shutil

import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.values.mixing import splitmix64
from tests.support import lists


@pytest.mark.parametrize("by", ["time", "last", "random"])
def test_each_rating_is_in_one_part(svc, by):
    rows = svc.split("s", by).to_pandas()
    assert rows.drop(columns="part").equals(svc.sql("FROM ratings ORDER BY user_id, item_id")[rows.columns[1:]])
    sizes = rows.groupby(["user_id", "part"]).size().unstack()
    for part, share in (("test", 0.2), ("validation", 0.1)):
        assert (
            abs(sizes[part] - (1 if by == "last" else sizes.sum(axis=1) * share)) <= (0 if by == "last" else 0.6)
        ).all()
    times = rows.groupby(["user_id", "part"])["rated_at"].agg(["min", "max"]).unstack()
    in_order = (times["max", "train"] <= times["min", "validation"]) & (
        times["max", "validation"] <= times["min", "test"]
    )
    assert in_order.all() == (by != "random")
    assert svc.split("s", by).to_pandas().equals(rows)
    assert by != "random" or not svc.split("s", by, seed=1).to_pandas().equals(rows)


def test_a_truth_table_is_held_out_of_training(svc):
    truth = svc.sql("SELECT user_id, item_id FROM ratings WHERE item_id % 5 = 0")
    rows = svc.split("mine", truth=truth).to_pandas()
    assert ((rows["part"] == "train") == (rows["item_id"] % 5 != 0)).all()
    parts = rows[rows["part"] != "train"].groupby("part")["user_id"].agg(set)
    assert not parts["test"] & parts["validation"] and abs(len(parts["test"]) - len(parts["validation"])) <= 1
    with pytest.raises(divsvc.DataError, match="'dev'"):
        svc.split("mine", truth=truth.assign(part="dev"))


def test_nothing_held_out_reaches_what_is_judged_on_it(real, tmp_path):
    """Scramble every held-out rating and its tags: pools, features, preferences and popularity must not move."""

    def judged(service):
        found = []
        for scorer, per_user in (("svd", None), ("popularity", True), ("bayes", None)):
            pool = service.build_pool("judged", scorer, per_user=per_user, split="holdout")
            found.append(pool.to_pandas())
            for method, options in (
                ("mmr", {}),
                ("calibrated", {}),
                ("ssd", {"recent": 3 if pool.lists > 1 else None}),
            ):
                run = service.rerank(pool, method, **options)
                found += [run.to_pandas(), service.evaluate(run).per_user()[["ild", "novelty", "miscalibration"]]]
        return found

    other = divsvc.open(shutil.copy(real.database.path, tmp_path / "other.duckdb"))
    with other.database.write() as session:
        held = "(SELECT user_id, item_id FROM split_ratings WHERE part <> 'train')"
        session.run(f"DELETE FROM ratings WHERE (user_id, item_id) IN {held} AND item_id % 2 = 0")
        session.run(f"UPDATE ratings SET rating = 0.5 WHERE (user_id, item_id) IN {held}")
        session.run(f"UPDATE tags SET tag = 'leak' WHERE (user_id, item_id) IN {held}")
        session.run("UPDATE split_ratings SET rating = 0.5, rated_at = '2030-01-01' WHERE part <> 'train'")
        session.run("INSERT INTO split_ratings SELECT 1, 'test', range, 193609, 5, '2030-01-01' FROM range(1, 300)")
    for service in (real, other):
        service.build_features()
    assert not np.array_equal(*(np.stack(s.features().to_pandas()["vector"]) for s in (real, other)))
    assert all(a.equals(b) for a, b in zip(judged(real), judged(other), strict=True))
    train = lists(real.sql("FROM split_ratings WHERE part = 'train'"))
    counts = real.sql("SELECT item_id, sum(rating) AS total FROM split_ratings WHERE part = 'train' GROUP BY ALL")
    top = real.build_pool("top", split="holdout", per_user=True, size=1).to_pandas().merge(counts)
    assert (top["score"] == top["total"]).all() and not any(
        row.item_id in train[row.user_id] for row in top.itertuples()
    )


def test_the_shuffle_gives_splitmix64s_published_values():
    values = splitmix64(np.array([1234567], np.uint64), np.arange(1, 4))
    assert values.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize("by", ["random", "time"])
def test_whether_one_item_is_held_out_says_nothing_of_another(empty, by):
    users, items = np.divmod(np.arange(2000 * 60), 60)
    empty.load_items({"item_id": range(60), "genres": ["x"] * 60})
    empty.load_ratings({"user": users, "item": items, "timestamp": np.full(len(users), 1_700_000_000)})
    first, second = (empty.split("s", by, seed=seed).to_pandas()["part"].to_numpy() == "test" for seed in (0, 1))
    flags = first.reshape(2000, 60)
    correlations = np.corrcoef(flags.T)[np.triu_indices(60, 1)] + 1 / 59  # each user has just 12 held out
    assert np.abs(correlations).max() < 0.11 and correlations.std() == pytest.approx(2000**-0.5, rel=0.1)
    assert np.abs(flags.mean(axis=0) - 0.2).max() < 0.04
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.015


def test_ndcg_on_a_random_split_agrees_with_numpys(real):
    def ndcg(split):
        return real.evaluate(real.rerank(real.build_pool("p", "svd", split=split), "top"))["ndcg"]

    ratings = real.sql("SELECT user_id, item_id FROM ratings ORDER BY ALL")
    place = ratings.assign(key=np.random.default_rng(0).random(len(ratings))).groupby("user_id")["key"].rank(pct=True)
    truth = ratings.assign(part=np.where(place <= 0.2, "test", "validation"))[place <= 0.3]
    ours = ndcg(real.split("ours", "random"))
    assert ours == pytest.approx(ndcg(real.split("numpy", truth=truth)), abs=0.02)
    assert ours == pytest.approx(0.32, abs=0.02)


@pytest.mark.parametrize(("by", "tied", "is_sound"), [("random", 0, False), ("time", 1, False), ("time", 0, True)])
def test_a_split_that_0_1_0_shuffled_badly_is_refused(svc, by, tied, is_sound):
    run = svc.rerank("trial", "top")
    with svc.database.write() as session:
        session.run("UPDATE splits SET parameters = ?", [f'{{"by": "{by}", "seed": 0}}'])
        if tied:
            session.run("UPDATE split_ratings SET rated_at = '2020-01-01'")
    for call in (lambda: svc.evaluate(run), lambda: svc.tune("trial", methods="mmr", diversities=[0.5])):
        if is_sound:
            assert call().headline
        else:
            with pytest.raises(divsvc.DataError, match=rf"0\.1\.0.*again with split\('holdout', by='{by}'\)"):
                call()


def test_a_split_at_one_date(svc):
    rows = svc.split("s", "date", test=0.25).to_pandas()
    times = rows.groupby("part")["rated_at"].agg(["min", "max"])
    assert times["max"]["train"] < times["min"]["validation"] and times["max"]["validation"] < times["min"]["test"]
    assert (rows["part"] == "test").mean() == pytest.approx(0.25, abs=0.01)
    day = times["min"]["test"].normalize()
    for at in (day, day.date(), str(day.date()), day.to_datetime64(), day.tz_localize("UTC").tz_convert("Asia/Tokyo")):
        rows = svc.split("s", at=at).to_pandas()
        assert ((rows["part"] == "test") == (rows["rated_at"] >= day)).all()
    for at in ("1900-01-01", "2200-01-01"):
        with pytest.raises(divsvc.DataError, match="leaves a part empty"):
            svc.split("s", at=at)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "random", "truth": {"user": [1], "item": [1]}},
        {"test": 0.3, "truth": {"user": [1], "item": [1]}},
        {"columns": {"item_id": "sku"}},
        {"on_unknown": "drop"},
        {"by": "last", "test": 0.3},
        {"by": "random", "at": "2020-01-01"},
        {"at": "2020-01-01", "test": 0.3},
        {"at": "last spring"},
    ],
)
def test_options_that_would_do_nothing_are_refused(svc, options):
    with pytest.raises(divsvc.OptionError):
        svc.split("s", **options)
    assert svc.splits()["name"].tolist() == ["holdout"]


def test_a_split_says_how_its_table_was_read_and_can_be_fetched(svc):
    truth = pd.DataFrame({"uid": [1, 1, 2, 2], "product": [1, 1, 2, 999_999], "label": 1, "page": "home"})
    with pytest.raises(divsvc.DataError, match="unknown item"):
        svc.split("mine", truth=truth)
    split = svc.split("mine", truth=truth, on_unknown="drop")
    reading = split.reading
    assert reading.columns == {"user_id": "uid", "item_id": "product", "relevance": "label"}
    assert (reading.unused, reading.merged, reading.dropped) == (("page",), 1, {"unknown item": 1})
    assert svc.stored_split("mine:1").sizes == split.sizes == split.to_pandas()["part"].value_counts().to_dict()
    assert svc.splits("mine")[list(split.sizes)].iloc[0].to_dict() == split.sizes
