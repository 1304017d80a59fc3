"""Where the lists that `evaluate` measures come from. A new kind of lists needs only a `ListSource`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import numpy as np

from divsvc.errors import DataError
from divsvc.methods.chunk import Chunk, group_offsets
from divsvc.metrics.lists import Lists
from divsvc.pools.chunks import each_chunk
from divsvc.service.evaluation.measuring import Measurer
from divsvc.service.stored_pools import positions_of, with_exclusions_of
from divsvc.storage import lists, measurements, runs
from divsvc.storage.pools import POOLS, PoolRecord
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session
from divsvc.threads import ahead

# What is done with some users' lists. It runs in a thread, so it is given a session of its own.
type Work[T] = Callable[[Session, np.ndarray | None, Lists], T]

USERS_AT_ONCE = 10_000


class ListSource(Protocol):
    """One set of lists.

    Attributes:
        label: Its name in the results.
        run: The stored run, unless the lists came as a table.
        pools: Those that they were picked from, where that is known.
        k: The length of a full list.
        users: Whose lists they are, sorted; None for one list that is meant for everyone.
    """

    label: str
    run: RunRecord | None
    pools: list[PoolRecord]
    k: int
    users: np.ndarray | None

    def each_part[T](
        self, session: Session, measurer: Measurer, users: np.ndarray | None, work: Work[T]
    ) -> Iterator[T]:
        """`work`'s result for some of `users` after another, on their lists' first `measurer.k` items."""
        ...


def source_of_run(session: Session, label: str, run: RunRecord) -> ListSource:
    if run.is_merged:
        return MergedVersion(session, label, run)
    if run.pool_id is not None:
        return PooledRun(session, label, run, POOLS.find(session, run.pool_id))
    rows = measurements.listed_items(session, run)
    if not runs.is_personal(session, run):
        return BareLists(label, None, rows["item_id"].to_numpy(), run)
    return BareLists(label, rows["user_id"].to_numpy(), rows["item_id"].to_numpy(), run, lists.user_ids(session, run))


class PooledRun:
    """A run whose lists are read beside their pools, a chunk at a time."""

    def __init__(self, session: Session, label: str, run: RunRecord, pool: PoolRecord) -> None:
        self.label = label
        self.run: RunRecord | None = run
        self.pools = [pool]
        self.k = run.k
        self.users = lists.user_ids(session, run) if pool.is_personal else None
        self._run = run
        self._pool = pool

    def each_part[T](
        self, session: Session, measurer: Measurer, users: np.ndarray | None, work: Work[T]
    ) -> Iterator[T]:
        items = measurer.features.index

        def on_chunk(branch: Session, chunk: Chunk) -> T:
            batch = with_exclusions_of(branch, self._run, chunk, items)
            pools = measurer.pools(batch._replace(shares=wanted_shares(branch, measurer, self, chunk.users)))
            positions = positions_of(branch, self._run, chunk)[:, : measurer.k]
            return work(branch, chunk.users, measurer.lists(pools, positions))

        is_whole_pool = users is None or len(users) == self._pool.lists
        return each_chunk(session, self._pool, items, on_chunk, None if is_whole_pool else users, "Evaluating")


class MergedVersion:
    """A version whose lists are from several runs. Each list is read as its own run's."""

    def __init__(self, session: Session, label: str, run: RunRecord) -> None:
        user_ids, run_ids = lists.makers(session, run)
        order = run_ids.argsort(kind="stable")
        starts = group_offsets(run_ids[order])[:-1]
        self._layers = [
            (source_of_run(session, label, runs.RUNS.find(session, int(run_id)).alone()), served)
            for run_id, served in zip(run_ids[order[starts]], np.split(user_ids[order], starts[1:]), strict=True)
        ]
        self.label = label
        self.run: RunRecord | None = run
        self.pools = [pool for source, _ in self._layers for pool in source.pools]
        self.k = min(source.k for source, _ in self._layers)
        self.users: np.ndarray | None = user_ids

    def each_part[T](
        self, session: Session, measurer: Measurer, users: np.ndarray | None, work: Work[T]
    ) -> Iterator[T]:
        for source, served in self._layers:
            wanted = served if users is None else np.intersect1d(served, users, assume_unique=True)
            if len(wanted):
                yield from source.each_part(session, measurer, wanted, work)


class BareLists:
    """Lists that are only items in an order, held in memory."""

    def __init__(
        self,
        label: str,
        owners: np.ndarray | None,
        item_ids: np.ndarray,
        run: RunRecord | None = None,
        users: np.ndarray | None = None,
    ) -> None:
        """The rows are in order of user and rank. Without `owners` they are one list for everyone.

        `users` is for when some have an empty list, and so no row.
        """
        self.label = label
        self.run = run
        self.pools: list[PoolRecord] = []
        if owners is None:
            self._offsets = np.array([0, len(item_ids)])
        elif users is None:
            self._offsets = group_offsets(owners)
            users = owners[self._offsets[:-1]]
        else:
            self._offsets = np.append(owners.searchsorted(users), len(owners))
        self._item_ids = item_ids
        self._longest = int(np.diff(self._offsets).max())
        self.k = self._longest if run is None else run.k
        self.users = users

    def each_part[T](
        self, session: Session, measurer: Measurer, users: np.ndarray | None, work: Work[T]
    ) -> Iterator[T]:
        def on_users(branch: Session, some: np.ndarray | None) -> T:
            shares = wanted_shares(branch, measurer, self, some)
            return work(branch, some, Lists(self._rows(measurer, some), measurer.items, shares))

        if users is None:
            return iter([on_users(session, None)])
        return each_group_of_users(session, users, on_users)

    def _rows(self, measurer: Measurer, users: np.ndarray | None) -> np.ndarray:
        places = np.zeros(1, np.int64) if users is None or self.users is None else self.users.searchsorted(users)
        at = self._offsets[places, None] + np.arange(min(measurer.k, self._longest))
        is_filled = at < self._offsets[places + 1, None]
        rows = np.full(at.shape, -1)
        rows[is_filled] = measurer.features.index.rows_of_ids(self._item_ids[at[is_filled]])
        if (rows[is_filled] < 0).any():
            raise DataError(f"{self.label} has items that are newer than the feature set; use a newer one")
        return rows


def each_group_of_users[T](
    session: Session, users: np.ndarray, work: Callable[[Session, np.ndarray], T]
) -> Iterator[T]:
    def task(first: int) -> T:
        with session.branch() as branch:
            return work(branch, users[first : first + USERS_AT_ONCE])

    return ahead(task, range(0, len(users), USERS_AT_ONCE))


def wanted_shares(session: Session, measurer: Measurer, source: ListSource, users: np.ndarray | None) -> np.ndarray:
    """What miscalibration is measured from: the run's own target for genres, or else each user's history."""
    params = source.run.params if source.run else {}
    target = None if "attribute" in params else params.get("target")
    catalogue = measurer.features.catalogue
    if isinstance(target, Mapping):
        weights = {genre: weight for genre, weight in target.items() if genre in catalogue.labels}
        if any(weights.values()):
            return catalogue.shares(weights)
    return measurer.preferences(session, users)
