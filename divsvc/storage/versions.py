"""What feature sets, pools, splits, runs and tunings share: each is a version of a name, and never changes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from numbers import Integral

from divsvc import checks
from divsvc.errors import NotFoundError, OptionError
from divsvc.storage.recorded_users import remove_users
from divsvc.storage.session import Cell, Parameters, Session, now

# The settings that something was made with. They are stored as JSON, and their keys depend on how it was made.
type Json = Mapping[str, Cell]


@dataclass(frozen=True)
class Version:
    id: int
    name: str
    version: int
    data_version: int
    created_at: datetime

    @property
    def label(self) -> str:
        return f"{self.name}:{self.version}"


def get_counter(session: Session, table: str, name: str = "") -> int:
    """The last number that was assigned, or 0."""
    return session.value("SELECT last FROM counters WHERE kind = ? AND name = ?", [table, name]) or 0


def set_counter(session: Session, table: str, name: str, last: int) -> None:
    if not session.value("UPDATE counters SET last = ? WHERE kind = ? AND name = ?", [last, table, name]):
        session.add("counters", kind=table, name=name, last=last)


def next_number(session: Session, table: str, name: str = "") -> int:
    """A table's next id, or a name's next version in it. No number is given out twice, even after pruning."""
    number = get_counter(session, table, name) + 1
    set_counter(session, table, name, number)
    return number


class VersionedTable[Record: Version]:
    """Finds and adds the rows of one such table. Reading uses no SQLAlchemy, which would slow a command's start."""

    def __init__(self, table: str, record_type: type[Record], noun: str, command: str) -> None:
        self.table = table
        self.noun = noun
        self.id_column = f"{noun.replace(' ', '_')}_id"
        self._record_type = record_type
        self._command = command  # the one that makes such a thing
        others = [field.name for field in fields(record_type) if field.name != "id"]
        self._select = f"SELECT {self.id_column} AS id, {', '.join(others)} FROM {table}"

    def where(self, session: Session, condition: str = "true", parameters: Parameters = ()) -> list[Record]:
        """The records that meet a condition in SQL, oldest first."""
        rows = session.records(f"{self._select} WHERE {condition} ORDER BY id", parameters)
        return [self._record_type(**row) for row in rows]

    def newest(self, session: Session, name: str) -> Record | None:
        versions = self.where(session, "name = ?", [name])
        return versions[-1] if versions else None

    def find(self, session: Session, reference: object, version: int | None = None) -> Record:
        """By name (its newest version, unless one is given or the name ends in `:3`), by id, or by handle.

        A write that is prepared in this session is prepared again if the version is pruned before the commit.
        """
        record = self._resolve(session, reference, version)
        session.track(self._exists, record.id)
        return record

    def _exists(self, session: Session, record_id: int) -> bool:
        return session.value(f"SELECT EXISTS (FROM {self.table} WHERE {self.id_column} = ?)", [record_id])

    def _resolve(self, session: Session, reference: object, version: int | None) -> Record:
        record = getattr(reference, "record", reference)
        if isinstance(reference, str):
            return self._find_name(session, reference, version)
        if version is not None:
            raise OptionError(f"a version goes with the name of a {self.noun}, not with {reference!r}")
        if isinstance(record, self._record_type):
            return self._find_same(session, record)
        if isinstance(reference, Integral) and not isinstance(reference, bool):
            return self._find_id(session, int(reference))
        raise OptionError(f"a {self.noun} is given by its name, not by {reference!r}")

    def add(self, session: Session, name: str, **columns: object) -> Record:
        """Add the next version of a name."""
        for taken in self._names(session):
            shorter, longer = sorted((name, taken), key=len)
            if _stem(longer) == shorter:
                raise OptionError(f"the name {longer!r} would also mean a version of {shorter!r}; choose another name")
        if session.forgotten_users and not columns.get("keyed_by"):
            columns = {column: remove_users(value, session.forgotten_users) for column, value in columns.items()}
        number = next_number(session, self.table)
        version = next_number(session, self.table, name)
        session.add(self.table, **{self.id_column: number}, name=name, version=version, created_at=now(), **columns)
        return self._find_id(session, number)

    def _find_id(self, session: Session, record_id: int) -> Record:
        found = self.where(session, f"{self.id_column} = ?", [record_id])
        if not found:
            raise NotFoundError(f"there is no {self.noun} with the id {record_id}; it may have been pruned")
        return found[0]

    def _find_same(self, session: Session, record: Version) -> Record:
        """Ids count from 1 in every database, so a handle must match in more than its id."""
        found = self.where(session, f"{self.id_column} = ? AND created_at = ?", [record.id, record.created_at])
        if not found:
            raise NotFoundError(
                f"the {self.noun} {record.label} is not in this database: it belongs to another, or was pruned"
            )
        return found[0]

    def _find_name(self, session: Session, name: str, version: int | None) -> Record:
        versions = self.where(session, "name = ?", [name])
        stem = _stem(name)
        if not versions and version is None and stem:
            return self._find_name(session, stem, int(name.removeprefix(f"{stem}:")))
        if not versions:
            names = self._names(session)
            hint = checks.suggestion(name, names) if names else f"`divsvc {self._command}` makes one"
            raise NotFoundError(f"there is no {self.noun} named {name!r}; {hint}")
        if version is None:
            return versions[-1]
        by_version = {record.version: record for record in versions}
        if checks.integer("version", version) not in by_version:
            stored = checks.examples(reversed(by_version))
            raise NotFoundError(f"the {self.noun} {name!r} has no version {version}; it has {stored}")
        return by_version[version]

    def _names(self, session: Session) -> list[str]:
        return [name for (name,) in session.rows(f"SELECT DISTINCT name FROM {self.table} ORDER BY name")]


def _stem(text: str) -> str:
    """The "home" of "home:3"; empty if the text can't mean a version."""
    stem, _, suffix = text.rpartition(":")
    return stem if suffix.isdecimal() else ""
