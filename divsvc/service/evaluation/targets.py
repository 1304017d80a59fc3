"""What lists are measured against, and the one definition of a hit for `evaluate` and `tune`.

- A held-out item is relevant if it has no rating, or one above 0. With `min_rating`, lower ratings are discarded
  first, and all other items are relevant.
- A user is scored if they have a held-out item left, relevant or not. With `scores_all_users`, every user is.
- On the test part, a user's validation items are ignored: they are neither hits nor misses.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.ingest.pairs import Pairs
from divsvc.metrics.accuracy import ItemSets, Truth
from divsvc.pools.scorers import SCORERS
from divsvc.service.evaluation.measuring import PARTS, Measurer, Part
from divsvc.service.evaluation.sources import ListSource
from divsvc.service.evaluation.truth_tables import truth_rows
from divsvc.storage import held_out
from divsvc.storage.session import Session
from divsvc.storage.splits import SPLITS, SplitRecord
from divsvc.values.id_index import IdIndex

ROW_BITS = 32  # enough for any catalogue row


class Target(ABC):
    """Held-out items. Subclasses only read rows of user_id, item_id and rating.

    Attributes:
        part: The held-out part, unless the rows came without parts.
        source: The table of events, if the rows are not a split's.
        key: What tells it from any other target on the same split.
        description: The end of the headline.
        scores_all_users: Whether a user with no held-out item scores 0. Otherwise their accuracy is undefined.
    """

    part: Part | None = None
    source: str | None = None
    key: str
    description: str
    scores_all_users = False

    def __init__(self, min_rating: float | None) -> None:
        self.min_rating = None if min_rating is None else checks.number("min_rating", min_rating, -np.inf)

    @property
    def has_default_settings(self) -> bool:
        return self.min_rating is None and self.part != "validation" and not self.scores_all_users

    @abstractmethod
    def find_users(self, session: Session) -> np.ndarray:
        """Everyone who has a held-out item that passes `min_rating`, sorted."""

    @abstractmethod
    def _read_part(self, session: Session, part: Part, users: np.ndarray) -> pa.Table:
        """At least the rows of these sorted users."""

    def build_truth(self, session: Session, measurer: Measurer, users: np.ndarray | None) -> Truth | None:
        """For some sorted users, or for None those of `find_users`. None if there are no users."""
        users = self.find_users(session) if users is None else users
        if len(users) == 0:
            return None
        part = self.part or "test"
        rows = self._apply_min_rating(self._read_part(session, part, users))
        # The reverse would leak: a setting is chosen on the validation part, with no knowledge of the test items.
        ignored = self._read_part(session, "validation", users) if part == "test" else rows[:0]
        user_index = IdIndex("user", users)
        item_index = measurer.features.index
        is_scored = np.full(len(users), self.scores_all_users)
        user_rows = user_index.rows_of_ids(rows["user_id"].to_numpy())
        is_scored[user_rows[user_rows >= 0]] = True
        return Truth(
            relevant=_group_by_user(self._select_relevant(rows), user_index, item_index),
            ignored=_group_by_user(ignored, user_index, item_index),
            is_scored=is_scored,
            bits=measurer.features.catalogue.bits,
            k=measurer.k,
        )

    def _apply_min_rating(self, rows: pa.Table) -> pa.Table:
        return rows if self.min_rating is None else rows.filter(pc.field("rating") >= self.min_rating)

    def _select_relevant(self, rows: pa.Table) -> pa.Table:
        """Among `rows` that passed `min_rating`."""
        is_positive = pc.field("rating").is_null() | (pc.field("rating") > 0)
        return rows.filter(is_positive) if self.min_rating is None else rows


def _group_by_user(pairs: pa.Table, user_index: IdIndex, item_index: IdIndex) -> ItemSets:
    """Pairs whose user or item is not in its index are left out."""
    user_rows = user_index.rows_of_ids(pairs["user_id"].to_numpy())
    item_rows = item_index.rows_of_ids(pairs["item_id"].to_numpy())
    keys = np.sort((user_rows << ROW_BITS | item_rows)[(user_rows >= 0) & (item_rows >= 0)])
    return ItemSets(keys.searchsorted(np.arange(len(user_index) + 1) << ROW_BITS), keys & (2**ROW_BITS - 1))


class SplitPart(Target):
    def __init__(self, session: Session, split: SplitRecord, part: Part, min_rating: float | None) -> None:
        super().__init__(min_rating)
        unrated = 0 if min_rating is None else held_out.count_unrated(session, split.id)
        if unrated:
            raise OptionError(
                f"min_rating needs ratings, and the split has {checks.counted(unrated, 'held-out item')} without one; "
                "leave min_rating out, or name the column of ratings with columns={'rating': ...} and split again"
            )
        self.part: Part = part
        self.key = part
        self.description = f", on the {part} part of the split {split.label}"
        self._split_id = split.id

    def find_users(self, session: Session) -> np.ndarray:
        return held_out.user_ids(session, self._split_id, self.part, self.min_rating)

    def _read_part(self, session: Session, part: Part, users: np.ndarray) -> pa.Table:
        return held_out.read_part(session, self._split_id, part, users)


class LaterEvents(Target):
    """A table that has parts gives its rows of `part`. One without takes the place of a split's test part."""

    def __init__(
        self, session: Session, pairs: Pairs, part: Part, min_rating: float | None, split_id: int | None
    ) -> None:
        """`split_id` is the split that the lists' pools are on."""
        super().__init__(min_rating)
        table = pairs.table
        rows = truth_rows(session, pairs)
        if "part" in table:
            self.part = part
        elif part != "test":
            raise OptionError(f"part={part!r} needs a split, or a column for the part in {table.name}")
        if min_rating is not None and rows["rating"].null_count:
            raise OptionError(
                f"min_rating needs ratings, and {table.name} has none; leave min_rating out, or name their column "
                "with truth_columns={'rating': ...}"
            )
        part_names = pc.fill_null(rows["part"], "test")
        rows = rows.select(["user_id", "item_id", "rating"])
        self._rows_by_part = {name: rows.filter(pc.equal(part_names, name)).combine_chunks() for name in PARTS}
        self._scored_rows = self._apply_min_rating(self._rows_by_part[part])
        self._split_id = None if len(self._rows_by_part["validation"]) else split_id
        relevant = self._select_relevant(self._scored_rows)
        known = held_out.count_known(session, split_id, relevant)
        if known:
            table.notes.append(
                f"{known:,} of its {checks.counted(len(relevant), 'hit')} are among the ratings already. A model that "
                "learnt from those has seen them, and a pool that leaves out rated items can't offer them"
            )
        digest = sha256(part.encode())
        for rows_of_part in self._rows_by_part.values():
            for column in rows_of_part.columns:
                digest.update(column.to_numpy().tobytes())
        self.source = Path(table.name).name
        self.key = digest.hexdigest()
        self.description = f", on the events in {self.source}"

    def find_users(self, session: Session) -> np.ndarray:
        return np.unique(self._scored_rows["user_id"].to_numpy())

    def _read_part(self, session: Session, part: Part, users: np.ndarray) -> pa.Table:
        if part == "validation" and self.part != part and self._split_id is not None:
            return held_out.read_part(session, self._split_id, part, users)
        rows = self._rows_by_part[part]
        user_ids = rows["user_id"].to_numpy()
        return rows[user_ids.searchsorted(users[0]) : user_ids.searchsorted(users[-1], "right")]


