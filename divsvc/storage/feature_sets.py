"""Stored sets of item vectors."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from divsvc.storage.feature_inputs import of_items
from divsvc.storage.own_ids import build_select_list
from divsvc.storage.session import Session
from divsvc.storage.versions import Json, Version, VersionedTable

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class NewFeatureSet:
    """The columns of a feature set that are known before it is stored."""

    parameters: Json
    blocks: Mapping[str, int]  # in order, each with its number of dimensions
    variance_spectrum: list[float]
    split_id: int | None
    data_version: int


@dataclass(frozen=True)
class FeatureSetRecord(Version, NewFeatureSet):
    """A row of `feature_sets`."""


FEATURE_SETS = VersionedTable("feature_sets", FeatureSetRecord, "feature set", command="features")

LISTING = """
    SELECT
        feature_set_id, name, version, parameters ->> 'preset' AS preset,
        list_sum(map_values(blocks::MAP(VARCHAR, INTEGER)))::INTEGER AS dimensions, json_keys(blocks) AS blocks,
        items AS changed_items, data_version, created_at
    FROM feature_sets LEFT JOIN feature_deltas USING (feature_set_id)
    WHERE $1 IS NULL OR name = $1
    ORDER BY feature_set_id
"""


def add(session: Session, name: str, new: NewFeatureSet, vectors: object) -> FeatureSetRecord:
    """`vectors` are Arrow rows of `item_features`."""
    record = FEATURE_SETS.add(session, name, **asdict(new))
    session.insert("item_features", vectors, feature_set_id=record.id)
    return record


def add_delta(
    session: Session, previous: FeatureSetRecord, new: NewFeatureSet, changed: "pa.Table"
) -> FeatureSetRecord:
    """The version after `previous`, the newest of its name, that differs from it in the `changed` rows."""
    base_id = session.value("SELECT min(layer_id) FROM feature_layers WHERE feature_set_id = ?", [previous.id])
    record = add(session, previous.name, new, changed)
    dimensions = max(sum(new.blocks.values()), 1)
    session.add("feature_deltas", feature_set_id=record.id, base_id=base_id, items=len(changed), dimensions=dimensions)
    return record


def deltas_outgrow_base(session: Session, record: FeatureSetRecord) -> bool:
    """Whether the deltas up to this version store more rows than the whole version under them."""
    deltas = session.rows(
        """
        SELECT base_id, sum(items) FROM feature_deltas
        WHERE feature_set_id IN (SELECT layer_id FROM feature_layers WHERE feature_set_id = ?) GROUP BY base_id
        """,
        [record.id],
    )
    if not deltas:
        return False
    [(base_id, changed)] = deltas
    return changed > session.value("SELECT count(*) FROM item_features WHERE feature_set_id = ?", [base_id])


def newest_of_each_name(session: Session) -> list[FeatureSetRecord]:
    """Without the sets that were made for splits."""
    newest = "feature_set_id IN (SELECT max(feature_set_id) FROM feature_sets GROUP BY name)"
    return FEATURE_SETS.where(session, f"split_id IS NULL AND {newest}")


def derived_for_split(session: Session, source: FeatureSetRecord, split_id: int) -> FeatureSetRecord | None:
    """The set that was made by the recipe of `source` from a split's training part, if there is one."""
    condition = "split_id = ? AND (parameters ->> 'source')::INTEGER = ?"
    return next(iter(FEATURE_SETS.where(session, condition, [split_id, source.id])), None)


def of_data_version(session: Session, data_version: int) -> list[FeatureSetRecord]:
    """The sets that were made from all of that version's data."""
    return FEATURE_SETS.where(session, "split_id IS NULL AND data_version = ?", [data_version])


def item_rows(session: Session, record: FeatureSetRecord) -> "pa.Table":
    """item_id, item_key, vector, genres and retired, in order of id."""
    import pyarrow.compute as pc

    # Joining and sorting the vectors in SQL would copy them, and a whole set is nearly always stored in order.
    is_delta = session.value("SELECT EXISTS (FROM feature_deltas WHERE feature_set_id = ?)", [record.id])
    source = "item_vectors" if is_delta else "item_features"
    query = f"SELECT item_id, vector, genres, retired FROM {source} WHERE feature_set_id = ?"
    rows = session.arrow(query, [record.id])
    ids = rows["item_id"].to_numpy()
    if (ids[1:] < ids[:-1]).any():
        rows = rows.sort_by("item_id")
    keys = session.arrow("SELECT item_id, item_key FROM items ORDER BY item_id")
    return rows.append_column("item_key", keys["item_key"].filter(pc.is_in(keys["item_id"], rows["item_id"])))


def held_items(session: Session, record: FeatureSetRecord, item_ids: "np.ndarray") -> "np.ndarray":
    """Those of the items that the set has, sorted."""
    query = """
        SELECT DISTINCT item_id FROM item_features {only}
        WHERE feature_set_id IN (SELECT layer_id FROM feature_layers WHERE feature_set_id = ?) ORDER BY item_id
    """
    return of_items(session, query, [record.id], item_ids)["item_id"].to_numpy()


def rows_of_items(session: Session, record: FeatureSetRecord, item_ids: "np.ndarray") -> "pa.Table":
    """item_id, vector and genres, of those of the items that the set has."""
    query = "SELECT item_id, vector, genres FROM item_vectors {only} WHERE feature_set_id = ?"
    return of_items(session, query, [record.id], item_ids)


def vectors_frame(session: Session, record: FeatureSetRecord) -> "pd.DataFrame":
    columns = build_select_list(session, ("item_id", "item_key", "vector", "genres"))
    return session.frame(
        f"""
        SELECT {columns}
        FROM item_vectors JOIN (SELECT item_id, item_key FROM items) USING (item_id)
        WHERE feature_set_id = ? ORDER BY item_id
        """,
        [record.id],
    )
