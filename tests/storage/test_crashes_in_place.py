"""The crash tests again, on the ways in which a large database is written."""

import random
import shutil
import signal
import time

import duckdb
import pytest

import divsvc
from divsvc.storage import copies
from tests.storage import test_crashes
from tests.support import contents, python

IN_PLACE = "from divsvc.storage import database_file; database_file.LARGEST_ALWAYS_COPIED = 0\n"
BESIDE_AN_OLD_READER = """
import itertools, sys, divsvc
svc = divsvc.open(sys.argv[1])
notebook = divsvc.connect(sys.argv[1])
for number in itertools.count(1):
    with svc.database.write() as session:
        for table in ("one", "other"):
            session.run(f"CREATE OR REPLACE TABLE {table} AS SELECT {number} AS number, hash(range) FROM range(50000)")
    print(number, flush=True)
"""


@pytest.mark.parametrize("job", test_crashes.JOBS)
def test_a_stopped_job_leaves_the_old_state_or_the_new(job, simulated_template, tmp_path, monkeypatch):
    monkeypatch.setattr(test_crashes, "PROGRAM", IN_PLACE + test_crashes.PROGRAM)
    test_crashes.test_a_stopped_job_leaves_the_old_state_or_the_new(job, simulated_template, tmp_path)


def test_a_kill_beside_a_reader_in_the_same_process_loses_no_commit(db):
    rng = random.Random(0)
    for _ in range(test_crashes.KILLS // 2):
        process = python(IN_PLACE + BESIDE_AN_OLD_READER, db)
        assert [process.stdout.readline() for _ in range(2)] == ["1\n", "2\n"]
        time.sleep(rng.uniform(0, 0.3))
        process.send_signal(signal.SIGKILL)
        reported = 2 + len(process.stdout.readlines())
        process.communicate()
        found = contents(db)
        assert found["one"] == found["other"]
        assert found["one"][0][0] in (reported, reported + 1)
        divsvc.open(db)
        assert not copies.has_leftovers(db)


def test_the_log_of_a_killed_write_under_the_second_name_stops_no_later_one(db):
    """DuckDB notes the start of a checkpoint in a log, even where it keeps none for commits."""
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE earlier (number INTEGER)")
        shutil.copy(copies.beside(db, copies.LOG), copies.beside(db, copies.LINK + copies.LOG))
    process = python(IN_PLACE + BESIDE_AN_OLD_READER, db)
    printed = [process.stdout.readline() for _ in range(3)]
    process.kill()
    process.communicate()
    assert printed == ["1\n", "2\n", "3\n"]
