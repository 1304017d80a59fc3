"""Making a table in a team's own database hold a run's lists, by sending only those that differ."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.external.list_table import ListTable, TableName
from divsvc.external.server import Server
from divsvc.service.runs.export import Exported
from divsvc.storage import runs
from divsvc.storage.database import Database
from divsvc.storage.table_exports import ExportedLists


def export(database: Database, run: object, url: str, version: int | None, table: object) -> Exported:
    server = Server(url)
    name = TableName.parse(table)
    with server.transaction() as connection:
        target = ListTable(connection, name)
        # The run is read only now, so that an export that had to wait can't bring back older lists.
        with database.read() as session:
            record = runs.find(session, run, version)
            source = ExportedLists(session, record)
            sent, removed = _create(target, source) if target.is_new else _update(target, source)
    headline = (
        f"Exported {record.label} to {name} at {server.label}: "
        f"sent {sent:,} of {checks.counted(len(source.lists), 'list')}, and removed {removed:,}"
    )
    return Exported(headline, str(name), len(source.lists), _count_rows(source.lists), sent, removed)


def _create(target: ListTable, source: ExportedLists) -> tuple[int, int]:
    """Returns how many lists were sent, and how many removed."""
    target.create(source.columns)
    target.append(source.columns, source.rows(source.lists))
    target.add_index(source.owner.name)
    return len(source.lists), 0


def _update(target: ListTable, source: ExportedLists) -> tuple[int, int]:
    """Returns how many lists were sent, and how many removed."""
    target.require_columns(source.columns)
    checksums = target.fetch_checksums(source.owner)
    if not source.has_matching_checksum(checksums):  # as after a whole new run: no row can stay, so none is verified
        target.delete_all()
        target.append(source.columns, source.rows(source.lists))
        return len(source.lists), source.count_removed(checksums)
    with ThreadPoolExecutor(1) as executor:
        pending_digests = executor.submit(target.compute_digests, source.owner)
        expected_digests = source.compute_digests()
        stored_digests = pending_digests.result()
    difference = source.compare_digests(expected_digests, stored_digests)
    target.delete_lists(source.owner.name, difference.stale_owners)
    if len(difference.unsent):
        target.append(source.columns, source.rows(difference.unsent))
    return len(difference.unsent), source.count_removed(stored_digests)


def _count_rows(lists: pa.Table) -> int:
    return pc.sum(lists["size"], min_count=0).as_py()
