"""`user_id` and `item_id` are the caller's ids in every relation, frame and file, and recorded times have a zone.

The oracle is a database with the same simulated data under integer ids, which are stored as they are.
"""

import json
import os
import shutil
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.storage import schema
from divsvc.storage.database import Database
from tests.support import cli, python

TEXT_IDS = sorted([*map(str, range(1, 30)), "guest"])  # "2" is the 12th, so its internal id is not 2
INTEGER_IDS = list(range(1001, 1031))
TEXT_BY_INTEGER = dict(zip(INTEGER_IDS, TEXT_IDS, strict=True))
ID_COLUMNS = ["user_id", "item_id", "owner_id", "nearest_id"]
VARIABLE_COLUMNS = ["user_key", "item_key", "since", "settings_key"]
MACRO_CALLS = [
    *("user_list('home', {0})", "published_list('home', {0}, false)", "similar_items({0})", "run_diff(1, 2)"),
    *("results_at('home', now())", "version_rows('results', 3)", "merged_into(3)", "known_ratings(1)"),
    *("scores_from(1)", "genre_shares_from(NULL, {0}, {0})"),
]


def create_shop(path, ids):
    generator = np.random.default_rng(0)
    svc = divsvc.open(path)
    genres = [f"{'abc'[index % 3]}|{'defg'[index % 4]}" for index in range(30)]
    items = {"item_id": ids, "genres": genres, "brand": list("xyz") * 10, "title": [f"t{n}" for n in range(30)]}
    svc.load_items(items | {"embedding": generator.normal(size=(30, 6)).tolist()})
    events = [(user, ids[item]) for user in ids for item in generator.choice(30, 8)]
    times = pd.date_range("2024-01-01", periods=len(events), freq="h")
    svc.load_ratings(pd.DataFrame(events, columns=["user_id", "item_id"]).assign(rated_at=times))
    svc.split("holdout")
    scores = pd.DataFrame([(user, item) for user in ids for item in ids], columns=["user_id", "item_id"])
    svc.add_pool("all", scores.assign(score=generator.random(len(scores))))
    svc.rerank("all", "top", k=4, name="home", rules=[{"exclude": "rated"}], shown=[ids[5]])
    svc.rerank("all", "top", k=4, name="home", exposure=[{"per": "item", "at_most": 5}])
    svc.set_available([ids[3]], False)
    svc.evaluate("home:1")
    return svc


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shops")
    return create_shop(directory / "text.duckdb", TEXT_IDS), create_shop(directory / "integer.duckdb", INTEGER_IDS)


def normalize_rows(frame, text_by_id):
    frame = frame.drop(columns=VARIABLE_COLUMNS, errors="ignore").astype(object)
    for column in frame.columns.intersection(ID_COLUMNS):
        frame[column] = [None if pd.isna(value) else text_by_id[value] for value in frame[column]]
    return sorted(map(json.dumps, json.loads(frame.to_json(orient="records", date_format="iso", double_precision=5))))


def assert_same_rows(text_frame, integer_frame):
    for entity in ("user", "item"):
        if f"{entity}_key" in text_frame:
            assert text_frame[f"{entity}_id"].tolist() == text_frame[f"{entity}_key"].tolist()
    identity = {text: text for text in TEXT_IDS}
    assert normalize_rows(text_frame, identity) == normalize_rows(integer_frame, TEXT_BY_INTEGER)


def test_every_relation_has_the_external_ids_in_a_plain_client(shops):
    text, integer = (duckdb.connect(svc.database.path, read_only=True) for svc in shops)
    query = "SELECT DISTINCT table_name FROM duckdb_columns() WHERE schema_name = 'main' AND column_name IN ?"
    relations = {name for (name,) in text.execute(query, [ID_COLUMNS]).fetchall()} - {"users"}
    populated = set()
    with text, integer:
        for relation in [*relations, *MACRO_CALLS]:
            frame = text.sql("FROM " + relation.format("'2'")).df()
            assert_same_rows(frame, integer.sql("FROM " + relation.format(1012)).df())
            populated |= {relation} if len(frame) else set()
        assert text.sql("SELECT user_id, user_key FROM users ORDER BY ALL").fetchall() == [
            (id_, id_) for id_ in TEXT_IDS
        ]
    assert len(populated & relations) >= 22 and populated >= set(MACRO_CALLS)


