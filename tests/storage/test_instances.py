"""DuckDB instances are reused between calls, and carry nothing from one call to the next."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import duckdb
import pyarrow as pa
import pytest

import divsvc
from divsvc.service.analysis.queries import guarding
from divsvc.storage import instances
from divsvc.storage.session import literal
from tests.forked import ForkedProcess

STATE_QUERY = """
    SELECT (SELECT list((name, value) ORDER BY name) FROM duckdb_settings() WHERE name <> 'temp_directory'),
        (SELECT list(database_name ORDER BY database_name) FROM duckdb_databases()),
        (SELECT count(*) FROM information_schema.tables WHERE table_catalog <> 'divsvc')
"""


def read_state(service):
    with service.database.read() as session:
        return session.rows(STATE_QUERY)


def test_reads_and_writes_start_no_new_instance(svc):
    svc.save_table("first", {"a": [1]})
    with patch.object(duckdb, "connect", side_effect=AssertionError):
        svc.rerank("personal", name="home")
        assert len(svc.show("home", 1)) == 10


def test_an_idle_instance_holds_no_lock_and_shows_no_other_databases_rows(svc, db, empty):
    svc.rerank("personal", name="home")
    process = ForkedProcess("import duckdb, sys; duckdb.connect(sys.argv[1]).close()", db)
    assert process.communicate() == ("", "")
    assert (len(svc.runs()), len(empty.runs())) == (1, 0)
    Path(shutil.copy(empty.database.path, db.with_name("replacement"))).replace(db)
    assert len(divsvc.open(db).runs()) == 0


def run_user_query(session, _):
    query = "FROM enable_logging()"  # it would change a setting of the instance
    with pytest.raises(divsvc.OptionError, match="locked"), guarding(session, query, sealed=False):
        session.run(query)


CHANGES = {
    "temporary table": lambda session, _: session.run("CREATE TEMP TABLE items AS SELECT 1"),
    "registered table": lambda session, _: session.connection.register("items", pa.table({"a": [1]})),
    "open transaction": lambda session, _: session.run("BEGIN; FROM items"),
    "memory limit": lambda session, _: session.run("SET memory_limit = '600MB'"),
    "attached file": lambda session, directory: session.run(f"ATTACH {literal(directory / 'other.duckdb')}"),
    "user's query": run_user_query,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_session_leaves_no_state_for_the_next(empty, tmp_path, change):
    instances.close_idle_instances()
    expected = read_state(empty)
    with empty.database.read() as session:
        CHANGES[change](session, tmp_path)
    assert read_state(empty) == expected
    with pytest.raises(duckdb.ConnectionException):
        session.run("SELECT 1")


def test_a_reused_instance_follows_divsvc_threads(empty, monkeypatch):
    for thread_count in (3, 1):
        monkeypatch.setenv("DIVSVC_THREADS", str(thread_count))
        with empty.database.read() as session:
            assert session.value("SELECT current_setting('threads')") == thread_count


def test_a_spill_directory_is_removed_when_its_session_ends(empty):
    with empty.database.read() as session:
        session.run("SET memory_limit = '16MB'; CREATE TEMP TABLE large AS SELECT hash(range) FROM range(3000000)")
        spill_directory = Path(session.value("SELECT current_setting('temp_directory')"))
        assert spill_directory.is_dir()
    assert not spill_directory.exists()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_after_a_call_inherits_no_idle_instance(db):
    code = """
import os, sys, divsvc
from divsvc.storage import instances
service = divsvc.open(sys.argv[1])
if os.fork() == 0:
    print(instances.take_idle_connection(), len(service.sql("FROM items")), flush=True)
    os._exit(0)
os.wait()
"""
    assert ForkedProcess(code, db).communicate()[0] == "None 200\n"
