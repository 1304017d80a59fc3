"""What `evaluate` found about each set of lists, and the rows in which that is stored."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field

import numpy as np
import pyarrow as pa

from divsvc.metrics.changes import Change
from divsvc.metrics.registry import LIST_METRICS, METRICS
from divsvc.service.evaluation.measured import Mean, Measured, shared_users
from divsvc.service.evaluation.measuring import Measurer
from divsvc.service.evaluation.segments import Segments
from divsvc.service.evaluation.sources import ListSource
from divsvc.storage import measurements
from divsvc.storage.measurements import Measurement
from divsvc.storage.session import Session


@dataclass
class Figures:
    """The mappings are by segment, with None for all users, and then by metric."""

    source: ListSource
    measured: Measured
    for_segments: Measured  # the same, unless segments also score the users with no held-out item
    is_partial: bool  # whether some of the source's users or ranks were left out
    lists: dict[str | None, int] = field(default_factory=dict)
    means: dict[str | None, dict[str, Mean]] = field(default_factory=dict)
    changes: dict[str | None, dict[str, Change]] = field(default_factory=dict)
    measurement_id: int = 0  # once it is stored

    @property
    def run_id(self) -> int | None:
        return self.source.run.id if self.source.run else None

    def add_means(self, segments: Segments | None, measurer: Measurer) -> None:
        for segment, part in self._split_by_segment(segments):
            if len(part.rows):
                self.lists[segment] = len(part.rows)
                self.means[segment] = part.means(measurer)

    def add_changes(self, baseline: "Figures", segments: Segments | None, measurer: Measurer) -> list[str]:
        """Returns a note if the two don't have the same users."""
        ours = self.measured
        theirs = baseline.measured
        our_segments = self._split_by_segment(segments)
        their_segments = baseline._split_by_segment(segments)
        paired = True
        notes = []
        if ours.users is not None and theirs.users is not None and not np.array_equal(ours.users, theirs.users):
            names = f"{self.source.label} and {baseline.source.label}"
            paired = shared_users([ours.users, theirs.users]) is not None
            shared = np.intersect1d(ours.users, theirs.users)
            our_segments = ((name, part.among(shared, invert=not paired)) for name, part in our_segments)
            their_segments = ((name, part.among(shared, invert=not paired)) for name, part in their_segments)
            if paired:
                notes.append(f"The changes between {names} are for the {len(shared):,} users who are in both.")
            else:
                left_out = f" They leave out the {len(shared):,} who are in both." if len(shared) else ""
                notes.append(f"{names} serve different users, so their changes have unpaired intervals.{left_out}")
        for (segment, part), (_, before) in zip(our_segments, their_segments, strict=True):
            self.changes[segment] = part.changes_from(before, paired, measurer)
        return notes

    def store(self, session: Session, measurement: Measurement, by: str | None, has_default_settings: bool) -> None:
        measured = self.measured
        owners = pa.nulls(1, pa.int64()) if measured.users is None else measured.users
        totals = {name: _column([self.means[None][name].value]) for name in METRICS}
        flags = {"is_partial": [self.is_partial], "has_default_settings": [has_default_settings]}
        lists = {name: _column(measured.values[name]) for name in LIST_METRICS}
        self.measurement_id = measurements.add(
            session,
            measurement,
            totals=pa.table({"lists": [len(measured.rows)], **totals, **flags}),
            lists=pa.table({"user_id": owners, **lists}),
        )
        for name, values in measured.values.items():
            if name not in LIST_METRICS:
                rows = pa.table({"user_id": owners, "value": _column(values)})
                measurements.add_own_values(session, self.measurement_id, self.run_id, name, rows)
        means = {
            segment: {name: mean._asdict() for name, mean in by_metric.items() if not np.isnan(mean.value)}
            for segment, by_metric in self.means.items()
        }
        measurements.add_means(session, self.measurement_id, _long_table(means, by))

    def store_changes(self, session: Session, baseline: "Figures", by: str | None) -> None:
        changes = {
            segment: {name: asdict(change) for name, change in by_metric.items()}
            for segment, by_metric in self.changes.items()
        }
        if any(changes.values()):
            measurements.add_changes(session, self.measurement_id, baseline.measurement_id, _long_table(changes, by))

    def _split_by_segment(self, segments: Segments | None) -> Iterator[tuple[str | None, Measured]]:
        yield None, self.measured
        if segments:
            for name, users in segments.members.items():
                yield name, self.for_segments.among(users)


def _column(values: object) -> pa.Array:
    """With NULL for NaN."""
    return pa.array(values, from_pandas=True)


def _long_table(figures: Mapping[str | None, Mapping[str, Mapping[str, object]]], by: str | None) -> pa.Table:
    rows = [
        {"segmented_by": None if segment is None else by, "segment": segment, "metric": name, **cells}
        for segment, by_metric in figures.items()
        for name, cells in by_metric.items()
    ]
    return pa.table({name: _column([row[name] for row in rows]) for name in rows[0]})
