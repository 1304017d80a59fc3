"""What was shown before a list: to everyone, or to each user."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.methods.batch import NO_ROWS, Batch
from divsvc.methods.chunk import Chunk, UserItems
from divsvc.methods.request import is_run
from divsvc.pools.exclusions import NO_PAIRS, note_on_unknown
from divsvc.pools.kernels import mark_pairs
from divsvc.values.id_index import NOT_FOUND, IdIndex, UserIndex

if TYPE_CHECKING:
    import pyarrow as pa

MOST_SHOWN = 10_000  # items for one list


@dataclass(frozen=True)
class Shown:
    """Catalogue rows, oldest first, and none twice for a user."""

    for_everyone: np.ndarray = field(default_factory=lambda: NO_ROWS)
    personal: UserItems | None = None  # sorted by user
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Shown":
        """From rows in the order shown, which may hold repeats and NOT_FOUND."""
        distinct = dict.fromkeys(rows.tolist())
        distinct.pop(NOT_FOUND, None)
        return cls(np.array(list(distinct), np.int64))

    @classmethod
    def of_pairs(cls, pairs: UserItems, ranks: np.ndarray | None = None) -> "Shown":
        """From pairs in any order. Each user's go by rank and then by item, so the order of rows changes nothing."""
        is_known = pairs.rows != NOT_FOUND
        users = pairs.users[is_known]
        rows = pairs.rows[is_known]
        order = np.lexsort((rows, users) if ranks is None else (rows, ranks[is_known], users))
        users = users[order]
        rows = rows[order]
        by_item = np.lexsort((rows, users))
        is_repeat = np.zeros(len(rows), bool)
        is_repeat[by_item[1:]] = (np.diff(users[by_item]) == 0) & (np.diff(rows[by_item]) == 0)
        return cls(personal=UserItems(users[~is_repeat], rows[~is_repeat]))

    def added_to(self, chunk: Chunk, catalogue_size: int) -> Batch:
        """The chunk's pools, each with its shown items, and with those skipped."""
        batch = chunk.batch
        skip = batch.skip.copy() if len(batch.skip) else np.zeros(len(batch.rows), bool)
        if self.personal is None:
            starts = np.array((0, len(self.for_everyone)))
            rows = self.for_everyone
            mark_pairs.run(np.array((0, len(skip))), batch.rows, starts, rows, catalogue_size, skip)
        elif chunk.users is None:
            raise OptionError("shown has a list for each user, and this list is for everyone; give its items alone")
        else:
            starts, rows = chunk.by_list(
                self.personal.between(*chunk.span) if len(chunk.users) and chunk.span else NO_PAIRS
            )
            mark_pairs.run(batch.offsets, batch.rows, starts, rows, catalogue_size, skip)
        if len(rows) > MOST_SHOWN:
            checks.within("the number of shown items for one list", int(np.diff(starts).max()), MOST_SHOWN)
        spans = starts[None] if len(starts) == 2 else np.column_stack([starts[:-1], starts[1:]])
        return batch._replace(skip=skip, shown_spans=spans, shown=rows)


def resolve_shown(given: object, items: IdIndex, users: UserIndex) -> Shown:
    """From a request's `shown`, at a door with no stored lists. Text is one item's id, or else a path."""
    if is_run(given):
        raise OptionError("shown takes a run only where its database is; give a table of users and items")
    if isinstance(given, str) and items.search([given])[0] != NOT_FOUND:
        given = (given,)
    if isinstance(given, tuple):
        rows = items.search(list(given))
        shown = Shown.of_rows(rows)
        shown.notes.extend(note_on_unknown("shown item", "item", given, rows == NOT_FOUND))
        return shown
    from divsvc.ingest.id_tables import read_shown

    return _of_table(read_shown(given), items, users)


def _of_table(table: "pa.Table", items: IdIndex, users: UserIndex) -> Shown:
    rows = items.rows_of_column(table["item_id"])
    ranks = table["rank"].to_numpy() if "rank" in table.column_names else np.zeros(len(rows))
    if "user_id" in table.column_names:
        # A user who has no pool here is no fault: the table may be a whole day's lists.
        ids, found = users.stored_ids(table["user_id"])
        shown = Shown.of_pairs(UserItems(ids, rows[found]), ranks[found])
        if len(ids) == 0:
            shown.notes.extend(note_on_unknown("shown item", "user", table["user_id"], ~found))
    else:
        shown = Shown.of_rows(rows[np.lexsort((rows, ranks))])
    shown.notes.extend(note_on_unknown("shown item", "item", table["item_id"], rows == NOT_FOUND))
    return shown
