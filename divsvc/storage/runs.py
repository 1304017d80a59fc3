"""Stored runs, and which of them each name serves."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Literal

from divsvc.errors import NotFoundError
from divsvc.storage.session import Session
from divsvc.storage.versions import Json, Version, VersionedTable


@dataclass(frozen=True)
class NewRun:
    """The columns of a run that are known before it is stored."""

    method: str
    params: Json
    pool_id: int | None  # None for lists that were made elsewhere without a pool
    feature_set_id: int
    lists: int
    short_lists: int
    package_version: str
    data_version: int
    keyed_by: str | None  # what each list is for, if not a user
    base_run_id: int | None  # these two are for a merge, and `merges` explains them
    lineage_id: int | None


@dataclass(frozen=True)
class RunRecord(Version, NewRun):
    """A run is a version of its name. If it is a merge, that version also has lists that earlier runs made."""

    remnant: bool | None  # the version was pruned, and the run is kept for lists that later versions serve

    @property
    def is_merged(self) -> bool:
        return self.base_run_id is not None

    def rows(self, table: Literal["results", "run_lists", "run_exclusions"]) -> str:
        """In SQL, the version's rows of a table, whichever runs made them."""
        if self.is_merged:
            return f"version_rows('{table}', {self.id})"
        return f"(FROM {table} WHERE run_id = {self.id})"

    def alone(self) -> "RunRecord":
        """As if it had only the lists that it made itself."""
        return replace(self, base_run_id=None, lineage_id=None)

    @property
    def k(self) -> int:
        return self.params["k"]

    @property
    def diversity(self) -> float:
        return self.params["diversity"]

    @property
    def is_partial(self) -> bool:
        """Whether it covers only some of its pool's users."""
        return "users" in self.params


@dataclass(frozen=True)
class RunTotals:
    """Of a whole version."""

    lists: int
    rows: int
    short_lists: int
    relaxed_lists: int
    is_personal: bool  # whether it has a list for each user, and not one for everyone


RUNS = VersionedTable("runs", RunRecord, "run", command="rerank")


def add(session: Session, name: str, new: NewRun, rows: Mapping[str, object]) -> RunRecord:
    """`rows` holds the Arrow rows of `results`, `run_lists` and `run_exclusions`, by table."""
    run = RUNS.add(session, name, **asdict(new))
    for table, stream in rows.items():
        session.insert(table, stream, run_id=run.id)
    return run


def find(session: Session, reference: object, version: int | None = None) -> RunRecord:
    """As `RUNS.find`, but a bare name means the run that it serves, if it serves one."""
    served = published(session, reference) if isinstance(reference, str) and version is None else None
    return served or whole(RUNS.find(session, reference, version))


def whole(run: RunRecord) -> RunRecord:
    if run.remnant:
        raise NotFoundError(f"{run.label} was pruned; only those of its lists that later versions serve are kept")
    return run


def find_previous(session: Session, run: RunRecord) -> RunRecord | None:
    """The version that the name served before `run`, or when `run` was made if it was never served.

    If the name had served none, it is the version before `run`. A served version that was pruned raises.
    """
    query = """
        SELECT run_id, version FROM publications
        WHERE name = $name AND run_id <> $run AND withdrawn IS NOT true AND coalesce(
            publication_id < (SELECT max(publication_id) FROM publications WHERE run_id = $run),
            published_at <= (SELECT created_at FROM runs WHERE run_id = $run)
        )
        ORDER BY publication_id DESC LIMIT 1
    """
    for run_id, version in session.rows(query, {"name": run.name, "run": run.id}):
        stored = RUNS.where(session, "run_id = ? AND remnant IS NOT true", [run_id])
        if not stored:
            raise NotFoundError(
                f"{run.name}:{version}, which was served before {run.label}, was pruned; name two runs to compare"
            )
        return stored[0]
    earlier = RUNS.where(session, "name = ? AND version < ? AND remnant IS NOT true", [run.name, run.version])
    return earlier[-1] if earlier else None


def published(session: Session, name: str) -> RunRecord | None:
    run_id = session.value("SELECT run_id FROM published_runs WHERE name = ?", [name])
    return None if run_id is None else RUNS.find(session, run_id)


def published_names(session: Session) -> list[str]:
    return [name for (name,) in session.rows("SELECT name FROM published_runs ORDER BY name")]


def is_personal(session: Session, run: RunRecord) -> bool:
    """Whether it has a list for each user, and not one for everyone."""
    if run.lists != 1 or run.is_merged:
        return True
    return session.value("SELECT user_id NOTNULL FROM run_lists WHERE run_id = ?", [run.id])


def totals(session: Session, run: RunRecord) -> RunTotals:
    query = f"""
        SELECT count(*), coalesce(sum(size), 0), count(*) FILTER (size < ?), count(dropped_rules), count(user_id) > 0
        FROM {run.rows("run_lists")}
    """
    return RunTotals(*session.rows(query, [run.k])[0])


def count_users_left_out(session: Session, old: RunRecord, new: RunRecord) -> int:
    """How many users have items in the old run, and no list or an empty one in the new."""
    return session.value(
        f"""
        SELECT count(*) FROM (FROM {old.rows("run_lists")} WHERE size > 0)
        ANTI JOIN (FROM {new.rows("run_lists")} WHERE size > 0) USING (user_id)
        """
    )


def lacks_users(session: Session, old: RunRecord, new: RunRecord) -> bool:
    """Whether some user has items in the old run, and not even an empty list in the new."""
    lacking = f"FROM (FROM {old.rows('run_lists')} WHERE size > 0) ANTI JOIN {new.rows('run_lists')} USING (user_id)"
    return session.value(f"SELECT EXISTS ({lacking})")


def makers(session: Session, run: RunRecord) -> list[RunRecord]:
    """The runs that made a version's lists, oldest first."""
    if not run.is_merged:
        return [run]
    return RUNS.where(session, f"run_id IN (SELECT run_id FROM {run.rows('run_lists')})", [])


def maker_of(session: Session, run: RunRecord, user_id: int | None) -> RunRecord:
    """The run that made a user's list in a version."""
    if not run.is_merged:
        return run
    merged = session.value("SELECT run_id FROM merged_into(?) WHERE user_id = ?", [run.id, user_id])
    return RUNS.find(session, merged or run.base_run_id).alone()
