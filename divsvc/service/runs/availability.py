"""Taking items out of everything that is served, and letting them back in."""

from typing import get_args

import numpy as np

from divsvc import checks
from divsvc.arguments import OnUnknown
from divsvc.errors import OptionError
from divsvc.features.loaded import FeatureCache
from divsvc.service.results import Result
from divsvc.service.runs.refilling import Refilled, refill_published
from divsvc.storage import availability, data_versions, items
from divsvc.storage.database import Database
from divsvc.storage.session import Session
from divsvc.values.id_index import NOT_FOUND
from divsvc.values.ids import as_ids


class Availability(Result):
    """What `set_available` changed.

    Attributes:
        changed: How many items were not so already.
        dropped: How many unknown items were passed over.
        refilled: By name, how many published lists were made again.
    """

    def __init__(self, available: bool, changed: int, dropped: int, refilled: Refilled) -> None:
        self.changed = changed
        self.dropped = dropped
        self.refilled = refilled.lists
        self.headline = f"Made {checks.counted(changed, 'item')} {'available' if available else 'unavailable'}"
        self.notes = [f"Dropped {checks.counted(dropped, 'unknown item')}."] if dropped else []
        self.notes += refilled.notes


def set_available(
    database: Database, cache: FeatureCache, item_ids: object, available: object, on_unknown: OnUnknown
) -> Availability:
    if not isinstance(available, bool | np.bool_):
        raise OptionError(f"available must be True or False, not {available!r}")
    drops_unknown = checks.choice("on_unknown", on_unknown, get_args(OnUnknown)) == "drop"
    given = as_ids("item_ids", item_ids)

    def find_item_ids(session: Session) -> np.ndarray:
        index = items.item_index(session)
        rows = index.search(given) if drops_unknown else index.require(given)
        return index.ids[rows[rows != NOT_FOUND]]

    def commit(session: Session, known_ids: np.ndarray) -> Availability:
        changed = availability.set_available(session, known_ids, bool(available))
        if changed:
            data_versions.add(session, "set_available", ["unavailable_items"])
        refilled = Refilled({}, []) if available else refill_published(session, cache, spares_gutted=not changed)
        return Availability(bool(available), changed, len(given) - len(known_ids), refilled)

    return database.write_if_unchanged(find_item_ids, commit)
