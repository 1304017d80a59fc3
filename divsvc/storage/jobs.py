"""Telling the jobs that are in flight which users have been forgotten since they started.

A job's input may name a user whom the database has never stored, and an erasure must leave no id in the database.
So each job holds a locked file beside the database, and an erasure appends salted digests of the ids to each such
file. The file is deleted when its job ends.
"""

import glob
import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from divsvc.storage.copies import beside
from divsvc.storage.queue import create_shared_file

with suppress(ImportError):  # Windows has none, and `Database` says so
    import fcntl

JOB_INFIX = ".divsvc-job-"
DIGEST_BYTES = 16


def _compute_digest(job_path: Path, external_id: str) -> bytes:
    salt = job_path.name.rpartition(JOB_INFIX)[2].encode()
    return hashlib.blake2b(external_id.encode(errors="replace"), digest_size=DIGEST_BYTES, salt=salt).digest()


class ForgottenUsers:
    """The users who were forgotten after a job started, as a container of external ids in text form."""

    def __init__(self, job_path: Path, digests: bytes) -> None:
        self._job_path = job_path
        self._digests = {digests[offset : offset + DIGEST_BYTES] for offset in range(0, len(digests), DIGEST_BYTES)}

    def __len__(self) -> int:
        return len(self._digests)

    def __contains__(self, external_id: object) -> bool:
        return isinstance(external_id, str) and _compute_digest(self._job_path, external_id) in self._digests


class Job:
    """One call that may write, from its start to its end."""

    def __init__(self, database_path: Path) -> None:
        self.database_path = database_path
        while True:
            self._path = beside(database_path, JOB_INFIX + os.urandom(8).hex())
            self._descriptor = create_shared_file(self._path)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            if self._path.exists():
                return
            os.close(self._descriptor)  # `remove_abandoned_jobs` removed the file before it was locked

    def read_forgotten_users(self) -> ForgottenUsers:
        return ForgottenUsers(self._path, self._path.read_bytes())

    def close(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        finally:
            os.close(self._descriptor)


def announce_erasure(database_path: Path, external_ids: Collection[str]) -> None:
    """Call it after the erasure is committed, and before the writer lock is released."""
    remove_abandoned_jobs(database_path)
    for job_path in _list_job_paths(database_path):
        with suppress(FileNotFoundError), job_path.open("r+b") as file:  # the job may have just ended
            file.seek(0, os.SEEK_END)
            file.write(b"".join(_compute_digest(job_path, external_id) for external_id in external_ids))


def remove_abandoned_jobs(database_path: Path) -> None:
    """Delete the files of jobs whose process was killed."""
    for job_path in _list_job_paths(database_path):
        with suppress(OSError), job_path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            job_path.unlink()


def _list_job_paths(database_path: Path) -> list[Path]:
    return list(database_path.parent.glob(f"{glob.escape(database_path.name)}{JOB_INFIX}*"))
