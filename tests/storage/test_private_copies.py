"""Files outside the database that hold users' data, and their removal."""

import gzip
import os
import tempfile
import time
from pathlib import Path

import pytest

import divsvc
from divsvc.storage.followed import ReadOnlyDatabase
from divsvc.storage.scratch import ScratchFolder
from tests.support import python


@pytest.fixture
def temp_directory(tmp_path, monkeypatch):
    directory = tmp_path / "temp"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def test_an_idle_reader_deletes_its_migrated_copy_when_the_original_changes(tmp_path, temp_directory):
    formats = os.environ.get("DIVSVC_FORMATS")
    if not formats:
        pytest.skip("set DIVSVC_FORMATS to the folder of released databases")
    path = tmp_path / "old.duckdb"
    path.write_bytes(gzip.decompress(min(Path(formats, "0001").glob("*.gz")).read_bytes()))
    database = ReadOnlyDatabase(path)
    database.prepare(create=False)
    with database.read() as session:
        rating_count = session.value("SELECT count(*) FROM ratings")
    assert len(list(temp_directory.glob("*/old.duckdb"))) == 1

    service = divsvc.open(path)
    forgotten = service.forget_users(service.sql("SELECT user_id FROM ratings LIMIT 1")["user_id"])
    deadline = time.monotonic() + 10
    while any(temp_directory.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    with database.read() as session:
        assert session.value("SELECT count(*) FROM ratings") == rating_count - forgotten.removed["ratings"]


HOLD_SCRATCH_FILES = """
import shutil, sys
import divsvc
from divsvc.storage.scratch import ScratchFolder

folder = ScratchFolder()
shutil.copy(sys.argv[1], folder.path)
with divsvc.open(sys.argv[1]).database.start_job():
    print(flush=True)
    input()
"""


def test_an_erasure_deletes_the_scratch_files_of_killed_processes_only(svc, db, temp_directory):
    in_use = ScratchFolder()
    with python(HOLD_SCRATCH_FILES, db) as process:
        process.stdout.readline()
        svc.forget_users(1)
        assert len(list(temp_directory.iterdir())) == 2 and len(list(db.parent.glob("*.divsvc-job-*"))) == 1
        process.kill()
    svc.forget_users(2)
    assert list(temp_directory.iterdir()) == [in_use.path] and not list(db.parent.glob("*.divsvc-*"))
