"""Any lists, on any truth, against a baseline and by segment."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import divsvc
from divsvc.metrics.registry import LIST_METRICS, METRICS
from tests.support import cli, contents, lists

POOL_FREE = [name for name, metric in METRICS.items() if metric.needs != "pool"]
A_THEN_B = {"user": ["ann", "ann"], "item": ["A", "B"], "rank": [1, 2]}


def table_of(run):
    return run.to_pandas()[["user_id", "item_id", "rank"]]


@pytest.mark.parametrize("name", ["relevance", "label", "grade", "clicked", "rating", "score", "purchased"])
@pytest.mark.parametrize("grades", [[0, 1], [-1, 3], [False, True]])
def test_a_grade_of_0_or_less_is_no_hit(abcd, name, grades):
    truth = {"user": ["ann", "ann"], "item": ["A", "B"], name: grades}
    split = abcd.split("s", truth=truth)
    for found in (abcd.evaluate(A_THEN_B, truth=truth), abcd.evaluate(A_THEN_B, split=split)):
        assert [found["ndcg"], found["precision"], found["mrr"]] == pytest.approx([0.6309, 0.5, 0.5], abs=1e-4)


def test_a_label_counts_beside_a_rating_and_two_labels_are_refused(abcd):
    truth = {"user": ["ann", "ann"], "item": ["A", "B"], "label": [0, 1]}
    assert abcd.evaluate(A_THEN_B, truth=truth | {"rating": [2, 5]})["mrr"] == 0.5
    for other in ("clicked", "liked"):
        both = {"user": ["ann"], "item": ["A"], other: [1], "grade" if other == "clicked" else "bought": [0]}
        with pytest.raises(divsvc.DataError, match="could each"):
            abcd.evaluate(A_THEN_B, truth=both)


def test_trec_files(abcd, tmp_path):
    (tmp_path / "qrels").write_text("q1 0 A 0\nq1 0 B 1\n")
    (tmp_path / "run.txt").write_text("q1 Q0 A 1 0.9 mine\nq1 Q0 B 2 0.8 mine\n")
    assert abcd.evaluate(tmp_path / "run.txt", truth=tmp_path / "qrels")["mrr"] == 0.5


def test_a_table_or_a_run_with_no_pool_gets_the_figures_of_the_run(svc):
    run = svc.rerank("trial", "mmr")
    rows = run.to_pandas().drop(columns="run_id")
    shuffled = rows.assign(rank=3 * rows["rank"] - 3).sample(frac=1, random_state=0)
    given = {
        "run": run,
        "ranks": pd.concat([shuffled, shuffled[:5]]),
        "scores": rows[["user_id", "item_id"]].assign(score=-rows["rank"]),
        "added": svc.add_run("elsewhere", rows, settings={"method": "mmr"}, publish=False),
    }
    result = svc.evaluate(given, split="holdout")
    found = result.to_pandas().set_index("run")
    for name in ("ranks", "scores", "added"):
        assert found.loc[name, POOL_FREE].tolist() == pytest.approx(found.loc["run", POOL_FREE].tolist())
        assert found.loc[name, ["score_kept", "overlap"]].isna().all()
    assert result.readings["ranks"].merged == 5 and svc.sql("FROM publications").empty


def test_later_events_give_the_figures_of_the_same_items_in_a_split(svc):
    run = svc.rerank("trial", "mmr")
    events = svc.stored_split().to_pandas("test")[["user_id", "item_id", "rating"]]
    for min_rating in (None, 4):
        on_events = svc.evaluate(run, truth=pd.concat([events, events]), min_rating=min_rating).per_user()
        pd.testing.assert_frame_equal(on_events, svc.evaluate(run, min_rating=min_rating).per_user())


def test_each_setting_keeps_its_own_rows(svc):
    a = svc.rerank("trial", "top")
    b = svc.rerank("trial", "mmr")
    first = svc.evaluate(a, b)
    strict = svc.evaluate(a, min_rating=4)
    svc.evaluate(a)
    stored = svc.sql("FROM run_metrics JOIN runs USING (run_id) ORDER BY measurement_id")
    assert stored["ndcg"].tolist() == [*first["ndcg"], strict["ndcg"]]
    assert stored["min_rating"].fillna(0).tolist() == [0, 0, 4]
    assert stored["settings_key"].factorize()[0].tolist() == [0, 0, 1]
    means = svc.sql("SELECT avg(ndcg) AS ndcg FROM list_metrics GROUP BY measurement_id ORDER BY measurement_id")
    assert means["ndcg"].tolist() == pytest.approx(stored["ndcg"].tolist())


def test_runs_are_compared_on_common_users_and_k(svc):
    some = list(range(1, 21))
    runs = [svc.rerank("trial", "mmr", k=5), svc.rerank("trial", "mmr", k=9), svc.rerank("trial", "mmr", users=some)]
    result = svc.evaluate(runs)
    found = result.to_pandas()[["lists", *METRICS]]
    alone = svc.evaluate(svc.rerank("trial", "mmr", k=5, users=some)).to_pandas()[found.columns]
    np.testing.assert_allclose(found, pd.concat([alone] * 3))
    assert "k = 5" in result.notes[0] and "the 20 in common" in result.notes[1]


def test_changes_against_scipy(svc):
    top = svc.rerank("trial", "top")
    result = svc.evaluate({"prod": table_of(top), "ours": svc.rerank("trial", "mmr")}, baseline="prod")
    changes = result.changes.set_index("metric")
    values = result.per_user().set_index("run")
    for name, sign in (("ndcg", 1), ("ild", 1), ("miscalibration", -1)):
        ours = values.loc["ours", name].to_numpy()
        prod = values.loc["prod", name].to_numpy()
        expected = [ours.mean() / prod.mean() - 1, *stats.ttest_rel(ours, prod).confidence_interval()]
        assert changes.loc[name, ["relative", "low", "high"]].tolist() == pytest.approx(expected)
        assert changes.loc[name, "worse_off"] == (sign * (ours - prod) < -1e-9).mean()
    assert "score_kept" not in changes.index and np.isnan(changes["low"]["gini"])
    stored = svc.sql("FROM metric_changes").set_index("metric")
    pd.testing.assert_series_equal(stored["low"][changes.index], changes["low"])


@pytest.mark.parametrize("in_both", [0, 2])
def test_the_arms_of_an_ab_test_get_unpaired_intervals(svc, in_both):
    a = svc.rerank("trial", "top", users=range(1, 26 + in_both))
    b = svc.rerank("trial", "mmr", users=range(26, 61))
    result = svc.evaluate(a, b, baseline=a)
    values = result.per_user().drop_duplicates("user_id", keep=False).set_index("run_id")["ild"]
    row = result.changes.set_index("metric").loc["ild"]
    test = stats.ttest_ind(values[b.id], values[a.id], equal_var=False)
    assert (row["low"], row["high"]) == pytest.approx(test.confidence_interval()) and not row["paired"]
    assert result["lists"].tolist() == [25 + in_both, 35]


def test_a_list_for_everyone_is_compared_as_each_users_list(svc):
    everyone = svc.rerank(svc.build_pool("all", split="holdout"), "top")
    spelt_out = table_of(everyone).drop(columns="user_id").merge(pd.DataFrame({"user_id": range(1, 61)}), how="cross")
    result = svc.evaluate(everyone, spelt_out, baseline=everyone)
    assert result.changes["change"].abs().max() < 1e-12 and len(result.changes) == len(POOL_FREE)
    assert result["score_kept"].iloc[0] == 1


@pytest.mark.parametrize("by", ["activity", "mainstream", "table"])
def test_segments_against_pandas(svc, by):
    train = svc.stored_split().to_pandas("train")
    if by == "table":
        given = pd.DataFrame({"user": range(1, 51), "country": ["se", "all"] * 25})
        segment = given.set_index("user")["country"].reindex(range(1, 61), fill_value="no segment")
    else:
        given = by
        popularity = train.groupby("item_id")["user_id"].transform("size").groupby(train["user_id"])
        numbers = popularity.size() if by == "activity" else popularity.mean()
        names = ["low", "medium", "high"] if by == "activity" else ["niche", "mixed", "mainstream"]
        segment = pd.qcut(numbers, 3, labels=names).astype(str)
    top = svc.rerank("trial", "top")
    result = svc.evaluate({"a": top, "b": svc.rerank("trial", "mmr")}, by=given, baseline=top)
    values = result.per_user()
    expected = values.groupby(["run", values["user_id"].map(segment)])["ild"].mean()
    assert result.segments.set_index(["run", "segment"])["ild"].to_dict() == pytest.approx(expected.to_dict())
    stored = svc.sql("SELECT segment, change FROM metric_changes WHERE metric = 'ild' AND segment NOTNULL")
    assert dict(stored.to_numpy()) == pytest.approx((expected["b"] - expected["a"]).to_dict())
    assert "By segment" in repr(result) and "<table" in result._repr_html_()


def test_own_metrics_get_own_ids_and_are_stored(abcd):
    margin = {"A": 1, "B": 2, "C": 4, "D": 8}
    given = {"user": ["bob", "bob", "ann"], "item": ["D", "A", "C"], "rank": [2, 1, 1]}
    metrics = {
        "margin": lambda items: sum(margin[item] for item in items),
        "it's first": lambda items, user: margin[items[0]] if user == "bob" else None,
        "length": len,
    }
    result = abcd.evaluate(given, metrics=metrics)
    assert [result[name] for name in metrics] == [6.5, 1, 1.5] and "margin" in repr(result)
    stored = abcd.sql("SELECT user_key, value FROM own_list_metrics JOIN users USING (user_id) WHERE metric = 'margin'")
    assert dict(stored.to_numpy()) == dict(result.per_user()[["user_key", "margin"]].to_numpy()) == {"bob": 9, "ann": 4}
    assert abcd.sql("SELECT value FROM metric_means WHERE metric = 'margin'")["value"].tolist() == [6.5]


def test_new_text_users_are_the_same_in_every_table(abcd):
    one = {"user": ["zoe", "bob"], "item": ["A", "B"], "rank": [1, 1]}
    other = {"user": ["zoe", "ann", "bob"], "item": ["C", "A", "B"], "rank": [1, 1, 1]}
    truth = {"user": ["abe", "zoe"], "item": ["B", "C"]}
    by = {"user": ["zoe", "nobody"], "tier": [1, 2]}
    result = abcd.evaluate({"one": one, "other": other}, truth=truth, by=by)
    assert result["ndcg"].tolist() == [0, 1] and set(result.per_user()["user_key"]) == {"bob", "zoe"}
    assert result.segments["segment"].tolist() == ["1", "no segment"] * 2


def test_unknown_items_can_be_dropped(abcd):
    listed = {"user": [1, 1, 1], "sku": ["A", "gone", "B"], "slot": [1, 2, 3]}
    options = {"truth": {"user": [1, 1], "item": ["A", "gone"]}, "columns": {"rank": "slot"}}
    with pytest.raises(divsvc.DataError, match="gone"):
        abcd.evaluate(listed, **options)
    result = abcd.evaluate(listed, **options, on_unknown="drop")
    assert result["recall"] == 1 and [one.dropped for one in result.readings.values()] == [{"unknown item": 1}] * 2


EVENTS = {"user": [1], "item": [1]}


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ({"user": [1, 1], "item": [1, 2], "rank": [1, 1]}, {}, "several items at rank 1 for user 1"),
        ({"user": [1, 1], "item": [2, 2], "rank": [1, 2]}, {}, "duplicate"),
        ({"who": [1, 2], "item": [1, 2], "rank": [1, 1]}, {}, "holds the user"),
        (EVENTS, {}, "no column for a score"),
        ([], {}, "give one run or more"),
        ("full", {"split": "holdout"}, "learnt from what that holds out"),
        (["full", "held"], {}, "same split"),
        ("full", {"min_rating": 4}, "nothing is held out"),
        ("full", {"part": "validation"}, "needs a split"),
        ("full", {"truth": EVENTS, "min_rating": 4}, "needs ratings"),
        ("full", {"truth": EVENTS | {"label": [0]}}, "no hits"),
        ("held", {"truth": EVENTS, "split": "holdout"}, "give one of them"),
        ("held", {"columns": {"rank": "slot"}}, "there is none"),
        ("held", {"baseline": "held"}, "at least two"),
        ({"a": "held", "b": "held"}, {"baseline": "c"}, "'a', 'b'"),
        ("held", {"k": 11}, "k = 10"),
        ("held", {"by": "activty"}, "did you mean 'activity'"),
        ("held", {"metrics": ["ndcg"]}, "names to functions"),
        ("held", {"metrics": {"ndcg": len}}, "is taken"),
        ("held", {"metrics": {"m": lambda: 1}}, r"must take \(items\)"),
        ("held", {"metrics": {"m": lambda items: items}}, "one finite number"),
        ("held", {"metrics": {"m": lambda items: items["price"]}}, "raised TypeError.*user 1"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(svc, given, options, cause):
    svc.rerank("personal", "top", name="full")
    svc.rerank("trial", "top", name="held")
    before = contents(svc.database.path)
    with pytest.raises(divsvc.DivsvcError, match=cause):
        svc.evaluate(given, **options)
    assert contents(svc.database.path) == before


def test_min_rating_on_a_split_without_ratings_is_refused(abcd):
    split = abcd.split("s", truth={"user": ["ann"], "item": ["A"]})
    with pytest.raises(divsvc.OptionError, match="needs ratings"):
        abcd.evaluate(A_THEN_B, split=split, min_rating=4)


def test_users_are_measured_the_same_in_any_grouping(svc, monkeypatch):
    rows = table_of(svc.rerank("trial", "mmr"))
    rows = rows[rows["rank"] <= 1 + rows["user_id"] % 10]
    whole = svc.evaluate(rows, split="holdout").per_user()
    monkeypatch.setattr("divsvc.service.evaluation.sources.USERS_AT_ONCE", 7)
    pd.testing.assert_frame_equal(svc.evaluate(rows, split="holdout").per_user(), whole)
    assert whole["ild"].isna().tolist() == [len(items) == 1 for items in lists(rows).values()]


def test_figures_outlive_prune_and_users_values_do_not(svc):
    for diversity in (0.2, 0.8):
        run = svc.rerank("trial", "mmr", diversity, name="ours")
        result = svc.evaluate({"prod": table_of(run), "ours": run}, baseline="prod", by="activity", metrics={"m": len})
    before = contents(svc.database.path)
    assert svc.prune(1).removed["table_measurements"] == ["prod (measurement 1)"]
    after = contents(svc.database.path)
    assert all(after[table] == before[table] for table in ("run_metrics", "metric_means", "metric_changes"))
    for table in ("list_metrics", "own_list_metrics"):
        assert set(svc.sql(f"FROM {table}")["measurement_id"]) == set(result.measurement_ids.values())
    assert set(LIST_METRICS) < set(svc.sql("FROM metric_means")["metric"])


def test_compare_takes_every_option_and_a_users_own_method(svc, monkeypatch):
    monkeypatch.setitem(divsvc.METHODS, "backwards", None)
    del divsvc.METHODS["backwards"]
    divsvc.register_method("backwards", lambda relevance, vectors, picked, diversity: -relevance)
    shared = {"score_scale": "rank", "rules": [{"exclude": [1, 2]}], "on_infeasible": "relax"}
    own = {"ssd": {"window": 3, "recent": 2}, "pm2": {"focus": 0.9, "attribute": "popularity"}, "backwards": {}}
    rows = svc.compare("personal", list(own), user=3, **shared, **own["ssd"], **own["pm2"]).rows
    for method, options in own.items():
        expected = svc.rerank("personal", method, users=[3], **shared, **options).to_pandas()
        assert rows[rows["method"] == method]["item_id"].tolist() == expected["item_id"].tolist()


def test_the_command_line(svc, db, tmp_path):
    run = svc.rerank("trial", "mmr", name="ours")
    path = tmp_path / "prod.csv"
    table_of(svc.rerank("trial", "top")).to_csv(path, index=False)
    command = ["evaluate", path, "ours", "--baseline", path, "--by", "activity", "--db", db]
    printed = pd.read_csv(io.StringIO(cli(*command, "--table", "changes", "--format", "exact-csv").stdout))
    expected = svc.evaluate(path, run, baseline="prod.csv", by="activity").changes
    assert printed["change"].tolist() == pytest.approx(expected["change"].tolist())
    assert "Against prod.csv, by segment" in cli(*command).stdout
    cli("split", "late", "--by", "date", "--db", db)
    assert [row["kind"] for row in json.loads(cli("splits", "--format", "json", "--db", db).stdout)] == ["time", "date"]
