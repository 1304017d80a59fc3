import gc
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.service.serving import follower
from divsvc.service.serving.items import ITEMS
from divsvc.service.serving.list_rows import ListRows
from divsvc.storage import served
from divsvc.storage.database import Database
from tests.support import lists, python

POOL = (range(1, 101), range(100, 0, -1))


def eventually(condition, seconds=20):
    """Far longer than the promised second, which the benchmarks check, as a test's machine may be busy."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def elsewhere(db, code):
    assert python(f"import sys, divsvc; svc = divsvc.open(sys.argv[1]); {code}", db).wait() == 0


@contextmanager
def no_reads():
    def refuse(database):
        raise AssertionError("the database was read")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Database, "read", refuse)
        yield


def watchers():
    return {thread for thread in threading.enumerate() if thread.name == "divsvc-watcher"}


def test_one_user_many_and_a_fallback(svc):
    expected = lists(svc.rerank("personal", name="home").to_pandas())
    spare = svc.rerank("popular", k=3, name="spare").to_pandas()["item_id"].tolist()
    one = svc.recommend(7, "home")
    stored = svc.show("home", 7)
    assert one.drop(columns="genres").values.tolist() == stored.drop(columns="genres").values.tolist()
    assert list(one.columns) == list(stored.columns) and svc.recommend("7", "home").equals(one)
    assert svc.recommend([9, 999, 2], "home", fallback="spare")["item_id"].tolist() == expected[9] + spare + expected[2]
    assert (
        svc.recommend(999, "spare")["user_id"].tolist() == [999] * 3
        and svc.recommend(name="spare")["user_id"].isna().all()
    )
    assert svc.sql("FROM user_list('spare', 5)")["item_id"].tolist() == spare
    assert svc.sql("FROM user_list('home', 5)")["item_id"].tolist() == expected[5]
    for call, words in [
        ((999, "home"), "999.*fallback"),
        ((1, "hom"), "home"),
        ((None, "home"), "name one"),
        ((1,), "name the list"),
        ((1.5, "home"), "1.5"),
    ]:
        with pytest.raises(divsvc.DivsvcError, match=words):
            svc.recommend(*call)


def test_changing_a_frame_does_not_change_what_is_served(svc):
    svc.rerank("personal")
    frame = svc.recommend(1)
    before = svc.recommend(1).copy(deep=True)
    frame.loc[0, ["item_id", "score", "title"]] = [0, 0, "changed"]
    frame.columns.name = "changed"
    assert svc.recommend(1).equals(before) and svc.recommend(1).columns.name is None


def test_what_another_process_publishes_is_noticed(db, svc):
    svc.rerank("personal", "top", name="home")
    request = (range(1, 101), range(100, 0, -1), 10, "mmr", 0.8)
    before = svc.recommend(1)["version"][0], svc.diversify(*request).item_ids.tolist()
    elsewhere(db, "svc.build_features(preset='classic'); svc.rerank('personal', name='home')")
    eventually(lambda: svc.recommend(1)["version"][0] == 2)
    assert (before[0], svc.recommend(1)["version"][0]) == (1, 2)
    assert (
        svc.diversify(*request).item_ids.tolist()
        != before[1]
        == svc.diversify(*request, features="default:1").item_ids.tolist()
    )


def test_live_ties_go_to_the_lower_item_id(svc):
    assert svc.diversify([9, 3, 5], [1, 1, 1], method="top").item_ids.tolist() == [3, 5, 9]
    assert svc.diversify([], []).item_ids.tolist() == []


def test_live_exclusions(svc):
    rated = svc.sql("FROM ratings WHERE user_id = 1")["item_id"].tolist()
    request = (range(1, 201), range(200, 0, -1), 200, "top")
    for barred in ([1], [2, 3]):
        assert set(range(1, 201)) - set(svc.diversify(*request, rules=[{"exclude": barred}]).item_ids) == set(barred)
    assert set(range(1, 201)) - set(svc.diversify(*request, rules=[{"exclude": "rated"}], user=1).item_ids) == set(
        rated
    )


@pytest.mark.parametrize(
    ("items", "scores", "words"),
    [
        ([1, 999], [1, 2], "unknown item.*999"),
        ([1, -5], [1, 2], "-5"),
        ([4, 4], [1, 2], "item 4.*twice"),
        ([4, 5], [1, float("nan")], "item 5"),
        ([4], [1, 2], "shape"),
        ([[4, 5]], [1, 2], "list"),
    ],
)
def test_bad_live_requests_are_named(svc, items, scores, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        svc.diversify(items, scores)


def test_a_publish_is_taken_in_while_no_call_is_made(db, svc):
    svc.rerank("personal", name="home")
    svc.recommend(1)
    elsewhere(db, "svc.rerank('personal', 'top', name='home')")
    eventually(lambda: svc._follower.current().marks.published["home"].version == 2)
    with no_reads():
        assert svc.recommend(1)["version"][0] == 2


def test_writes_through_any_service_in_the_process_are_seen_at_once(db, svc, monkeypatch):
    monkeypatch.setattr(follower, "WATCH_SECONDS", 1000)
    writer = divsvc.open(db)
    writer.rerank("personal", "top", name="home")
    first = svc.recommend(1, "home")["item_id"][0]
    unrated = {"k": 200, "method": "top", "user": 2, "rules": [{"exclude": "rated"}]}

    def offered():
        return set(svc.diversify(range(1, 201), range(200), **unrated).item_ids)

    new_rating = min(offered() - {first})
    writer.append_ratings({"user_id": [2], "item_id": [new_rating], "rating": [4.0], "rated_at": ["2030-01-01"]})
    assert new_rating not in offered()
    writer.set_available(first, False)
    assert first not in svc.recommend(range(1, 61), "home")["item_id"].tolist() and first not in offered()
    shown = svc.recommend(1, "home")["item_id"][0]
    writer.upsert_items({"item_id": [shown], "title": ["Renamed"]})
    assert svc.recommend(1, "home")["title"][0] == "Renamed"
    writer.forget_users(2)
    assert len(offered()) == 199
    with pytest.raises(divsvc.NotFoundError):
        svc.recommend(2, "home")


def test_calls_answer_from_the_old_snapshot_during_a_write_and_a_reload(db, svc, monkeypatch):
    svc.rerank("personal", name="home")
    before = svc.recommend(1), svc.diversify(*POOL).item_ids.tolist()
    is_reloading = threading.Event()
    may_finish = threading.Event()
    list_rows = served.list_rows

    def slow_list_rows(*arguments):
        is_reloading.set()
        assert may_finish.wait(60)
        return list_rows(*arguments)

    with svc.database.write():
        assert svc.recommend(1).equals(before[0])
    monkeypatch.setattr(served, "list_rows", slow_list_rows)
    writer = threading.Thread(target=lambda: svc.rerank("personal", "top", name="home"))
    writer.start()
    assert is_reloading.wait(60)
    assert svc.recommend(1).equals(before[0]) and svc.diversify(*POOL).item_ids.tolist() == before[1]
    may_finish.set()
    writer.join()
    assert svc.recommend(1)["version"][0] == 2


def test_new_rules_users_and_settings_cost_no_read_and_evict_no_list(svc):
    svc.upsert_items({"item_id": range(1, 201), "price": range(1, 201), "brand": ["a", "b", "c", "d"] * 50})
    svc.rerank("personal", name="home")
    home = svc.recommend(1, "home")
    svc.diversify(*POOL, user=1, rules=[{"exclude": "rated"}])
    with no_reads():
        for number in range(1, 101):
            pinned = [{"pin": number, "position": 1}, {"at_most": 3 + number, "per": "genre"}]
            assert svc.diversify(*POOL, diversity=number / 100, rules=pinned).item_ids[0] == number
        assert len(set(svc.diversify(*POOL, k=4, rules=[{"at_most": 1, "per": "brand"}]).item_ids % 4)) == 4
        assert svc.diversify(*POOL, rules=[{"exclude_where": "price < 50"}]).item_ids.min() >= 50
        assert len(svc.diversify(*POOL, method="xquad", attribute="popularity", user=7).item_ids) == 10
        assert not set(svc.diversify(*POOL, user=1, shown="home").item_ids) & set(home["item_id"])
        assert svc.recommend(1, "home").equals(home)
        with pytest.raises(divsvc.NotFoundError):
            svc.recommend(1, "unheard of")


def test_a_reload_evaluates_no_condition_that_calls_have_used(svc, monkeypatch):
    svc.upsert_items({"item_id": range(1, 201), "price": range(1, 201)})

    def get_first_items(limit):
        rules = [{"exclude_where": "price < $limit", "parameters": {"limit": limit}}]
        return svc.diversify(*POOL, k=2, method="top", rules=rules).item_ids.tolist()

    assert [get_first_items(limit) for limit in (40, 50)] == [[40, 41], [50, 51]]
    evaluated = []
    with monkeypatch.context() as patch:
        patch.setattr("divsvc.reranking.private_database.matches", lambda *arguments: evaluated.append(arguments))
        svc.upsert_items({"item_id": [3], "price": [99]})
        svc.set_available(50, False)
    assert evaluated == [] and get_first_items(50) == [3, 51]


@pytest.mark.parametrize(
    "request_",
    [
        {"method": "calibrated"},
        {"method": "ssd", "recent": 3},
        {"method": "mmr", "rules": [{"exclude": "rated"}, {"at_most": 4, "per": "genre"}], "on_infeasible": "relax"},
    ],
)
def test_histories_in_memory_give_the_lists_that_a_run_does(svc, request_):
    untimed = {"user_id": [1, 1, 2], "item_id": [198, 199, 199], "rating": [4.0] * 3, "rated_at": [None] * 3}
    svc.append_ratings(untimed)
    scores = np.random.default_rng(0).random((62, 200))
    users, items = np.indices(scores.shape) + 1
    pool = svc.add_pool("all", {"user_id": users.ravel(), "item_id": items.ravel(), "score": scores.ravel()})
    for user, expected in lists(svc.rerank(pool, **request_).to_pandas()).items():
        assert svc.diversify(range(1, 201), scores[user - 1], user=user, **request_).item_ids.tolist() == expected


def test_merges_are_patched_in_and_names_share_the_items(svc, monkeypatch):
    svc.rerank("personal", "top", users=range(10, 40), name="home", merge=True)
    svc.rerank("personal", name="other")
    svc.recommend(10, "home")
    items = svc._follower.current().get(ITEMS)
    svc.recommend(10, "other")
    lists_read = []
    read = ListRows.read

    def counted_read(*arguments, **keywords):
        rows = read(*arguments, **keywords)
        lists_read.append(len(rows.owners))
        return rows

    monkeypatch.setattr(ListRows, "read", counted_read)
    random = np.random.default_rng(1)
    for count in (1, 7, 20, 3):
        users = random.choice(np.arange(1, 61), count, replace=False)
        svc.rerank("personal", "msd", k=int(random.integers(1, 15)), users=users, name="home", merge=True)
        stored = svc.sql("FROM current_results WHERE name = 'home' ORDER BY user_id, rank")
        columns = ["user_id", "rank", "item_id", "score", "pool_rank", "run_id"]
        frame = svc.recommend(stored["user_id"].unique(), "home")
        assert frame[columns].to_numpy().tolist() == stored[columns].to_numpy().tolist()
    assert lists_read == [1, 7, 20, 3] and svc._follower.current().get(ITEMS) is items


def test_new_text_users_are_found(abcd):
    scores = pd.DataFrame({"user_id": ["bo", "bo"], "item_id": ["A", "C"], "score": [2, 1]})
    abcd.rerank(abcd.add_pool("first", scores), name="home")
    assert abcd.recommend("bo", "home")["user_key"].tolist() == ["bo", "bo"]
    abcd.rerank(abcd.add_pool("second", scores.assign(user_id="al")), k=1, name="home", merge=True)
    assert abcd.recommend(["al", "bo"], "home")["user_key"].tolist() == ["al", "bo", "bo"]


def test_ids_may_come_from_a_generator_on_first_use(svc):
    svc.rerank("personal", name="home")
    assert len(svc.recommend(user for user in (1, 2))) == 20
    rules = [{"exclude": "rated"}, {"exclude": iter([2])}]
    assert svc.diversify(iter([1, 2, 3]), [3, 2, 1], method="top", user=999, rules=rules).item_ids.tolist() == [1, 3]


def test_an_unreadable_file_leaves_the_last_lists_served_and_a_restored_one_is_followed(db, svc, tmp_path):
    backup = divsvc.open(shutil.copy(db, tmp_path / "backup.duckdb"))
    backup.rerank("personal", "top", k=3, name="home")
    svc.rerank("personal", name="home")
    before = svc.recommend(1)
    db.unlink()
    eventually(lambda: svc._follower.is_failing)
    assert svc.recommend(1).equals(before)
    backup.database.path.replace(db)
    eventually(lambda: len(svc.recommend(1)) == 3)


def test_nothing_stale_is_served_if_the_reload_after_a_write_fails(svc, monkeypatch):
    svc.rerank("personal", name="home")
    gone = svc.recommend(1)["item_id"][0]
    with monkeypatch.context() as patch:
        patch.setattr(served, "list_rows", None)
        svc.set_available(gone, False)
    assert gone not in svc.recommend(1)["item_id"].tolist()


def test_no_thread_outlives_its_service(db, svc):
    svc.rerank("personal", name="home")
    others = watchers()
    svc.recommend(1)
    assert len(watchers() - others) == 1
    svc.close()
    assert not watchers() - others
    dropped = divsvc.open(db)
    dropped.recommend(1)
    dropped.diversify(*POOL)
    del dropped
    gc.collect()
    eventually(lambda: not watchers() - others)


def test_a_forked_child_follows_publishes_too(db):
    code = """
import os, signal, sys, time, divsvc
svc = divsvc.open(sys.argv[1])
svc.rerank("personal", name="home")
svc.recommend(1)
wait, go = os.pipe()
child = os.fork()
if child == 0:
    signal.alarm(60)
    os.read(wait, 1)
    assert svc.recommend(1)["version"][0] >= 2
    while svc.recommend(1)["version"][0] < 3:
        time.sleep(0.01)
    sys.exit()
svc.rerank("personal", name="home")
os.write(go, b".")
time.sleep(0.5)
svc.rerank("personal", name="home")
assert os.waitpid(child, 0)[1] == 0
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", code, db], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
