"""Moving data between the driver and Spark, with or without Spark Connect."""

import pickle
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import UserDefinedType

from divsvc.methods.lookup import LookupSnapshot

LARGEST_IN_A_PLAN = 16 * 2**20  # bytes; Spark Connect sends a plan as one message, of at most 128 MiB by default
PIECE_BYTES = 8 * 2**20


def to_arrow(frame: DataFrame) -> pa.Table:
    """Collect a DataFrame on the driver. An MLlib vector arrives as the struct that Spark stores."""
    has_vectors = any(isinstance(field.dataType, UserDefinedType) for field in frame.schema)
    if not has_vectors:  # toArrow can fail on a missing vector
        return frame.toArrow()
    rows = frame.mapInArrow(_as_bytes, "stream binary").collect()
    tables = [pa.ipc.open_stream(row.stream).read_all() for row in rows]
    return pa.concat_tables(tables) if tables else pa.table({name: [] for name in frame.columns})


def _as_bytes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows_per_piece = max(len(batch) * PIECE_BYTES // max(batch.nbytes, 1), 1)
        for start in range(0, len(batch), rows_per_piece):
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, batch.schema) as writer:
                writer.write_batch(batch.slice(start, rows_per_piece))
            yield pa.record_batch({"stream": [stream.getvalue().to_pybytes()]})


@dataclass(frozen=True)
class ShippedItems:
    """A catalogue on its way to the executors: pickled in the task itself, or in a file of the Spark session."""

    pickled: bytes = b""
    file_name: str = ""

    def snapshot(self) -> LookupSnapshot:
        return _read_file(self.file_name) if self.file_name else pickle.loads(self.pickled)


def ship(snapshot: LookupSnapshot, spark: SparkSession) -> ShippedItems:
    """Classic Spark broadcasts a large task by itself. Connect doesn't, but uploads a file in parts."""
    pickled = pickle.dumps(snapshot, pickle.HIGHEST_PROTOCOL)
    is_connect = type(spark).__module__.startswith("pyspark.sql.connect")
    if len(pickled) <= LARGEST_IN_A_PLAN or not is_connect:
        return ShippedItems(pickled=pickled)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"divsvc-items-{uuid.uuid4().hex}.pickle")
        path.write_bytes(pickled)
        spark.addArtifact(str(path), file=True)
    return ShippedItems(file_name=path.name)


@lru_cache(maxsize=1)
def _read_file(name: str) -> LookupSnapshot:
    from pyspark import SparkFiles  # an executor has it, and a client for Connect alone may not

    with Path(SparkFiles.get(name)).open("rb") as file:
        return pickle.load(file)
