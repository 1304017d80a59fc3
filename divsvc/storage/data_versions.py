"""The loads that have changed the catalogue or the ratings."""

from collections.abc import Iterable

from divsvc.storage.session import Session, now
from divsvc.storage.versions import get_counter, next_number

ERASURE_COUNTER = "erasures"
CATALOGUE_TABLES = ("items", "item_attributes", "item_embeddings")


def current(session: Session) -> int:
    return session.value("SELECT coalesce(max(data_version), 0) FROM data_versions")


def add(session: Session, source: str, changed: list[str]) -> int:
    version = next_number(session, "data_versions")
    session.add("data_versions", data_version=version, source=source, changed=changed, created_at=now())
    return version


def track_tables(session: Session, tables: Iterable[str]) -> None:
    """A write that is prepared in this session is prepared again if a load changes one of `tables` first."""
    session.track(_get_last_change, tuple(tables))


def _get_last_change(session: Session, tables: tuple[str, ...]) -> int | None:
    query = "SELECT max(data_version) FROM data_versions WHERE list_has_any(changed, ?::VARCHAR[])"
    return session.value(query, [list(tables)])


def count_erasures(session: Session) -> int:
    return get_counter(session, ERASURE_COUNTER)


def changed_since(session: Session, version: int) -> set[str]:
    """The names of the tables."""
    rows = session.rows("SELECT unnest(changed) FROM data_versions WHERE data_version > ?", [version])
    return {table for (table,) in rows}