def find_split_part(session: Session, split_id: int | None, part: Part, min_rating: float | None) -> SplitPart | None:
    """None if there is no split."""
    if split_id is not None:
        return SplitPart(session, SPLITS.find(session, split_id), part, min_rating)
    if min_rating is not None:
        raise OptionError("min_rating says which held-out items are hits, and nothing is held out; use a split")
    return None


def split_of(
    session: Session, sources: Sequence[ListSource], given: object, has_events: bool
) -> tuple[SplitRecord | None, list[str]]:
    """The split that is given, or else the one that the runs' pools are on; and notes on it."""
    pools = [pool for source in sources for pool in source.pools]
    if given is None:
        split_ids = {pool.split_id for pool in pools}
        if len(split_ids) > 1 and not has_events:
            raise OptionError("the runs must all be on the same split, or all on none")
        split_id = split_ids.pop() if len(split_ids) == 1 else None
        return None if split_id is None else SPLITS.find(session, split_id), []
    split = SPLITS.find(session, given)
    notes = []
    for pool in pools:
        if pool.split_id == split.id:
            continue
        # A truth table may hold events that are in no rating, but any other split is drawn from the ratings.
        saw_every_rating = pool.source in SCORERS and split.parameters["by"] != "truth"
        if pool.split_id is not None or saw_every_rating:
            raise OptionError(
                f"the pool {pool.label} was not built on the split {split.label}, so it learnt from what that holds "
                f"out; build it again with split={split.label!r}"
            )
        notes.append(
            f"The pool {pool.label} is on no split. Its accuracy holds only if its ranker learnt from the training "
            f"part of {split.label} alone."
        )
    return split, list(dict.fromkeys(notes))
