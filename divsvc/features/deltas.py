"""Bringing feature sets up to date with new and changed items, at a cost in proportion to their number."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from divsvc.features import build, fits
from divsvc.features.blocks import matrix_of
from divsvc.features.vectors import Fit
from divsvc.storage import data_versions, feature_inputs, feature_sets
from divsvc.storage.feature_sets import FeatureSetRecord, NewFeatureSet
from divsvc.storage.session import Session

ADDED = "added later"  # among a set's blocks: the dimensions that were appended for new genres and years


def refresh(
    session: Session, item_ids: Sequence[int] | np.ndarray, changed_columns: Collection[str]
) -> list[FeatureSetRecord]:
    """Add a version to each feature set that lacks some of the items, or reads something of theirs that changed.

    Args:
        session: The write that has just stored the items and the new data version.
        item_ids: The stored integer ids of the new and the changed items.
        changed_columns: Those that may have changed: "title", "genres", "year", "embedding" and attributes' names.

    Returns:
        The new versions.
    """
    ids = np.unique(np.asarray(item_ids, np.int64))
    newest = feature_sets.newest_of_each_name(session)
    versions = [_refresh_set(session, record, ids, changed_columns) for record in newest]
    return [version for version in versions if version is not None]


def _refresh_set(
    session: Session, record: FeatureSetRecord, item_ids: np.ndarray, changed_columns: Collection[str]
) -> FeatureSetRecord | None:
    blocks = fits.encoded_blocks(record)
    # Every set keeps the items' genres, for rules and methods, even if its vectors have none.
    if {"genres", *blocks}.isdisjoint(changed_columns):
        item_ids = np.setdiff1d(item_ids, feature_sets.held_items(session, record, item_ids))
    if len(item_ids) == 0:
        return None
    items = feature_inputs.item_columns(session, item_ids)
    columns = build.read_columns(session, items, blocks, item_ids)
    earlier_fit = fits.read(session, record)
    fit = earlier_fit.extended(columns) if earlier_fit else None
    if earlier_fit is None or fit is None:
        return build.store(session, record.name, build.build_again(session, record))

    earlier = feature_sets.rows_of_items(session, record, item_ids)
    earlier_vectors = _padded(build.aligned(earlier, "vector", items["item_id"]), fit)
    earlier_genres = build.aligned(earlier, "genres", items["item_id"]).to_pylist()  # None for a new item
    vectors = fit.vectors(len(items), columns, {})
    for block in fit.positions.keys() - fit.encoders.keys():
        vectors[:, fit.positions[block]] = earlier_vectors[:, fit.positions[block]]
    has_same_vector = np.isclose(vectors, earlier_vectors, rtol=1e-6, atol=1e-12).all(axis=1)
    has_same_genres = [old == new for old, new in zip(earlier_genres, items["genres"].to_pylist(), strict=True)]
    is_changed = ~(has_same_vector & has_same_genres)
    if not is_changed.any():
        return None
    return _add_version(session, record, build.stored_rows(items, vectors).filter(is_changed), fit, earlier_fit)


def _add_version(
    session: Session, previous: FeatureSetRecord, changed: pa.Table, fit: Fit, earlier_fit: Fit
) -> FeatureSetRecord:
    """A delta; or a whole copy once the deltas have outgrown their base, which lets `prune` remove them."""
    blocks = dict(previous.blocks)
    if fit.dimensions > earlier_fit.dimensions:
        blocks[ADDED] = blocks.get(ADDED, 0) + fit.dimensions - earlier_fit.dimensions
    new = NewFeatureSet(previous.parameters, blocks, previous.variance_spectrum, None, data_versions.current(session))
    if not feature_sets.deltas_outgrow_base(session, previous):
        record = feature_sets.add_delta(session, previous, new, changed)
        fits.store(session, record, fit, earlier_fit)
        return record
    stored = feature_sets.item_rows(session, previous)
    unchanged = stored.filter(~np.isin(stored["item_id"], changed["item_id"]))
    rows = pa.concat_tables([build.stored_rows(unchanged, _padded(unchanged["vector"], fit)), changed])
    record = feature_sets.add(session, previous.name, new, rows.sort_by("item_id"))
    fits.store(session, record, fit)
    return record


def _padded(vectors: pa.ChunkedArray, fit: Fit) -> np.ndarray:
    """Earlier vectors at the size of a fit that extends theirs, and zeros for those that are missing."""
    matrix = matrix_of(vectors)
    return np.pad(matrix, [(0, 0), (0, max(fit.dimensions, 1) - matrix.shape[1])])
