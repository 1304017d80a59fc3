"""Unused columns that could say which list a row is in. Reading past one would merge several lists into one."""

from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from divsvc.errors import DataError
from divsvc.ingest.columns import Column, plain, split_words
from divsvc.ingest.nested import Unnested
from divsvc.ingest.order_rivals import format_option
from divsvc.ingest.reader import TableReader

_ID_WORDS = "id key uuid guid no nr num number idx index code hash"
_LABEL_WORDS = f"{_ID_WORDS} name text string"
# What a user may have several lists for.
_REQUEST_WORDS = "query qid question search request session list slate"
# What else a list may be for.
_OWNER_WORDS = (
    "q keyword prompt anchor context basket cart playlist user username uid customer account profile member "
    "subscriber visitor viewer reader listener player shopper buyer client person student household device email "
    "recipient segment cohort audience tenant"
)
# Those of both that may also name or describe an item, as the questions of an FAQ and the contexts of a corpus do.
_CONTENT_WORDS = "question keyword prompt context segment playlist player profile person device"
# What describes an item, or how it was retrieved.
_DESCRIPTION_WORDS = (
    "title brand category subcategory genre genres tag tags label class type kind colour color size price year "
    "seller vendor supplier merchant manufacturer publisher author artist director creator album series collection "
    "department family parent doc document file chunk page section language currency stock rating score rank "
    "source model retriever generator algorithm method version run shard partition part embedding vector "
    "raters average count popularity views clicks sales votes weight discount quantity length status reason studio"
)
_FLAGS = pa.array(["0", "1", "true", "false", "yes", "no"])


def is_request_column(name: str) -> bool:
    """Whether a column's name is like `query_id`, and not like `query_length`."""
    return _find_subject(name) in _REQUEST_WORDS.split()


def validate_one_list_per_user(source: str, column_name: str, users: pa.Array, values: pa.Array, hint: str) -> None:
    """Raise if `values` divide a user's rows into groups, unless each group is one row. The arrays are by row."""
    rows = pa.table({"user": users, "value": values}).drop_null()
    pairs = rows.group_by(["user", "value"]).aggregate([])
    if pc.count_distinct(pairs["user"]).as_py() < len(pairs) < len(rows):
        raise DataError(
            f"{source} has several values of {column_name!r} for one user, so it may hold a list for each. "
            f"Give one list for each user; or to merge each user's rows into one, {hint}"
        )


def validate_lists(table: TableReader, item_attributes: Collection[str] = ()) -> None:
    """Raise if the table may hold more lists than it would be read as. Naming its user column, or None, settles that.

    Args:
        table: A table of scores or of lists.
        item_attributes: The catalogue's attributes. A column with such a name describes the item.
    """
    if "user_id" in table.mapping:
        return
    attributes = set(map(plain, item_attributes))
    unused = {name: index for name, index in table.others().items() if plain(name) not in attributes}
    if "user_id" in table:
        for name in filter(is_request_column, unused):
            _validate_users_lists(table, name, unused[name])
        return
    ranks = _read_labels(table, table.places["rank"]) if "rank" in table and unused else None
    has_tied_ranks = ranks is not None and len(pc.unique(ranks)) < len(ranks)
    for name, index in unused.items():
        if _may_identify_lists(table, name, index, has_tied_ranks):
            problem = f"has no user column, and {name!r} could say which list a row is in"
            raise DataError(f"{table.name} {problem}. {_advise(table, name)}")
    if isinstance(table.source, Unnested) and table.source.count_lists() > 1:
        raise DataError(f"{table.name} has several lists of items and no user column. {_advise(table, '...')}")


def _advise(table: TableReader, name: str) -> str:
    if not table.is_mappable:
        return "For a list for each of its values, rename that column to user_id; for one list, remove it"
    return (
        f"For a list for each, pass {format_option('user_id', name)}, or in add_pool keyed_by={name!r}; for one "
        "list, pass columns={'user_id': None} (--columns user_id=)"
    )


def _validate_users_lists(table: TableReader, name: str, index: int) -> None:
    rows = _read_label_columns(table, user=table.places["user_id"], value=index)
    if rows is not None:
        hint = f"pass {format_option('user_id', table.heading('user_id'))}" if table.is_mappable else "remove it"
        validate_one_list_per_user(table.name, name, rows["user"], rows["value"], hint)


def _may_identify_lists(table: TableReader, name: str, index: int, has_tied_ranks: bool) -> bool:
    """By its name; or else by its values, if they divide the rows as the lists of a recommender's output would."""
    subject = _find_subject(name)
    if subject in _DESCRIPTION_WORDS.split():
        return False
    values = _read_labels(table, index)
    if values is None:
        return False
    counts = pc.value_counts(values)
    sizes = counts.field("counts").to_numpy()
    if len(sizes) < 2:
        return False
    if subject in f"{_REQUEST_WORDS} {_OWNER_WORDS}".split():
        return sizes.max() > 1 or plain(name) not in _CONTENT_WORDS.split()
    if sizes.max() == 1:
        return False
    if split_words(name)[-1] in _ID_WORDS.split():
        return True
    labels = pc.utf8_lower(counts.field("values").drop_null())
    is_flag = pc.all(pc.is_in(labels, _FLAGS)).as_py()
    is_measurement = pc.any(pc.match_substring_regex(labels, r"^-?\d*\.\d*[1-9]")).as_py()
    if is_measurement or (is_flag and not has_tied_ranks):
        return False
    return bool(sizes.min() == sizes.max()) or (has_tied_ranks and _do_ranks_restart(table, index))


def _do_ranks_restart(table: TableReader, index: int) -> bool:
    """Whether each value of the column has distinct ranks, which start at the same number."""
    rows = table.read_columns({Column("value", "text"): index, Column("rank", "number"): table.places["rank"]})
    groups = rows.group_by("value").aggregate([("rank", "min"), ("rank", "count_distinct")])
    return len(pc.unique(groups["rank_min"])) == 1 and pc.sum(groups["rank_count_distinct"]).as_py() == len(rows)


def _find_subject(name: str) -> str:
    """The last word that says what a column holds: `query` for `search_query_id`, `queryid` and `QueryText`."""
    words = [word for word in split_words(name) if word not in _LABEL_WORDS.split() and not word.isdigit()]
    if not words or (len(words) > 1 and split_words(name)[-1] == "list"):  # as in `tag_list`
        return ""
    stem = words[-1].removesuffix("id")
    return stem if stem in f"{_REQUEST_WORDS} {_OWNER_WORDS}".split() else words[-1]


def _read_labels(table: TableReader, index: int) -> pa.ChunkedArray | None:
    rows = _read_label_columns(table, value=index)
    return None if rows is None else rows["value"]


def _read_label_columns(table: TableReader, **indices: int) -> pa.Table | None:
    """As text. None if a column can't be read so, as an unused one may hold anything."""
    with suppress(DataError):
        return table.read_columns({Column(name, "text"): index for name, index in indices.items()})
    return None
