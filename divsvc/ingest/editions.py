"""Putting a new edition of the data in the place of the stored one, unless it is the same."""

from abc import ABC, abstractmethod

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.reading import Reading
from divsvc.storage import data_versions, loads
from divsvc.storage.loads import DataTable, Relation
from divsvc.storage.session import Session


class Edition(ABC):
    """What a load has read. The stored tables that it doesn't name are left alone."""

    source: str
    tables: list[DataTable]
    retired = 0  # how many items storing it would retire

    @abstractmethod
    def rows(self, table: DataTable) -> Relation:
        """The new rows of one of `tables`. Each call gives a relation that can be read."""

    @abstractmethod
    def readings(self) -> list[Reading]:
        """An account of each table that was read, the main one first."""

    def is_stored(self, session: Session, table: DataTable) -> bool:
        return loads.has_rows(session, table, self.rows(table))

    def changes(self, session: Session, update: bool) -> list[DataTable]:
        """The tables that storing it would change. To replace rows, or add to a stored catalogue, takes `update`."""
        filled = [table for table in self.tables if loads.count_rows(session, table)]
        changed = [table for table in self.tables if table not in filled or not self.is_stored(session, table)]
        if changed and filled and not update:
            retiring = f", and lacks {checks.counted(self.retired, 'stored item')}" if self.retired else ""
            raise DataError(
                f"{self.source} differs from the data in this database, in {', '.join(changed)}{retiring}. If it is "
                "a whole newer edition of the same catalogue, pass update=True (--update), which replaces those "
                "tables and does not add to them; if not, use another database"
            )
        return changed

    def store(self, session: Session, changed: list[DataTable]) -> None:
        for table in changed:
            loads.replace_rows(session, table, self.rows(table))
        data_versions.add(session, self.source, list(changed))
