"""A team's own ratings or interactions."""

from pathlib import Path

from divsvc.arguments import ColumnNames, OnUnknown
from divsvc.errors import DataError
from divsvc.ingest.columns import ITEM, RATING, TIME, USER
from divsvc.ingest.editions import Edition
from divsvc.ingest.faults import refuse_repeats
from divsvc.ingest.pairs import Pairs, has_ratings
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import UNKNOWN_ITEM, Reading
from divsvc.ingest.relevance import include_relevance_as_rating
from divsvc.storage import rating_events
from divsvc.storage.items import item_index
from divsvc.storage.loads import DataTable, Relation
from divsvc.storage.session import Session

RATING_COLUMNS = (USER, ITEM, RATING._replace(blanks=True), TIME)


class RatingsEdition(Edition):
    """Identical rows are merged. In a log, which has no ratings or only a relevance, so are all rows of a pair."""

    def __init__(self, session: Session, source: object, columns: ColumnNames | None, on_unknown: OnUnknown) -> None:
        self._table = TableReader(source, RATING_COLUMNS, columns)
        is_labelled_log = include_relevance_as_rating(self._table)
        self._pairs = Pairs(session, self._table, item_index(session), on_unknown=on_unknown)
        self.source = Path(self._table.name).name
        self.tables = ["ratings"]
        if self._pairs.rows == 0:
            of_known = " of items in the catalogue" if self._table.dropped.get(UNKNOWN_ITEM) else ""
            raise DataError(f"{self._table.name} has no ratings{of_known}")
        rated = has_ratings(session, self._pairs)
        pairs = self._count(session, "SELECT DISTINCT user_id, item_id FROM rows")
        self._table.merged = self._pairs.rows - pairs
        has_repeated_ratings = self._table.merged and rated and not is_labelled_log
        if has_repeated_ratings and self._count(session, "SELECT DISTINCT * FROM rows") > pairs:
            refuse_repeats(session, self._table, ["user_id", "item_id"], allow_identical=True)
        self._events = None
        if self._table.merged and "rated_at" in self._table:
            self._events = rating_events.select_repeated(session, self._pairs.relation(), rated)

    def rows(self, table: DataTable) -> Relation:
        query, tables = self._pairs.relation()
        if self._table.merged:
            values = [f"max({name}) AS {name}" for name in ("rating", "rated_at") if name in self._table]
            query = f"SELECT {', '.join(['user_id', 'item_id', *values])} FROM ({query}) GROUP BY user_id, item_id"
        return Relation(f"FROM ({query}) ORDER BY user_id, item_id", tables)

    def readings(self) -> list[Reading]:
        return [self._table.reading]

    def changes(self, session: Session, update: bool) -> list[DataTable]:
        """The same ratings without their events, as `FROM ratings` gives them, leave the stored events alone."""
        changed = super().changes(session, update)
        if changed or rating_events.get_missing_until(session) is not None:
            return list(self.tables)
        if self._events and not rating_events.equal_stored(session, self._events):
            if rating_events.exist(session) and not update:
                raise DataError(
                    f"{self.source} has the stored ratings, but other earlier events of them; pass update=True "
                    "(--update) to replace those"
                )
            return list(self.tables)
        return []

    def store(self, session: Session, changed: list[DataTable]) -> None:
        self._pairs.store_users(session)
        super().store(session, changed)
        if self._events:
            session.insert("rating_events", self._events)

    def _count(self, session: Session, select: str) -> int:
        """How many rows a query over `rows` gives."""
        query, tables = self._pairs.relation()
        return session.value(f"WITH rows AS ({query}) SELECT count(*) FROM ({select})", **tables)