FRAMES = {
    "recommend": lambda svc, user: svc.recommend(user, "home"),
    "show": lambda svc, user: svc.show("home", user=user),
    "diff": lambda svc, user: svc.diff("home:1", "home:2", user=user),
    "explain": lambda svc, user: svc.explain("home:2", user=user).rows,
    "dropped": lambda svc, user: svc.explain("home:1", user=user).dropped,
    "compare": lambda svc, user: svc.compare("all", "top", user=user).rows,
    "run": lambda svc, user: svc.run("home:2").to_pandas(),
    "exposure": lambda svc, user: svc.run("home:2").exposure(),
    "pool": lambda svc, user: svc.pool("all").to_pandas(),
    "split": lambda svc, user: svc.stored_split("holdout").to_pandas(),
    "features": lambda svc, user: svc.features().to_pandas(),
    "per_user": lambda svc, user: svc.evaluate("home:1").per_user(),
    "sql": lambda svc, user: svc.sql("FROM current_results WHERE user_id = ?", [user]),
    "join": lambda svc, user: svc.sql("FROM ratings JOIN items USING (item_id) JOIN user_genres USING (user_id)"),
}


@pytest.mark.parametrize("name", FRAMES)
def test_every_frame_has_the_external_ids(shops, name):
    text, integer = shops
    frame = FRAMES[name](text, "2")
    assert len(frame) > 0
    assert_same_rows(frame, FRAMES[name](integer, 1012))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_exports_have_the_external_ids(shops, tmp_path, suffix):
    text, integer = shops
    text.export("home", tmp_path / f"home.{suffix}")
    exported = duckdb.sql(f"SELECT user_id, rank, item_id, user_key, item_key FROM '{tmp_path}/home.{suffix}'").df()
    assert_same_rows(exported, integer.sql("SELECT user_id, rank, item_id FROM current_results"))


def test_the_command_line_prints_the_external_ids(shops):
    text, _ = shops
    expected = text.recommend("2", "home")["item_key"].tolist()
    for command in (["show", "home", "--user", "2"], ["sql", "FROM current_results WHERE user_id = '2' ORDER BY rank"]):
        rows = json.loads(cli(*command, "--format", "json", "--db", text.database.path).stdout)
        assert [(row["user_id"], row["item_id"]) for row in rows] == [("2", item) for item in expected]


def test_a_list_for_everyone_has_the_requested_user_id(abcd):
    abcd.rerank("abcd", "top", k=1, name="home")
    assert abcd.recommend(["ann", "2"], "home")["user_id"].tolist() == ["ann", "2"]


def test_the_id_types_follow_the_data(empty):
    def get_types():
        return empty.sql("SELECT column_type FROM (DESCRIBE ratings) LIMIT 2")["column_type"].tolist()

    empty.load_items({"item_id": ["a", "b"], "genres": ["x", "y"]})
    assert get_types() == ["BIGINT", "VARCHAR"]
    empty.load_ratings({"user_id": ["ann"], "item_id": ["b"]})
    assert get_types() == ["VARCHAR", "VARCHAR"]
    assert empty.sql("SELECT user_id, item_id FROM ratings").to_numpy().tolist() == [["ann", "b"]]


def test_a_keyed_list_is_not_taken_for_a_users(shops, tmp_path):
    svc = divsvc.open(shutil.copy(shops[0].database.path, tmp_path / "keyed.duckdb"))
    pool = svc.add_pool("search", {"query": ["2", "2"], "item_id": ["3", "4"], "score": [2, 1]}, keyed_by="query")
    run = svc.rerank(pool, "top", name="search")
    assert svc.sql("FROM results WHERE run_id = ? AND user_id = '2'", [run.id]).empty
    joined = svc.sql("SELECT list_key, item_id FROM results JOIN list_keys ON key_id = user_id ORDER BY rank")
    assert joined.to_numpy().tolist() == [["2", "3"], ["2", "4"]]
    assert svc.sql("FROM key_list('search', '2')")["item_id"].tolist() == ["3", "4"]


