"""Partial refreshes, stock-outs and keyed lists. test_daily_model.py tries them in random sequences."""

import hashlib
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.storage import merges
from tests.server.process import wait_until
from tests.support import cli, contents, lists


def served(svc, name="home"):
    """The published lists, once every door is seen to agree on them."""
    rows = svc.sql("FROM current_results WHERE name = ? ORDER BY user_id, rank", [name])
    expected = lists(rows)
    user = rows["user_id"].iloc[0]
    assert lists(svc.recommend(list(expected), name)) == expected
    assert lists(svc.show(name)) == lists(svc.run(name).to_pandas()) == expected
    assert lists(svc.sql("FROM results_at(?, now())", [name])) == expected
    assert svc.sql("FROM user_list(?, ?)", [name, int(user)])["item_id"].tolist() == expected[user]
    assert svc.recommend(list(expected), name)["run_id"].tolist() == rows["run_id"].tolist()
    return expected


def made(svc, *arguments, **options):
    return lists(svc.rerank(*arguments, name="scratch", publish=False, **options).to_pandas())


def test_a_merge_changes_its_users_and_keeps_the_others(svc, tmp_path):
    first = svc.rerank("personal", "top", name="home")
    before = served(svc)
    second = svc.rerank("personal", "msd", 0.9, 4, users=[2, 5], name="home", merge=True)
    new = made(svc, "personal", "msd", 0.9, 4, users=[2, 5])
    assert served(svc) == before | new and (second.lists, second.new_lists, second.published) == (60, 2, True)
    makers = svc.sql("SELECT DISTINCT user_id, run_id FROM current_results").set_index("user_id")["run_id"]
    assert makers.to_dict() == {user: second.id if user in new else first.id for user in before}
    assert set(svc.diff("home")["user_id"]) == {2, 5}
    assert lists(pd.read_parquet(svc.export("home", tmp_path / "home.parquet"))) == before | new
    assert "msd" in svc.explain("home", 2).headline and "home:1" in svc.explain("home", 3).notes[0]
    assert lists(svc.rerank(**second.arguments()).to_pandas()) == new
    svc.publish("home", version=1)
    assert served(svc) == before
    svc.rerank("personal", "top", k=1, users=[5, 7], name="home", merge=True)
    assert served(svc) == before | {5: before[5][:1], 7: before[7][:1]}
    svc.publish(second)
    assert served(svc) == before | new


def test_a_merge_adds_users_and_starts_a_name(svc):
    svc.rerank("personal", users=[1], name="home", merge=True)
    svc.rerank(svc.add_pool("newcomer", {"user": [999], "item": [1], "score": [1]}), name="home", merge=True)
    assert list(served(svc)) == [1, 999]


def test_lists_for_everyone_are_not_merged(svc):
    svc.rerank("popular", name="all")
    svc.rerank("personal", name="home")
    before = contents(svc.database.path)
    for pool, name in (("personal", "all"), ("popular", "home"), ("popular", "all")):
        with pytest.raises(divsvc.OptionError, match="leave out merge"):
            svc.rerank(pool, name=name, merge=True)
    assert contents(svc.database.path) == before


def test_a_lineage_of_mostly_dead_rows_is_started_anew(svc, monkeypatch):
    monkeypatch.setattr(merges, "SMALL_LINEAGE", 0)
    expected = lists(svc.rerank("personal", "top", name="home").to_pandas())
    versions = {}
    for k in range(1, 9):
        run = svc.rerank("personal", "top", k=k, users=[1, 2, 3 + k % 2], name="home", merge=True)
        plain = made(svc, "personal", "top", k=k, users=[1, 2, 3 + k % 2])
        versions[run.version] = expected = expected | plain
    assert svc.sql("SELECT count(DISTINCT lineage_id) AS n FROM merged_lists")["n"][0] > 1
    assert {version: lists(svc.show("home", version=version)) for version in versions} == versions


def test_the_guard_takes_a_tolerance(svc):
    svc.rerank("personal", name="home")
    fewer = svc.add_pool("fewer", svc.pool("personal").to_pandas().query("user_id > 3"))
    with pytest.raises(divsvc.OptionError, match=r"3 users \(5.00%\).*tolerance"):
        svc.rerank(fewer, name="home", tolerance=0.04)
    assert "3 users" in svc.rerank(fewer, name="home", tolerance=0.05).notes[-1]


