import duckdb
import pandas as pd
import pytest

import divsvc
from tests.support import arrays_of, contents, lists


def keys(run):
    return "".join(run.to_pandas()["item_key"])


def test_known_answers(abcd):
    def rerank(diversity, k, **more):
        return abcd.rerank("abcd", "mmr", diversity, k, score_scale=1, **more)

    assert (keys(rerank(0, 2)), keys(rerank(0.9, 2)), keys(rerank(0.5, 2, rules=[{"exclude": ["C"]}]))) == (
        "AB",
        "AC",
        "AD",
    )
    rows = (run := rerank(0.5, 9)).to_pandas()
    assert keys(run) == "ACDB" and rows["rank"].tolist() == [1, 2, 3, 4] and rows["score"][3] == 0.8
    assert (run.short_lists, run.name, run.version) == (1, "abcd-mmr", 4)


def test_the_published_case(real, movielens):
    source = movielens.parent.parent / "cases" / "published-pool.csv"
    if not source.exists():
        pytest.skip("needs the published pool beside the data")
    run = real.rerank(real.add_pool("published", source), "coverage", 0.5, score_scale=300_000)
    assert run.to_pandas()["item_id"].tolist() == [318, 356, 296, 593, 260, 2571, 527, 50, 590, 595]


def test_ml_latest_small_as_known(real):
    top = real.sql("SELECT item_id, score FROM candidates WHERE pool_id = 1")
    assert len(top) == 50 and top[:3].values.tolist() == [[318, 1404], [356, 1370], [296, 1288.5]]
    assert real.rerank("popular", "coverage", 0.5).to_pandas()["item_id"].tolist() == [
        318,
        356,
        296,
        2571,
        593,
        260,
        50,
        1,
        364,
        590,
    ]
    before = contents(real.database.path)
    comparison = real.compare(classic=True)
    assert comparison.metrics["genre_coverage"].tolist()[:2] == [10, 17]
    assert comparison.metrics["diversity"].tolist() == [0, 0.5, 0.7, 0.7] and contents(real.database.path) == before


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_every_interface_gives_the_same_lists(svc, method):
    scores, items, features, genres, ids = arrays_of(svc, "personal")
    request = {"method": method, "k": 6, "diversity": 0.6, "rules": [{"at_most": 3, "per": "genre"}]}
    if "target" in divsvc.METHODS[method].options:
        request["target"] = {"Drama": 2, "Comedy": 1}
    expected = ids[divsvc.diversify_batch(scores, items, features, genres=genres, **request).items].tolist()
    assert list(lists(svc.rerank("personal", **request).to_pandas()).values()) == expected
    assert svc.diversify(ids[items[4]][::-1], scores[4][::-1], **request).item_ids.tolist() == expected[4]


def test_genre_preferences_and_recent_items_come_from_each_users_ratings(svc):
    scores, items, _, genres, ids = arrays_of(svc, "personal")
    shares = svc.sql("FROM user_genres").pivot(index="user_id", columns="genre", values="share").fillna(0)
    expected = ids[
        divsvc.diversify_batch(scores, items, None, 10, "calibrated", 0.7, genres, target=shares).items
    ].tolist()
    assert list(lists(svc.rerank("personal", "calibrated", 0.7).to_pandas()).values()) == expected
    assert svc.diversify(ids[items[2]], scores[2], 10, "calibrated", 0.7, user=3).item_ids.tolist() == expected[2]
    latest = svc.sql("FROM ratings WHERE user_id = 3 ORDER BY rated_at")["item_id"][-2:]
    live = svc.diversify(ids[items[2]], scores[2], 10, "ssd", 0.8, recent=latest, window=2).item_ids.tolist()
    assert lists(svc.rerank("personal", "ssd", 0.8, recent=2, window=2).to_pandas())[3] == live