def test_the_upgrade_step_converts_an_analysts_internal_ids(shops, tmp_path):
    svc = divsvc.open(shutil.copy(shops[0].database.path, tmp_path / "analyst.duckdb"))
    svc.save_table("clicks", {"user_id": [12], "clicks": [5]})
    query = """
        SELECT clicks.* REPLACE (user_key AS user_id)
        FROM analyst.clicks LEFT JOIN divsvc_internal.users USING (user_id)
    """
    svc.save_table("clicks", svc.sql(query), replace=True)
    assert svc.sql("FROM analyst.clicks").to_numpy().tolist() == [["2", 5]]


RECORDED_TIMES = """
    SELECT now() - published_at FROM published_runs UNION ALL SELECT now() - served_until FROM publication_history
    UNION ALL SELECT now() - created_at FROM runs UNION ALL SELECT now() - since FROM unavailable_items
    UNION ALL SELECT now() - measured_at FROM run_metrics
"""


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_the_age_of_a_recorded_time_is_the_same_in_every_zone(shops, zone):
    with divsvc.connect(shops[1].database.path) as connection:
        connection.execute(f"SET TimeZone = '{zone}'")
        ages = [age for (age,) in connection.sql(RECORDED_TIMES).fetchall() if age is not None]
    assert len(ages) >= 5 and all(timedelta(0) < age < timedelta(hours=1) for age in ages)


def test_a_process_in_another_zone_writes_and_reads_utc(tmp_path):
    code = """
import sys, divsvc, datetime
svc = divsvc.open(sys.argv[1])
svc.load_items({"item_id": [1, 2], "genres": ["a", "b"]})
svc.load_ratings({"user_id": [1], "item_id": [1], "rated_at": [datetime.datetime.now(datetime.UTC)]})
ages = "SELECT now() - rated_at AS age FROM ratings UNION ALL SELECT now() - created_at FROM data_versions"
print(svc.sql(ages)["age"].abs().max().total_seconds())
"""
    output, _ = python(code, tmp_path / "tokyo.duckdb", env=os.environ | {"TZ": "Asia/Tokyo"}).communicate()
    assert float(output) < 3600


def test_the_migration_keeps_tables_whose_foreign_keys_reach_runs(tmp_path):
    path = tmp_path / "old.duckdb"
    with Database(path).write(upgrading=True) as session:
        schema.migrate(session, "0009")
    with duckdb.connect(path) as connection:
        connection.execute(
            """
            INSERT INTO runs BY NAME SELECT 1 AS run_id, 'a' AS name, 1 AS version, 'top' AS method, '{}' AS params,
                1 AS feature_set_id, 0 AS lists, 0 AS short_lists, '0.2.0' AS package_version, 1 AS data_version,
                TIMESTAMP '2026-01-02 03:00' AS created_at;
            CREATE TABLE "Re""views" (
                id INTEGER PRIMARY KEY, run INTEGER REFERENCES RUNS, parent INTEGER REFERENCES "Re""views" (id),
                doubled AS (2 * id)
            );
            CREATE TABLE votes (review INTEGER REFERENCES "Re""views" (id), score INTEGER DEFAULT 3);
            CREATE INDEX by_score ON votes (score);
            COMMENT ON COLUMN votes.score IS 'the reviewer''s: 1 to 5';
            INSERT INTO "Re""views" VALUES (1, 1, NULL);
            INSERT INTO "Re""views" VALUES (2, 1, 1);
            INSERT INTO votes VALUES (2, 5)
            """
        )
    svc = divsvc.open(path)
    joined = 'SELECT doubled, parent, score, epoch(created_at) FROM votes JOIN "Re""views" ON review = id, runs'
    assert svc.sql(joined).to_numpy().tolist() == [[4, 1, 5, pd.Timestamp("2026-01-02 03:00Z").timestamp()]]
    assert len(svc.sql("FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'")) == 3
    assert svc.sql("FROM duckdb_indexes()")["index_name"].tolist() == ["by_score"]
    assert len(svc.sql("FROM duckdb_columns() WHERE comment = 'the reviewer''s: 1 to 5'")) == 1
