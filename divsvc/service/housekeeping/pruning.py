"""Removing old versions, and giving their disk space back."""

from typing import TYPE_CHECKING

from divsvc import checks
from divsvc.errors import NotFoundError, OptionError, StorageError
from divsvc.service.results import Result
from divsvc.storage import pruning
from divsvc.storage.database import Database, SkipWrite
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.pools import POOLS
from divsvc.storage.runs import RUNS, published_names
from divsvc.storage.session import Session
from divsvc.storage.splits import SPLITS
from divsvc.storage.tunings import TUNINGS
from divsvc.storage.versions import VersionedTable

if TYPE_CHECKING:
    import pandas as pd

type _Versions = dict[str, list[pruning.Version]]

LARGEST_VERSION = 2**31 - 1
LABELS_SHOWN = 20
_TABLES: dict[str, VersionedTable] = {
    "run": RUNS,
    "pool": POOLS,
    "features": FEATURE_SETS,
    "split": SPLITS,
    "tuning": TUNINGS,
}


class Pruned(Result):
    """What `prune` removed or, in a dry run, would remove.

    Attributes:
        removed: Labels such as "home:3", under "runs", "tunings", "pools", "feature_sets" and "splits"; and
            under "table_measurements", evaluated tables of lists whose users' values went.
        bytes_freed: How much smaller the file became; 0 in a dry run.
        dry_run: Whether the database was left as it was.
        headline: The counts, in one line.
        notes: The labels by kind, and the reason if the file could not be made smaller.
    """

    def __init__(self, versions: _Versions, dry_run: bool, bytes_freed: int = 0) -> None:
        self.removed = {table: [version.label for version in found] for table, found in versions.items()}
        self.bytes_freed = bytes_freed
        self.dry_run = dry_run
        counts = []
        self.notes: list[str] = []
        for table, labels in self.removed.items():
            if labels:
                noun = table.removesuffix("s").replace("_", " ")
                counts.append(checks.counted(len(labels), noun))
                self.notes.append(f"{table}: {checks.examples(labels, LABELS_SHOWN)}")
        what = ", ".join(counts) or "nothing"
        if dry_run:
            self.headline = f"Would remove {what}"
        else:
            self.headline = f"Removed {what}, and freed {bytes_freed / 2**20:,.1f} MB"

    def sections(self) -> "dict[str, pd.DataFrame]":
        return {}

    def to_pandas(self) -> "pd.DataFrame":
        """List the versions.

        Returns:
            A row for each, with its `kind` and its `label`.
        """
        import pandas as pd

        rows = [(table, label) for table, labels in self.removed.items() for label in labels]
        return pd.DataFrame(rows, columns=["kind", "label"])


def prune(database: Database, keep: int, dry_run: bool) -> Pruned:
    """The removal is one transaction. Rewriting the file changes no row, so its failure is only a note."""
    keep = checks.integer("keep", keep, least=0, limit=LARGEST_VERSION)
    if dry_run not in (True, False):
        raise OptionError(f"dry_run must be True or False, not {dry_run!r}")
    size_before = database.stamp().size

    def prepare(session: Session) -> _Versions | SkipWrite[tuple[_Versions, bool]]:
        versions = session.track(pruning.unneeded, keep)
        if dry_run or not any(versions.values()):
            return SkipWrite((versions, pruning.has_free_space(session)))
        return versions

    versions, can_shrink = database.write_if_unchanged(prepare, _delete_versions)
    return Pruned(versions, dry_run=True) if dry_run else _finish(database, versions, size_before, can_shrink)


def drop(database: Database, name: str, kind: str) -> Pruned:
    table = _TABLES[checks.choice("kind", kind, _TABLES)]
    checks.label("name", name)
    size_before = database.stamp().size

    def find_versions(session: Session) -> _Versions:
        if table.newest(session, name) is None:
            raise NotFoundError(f"there is no {table.noun} named {name!r}{_other_kinds(session, name)}")
        if table is RUNS and name in published_names(session):
            raise OptionError(f"{name!r} is published; unpublish it first")
        versions, needed = pruning.of_name(session, table.table, name)
        if needed:
            raise OptionError(
                f"{checks.examples(needed)} can't go, as what stays refers to it; drop or prune that first"
            )
        return versions

    versions, can_shrink = database.write_if_unchanged(lambda session: session.track(find_versions), _delete_versions)
    return _finish(database, versions, size_before, can_shrink)


def _delete_versions(session: Session, versions: _Versions) -> tuple[_Versions, bool]:
    """Returns them, and that the file can now be made smaller."""
    pruning.delete(session, versions)
    return versions, True


def _other_kinds(session: Session, name: str) -> str:
    """For an error: how to drop what does have this name."""
    return "".join(
        f"; for the {table.noun} of that name, pass kind={kind!r} (--kind {kind})"
        for kind, table in _TABLES.items()
        if table.newest(session, name) is not None
    )


def _finish(database: Database, versions: _Versions, size_before: int, can_shrink: bool) -> Pruned:
    notes = _shrink(database) if can_shrink else []
    pruned = Pruned(versions, dry_run=False, bytes_freed=max(size_before - database.stamp().size, 0))
    pruned.notes += notes
    return pruned


def _shrink(database: Database) -> list[str]:
    """Rewrite the file, or return a note on why it can't be."""
    try:
        database.compact()
    except StorageError as error:
        return [
            f"The file could not be made smaller ({error}). Later writes reuse its free space, "
            "and the next prune tries again; that needs room for a copy of what is kept."
        ]
    return []
