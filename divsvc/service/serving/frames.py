"""Published lists as data frames."""

from functools import cache

import numpy as np
import pandas as pd

from divsvc.service.serving.items import ITEMS
from divsvc.service.serving.published import NAME_A_FALLBACK, PublishedLists, published_lists
from divsvc.service.serving.snapshot import Snapshot
from divsvc.values.id_index import NOT_FOUND
from divsvc.values.ids import read_integer, read_text


def recommend(snapshot: Snapshot, users: list[object] | None, name: str | None, fallback: str | None) -> pd.DataFrame:
    served = published_lists(snapshot, name)
    spare = None if fallback is None else published_lists(snapshot, fallback)
    if users is None:
        served.require_for_everyone()
        return _frame(snapshot, served, np.zeros(1, np.int64), None)
    found = served.find(snapshot, users)
    if found.min(initial=0) != NOT_FOUND:
        return _frame(snapshot, served, found, users)

    known = np.flatnonzero(found != NOT_FOUND)
    missing = np.flatnonzero(found == NOT_FOUND)
    others = [users[at] for at in missing]
    if spare is None:
        raise served.no_list_error(others, NAME_A_FALLBACK)
    in_spare = spare.find(snapshot, others)
    if in_spare.min() == NOT_FOUND:
        in_neither = [others[at] for at in np.flatnonzero(in_spare == NOT_FOUND)]
        raise served.no_list_error(in_neither, f", nor has {fallback!r}")
    spare_frame = _frame(snapshot, spare, in_spare, others)
    if len(known) == 0:
        return spare_frame
    frame = pd.concat([_frame(snapshot, served, found[known], None), spare_frame])
    asked_at = np.concatenate(
        [known.repeat(served.rows.sizes(found[known])), missing.repeat(spare.rows.sizes(in_spare))]
    )
    return frame.iloc[asked_at.argsort(kind="stable")].reset_index(drop=True)


def _frame(snapshot: Snapshot, lists: PublishedLists, found: np.ndarray, users: list[object] | None) -> pd.DataFrame:
    """The lists with these numbers. One that is meant for everyone is given under the id of each of `users`."""
    rows = lists.rows
    sizes = rows.sizes(found)
    numbers = found.repeat(sizes)
    total = len(numbers)
    rows_above = np.arange(total) - (sizes.cumsum() - sizes).repeat(sizes)
    places = rows.offsets[numbers] + rows_above
    item_ids = rows.item_ids[places]
    items = snapshot.get(ITEMS)
    texts = items.texts(item_ids)

    columns: dict[str, object] = {
        "name": _objects(np.full(total, lists.run.name, object)),
        "version": np.full(total, lists.run.version),
    }
    if lists.is_for_everyone:
        columns |= _asking_users(snapshot, users, sizes)
    else:
        columns |= _owners(snapshot, lists, rows.owners.ids[numbers])
    columns["rank"] = rows_above + 1
    if items.has_text_ids:
        columns |= _build_text_id_columns("item", texts.keys)
    else:
        columns["item_id"] = item_ids
    columns["score"] = rows.scores[places]
    columns["pool_rank"] = rows.pool_ranks[places].astype(np.int64)
    columns["title"] = _objects(texts.titles)
    columns["genres"] = _objects(texts.genres)
    columns["run_id"] = rows.run_ids[numbers].astype(np.int64)
    # The names are set afterwards, as pandas would take a fifth of the call to make their index anew.
    frame = pd.DataFrame(dict(enumerate(columns.values())), index=pd.RangeIndex(total), copy=False)
    frame.columns = _column_index(*columns).view()
    return frame


@cache
def _column_index(*names: str) -> pd.Index:
    return pd.Index(names)


def _owners(snapshot: Snapshot, lists: PublishedLists, owner_ids: np.ndarray) -> dict[str, object]:
    index = lists.text_ids(snapshot)
    if index is None:
        return {"user_id": owner_ids}
    keys = index.own_ids(index.ids.searchsorted(owner_ids))
    return _build_text_id_columns("user", keys) if lists.run.keyed_by is None else {"list_key": _objects(keys)}


def _asking_users(snapshot: Snapshot, users: list[object] | None, sizes: np.ndarray) -> dict[str, object]:
    has_text_users = snapshot.marks.text_users > 0
    asking = [None] if users is None else users
    numbers = [None if has_text_users else read_integer(user) for user in asking]
    if None not in numbers and not has_text_users:
        return {"user_id": np.array(numbers, np.int64).repeat(sizes)}
    keys = np.array([read_text(user) for user in asking], object).repeat(sizes)
    if has_text_users or (users is not None and snapshot.get(ITEMS).has_text_ids):
        return _build_text_id_columns("user", keys)
    columns: dict[str, object] = {"user_id": pd.array(numbers, "Int64").repeat(sizes)}
    if users is not None:
        columns["user_key"] = _objects(keys)
    return columns


def _build_text_id_columns(noun: str, keys: np.ndarray) -> dict[str, object]:
    """The id column and the key column, which are equal. Each has its own array, as the frame copies neither."""
    return {f"{noun}_id": _objects(keys), f"{noun}_key": _objects(keys.copy())}


def _objects(values: np.ndarray) -> pd.Index:
    """A column that keeps its Python objects. Given the bare array, pandas 3 would convert text, and None to NaN."""
    return pd.Index(values, dtype=object, copy=False)
