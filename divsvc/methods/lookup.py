"""How a request finds items and their attributes. Each door supplies its own `Lookup`."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
from cachetools import Cache

from divsvc import checks
from divsvc.errors import DataError, OptionError
from divsvc.methods.catalogue import Catalogue, label_pairs, pairs_to_bits
from divsvc.methods.rules.definitions import GENRE
from divsvc.methods.rules.expressions import Expression, parse_expressions
from divsvc.methods.sized_cache import SizedCache
from divsvc.values.ambiguity import BUILT_IN, Ambiguities, Declarations
from divsvc.values.id_index import IdIndex
from divsvc.values.labels import read_labels

if TYPE_CHECKING:
    import pyarrow as pa


POPULARITY = "popularity"
POPULARITY_BANDS = ("head", "middle", "tail")
END_BAND_SHARE = 0.2  # of all ratings, that the head has, and the tail too
# What a lookup keeps at most: bytes, and entries.
DERIVED_CACHE_LIMITS = 2**30, 64  # attributes and encoded rules
EVALUATED_CACHE_LIMITS = 2**28, 4_096  # expressions' values


@dataclass(frozen=True)
class Attribute:
    """Which items have which values: item `rows[i]` has `values[codes[i]]`. An item may have none, or several."""

    rows: np.ndarray
    codes: np.ndarray
    values: Sequence[object]

    @classmethod
    def of_cells(cls, name: str, cells: object, size: int, separator: str | None = None) -> "Attribute":
        """From one cell for each of `size` items."""
        require_cells(name, cells, size)
        return cls(*label_pairs(read_labels(cast(Sequence[object], cells), separator)))

    @classmethod
    def of_pairs(cls, rows: np.ndarray, cells: "pa.Array | pa.ChunkedArray") -> "Attribute":
        """Item `rows[i]` has the text `cells[i]`."""
        import pyarrow.compute as pc

        values = pc.unique(cells).sort()
        return cls(rows, pc.index_in(cells, values).to_numpy().astype(np.int64), values.to_pylist())

    @classmethod
    def of_one_value(cls, rows: np.ndarray) -> "Attribute":
        return cls(rows, np.zeros_like(rows), [True])

    @classmethod
    def of_popularity(cls, raters: np.ndarray) -> "Attribute":
        """The most rated items, the least rated ones, and the rest. Items with equal counts are in one band."""
        counts, by_item, items = np.unique(raters, return_inverse=True, return_counts=True)
        shares = counts * items / raters.sum()
        up_to_here = shares.cumsum()
        is_head = 1 - up_to_here < END_BAND_SHARE
        is_tail = up_to_here <= END_BAND_SHARE
        bands = np.select([is_head, is_tail], [0, 2], default=1)
        return cls(np.arange(len(raters)), bands[by_item], POPULARITY_BANDS)


def require_cells(name: str, cells: object, size: int) -> None:
    if isinstance(cells, str) or not hasattr(cells, "__len__") or len(cells) != size:
        raise DataError(f"attribute {name!r} must have {size} values, one per item")


class Evaluator(Protocol):
    """Works out an expression for each of a lookup's items, or raises an `OptionError` that says why it can't."""

    def matches(self, condition: Expression, lookup: "Lookup") -> np.ndarray: ...

    def amounts(self, amount: Expression, lookup: "Lookup", is_chosen: np.ndarray) -> np.ndarray: ...

    def close_value(self, condition: Expression, lookup: "Lookup") -> str | None: ...


class Lookup:
    """A catalogue as requests see it. A door's subclass says which attributes it has, and reads them when asked."""

    evaluator: Evaluator  # a `Reranker` sets it, as this package knows no database
    argument_hint = "in this call"  # where `types=` and `separator=` are passed, for errors

    def __init__(self, catalogue: Catalogue, items: IdIndex, name: str = "the catalogue") -> None:
        self.catalogue = catalogue
        self.items = items
        self.name = name  # for errors
        self.has_features = catalogue.units.shape[1] > 0
        self.has_genres = len(catalogue.labels) > 0
        self.unavailable = np.empty(0, np.int64)  # the rows that nobody may be given, as they are retired or sold out
        self._attributes: dict[str, Attribute] = {}
        self._ambiguities: dict[str, Ambiguities] = {}  # by attribute
        self._holds_decimals: dict[str, bool] = {}  # by attribute
        self._derived = SizedCache[object](*DERIVED_CACHE_LIMITS)
        self._columns: dict[str, pa.Array | pa.ChunkedArray] = {}
        self._column_names: list[str] | None = None
        self._evaluated = SizedCache[np.ndarray](*EVALUATED_CACHE_LIMITS)
        self._close_values = SizedCache[str | None](*EVALUATED_CACHE_LIMITS)
        self._adding = threading.Lock()

    def attribute_names(self) -> list[str]:
        raise NotImplementedError

    def read_attribute(self, name: str) -> Attribute:
        """One of `attribute_names`."""
        raise NotImplementedError

    def read_declarations(self, name: str | None) -> Declarations:
        """Of one of `attribute_names`, or for None of the genres."""
        raise NotImplementedError

    def typed_items(self, names: Iterable[str]) -> "pa.Table":
        """A row for each catalogue row: the columns that every item has, and those of `names` that are attributes."""
        raise NotImplementedError

    def count_raters(self) -> np.ndarray | None:
        """How many users rated each item, if this door knows the ratings."""
        return None

    @cached_property
    def is_unavailable(self) -> np.ndarray:
        flags = np.zeros(len(self.items), bool)
        flags[self.unavailable] = True
        return flags

    def has(self, inputs: str) -> bool:
        """Whether the items have what a method `reads`."""
        return {"features": self.has_features, "genres": self.has_genres}.get(inputs, True)

    def attribute(self, name: str) -> Attribute:
        if name not in self._attributes:
            self._attributes[name] = self._find_attribute(name)
        return self._attributes[name]

    def get_groups(self, name: str, is_cap: bool = False) -> Attribute:
        """An attribute to group items by. Raises `OptionError` if its labels may be lists that were not split."""
        ambiguities = self.get_ambiguities(name)
        ambiguities.check_labels()
        attribute = self.attribute(name)
        if not is_cap or ambiguities.cap_codes is None:
            return attribute
        size = len(attribute.values)
        pairs = np.unique(attribute.rows * size + np.array(ambiguities.cap_codes)[attribute.codes])
        return Attribute(pairs // size, pairs % size, attribute.values)

    def get_ambiguities(self, name: str) -> Ambiguities:
        """Of an attribute, or of one of `column_names`."""
        if name not in self._ambiguities:
            self._ambiguities[name] = self._find_ambiguities(name)
        return self._ambiguities[name]

    def holds_decimals(self, name: str) -> bool:
        """Whether it is an attribute whose type is a number with decimals."""
        import pyarrow as pa

        if name not in self._holds_decimals:
            is_attribute = name in self.attribute_names()
            self._holds_decimals[name] = is_attribute and pa.types.is_floating(self.typed_items([name])[name].type)
        return self._holds_decimals[name]

    def column_names(self) -> list[str]:
        """What an expression can name."""
        if self._column_names is None:
            common = self.typed_items([]).column_names
            self._column_names = list(dict.fromkeys([*common, *self.attribute_names(), POPULARITY]))
        return self._column_names

    def column(self, name: str) -> "pa.Array | pa.ChunkedArray":
        """One of `column_names`, by catalogue row."""
        import pyarrow as pa

        if name not in self._columns:
            table = self.typed_items([name])
            if name in table.column_names:
                self._columns[name] = table[name]
            else:
                self._columns[name] = pa.array(POPULARITY_BANDS).take(self.attribute(POPULARITY).codes)
        return self._columns[name]

    def snapshot(self) -> "LookupSnapshot":
        """What has been looked up so far, to send to another process."""
        unmet = [key for key, values in self._evaluated.items() if isinstance(key, Expression) and not values.any()]
        return LookupSnapshot(
            self.catalogue,
            self.items,
            self.unavailable,
            dict(self._attributes),
            dict(self._ambiguities),
            dict(self._holds_decimals),
            dict(self._evaluated),
            {condition: self.close_value(condition) for condition in unmet},
            self.has_features,
        )

    def labelled_by(self, name: str | None) -> Catalogue:
        """The catalogue, with an attribute's values in the place of its genres."""
        if name in (None, GENRE, "genres"):
            return self.catalogue

        def relabel() -> Catalogue:
            attribute = self.get_groups(str(name))
            bits = pairs_to_bits(attribute.rows, attribute.codes, len(self.items), len(attribute.values))
            return self.catalogue._replace(bits=bits, labels=attribute.values)

        return self.derived(("catalogue", name), relabel)

    def derived[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """A value that depends only on the catalogue, made once for all the requests that need it."""
        return self._kept(cast("Cache[Hashable, T]", self._derived), key, make)

    def matches(self, condition: Expression | str) -> np.ndarray:
        """By catalogue row: whether a condition is true. NULL is false. The array is shared."""
        where = (
            parse_expressions("the rule", {"where": condition}, ["where"])["where"]
            if isinstance(condition, str)
            else condition
        )
        return self._kept(self._evaluated, where, lambda: self.evaluator.matches(where, self))

    def close_value(self, condition: Expression) -> str | None:
        """For a condition that no item meets: a value that it may have meant, and spelt in another case."""
        return self._kept(self._close_values, condition, lambda: self.evaluator.close_value(condition, self))

    def amounts(self, amount: Expression, where: Expression | None) -> np.ndarray:
        """By catalogue row: an expression's value, or 0 where that is NULL or `where` is not true."""

        def evaluate() -> np.ndarray:
            is_chosen = np.ones(len(self.items), bool) if where is None else self.matches(where)
            return self.evaluator.amounts(amount, self, is_chosen)

        return self._kept(self._evaluated, (amount, where), evaluate)

    def _kept[T](self, cache: "Cache[Hashable, T]", key: Hashable, make: Callable[[], T]) -> T:
        try:
            return cache[key]
        except KeyError:
            pass
        value = make()  # with no lock held, as it may read the database; two threads may then both make it
        if self._adding.acquire(blocking=False):
            try:
                cache[key] = value
            finally:
                self._adding.release()
        return value

    def _find_ambiguities(self, name: str) -> Ambiguities:
        is_attribute = name != GENRE and name in self.attribute_names()
        is_genres = self.has_genres and not is_attribute and name in (GENRE, "genres")
        if not is_genres and not is_attribute:
            return Ambiguities(name, (), BUILT_IN, self.argument_hint)
        attribute = self.attribute(GENRE if is_genres else name)
        declarations = self.read_declarations(None if is_genres else name)
        if is_genres:
            has_several = bool((np.diff(attribute.rows) == 0).any())
            declarations = declarations._replace(is_type_given=True, is_list=declarations.is_list or has_several)
        return Ambiguities("genres" if is_genres else name, attribute.values, declarations, self.argument_hint)

    def _find_attribute(self, name: str) -> Attribute:
        if name == GENRE:
            if not self.has_genres:
                raise OptionError(f"a rule needs genres, and {self.name} has none")
            rows, codes = self.catalogue.genre_pairs()
            return Attribute(rows, codes, self.catalogue.labels)
        names = self.attribute_names()
        if name == POPULARITY and name not in names:
            raters = self.count_raters()
            if raters is None or not raters.any():
                raise OptionError(f"{POPULARITY} is worked out from ratings, and there are none")
            return Attribute.of_popularity(raters)
        return self.read_attribute(checks.choice("attribute", name, [GENRE, *names]))


@dataclass(frozen=True)
class LookupSnapshot:
    catalogue: Catalogue
    items: IdIndex
    unavailable: np.ndarray
    attributes: dict[str, Attribute]
    ambiguities: dict[str, Ambiguities]
    holds_decimals: dict[str, bool]
    evaluated: dict[Hashable, np.ndarray]
    close_values: dict[Hashable, str | None]
    has_features: bool

    def restore(self) -> Lookup:
        """A lookup for the requests that the original had been asked about."""
        lookup = Lookup(self.catalogue, self.items)
        lookup.unavailable = self.unavailable
        lookup._attributes = self.attributes
        lookup._ambiguities = self.ambiguities
        lookup._holds_decimals = self.holds_decimals
        lookup._evaluated.update(self.evaluated)
        lookup._close_values.update(self.close_values)
        lookup.has_features = self.has_features
        return lookup
