"""The habits of MovieLens's table of movies, which hold whether `load` or `load_items` reads it."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.cells import TYPES

_YEAR = re.compile(r"\(\s*(1[89]\d\d|20\d\d)(?:\s*[-\u2013]\s*\d{0,4})?\s*\)")
_RENAMED_GENRES = {"Children's": "Children"}  # from the older releases' name


def year_of(title: str | None) -> int | None:
    """The last year in brackets; of a range, its start."""
    years = _YEAR.findall(title or "")
    return int(years[-1]) if years else None


def years_of(titles: pa.ChunkedArray) -> pa.Array:
    return pa.array([year_of(title) for title in titles.to_pylist()], pa.int32())


def with_current_names(genres: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The genres under the names that the newer releases use."""
    if not pc.any(pc.is_in(pc.list_flatten(genres), pa.array(list(_RENAMED_GENRES)))).as_py():
        return genres
    renamed = [sorted({_RENAMED_GENRES.get(genre, genre) for genre in row}) for row in genres.to_pylist()]
    return pa.array(renamed, TYPES["labels"])
