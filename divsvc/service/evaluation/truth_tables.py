"""A team's own table of held-out items or later events, for `split` and `evaluate`."""

import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError
from divsvc.ingest.columns import ITEM, RATING, TIME, USER, Column, columns_option, places_of
from divsvc.ingest.pairs import Pairs
from divsvc.ingest.reader import TableReader
from divsvc.ingest.relevance import RELEVANCE
from divsvc.service.evaluation.measuring import PARTS
from divsvc.storage import given_tables
from divsvc.storage.session import Session

PART = Column("part", "text", guesses=("split",), needed=False)


def open_truth(source: object, columns: object, reads_times: bool = False) -> TableReader:
    table = TableReader(source, (USER, ITEM, RATING, RELEVANCE, PART, *([TIME] if reads_times else [])), columns)
    if "relevance" not in table and "relevance" not in table.mapping and "rating" not in table.mapping:
        rivals = [heading for heading in table.others() if places_of([heading], RELEVANCE.hints)]
        if rivals:
            raise DataError(
                f"{table.name}: {' and '.join(map(repr, rivals))} could each say which rows are hits; "
                f"say which with {columns_option('relevance')}, or None for none"
            )
    return table


def truth_rows(session: Session, pairs: Pairs) -> pa.Table:
    """user_id, item_id, rating, rated_at and part, sorted, with each pair once. A column that it lacks is NULL."""
    table = pairs.table
    if pairs.rows == 0:
        raise DataError(f"{table.name} has no rows{' of known items' if table.rows else ''}")
    rows = given_tables.truth_pairs(session, pairs.relation(), set(table.columns))
    table.merged = pairs.rows - len(rows)
    if "part" in table:
        _check_parts(table, rows)
    misses = len(rows.filter(pc.field("rating") <= 0))
    if misses == len(rows):
        raise DataError(f"{table.name} has no hits: every rating or relevance in it is 0 or less")
    if misses:
        table.notes.append(f"A rating or relevance of 0 or less is no hit: {checks.counted(misses, 'pair')}")
    return rows.drop_columns("in_both")


def _check_parts(table: TableReader, rows: pa.Table) -> None:
    unknown = sorted(set(pc.unique(rows["part"]).to_pylist()) - set(PARTS))
    if unknown:
        raise DataError(f"{table.name} has the part {unknown[0]!r}; a truth table's parts are validation and test")
    in_both = len(rows.filter(pc.field("in_both")))
    if in_both:
        raise DataError(f"{table.name} has {checks.counted(in_both, 'pair')} of user and item in both parts")
