"""Real processes, stopped at random moments. `make soak` raises DIVSVC_KILLS from a few to 100."""

import math
import os
import random
import resource
import shutil
import signal
import time
from contextlib import nullcontext
from functools import partial

import duckdb
import pytest

import divsvc
from divsvc.ingest.simulate import simulate
from divsvc.storage import copies
from tests.forked import ForkedProcess
from tests.storage.later_format import LATER_FORMAT
from tests.support import contents, python

KILLS = int(os.environ.get("DIVSVC_KILLS", "12"))
TIMES = ("created_at", "published_at", "pruned_at", "since")
JOBS = {
    "load": "divsvc.open(db).load(data, update=True)",
    "features": "divsvc.open(db).build_features('more')",
    "rerank": "divsvc.open(db).rerank('personal', name='home')",
    "prune": "divsvc.open(db).prune(0)",
    "upsert_items": "divsvc.open(db).upsert_items({'item_id': [1, 999], 'title': ['Changed', 'New']})",
    "append_ratings": "divsvc.open(db).append_ratings({'user_id': [1, 999], 'item_id': [1, 2], 'rating': [1, 2]})",
    "set_available": "divsvc.open(db).set_available([1, 2, 3], False)",
    "merge": "divsvc.open(db).rerank('personal', users=[1, 2], name='home', merge=True)",
    "unpublish": "divsvc.open(db).unpublish('home')",
    "drop": "divsvc.open(db).drop('trial', 'pool')",
    "forget_users": "divsvc.open(db).forget_users([1, 2])",
    "migration": LATER_FORMAT + "divsvc.open(db)",
}
PROGRAM = """
import sys, divsvc, alembic.command, sklearn.decomposition, divsvc.service.data.loading, divsvc.service.runs.reranking
db, data, scratch = sys.argv[1:]
divsvc.diversify([1], [[1]])
print("ready", flush=True)
try:
    exec({!r})
except KeyboardInterrupt:
    print("interrupted")
except divsvc.DivsvcError as error:
    print("refused", error)
else:
    print("done", flush=True)
"""


class Trial:
    """A job, with the database's contents before it and after an undisturbed run of it."""

    def __init__(self, job, template, folder):
        self.job = job
        self.folder = folder
        self.template = folder / "template.duckdb"
        self.data = simulate(folder / "newer", movies=200, users=200, ratings=8000, genome_movies=150, genome_tags=60)
        service = divsvc.open(shutil.copy(template, self.template))
        service.rerank("personal", name="home")
        service.rerank("personal", "top", name="home")
        self.old = contents(self.template, TIMES)
        process = self.start()
        started = time.monotonic()
        assert process.stdout.readline() == "done\n", process.communicate()
        self.seconds = time.monotonic() - started
        process.communicate()
        self.new = contents(self.db, TIMES)
        assert self.new != self.old

    def start(self, with_reader=False, **keywords):
        shutil.rmtree(self.folder / "live", ignore_errors=True)
        (self.folder / "live").mkdir()
        self.db = shutil.copy(self.template, self.folder / "live" / "a.duckdb")
        self.reader = duckdb.connect(self.db, read_only=True) if with_reader else None
        process = ForkedProcess(PROGRAM.format(JOBS[self.job]), self.db, self.data, self.folder / "later", **keywords)
        assert process.stdout.readline() == "ready\n", process.communicate()
        return process

    def outcome(self):
        if self.reader:
            assert self.reader.sql("SELECT count(*) FROM results").fetchall()[0] == (1200,)
            self.reader.close()
        found = contents(self.db, TIMES)
        assert found in (self.old, self.new)
        if self.job == "migration":
            code = f"import divsvc, sys; db, scratch = sys.argv[1:]\n{JOBS[self.job]}"
            process = ForkedProcess(code, self.db, self.folder / "later")
            _, errors = process.communicate()
            assert process.returncode == 0, errors
            assert contents(self.db, TIMES) == self.new
        else:
            service = divsvc.open(self.db)
            assert contents(self.db, TIMES) == found and not copies.has_leftovers(self.db)
            service.rerank()
        assert {path.name for path in self.db.parent.iterdir()} == {"a.duckdb", "a.duckdb.lock"}
        return "new" if found == self.new else "old"


