"""A pool that has been computed and waits to be stored."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc import checks, limits
from divsvc.storage import data_versions, pools
from divsvc.storage.pools import NewPool, PoolRecord
from divsvc.storage.session import Session
from divsvc.storage.streams import Spool
from divsvc.storage.versions import Json

CHUNK_ROWS = 500_000
LIST_ROWS = 20  # what a list costs in a chunk beyond its candidates


class Candidates(NamedTuple):
    """Whole lists, a row for each candidate, in order of user and rank."""

    users: np.ndarray | None  # None for the one list that is meant for everyone
    items: np.ndarray
    scores: np.ndarray
    ranks: np.ndarray


def user_column(users: np.ndarray | None, repeats: np.ndarray) -> np.ndarray | pa.Array:
    """Each user, that many times; or NULL, for a list meant for everyone."""
    return pa.nulls(int(repeats.sum()), pa.int64()) if users is None else np.repeat(users, repeats)


class PoolBuilder:
    def __init__(self, session: Session, source: str, parameters: Json, split_id: int | None) -> None:
        self.source = source
        self.parameters = parameters
        self.split_id = split_id
        self._data_version = data_versions.current(session)
        self._spool = Spool(user_id=pa.int64(), item_id=pa.int64(), score=pa.float64(), pool_rank=pa.int32())
        self._first_user_by_chunk: dict[int, int] = {}
        self._users = [np.empty(0, np.int64)]
        self._lists = 0

    @property
    def rows(self) -> int:
        return self._spool.rows

    @property
    def users(self) -> np.ndarray:
        """The stored ids of those who have a candidate."""
        return np.concatenate(self._users)

    def add(self, candidates: Candidates) -> None:
        """Their users must follow those that were added before."""
        checks.within("a pool's size", int(candidates.ranks.max(initial=0)), limits.POOL_SIZE)
        list_starts = np.flatnonzero(candidates.ranks == 1)
        if candidates.users is None:
            owners = pa.nulls(len(candidates.items), pa.int64())
        else:
            owners = candidates.users
            self._note_users(candidates.users[list_starts], list_starts)
        self._lists += len(list_starts)
        self._spool.add(owners, candidates.items, candidates.scores, candidates.ranks)

    def store(self, session: Session, name: str) -> PoolRecord:
        new = NewPool(
            source=self.source,
            parameters=self.parameters,
            lists=self._lists,
            candidates=self.rows,
            chunk_starts=list(self._first_user_by_chunk.values()),
            split_id=self.split_id,
            data_version=self._data_version,
        )
        return pools.add(session, name, new, self._spool.stream())

    def _note_users(self, users: np.ndarray, list_starts: np.ndarray) -> None:
        self._users.append(users)
        lists_before = self._lists + np.arange(len(users))
        cost_before = self.rows + list_starts + LIST_ROWS * lists_before
        chunks, first_lists = np.unique(cost_before // CHUNK_ROWS, return_index=True)
        for chunk, user in zip(chunks.tolist(), users[first_lists].tolist(), strict=True):
            self._first_user_by_chunk.setdefault(chunk, user)
