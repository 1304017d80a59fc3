"""A live request's `shown`, where it names stored lists."""

import os
from dataclasses import dataclass, field

import numpy as np

from divsvc.errors import OptionError
from divsvc.methods.request import is_run
from divsvc.reranking.shown import Shown
from divsvc.service.serving.published import ListsPart, PublishedLists, read_lists
from divsvc.service.serving.snapshot import Loader, Part, Snapshot
from divsvc.storage import runs
from divsvc.storage.served import Marks
from divsvc.values.id_index import NOT_FOUND, IdIndex


@dataclass(frozen=True)
class _VersionPart(Part[PublishedLists]):
    """Lists that a call names in another way than by a published name."""

    key: str
    reference: object = field(compare=False)

    most_held = 4

    def version(self, marks: Marks) -> object:
        return marks.runs, marks.published, marks.erasure

    def read(self, loader: Loader, old: PublishedLists | None) -> PublishedLists:
        return read_lists(loader, runs.find(loader.session, self.reference), old)


def stored_shown(snapshot: Snapshot, given: object, items: IdIndex, user_ids: np.ndarray | None) -> Shown | None:
    """None unless `given` is a run or a list's name. Other text may be one item's id, or a path."""
    part = _part_for(snapshot.marks, given, items)
    if part is None:
        return None
    lists = snapshot.get(part)
    if lists.is_for_everyone:
        number = 0
    elif lists.run.keyed_by is not None:
        raise OptionError(
            f"{lists.run.label} has a list for each {lists.noun}, so it says nothing of what was shown for a user; "
            "give shown a list of the same kind, or items"
        )
    elif user_ids is None:
        raise OptionError(f"{lists.run.label} has a list for each user; name the user, or give shown the items")
    else:
        number = lists.rows.owners.rows_of_ids(user_ids).item()
    if number == NOT_FOUND:
        return Shown()
    return Shown.of_rows(items.rows_of_ids(lists.rows.item_ids[lists.rows.span(number)]))


def _part_for(marks: Marks, given: object, items: IdIndex) -> Part[PublishedLists] | None:
    if is_run(given):
        record = getattr(given, "record", given)
        return _VersionPart(repr(record), record)
    if not isinstance(given, str):
        return None
    if given in marks.published:
        return ListsPart(given)
    names_a_run = given in marks.run_names or given.rpartition(":")[0] in marks.run_names
    if not names_a_run and (items.search([given])[0] != NOT_FOUND or os.path.exists(given)):  # noqa: PTH110 - Path fails on long text
        return None
    return _VersionPart(given, given)