@pytest.mark.parametrize("job", JOBS)
def test_a_stopped_job_leaves_the_old_state_or_the_new(job, simulated_template, tmp_path):
    trial = Trial(job, simulated_template, tmp_path)
    rng = random.Random(job)
    for stop in (signal.SIGKILL, signal.SIGINT):
        for _ in range(math.ceil(KILLS / len(JOBS))):
            process = trial.start(with_reader=rng.random() < 0.5)
            time.sleep(trial.seconds * rng.uniform(0.2, 1))
            process.send_signal(stop)
            said = process.communicate()[0]
            assert not said.startswith("refused"), said
            assert trial.outcome() == "new" or "done" not in said
    for with_reader, size in ((False, 2000), (True, trial.template.stat().st_size // 2)):
        # No file may grow past a size, which is how a full disk looks to a program.
        process = trial.start(with_reader, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size)))
        said = process.communicate()[0]
        fits_in_the_log = job == "unpublish" and not with_reader  # it writes one short row
        assert (said.split()[0], trial.outcome()) == (("done", "new") if fits_in_the_log else ("refused", "old")), said


def leave_a_log(db):
    code = "import duckdb, os, sys; c = duckdb.connect(sys.argv[1])"
    code += "; c.execute('CREATE TABLE logged AS SELECT 7'); os._exit(0)"
    assert python(code, db).wait() == 0 and copies.beside(db, ".wal").exists()


@pytest.mark.parametrize("with_reader", [False, True])
def test_opening_moves_a_dead_writers_log_into_the_file(db, with_reader):
    leave_a_log(db)
    with duckdb.connect(db, read_only=True) if with_reader else nullcontext():
        divsvc.open(db)
    assert not copies.beside(db, ".wal").exists() and contents(db)["logged"] == [(7,)]


def test_a_database_with_a_log_opens_on_a_full_disk(db):
    leave_a_log(db)
    code = "import divsvc, sys; print(divsvc.open(sys.argv[1]).sql('FROM logged').iloc[0, 0])"
    for reader in (nullcontext, lambda: duckdb.connect(db, read_only=True)):
        with reader():
            process = python(code, db, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
            assert process.communicate()[0] == "7\n"


def test_rows_that_are_only_in_the_log_survive_a_write_by_copy(db, svc):
    leave_a_log(db)
    with duckdb.connect(db, read_only=True):
        svc.rerank()
    assert contents(db)["logged"] == [(7,)] and len(svc.runs()) == 1


@pytest.mark.parametrize(("dies_at", "runs"), [("unlink", 0), ("replace", 1)])
def test_a_crash_between_dropping_the_log_and_the_rename_loses_nothing(db, dies_at, runs):
    code = """
import os, pathlib, sys, divsvc, duckdb
service = divsvc.open(sys.argv[1])
print(flush=True), input()
real = getattr(pathlib.Path, sys.argv[2])
def step(path, *arguments, **keywords):
    if path.name.endswith((".duckdb.wal", ".divsvc-ready")):
        os._exit(9)
    return real(path, *arguments, **keywords)
setattr(pathlib.Path, sys.argv[2], step)
reader = duckdb.connect(sys.argv[1], read_only=True)
service.rerank()
"""
    process = python(code, db, dies_at)
    process.stdout.readline()
    leave_a_log(db)
    process.communicate("\n")
    assert process.returncode == 9
    assert len(divsvc.open(db).runs()) == runs
    assert contents(db)["logged"] == [(7,)] and not copies.has_leftovers(db)
