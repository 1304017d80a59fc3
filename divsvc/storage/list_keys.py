"""The keys of lists that are for an item, a query or anything else but a user.

Pools and runs hold a key's number where they would hold a user's. The numbers come from the very bottom of the
integers, so that a key has no ratings and is never taken for a user.
"""

from typing import TYPE_CHECKING

from divsvc.storage import users
from divsvc.storage.session import Session
from divsvc.values.ids import read_text

if TYPE_CHECKING:
    import pyarrow as pa

    from divsvc.values.id_index import IdIndex, UserIndex

FIRST_KEY_ID = -(2**63) + 2**32


def key_index(session: Session, new_keys: "pa.Array | None" = None) -> "IdIndex":
    """Every stored key, and after them those of `new_keys` that aren't stored yet, in sorted order."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    from divsvc.values.id_index import IdIndex

    keys = session.arrow("SELECT list_key FROM list_keys ORDER BY key_id")["list_key"].combine_chunks()
    if new_keys is not None:
        distinct = pc.unique(new_keys)
        unstored = distinct.filter(pc.invert(pc.is_in(distinct, keys)))
        if len(unstored):
            session.track(_count_keys)
        keys = pa.concat_arrays([keys, unstored.sort()])
    return IdIndex("key", FIRST_KEY_ID + np.arange(len(keys)), keys)


def store_keys(session: Session, index: "IdIndex") -> None:
    """Add the new keys of an index from `key_index`."""
    import pyarrow as pa

    stored_count = _count_keys(session)
    if index.keys is not None and len(index) > stored_count:
        new_keys = {"key_id": index.ids[stored_count:], "list_key": index.keys[stored_count:]}
        session.insert("list_keys", pa.table(new_keys))


def _count_keys(session: Session) -> int:
    """Keys are never deleted, so this also determines the next key's id."""
    return session.value("SELECT count(*) FROM list_keys")


def owner_index(session: Session, keyed_by: str | None) -> "UserIndex":
    """For finding many of the users or the keys that some lists are for."""
    return users.user_index(session) if keyed_by is None else key_index(session)


def find_owner(session: Session, keyed_by: str | None, given: object) -> int | None:
    """The stored id of one such user or key, or None if the database can't have it."""
    if keyed_by is None:
        return users.find_user(session, given)
    return session.value("SELECT key_id FROM list_keys WHERE list_key = ?", [read_text(given)])
