import re
import subprocess
from datetime import UTC, datetime

import duckdb
import pytest

import divsvc
from divsvc.storage import schema
from divsvc.storage.database import Database
from tests.storage.later_format import LATER_FORMAT
from tests.support import ROOT, cli, contents, python

SAMPLES = {"VARCHAR": "'x'", "JSON": "'{}'", "TIMESTAMP": "'2020-01-02 03:04:05'", "BOOLEAN": "true"}
SAMPLES["TIMESTAMP WITH TIME ZONE"] = SAMPLES["TIMESTAMP"]


def set_utc_zone(row):
    """A recorded time has a zone from format 0011 on."""
    return [value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value for value in row]


@pytest.mark.parametrize("revision", schema.revisions())
def test_a_filled_database_of_each_format_opens_with_every_row(tmp_path, revision):
    path = tmp_path / "old.duckdb"
    with Database(path).write(upgrading=True) as session:
        schema.migrate(session, revision)
        query = "SELECT schema_name, table_name, list(data_type ORDER BY column_index) FROM duckdb_columns()"
        query += " WHERE NOT internal GROUP BY ALL"
        for schema_name, table, kinds in session.rows(query):
            if table not in ("alembic_version", "divsvc_meta"):
                values = ["[1]" if kind.endswith("[]") else SAMPLES.get(kind, "1") for kind in kinds]
                session.run(f"INSERT INTO {schema_name}.{table} VALUES ({', '.join(values)})")
    before = contents(path)
    divsvc.open(path)
    after = contents(path)
    for table in before.keys() - {"alembic_version", "divsvc_meta"}:
        column_count = len(before[table][0])
        assert [set_utc_zone(row[:column_count]) for row in after[table]] == list(map(set_utc_zone, before[table]))
    assert after["alembic_version"] == [(schema.revisions()[-1],)]


def test_a_later_release_upgrades_a_used_database_and_this_one_then_refuses_it_untouched(db, svc, tmp_path):
    svc.rerank("personal")
    before = contents(db)
    assert (
        python(
            f"import divsvc, sys; db, scratch = sys.argv[1:]\n{LATER_FORMAT}divsvc.open(db)", db, tmp_path / "later"
        ).wait()
        == 0
    )
    assert contents(db, ["extra"]) == before | {"alembic_version": [("9999",)]}
    stored = db.read_bytes()
    for call in (lambda: divsvc.open(db), svc.rerank, svc.runs, lambda: svc.save_table("t", {"a": [1]})):
        with pytest.raises(divsvc.StorageError, match=r"newer divsvc.*upgrade divsvc"):
            call()
    assert db.read_bytes() == stored


def test_other_peoples_files_are_never_taken_over(tmp_path):
    theirs = tmp_path / "theirs.duckdb"
    text = tmp_path / "notes.csv"
    with duckdb.connect(theirs) as connection:
        connection.execute("CREATE TABLE items AS SELECT 1")
    text.write_text("a,b\n1,2\n")
    for path in (theirs, text):
        stored = path.read_bytes()
        with pytest.raises(divsvc.StorageError, match=path.name):
            divsvc.open(path)
        assert path.read_bytes() == stored
    assert sorted(tmp_path.iterdir()) == [text, theirs]


def test_views_are_refreshed_and_an_analysts_own_things_stay(db, svc):
    with duckdb.connect(db) as connection:
        connection.execute(
            """
            CREATE TABLE mine AS SELECT 1 AS a; CREATE VIEW my_view AS FROM mine, genre_stats;
            CREATE MACRO twice(x) AS 2 * x;
            CREATE OR REPLACE VIEW item_scores AS SELECT 0 AS outdated; CREATE VIEW retired_view AS SELECT 0;
            UPDATE divsvc_meta SET value = 'old' WHERE key = 'sql_digest';
            UPDATE divsvc_meta SET value = value || ' retired_view' WHERE key = 'sql_objects'
            """
        )
    service = divsvc.open(db)
    service.save_table("notes", {"a": [5]})
    service.rerank()
    service.rerank()
    service.prune(1)
    assert "raters" in service.sql("FROM item_scores")
    assert service.sql("SELECT twice(my_view.a) + notes.a AS n FROM my_view, analyst.notes LIMIT 1")["n"][0] == 7
    with pytest.raises(divsvc.OptionError, match="retired_view"):
        service.sql("FROM retired_view")


