"""A catalogue's own vectors: from a column of its table, or from a matrix with a row for each item."""

from pathlib import Path

import pyarrow as pa

from divsvc import checks, limits
from divsvc.errors import DataError
from divsvc.ingest.converters.vectors import finite_rows, sizes_of, vector_column
from divsvc.ingest.reader import TableReader
from divsvc.values.arrays import as_features


def from_column(table: TableReader, vectors: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same vectors, once they are known to have one size. An item may have none."""
    sizes = sizes_of(vectors)
    first = int((sizes > 0).argmax())
    differs = (sizes > 0) & (sizes != sizes[first])
    if differs.any():
        other = int(differs.argmax())
        raise table.fault([first, other], f"the embeddings have {sizes[first]} and {sizes[other]} dimensions")
    checks.within("the number of embedding dimensions", int(sizes[first]), limits.DIMENSIONS)
    return vectors


def from_matrix(table: TableReader, embeddings: object, item_ids: pa.ChunkedArray) -> pa.Array:
    """`item_ids` are the table's own, in its order."""
    if isinstance(embeddings, str | Path):
        raise DataError(f"embeddings must be a matrix, not a path; read {embeddings} first, as with numpy.load")
    matrix = as_features(embeddings, len(item_ids))
    _require_same_order(embeddings, item_ids)
    is_finite = finite_rows(matrix)
    if not is_finite.all():
        raise table.fault([int(is_finite.argmin())], "the item's embedding holds NaN or infinity")
    return vector_column(matrix)


def _require_same_order(embeddings: object, item_ids: pa.ChunkedArray) -> None:
    """Rows are matched by position, which a frame that is indexed by the ids may contradict."""
    index = getattr(embeddings, "index", None)
    if index is None or not hasattr(index, "tolist") or type(index).__name__ == "RangeIndex":
        return
    labels = [str(label) for label in index.tolist()]
    wanted = [str(item_id) for item_id in item_ids.to_pylist()]
    if labels != wanted and set(labels) == set(wanted):
        raise DataError("embeddings is indexed by item id, in another order than the items; pass .loc[the ids]")
