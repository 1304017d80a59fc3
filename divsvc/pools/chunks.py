"""A stored pool, read some users at a time so that memory doesn't grow with it."""

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from divsvc import checks
from divsvc.errors import DataError, NotFoundError, OptionError
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk, group_offsets
from divsvc.pools.builder import CHUNK_ROWS
from divsvc.progress import progress
from divsvc.storage import pools
from divsvc.storage.list_keys import owner_index
from divsvc.storage.lists import in_list_order
from divsvc.storage.pools import PoolRecord
from divsvc.storage.session import Session
from divsvc.threads import ahead
from divsvc.values.id_index import IdIndex
from divsvc.values.ids import LARGEST_INTEGER, as_list, read_text

REUSED_BYTES = 31 * 2**20
FEW_USERS = 5_000  # up to here they are looked up, and the chunks around them are not read

Part = tuple[int, int] | np.ndarray | None  # a first and a last user, just some users, or the list for everyone


def chosen_users(session: Session, pool: PoolRecord, users: object) -> np.ndarray | None:
    """The stored ids of `users`, sorted, each of whom must be in the pool."""
    if users is None:
        return None
    if not pool.is_personal:
        raise OptionError(f"the pool {pool.name!r} is one list for everyone, so it has no users to choose")
    if hasattr(users, "columns"):
        raise OptionError("users takes a list or a column of ids, not a table")
    given = as_list(users)
    if not given:
        raise OptionError("users is empty")
    if session.forgotten_users and pool.keyed_by is None:
        given = [user for user in given if read_text(user) not in session.forgotten_users] or given
    wanted, is_in_pool = owner_index(session, pool.keyed_by).stored_ids(given)
    if len(wanted):
        present = pools.user_ids(session, pool, (int(wanted.min()), int(wanted.max())))
        is_in_pool[is_in_pool] = np.isin(wanted, present)
    missing = [given[place] for place in np.flatnonzero(~is_in_pool)]
    if missing:
        count = checks.counted(len(missing), "user")
        raise NotFoundError(f"the pool {pool.name!r} has no candidates for {count}: {checks.examples(missing)}")
    return np.unique(wanted)


def each_chunk[T](
    session: Session,
    pool: PoolRecord,
    items: IdIndex,
    work: Callable[[Session, Chunk], T],
    users: np.ndarray | None = None,
    what: str = "Reading",
) -> Iterator[T]:
    """`work`'s result for each chunk, in order of user. It is given a session of its own, as it runs in a thread."""
    parts = _parts(pool, users)
    if len(parts) == 1:
        yield work(session, _read(session, pool, items, parts[0]))
        return
    session.run("SET memory_limit = '600MB'")  # or DuckDB would keep every block that it has read
    np.empty(REUSED_BYTES, np.uint8)  # glibc then reuses freed blocks up to this size, which spares most page faults

    def task(part: Part) -> T:
        with session.branch() as branch:
            return work(branch, _read(branch, pool, items, part))

    with progress(what, len(parts)) as update, closing(ahead(task, parts)) as results:
        for result in results:
            yield result
            update(advance=1)


def one_list(session: Session, pool: PoolRecord, items: IdIndex, user_id: int | None) -> Chunk:
    """One user's candidates, or for None those of a pool that is meant for everyone."""
    return _read(session, pool, items, None if user_id is None else (user_id, user_id))


def _parts(pool: PoolRecord, users: np.ndarray | None) -> list[Part]:
    if not pool.is_personal:
        return [None]
    later_starts = pool.chunk_starts[1:]
    if users is not None and len(users) <= FEW_USERS and len(users) * pool.candidates <= CHUNK_ROWS * pool.lists:
        return [users]
    if users is not None:
        return [part for part in np.split(users, users.searchsorted(later_starts)) if len(part)]
    last_users = [*(start - 1 for start in later_starts), LARGEST_INTEGER]
    return list(zip(pool.chunk_starts, last_users, strict=True))


def _read(session: Session, pool: PoolRecord, items: IdIndex, part: Part) -> Chunk:
    span = None if part is None else (int(part[0]), int(part[-1]))
    is_few = isinstance(part, np.ndarray) and len(part) <= FEW_USERS
    rows = pools.candidates_of(session, pool, np.asarray(part)) if is_few else pools.candidates(session, pool, span)
    table = in_list_order(rows.combine_chunks(), "pool_rank")
    if len(table) == 0:
        raise DataError(f"the pool {pool.name!r} has no candidates left, as its users were forgotten")
    users = None
    offsets = np.array([0, len(table)])
    if span is not None:
        owners = table["user_id"].to_numpy()
        offsets = group_offsets(owners)
        users = owners[offsets[:-1]]
    batch = Batch(offsets, table["score"].to_numpy(), items.rows_of_ids(table["item_id"].to_numpy()))
    if isinstance(part, np.ndarray) and users is not None:
        batch = batch.take(users.searchsorted(part))
        users = part
    if batch.rows.min() < 0:
        raise DataError(f"the pool {pool.name!r} has items that are newer than the feature set; use a newer one")
    return Chunk(users, batch)
