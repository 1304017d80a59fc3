"""What a cell of labels holds. Genres and attributes are read here, whichever door they come through."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import Decimal

from divsvc.errors import OptionError
from divsvc.values.ids import LARGEST_EXACT_FLOAT
from divsvc.values.label_lists import find_lists, parse_list
from divsvc.values.label_separators import Splitting, continue_splitting, find_splitting, has_pipes_inside_labels

Labels = tuple[str, ...]

PIPE = "|"

# How databases and data frames write a missing value. "NA" and "None" can be real values of an attribute.
NO_LABEL = frozenset({"", r"\N", "NULL", "null", "NaN", "nan", "<NA>", "NaT", "N/A", "n/a", "#N/A"})
NO_GENRE = frozenset({"(no genres listed)", "unknown", "none", "na"})  # in any case

_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)\.0")
BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


@dataclass(frozen=True)
class LabelColumn:
    """A column's labels, row by row, and the separator that was found for it, if one was besides `|`."""

    rows: list[Labels]
    found_separator: str | None


@dataclass(frozen=True)
class KnownLabels:
    """What a stored column shows, for reading a few more cells of it."""

    labels: frozenset[str]
    separator: str | None  # that was found for it
    has_lists: bool


@dataclass(frozen=True)
class TextFormat:
    """How the texts of one column hold their labels."""

    mark: str  # that always separates labels; "" for none
    genres: bool
    lists: frozenset[str] = frozenset()  # the texts that are lists in brackets
    splitting: Splitting | None = None

    @property
    def found_separator(self) -> str | None:
        return None if self.splitting is None else self.splitting.separator

    def labels(self, text: str) -> Labels:
        if text in self.lists:
            return _labels(parse_list(text), self.genres)
        if not _is_label(text.strip(), self.genres):
            return ()
        parts = text.split(self.mark) if self.mark else [text]
        if self.splitting is not None:
            parts = [part for piece in parts for part in self.splitting.split(piece)]
        return _sorted(map(_spelling, parts), self.genres)


def read_labels(
    cells: Iterable[object], separator: str | None = None, *, genres: bool = False
) -> list[tuple[str, ...]]:
    """The labels in each cell of a column: trimmed, without repeats, and sorted.

    Args:
        cells: The whole column, as a list, a numpy or Arrow array, or a pandas or Polars Series. A cell is
            missing, one value, a collection of values, a record with a `name`, or any of these saved as text.
            Only the distinct cells matter, not their order or how often each stands.
        separator: What stands between the labels in a text, or "" if a text is always one label. By default
            that is `|`, unless only a few names hold one; or a semicolon, comma or " / " where the parts recur.
        genres: Whether these are genres, for which "unknown" and "(no genres listed)" mean none.

    Returns:
        A tuple of labels for each cell.

    Raises:
        OptionError: If `separator` is not text.
    """
    return read_label_column(cells, separator, genres=genres).rows


def read_label_column(cells: Iterable[object], separator: str | None = None, *, genres: bool = False) -> LabelColumn:
    """As `read_labels`, and with the separator that was found."""
    if not isinstance(separator, str | None):
        raise OptionError(f"separator must be text such as ',' (or '' never to split), not {separator!r}")
    values = [cell if type(cell) is str else _plain(cell) for cell in get_cells(cells)]
    texts = {value for value in values if isinstance(value, str)}
    text_format = find_text_format(texts, separator, genres)
    labels_of = {text: text_format.labels(text) for text in texts}
    rows = [labels_of[value] if isinstance(value, str) else _labels(value, genres) for value in values]
    return LabelColumn(rows, text_format.found_separator)


def find_text_format(
    texts: set[str], separator: str | None, genres: bool, known: KnownLabels | None = None
) -> TextFormat:
    """From a column's distinct texts, and from what is `known` if they are only some of them."""
    if separator == "":
        return TextFormat("", genres)
    filled = {text for text in texts if _is_label(text.strip(), genres)}
    single_labels = known.labels if known and not known.has_lists else frozenset()
    lists = frozenset(find_lists(filled | single_labels if single_labels else filled) & filled)
    if separator:
        return TextFormat(separator, genres, lists)
    unbracketed = filled - lists
    if genres or _is_pipe_separator(unbracketed, known):
        return TextFormat(PIPE, genres, lists, _find_other_splitting(unbracketed, genres, known))
    return TextFormat(
        "", genres, lists, _find_other_splitting({text for text in unbracketed if PIPE not in text}, genres, known)
    )