def test_versions_publishing_and_rolling_back(svc):
    first, second = (svc.rerank("personal", diversity=d, name="home") for d in (0, 0.8))
    draft = svc.rerank("personal", name="home", publish=False)
    assert [run.version for run in (first, second, draft)] == [1, 2, 3]
    assert svc.runs()["published"].tolist() == [False, True, False] and svc.run("home").version == 2
    assert svc.recommend(5)["item_id"].tolist() == lists(second.to_pandas())[5]
    svc.publish("home", version=1)
    with duckdb.connect(svc.database.path, read_only=True) as plain:
        assert lists(plain.sql("FROM current_results ORDER BY user_id, rank").df()) == lists(first.to_pandas())
        moments = plain.sql("SELECT published_at FROM publications ORDER BY publication_id").fetchall()
        plain.execute("SET TimeZone = 'Asia/Tokyo'")
        assert [
            plain.execute("SELECT max(version) FROM results_at('home', ?)", at).fetchall()[0][0] for at in moments
        ] == [1, 2, 1]
        assert plain.sql("FROM results_at('home', now() - INTERVAL 1 HOUR)").fetchall() == []
        for moment, is_published in (("now()", True), ("now() - INTERVAL 1 HOUR", False)):
            text = f"timezone('America/Lima', {moment}) || ' America/Lima'"
            assert bool(plain.sql(f"FROM results_at('home', {text})").fetchall()) == is_published
    assert svc.recommend(5)["version"][0] == 1
    assert svc.publish("home").version == 3


def test_diff_says_what_came_went_and_moved(abcd):
    abcd.rerank("abcd", "top", k=3, name="a")
    abcd.rerank("abcd", "mmr", 0.9, k=3, name="a")
    diff = abcd.diff("a:1", "a:2")
    assert diff[["change", "item_key"]].values.tolist() == [["moved", "C"], ["came", "D"], ["went", "B"]]
    assert diff.equals(abcd.diff("a")) and diff.iloc[0][["old_rank", "new_rank"]].tolist() == [3, 2]


def test_experiments_do_not_touch_what_is_served(svc):
    svc.rerank("personal", name="home")
    svc.rerank("popular", name="all")
    served = svc.sql("FROM current_results ORDER BY ALL")
    some = svc.rerank("personal", "topic", users=[1, 2], name="home")
    assert not some.published and set(some.to_pandas()["user_id"]) == {1, 2}
    assert not svc.rerank("trial", name="home").published
    svc.build_features("other", "classic")
    svc.tune("personal", methods="mmr", diversities=0.5)
    smaller = svc.add_pool("few", {"user": [1], "item": [1], "score": [1]})
    for attempt, words in [
        (lambda: svc.publish(some), "58 users"),
        (lambda: svc.rerank("personal", users=[1], name="home", publish=True), "59 users"),
        (lambda: svc.rerank(smaller, name="home"), "59 users"),
        (lambda: svc.rerank("personal", users=[1], name="all", publish=True), "everyone"),
        (lambda: svc.rerank("personal", name="all"), "everyone but the run's own 60 users"),
        (lambda: svc.rerank("personal", name="home:1"), "also mean a version of 'home'"),
    ]:
        with pytest.raises(divsvc.OptionError, match=words):
            attempt()
    assert svc.sql("FROM current_results ORDER BY ALL").equals(served) and len(svc.runs()) == 4
    svc.publish(some, replace=True)
    assert len(svc.show("home")) == 20


def test_rules_are_recorded_and_a_run_can_be_made_again(svc):
    pool = svc.add_pool(
        "all", "SELECT user_id, item_id, raters AS score FROM (SELECT DISTINCT user_id FROM ratings), item_scores"
    )
    barred = pd.DataFrame({"user_id": [1, 1, 2], "item_id": [4, 5, 4]})
    rules = [{"exclude": "rated"}, {"exclude": barred}, {"exclude": [7], "user": 3}, {"at_most": 1, "per": "year"}]
    run = svc.rerank(pool, "dpp", window=3, rules=rules, users=range(1, 9))
    rows = run.to_pandas()
    assert rows.merge(svc.sql("FROM ratings")).empty and rows.merge(barred).empty and 7 not in lists(rows)[3]
    assert not rows.merge(svc.sql("SELECT item_id, year FROM items")).duplicated(["user_id", "year"]).any()
    assert run.params["rules"][2:] == rules[2:] and run.params["window"] == 3
    svc.load_ratings({"user": [1], "item": [1]}, update=True)
    assert svc.rerank(**run.arguments()).to_pandas().drop(columns="run_id").equals(rows.drop(columns="run_id"))