def test_a_stock_out_refills_only_the_lists_that_held_the_item(svc):
    barred = pd.DataFrame({"user_id": range(1, 61), "item_id": 30})
    rules = [{"exclude": barred}, {"at_most": 4, "per": "genre"}]
    first = svc.rerank("personal", "mmr", 0.4, name="home", rules=rules)
    svc.rerank("personal", "dpp", k=5, window=2, users=range(1, 21), name="home", merge=True)
    before = served(svc)
    gone = pd.Series([item for items in before.values() for item in items]).value_counts().index[[0, 9]].tolist()
    affected = {user for user, items in before.items() if set(items) & set(gone)}
    expected = made(svc, "personal", "mmr", 0.4, rules=[*rules, {"exclude": gone}])
    expected |= made(svc, "personal", "dpp", k=5, window=2, users=range(1, 21), rules=[{"exclude": gone}])

    result = svc.set_available(gone, False)
    assert result.refilled == {"home": len(affected)} and 0 < len(affected) < 60
    assert served(svc) == {user: expected[user] if user in affected else before[user] for user in before}
    assert lists(svc.show("home", version=2)) == before
    assert not set(gone) & set(svc.diversify(range(1, 201), range(200), 200, "top").item_ids)
    assert not set(gone) & set(svc.rerank("personal", "top", k=100).to_pandas()["item_id"])
    assert not set(gone) & set(svc.sql("FROM similar_items(1, how_many := 200)")["item_id"])

    rolled_back = svc.publish(first)
    assert rolled_back.version > 4 and "unavailable" in rolled_back.notes[0]
    assert not set(gone) & {item for items in served(svc).values() for item in items}
    stored = contents(svc.database.path)
    assert svc.set_available(gone, False).changed == 0 and contents(svc.database.path) == stored
    svc.set_available(gone)
    assert svc.publish(first).id == first.id


def test_a_refill_may_use_an_item_that_is_back(abcd):
    abcd.set_available("B", False)
    abcd.rerank("abcd", "top", k=2, name="home")
    abcd.set_available("B", True)
    abcd.set_available("A", False)
    assert abcd.recommend(name="home")["item_key"].tolist() == ["B", "C"]


def test_a_stock_out_never_fails_on_a_list(abcd):
    abcd.rerank("abcd", "top", k=2, name="pinned", rules=[{"pin": "D", "position": 1}])
    rows = {
        "user_id": [1, 1, 1, 2],
        "rank": [1, 2, 3, 1],
        "item_id": list("ADBD"),
        "score": [1] * 4,
        "pool_rank": [1] * 4,
    }
    abcd.add_run("outside", rows, {"method": "top"})
    result = abcd.set_available(["D", "unheard of"], False, on_unknown="drop")
    assert abcd.recommend(name="pinned")["item_key"].tolist() == ["A", "B"] and abcd.run("pinned").relaxed_lists == 1
    assert abcd.recommend([1, 2], "outside")[["rank", "item_key"]].to_numpy().tolist() == [[1, "A"], [2, "B"]]
    assert result.dropped == 1 and "only lose the item" in " ".join(result.notes)
    with pytest.raises(divsvc.NotFoundError, match="unheard of"):
        abcd.set_available(["A", "unheard of"], False)


def test_an_unpublished_name_serves_nothing_until_it_is_published_again(svc):
    svc.rerank("personal", name="home")
    before = served(svc)
    (moment,) = svc.sql("SELECT published_at FROM publications")["published_at"]
    assert not svc.unpublish("home").published
    assert svc.sql("FROM current_results").empty and svc.sql("FROM user_list('home', 1)").empty
    assert svc.sql("FROM results_at('home', now())").empty
    assert lists(svc.sql("FROM results_at('home', ?)", [moment.to_pydatetime()])) == before
    for call in (lambda: svc.recommend(1, "home"), lambda: svc.unpublish("home")):
        with pytest.raises(divsvc.NotFoundError, match="no list named"):
            call()
    svc.publish("home")
    assert served(svc) == before


def test_each_publication_records_its_size_and_churn(svc):
    versions = [lists(svc.rerank("personal", "top", name="home").to_pandas())]
    versions.append(lists(svc.rerank("personal", "msd", name="home").to_pandas()))
    versions.append(lists(svc.rerank("personal", "top", k=5, users=[1, 2, 3], name="home", merge=True).to_pandas()))
    expected = [
        sum(len(set(new[user]) - set(old[user])) for user in new) / sum(map(len, new.values()))
        for old, new in pairwise(versions)
    ]
    ild = svc.evaluate("home:1")["ild"]
    svc.prune(0)
    history = svc.sql("FROM publication_history")
    assert history["items"].tolist() == [600, 600, 585] and history["churn"][1:].tolist() == pytest.approx(expected)
    assert history["ild"][0] == ild and history["served_until"].isna().tolist() == [False, False, True]


def test_a_table_is_not_taken_for_its_columns_names(svc):
    svc.rerank("popular", "top", name="home")
    table = svc.sql("SELECT DISTINCT user_id FROM ratings")
    for call in (lambda users: divsvc.assign_arms(users, ["a", "b"]), svc.recommend, svc.forget_users):
        with pytest.raises(divsvc.OptionError, match="not a table"):
            call(table)


def test_arms_are_stable_fair_and_independent_between_seeds():
    arms = divsvc.assign_arms(range(20_000), {"old": 9, "new": 1}, seed="spring")
    assert len(arms["new"]) == pytest.approx(2000, abs=150)
    assert arms["new"] == [
        u for u in range(20_000) if int(hashlib.md5(f"spring:{u}".encode()).hexdigest()[:8], 16) >= 0.9 * 2**32
    ]
    assert divsvc.assign_arms([str(arms["new"][0])], {"old": 0.9, "new": 0.1}, "spring")["old"] == []
    assert len(divsvc.assign_arms(arms["new"], ["a", "b"], "summer")["a"]) == pytest.approx(1000, abs=100)


