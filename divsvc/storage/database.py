"""Transactions on one database that other processes share, and bringing its format up to date.

No lock is held between calls. Writers take turns, and each reader keeps the state that it began with.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from itertools import count

import duckdb

from divsvc.errors import NotFoundError, StorageError
from divsvc.storage import copies, data_versions, forks, jobs, schema
from divsvc.storage.attach import Reader
from divsvc.storage.database_file import DatabaseFile, NoSpaceForCopyError, Stamp
from divsvc.storage.jobs import ForgottenUsers, Job
from divsvc.storage.private_copy import PrivateCopy
from divsvc.storage.scratch import ScratchFolder, remove_abandoned_directories
from divsvc.storage.session import Session
from divsvc.storage.versions import next_number

MAX_OPTIMISTIC_ATTEMPTS = 3

_current_job: ContextVar[Job | None] = ContextVar("divsvc_job", default=None)


@dataclass(frozen=True)
class SkipWrite[Result]:
    """Returned by the `prepare` of `Database.write_if_unchanged` when there is nothing to commit."""

    result: Result


class _ConflictError(Exception):
    """Rolls back a transaction whose prepared input is out of date."""


class Database:
    """One that `is_private` is read by no other program."""

    def __init__(self, path: str | os.PathLike[str], is_private: bool = False) -> None:
        self._file = DatabaseFile(path, is_private)
        self.path = self._file.path
        self.queue = self._file.queue
        self._private_copy: PrivateCopy | None = None

    def prepare(self, create: bool) -> None:
        """Create the file, or bring it up to date. A file that needs neither is only read."""
        if self._file.exists():
            state = self._recover()
            needs_copy = state is schema.State.STALE_TABLES and not self._may_write()
            self._private_copy = self._create_private_copy() if needs_copy else None
            if state is schema.State.CURRENT or not self._may_write():
                return
        elif create:
            with self._file.translated():
                self.path.parent.mkdir(parents=True, exist_ok=True)
        else:
            raise NotFoundError(
                f"there is no database at {self.path}; `divsvc load` or `divsvc load-items` creates one"
            )
        with self._writer_lock():
            try:
                with self._transaction(upgrading=True) as session:
                    schema.upgrade(session)
            except NoSpaceForCopyError:
                with self._transaction(upgrading=True, has_space_for_copy=False) as session:
                    schema.upgrade(session)

    def stamp(self) -> Stamp:
        """Changes with every commit."""
        return self._file.stamp()

    @contextmanager
    def read(self, in_turn: bool = False) -> Iterator[Session]:
        """One committed state, for as long as the block lasts. `in_turn` says that the caller holds the writer lock."""
        with self._file.translated(), closing(self._open_reader(in_turn)) as reader:
            session = Session(reader.connection)
            schema.require_current(session, self.path)
            yield session

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A read-only connection, which the caller closes."""
        with self._file.translated():
            return self._open_reader(in_turn=False).hand_over()

    @contextmanager
    def start_job(self) -> Iterator[None]:
        """Wrap a whole call, including the reading of its input. Its writes omit users who are forgotten meanwhile."""
        with self._file.translated():
            job = Job(self.path) if self._may_write() else None
        token = _current_job.set(job)
        try:
            yield
        finally:
            _current_job.reset(token)
            if job is not None:
                job.close()

    def write_if_unchanged[Prepared, Result](
        self,
        prepare: Callable[[Session], Prepared | SkipWrite[Result]],
        commit: Callable[[Session, Prepared], Result],
    ) -> Result:
        """Call `prepare` on a snapshot with no lock held, then `commit` in one transaction if its reads are current.

        The reads that are checked are those that went through `Session.track`. The storage functions track for
        their callers: the existence of each version that was found, and the ids that were assigned to new users
        or keys. Every erasure is a conflict too.

        After a conflict `prepare` is called again, so it must not consume its input. After `MAX_OPTIMISTIC_ATTEMPTS`
        it is called under the writer lock, which guarantees progress.
        """
        job = _current_job.get()
        if (job is None or job.database_path != self.path) and self._may_write():
            with self.start_job():
                return self.write_if_unchanged(prepare, commit)
        has_space_for_copy = True
        for attempt in count(1):
            try:
                result = self._attempt_write(prepare, commit, attempt > MAX_OPTIMISTIC_ATTEMPTS, has_space_for_copy)
                break
            except _ConflictError:
                continue
            except NoSpaceForCopyError:
                has_space_for_copy = False
        if isinstance(result, SkipWrite):
            return result.result
        self._notify_listeners()
        return result

    def _attempt_write[Prepared, Result](
        self,
        prepare: Callable[[Session], Prepared | SkipWrite[Result]],
        commit: Callable[[Session, Prepared], Result],
        locks_first: bool,
        has_space_for_copy: bool,
    ) -> Result | SkipWrite[Result]:
        with ExitStack() as stack:
            if locks_first:
                stack.enter_context(self._writer_lock())
            forgotten_users = self._read_forgotten_users()
            with self.read(in_turn=locks_first) as snapshot:
                snapshot.forgotten_users = forgotten_users
                snapshot.track(data_versions.count_erasures)
                prepared = prepare(snapshot)
            if isinstance(prepared, SkipWrite):
                return prepared
            if not locks_first:
                stack.enter_context(self._writer_lock())
            if len(self._read_forgotten_users() or ()) != len(forgotten_users or ()):
                raise _ConflictError
            with self._transaction(has_space_for_copy=has_space_for_copy) as session:
                if not snapshot.is_current(session):
                    raise _ConflictError
                session.forgotten_users = forgotten_users
                return commit(session, prepared)

    def _read_forgotten_users(self) -> ForgottenUsers | None:
        job = _current_job.get()
        with self._file.translated():
            return None if job is None else job.read_forgotten_users()

    @contextmanager
    def write(self, upgrading: bool = False) -> Iterator[Session]:
        """One transaction that checks nothing, for storage's own upkeep. Calls use `write_if_unchanged`."""
        with self._writer_lock(), self._transaction(upgrading) as session:
            yield session
        if not upgrading:
            self._notify_listeners()

    @contextmanager
    def _transaction(self, upgrading: bool = False, has_space_for_copy: bool = True) -> Iterator[Session]:
        """All of the block is committed, or none of it. The caller holds the writer lock."""
        from divsvc.storage.dialect import engine_on

        with (
            self._file.translated(),
            forks.writing(),
            self._file.writable(upgrading, has_space_for_copy) as connection,
            engine_on(connection).begin() as transaction,
        ):
            session = Session(connection, transaction)
            if not upgrading:
                self.stamp()  # raises if a bind-mounted file was replaced while this waited for its lock
                schema.require_current(session, self.path)
            yield session
            if not upgrading:
                schema.sync_public_views(session)

    def compact(self) -> None:
        """Rewrite the file without its free space, which DuckDB reuses but never gives back."""
        from divsvc.storage.compaction import copy_database

        with self._writer_lock(), forks.writing():
            self._file.require_replaceable()
            try:
                with self._file.snapshot(in_turn=True) as session, copies.replacement(self.path, copied=False) as copy:
                    copy_database(session, copy)
            finally:
                copies.clear_leftovers(self.path)  # closing a copy that failed can write its log again
        self._notify_listeners()

    def erase_users[Result](self, erase: Callable[[Session], tuple[Result, Collection[str]]]) -> Result:
        """Call `erase` on a copy and write a new file from that, so that nothing erased stays in the free space.

        `erase` returns its result, and the users' external ids as text for the jobs that are in flight.
        """
        from divsvc.storage.compaction import copy_database

        with self._writer_lock():
            self._file.require_replaceable()
            remove_abandoned_directories()
            with forks.writing(), self._file.snapshot(in_turn=True):
                folder = ScratchFolder()
                try:
                    changed = self._copy_into(folder)
                    with changed._transaction() as session:
                        result, external_ids = erase(session)
                        next_number(session, data_versions.ERASURE_COUNTER)
                    with changed.read() as session, copies.replacement(self.path, copied=False) as copy:
                        copy_database(session, copy)
                finally:
                    folder.cleanup()
                    copies.clear_leftovers(self.path)
            jobs.announce_erasure(self.path, external_ids)
        self._notify_listeners()
        return result

    def _notify_listeners(self) -> None:
        """Called after each commit, once the writer lock is released."""

    def _may_write(self) -> bool:
        existing = [path for path in (self.path, self.path.parent) if path.exists()]
        return all(os.access(path, os.W_OK, effective_ids=True) for path in existing)

    def _open_reader(self, in_turn: bool) -> Reader:
        """On the file, or on its private copy, which is made again if someone who can write has changed the file."""
        while (copy := self._private_copy) is not None:
            if not copy.is_current:
                self.prepare(create=False)
                continue
            try:
                return copy.file.wait_for_reader(in_turn=False)
            except StorageError, duckdb.Error:
                if copy.is_current:
                    raise
        return self._file.wait_for_reader(in_turn)

    def _create_private_copy(self) -> PrivateCopy:
        remove_abandoned_directories()
        folder = ScratchFolder()
        with self._file.translated(), self._file.snapshot():
            stamp = self.stamp()
            copy = self._copy_into(folder)
        copy.prepare(create=False)
        return PrivateCopy(copy._file, folder, self._file, stamp)

    def _copy_into(self, folder: ScratchFolder) -> "Database":
        """Only while reading it, which keeps writers out."""
        copy = Database(folder.path / self.path.name, is_private=True)
        for suffix in ("", copies.LOG):
            if copies.beside(self.path, suffix).exists():
                shutil.copyfile(copies.beside(self.path, suffix), copies.beside(copy.path, suffix))
        return copy

    def _recover(self) -> schema.State:
        """Tidy up after a writer that died, and say how far behind the file's schema is."""
        if copies.has_leftovers(self.path) and self._may_write():
            with self._writer_lock():
                pass  # every turn begins by clearing them
        if self._may_write():
            jobs.remove_abandoned_jobs(self.path)
        with self._file.translated(), self._file.snapshot() as session:
            state = schema.state(session, self.path)
            has_log = copies.beside(self.path, copies.LOG).exists()
        if state is schema.State.CURRENT and has_log and self._may_write():
            # The log holds a commit. Until a write moves that in, a copy of the file alone would lack it.
            with suppress(StorageError), self.write():
                pass
        return state

    @contextmanager
    def _writer_lock(self) -> Iterator[None]:
        if not self._may_write():
            raise StorageError(f"{self.path} or its folder is read-only")
        for module in ("tables", "dialect"):
            import_module(f"divsvc.storage.{module}")  # SQLAlchemy is slow to import, so not under the lock
        with self._file.translated(), self.queue.turn():
            copies.clear_leftovers(self.path)
            yield
