"""Each call that writes, with another call committed between its prepare and its commit."""

import re
import shutil
import threading

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import divsvc
from divsvc.storage import database_file
from divsvc.storage.database import MAX_OPTIMISTIC_ATTEMPTS, Database
from divsvc.storage.forgetting import tables_of_users
from tests.support import ROOT, contents, lists, python

STORED = "zed@example.test"  # has the highest internal id
UNSTORED = "yan@example.test"  # is only in the input of the job
USERS = ["ann", "cat", STORED]
INPUT_USERS = [*USERS, "dan", UNSTORED]
ITEMS = list("ABCDEF")
CAP = [{"at_most": 3, "per": "item"}]
USER_RULES = [{"exclude": ["B"], "user": [STORED, UNSTORED, "ann"]}]


def create_catalogue(item_ids):
    return {"item_id": item_ids, "genres": [f"genre {ord(item) % 3}" for item in item_ids]}


def create_scores(users):
    rows = [(user, item, 6 - index) for user in users for index, item in enumerate(ITEMS)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "score"])


def create_ratings(users, items="CDE"):
    return pd.DataFrame([(user, item, 4) for user in users for item in items], columns=["user_id", "item_id", "rating"])


def create_lists(users):
    return pd.DataFrame({"user_id": users, "item_id": "A", "rank": 1, "score": 6, "pool_rank": 1})


def as_stream(frame):
    """A source that can be read only once."""
    return pa.Table.from_pandas(frame).to_reader()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("races") / "template.duckdb"
    with divsvc.open(path) as service:
        service.load_items(create_catalogue(ITEMS))
        service.load_ratings(pd.concat([create_ratings(USERS), create_ratings(["cat"], "B")]))
        service.add_pool("scores", create_scores(USERS))
        service.rerank("scores", "top", k=2, name="capped", exposure=CAP)
        service.rerank("scores", "top", k=2, name="draft", publish=False)
        service.rerank("scores", "top", k=2, name="home", publish=False)
        service.rerank("scores", "top", k=2, name="home")
    return path


@pytest.fixture
def shop(template, tmp_path, monkeypatch):
    monkeypatch.setattr(database_file, "LARGEST_ALWAYS_COPIED", 0)  # in place is quicker
    return divsvc.open(shutil.copy(template, tmp_path / "shop.duckdb"))


def race(service, job, rival, rival_count=1):
    """Run `job`, and `rival` after each of its first `rival_count` prepares. Returns its result and prepare count."""
    other = divsvc.open(service.database.path)
    prepare_count = 0

    def write_if_unchanged(prepare, commit):
        def prepare_then_run_rival(session):
            nonlocal prepare_count
            prepared = prepare(session)
            prepare_count += 1
            if prepare_count <= rival_count:
                rival(other)
            return prepared

        return Database.write_if_unchanged(service.database, prepare_then_run_rival, commit)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(service.database, "write_if_unchanged", write_if_unchanged)
        return job(service), prepare_count


def assert_consistent(service):
    """No row refers to a missing user or version, counts are right, and what is served and encoded is current."""
    user_ids = " UNION ".join(f"SELECT user_id FROM {table} WHERE user_id > 0" for table in tables_of_users())
    violations = [
        f"FROM ({user_ids}) ANTI JOIN users USING (user_id)",
        "SELECT user_id FROM users GROUP BY ALL HAVING count(*) > 1",
        "SELECT user_key FROM users GROUP BY ALL HAVING count(*) > 1",
        "SELECT key_id FROM list_keys GROUP BY ALL HAVING count(*) > 1",
        "SELECT item_id FROM items GROUP BY ALL HAVING count(*) > 1",
        "FROM (FROM runs WHERE pool_id NOTNULL) ANTI JOIN pools USING (pool_id)",
        "FROM runs ANTI JOIN feature_sets USING (feature_set_id)",
        "FROM tunings ANTI JOIN pools USING (pool_id)",
        "FROM (FROM list_metrics WHERE run_id NOTNULL) ANTI JOIN runs USING (run_id)",
        "FROM runs WHERE lists <> (SELECT count(*) FROM run_lists WHERE run_lists.run_id = runs.run_id)",
        "FROM pools WHERE candidates <> (SELECT count(*) FROM candidates AS c WHERE c.pool_id = pools.pool_id)",
        "FROM current_results SEMI JOIN withheld_items USING (item_id)",
        """
        SELECT item_id FROM items EXCEPT SELECT item_id FROM item_vectors
        WHERE feature_set_id = (SELECT max(feature_set_id) FROM feature_sets WHERE name = 'default')
        """,
    ]
    with service.database.read() as session:
        assert [query for query in violations if session.rows(query)] == []


