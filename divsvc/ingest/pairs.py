"""Tables of users and items: checked against the catalogue, with text ids turned into integers."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.arguments import OnUnknown
from divsvc.ingest.columns import Kind
from divsvc.ingest.faults import Faults
from divsvc.ingest.missing_ids import MissingIds
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import UNKNOWN_ITEM
from divsvc.storage.jobs import ForgottenUsers
from divsvc.storage.loads import Relation
from divsvc.storage.session import Session
from divsvc.storage.streams import Spool
from divsvc.storage.users import add_users, get_last_user_id, text_user_index, user_kind
from divsvc.values.id_index import IdIndex

FORGOTTEN_USER = "forgotten user"  # a reason in `Reading.dropped`


def known_items(table: TableReader, items: IdIndex, on_unknown: OnUnknown | None = None) -> Iterator[pa.RecordBatch]:
    """The table's batches with stored item ids.

    A row with no user, no item or an item that `items` lacks is an error, or is dropped and counted. `on_unknown` is
    None where the call has no such option. A score that is missing, NaN or +inf is an error. -inf passes: it means
    "not a candidate".
    """
    drops = on_unknown == "drop"
    table.set_kind("item_id", items.kind)
    if drops:
        table.allow_text_ids.add("item_id")
    score_names = [name for name, column in table.columns.items() if column.kind == "score"]
    missing_ids = MissingIds(table, on_unknown)
    unknown = Faults(table, UNKNOWN_ITEM)
    bad_scores = Faults(table, "non-finite score")
    done = 0
    for batch in table.batches():
        rows = items.rows_of_column(batch["item_id"])
        is_complete = missing_ids.find_complete(batch)
        is_known = is_complete & (rows >= 0)
        unknown.note(is_complete & ~is_known, batch, done)
        for name in score_names:
            is_usable = batch[name].to_numpy(zero_copy_only=False) < np.inf
            bad_scores.note(is_known & ~is_usable, batch, done)
        done += len(batch)
        if bad_scores.count or (unknown.count and not drops):
            continue  # the rest is read for the count alone
        if not is_known.all():
            batch = batch.filter(is_known)
        if items.keys is not None:
            place = batch.schema.get_field_index("item_id")
            batch = batch.set_column(place, "item_id", pa.array(items.ids[rows[is_known]]))
        if len(batch):
            yield batch
    if drops:
        table.dropped[UNKNOWN_ITEM] = unknown.count
    else:
        unknown.refuse("; every item must be in the catalogue")
    bad_scores.refuse("; scores can't be missing, NaN or +inf")


def drop_forgotten_users(
    forgotten_users: ForgottenUsers | None, table: TableReader, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The table's `batches` without the rows of users who were forgotten after the call started."""
    if not forgotten_users or "user_id" not in table:
        yield from batches
        return
    table.dropped[FORGOTTEN_USER] = 0
    for batch in batches:
        user_ids = batch["user_id"]
        forgotten = [user for user in pc.unique(user_ids).to_pylist() if str(user) in forgotten_users]
        retained = batch.filter(pc.invert(pc.is_in(user_ids, pa.array(forgotten, user_ids.type))))
        table.dropped[FORGOTTEN_USER] += len(batch) - len(retained)
        if len(retained):
            yield retained


