"""The types that an attribute can have, and a typed column from the text in which its values are kept."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

ValueType = Literal["text", "integer", "number", "boolean", "date", "timestamp"]

_ARROW_NAMES: dict[ValueType, str] = {
    "text": "string",
    "integer": "int64",
    "number": "double",
    "boolean": "bool",
    "date": "date32",
    "timestamp": "timestamp[us]",
}
VALUE_TYPES = tuple(_ARROW_NAMES)
# Each of these holds the values of its key too, in the same spelling.
_WIDER: dict[ValueType, ValueType] = {"integer": "number", "date": "timestamp"}


@dataclass(frozen=True)
class AttributeType:
    """What an attribute holds.

    Attributes:
        values: The type of each value. A timestamp is in UTC.
        is_list: Whether an item has a list of values, and not just one.
    """

    values: ValueType
    is_list: bool = False

    def __str__(self) -> str:
        return f"list of {self.values}" if self.is_list else self.values


def widest(value_type: ValueType) -> ValueType:
    """Number for integer, timestamp for date, and any other type itself."""
    return _WIDER.get(value_type, value_type)


def common_type(first: ValueType, second: ValueType) -> ValueType:
    """The narrowest type that holds the values of both."""
    if first == second:
        return first
    return widest(first) if widest(first) == widest(second) else "text"


def typed_column(size: int, rows: "np.ndarray", texts: "pa.Array", attribute_type: AttributeType) -> "pa.Array":
    """A cell for each of `size` items, where item `rows[i]` has the value `texts[i]`. Lists are sorted."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    values = texts.cast(pa.type_for_alias(_ARROW_NAMES[attribute_type.values]))
    if not attribute_type.is_list:
        places = np.full(size, -1)
        places[rows] = np.arange(len(rows))
        return values.take(pa.array(places, mask=places < 0))
    order = pc.sort_indices(pa.table({"row": rows, "value": values}), [("row", "ascending"), ("value", "ascending")])
    counts = np.bincount(rows, minlength=size)
    offsets = pa.array(np.concatenate([[0], counts.cumsum()]), pa.int32())
    return pa.ListArray.from_arrays(offsets, values.take(order), mask=pa.array(counts == 0))
