"""A process that forks while its other threads use the database. Each case runs in a process of its own."""

import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, sys, threading, time, duckdb, divsvc
db = sys.argv[1]
svc = divsvc.open(db)

def in_child(work):
    pid = os.fork()
    if pid == 0:
        signal.alarm(60)
        work()
        sys.exit()
    return pid

def succeeds(pid):
    return os.waitpid(pid, 0)[1] == 0

def held_by_a_thread(context):
    entered, leave = threading.Event(), threading.Event()
    def hold():
        with context:
            entered.set()
            leave.wait()
    thread = threading.Thread(target=hold, daemon=True)
    thread.start()
    entered.wait()
    return lambda: (leave.set(), thread.join())
"""


def run(code, db):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + code, db]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("other_thread", ["svc.sql('FROM ratings')", "svc.save_table('t', {'a': [1]}, replace=True)"])
def test_children_read_and_write_whatever_another_thread_was_doing(db, other_thread):
    code = f"""
svc.save_table("first", {{"a": [1]}}), svc.sql("FROM ratings")
stop = threading.Event()
def busy():
    while not stop.is_set():
        {other_thread}
def use():
    assert len(svc.sql("FROM items")) == 200
    svc.save_table(f"child{{number}}", {{"a": [1]}})
thread = threading.Thread(target=busy, daemon=True)
thread.start()
for number in range(10):
    assert succeeds(in_child(use))
stop.set(), thread.join()
assert len(svc.sql("FROM duckdb_tables() WHERE table_name LIKE 'child%'")) == 10
"""
    run(code, db)


def test_a_child_keeps_no_lock_of_another_threads_read(db):
    code = """
finish = held_by_a_thread(svc.database.read())
started, tell = os.pipe()
child = in_child(lambda: (os.write(tell, b"."), time.sleep(50)))
os.read(started, 1)
finish()
try:
    duckdb.connect(db).close()
finally:
    os.kill(child, signal.SIGKILL)
"""
    run(code, db)


def test_a_child_does_not_keep_the_turn_of_a_parent_that_died(db):
    code = """
answer, tell = os.pipe()
def parent():
    held_by_a_thread(svc.database.queue.turn())
    in_child(lambda: (os.write(tell, b"%d" % os.getpid()), time.sleep(50)))
    os._exit(0)
assert succeeds(in_child(parent))
orphan = int(os.read(answer, 20))
busy = svc.database.queue.is_busy()
os.kill(orphan, signal.SIGKILL)
assert not busy
"""
    run(code, db)


def test_a_fork_safe_lock_is_free_in_the_child(db):
    code = """
from divsvc.storage.forks import ForkSafeLock
lock = ForkSafeLock()
held_by_a_thread(lock)
assert succeeds(in_child(lock.__enter__))
"""
    run(code, db)


def test_only_its_maker_removes_a_scratch_folder(db):
    code = """
from divsvc.storage.scratch import ScratchFolder
folder = ScratchFolder()
assert succeeds(in_child(lambda: None)) and succeeds(in_child(folder.cleanup))
assert folder.path.is_dir()
folder.cleanup()
assert not folder.path.exists()
"""
    run(code, db)
