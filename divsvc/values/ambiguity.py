"""Raising where a rule's result depends on how a text column is read, and the user has not said how.

The checks need only the column's distinct values and its `Declarations`. So they are the same for a stored catalogue,
whichever release loaded it, for a table and for arrays.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from divsvc.errors import OptionError
from divsvc.values.dates import parse_date
from divsvc.values.label_overlaps import LabelOverlaps
from divsvc.values.labels import label_of
from divsvc.values.numbers import DECIMAL_MARKS, read_number, split_unit

_DIGIT = re.compile(r"\d")
_NUMBER_OR_DATE = re.compile(
    r"[^\w]{0,2}\d|[^\W\d]{1,3}[^\w-]{1,2}\d|(?i:jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)\w*\W+\d"
)
# With each digit as 0: values that all have one such shape sort as text as they do as numbers or times.
_SORTABLE_SHAPE = re.compile(r"\D*0+\D*|0000[-/ QW][-/ T:0QW]*|00:00(:00)?")
_CLOCK = re.compile(r"[ T]\d{1,2}:\d\d.*")


class Declarations(NamedTuple):
    """What is known of a column besides its values."""

    is_type_given: bool = False
    is_separator_given: bool = False
    is_list: bool = False


BUILT_IN = Declarations(is_type_given=True, is_separator_given=True)  # for a column such as the title


def fold_label(label: str) -> str:
    """The same for spellings that differ only in case, spacing or Unicode normalization."""
    return "".join(unicodedata.normalize("NFC", label).casefold().split())


def _has_shape(operand: str, shape: str) -> bool:
    """Or that of its leading fields, if it starts with a year: `2024` sorts correctly among values like `2024-01`."""
    operand_shape = _DIGIT.sub("0", operand)
    is_prefix = operand_shape.startswith("0000") and re.match(rf"{re.escape(operand_shape)}[-/ QWT:]", shape)
    return operand_shape == shape or bool(is_prefix)


class Ambiguities:
    """The other readings that one column's values allow."""

    def __init__(self, name: str, values: Sequence[object], declarations: Declarations, argument_hint: str) -> None:
        """`argument_hint` says where `types=` and `separator=` are passed."""
        self.name = name
        self.texts = [value for value in values if isinstance(value, str)]
        self.declarations = declarations
        self.argument_hint = argument_hint

    def check_labels(self, value: str | None = None) -> None:
        """Raises if grouping items by label, or finding those with `value`, depends on splitting a label."""
        overlap = None if self.declarations.is_separator_given else self._overlaps.find_overlap(value)
        if overlap is not None:
            raise OptionError(
                f"{self.name!r} has the value {overlap.label!r:.100}, which may be one label, or several with "
                f"{overlap.part!r:.60} among them. Pass separator={ {self.name: overlap.separator} } to split it, or "
                f"separator={ {self.name: ''} } to keep it whole, {self.argument_hint}"
            )

    def check_equality(self, value: object) -> None:
        """Raises if an item has `value` under another reading of the column, and not under this one."""
        label = label_of(value)
        self.check_labels(label)
        if self.declarations.is_type_given or not _DIGIT.match(label.lstrip("-")):
            return
        number = read_number(label)
        text, value_type = self._typed_readings.get(label if number is None else label_of(number), (label, ""))
        if text != label:
            raise OptionError(
                f"{self.name!r} is text, so {text!r:.60} does not equal {value!r:.60}. Pass "
                f"types={ {self.name: value_type} } to read it as a {value_type}, or types={ {self.name: 'text'} } to "
                f"compare it as text, {self.argument_hint}"
            )

    def is_order_ambiguous(self, operands: Collection[str]) -> bool:
        """Whether the values and `operands` may sort otherwise as numbers or dates than they do as text."""
        if self.declarations.is_type_given or not self._shapes:
            return False
        if len(self._shapes) == 1:
            (shape,) = self._shapes
            if _SORTABLE_SHAPE.fullmatch(shape) and all(_has_shape(operand, shape) for operand in operands):
                return False
        return any(map(_NUMBER_OR_DATE.match, operands)) if operands else self._has_numbers_or_dates

    @cached_property
    def _has_numbers_or_dates(self) -> bool:
        return any(map(_NUMBER_OR_DATE.match, self._shapes))

    @cached_property
    def cap_codes(self) -> list[int] | None:
        """By value, the index of its first spelling; None if no value has two, or the column is given as exact text.

        A cap counts `Acme` and `ACME` together, and so holds whether or not they are one brand. A value with a digit
        may be a case-sensitive id, such as `a0B3x`, so it has one spelling.
        """
        if self.declarations.is_type_given and self.name != "genres":
            return None
        first_indices: dict[str, int] = {}
        keys = (text if _DIGIT.search(text) else fold_label(text) for text in self.texts)
        codes = [first_indices.setdefault(key, index) for index, key in enumerate(keys)]
        return codes if len(first_indices) < len(codes) else None

    @cached_property
    def _overlaps(self) -> LabelOverlaps:
        return LabelOverlaps(self.texts, self.declarations.is_list)

    @cached_property
    def _shapes(self) -> set[str]:
        """Of the values that have digits. All values without one have the shape ""."""
        shapes = {_DIGIT.sub("0", text) if _DIGIT.search(text) else "" for text in self.texts}
        return shapes if any(shapes) else set()

    @cached_property
    def _typed_readings(self) -> dict[str, tuple[str, str]]:
        """By canonical number or date: a value that spells it in another way, and the type that reads it."""
        readings: dict[str, tuple[str, str]] = {}
        labels = set(self.texts)
        for text in filter(_NUMBER_OR_DATE.match, self.texts):
            if text.isdigit() or label_of(read_number(text)) == text:  # a code such as 007, or already canonical
                continue
            digits, unit = split_unit(text)
            if unit and digits in labels:  # two labels, such as the age ratings 12 and 12A
                continue
            numbers = {read_number(digits, mark) for mark in DECIMAL_MARKS} - {None}
            dates = () if numbers or _CLOCK.search(text) else parse_date(text).values()
            readings |= {label_of(number): (text, "number") for number in numbers}
            readings |= {str(date): (text, "date") for date in dates if str(date) != text}
        return readings
