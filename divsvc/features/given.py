"""Embeddings that a caller gives for a catalogue that is already loaded."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError
from divsvc.features.blocks import Embeddings
from divsvc.features.build import aligned
from divsvc.features.usage import Block
from divsvc.ingest.columns import ITEM_COLUMNS
from divsvc.ingest.converters.vectors import finite_rows, sizes_of, vector_column
from divsvc.ingest.embeddings import from_column
from divsvc.ingest.faults import refuse_repeats
from divsvc.ingest.reader import TableReader
from divsvc.ingest.sources import is_table, reusable
from divsvc.storage.items import item_index
from divsvc.storage.session import Session
from divsvc.values.arrays import as_features
from divsvc.values.id_index import IdIndex

_COLUMNS = [column for column in ITEM_COLUMNS if column.name in ("item_id", "embedding")]


def embedding_block(session: Session, embeddings: object, components: int | None) -> tuple[Block, list[str]]:
    """The block, with a row for each of the catalogue's items; and notes on how it was read."""
    items = item_index(session)
    if isinstance(embeddings, str | os.PathLike) and Path(embeddings).suffix == ".npy":
        embeddings = _load_matrix(Path(embeddings))
    if is_table(embeddings) or hasattr(embeddings, "__arrow_c_stream__"):
        vectors, notes = _from_table(session, embeddings, items)
    else:
        vectors = _from_matrix(embeddings, items)
        notes = ["The matrix's rows were taken to be the items in order of item_id."]
    encoder = Embeddings.fit(vectors, components)
    if encoder.width == 0:
        raise DataError("embeddings has no vectors, or too few that differ")
    return Block(encoder.encode(vectors), encoder.spectrum), notes


def _load_matrix(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path} can't be read as a matrix that numpy.save wrote: {error}") from None


def _from_matrix(embeddings: object, items: IdIndex) -> pa.ChunkedArray:
    matrix = as_features(embeddings, len(items))
    is_finite = finite_rows(matrix)
    if not is_finite.all():
        raise DataError(f"row {is_finite.argmin()} of embeddings holds NaN or infinity")
    if items.keys is not None:  # a text id that was added later has a higher internal id, wherever it sorts
        matrix = matrix[np.argsort(pc.sort_indices(items.keys).to_numpy())]
    return pa.chunked_array([vector_column(matrix)])


def _from_table(session: Session, source: object, items: IdIndex) -> tuple[pa.ChunkedArray, list[str]]:
    table = TableReader(reusable(source), _COLUMNS)
    if "embedding" not in table:
        raise DataError(f"{table.name} has no vectors; call their column embedding, or their columns emb_0, emb_1, ...")
    given = table.with_ids("item_id", items.kind, table.read)
    if len(pc.unique(given["item_id"])) < len(given):
        refuse_repeats(session, table, ["item_id"])
    rows = items.rows_of_column(given["item_id"])
    if (rows < 0).any():
        items.require(given["item_id"].filter(rows < 0).to_pylist(), f" in {table.name}")
    if len(given) == 0:
        raise DataError(f"{table.name} has no rows")
    by_id = pa.table({"item_id": items.ids[rows], "vector": from_column(table, given["embedding"])})
    vectors = aligned(by_id, "vector", pa.chunked_array([items.ids]))
    lacking = int((sizes_of(vectors) == 0).sum())
    if lacking:
        table.notes.append(f"No embedding for {checks.counted(lacking, 'item')}: the block has zeros there")
    return vectors, table.reading.sentences()
