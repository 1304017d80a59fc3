"""Columns of labels. `divsvc.values.labels` says what a cell holds; plain texts are spared Python here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.errors import DataError
from divsvc.ingest.cells import TYPES, characters_of, is_list, is_text
from divsvc.values.label_separators import SEPARATORS
from divsvc.values.labels import (
    BOOLEANS,
    NO_LABEL,
    PIPE,
    KnownLabels,
    TextFormat,
    find_text_format,
    read_label_column,
)

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what `str.strip` removes
_LIST_ENDS = "]})"


@dataclass(frozen=True)
class LabelLists:
    rows: pa.Array
    found_separator: str | None
    has_lists: bool  # whether cells were lists, if only of one label


def label_lists(
    cells: pa.Array | pa.ChunkedArray,
    separator: str | None,
    genres: bool,
    known: Callable[[], KnownLabels] | None = None,
) -> LabelLists:
    """The labels of a whole column. `known` gives the stored ones, if the cells are only some more rows."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    lists = _from_text(cells, separator, genres, known) if is_text(cells) else _from_values(cells, separator, genres)
    if genres and lists.has_lists and _are_flags(lists.rows):
        raise DataError("genres holds rows of flags such as [1, 0]; a table needs each item's genre names instead")
    return lists


def _are_flags(rows: pa.Array) -> bool:
    labels = set(pc.unique(rows.flatten()).to_pylist())
    return labels in ({"0", "1"}, {"false", "true"}) and pc.max(pc.list_value_length(rows)).as_py() == len(labels)


def _from_values(cells: pa.Array, separator: str | None, genres: bool) -> LabelLists:
    values = cells.to_pylist(maps_as_pydicts="lossy") if pa.types.is_map(cells.type) else cells
    labels = read_label_column(values, separator, genres=genres)
    return LabelLists(pa.array(labels.rows, TYPES["labels"]), labels.found_separator, is_list(cells))


def _from_text(
    cells: pa.Array, separator: str | None, genres: bool, known: Callable[[], KnownLabels] | None
) -> LabelLists:
    encoded = cells.fill_null("").dictionary_encode()
    texts = encoded.dictionary
    characters = characters_of(texts).tobytes()
    if any(sign.encode() in characters for sign in (*_LIST_ENDS, *SEPARATORS, PIPE)):
        text_format = find_text_format(set(texts.to_pylist()), separator, genres, known() if known else None)
    else:  # with no bracket and no separator anywhere, the column has nothing to show
        text_format = TextFormat(PIPE if separator is None else separator, genres)
    trimmed = pc.utf8_trim(texts, WHITESPACE)
    is_plain = _is_plain(texts, trimmed, text_format)
    plain = trimmed.filter(is_plain)
    plain_lists = pa.ListArray.from_arrays(np.arange(len(plain) + 1, dtype=np.int32), plain)
    other_lists = pa.array([text_format.labels(text) for text in texts.filter(~is_plain).to_pylist()], TYPES["labels"])
    places = np.where(is_plain, is_plain.cumsum(), len(plain) + (~is_plain).cumsum()) - 1
    rows = pa.concat_arrays([plain_lists, other_lists]).take(places[encoded.indices.to_numpy()])
    return LabelLists(rows, text_format.found_separator, bool(text_format.lists))


def _is_plain(texts: pa.Array, trimmed: pa.Array, text_format: TextFormat) -> np.ndarray:
    """Which texts are just their trimmed selves: neither split, missing nor spelt anew."""
    if text_format.genres:
        return np.zeros(len(texts), bool)
    exceptions = [pc.is_in(trimmed, pa.array([*NO_LABEL, *BOOLEANS])), pc.ends_with(trimmed, ".0")]
    exceptions += [pc.match_substring(texts, mark) for mark in (text_format.mark, text_format.found_separator) if mark]
    if text_format.lists:
        exceptions += [pc.ends_with(trimmed, end) for end in _LIST_ENDS]
    return ~np.logical_or.reduce([exception.to_numpy(zero_copy_only=False) for exception in exceptions])
