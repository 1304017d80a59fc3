"""A live request's `prices`: those of a stored run, held in the snapshot."""

from dataclasses import dataclass, field

import numpy as np

from divsvc.service.lookup import find_priced_run, prices_by_row
from divsvc.service.serving.live_lookup import LookupPart
from divsvc.service.serving.snapshot import Loader, Part, Snapshot
from divsvc.storage.served import Marks


@dataclass(frozen=True)
class _AdjustmentPart(Part[np.ndarray]):
    features: LookupPart
    key: str
    reference: object = field(compare=False)

    most_held = 8

    def version(self, marks: Marks) -> object:
        return marks.runs, marks.published, marks.feature_sets

    def read(self, loader: Loader, old: np.ndarray | None) -> np.ndarray:
        run_id = find_priced_run(loader.session, self.reference)
        return -prices_by_row(loader.session, run_id, loader.get(self.features).items)


def price_adjustment(snapshot: Snapshot, features: LookupPart, reference: object) -> np.ndarray:
    """By the feature set's rows: what the run's prices add to relevance."""
    record = getattr(reference, "record", reference)
    return snapshot.get(_AdjustmentPart(features, repr(record), record))
