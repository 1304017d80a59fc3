"""A stored pool, as calls return it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from divsvc import checks
from divsvc.service.results import Stored
from divsvc.storage import pools
from divsvc.storage.database import Database
from divsvc.storage.pools import POOLS, PoolRecord

if TYPE_CHECKING:
    import pandas as pd

    from divsvc.ingest.reading import Reading


class Pool(Stored[PoolRecord]):
    """A stored pool of scored candidates. Only the call that makes one can say how its table was read.

    Attributes:
        id: Its number in the database.
        name: Its name.
        version: Which version of that name it is, from 1.
        lists: How many users have candidates; 1 for a pool that is meant for everyone.
        candidates: How many rows it has.
        reading: How the scores were read, or for a built-in scorer the ratings. None for a fetched pool.
        columns: From divsvc's name for each column that was read to the table's name for it.
        unused: The table's columns that were not read.
        dropped: How many rows were left out, by reason: "empty", "masked score", "padding", "unknown item",
            "retired item", "excluded" or "beyond size".
        users_without_pool: The users who had no candidate left, by their own ids.
        headline: The result in one line.
        notes: The rest in sentences.
    """

    def __init__(
        self,
        database: Database,
        record: PoolRecord,
        reading: "Reading | None" = None,
        users_without_pool: Sequence[int | str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(database, record)
        self.lists = record.lists
        self.candidates = record.candidates
        self.reading = reading
        self.columns: Mapping[str, str] = reading.columns if reading else {}
        self.unused = reading.unused if reading else ()
        self.dropped: Mapping[str, int] = reading.dropped if reading else {}
        self.users_without_pool = list(users_without_pool)
        who = checks.counted(record.lists, "key" if record.keyed_by else "user") if record.is_personal else "everyone"
        self.headline = f"Pool {record.label}: {checks.counted(record.candidates, 'candidate')} for {who}"
        self.notes = [*(reading.sentences() if reading else ()), *self._users_note(), *notes]

    def to_pandas(self) -> "pd.DataFrame":
        """Read its candidates.

        Returns:
            A row for each candidate, by user and pool rank, with `user_key` and `item_key` too where ids are text.

        Raises:
            NotFoundError: If the pool has been pruned.
        """
        with self._database.read() as session:
            return pools.candidates_frame(session, POOLS.find(session, self))

    def user_ids(self) -> list[int | str]:
        """List whom it has candidates for.

        Returns:
            The users' own ids, or the keys; none for a pool that is meant for everyone.
        """
        with self._database.read() as session:
            return pools.own_user_ids(session, POOLS.find(session, self))

    def _users_note(self) -> list[str]:
        if not self.users_without_pool:
            return []
        count = checks.counted(len(self.users_without_pool), "user")
        return [f"No pool for {count} with no candidate left: {checks.examples(self.users_without_pool)}."]
