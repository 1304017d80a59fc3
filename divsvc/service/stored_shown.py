"""`shown` where there is a database: from a stored list, and as a run records it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc.errors import NotFoundError, OptionError
from divsvc.methods.chunk import UserItems, group_offsets
from divsvc.methods.request import is_run
from divsvc.reranking.shown import Shown
from divsvc.storage import runs
from divsvc.storage import shown as stored
from divsvc.storage.lists import Span
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session
from divsvc.storage.streams import Spool
from divsvc.values.id_index import NOT_FOUND, IdIndex


class ShownList(NamedTuple):
    version: RunRecord
    shown: Shown


def span_of(users: np.ndarray | None) -> Span:
    return None if users is None or len(users) == 0 else (int(users.min()), int(users.max()))


def read_shown_list(
    session: Session, given: object, items: IdIndex, keyed_by: str | None, span: Span = None
) -> ShownList | None:
    """None unless `given` is a run or a list's name. Other text may be a path, or one item's id."""
    if not isinstance(given, str) and not is_run(given):
        return None
    try:
        version = runs.find(session, given)
    except NotFoundError:
        if isinstance(given, str) and (Path(given).exists() or items.search([given])[0] != NOT_FOUND):
            return None
        raise
    if version.keyed_by != keyed_by and runs.is_personal(session, version):
        raise OptionError(
            f"{version.label} has a list for each {version.keyed_by or 'user'}, so it says nothing of what was shown "
            f"for a {keyed_by or 'user'}; give shown a list of the same kind, or items"
        )
    return ShownList(version, _of_rows(stored.listed(session, version, span), items))


def is_in_rows(params: Mapping[str, object]) -> bool:
    """Whether a run with these settings has its shown items in `run_shown`. Plain items are in the settings."""
    return isinstance(params.get("shown"), Mapping)


def recorded_shown(session: Session, run: RunRecord, items: IdIndex, users: np.ndarray | None) -> Shown | None:
    return _of_rows(stored.recorded(session, run, span_of(users)), items) if is_in_rows(run.params) else None


def record(shown: Shown, lists: Spool, items: IdIndex, spool: Spool) -> None:
    """Add the rows of `run_shown` for the users who have one of these lists."""
    if shown.personal is None:
        count = len(shown.for_everyone)
        spool.add(pa.nulls(count), np.arange(1, count + 1, dtype=np.int32), items.ids[shown.for_everyone])
        return
    for batch in lists:
        owners = batch["user_id"].to_numpy()
        users, rows = shown.personal.between(*(span_of(owners) or (0, -1)))
        has_list = np.isin(users, owners)
        offsets = group_offsets(users[has_list])
        ranks = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets)) + 1
        spool.add(users[has_list], ranks.astype(np.int32), items.ids[rows[has_list]])


def _of_rows(table: pa.Table, items: IdIndex) -> Shown:
    """From stored rows, by user and rank. An item that the feature set lacks is in no pool, and like nothing."""
    rows = items.rows_of_ids(table["item_id"].to_numpy())
    if table["user_id"].null_count == len(table):
        return Shown.of_rows(rows)
    is_known = rows != NOT_FOUND
    return Shown(personal=UserItems(table["user_id"].to_numpy()[is_known], rows[is_known]))