@pytest.mark.parametrize(
    "command",
    [["runs"], ["show", "a"], ["sql", "FROM items"], ["rerank"], ["export", "a", "b.csv"], ["load", "nowhere"]],
)
def test_a_mistyped_path_creates_nothing(tmp_path, command):
    done = cli(*command, "--db", tmp_path / "typo" / "a.duckdb", check=False)
    assert done.returncode == 1 and re.search("no database|nowhere", done.stderr)
    with pytest.raises(divsvc.NotFoundError):
        divsvc.connect(tmp_path / "a.duckdb")
    assert list(tmp_path.iterdir()) == []


def test_memory_and_odd_paths(tmp_path, simulated):
    for path in (":memory:", tmp_path / "it's [a] k=5" / "main.duckdb", tmp_path / "analyst.db"):
        with divsvc.open(path) as service:
            service.load(simulated)
            service.save_table("notes", {"a": [1]})
            assert len(service.rerank().to_pandas()) == 10 and len(service.sql("FROM analyst.notes")) == 1
    assert len(divsvc.open(":memory:").runs()) == 0
    with pytest.raises(divsvc.StorageError, match="question mark"):
        divsvc.open(tmp_path / "why?.duckdb")


def test_a_failed_write_leaves_nothing(db, svc):
    before = contents(db)
    with pytest.raises(ZeroDivisionError), svc.database.write() as session:
        session.run("DELETE FROM ratings")
        1 / 0  # noqa: B018
    with pytest.raises(divsvc.StorageError), svc.database.write() as session:
        session.run("DELETE FROM ratings")
        with pytest.raises(duckdb.Error):
            session.run("INSERT INTO items (item_id) VALUES (NULL)")
    assert contents(db) == before


@pytest.mark.parametrize("has_text_ids", [False, True])
def test_duckdb_1_4_reads_every_relation(old_duckdb_python, svc, empty, has_text_ids):
    if has_text_ids:
        empty.load_items(svc.sql("SELECT item_id::VARCHAR AS item_id, genres FROM items UNION ALL SELECT 'x', ['y']"))
        scores = "SELECT 'u' || user_id AS user_id, item_id, score FROM pool_candidates WHERE name = 'personal'"
        empty.add_pool("personal", svc.sql(scores))
        svc = empty
    svc.rerank("personal", "top", name="home")
    svc.rerank("personal", "top", name="home")
    svc.evaluate(svc.rerank("personal", name="home"))
    svc.prune(2)
    relations = svc.sql("SHOW TABLES")["name"]
    macros = [
        f"user_list('home', '{'u3' if has_text_ids else 3}')",
        "run_diff(2, 3)",
        "run_genres(3)",
        "results_at('home', now())",
        "similar_items(1)",
    ]
    queries = [f"SELECT count(*) FROM (SELECT DISTINCT * FROM {name})" for name in [*relations, *macros]]
    code = "import duckdb, sys; c = duckdb.connect(sys.argv[1], True)"
    code += "; print(duckdb.__version__[:3], *(c.sql(q).fetchall()[0][0] for q in sys.argv[2:]))"
    found = subprocess.run([old_duckdb_python, "-c", code, svc.database.path, *queries], capture_output=True, text=True)
    assert found.stdout.split() == ["1.4", *(str(svc.sql(query).iloc[0, 0]) for query in queries)], found.stderr


def test_the_schema_manual_matches_the_live_catalogue(empty):
    manual = {
        name: re.findall(r"`(\w+)`", columns)
        for name, columns in re.findall(
            r"^\| `(\w+)(?:\(.*?\))?` \| (.*?) \|", (ROOT / "db" / "README.md").read_text(), re.M
        )
    }
    columns = empty.sql(
        "FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main' AND table_name <> 'alembic_version' "
        "ORDER BY column_index"
    )
    live = columns.groupby("table_name")["column_name"].agg(list).to_dict()
    macros = empty.sql("FROM duckdb_functions() WHERE database_name = 'divsvc' AND schema_name = 'main'")
    for name, parameters in zip(macros["function_name"], macros["parameters"], strict=True):
        arguments = ", ".join("'results'" if parameter == "table_name" else "NULL" for parameter in parameters)
        live[name] = empty.sql(f"FROM {name}({arguments})").columns.tolist()
    metrics = manual.pop("metrics")
    for name, listed in manual.items():
        manual[name] = [column for word in listed for column in (metrics if word == "metrics" else [word])]
    for name in ("run_metrics", "list_metrics", "tuning_points"):  # a later metric comes last in each table
        manual[name].sort()
        live[name].sort()
    assert manual == live
    relations = empty.sql(
        "SELECT comment FROM duckdb_tables() WHERE table_name <> 'alembic_version' "
        "UNION ALL SELECT comment FROM duckdb_views() WHERE NOT internal"
    )
    assert all(frame["comment"].notna().all() for frame in (columns, macros, relations))
