"""Users' own ids, before all of them are stored."""

import numpy as np
import pyarrow as pa

from divsvc.storage import list_keys, users
from divsvc.storage.session import Session
from divsvc.values.id_index import AnyInteger, IdIndex, StoredIds


class OwnUsers:
    """The team's own ids for stored ones, those of a table that is not stored yet included."""

    def __init__(self, session: Session, newcomers: pa.Table | None, is_keyed: bool = False) -> None:
        stored = list_keys.key_index(session) if is_keyed else users.text_user_index(session)
        self.text_column = "list_key" if is_keyed else "user_key"
        ids = stored.ids
        keys = pa.array([], pa.string()) if stored.keys is None else stored.keys.cast(pa.string())
        if newcomers:
            ids = np.concatenate([ids, newcomers["user_id"].to_numpy()])
            keys = pa.concat_arrays([keys, *newcomers["user_key"].chunks])
        self.are_text = len(ids) > 0
        self._text_ids = IdIndex(stored.noun, ids, keys)

    def ids(self, user_ids: np.ndarray) -> list[int | str]:
        if not self.are_text:
            return user_ids.tolist()
        return self._text_ids.own_ids(self._text_ids.rows_of_ids(user_ids)).tolist()

    def stored_ids(self, own_ids: pa.ChunkedArray) -> StoredIds:
        index = self._text_ids if self.are_text else AnyInteger()
        return index.stored_ids(own_ids)
