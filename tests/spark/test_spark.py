import pandas as pd
import pytest

import divsvc
from tests.doors import REQUESTS, K, RawInputs, own_method
from tests.support import lists as by_user

pytestmark = pytest.mark.spark


@pytest.fixture
def rerank():
    import divsvc.spark

    return divsvc.spark.rerank


def collected(lists):
    return lists.toArrow().to_pandas().sort_values(["user_id", "rank"], ignore_index=True)


def tied_scores(svc):
    rows = svc.sql("SELECT user_id, item_id, round(score, 1) AS score FROM candidates WHERE pool_id = 2")
    svc.add_pool("tied", rows := rows.sample(frac=0.8, random_state=0))
    return rows


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_lists_are_the_local_ones(spark, rerank, svc, method):
    candidates = spark.createDataFrame(tied_scores(svc)).repartition(5)
    preferences = spark.createDataFrame(svc.sql("FROM user_genres"))
    expected = svc.rerank("tied", method).to_pandas().drop(columns="run_id")
    pd.testing.assert_frame_equal(
        collected(rerank(candidates, svc.features(), method, preferences=preferences)), expected
    )


def test_rules_any_partitioning_and_features_from_a_dataframe(spark, rerank, svc):
    rows = tied_scores(svc)
    barred = rows[::7][["user_id", "item_id"]]
    rules = [
        {"exclude": [5, 6]},
        {"at_most": 1, "per": "year"},
        {"at_most": 1, "per": "genre", "within": 2},
        {"pin": 30, "position": 2},
    ]
    expected = (
        svc.rerank("tied", rules=[*rules, {"exclude": barred}], on_infeasible="relax")
        .to_pandas()
        .drop(columns="run_id")
    )
    items = svc.sql("SELECT item_id, vector, item_features.genres, year FROM item_features JOIN items USING (item_id)")
    items = spark.createDataFrame(
        items[::-1].assign(vector=items["vector"].map(lambda v: v.tolist()), genres=items["genres"].map(list))
    )
    candidates = spark.createDataFrame(rows.set_axis(["userId", "movieId", "prediction"], axis=1))
    rules.append({"exclude": spark.createDataFrame(barred)})
    for given in (candidates.coalesce(1), candidates.repartitionByRange(7, "prediction")):
        pd.testing.assert_frame_equal(collected(rerank(given, items, rules=rules, on_infeasible="relax")), expected)


def test_output_is_registered_as_a_versioned_run(spark, rerank, svc):
    from divsvc.spark import register

    candidates = spark.createDataFrame(tied_scores(svc))
    local = svc.rerank("tied", "topic", 0.3, name="home")
    run = register(svc, "home", rerank(candidates, svc.features(), "topic", 0.3), pool="tied")
    assert (run.version, run.params, svc.recommend(1)["version"][0]) == (2, local.params, 2)
    assert svc.diff("home").empty and svc.evaluate(run)["ild"] == svc.evaluate(local)["ild"]


def test_output_for_some_users_is_merged_as_the_refusal_advises(spark, rerank, svc):
    from divsvc.spark import register

    svc.rerank("personal", "top", name="home", rules=[{"exclude_where": "year > 2000"}])
    candidates = spark.createDataFrame(tied_scores(svc).query("user_id <= 3"))
    lists = rerank(candidates, svc.features(), "top")
    with pytest.raises(divsvc.OptionError, match="merge=True"):
        register(svc, "home", lists)
    run = register(svc, "home", lists, merge=True)
    assert run.lists == 60 and "year > 2000" in run.notes[0]
    assert register(svc, "home", rerank(candidates, svc.features(), "top", rules="[]"), merge=True).notes == []
    assert register(svc, "home", lists, tolerance=0.96).lists == 3


def test_a_condition_that_no_item_meets_is_named(spark, rerank, svc):
    candidates = spark.createDataFrame(tied_scores(svc).query("user_id <= 3"))
    lists = rerank(candidates, svc.features(), "top", rules='{"at_least": 1, "where": "\'drama\' IN genres"}')
    with pytest.raises(Exception, match=r"No item meets the condition.*did you mean 'Drama'"):
        lists.collect()


def test_text_ids(spark, rerank, abcd):
    candidates = spark.createDataFrame(
        [("007", key, score) for key, score in zip("DCBA", [0.5, 0.6, 0.8, 0.9], strict=True)],
        ["user", "item", "score"],
    )
    lists = collected(rerank(candidates, abcd.features(), "mmr", 0.5, 4, score_scale=1))
    assert "".join(lists["item_id"]) == "ACDB" and set(lists["user_id"]) == {"007"}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ((None, 2, 1.0), "no user"),
        ((1, 999, 1.0), "item 999 of user 1"),
        ((1, 2, None), "must be finite"),
        ((1, 1, 2.0), "twice"),
    ],
)
def test_bad_candidates_are_named(spark, rerank, svc, row, words):
    candidates = spark.createDataFrame([(1, 1, 1.0), row], "user long, item long, score double")
    with pytest.raises(Exception, match=words):
        rerank(candidates, svc.features()).collect()
    with pytest.raises(divsvc.OptionError, match="did you mean 'Drama'"):
        rerank(candidates, svc.features(), rules=[{"at_most": 1, "genre": "drama"}])


@pytest.mark.usefixtures(own_method.__name__)
def test_every_option_gives_the_local_lists_from_the_same_raw_inputs(spark, rerank):
    raw = RawInputs()
    candidates = spark.createDataFrame(raw.scores)
    ratings = spark.createDataFrame(raw.ratings)
    for name, request in REQUESTS.items():
        if name not in divsvc.METHODS:
            expected = by_user(divsvc.diversify_frame(raw.scores, raw.items, K, ratings=raw.ratings, **request))
            assert by_user(collected(rerank(candidates, raw.items, k=K, ratings=ratings, **request))) == expected, name


def test_a_second_page_from_a_dataframe_of_the_first(spark, rerank):
    raw = RawInputs()
    candidates = spark.createDataFrame(raw.scores)
    request = {"method": "dpp", "diversity": 0.6, "window": 3}
    first = rerank(candidates, raw.items, k=K, **request).repartition(3)
    whole = by_user(divsvc.diversify_frame(raw.scores, raw.items, 2 * K, **request))
    second = by_user(collected(rerank(candidates, raw.items, k=K, shown=first, **request)))
    assert second == {user: items[K:] for user, items in whole.items()}


def test_mllibs_nested_recommendations_with_masks_and_an_unknown_item(spark, rerank, abcd):
    lowest = -3.4028234663852886e38
    rows = [(7, [("B", 0.5), ("A", 1.0), ("C", lowest), ("new", 2.0)])]
    nested = spark.createDataFrame(rows, "user int, recommendations array<struct<item: string, rating: float>>")
    lists = collected(rerank(nested, abcd.features(), "top", on_unknown="drop"))
    assert lists[["user_id", "item_id", "pool_rank"]].to_numpy().tolist() == [[7, "A", 1], [7, "B", 2]]
