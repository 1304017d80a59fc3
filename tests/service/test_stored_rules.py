"""What stored runs do with conditions, boosts, inserted items and shown ones."""

import numpy as np
import pandas as pd
import pytest

import divsvc
from tests import slow
from tests.doors import K, RawInputs
from tests.support import cli, lists


@pytest.fixture(scope="module")
def raw():
    return RawInputs()


@pytest.fixture
def service(raw, tmp_path):
    return raw.loaded(tmp_path / "shop.duckdb")


def items_of(run):
    return lists(run.to_pandas(), "item_key")


def pool_of(raw, user):
    pool = raw.scores[(raw.scores["user_id"] == user) & (raw.scores["score"] >= 0)]
    return pool.sort_values(["score", "item_id"], ascending=[False, True])


def score_kept(service, run):
    return service.evaluate(run).per_user()["score_kept"].to_numpy()


def kept_by_hand(raw, made, without=None):
    for user, items in made.items():
        pool = pool_of(raw, user)
        pool = pool[~pool["item_id"].isin(without[user] if without else [])]
        yield slow.score_kept(slow.relevance(pool["score"]), [list(pool["item_id"]).index(item) for item in items])


def test_a_second_row_from_each_form_of_shown(raw, service, tmp_path):
    request = {"method": "dpp", "diversity": 0.6, "window": 3}
    home = service.rerank("raw", k=K, name="home", **request)
    expected = {user: items[K:] for user, items in items_of(service.rerank("raw", k=2 * K, **request)).items()}
    table = divsvc.diversify_frame(raw.scores, raw.items, K, **request).sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "shown.csv", index=False)
    for shown in ("home", "home:1", home, home.to_pandas(), table, tmp_path / "shown.csv"):
        assert items_of(service.rerank("raw", k=K, name="second", shown=shown, **request)) == expected
    assert lists(divsvc.diversify_frame(raw.scores, raw.items, K, shown=table, **request)) == expected
    pool = pool_of(raw, 3)
    assert (
        service.diversify(pool["item_id"], pool["score"], K, user=3, shown="home", **request).item_ids.tolist()
        == expected[3]
    )
    compared = service.compare("raw", ["dpp"], user=3, k=K, diversity=0.6, window=3, shown="home").rows
    assert compared["item_key"].tolist()[K:] == expected[3]
    for shown in (home, table):
        tuning = service.tune("raw", 0.9, metric="ild", methods=["dpp"], diversities=[0.6], k=K, window=3, shown=shown)
        tuned = service.rerank("raw", name="tuned", **tuning.settings)
        assert items_of(tuned) == items_of(service.rerank("raw", **{**tuning.settings, "shown": "home"}))
    flags = ["--method", "dpp", "--diversity", 0.6, "-k", K, "--window", 3, "--shown", "home"]
    cli("rerank", "--pool", "raw", "--name", "typed", *flags, "--db", service.database.path)
    assert service.diff("typed", "second").empty
    assert score_kept(service, "second") == pytest.approx(list(kept_by_hand(raw, expected, items_of(home))))
    with pytest.raises(divsvc.NotFoundError, match="home"):
        service.rerank("raw", shown="hom")


def test_a_run_keeps_what_was_shown_when_the_name_moves_on(raw, service):
    request = {"method": "mmr", "diversity": 0.6, "k": K, "rules": [{"boost": 0.3, "where": "sponsored"}]}
    first = items_of(service.rerank("raw", name="home", **request))
    second = service.rerank("raw", name="second", shown="home", **request)
    explained = service.explain("second", user=0).rows
    service.rerank("raw", "top", k=K, name="home")
    service.prune(keep=1)
    assert second.params["shown"]["from"] == "home:1"
    assert items_of(service.rerank(**second.arguments(), name="again")) == items_of(second)
    pd.testing.assert_frame_equal(service.explain("second", user=0).rows, explained)
    gone = []
    for _ in range(2):  # the second refill is of a refill
        gone.append(service.recommend(0, "second")["item_key"].iloc[0])
        service.set_available(gone[-1:], False)
        pool = pool_of(raw, 0)
        live = service.diversify(pool["item_id"], pool["score"], shown=first[0], **request).item_ids.tolist()
        assert service.recommend(0, "second")["item_key"].tolist() == live and not set(live) & {*gone, *first[0]}


def test_an_inserted_item_in_results_explain_evaluate_and_a_refill(raw, service):
    lacking = [user for user in range(0, 36, 3) if "k7" not in set(pool_of(raw, user)["item_id"])]
    user, banned = lacking[:2]
    rules = [
        {"exclude": pd.DataFrame({"user_id": [banned], "item_id": ["k7"]})},
        {"pin": "k7", "position": 2, "insert": True},
    ]
    run = service.rerank("raw", "top", k=K, name="home", rules=rules, on_infeasible="relax")
    made = items_of(run)
    assert [owner for owner, items in made.items() if items[1] != "k7"] == [banned] and run.relaxed_lists == 1
    pool = pool_of(raw, user)
    row = service.explain("home", user=user).rows.iloc[1]
    assert (row["item_key"], row["pool_rank"], row["score"]) == ("k7", len(pool) + 1, pool["score"].min())
    assert row["rule"] == "rule 2 (insert 'k7' at position 2)"
    assert service.explain("home", user=banned).rows["rule"].isna().all()
    kept = dict(zip(made, score_kept(service, run), strict=True))
    relevance = slow.relevance([*pool["score"], pool["score"].min()])
    assert kept[user] == pytest.approx(slow.score_kept(relevance, [0, len(pool), 1, 2, 3])) and kept[banned] == 1
    assert items_of(service.rerank(**run.arguments(), publish=False)) == made
    service.set_available([made[user][0], made[banned][0]], False)
    assert service.recommend(user, "home")["item_key"].iloc[1] == "k7"
    assert "k7" not in set(service.recommend(banned, "home")["item_key"])
    service.set_available(["k7"], False)
    assert "k7" not in set(service.recommend(user, "home")["item_key"])
    with pytest.raises(divsvc.InfeasibleError):
        service.diversify(pool["item_id"], pool["score"], rules=rules[1:])