def label_of(value: object) -> str:
    """The one spelling of a single value: "3" for 3, 3.0 and "3.0"; "true" for True and "TRUE"; "" if missing."""
    value = _plain(value)
    if value is None:
        return ""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) <= LARGEST_EXACT_FLOAT
        return str(int(value) if is_whole else value)
    if isinstance(value, str | int):
        return _spelling(str(value))
    if isinstance(value, Decimal):
        return format(value.normalize(), "f")
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return moment.date().isoformat() if moment.time() == time() else str(moment)
    if isinstance(value, Mapping):
        return json.dumps({str(key): field for key, field in value.items()}, ensure_ascii=False, default=str)
    return _spelling(str(value))


def _spelling(text: str) -> str:
    """Text as the value that it was saved from would be spelt."""
    text = text.strip()
    if text.endswith(".0") and _WHOLE_NUMBER.fullmatch(text):
        return text.removesuffix(".0")
    return BOOLEANS.get(text, text)


def get_cells(column: Iterable[object]) -> Iterable[object]:
    """Plain values where a library can make them at once. Short floats stay as they are, for `_plain`."""
    kind = str(getattr(column, "dtype", None) or getattr(column, "type", "")).lower()
    if kind in ("float32", "float", "float16", "halffloat") and hasattr(column, "__array__"):
        return column.__array__()
    if kind.startswith("datetime64"):
        return column
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return column


def _plain(value: object) -> object:
    """A library's value as Python's own, and every kind of missing value as None."""
    if value is None or type(value) in (str, int, list, tuple):
        return value
    if type(value) is float:
        return None if math.isnan(value) else value
    kind = type(value).__name__
    if kind in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if kind in ("float32", "float16"):  # widened, 0.1 would become 0.10000000149
        value = float(str(value))
    elif kind == "datetime64":  # in nanoseconds it would become an integer
        value = value.astype("datetime64[us]").tolist()  # type: ignore[attr-defined]
    else:
        for method in ("as_py", "to_pylist", "to_list", "tolist"):
            if hasattr(value, method):
                value = getattr(value, method)()
                break
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | Decimal) and value != value:
        return None
    return value


def _is_pipe_separator(texts: set[str], known: KnownLabels | None) -> bool:
    if known is None:
        return not has_pipes_inside_labels(texts)
    if any(PIPE in label for label in known.labels):
        return known.has_lists and texts.isdisjoint(label for label in known.labels if PIPE in label)
    return known.has_lists or not has_pipes_inside_labels(texts | known.labels)


def _find_other_splitting(texts: set[str], genres: bool, known: KnownLabels | None) -> Splitting | None:
    """A cell such as `Home, Garden|Tools` shows that the column's commas belong to its labels."""
    piped = {text for text in texts if PIPE in text}
    unpiped = (texts - piped) | {piece for text in piped for piece in text.split(PIPE)}
    if known is None:
        splitting = find_splitting(unpiped, genres)
    else:
        splitting = continue_splitting(unpiped, genres, known.labels, known.separator)
    if splitting is None or any(splitting.separator in text for text in piped):
        return None
    return splitting


def _labels(value: object, genres: bool) -> Labels:
    if type(value) in (int, float):
        return (label_of(value),)
    return _sorted(map(label_of, _elements(value)), genres)


def _sorted(labels: Iterable[str], genres: bool) -> Labels:
    return tuple(sorted({label for label in labels if _is_label(label, genres)}))


def _elements(value: object) -> Iterator[object]:
    """The single values in a cell, however they are nested. A record stands for its name."""
    value = _plain(value)
    if isinstance(value, list | tuple | set | frozenset):
        for element in value:
            if type(element) is str:
                yield element
            else:
                yield from _elements(element)
    elif isinstance(value, Mapping):
        names = [field for key, field in value.items() if str(key).lower() == "name"]
        if names:
            yield from _elements(names)
        elif any(field is not None for field in value.values()):
            yield value
    else:
        yield value


def _is_label(text: str, genres: bool) -> bool:
    return text not in NO_LABEL and not (genres and text.lower() in NO_GENRE)
