"""One file, used by many real processes and threads at once."""

import json
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import divsvc
from divsvc import limits
from divsvc.storage import copies, database_file
from tests.support import contents, python, without_roots_powers

WRITER = """
import sys, divsvc
svc = divsvc.open(sys.argv[1])
for _ in range(50):
    svc.rerank("personal", "top", name="home")
"""
ENDLESS_WRITER = """
import select, sys, divsvc
svc = divsvc.open(sys.argv[1])
print(svc.rerank("personal", "top").version, flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    svc.rerank("personal", "top")
"""
IN_PLACE = "from divsvc.storage import database_file; database_file.LARGEST_ALWAYS_COPIED = 0\n"
READER = """
import select, sys, divsvc
svc, reads = divsvc.open(sys.argv[1]), 0
while not select.select([sys.stdin], [], [], 0.2)[0]:
    sizes = svc.sql("SELECT count(rank) AS n FROM runs LEFT JOIN results USING (run_id) GROUP BY run_id")["n"]
    assert (sizes == 600).all()
    assert len(svc.recommend(1, "home")) == 10
    reads += 1
print(reads)
"""
HOLDER = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "read")
print("ready", flush=True)
sys.stdin.readline()
print(connection.sql("SELECT count(*) FROM runs").fetchall()[0][0])
"""


def holding(db, mode):
    process = python(HOLDER, db, mode)
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.long
def test_four_writers_and_four_readers(db, svc):
    svc.rerank("personal", "top", name="home")
    notebook = holding(db, "read")
    readers = [python(READER, db) for _ in range(3)]
    writers = [python(code, db) for code in (WRITER, WRITER, IN_PLACE + WRITER, IN_PLACE + WRITER)]
    for writer in writers:
        writer.communicate(timeout=600)
    assert all(int(reader.communicate("\n")[0]) > 0 for reader in readers)
    assert [process.returncode for process in writers + readers] == [0] * 7
    assert notebook.communicate("\n")[0] == "1\n"
    assert svc.runs("home")["version"].tolist() == list(range(1, 202))
    assert svc.recommend(1, "home")["version"][0] == 201


CONNECTS = [divsvc.connect, lambda path: duckdb.connect(path, read_only=True)]


@pytest.fixture
def counts_as_large(monkeypatch):
    monkeypatch.setattr(database_file, "LARGEST_ALWAYS_COPIED", 0)


def test_no_plain_connection_fails_during_back_to_back_writes(db):
    writer = python(ENDLESS_WRITER, db)
    writer.stdout.readline()
    connections = 0
    seen = set()
    while connections < 200 or len(seen) < 10:
        assert writer.poll() is None
        with duckdb.connect(db, read_only=True) as connection:
            (row,) = connection.sql("SELECT count(*), (SELECT count(*) FROM results) FROM runs").fetchall()
        assert row[1] == 600 * row[0]
        seen.add(row)
        connections += 1
    writer.communicate("\n")
    assert writer.returncode == 0


@pytest.mark.parametrize("connect", CONNECTS)
def test_a_connection_in_this_process_keeps_its_snapshot_and_blocks_nothing(db, svc, connect):
    connection = connect(db)
    svc.sql("FROM runs")  # closing this reader's descriptor must not drop the notebook's lock
    inode = db.stat().st_ino
    assert python(IN_PLACE + "import sys, divsvc; divsvc.open(sys.argv[1]).rerank()", db).wait() == 0
    assert db.stat().st_ino != inode
    svc.rerank()
    assert len(svc.runs()) == 2
    assert connection.sql("SELECT count(*) FROM runs").fetchall()[0] == (0,)
    connection.close()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's locks on descriptors")
@pytest.mark.parametrize("connect", CONNECTS)
def test_on_a_large_database_a_reader_in_this_process_costs_one_copy(db, svc, connect, counts_as_large):
    with connect(db) as connection:
        inodes = [db.stat().st_ino]
        for _ in range(4):
            svc.rerank(name="home")
            inodes.append(db.stat().st_ino)
        assert inodes[0] != inodes[1]
        assert len(set(inodes[1:])) == 1
        assert holding(db, "read").communicate("\n")[0] == "4\n"
        assert connection.sql("SELECT count(*) FROM runs").fetchall() == [(0,)]
    assert {path.name for path in db.parent.iterdir()} == {db.name, db.name + ".lock"}


def test_such_a_write_keeps_out_every_reader_and_can_be_undone(db, svc, counts_as_large):
    notebook = divsvc.connect(db)
    svc.rerank()
    before = contents(db)
    with pytest.raises(ZeroDivisionError), svc.database.write() as session:
        session.run("DELETE FROM results")
        notebook.close()
        with pytest.raises(duckdb.Error, match="lock"):
            duckdb.connect(db, read_only=True)
        assert python(HOLDER, db, "read", stderr=subprocess.DEVNULL).communicate("\n")[0] == ""
        raise ZeroDivisionError
    assert contents(db) == before


def test_threads_write_a_large_database_beside_an_old_reader(db, svc, counts_as_large):
    with divsvc.connect(db):
        test_threads_share_one_service(svc)


def test_a_file_that_is_mounted_on_its_own_is_written_in_place(db, svc, tmp_path, monkeypatch):
    """The table of mounts is simulated."""
    mounts = tmp_path / "mounts"
    mounts.write_text(f"/dev/sda1 {db} ext4 rw 0 0\n")
    monkeypatch.setattr(copies, "MOUNTS", mounts)
    inode = db.stat().st_ino
    svc.save_table("notes", {"a": [1]})
    assert db.stat().st_ino == inode


def test_threads_share_one_service(svc):
    svc.rerank("personal", name="home")

    def work(at):
        if at % 8 == 0:
            run = svc.rerank("personal", name="home")
            assert svc.recommend(2, "home")["version"][0] >= run.version
        assert svc.recommend(at % 60 + 1, "home")["rank"].tolist() == list(range(1, 11))
        assert len(svc.diversify(range(1, 40), range(39)).item_ids) == 10
        assert svc.sql("SELECT count(*) AS n FROM current_results")["n"][0] == 600

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(work, range(64)))
    assert svc.runs()["version"].tolist() == list(range(1, 10))


def test_writers_that_number_text_users_at_once_do_not_mix_them_up(abcd):
    def add(at):
        abcd.add_pool(f"p{at}", {"user": [f"u{at}", "shared"], "item": ["A", "B"], "score": [at, 1]})

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(add, range(8)))
    rows = abcd.sql(
        "SELECT user_key, score FROM candidates JOIN users USING (user_id) WHERE item_id = 'A' ORDER BY score"
    )
    assert rows["user_key"].tolist() == [f"u{at}" for at in range(8)]
    with abcd.database.read() as session:
        assert session.value("SELECT list(user_id ORDER BY user_id) FROM users") == list(range(1, 10))


def test_a_computing_rerank_keeps_out_neither_readers_nor_writers(db, svc, monkeypatch):
    from divsvc.service.runs import reranking

    make_lists = reranking.make_lists
    seen = []

    def watched(*arguments, **keywords):
        seen.append(holding(db, "read").communicate("\n")[0])
        assert python("import sys, divsvc; divsvc.open(sys.argv[1]).rerank()", db).wait() == 0
        return make_lists(*arguments, **keywords)

    monkeypatch.setattr(reranking, "make_lists", watched)
    assert svc.rerank("personal").id == 2 and seen == ["0\n"]


def test_a_warm_service_serves_while_a_write_goes_on(db, svc):
    svc.rerank(name="home")
    before = svc.recommend(1, "home")
    with divsvc.open(db).database.write():
        assert svc.recommend(1, "home").equals(before)


def test_a_program_that_holds_the_file_for_writing_is_named(db, svc, monkeypatch):
    monkeypatch.setattr(limits, "BUSY_SECONDS", 0.3)
    process = holding(db, "write")
    started = time.monotonic()
    for call in (svc.rerank, svc.runs, lambda: svc.save_table("t", {"a": [1]})):
        with pytest.raises(divsvc.BusyError, match=f"PID {process.pid}"):
            call()
    assert time.monotonic() - started < 30
    process.communicate("\n")
    with duckdb.connect(db), pytest.raises(divsvc.BusyError, match="this process"):
        svc.save_table("t", {"a": [1]})
    assert svc.rerank().version == 1


@pytest.mark.parametrize("read", [False, True])
def test_permissions_and_symlinks_survive_writes(db, tmp_path, read):
    db.chmod(0o640)
    link = tmp_path / "link.duckdb"
    link.symlink_to(db)
    service = divsvc.open(link)
    reader = service.database.connect() if read else None
    service.rerank()
    service.rerank()
    service.prune(1)
    assert link.is_symlink() and stat.S_IMODE(db.stat().st_mode) == 0o640
    assert divsvc.open(db).runs()["version"].tolist() == [2]
    assert reader is None or reader.sql("FROM runs").fetchall() == []


@pytest.mark.skipif(sys.platform != "linux", reason="drops a Linux capability")
def test_a_database_that_cannot_be_written_is_queried_and_served(db, svc):
    svc.rerank(name="home")
    db.with_name(db.name + ".lock").unlink()
    db.chmod(0o444)
    db.parent.chmod(0o555)
    process = python(
        """
import json, sys, divsvc
svc = divsvc.open(sys.argv[1])
try:
    svc.rerank()
except divsvc.StorageError as error:
    served = [svc.recommend(1), svc.diversify([1, 2], [1, 2]).item_ids, svc.compare().lists]
    print(json.dumps([*map(len, served), str(error)]))
""",
        db,
        preexec_fn=without_roots_powers,
    )
    found = json.loads(process.communicate()[0])
    db.parent.chmod(0o755)
    assert found[:3] == [10, 2, 10] and "read-only" in found[3]
    assert os.listdir(db.parent) == [db.name]  # noqa: PTH208
