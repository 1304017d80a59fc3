"""The users that a tuning measures, and their pools in a few large chunks."""

from collections.abc import Iterable, Iterator

import numpy as np

from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk, UserItems
from divsvc.pools.stored_ratings import StoredRatings
from divsvc.storage import samples
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex

# A sample leaves few users in each stored chunk, and every setting pays a fixed cost for each chunk.
MERGED_CANDIDATES = 1_000_000


def draw(users: np.ndarray, count: int) -> np.ndarray:
    """A sorted sample, the same each time."""
    return np.sort(np.random.default_rng(0).choice(users, count, replace=False))


def only(chunks: Iterable[Chunk], users: np.ndarray) -> Iterator[Chunk]:
    """Just these users' pools."""
    for chunk in chunks:
        assert chunk.users is not None, "a list for everyone has no users to choose"
        kept = np.flatnonzero(np.isin(chunk.users, users))
        if len(kept):
            yield Chunk(chunk.users[kept], chunk.batch.take(kept))


def merged(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same pools, with small chunks joined."""
    waiting: list[Chunk] = []
    for chunk in chunks:
        waiting.append(chunk)
        if sum(len(one.batch.rows) for one in waiting) >= MERGED_CANDIDATES:
            yield _joined(waiting)
            waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    sizes = np.concatenate([np.diff(chunk.batch.offsets) for chunk in chunks])
    batch = Batch(
        offsets=np.concatenate([[0], sizes.cumsum()]),
        scores=np.concatenate([chunk.batch.scores for chunk in chunks]),
        rows=np.concatenate([chunk.batch.rows for chunk in chunks]),
    )
    return Chunk(np.concatenate([chunk.users for chunk in chunks if chunk.users is not None]), batch)


class SampledRatings(StoredRatings):
    """The ratings of one chunk's users, without those of the many users whose ids lie between theirs."""

    def __init__(self, session: Session, split_id: int | None, items: IdIndex, users: np.ndarray) -> None:
        super().__init__(session, split_id, items)
        owners, item_ids = samples.rated_pairs(session, split_id, users)
        self.pairs = UserItems(owners, items.rows_of_ids(item_ids))

    def rated(self, first: int, last: int) -> UserItems:
        return self.pairs