JOBS = {
    "rerank": lambda svc: svc.rerank("scores", "top", k=2, name="home", rules=iter(USER_RULES)),
    "merge": lambda svc: svc.rerank("scores", "top", k=2, name="home", users=iter(["ann", STORED]), merge=True),
    "exposure_merge": lambda svc: svc.rerank("scores", "top", k=2, name="capped", users=["ann", STORED], merge=True),
    "add_run": lambda svc: svc.add_run(
        "home", as_stream(create_lists(INPUT_USERS)), {"method": "top", "k": 1, "rules": USER_RULES}, replace=True
    ),
    "build_pool": lambda svc: svc.build_pool("new", per_user=True, exclude=iter("A")),
    "add_pool": lambda svc: svc.add_pool("new", as_stream(create_scores(INPUT_USERS))),
    "keyed_pool": lambda svc: svc.add_pool("new", {"q": ["mug"], "item_id": ["A"], "score": [1]}, keyed_by="q"),
    "split": lambda svc: svc.split("new", by="random"),
    "split_truth": lambda svc: svc.split("new", truth=as_stream(create_ratings(INPUT_USERS, "A"))),
    "evaluate": lambda svc: svc.evaluate("home", as_stream(create_lists(INPUT_USERS))),
    "tune": lambda svc: svc.tune(
        "scores", 0.5, metric="ild", k=2, methods=iter(["mmr"]), diversities=iter([0.5]), rules=iter(USER_RULES)
    ),
    "build_features": lambda svc: svc.build_features("default", weights={"genres": 2}),
    "load_items": lambda svc: svc.load_items(create_catalogue([*ITEMS, "H"]), update=True),
    "load_ratings": lambda svc: svc.load_ratings(as_stream(create_ratings(INPUT_USERS)), update=True),
    "upsert": lambda svc: svc.upsert_items(create_catalogue(["H"])),
    "append": lambda svc: svc.append_ratings(as_stream(create_ratings(INPUT_USERS, "F"))),
    "publish": lambda svc: svc.publish("draft"),
    "stock_out": lambda svc: svc.set_available("B", False),
    "prune": lambda svc: svc.prune(1),
}
JOBS_THAT_ADD_USERS = {"add_run", "add_pool", "split_truth", "evaluate", "load_ratings", "append"}


def replace_and_prune(service):
    service.add_pool("scores", create_scores(USERS))
    for name in ("home", "capped"):
        service.rerank("scores", "top", k=2, name=name, exposure=CAP if name == "capped" else None)
    service.rerank("scores", "top", k=2, name="draft")
    assert "scores:1" in service.prune(0).removed["pools"]


def add_users_and_keys(service):
    service.append_ratings(create_ratings(["eve"], "B"))
    service.add_pool("other", {"q": ["cup"], "item_id": ["B"], "score": [1]}, keyed_by="q")


def write_unrelated(service):
    service.save_table("notes", {"text": ["a"]})
    service.rerank("popular", "top", k=2, name="other")
    service.set_available("A", False)


