"""Forgetting users, dropping names, pruning merged versions, and the log of jobs."""

import logging

import duckdb
import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.pools import builder
from tests.support import cli, contents, lists

SECRET = "someone@example.test"
USERS = ["ann", SECRET, "zed"]


@pytest.fixture
def shop(abcd, monkeypatch):
    """Every table that can name a user names this one. Each user starts a chunk of the pools."""
    monkeypatch.setattr(builder, "CHUNK_ROWS", 1)
    pairs = pd.DataFrame([(user, item) for user in USERS for item in "ABCD"], columns=["user_id", "item_id"])
    abcd.load_ratings(pairs.assign(rating=4))
    abcd.add_pool("p", pairs.assign(score=np.tile([4, 3, 2, 1], 3)))
    abcd.add_pool("theirs", {"user_id": [SECRET], "item_id": ["A"], "score": [1]})
    abcd.split("holdout", by="random")
    abcd.rerank("p", k=2, name="home", rules=[{"exclude": ["A"], "user": [SECRET, "zed"]}])
    abcd.evaluate(abcd.rerank("p", k=2, name="home", users=[SECRET, "ann"], merge=True))
    abcd.tune("p", 0.5, metric="ild", k=2, methods=["mmr"], users=[SECRET], rules=[{"exclude": pairs[::4]}])
    return abcd