class Pairs:
    """A table that has been read whole and checked, and can now be had in order of user.

    Attributes:
        table: Its reader, with the account of what was read.
        rows: How many rows it has, less those that were dropped.
        has_text_users: Whether its users have text ids.
        new_users: user_id and user_key of the text ids that the database doesn't have yet; None for integers.
    """

    def __init__(
        self,
        session: Session,
        table: TableReader,
        items: IdIndex,
        beside: "Pairs | None" = None,
        on_unknown: OnUnknown | None = None,
    ) -> None:
        """A table read `beside` another takes that one's users as they are, and numbers no others."""
        self.table = table
        self._user_kind: Kind = session.track(user_kind) if "user_id" in table else "id"
        if beside is not None and "user_id" in beside.table:
            self._user_kind = "key" if beside.has_text_users else "integer"
        self._stored_users = IdIndex("user", np.empty(0, np.int64))
        if "user_id" in table:
            self._stored_users = text_user_index(session)
        self._is_in_order = True
        self._spool = table.with_ids("user_id", self._user_kind, lambda: self._read(session, items, on_unknown))
        self.rows = self._spool.rows
        self.has_text_users: bool = "user_id" in table and table.columns["user_id"].kind == "key"
        self.new_users: pa.Table | None = None if beside is None else beside.new_users
        if self.has_text_users and beside is None:
            self.new_users = self._number_new_users(session)

    def relation(self) -> Relation:
        """A query for the rows, with integer users, and the tables that it reads."""
        if not self.has_text_users:
            return Relation("FROM given", {"given": self._spool.stream()})
        numbered = self._stored_user_table()
        if self.new_users is not None:
            numbered = pa.concat_tables([numbered, self.new_users])
        query = """
            SELECT given.* REPLACE (numbered.user_id AS user_id)
            FROM given JOIN numbered ON numbered.user_key = given.user_id
        """
        return Relation(query, {"given": self._spool.stream(), "numbered": numbered})

    def by_user(self, session: Session) -> Iterator[pa.RecordBatch]:
        if self._is_in_order and not self.has_text_users:
            yield from self._spool
            return
        query, tables = self.relation()
        with session.branch() as branch:
            yield from branch.stream(f"FROM ({query}) ORDER BY user_id", **tables)

    def store_users(self, session: Session) -> None:
        """In the transaction that stores the rows."""
        if self.new_users:
            add_users(session, self.new_users)

    def _read(self, session: Session, items: IdIndex, on_unknown: OnUnknown | None) -> Spool:
        types = {field.name: field.type for field in self.table.schema}
        spool = Spool(**types | {"item_id": pa.int64()})
        self._is_in_order = True
        last_user = None
        batches = known_items(self.table, items, on_unknown)
        for batch in drop_forgotten_users(session.forgotten_users, self.table, batches):
            spool.add(*batch.columns)
            if "user_id" in self.table and self._is_in_order:
                users = batch["user_id"]
                falls = pc.any(pc.less(users[1:], users[:-1])).as_py()
                self._is_in_order = not falls and (last_user is None or last_user <= users[0].as_py())
                last_user = users[-1].as_py()
        return spool

    def _stored_user_table(self) -> pa.Table:
        stored = self._stored_users
        keys = pa.array([], pa.string()) if stored.keys is None else stored.keys
        return pa.table({"user_id": stored.ids, "user_key": keys})

    def _number_new_users(self, session: Session) -> pa.Table:
        """They follow the stored ones, in sorted order, so that row order changes nothing."""
        given = session.arrow("SELECT DISTINCT user_id FROM given ORDER BY user_id", given=self._spool.stream())
        keys = given["user_id"].combine_chunks()
        stored = self._stored_user_table()
        new_keys = keys.filter(pc.invert(pc.is_in(keys, stored["user_key"])))
        first_id = session.track(get_last_user_id) + 1 if len(new_keys) else 0
        return pa.table({"user_id": first_id + np.arange(len(new_keys)), "user_key": new_keys})


def has_ratings(session: Session, pairs: Pairs) -> bool:
    """Whether all rows have a rating, or none. Beside real ratings, a row without one would count as a rating of 1."""
    if "rating" not in pairs.table:
        return False
    query, tables = pairs.relation()
    rated = session.value(f"SELECT count(rating) FROM ({query})", **tables)
    if 0 < rated < pairs.rows:
        unrated = Faults(pairs.table, "missing rating")
        done = 0
        for batch in pairs.table.batches():
            unrated.note(batch["rating"].is_null().to_numpy(zero_copy_only=False), batch, done)
            done += len(batch)
        unrated.refuse(
            "; where a rating is missing, fill it in or remove the row. To load all rows as interactions without "
            "ratings, pass columns={'rating': None} or --columns rating="
        )
    return rated > 0