# Each rival, with the jobs that must prepare again. All others must commit what they first computed.
RIVALS = {
    "prune": (replace_and_prune, {"rerank", "merge", "exposure_merge", "evaluate", "tune", "publish", "prune"}),
    "reload": (
        lambda svc: svc.load_items(create_catalogue([*ITEMS[1:], "G"]), update=True),
        {"exposure_merge", "build_features", "load_items", "upsert", "prune"},
    ),
    "new_users": (add_users_and_keys, {*JOBS_THAT_ADD_USERS, "keyed_pool", "prune"}),
    "unrelated": (write_unrelated, {"exposure_merge"}),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_job_stores_nothing_of_users_who_are_forgotten_while_it_computes(shop, job):
    _, prepare_count = race(shop, JOBS[job], lambda other: other.forget_users([STORED, UNSTORED]))
    assert prepare_count == 2
    assert_consistent(shop)
    assert all(b"@example.test" not in path.read_bytes() for path in shop.database.path.parent.iterdir())
    assert "@example.test" not in str(contents(shop.database.path))
    assert ("dan" in set(shop.sql("FROM users")["user_key"])) == (job in JOBS_THAT_ADD_USERS)


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("job", JOBS)
def test_a_job_prepares_again_only_if_what_it_read_has_changed(shop, job, rival):
    run_rival, conflicting_jobs = RIVALS[rival]
    _, prepare_count = race(shop, JOBS[job], run_rival)
    assert prepare_count == (2 if job in conflicting_jobs else 1)
    assert_consistent(shop)


def test_two_jobs_that_add_users_keep_their_rows_apart(shop):
    pool, _ = race(shop, lambda svc: svc.add_pool("new", create_scores(["dan"])), add_users_and_keys)
    assert pool.to_pandas()["user_key"].tolist() == ["dan"] * len(ITEMS)
    assert shop.sql("SELECT item_id FROM ratings WHERE user_id = 'eve'").values == [["B"]]


def test_a_slow_rerank_does_not_replace_the_lists_of_a_newer_pool(shop):
    def publish_newer_scores(other):
        other.add_pool("scores", create_scores(USERS).eval("score = -score"))
        other.rerank("scores", "top", k=2, name="home")

    race(shop, lambda svc: svc.rerank("scores", "top", k=2, name="home"), publish_newer_scores)
    assert shop.recommend("ann", "home")["item_key"].tolist() == ["F", "E"]


def test_a_job_whose_pool_is_dropped_raises_and_writes_nothing(shop):
    shop.add_pool("gone", create_scores(USERS))
    with pytest.raises(divsvc.NotFoundError, match="no pool named 'gone'"):
        race(shop, lambda svc: svc.rerank("gone", "top", name="new"), lambda other: other.drop("gone", "pool"))
    assert "new" not in set(shop.runs()["name"])


@pytest.mark.parametrize("job", ["load", "append", "add_pool", "rerank"])
def test_integer_users_are_forgotten_from_a_job_in_flight(svc, simulated, job):
    scores = {"user_id": [7, 8, 9001], "item_id": [1, 1, 1], "score": [1, 1, 1], "rating": [1, 1, 1]}
    jobs = {
        "load": lambda svc: svc.load(simulated, update=True),
        "append": lambda svc: svc.append_ratings(scores),
        "add_pool": lambda svc: svc.add_pool("new", scores),
        "rerank": lambda svc: svc.rerank("personal", "top", name="home", rules=[{"exclude": [1], "user": 9001}]),
    }
    race(svc, jobs[job], lambda other: other.forget_users([7, "9001"]))
    with svc.database.read() as session:
        assert not any(session.rows(f"FROM {table} WHERE user_id IN (7, 9001)") for table in tables_of_users())
        assert not session.rows("FROM runs WHERE params::VARCHAR LIKE '%9001%'")
        assert session.rows("FROM ratings WHERE user_id = 8")


def test_a_user_is_forgotten_by_another_process_while_the_input_is_still_being_read(shop):
    table = pa.Table.from_pandas(create_ratings(["dan", UNSTORED]))

    def generate_batches():
        yield from table.to_batches()
        code = "import divsvc, sys; divsvc.open(sys.argv[1]).forget_users(sys.argv[2])"
        with python(code, shop.database.path, UNSTORED) as process:
            assert process.wait() == 0
        assert all(UNSTORED.encode() not in path.read_bytes() for path in shop.database.path.parent.iterdir())

    appended = shop.append_ratings(pa.RecordBatchReader.from_batches(table.schema, generate_batches()))
    assert "Dropped 3 rows: forgotten user" in repr(appended)
    assert set(shop.sql("FROM users")["user_key"]) == {*USERS, "dan"}
    shop.append_ratings(create_ratings([UNSTORED], "A"))  # a later call may store that user again
    assert UNSTORED in set(shop.sql("FROM users")["user_key"])


def test_one_shot_exclusions_and_embeddings_survive_a_retry(shop):
    def forget(other):
        other.forget_users("nobody")

    relation = duckdb.connect().from_arrow(as_stream(pd.DataFrame({"item_id": ["A"]})))
    rules = [{"exclude": relation}, {"exclude": {"user_id": iter(["ann"]), "item_id": iter("B")}}]
    run, _ = race(shop, lambda svc: svc.rerank("scores", "top", k=1, name="new", rules=rules), forget)
    assert lists(run.to_pandas(), "item_key") == {"ann": ["C"], "cat": ["B"], STORED: ["B"]}

    embeddings = as_stream(pd.DataFrame({"item_id": ITEMS, "embedding": [[index, 1.0] for index in range(6)]}))
    features, prepare_count = race(shop, lambda svc: svc.build_features("own", embeddings=embeddings), forget)
    assert prepare_count == 2 and all(vector.any() for vector in features.to_pandas()["vector"])


def test_a_job_that_always_conflicts_finishes_under_the_writer_lock(shop):
    lock_states = []
    threads = []

    def forget(other):
        lock_states.append(other.database.queue.is_busy())
        threads.append(threading.Thread(target=other.forget_users, args=["nobody"]))
        threads[-1].start()
        if not lock_states[-1]:
            threads[-1].join()

    run, _ = race(shop, JOBS["rerank"], forget, rival_count=100)
    threads[-1].join()
    assert lock_states == [False] * MAX_OPTIMISTIC_ATTEMPTS + [True]
    assert shop.run("home").id == run.id


def test_a_write_from_a_callback_under_the_writer_lock_raises_instead_of_deadlocking(shop):
    with pytest.raises(divsvc.BusyError, match="callbacks"):
        race(shop, JOBS["rerank"], lambda other: other.forget_users("nobody"), rival_count=100)
    assert shop.run("home").version == 2


def test_only_storage_opens_an_unchecked_transaction():
    paths = [path for path in (ROOT / "divsvc").rglob("*.py") if path.parent.name != "storage"]
    assert [path for path in paths if re.search(r"database\.write\(", path.read_text())] == []
