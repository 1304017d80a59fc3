"""Stored sweeps of methods and settings."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from divsvc.storage.pools import PoolRecord
from divsvc.storage.session import Session
from divsvc.storage.versions import Json, Version, VersionedTable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class NewTuning:
    """The columns of a tuning that are known before it is stored."""

    pool_id: int
    feature_set_id: int
    parameters: Json
    answer: Json
    data_version: int


@dataclass(frozen=True)
class TuningRecord(Version, NewTuning):
    pass


TUNINGS = VersionedTable("tunings", TuningRecord, "tuning", command="tune")


def add(session: Session, name: str, new: NewTuning, points: object) -> TuningRecord:
    """`points` are Arrow rows of `tuning_points`."""
    tuning = TUNINGS.add(session, name, **asdict(new))
    session.insert("tuning_points", points, tuning_id=tuning.id)
    return tuning


def newest(session: Session, pool: PoolRecord | None) -> TuningRecord | None:
    """The last tuning of a pool, or for None of any pool."""
    last = "SELECT max(tuning_id) FROM tunings WHERE $1 IS NULL OR pool_id = $1"
    found = TUNINGS.where(session, f"tuning_id = ({last})", [None if pool is None else pool.id])
    return found[0] if found else None


def points_frame(session: Session, tuning: TuningRecord) -> "pd.DataFrame":
    """Its rows of `tuning_points`, in stored order: by part, with the plain list first."""
    return session.frame("SELECT * EXCLUDE (tuning_id) FROM tuning_points WHERE tuning_id = ?", [tuning.id])


def largest_pool(session: Session, pool: PoolRecord) -> int:
    """The most candidates that any of its lists has."""
    return session.value("SELECT max(pool_rank) FROM candidates WHERE pool_id = ?", [pool.id])


def sources(session: Session, tuning: TuningRecord) -> list[str]:
    """What had been loaded when it was made."""
    query = "SELECT source FROM data_versions WHERE data_version <= ? GROUP BY source ORDER BY min(data_version)"
    return [source for (source,) in session.rows(query, [tuning.data_version])]


def listing_query(name: str | None) -> tuple[str, list[object]]:
    """A row for each tuning, or for each of one name, with what was asked and what was chosen."""
    query = """
        SELECT
            tuning_id,
            tunings.name,
            tunings.version,
            pools.name || ':' || pools.version AS pool,
            tunings.parameters ->> 'metric' AS metric,
            tunings.parameters ->> 'loss' AS loss,
            (tunings.parameters ->> 'max_loss')::DOUBLE AS max_loss,
            (answer ->> 'fits')::BOOLEAN AS fits,
            answer ->> '$.settings.method' AS method,
            (answer ->> '$.settings.diversity')::DOUBLE AS diversity,
            tunings.created_at
        FROM tunings JOIN pools USING (pool_id)
        WHERE $1 IS NULL OR tunings.name = $1
        ORDER BY tuning_id
    """
    return query, [name]
