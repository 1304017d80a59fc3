"""Arrow batches on their way into the database, held neither whole in memory nor under the write lock."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

ROW_GROUP = 122_880  # rows


def _in_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut to DuckDB's own size. It would store other batches in part-filled groups, then rewrite those."""
    held: list[pa.RecordBatch] = []
    room = ROW_GROUP
    for batch in batches:
        while len(batch) >= room:
            yield pa.concat_batches([*held, batch[:room]]) if held else batch[:room]
            batch = batch[room:]
            held = []
            room = ROW_GROUP
        if len(batch):
            held.append(batch)
            room -= len(batch)
    if held:
        yield pa.concat_batches(held)


class Stream:
    """Batches that DuckDB reads once. An error in making them is kept, as DuckDB would reword it."""

    def __init__(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        self.schema = schema
        self._batches = batches
        self.failure: BaseException | None = None

    def _guarded(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from _in_row_groups(self._batches)
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
            raise

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self._guarded()).__arrow_c_stream__()


class Spool:
    """Arrow batches in memory and, past a size, in a temporary file that has no name to leave behind."""

    IN_MEMORY = 200 * 2**20

    def __init__(self, **columns: pa.DataType) -> None:
        self.schema = pa.schema(columns)
        self.rows = 0
        self._held: list[pa.RecordBatch] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._lengths: list[int] = []

    def add(self, *columns: object) -> None:
        """Add one batch: an Arrow or numpy array for each column, in order."""
        batch = pa.record_batch(list(columns), schema=self.schema)
        self.rows += batch.num_rows
        self._size += batch.nbytes
        if self._size <= self.IN_MEMORY:
            self._held.append(batch)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the spool
        self._lengths.append(self._file.write(batch.serialize()))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._held
        if self._file is None:
            return
        self._file.seek(0)
        for length in self._lengths:
            yield pa.ipc.read_record_batch(pa.py_buffer(self._file.read(length)), self.schema)

    def stream(self) -> Stream:
        return Stream(self.schema, self)

    def __del__(self) -> None:
        if self._file:
            self._file.close()
