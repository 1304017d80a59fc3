"""The catalogue in memory, once for all names and feature sets."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc.service.serving.snapshot import Loader, Part
from divsvc.storage.items import stored_items
from divsvc.storage.served import Marks
from divsvc.values.json_ids import has_unsafe_integer


class ItemTexts(NamedTuple):
    """Arrays of Python objects."""

    keys: np.ndarray
    titles: np.ndarray
    genres: np.ndarray


class Items:
    """It stays on Arrow. An item's texts become Python objects when it is first served.

    Making those of a whole catalogue would take several times the memory, and hold the GIL while calls wait.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table = table.combine_chunks()
        self.has_text_ids = table["item_key"].null_count < len(table)
        self._ids = self.table["item_id"].to_numpy()
        self.has_unsafe_ids = len(table) > 0 and has_unsafe_integer(self._ids[[0, -1]].tolist())
        self._is_converted = np.zeros(len(table), bool)
        self._texts = ItemTexts(*(np.empty(len(table), object) for _ in ItemTexts._fields))

    def texts(self, item_ids: np.ndarray) -> ItemTexts:
        rows = self._ids.searchsorted(item_ids)
        is_converted = self._is_converted[rows]
        if not is_converted.all():
            self._convert(np.unique(rows[~is_converted]))
        return ItemTexts(self._texts.keys[rows], self._texts.titles[rows], self._texts.genres[rows])

    def to_json_ids(self, item_ids: np.ndarray) -> list[int] | list[str]:
        """The caller's ids. If a JSON number would round any id of the catalogue, all are strings."""
        return list(map(str, item_ids.tolist())) if self.has_unsafe_ids else item_ids.tolist()

    def _convert(self, rows: np.ndarray) -> None:
        """Two threads may convert one item at once. They store equal values."""
        taken = self.table.take(rows)
        genres = taken["genres"].to_numpy()
        for item_genres in genres:
            item_genres.flags.writeable = False  # every frame shares them
        self._texts.keys[rows] = taken["item_key"].to_numpy()
        self._texts.titles[rows] = taken["title"].to_numpy()
        self._texts.genres[rows] = genres
        self._is_converted[rows] = True


class _ItemsPart(Part[Items]):
    def version(self, marks: Marks) -> object:
        return marks.items

    def read(self, loader: Loader, old: Items | None) -> Items:
        return Items(stored_items(loader.session))


ITEMS = _ItemsPart()
