"""A batch of events to add to the stored ratings."""

from pathlib import Path

from divsvc import checks
from divsvc.arguments import ColumnNames, OnUnknown
from divsvc.errors import DataError
from divsvc.ingest.faults import refuse_repeats
from divsvc.ingest.pairs import Pairs, has_ratings
from divsvc.ingest.ratings import RATING_COLUMNS
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import Reading
from divsvc.ingest.relevance import include_relevance_as_rating
from divsvc.storage import appends, data_versions, ratings
from divsvc.storage.appends import Aggregate, BatchRecord, Merge
from divsvc.storage.items import item_index
from divsvc.storage.loads import Relation
from divsvc.storage.session import Session
from divsvc.storage.streams import Stream


class RatingBatch:
    """A batch that has been read and checked, with one rating for each pair of user and item.

    Attributes:
        record: What the database will remember of it.
        earlier: The record of the same batch, if that was appended before.
    """

    def __init__(
        self,
        session: Session,
        source: object,
        columns: ColumnNames | None,
        aggregate: Aggregate | None,
        label: str | None,
        on_unknown: OnUnknown,
    ) -> None:
        appended = appends.batches(session)
        is_inherited = aggregate is None
        aggregate = aggregate or (appended[-1].aggregate if appended else "last")
        self._table = TableReader(source, RATING_COLUMNS, columns)
        # After "count" or "sum", a rating could either replace the stored one or add to it.
        is_ambiguous = is_inherited and aggregate != "last" and "rating" in self._table
        if aggregate == "count" and "rating" not in self._table.mapping:
            self._table.leave_out("rating")
        self._is_labelled_log = aggregate != "sum" and include_relevance_as_rating(self._table)
        self._events = Pairs(session, self._table, item_index(session), on_unknown=on_unknown)
        # Of the rows as given, so that it is the same once the catalogue knows the items that were dropped.
        given = Relation("FROM given", {"given": Stream(self._table.schema, self._table.batches())})
        self.record = BatchRecord(appends.fingerprint(session, given), label, aggregate, Path(self._table.name).name)
        self.earlier = self._find_among(appended)
        self._pairs = appends.group_events(session, self._events.relation(), aggregate)
        self._table.merged = self._events.rows - len(self._pairs)
        self._timed_events = self._pairs
        if self._table.merged and "rated_at" in self._table:
            self._timed_events = appends.group_events(session, self._events.relation(), aggregate, by_time=True)
        if len(self) and self.earlier is None:
            if is_ambiguous:
                raise DataError(
                    f"{self._table.name} has ratings, and the batch before it was appended with aggregate="
                    f"{aggregate!r}; pass aggregate='last' (--aggregate last) to replace the stored ratings, "
                    "aggregate='sum' to add to them, or aggregate='count' to add the number of events"
                )
            self._check_ratings(session)

    def __len__(self) -> int:
        return len(self._pairs)

    @property
    def reading(self) -> Reading:
        return self._table.reading

    def store(self, session: Session) -> Merge:
        self._events.store_users(session)
        appends.keep_in_order(session)
        merge = appends.merge(session, self._pairs, self._timed_events, self.record.aggregate)
        appends.remember(session, self.record)
        if merge.added or merge.changed:
            data_versions.add(session, self.record.source, ["ratings"])
        return merge

    def _find_among(self, appended: list[BatchRecord]) -> BatchRecord | None:
        label = self.record.label
        for earlier in appended:
            is_same = earlier.fingerprint == self.record.fingerprint and earlier.aggregate == self.record.aggregate
            if is_same and label in (None, earlier.label):
                return earlier
            if label is not None and label == earlier.label:
                raise DataError(
                    f"the batch {label!r} was already appended, from {earlier.source}, with other rows or another "
                    "aggregate. Give further events a name of their own; to correct earlier ones, load all the "
                    "ratings with update=True (--update)"
                )
        return None

    def _check_ratings(self, session: Session) -> None:
        aggregate = self.record.aggregate
        if aggregate == "count":
            return
        name = self._table.name
        is_rated = has_ratings(session, self._events)
        if aggregate == "sum" and not is_rated:
            raise DataError(
                f"aggregate='sum' adds up ratings, and {name} has none; name their column with "
                "columns={'rating': ...} or --columns rating=..., or use aggregate='count'"
            )
        extends_log = self._is_labelled_log and ratings.could_be_labels(session)
        if self._is_labelled_log and not extends_log:
            is_rated = False  # labels must not replace real ratings
        if not extends_log and ratings.exist(session) and is_rated != ratings.have_values(session):
            if is_rated:
                raise DataError(
                    f"{name} has ratings, and the stored interactions have none; leave them out with "
                    "columns={'rating': None} or --columns rating=, or use aggregate='count'"
                )
            raise DataError(
                f"{name} has no ratings, and the stored rows have; name their column with columns={{'rating': ...}} "
                "or --columns rating=..., or if the stored ratings are counts use aggregate='count'"
            )
        if aggregate == "last" and is_rated and self._table.merged:
            self._check_ties(session)

    def _check_ties(self, session: Session) -> None:
        """Only times say which rating is the last: the order of a table's rows may be chance."""
        at_one_time, without_time = appends.count_ties(session, self._events.relation())
        if without_time:
            advice = "; these ratings differ, and no time says which is the last. Give rated_at, or keep one of each"
            refuse_repeats(session, self._table, ["user_id", "item_id"], allow_identical=True, advice=advice)
        if at_one_time:
            self._table.notes.append(
                f"{checks.counted(at_one_time, 'pair')} of user and item had different ratings at the same last "
                "time; the highest was kept"
            )
