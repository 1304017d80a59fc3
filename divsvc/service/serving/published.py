"""The lists that each name serves, and finding a user's among them."""

from dataclasses import dataclass

import numpy as np

from divsvc import checks
from divsvc.errors import NotFoundError, OptionError
from divsvc.service.serving.items import ITEMS
from divsvc.service.serving.list_rows import ListRows
from divsvc.service.serving.snapshot import Loader, Part, Snapshot
from divsvc.service.serving.users import LIST_KEYS, TEXT_USERS
from divsvc.storage import runs, served
from divsvc.storage.runs import RunRecord
from divsvc.storage.served import Marks
from divsvc.values.id_index import NOT_FOUND, IdIndex
from divsvc.values.ids import read_text

NAME_A_FALLBACK = ". Name a `fallback` list for such users"


@dataclass(frozen=True)
class PublishedLists:
    run: RunRecord
    rows: ListRows
    is_for_everyone: bool

    @property
    def noun(self) -> str:
        return self.run.keyed_by or "user"

    def text_ids(self, snapshot: Snapshot) -> IdIndex | None:
        """The index of the keys or users that such lists are for, unless those are integers."""
        if self.run.keyed_by is not None:
            return snapshot.get(LIST_KEYS)
        return snapshot.get(TEXT_USERS) if snapshot.marks.text_users else None

    def find(self, snapshot: Snapshot, given: list[object]) -> np.ndarray:
        """The number of each user's list, or NOT_FOUND."""
        if self.is_for_everyone:
            for user in given:
                if read_text(user) is None:
                    raise NotFoundError(f"{user!r} is not a user's id")
            return np.zeros(len(given), np.int64)
        index = self.text_ids(snapshot)
        if index is None:
            return self.rows.owners.search(given)
        places = index.search(given)
        return np.where(places == NOT_FOUND, NOT_FOUND, self.rows.owners.rows_of_ids(index.ids[places]))

    def require_for_everyone(self) -> None:
        if not self.is_for_everyone:
            raise OptionError(f"{self.run.name!r} has a list for each {self.noun}; name one")

    def no_list_error(self, unknown: list[object], advice: str) -> NotFoundError:
        count = checks.counted(len(unknown), "user" if self.run.keyed_by is None else "key")
        return NotFoundError(f"{self.run.name!r} has no list for {count}: {checks.examples(unknown)}{advice}")


@dataclass(frozen=True)
class ListsPart(Part[PublishedLists]):
    name: str

    def version(self, marks: Marks) -> object:
        return marks.published.get(self.name), marks.erasure

    def read(self, loader: Loader, old: PublishedLists | None) -> PublishedLists:
        run = _published_run(loader.marks, self.name)
        loader.get(ITEMS)
        loader.get(TEXT_USERS if run.keyed_by is None else LIST_KEYS)
        return read_lists(loader, run, old)


def read_lists(loader: Loader, run: RunRecord, old: PublishedLists | None) -> PublishedLists:
    """Of a version that extends the old one by merges, only the merged lists are read."""
    session = loader.session
    if loader.marks.erasure != loader.previous.marks.erasure:
        old = None
    if old is not None and old.run == run:
        return old
    if old is not None and served.extends(session, run, old.run):
        rows = old.rows.patched(ListRows.read(session, run, since=old.run))
    else:
        rows = ListRows.read(session, run)
    return PublishedLists(run, rows, is_for_everyone=not runs.is_personal(session, run))


def published_lists(snapshot: Snapshot, name: object) -> PublishedLists:
    """The name may be None if only one is published."""
    names = snapshot.marks.published
    if name is None:
        if len(names) != 1:
            raise OptionError(f"name the list; {checks.suggestion('', sorted(names))}")
        (name,) = names
    run = _published_run(snapshot.marks, checks.label("name", name))
    return snapshot.get(ListsPart(run.name))


def _published_run(marks: Marks, name: str) -> RunRecord:
    if name not in marks.published:
        raise NotFoundError(f"no list named {name!r} is published; {checks.suggestion(name, sorted(marks.published))}")
    return marks.published[name]
