"""The column that says whether a row of a log is a hit, such as `label` or `clicked`."""

import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.columns import RATING, Column, columns_option, places_of
from divsvc.ingest.reader import TableReader

RELEVANCE = Column(
    "relevance",
    "number",
    guesses=("label", "grade", "rel", "relevant", "is_relevant", "gain", "clicked", "click", "is_click", "target"),
    needed=False,
    hints=("clicks", "is_clicked", "purchased", "bought", "converted", "liked", "is_like", "watched", "reward", "y"),
)


def include_relevance_as_rating(table: TableReader) -> bool:
    """Return whether the table has a relevance and no rating, and read the relevance as the rating if it marks misses.

    A relevance that is always above 0 says no more than the rows do, so it stays unused.
    """
    if "rating" in table.mapping:
        return False
    if "rating" in table:
        _validate_no_conflict(table)
        return False
    unused = table.others()
    for names in ((RELEVANCE.name,), RELEVANCE.guesses, RELEVANCE.hints):
        minimums = {name: _find_minimum(table, name) for name in unused if places_of([name], names)}
        headings = [name for name, minimum in minimums.items() if minimum is not None and minimum <= 0]
        if len(headings) > 1:
            raise DataError(
                f"{table.name}: {' and '.join(map(repr, headings))} could each say which rows are hits; "
                f"say which with {columns_option('rating')}, or None for none"
            )
        if headings:
            table.include(RATING._replace(blanks=True), unused[headings[0]])
        if any(minimum is not None for minimum in minimums.values()):
            return True
    return False


def _validate_no_conflict(table: TableReader) -> None:
    """Raise if a row has a rating above 0 and a relevance that marks a miss: only one of the two can be stored."""
    for heading in table.others():
        if not places_of([heading], (RELEVANCE.name, *RELEVANCE.guesses)):
            continue
        columns = (RATING._replace(blanks=True), RELEVANCE._replace(blanks=True))
        rating_heading = table.heading("rating")
        try:
            rows = TableReader(table.source, columns, {"rating": rating_heading, RELEVANCE.name: heading}).read()
        except DataError:  # not numeric
            continue
        conflict_count = len(rows.filter((pc.field("rating") > 0) & (pc.field(RELEVANCE.name) <= 0)))
        if conflict_count:
            raise DataError(
                f"{table.name} has {checks.counted(conflict_count, 'row')} with {rating_heading!r} above 0, which is a "
                f"hit, and {heading!r} of 0 or less, which is a miss; name the one to store with "
                f"{columns_option('rating')}"
            )


def _find_minimum(table: TableReader, heading: str) -> float | None:
    """None if the column is empty or not numeric."""
    try:
        column = TableReader(table.source, (RELEVANCE._replace(blanks=True),), {RELEVANCE.name: heading})
        minimums = [pc.min(batch[0]).as_py() for batch in column.batches()]
    except DataError:
        return None
    return min((minimum for minimum in minimums if minimum is not None), default=None)
