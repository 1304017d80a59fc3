"""One definition of a hit and of a mean, behind every call that measures."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import divsvc
from divsvc.metrics.registry import METRICS
from tests.evaluation.oracles import compute_ndcg
from tests.support import cli, contents

ACCURACY = [name for name, metric in METRICS.items() if metric.needs == "truth"]
SECOND_RANK_GAIN = 1 / np.log2(3)


def build_list(items, user="ann"):
    return pd.DataFrame({"user": user, "item": list(items), "rank": range(len(items))})


@pytest.mark.parametrize("min_rating", [None, 4])
@pytest.mark.parametrize("pool", ["trial", "shared"])
def test_tune_and_evaluate_give_one_value(svc, pool, min_rating):
    svc.build_pool("shared", split="holdout")
    tuning = svc.tune(pool, 1, loss="score_kept", methods="mmr", diversities=[0.6], min_rating=min_rating)
    runs = [svc.rerank(pool, "top"), svc.rerank(pool, "mmr", 0.6)]
    names = list(METRICS)
    for part in ("validation", "test"):
        result = svc.evaluate(runs, part=part, baseline=runs[0], min_rating=min_rating)
        np.testing.assert_allclose(tuning.curves.query("part == @part")[names], result.to_pandas()[names], atol=1e-6)
    columns = ["change", "low", "high", "relative", "relative_low", "worse_off"]
    expected = result.changes.set_index("metric").loc["ndcg", columns].tolist()
    assert tuning.changes.set_index("metric").loc["ndcg", columns].tolist() == pytest.approx(expected)


def test_runs_tables_truth_tables_and_the_command_line_give_one_value(svc, db):
    run = svc.rerank("trial", "mmr", name="ours")
    table = run.to_pandas()[["user_id", "item_id", "rank"]]
    held_out = svc.stored_split().to_pandas().query("part != 'train'")
    assert len(table.merge(held_out.query("part == 'validation'"))) > 10
    printed = pd.read_csv(io.StringIO(cli("evaluate", "ours", "--format", "csv", "--db", db).stdout))
    values = [
        printed["ndcg"][0],
        svc.evaluate(run)["ndcg"],
        svc.evaluate(table, split="holdout")["ndcg"],
        svc.evaluate(table, truth=held_out)["ndcg"],
        svc.evaluate(table, split=svc.split("mine", truth=held_out))["ndcg"],
    ]
    assert values == pytest.approx([compute_ndcg(table, held_out).mean()] * 5)


def test_compare_has_the_default_method_and_the_values_of_evaluate(svc):
    metrics = svc.compare("trial", user=3).metrics.set_index("method").drop(columns="diversity")
    run = svc.rerank("trial", users=[3])
    assert metrics.index.tolist() == ["top", run.method, "coverage", "mmr", "topic"]
    expected = svc.evaluate(run).to_pandas()[metrics.columns].iloc[0]
    assert metrics.loc[run.method].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(("listed", "remaining"), [("AB", "B"), ("CAB", "CB"), ("BCA", "BC"), ("ACDB", "CDB")])
def test_a_validation_item_is_neither_a_hit_nor_a_miss(abcd, listed, remaining):
    truth = pd.DataFrame({"user": "ann", "item": list("ABD"), "part": ["validation", "test", "test"]})
    found = abcd.evaluate(build_list(listed), truth=truth).to_pandas()
    expected = abcd.evaluate(build_list(remaining), truth=truth[1:]).to_pandas()
    np.testing.assert_allclose(found[ACCURACY], expected[ACCURACY])
    assert abcd.evaluate(build_list("A"), truth=truth)["ndcg"] is None
    assert abcd.evaluate(build_list("BA"), truth=truth, part="validation")["mrr"] == 0.5


def test_a_user_whose_items_are_all_graded_0_scores_0(abcd):
    listed = pd.concat([build_list("A", user) for user in ("ann", "bob", "cy")])
    truth = {"user": ["ann", "bob"], "item": ["A", "A"], "label": [1, 0]}
    found = abcd.evaluate(listed, truth=truth).per_user()
    np.testing.assert_array_equal(found["precision"], [1, 0, np.nan])
    assert abcd.evaluate(listed, truth=truth, min_rating=1)["precision"] == 1


@pytest.fixture
def arms(abcd):
    """100 users an arm, each shown A then B."""
    return {
        name: pd.concat([build_list("AB", user) for user in range(first, first + 100)])
        for name, first in (("a", 0), ("b", 100))
    }


@pytest.mark.parametrize("click_count", [5, 0])
def test_between_different_users_those_with_no_hit_count_as_0(abcd, arms, click_count):
    clicks = {"user": [*range(50), *range(100, 100 + click_count)], "item": ["B"] * 50 + ["A"] * click_count}
    segments = {"user": range(200), "segment": ["even", "odd"] * 100}
    result = abcd.evaluate(arms, truth=clicks, baseline="a", by=segments)
    a = (np.arange(100) < 50) * SECOND_RANK_GAIN
    b = (np.arange(100) < click_count) * 1.0
    changes = result.changes.set_index(["segment", "metric"])
    for segment, users in (("all", slice(None)), ("even", slice(None, None, 2))):
        test = stats.ttest_ind(b[users], a[users], equal_var=False)
        expected = [b[users].mean() / a[users].mean() - 1, *test.confidence_interval(), test.pvalue, len(a[users])]
        row = changes.loc[(segment, "ndcg"), ["relative", "low", "high", "p_value", "users"]]
        assert row.tolist() == pytest.approx(expected)
    assert (changes.loc["all"].loc[ACCURACY, "high"] < 0).all()
    assert result["ndcg"].tolist() == pytest.approx([a.mean(), b.mean()])


def test_arms_have_one_value_as_sets_as_segments_and_in_separate_calls(abcd, arms):
    clicks = {"user": [*range(50), *range(100, 105)], "item": ["B"] * 50 + ["A"] * 5}
    expected = pytest.approx([0.5 * SECOND_RANK_GAIN, 0.05])
    both = pd.concat(arms.values())
    by = {"user": range(200), "arm": ["a"] * 100 + ["b"] * 100}
    segmented = abcd.evaluate(both, truth=clicks, by=by)
    assert segmented.segments["ndcg"].tolist() == expected
    assert segmented["ndcg"] == abcd.evaluate(both, truth=clicks)["ndcg"]
    assert [abcd.evaluate(arm, truth=clicks, score_all_users=True)["ndcg"] for arm in arms.values()] == expected
    among_clickers = pytest.approx([SECOND_RANK_GAIN, 1])
    assert abcd.evaluate(arms, truth=clicks, score_all_users=False)["ndcg"].tolist() == among_clickers
    assert [abcd.evaluate(arm, truth=clicks)["ndcg"] for arm in arms.values()] == among_clickers
    with pytest.raises(divsvc.OptionError, match="split= or truth="):
        abcd.evaluate(both, score_all_users=True)


def test_the_arm_with_fewer_clicks_loses_in_the_documented_recipe(svc):
    svc.rerank("personal", name="home")
    arms = divsvc.assign_arms(svc.pool("personal").user_ids(), {"plain": 0.5, "varied": 0.5}, seed="spring")
    plain = svc.rerank("personal", "top", users=arms["plain"], name="home", merge=True)
    varied = svc.rerank("personal", users=arms["varied"], name="home", merge=True)
    rows = svc.show("home")
    served = {"plain": rows[rows["run_id"] == plain.id], "varied": rows[rows["run_id"] == varied.id]}
    clicks = pd.concat([served["plain"].query("rank == 2")[::2], served["varied"].query("rank == 1")[:2]])
    changes = svc.evaluate(served, baseline="plain", truth=clicks[["user_id", "item_id"]]).changes
    row = changes.set_index("metric").loc["ndcg"]
    assert row["value"] == pytest.approx(2 / len(arms["varied"])) and row["high"] < 0


def test_a_trial_does_not_change_the_metrics_in_publication_history(svc):
    svc.build_features("other", "classic")
    svc.publish(svc.rerank("trial", name="home"))
    few = svc.rerank("trial", users=[1, 2, 3])
    svc.evaluate("home", few)
    assert svc.sql("FROM publication_history WHERE name = 'home'")["catalogue_coverage"].isna().tolist() == [True]
    whole = svc.evaluate("home")
    before = svc.sql("FROM publication_history WHERE name = 'home'")
    assert before[["catalogue_coverage", "ndcg"]].iloc[0].tolist() == [whole["catalogue_coverage"], whole["ndcg"]]
    svc.evaluate("home", few)
    for options in ({"k": 3}, {"features": "other"}, {"min_rating": 4}, {"part": "validation"}):
        svc.evaluate("home", **options)
    pd.testing.assert_frame_equal(svc.sql("FROM publication_history WHERE name = 'home'"), before)
    users = svc.sql("FROM list_metrics SEMI JOIN latest_measurements USING (measurement_id) WHERE label = 'home:1'")
    assert sorted(users["user_id"]) == list(range(1, 61))


def test_measuring_forgotten_users_raises(abcd):
    scores = {"user": ["ann", "ann", "bob", "bob"], "item": list("ACAC"), "score": [2, 1, 2, 1]}
    abcd.add_pool("pair", scores)
    abcd.rerank("pair", k=2, name="home")
    merged = abcd.rerank("pair", k=2, name="home", users=["ann"], merge=True)
    runs = [
        "home:1",
        merged,
        abcd.add_run(
            "added", build_list("AC").assign(rank=[1, 2], score=1.0, pool_rank=[1, 2]), settings={"method": "top"}
        ),
    ]
    abcd.forget_users(["ann", "bob"])
    before = contents(abcd.database.path)
    for run in runs:
        with pytest.raises(divsvc.DataError, match="forgotten"):
            abcd.evaluate(run)
    for call in (abcd.tune, abcd.compare):
        with pytest.raises(divsvc.DataError, match="forgotten"):
            call("pair")
    assert contents(abcd.database.path) == before