def test_more_like_this_is_each_items_nearest_neighbours(svc):
    items = svc.features().to_pandas()
    units = np.stack(items["vector"]) / np.linalg.norm(np.stack(items["vector"]), axis=1, keepdims=True)
    similarities = units @ units.T - 9 * np.eye(len(units))
    svc.rerank(svc.build_pool("near", "similar", 20), "top", k=5, name="more")
    for row in (0, 77, 199):
        shown = svc.recommend(items["item_id"][row], "more")
        assert shown["score"].tolist() == pytest.approx(np.sort(similarities[row])[::-1][:5], abs=1e-5)
        assert shown["list_key"].tolist() == [str(row + 1)] * 5 and "user_id" not in shown
        assert svc.sql("FROM key_list('more', ?)", [row + 1])["item_id"].tolist() == shown["item_id"].tolist()
    assert svc.sql("FROM current_results").empty and svc.sql("FROM user_list('more', 1)").empty
    assert len(svc.sql("FROM current_keyed_results")) == 1000


def test_lists_for_queries_are_not_users(abcd, tmp_path):
    scores = pd.DataFrame({"query": ["red kettle"] * 3 + ["007"] * 2, "item": list("ABCDA"), "score": [3, 2, 1, 2, 1]})
    pool = abcd.add_pool("search", scores, keyed_by="query")
    assert pool.columns["key"] == "query" and set(pool.to_pandas()["list_key"]) == {"red kettle", "007"}
    abcd.rerank("search", "top", k=2, name="results")
    abcd.rerank("search", "mmr", 0.9, k=2, users=["red kettle"], name="results", merge=True)
    assert lists(abcd.show("results").rename(columns={"list_key": "user_id"}), "item_key") == {
        "007": ["D", "A"],
        "red kettle": ["A", "C"],
    }
    assert abcd.diff("results", user="red kettle")["change"].tolist() == ["came", "went"]
    assert "the key '007'" in abcd.explain("results", "007").headline
    abcd.set_available("A", False)
    assert abcd.recommend(["007", "red kettle"], "results")["item_key"].tolist() == ["D", "B", "C"]
    assert set(pd.read_csv(abcd.export("results", tmp_path / "a.csv"), dtype=str)["list_key"]) == {"007", "red kettle"}
    with pytest.raises(divsvc.OptionError, match="rated"):
        abcd.rerank("search", rules=[{"exclude": "rated"}])
    assert abcd.sql("FROM users").empty
    abcd.load_ratings({"user_id": ["ann"], "item_id": ["A"]})


def test_the_command_line(svc, db, tmp_path):
    svc.rerank("personal", name="home")
    arms = cli("arms", "a=1,b=1", "--pool", "personal", "--arm", "b", "--format", "csv", "--db", db).stdout
    (tmp_path / "b.csv").write_text(arms)
    cli("rerank", "--pool", "personal", "--name", "home", "-k", 3, "--merge", "--users", tmp_path / "b.csv", "--db", db)
    short = [user for user, items in served(svc).items() if len(items) == 3]
    assert short == divsvc.assign_arms(range(1, 61), ["a", "b"])["b"]
    gone = served(svc)[1][0]
    assert "Made 1 item unavailable" in cli("set-available", gone, "--unavailable", "--db", db).stdout
    wait_until(lambda: gone not in svc.recommend(1, "home")["item_id"].tolist())  # another process wrote
    assert gone not in served(svc)[1]
    cli("unpublish", "home", "--db", db)
    assert svc.sql("FROM current_results").empty


def test_a_merged_version_is_measured_as_the_table_of_its_lists_is(svc):
    svc.rerank("personal", "top", name="home")
    svc.rerank("personal", "mmr", users=[2, 5, 9], name="home", merge=True)
    svc.rerank("personal", "dpp", users=[1, 5], name="home", merge=True)
    served = svc.sql("SELECT user_id, rank, item_id FROM current_results")
    merged = svc.evaluate("home").per_user()
    table = svc.evaluate(served).per_user()
    assert merged["user_id"].tolist() == table["user_id"].tolist() and merged["ild"].equals(table["ild"])
    assert merged.loc[merged["score_kept"] < 1, "user_id"].tolist() == [1, 2, 5, 9]
    assert svc.sql("FROM run_genres(?)", [svc.run("home").id])["share"].sum() == pytest.approx(1)


def test_keyed_lists_are_measured_by_key_and_never_against_users(svc):
    like = svc.rerank(svc.build_pool("like", "similar"), name="like")
    assert set(svc.evaluate(like).per_user()["list_key"]) == set(like.to_pandas()["list_key"])
    assert len(svc.compare("like", user=1).rows) > 0
    with pytest.raises(divsvc.OptionError, match="can't be compared"):
        svc.evaluate(like, svc.rerank("personal"))
