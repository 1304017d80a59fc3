"""From a recipe and a database's data to vectors, and from vectors to a stored feature set."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.errors import DataError
from divsvc.features import fits, usage
from divsvc.features.blocks import matrix_of
from divsvc.features.recipe import USAGE_BLOCKS, Recipe, stored_recipe, weighted_blocks
from divsvc.features.usage import Block
from divsvc.features.vectors import Fit, fit_blocks
from divsvc.ingest.converters.vectors import vector_column
from divsvc.storage import data_versions, feature_inputs, feature_sets
from divsvc.storage.feature_sets import FeatureSetRecord, NewFeatureSet
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex

_NEEDED_DATA = {"tags": "tags or tag genome", "taste": "ratings", "year": "years", "title": "titles"}


class Built(NamedTuple):
    record: NewFeatureSet
    items: pa.Table  # item_id, item_key, genres and retired
    vectors: np.ndarray
    fit: Fit


def usual_preset(session: Session) -> str:
    return "embedding" if feature_inputs.has_embeddings(session) else "default"


def build(session: Session, recipe: Recipe, split_id: int | None = None, embedding: Block | None = None) -> Built:
    """Every item gets a vector, retired ones too, so that old runs can still be measured.

    `embedding` is a block to use in the place of the catalogue's own embeddings.
    """
    data_versions.track_tables(session, [*data_versions.CATALOGUE_TABLES, "tags", "genome_scores", "genome_tags"])
    items = feature_inputs.item_columns(session)
    if len(items) == 0:
        raise DataError("the database has no items yet; start with `load` or `load_items`")
    made = _usage_blocks(session, recipe, IdIndex("item", items["item_id"].to_numpy()), split_id)
    if embedding is not None:
        made["embedding"] = embedding
    ready = {name: block.values for name, block in made.items()}
    columns = read_columns(session, items, [block for block in weighted_blocks(recipe) if block not in made])
    fit = fit_blocks(recipe, columns, ready)
    spectra = [block.spectrum for block in made.values()] + [encoder.spectrum for encoder in fit.encoders.values()]
    parameters = {**recipe, "from_users": any(block.from_users for block in made.values())}
    if embedding is not None:
        parameters[fits.OWN_EMBEDDINGS] = True
    record = NewFeatureSet(
        parameters=parameters,
        blocks=fit.blocks,
        variance_spectrum=next((spectrum.tolist() for spectrum in spectra if len(spectrum)), []),
        split_id=split_id,
        data_version=data_versions.current(session),
    )
    return Built(record, items.drop_columns(["year", "title"]), fit.vectors(len(items), columns, ready), fit)


def build_again(session: Session, record: FeatureSetRecord, split_id: int | None = None) -> Built:
    """By a stored set's recipe, from today's data or a split's training part. Its own embeddings are kept."""
    built = build(session, stored_recipe(record.parameters), split_id, _own_embeddings(session, record))
    if split_id is None:
        return built
    return built._replace(record=replace(built.record, parameters={**built.record.parameters, "source": record.id}))


def _own_embeddings(session: Session, record: FeatureSetRecord) -> Block | None:
    fit = fits.read(session, record) if record.parameters.get(fits.OWN_EMBEDDINGS) else None
    if fit is None:
        return None
    item_ids = feature_inputs.item_columns(session)["item_id"]
    vectors = matrix_of(aligned(feature_sets.item_rows(session, record), "vector", item_ids))
    return Block(vectors[:, fit.positions["embedding"]] / fit.recipe["weights"]["embedding"])


def require_blocks(built: Built, asked: Iterable[str]) -> None:
    """Refuse a weight or a number of components that could have no effect."""
    for block in asked:
        if block not in built.record.blocks:
            raise DataError(
                f"a weight or components are given for the block {block!r}, but the database has no "
                f"{_NEEDED_DATA.get(block, block)} to make it from; load that data, or leave the option out"
            )


def store(session: Session, name: str, built: Built) -> FeatureSetRecord:
    record = feature_sets.add(session, name, built.record, stored_rows(built.items, built.vectors))
    fits.store(session, record, built.fit)
    return record


def stored_rows(items: pa.Table, vectors: np.ndarray) -> pa.Table:
    return items.select(["item_id", "genres", "retired"]).append_column("vector", vector_column(vectors))


def read_columns(
    session: Session, items: pa.Table, blocks: Iterable[str], item_ids: np.ndarray | None = None
) -> dict[str, pa.ChunkedArray]:
    """What each block is made from, with a cell for each of `items`. `item_ids` are theirs, unless they are all."""
    columns = {}
    for block in blocks:
        if block in ("genres", "year", "title"):
            columns[block] = items[block]
        elif block == "embedding":
            columns[block] = aligned(feature_inputs.embeddings(session, item_ids), "value", items["item_id"])
        else:
            columns[block] = aligned(
                feature_inputs.attribute_texts(session, block, item_ids), "value", items["item_id"]
            )
    return columns


def aligned(table: pa.Table, column: str, item_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column's cell for each of the items, which is missing if the table lacks the item."""
    if table["item_id"].equals(item_ids):
        return table[column]
    return table[column].take(pc.index_in(item_ids, table["item_id"]))


def _usage_blocks(session: Session, recipe: Recipe, items: IdIndex, split_id: int | None) -> dict[str, Block]:
    makers = {"tags": usage.tags, "taste": usage.taste}
    return {
        block: makers[block](session, items, recipe["components"][block] or 0, split_id)
        for block in weighted_blocks(recipe)
        if block in USAGE_BLOCKS
    }
