"""A cache for values that are keyed by requests' rules, and so by text of a caller's choosing."""

from collections.abc import Hashable

from cachetools import FIFOCache

BYTES_PER_KEY_CHARACTER = 2  # of its repr


class SizedCache[T](FIFOCache[Hashable, T]):
    """Bounded by the bytes of its keys, and the `nbytes` of its values. One thread at a time may add to it."""

    def __init__(self, max_bytes: int, max_entries: int) -> None:
        super().__init__(max_bytes)
        self._min_entry_bytes = max_bytes // max_entries
        self._key_bytes = 0

    def __setitem__(self, key: Hashable, value: T) -> None:
        self._key_bytes = BYTES_PER_KEY_CHARACTER * len(repr(key))  # `getsizeof` is given only the value
        super().__setitem__(key, value)

    def getsizeof(self, value: T) -> float:  # type: ignore[override]
        return min(max(self._key_bytes + getattr(value, "nbytes", 0), self._min_entry_bytes), self.maxsize)
