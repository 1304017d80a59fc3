import tempfile

import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.storage.attach import new_connection
from tests.support import contents


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.csv", pd.read_csv),
        ("a.csv.gz", pd.read_csv),
        ("it's.parquet", pd.read_parquet),
        ("a.jsonl", lambda p: pd.read_json(p, lines=True, precise_float=True)),
    ],
)
def test_export(svc, tmp_path, name, read):
    svc.rerank("personal", name="home")
    found = read(svc.export("home", tmp_path / name))
    shown = svc.show("home")
    pd.testing.assert_frame_equal(found.drop(columns="genres"), shown.drop(columns="genres"), check_dtype=False)
    assert [g.split("|") if isinstance(g, str) else list(g) for g in found["genres"]] == [
        list(g) for g in shown["genres"]
    ]


def test_a_failed_export_harms_nothing(svc, tmp_path):
    svc.rerank(name="home")
    (tmp_path / "kept.csv").write_text("kept")
    for run, path in (("nothing", "kept.csv"), ("home", "a.xlsx"), ("home", "no/a.csv")):
        with pytest.raises(divsvc.DivsvcError):
            svc.export(run, tmp_path / path)
    with pytest.raises(divsvc.OptionError, match="database"):
        svc.export("home", svc.database.path, format="csv")
    assert (tmp_path / "kept.csv").read_text() == "kept" and not list(tmp_path.glob(".*"))


def test_prune_keeps_what_is_published_or_needed_and_frees_the_disk(svc):
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(400_000), 200)
    for _ in range(3):
        svc.add_pool("big", {"user": users, "item": items + 1, "score": rng.random(len(users))})
        svc.build_features()
        svc.evaluate(svc.rerank("big", name="home"))
    served = svc.publish("home", 1).to_pandas()
    size = svc.database.path.stat().st_size
    before = contents(svc.database.path).keys()
    expected = {
        "runs": ["home:2"],
        "tunings": [],
        "pools": ["big:2"],
        "feature_sets": ["default:1", "default:3"],
        "splits": [],
    }
    assert svc.prune(1, dry_run=True).removed == expected and len(svc.runs()) == 3
    assert svc.prune(1).removed == expected
    assert svc.database.path.stat().st_size < size - 2_000_000 and contents(svc.database.path).keys() == before
    assert svc.sql("SELECT DISTINCT run_id FROM list_metrics ORDER BY ALL")["run_id"].tolist() == [1, 3]
    again = svc.rerank(**svc.run("home").arguments(), name="home", publish=False)
    assert again.to_pandas()["item_id"].equals(served["item_id"])
    svc.prune(0)
    assert svc.runs()["version"].tolist() == [1] and svc.rerank("big", name="home").version == 5


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM ratings",
        "SELECT 1; DROP TABLE ratings",
        "WITH gone AS (DELETE FROM ratings RETURNING *) FROM gone",
        "EXPLAIN ANALYZE DELETE FROM ratings",
        "DETACH divsvc",
        "COPY items TO '{db}'",
        "WITH done AS (COPY items TO '{db}' (FORMAT csv, USE_TMP_FILE false)) FROM done",
        "EXPLAIN ANALYZE WITH done AS (COPY items TO '{db}.wal' (FORMAT csv)) FROM done",
        "WITH done AS (COPY items TO '{db}.csv') FROM done",
        "WITH done AS (COPY items TO '{db}.wal' (FORMAT csv, PER_THREAD_OUTPUT)) FROM done",
        "FROM read_text('{db}.lock')",
        "FROM glob('{db}*')",
        "CREATE TABLE t AS PIVOT items ON year",
        "SELEC 1",
        "",
    ],
)
def test_sql_cannot_change_the_database(svc, db, query):
    stored = db.read_bytes()
    files = set(db.parent.iterdir())
    with pytest.raises(divsvc.OptionError):
        svc.sql(query.format(db=db))
    assert db.read_bytes() == stored and set(db.parent.iterdir()) == files


@pytest.mark.parametrize(
    "query",
    [
        "PIVOT item_genres ON genre USING count(*) GROUP BY item_id",
        "DESCRIBE items",
        "SUMMARIZE ratings",
        "EXPLAIN FROM items",
        "SHOW TABLES",
        "FROM items;",
    ],
)
def test_sql_runs_what_analysts_write(svc, query):
    assert len(svc.sql(query)) > 0


def test_sql_spills_to_a_private_folder_that_is_then_removed(svc, tmp_path, monkeypatch):
    def with_little_memory():
        connection = new_connection()
        connection.execute("SET memory_limit = '60MB'; SET threads = 2")
        return connection

    spill = tmp_path / "spill"
    spill.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spill))
    monkeypatch.setattr("divsvc.storage.database_file.new_connection", with_little_memory)
    found = svc.sql("SELECT count(*) AS n FROM (SELECT DISTINCT md5(i::VARCHAR) FROM range(3000000) AS numbers(i))")
    assert found["n"][0] == 3_000_000  # 96 MB of digests
    assert list(spill.iterdir()) == []


def test_save_table_overwrites_only_when_told(svc):
    svc.save_table("items", {"a": [1]})
    with pytest.raises(divsvc.OptionError, match="replace=True"):
        svc.save_table("ITEMS", {"a": [2]})
    svc.save_table("items", pd.DataFrame({"a": [3]}), replace=True)
    assert svc.sql("FROM analyst.items")["a"].tolist() == [3] and len(svc.sql("FROM items")) == 200
