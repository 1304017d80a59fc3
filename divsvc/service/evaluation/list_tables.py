"""A table of user, item and rank, from production or from another library."""

import numpy as np

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.columns import columns_option
from divsvc.ingest.faults import refuse_repeats
from divsvc.ingest.pairs import Pairs
from divsvc.ingest.reader import TableReader
from divsvc.ingest.scores import ORDER_COLUMNS
from divsvc.service.evaluation.own_users import OwnUsers
from divsvc.service.evaluation.sources import BareLists
from divsvc.storage import given_tables
from divsvc.storage.session import Session


def _ordered_by(table: TableReader) -> str:
    """A reranked list is not in score order, so the rank counts unless the caller named another column alone."""
    named = [name for name in ORDER_COLUMNS if table.mapping.get(name) is not None]
    if "rank" in table and ("rank" in named or not named):
        return "rank"
    return "distance" if "distance" in table else "score"


def source_of_table(session: Session, label: str, pairs: Pairs) -> BareLists:
    """Ranks may start anywhere and have gaps. Equal scores go by item id."""
    table = pairs.table
    if pairs.rows == 0:
        raise DataError(f"{label} has no rows{' of known items' if table.rows else ''}")
    by = _ordered_by(table)
    rows = given_tables.ordered_lists(session, pairs.relation(), "user_id" in table, by)
    if rows["place"].null_count:
        raise DataError(f"{label} has {checks.counted(rows['place'].null_count, 'row')} with no rank; fill those in")
    if by == "rank" and len(set(ORDER_COLUMNS) & set(table.columns)) > 1:
        table.notes.append(f"The lists are in the order of {table.heading('rank')!r}")
    table.merged = pairs.rows - len(rows)
    owners = rows["user_id"].to_numpy()
    places = rows["place"].to_numpy()
    if by == "rank":
        is_tied = (owners[1:] == owners[:-1]) & (places[1:] == places[:-1])
        if is_tied.any():
            raise _tied_ranks(session, label, pairs, int(owners[is_tied.argmax()]), places[is_tied.argmax()])
    if given_tables.count_pairs(session, rows) < len(rows):
        refuse_repeats(session, table, [name for name in ("user_id", "item_id") if name in table], allow_identical=True)
    return BareLists(label, owners if "user_id" in table else None, rows["item_id"].to_numpy())


def _tied_ranks(session: Session, label: str, pairs: Pairs, user_id: int, rank: float) -> DataError:
    if "user_id" not in pairs.table:
        remedy = f"if one of its columns holds the user, name it with {columns_option('user_id')}"
        return DataError(f"{label} has several items at rank {rank:g}; {remedy}")
    name = OwnUsers(session, pairs.new_users).ids(np.array([user_id]))[0]
    return DataError(f"{label} has several items at rank {rank:g} for user {name!r}; give one list for each user")
