"""Finding the row of an id, whether a team's ids are integers or text."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from divsvc import checks
from divsvc.errors import NotFoundError, OptionError
from divsvc.values.ids import as_list, read_integer, read_text

if TYPE_CHECKING:
    import pyarrow as pa

DENSE_IDS = 30_000_000  # up to here a lookup table by id is worth its memory
FEW_IDS = 10_000  # past this many, a copy of them costs more than a look for negative ones
NOT_FOUND = -1


class StoredIds(NamedTuple):
    ids: np.ndarray  # the integers that stand for those of some ids that are known
    found: np.ndarray  # by id given: whether it is known


class IdIndex:
    """Sorted internal ids, each with its external id if those are text. An integer external id is stored as it is."""

    def __init__(self, noun: str, ids: np.ndarray, keys: "pa.Array | pa.ChunkedArray | None" = None) -> None:
        self.noun = noun
        self.ids = ids
        self.keys: pa.Array | None = None
        if keys is not None and keys.null_count < len(keys):
            self.keys = keys.combine_chunks() if hasattr(keys, "chunks") else keys

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def kind(self) -> Literal["integer", "key"]:
        return "integer" if self.keys is None else "key"

    def rows_of_ids(self, ids: np.ndarray) -> np.ndarray:
        """The rows of integers as they are stored; -1 where there is none."""
        table = self._row_by_id
        if table is not None:
            if len(ids) > FEW_IDS and ids.min() >= 0:
                return table.take(ids, mode="clip")
            # As unsigned numbers, negative ids are past the end too.
            return table.take(np.minimum(ids.view(np.uint64), len(table) - 1).view(np.int64))
        if len(ids) > len(self.ids) > 0:  # hashing then beats a binary search
            return _places_in(ids, self.ids)
        return self._bisect(ids)

    def _bisect(self, ids: np.ndarray) -> np.ndarray:
        if len(self.ids) == 0:
            return np.full(len(ids), NOT_FOUND)
        rows = np.minimum(self.ids.searchsorted(ids), len(self.ids) - 1)
        rows[self.ids[rows] != ids] = NOT_FOUND
        return rows

    def rows_of_column(self, column: "pa.Array | pa.ChunkedArray") -> np.ndarray:
        """The rows of an Arrow column of a team's own ids, of any type; -1 where there is none."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.keys is None and column.type in (pa.int64(), pa.int32()) and column.null_count == 0:
            return self.rows_of_ids(column.to_numpy().astype(np.int64, copy=False))
        if self.keys is not None and column.type == self.keys.type:
            return _places_in(column, self.keys)
        if isinstance(column.type, pa.BaseExtensionType):  # such as UUID, which Arrow can't hash
            return self.search(column)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        distinct = pc.unique(column)
        return self.search(distinct)[_places_in(column, distinct)]

    def search(self, given: object) -> np.ndarray:
        """The rows of one id or many, as a Python caller gives them; -1 where there is none."""
        if self.keys is None:
            return self._search_integers(given)
        values = given if type(given) is list else as_list(given)
        row_by_key = self._row_by_key
        rows = [row_by_key.get(value, NOT_FOUND) if type(value) is str else self._search_key(value) for value in values]
        return np.array(rows, np.int64)

    def require(self, given: object, where: str = "") -> np.ndarray:
        """Like `search`, and every id must be there. `where` goes into the error, as in " in the rules"."""
        values = as_list(given)
        rows = self.search(values)
        unknown = [values[at] for at in np.flatnonzero(rows < 0)]
        if unknown:
            count = checks.counted(len(unknown), f"unknown {self.noun}")
            raise NotFoundError(f"{count}{where}: {checks.examples(unknown)}")
        return rows

    def stored_ids(self, given: object) -> StoredIds:
        """For ids from Python or in an Arrow column."""
        rows = self.rows_of_column(given) if hasattr(given, "to_pylist") else self.search(given)
        return StoredIds(self._ids_at(rows[rows != NOT_FOUND]), rows != NOT_FOUND)

    def _ids_at(self, rows: np.ndarray) -> np.ndarray:
        return self.ids[rows]

    def own_ids(self, rows: np.ndarray | slice) -> np.ndarray:
        """The ids at these rows, as the team knows them."""
        return (self.ids if self.keys is None else self._key_objects)[rows]

    def _search_integers(self, given: object) -> np.ndarray:
        if type(given) is list or hasattr(given, "__array__"):
            try:
                ids = np.asarray(given)
            except ValueError:
                raise self._not_a_flat_list(given) from None
            if ids.ndim == 1 and ids.dtype.kind == "i":
                return self.rows_of_ids(ids.astype(np.int64, copy=False))
        numbers = [read_integer(self._single(value)) for value in as_list(given)]
        rows = self.rows_of_ids(np.array([number or 0 for number in numbers], np.int64))
        rows[[number is None for number in numbers]] = NOT_FOUND
        return rows

    def _search_key(self, value: object) -> int:
        key = read_text(self._single(value))
        return NOT_FOUND if key is None else self._row_by_key.get(key, NOT_FOUND)

    def _single(self, value: object) -> object:
        if isinstance(value, list | tuple | set | dict):
            raise self._not_a_flat_list(value)
        return value

    def _not_a_flat_list(self, given: object) -> OptionError:
        return OptionError(f"{self.noun} ids must come as a flat list, not as {given!r:.80}")

    @cached_property
    def _row_by_id(self) -> np.ndarray | None:
        """With -1 for none, and a last entry for every id past the end. None if the ids are too sparse."""
        if len(self.ids) == 0 or self.ids[0] < 0 or self.ids[-1] > min(DENSE_IDS, 1000 * len(self.ids)):
            return None
        table = np.full(self.ids[-1] + 2, NOT_FOUND, np.int64)
        table[self.ids] = np.arange(len(self.ids))
        return table

    @cached_property
    def _row_by_key(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self._key_objects.tolist())}

    @cached_property
    def _key_objects(self) -> np.ndarray:
        assert self.keys is not None
        return self.keys.to_numpy(zero_copy_only=False)


class RowNumbers(IdIndex):
    """The ids of arrays, where each item or list is known by its number, from 0."""

    def __init__(self, noun: str, size: int) -> None:
        self.noun = noun
        self.keys = None
        self._size = size

    def __len__(self) -> int:
        return self._size

    def rows_of_ids(self, ids: np.ndarray) -> np.ndarray:
        return np.where((ids >= 0) & (ids < self._size), ids, NOT_FOUND)

    def own_ids(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.arange(self._size)[rows] if isinstance(rows, slice) else rows

    def _ids_at(self, rows: np.ndarray) -> np.ndarray:
        return rows


class AnyInteger:
    """The users of a database whose user ids are integers: each is stored as it is, and none is unknown."""

    def stored_ids(self, given: object) -> StoredIds:
        if str(getattr(given, "type", "")) == "int64" and getattr(given, "null_count", None) == 0:
            ids = np.asarray(given)
            return StoredIds(ids, np.ones(len(ids), bool))
        numbers = [read_integer(value) for value in as_list(given)]
        found = np.array([number is not None for number in numbers], bool)
        return StoredIds(np.array([number for number in numbers if number is not None], np.int64), found)


UserIndex = IdIndex | AnyInteger


def _places_in(values: "np.ndarray | pa.Array", known: "np.ndarray | pa.Array") -> np.ndarray:
    import pyarrow as pa
    import pyarrow.compute as pc

    value_set = pa.array(known) if isinstance(known, np.ndarray) else known
    return pc.index_in(values, value_set).fill_null(NOT_FOUND).to_numpy().astype(np.int64)