def test_a_boost_shows_in_explain_and_costs_score_kept(raw, service):
    sponsored = set(raw.items["item_id"][raw.items["sponsored"]])
    run = service.rerank("raw", "top", k=K, rules=[{"boost": 0.5, "where": "sponsored"}])
    assert score_kept(service, run) == pytest.approx(list(kept_by_hand(raw, items_of(run))))
    rows = service.explain(run, user=0).rows
    risen = rows[rows["pool_rank"] > rows["rank"]]
    assert len(risen) and set(risen["item_key"]) <= sponsored
    assert set(risen["rule"]) == {"rule 1 (boost by 0.5 where sponsored)"}
    assert rows["rule"][~rows["item_key"].isin(sponsored)].isna().all()


def test_explain_names_a_slot_and_a_condition_sees_popularity(service):
    run = service.rerank(
        "raw", "top", k=K, rules=[{"where": "popularity = 'tail' AND item_id LIKE 'k%'", "position": 1}]
    )
    named = [service.explain(run, user=user).rows["rule"].notna().tolist() for user in (0, 3, 6, 9)]
    assert [True, False, False, False, False] in named


def test_the_summary_counts_the_lists_that_relaxed_at_the_solvers_limit(service, monkeypatch):
    monkeypatch.setattr(divsvc.limits, "SOLVER_VARIABLES", 0)
    rules = [{"where": "sponsored", "position": 1}, {"at_most": 0, "where": "sponsored", "first": 1}]
    run = service.rerank("raw", "top", k=K, rules=rules, on_infeasible="relax")
    assert "12 lists dropped a rule at the solver's limit" in repr(run)


def test_a_live_call_with_a_new_pin_reads_nothing(raw, service, monkeypatch):
    pool = pool_of(raw, 0)

    def call(pin, diversity):
        rules = [
            {"at_most": 2, "where": "price > 20"},
            {"boost": "price / 99"},
            {"pin": pin, "position": 1, "insert": True},
        ]
        return service.diversify(pool["item_id"], pool["score"], K, diversity=diversity, rules=rules).item_ids[0]

    call("k0", 0.5)
    monkeypatch.setattr("divsvc.methods.rules.encoding._encode_counts", None)
    monkeypatch.setattr("divsvc.service.lookup.StoredLookup.typed_items", None)
    monkeypatch.setattr("divsvc.reranking.private_database._evaluate", None)
    assert [call(pin, diversity) for pin, diversity in zip(raw.keys, np.linspace(0, 1, 60), strict=True)] == list(
        raw.keys
    )


def test_a_list_for_everyone_can_follow_another_and_insert_an_item(raw, service):
    service.add_pool("all", pool_of(raw, 0)[["item_id", "score"]])
    (outsider, *_) = sorted(set(raw.keys) - set(pool_of(raw, 0)["item_id"]))
    first = service.rerank("all", k=K, name="top row").to_pandas()["item_key"]
    run = service.rerank("all", k=K, shown="top row", rules=[{"pin": outsider, "position": 1, "insert": True}])
    second = run.to_pandas()["item_key"].tolist()
    assert second[0] == outsider and not set(second) & set(first)
    assert service.explain(run).rows["item_key"].tolist() == second and score_kept(service, run)[0] < 1
    assert service.rerank(**run.arguments(), publish=False).to_pandas()["item_key"].tolist() == second
    assert not set(service.rerank("raw", k=K, shown="top row").to_pandas()["item_key"]) & set(first)
    with pytest.raises(divsvc.OptionError, match="this list is for everyone"):
        service.rerank("all", shown=service.rerank("raw", k=K, name="each"))


def test_lists_with_an_inserted_item_are_registered_with_their_pool(raw, service):
    settings = {"method": "top", "k": K, "rules": [{"pin": "k7", "position": 2, "insert": True}]}
    made = divsvc.diversify_frame(raw.scores, raw.items, **settings)
    run = service.add_run("home", made, settings, pool="raw")
    assert score_kept(service, run).tolist() == score_kept(service, service.rerank("raw", **settings)).tolist()
    with pytest.raises(divsvc.DataError, match="don't match the pool"):
        service.add_run("home", made, {"method": "top", "k": K}, pool="raw")


def test_shown_items_are_forgotten_and_pruned(service):
    service.rerank("raw", k=K, name="home")
    for _ in range(2):
        run = service.rerank("raw", k=K, name="second", shown="home")
    service.forget_users([0])
    service.prune(keep=1)
    left = service.sql("FROM run_shown")
    assert set(left["run_id"]) == {run.id} and set(left["user_id"]) == set(range(3, 36, 3))


@pytest.mark.parametrize("price", [19.9, "19.9", "19.90", "19,90"])
def test_a_cap_finds_a_number_however_it_is_spelt(empty, price):
    empty.load_items({"item_id": [1, 2, 3], "genres": ["a", "b", "c"], "price": [19.9, 19.9, 5.0]})
    empty.add_pool("p", {"item_id": [1, 2, 3], "score": [3, 2, 1]})
    run = empty.rerank("p", "top", k=2, rules=[{"at_most": 1, "attribute": "price", "value": price}])
    assert run.to_pandas()["item_id"].tolist() == [1, 3]
