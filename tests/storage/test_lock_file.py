"""The writers' lock file, on NFS and among several users."""

import errno
import fcntl
import os
import stat

import pytest

import divsvc
from divsvc.storage.queue import WriterQueue


@pytest.fixture
def nfs_locks(monkeypatch):
    """Simulates NFS, where `flock` is a byte-range lock and so needs a descriptor of the matching kind."""
    flock = fcntl.flock

    def as_on_nfs(file, operation):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)


@pytest.fixture
def anothers_lock_file(monkeypatch, svc):
    """Simulates a lock file that this user may only read."""
    svc.database.queue.path.touch()
    real_open = os.open

    def refusing(path, flags, *mode, **keywords):
        if path == svc.database.queue.path and flags & os.O_RDWR and not flags & os.O_EXCL:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, flags, *mode, **keywords)

    monkeypatch.setattr(os, "open", refusing)


def test_writers_take_turns_on_nfs(svc, nfs_locks):
    for name in ("first", "second"):
        svc.save_table(name, {"a": [1]})
    with svc.database.queue.turn():
        assert svc.database.queue.is_busy()
    assert not svc.database.queue.is_busy()


def test_a_lock_file_that_may_only_be_read_serves_on_a_local_disk(svc, anothers_lock_file):
    svc.save_table("notes", {"a": [1]})
    assert len(svc.sql("FROM analyst.notes")) == 1


def test_on_nfs_such_a_file_is_named_with_the_remedy(svc, anothers_lock_file, nfs_locks):
    with pytest.raises(divsvc.StorageError, match=r"owner of .*\.lock"):
        svc.save_table("notes", {"a": [1]})


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o755, 0o600), (0o770, 0o660), (0o777, 0o666)])
def test_whoever_may_write_in_the_folder_may_write_the_lock_file(tmp_path, folder_mode, file_mode):
    tmp_path.chmod(folder_mode)
    queue = WriterQueue(tmp_path / "a.duckdb")
    umask = os.umask(0o077)
    try:
        with queue.turn():
            assert stat.S_IMODE(queue.path.stat().st_mode) == file_mode
    finally:
        os.umask(umask)
