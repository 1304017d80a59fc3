"""What a door gives an allocation: its users' pools, in parts that can be passed over several times."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from divsvc.exposure.making import ListMaker
from divsvc.exposure.relevance import Scaled
from divsvc.methods.batch import NO_SKIPS, Batch
from divsvc.methods.picker import NameOfCandidate, NameOfList, Picks


@dataclass(frozen=True)
class KeyedPools:
    """Prepared pools, each with its user's key from `keys`."""

    batch: Batch
    keys: np.ndarray

    def take(self, lists: np.ndarray) -> "KeyedPools":
        return KeyedPools(self.batch.take(lists), self.keys[lists])

    @classmethod
    def join(cls, parts: Sequence["KeyedPools"]) -> "KeyedPools":
        batches = [part.batch for part in parts if part.batch.lists] or [parts[0].batch]
        sizes = np.concatenate([np.diff(batch.offsets) for batch in batches])
        skips = [batch.skip if len(batch.skip) else np.zeros(len(batch.rows), bool) for batch in batches]
        shown_starts = np.cumsum([0, *(len(batch.shown) for batch in batches[:-1])])
        shown_spans = [batch.shown_spans + start for batch, start in zip(batches, shown_starts, strict=True)]
        joined = Batch(
            offsets=np.concatenate([[0], sizes.cumsum()]),
            scores=np.concatenate([batch.scores for batch in batches]),
            rows=np.concatenate([batch.rows for batch in batches]),
            skip=np.concatenate(skips) if any(len(batch.skip) for batch in batches) else NO_SKIPS,
            shares=_joined_tables([batch.shares for batch in batches], batches),
            recent=_joined_tables([batch.recent for batch in batches], batches),
            shown_spans=_joined_tables(shown_spans, batches),
            shown=np.concatenate([batch.shown for batch in batches]),
            inserted=batches[0].inserted,
        )
        return cls(joined, np.concatenate([part.keys for part in parts]))


def _joined_tables(tables: list[np.ndarray], batches: list[Batch]) -> np.ndarray:
    """From tables that have a row for each pool, or one for all."""
    by_pool = [
        np.broadcast_to(table, (batch.lists, table.shape[1])) for table, batch in zip(tables, batches, strict=True)
    ]
    return np.ascontiguousarray(np.concatenate(by_pool))


class Part:
    """Some users' pools with the means to make their lists. It remembers the last ones that it made."""

    def __init__(
        self, maker: ListMaker, pools: KeyedPools, who: NameOfList, name: NameOfCandidate | None = None
    ) -> None:
        self.maker = maker
        self.pools = pools
        self.batch = pools.batch
        self.who = who
        self.name = name
        self._scaled: Scaled | None = None
        self._last: tuple[np.ndarray, Picks] | None = None

    def scale(self) -> Scaled:
        if self._scaled is None:
            self._scaled = self.maker.scale_to_keep(self.batch)
        return self._scaled or self.maker.scale(self.batch)

    def pick(self, adjustment: np.ndarray) -> Picks:
        if self._last is None or self._last[0] is not adjustment:
            self._last = (adjustment, self.maker.pick(self.batch, adjustment, self._scaled))
        return self._last[1]


class Source(Protocol):
    """All the users of a run."""

    @property
    def lists(self) -> int: ...

    def sweep[T](self, work: Callable[[Part], T]) -> Iterable[T]:
        """`work`'s result for each part, in any order. Both can be pickled, so it may run on other machines."""


@dataclass(frozen=True)
class LocalParts:
    """A source whose parts are in this process."""

    lists: int
    parts: Callable[[], Iterable[Part]]

    def sweep[T](self, work: Callable[[Part], T]) -> Iterable[T]:
        return map(work, self.parts())