def test_infeasible_rules_write_nothing_unless_relaxed(abcd):
    abcd.add_pool("p", {"user": ["ann"] * 2 + ["bo"] * 2 + ["cy"] * 2, "item": list("ABADBC"), "score": [2, 1] * 3})
    rules = [{"exclude": []}, {"at_most": 1, "per": "brand"}]
    before = contents(abcd.database.path)
    with pytest.raises(
        divsvc.InfeasibleError, match=r"2 users: user 'ann' can't meet rule 2 \(at most 1 per brand\); user 'cy'"
    ):
        abcd.rerank("p", rules=rules)
    assert contents(abcd.database.path) == before
    run = abcd.rerank("p", rules=rules, on_infeasible="relax")
    assert abcd.sql("SELECT dropped_rules::VARCHAR AS d FROM run_lists ORDER BY user_id")["d"].fillna("").tolist() == [
        "[2]",
        "",
        "[2]",
    ]
    assert "rule 2" in abcd.explain(run, "ann").notes[0]


def test_a_user_with_everything_excluded_has_an_empty_list(abcd):
    abcd.add_pool("p", {"user": [1, 2], "item": ["A", "B"], "score": [1, 1]})
    run = abcd.rerank("p", rules=[{"exclude": ["A"]}])
    assert run.lists == 2 and abcd.recommend(1).empty and abcd.explain(run, 1).rows.empty
    assert abcd.evaluate(run).per_user()["score_kept"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"pool": "persnal"}, "did you mean 'personal'"),
        ({"pool": "personal:9"}, "no version 9"),
        ({"features": "none"}, "no feature set"),
        ({"diversty": 1}, "diversty"),
        ({"k": 2.9}, "k must"),
        ({"name": " "}, "name"),
        ({"users": [1]}, "for everyone"),
        ({"pool": "personal", "users": [1, 999]}, "1 user: 999"),
        ({"rules": [{"exclude": "rated"}]}, "for everyone"),
        ({"rules": [{"pin": 9999, "position": 1}]}, "9999"),
        ({"rules": "missing.toml"}, "missing.toml"),
        ({"on_infeasible": "skip"}, "relax"),
    ],
)
def test_bad_requests_are_named(svc, request_, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        svc.rerank(**request_)
    assert svc.runs().empty


def test_explain(abcd):
    result = abcd.explain(abcd.rerank("abcd", "mmr", 0.9, 3))
    assert result.rows[["item_key", "pool_rank", "new_genres"]].values.tolist() == [
        ["A", 1, ["x"]],
        ["C", 3, ["y"]],
        ["D", 4, ["z"]],
    ]
    assert result.rows["nearest_id"].fillna("").tolist() == ["", "A", "A"]
    assert result.dropped[["item_key", "nearest_id", "similarity"]].values.tolist() == [["B", "A", 1]]
    rules = [{"exclude": ["A"]}, {"pin": "C", "position": 1}, {"at_most": 1, "per": "brand"}]
    result = abcd.explain(abcd.rerank("abcd", "top", k=2, rules=rules))
    assert result.rows["rule"].tolist() == ["rule 2 (pin 'C' at position 1)", "rule 3 (at most 1 per brand)"]
    assert result.dropped["excluded"].tolist() == [True, False]


def test_lists_made_elsewhere_are_checked_and_registered(svc):
    rows = svc.rerank("personal", "mmr", publish=False).to_pandas().drop(columns="run_id")
    run = svc.add_run("outside", rows.sample(frac=1, random_state=0), {"method": "mmr"}, pool="personal")
    assert svc.diff("personal-mmr", run).empty and svc.evaluate(run)["ild"] == svc.evaluate("personal-mmr")["ild"]
    for bad, words in (
        (rows[1:], "ranks"),
        (rows.assign(pool_rank=rows["rank"]), "match the pool"),
        (rows[:-1], "length"),
    ):
        with pytest.raises(divsvc.DataError, match=words):
            svc.add_run("outside", bad, {"method": "mmr"}, pool="personal")
    without_pool = svc.evaluate(svc.add_run("outside", rows, {"method": "mmr"}))
    assert without_pool["ild"] == pytest.approx(svc.evaluate(run)["ild"])