def test_a_forgotten_user_is_in_no_table_and_nowhere_in_the_file(shop, tmp_path):
    path = shop.database.path
    (number,) = shop.sql("SELECT user_id FROM users WHERE user_key = ?", [SECRET])["user_id"]
    others = shop.sql("FROM current_results WHERE user_key <> ? ORDER BY ALL", [SECRET])
    shop.recommend(SECRET, "home")
    assert SECRET.encode() in path.read_bytes()

    forgotten = shop.forget_users([SECRET, "never seen"])
    assert forgotten.unknown == 1 and forgotten.removed["ratings"] == 4 and SECRET not in repr(forgotten)
    assert all(SECRET.encode() not in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    assert SECRET not in str(contents(path))
    tables = shop.sql("SELECT table_name FROM duckdb_columns() WHERE column_name = 'user_id' AND NOT internal")
    assert all(shop.sql(f"FROM {table} WHERE user_id = ?", [number]).empty for table in tables["table_name"])
    assert number not in np.concatenate(shop.sql("SELECT chunk_starts FROM pools")["chunk_starts"].to_numpy())
    with pytest.raises(divsvc.NotFoundError):
        shop.recommend(SECRET, "home")

    assert shop.sql("FROM current_results ORDER BY ALL").equals(others)
    assert shop.run("home:1").params["rules"] == [{"exclude": ["A"], "user": ["zed"]}]
    assert shop.rerank("p", name="home").lists == shop.pool("p").lists == 2
    assert shop.evaluate("home:1").per_user()["user_key"].tolist() == ["ann", "zed"]
    assert shop.report(tmp_path / "report.html").exists() and len(shop.explain("home:2", "zed").rows) == 2
    with pytest.raises(divsvc.DataError, match="no candidates"):
        shop.rerank("theirs")


@pytest.mark.parametrize("owners", [USERS, [SECRET]])
def test_a_forgotten_user_goes_from_a_tunings_table_of_shown_items(shop, owners):
    shown = {"user_id": owners, "item_id": ["A"] * len(owners)}
    shop.tune("p", 0.5, metric="ild", k=2, methods=["mmr"], shown=shown)
    shop.forget_users(SECRET)
    assert SECRET.encode() not in shop.database.path.read_bytes()
    run = shop.rerank("p", **shop.tuning("p").settings).to_pandas()
    assert set(run[run["item_key"] == "A"]["user_key"]) == {"ann", "zed"} - set(owners)


def get_internal_ids(service, table="users", columns="user_key, user_id"):
    with service.database.read() as session:
        return dict(session.rows(f"SELECT {columns} FROM {table}"))


@pytest.mark.parametrize(("forgotten", "is_recorded"), [(["zed"], True), (USERS, True), (["zed"], False)])
def test_an_internal_id_is_never_assigned_twice(abcd, forgotten, is_recorded):
    abcd.load_ratings({"user_id": USERS, "item_id": ["A"] * 3})
    abcd.split("holdout", by="random")
    used_ids = set(get_internal_ids(abcd).values())
    abcd.forget_users(forgotten)
    if not is_recorded:  # as 0.2.0 left it
        with abcd.database.write() as session:
            session.run("DELETE FROM counters WHERE kind = 'users'")
    for user, store in (("first", abcd.append_ratings), ("second", lambda rows: abcd.load_ratings(rows, update=True))):
        store({"user_id": [user], "item_id": ["B"]})
        internal_id = get_internal_ids(abcd)[user]
        assert internal_id not in used_ids
        used_ids.add(internal_id)
        abcd.forget_users(user)


def test_items_and_list_keys_keep_their_internal_ids_when_others_go(abcd):
    for key in ("first", "second"):
        abcd.add_pool(key, {"query": [key], "item_id": ["A"], "score": [1]}, keyed_by="query")
        abcd.drop(key, "pool")
    abcd.load_items({"item_id": ["A", "B"]}, update=True)
    abcd.prune(0)
    abcd.upsert_items({"item_id": ["E"]})
    assert get_internal_ids(abcd, "items", "item_key, item_id") == {"A": 1, "B": 2, "C": 3, "D": 4, "E": 5}
    assert len(set(get_internal_ids(abcd, "list_keys", "list_key, key_id").values())) == 2


def test_rows_whose_user_is_already_gone_are_erased_too(shop):
    with shop.database.write() as session:
        session.run("DELETE FROM users WHERE user_key = 'zed'")
    assert shop.forget_users("zed").removed["ratings"] == 4
    assert shop.pool("p").lists == 2


def test_a_forgotten_user_goes_from_recorded_queries_and_notes(shop):
    for name, user in (("theirs", SECRET), ("others", "ann")):
        shop.add_pool(name, f"SELECT '{user}' AS user_id, 'A' AS item_id, 1 AS score")
    rules = [{"exclude": ["A"], "user": "unknown@example.test"}]
    shop.tune("p", 0.5, metric="ild", k=2, methods=["mmr"], diversities=[0.5], rules=rules)
    shop.forget_users([SECRET, "unknown@example.test"])
    assert "@example.test" not in str(contents(shop.database.path))
    assert "'ann'" in shop.pool("others").record.parameters["query"]


def test_the_tables_of_others_that_hold_an_integer_id_are_named(svc, db):
    holding = {
        "analyst.ratings": "7 AS user_id",
        "analyst.text": "'7' AS \"Customer No\"",
        "analyst.floats": "7.0::DOUBLE AS userId",
        "analyst.customers": "7 AS id",
        "crm.lists": "[1, 7] AS member_ids",
        "crm.structs": "{'user': {'id': 7}} AS event",
        "crm.documents": """'{"user_id": 7}'::JSON AS payload""",
        "main.mine": "7::UTINYINT AS uid",
    }
    clean = {
        "analyst.items": "7 AS id, 7 AS item_id, 7 AS user_count, 77 AS user_id, {'rank': 7} AS event",
        "analyst.vectors": "[7.0::FLOAT] AS embedding, 7.5 AS user_id",
    }
    with duckdb.connect(db) as connection:
        connection.execute("CREATE SCHEMA analyst; CREATE SCHEMA crm")
        for table, columns in (holding | clean).items():
            connection.execute(f"CREATE TABLE {table} AS SELECT {columns}")
    forgotten = svc.forget_users([7])
    assert set(forgotten.remaining) == set(holding) and forgotten.remaining["analyst.text"] == ["Customer No"]
    svc.save_table("ratings", {"user_id": [8]}, replace=True)
    printed = cli("forget-users", "7", "--db", db).stdout
    assert "crm.lists" in printed and "analyst.ratings" not in printed


def test_a_text_id_is_found_under_any_column_name(abcd):
    abcd.save_table("tickets", {"contact": [SECRET], "copied_to": [["ann", SECRET]], "subject": ["other"]})
    forgotten = abcd.forget_users(SECRET)
    assert forgotten.remaining == {"analyst.tickets": ["contact", "copied_to"]}
    assert "analyst.tickets" in repr(forgotten) and SECRET not in repr(forgotten)
    assert abcd.forget_users("someone").remaining == {}


def test_a_name_is_dropped_once_nothing_needs_it(svc, db):
    svc.rerank("personal", name="home")
    svc.rerank("personal", name="home", users=[1], merge=True)
    svc.rerank("popular", name="other")
    with pytest.raises(divsvc.OptionError, match="unpublish it first"):
        svc.drop("home")
    with pytest.raises(divsvc.OptionError, match="personal:1"):
        svc.drop("personal", "pool")
    svc.unpublish("home")
    assert svc.drop("home").removed["runs"] == ["home:1", "home:2"]
    cli("drop", "personal", "--kind", "pool", "--db", db)
    assert svc.runs()["name"].tolist() == ["other"] and "personal" not in set(svc.pools()["name"])
    assert svc.sql("FROM merged_lists").empty and svc.rerank("popular", name="home").version == 3


def test_prune_keeps_the_runs_that_a_kept_version_serves_and_no_others(svc):
    svc.rerank("personal", "top", name="home")
    for users, k in (([1, 2], 2), ([3], 3), ([2, 4], 4), ([3], 5)):
        svc.rerank("personal", "top", k=k, users=users, name="home", merge=True)
    before = svc.sql("FROM current_results ORDER BY ALL")
    assert svc.prune(1).removed["runs"] == ["home:3"]
    assert svc.sql("FROM current_results ORDER BY ALL").equals(before) and "home:2" in svc.explain("home", 1).headline
    with pytest.raises(divsvc.NotFoundError, match="was pruned"):
        svc.publish("home", version=4)
    svc.set_available(lists(before)[1][0], False)
    assert len(svc.recommend(1, "home")) == 2
    svc.rerank("personal", name="home")
    svc.prune(1)
    assert len(svc.sql("FROM runs")) == 1 and svc.sql("FROM merged_lists").empty


def test_jobs_log_what_they_did(svc, caplog):
    with caplog.at_level(logging.INFO, "divsvc"):
        svc.load_items({"item_id": range(1, 200)}, update=True)
        svc.rerank(svc.build_pool("mine"), name="home")
        svc.set_available(1, False)
        svc.recommend(name="home")
    assert [record.args[0] for record in caplog.records] == ["load_items", "build_pool", "rerank", "set_available"]
    assert "home:1" in caplog.messages[2]
