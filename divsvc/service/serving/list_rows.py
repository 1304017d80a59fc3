"""One version's lists as flat arrays: 20 bytes a row, and up to 20 a list."""

from dataclasses import dataclass

import numpy as np

from divsvc.storage import served
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session
from divsvc.values.id_index import NOT_FOUND, IdIndex


class Owners(IdIndex):
    """The stored ids of lists' users. It has no table by id, which every name would pay for again."""

    def rows_of_ids(self, ids: np.ndarray) -> np.ndarray:
        return self._bisect(ids)


@dataclass(frozen=True)
class ListRows:
    owners: Owners  # a list for everyone has the user 0
    run_ids: np.ndarray  # by list
    offsets: np.ndarray  # list p is offsets[p]:offsets[p + 1] of the next three
    item_ids: np.ndarray
    scores: np.ndarray
    pool_ranks: np.ndarray

    @classmethod
    def read(cls, session: Session, run: RunRecord, since: RunRecord | None = None) -> "ListRows":
        """All of a version's lists, or those that were merged in after `since`."""
        makers = served.list_makers(session, run, since)
        rows = served.list_rows(session, run, since)
        owner_ids = makers["user_id"].to_numpy().copy()
        offsets = np.append(rows["user_id"].to_numpy().searchsorted(owner_ids), len(rows))
        # These are copies, as DuckDB's buffers are up to twice the size of what they hold.
        return cls(
            owners=Owners("user", owner_ids),
            run_ids=makers["run_id"].to_numpy().copy(),
            offsets=_narrowed(offsets),
            item_ids=rows["item_id"].to_numpy().copy(),
            scores=rows["score"].to_numpy().copy(),
            pool_ranks=rows["pool_rank"].to_numpy().copy(),
        )

    def sizes(self, lists: np.ndarray) -> np.ndarray:
        return self.offsets[lists + 1] - self.offsets[lists]

    def span(self, number: int) -> slice:
        return slice(int(self.offsets[number]), int(self.offsets[number + 1]))

    def patched(self, new: "ListRows") -> "ListRows":
        """With the new lists added, each in the place of any that its user had."""
        kept = np.flatnonzero(new.owners.rows_of_ids(self.owners.ids) == NOT_FOUND)
        owner_ids = np.concatenate([self.owners.ids[kept], new.owners.ids])
        order = owner_ids.argsort(kind="stable")
        sizes = np.concatenate([self.sizes(kept), np.diff(new.offsets)])[order]
        is_kept_row = np.zeros(len(self.owners), bool)
        is_kept_row[kept] = True
        is_kept_row = is_kept_row.repeat(np.diff(self.offsets))
        is_new_row = (order >= len(kept)).repeat(sizes)

        def spliced(old_values: np.ndarray, new_values: np.ndarray) -> np.ndarray:
            values = np.empty(len(is_new_row), old_values.dtype)
            values[is_new_row] = new_values
            values[~is_new_row] = old_values[is_kept_row]
            return values

        return ListRows(
            owners=Owners("user", owner_ids[order]),
            run_ids=np.concatenate([self.run_ids[kept], new.run_ids])[order],
            offsets=_narrowed(np.concatenate([[0], sizes.cumsum()])),
            item_ids=spliced(self.item_ids, new.item_ids),
            scores=spliced(self.scores, new.scores),
            pool_ranks=spliced(self.pool_ranks, new.pool_ranks),
        )


def _narrowed(offsets: np.ndarray) -> np.ndarray:
    return offsets.astype(np.int32 if offsets[-1] <= np.iinfo(np.int32).max else np.int64)
