"""What serving reads, and the marks that say when to read it again."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from divsvc.storage import merges
from divsvc.storage.lists import in_list_order
from divsvc.storage.runs import RUNS, RunRecord
from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa

# When something last changed, or None if it never did. A time also tells a restored backup from what it replaced.
type Mark = datetime | None

RULE_TABLES = ("item_attributes", "attribute_types", "column_formats")  # what rules read, beside `items`


@dataclass(frozen=True)
class Marks:
    """What is published, and what else to compare to learn which of the things that serving holds have changed."""

    published: dict[str, RunRecord]
    run_names: list[str]  # unpublished ones too
    runs: tuple[int, Mark]  # how many versions, and when the last was made
    feature_sets: list[datetime]
    data: Mark
    items: Mark  # with their attributes
    ratings: Mark
    erasure: Mark
    text_users: int  # how many; only an erasure removes any
    list_keys: int
    origin: Mark  # the first load, which tells one database from another


def marks(session: Session) -> Marks:
    published = RUNS.where(session, "run_id IN (SELECT run_id FROM published_runs)")
    (fields,) = session.records(
        """
        SELECT
            (SELECT coalesce(list(DISTINCT name), []) FROM runs) AS run_names,
            (SELECT (count(*), max(created_at)) FROM runs WHERE remnant IS NOT true) AS runs,
            (SELECT list(created_at ORDER BY feature_set_id) FROM feature_sets) AS feature_sets,
            arg_max(created_at, data_version) AS data,
            arg_max(created_at, data_version) FILTER (list_has_any(changed, ['items', 'item_attributes'])) AS items,
            arg_max(created_at, data_version) FILTER (list_contains(changed, 'ratings')) AS ratings,
            arg_max(created_at, data_version) FILTER (source = 'forget_users') AS erasure,
            (SELECT count(*) FROM users) AS text_users,
            (SELECT count(*) FROM list_keys) AS list_keys,
            arg_min(created_at, data_version) AS origin
        FROM data_versions
        """
    )
    return Marks({run.name: run for run in published}, **fields)


def extends(session: Session, new: RunRecord, old: RunRecord) -> bool:
    """Whether the new version is the old one with some lists merged in."""
    is_descendant = new.lineage_id == old.lineage_id if old.is_merged else new.base_run_id == old.id
    if not (new.is_merged and new.id > old.id and is_descendant):
        return False
    return bool(RUNS.where(session, "run_id = ? AND created_at = ?", [old.id, old.created_at]))


def list_makers(session: Session, run: RunRecord, since: RunRecord | None) -> "pa.Table":
    """user_id (0 for everyone) and run_id of each list, in order. With `since`, only of those merged in after it."""
    lists = run.rows("run_lists") if since is None else merges.lists_since(run, since)
    return session.arrow(f"SELECT coalesce(user_id, 0) AS user_id, run_id FROM {lists} ORDER BY user_id")


def list_rows(session: Session, run: RunRecord, since: RunRecord | None) -> "pa.Table":
    """user_id, rank, item_id, score and pool_rank of those lists, in order of user and rank."""
    rows = run.rows("results") if since is None else merges.results_since(run, since)
    query = f"SELECT coalesce(user_id, 0) AS user_id, rank, item_id, score, pool_rank FROM {rows}"
    return in_list_order(session.arrow(query), "rank")


def rule_tables(session: Session) -> "dict[str, pa.Table]":
    return {table: session.arrow(f"FROM {table}") for table in RULE_TABLES}


def rating_counts(session: Session) -> "pa.Table":
    """user_id, with how many ratings the user has (`rated`) and how many of those have a time (`timed`), in order."""
    query = "SELECT user_id, count(*) AS rated, count(rated_at) AS timed FROM ratings GROUP BY user_id ORDER BY user_id"
    return session.arrow(query)


def rated_items(session: Session) -> "pa.ChunkedArray":
    """By user, oldest first. Those without a time come first, and at one time the lower item counts as newer."""
    return session.arrow("SELECT item_id FROM ratings ORDER BY user_id, rated_at NULLS FIRST, item_id DESC")["item_id"]
