"""Deciding, from its schema alone, how a table with a row for each list becomes one with a row for each item."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from divsvc import checks
from divsvc.arguments import ColumnNames
from divsvc.errors import DataError
from divsvc.ingest.columns import ITEM, USER, columns_option, plain

ITEM_NAMES = frozenset(map(plain, (ITEM.name, *ITEM.aliases)))
_POSSIBLE_ITEM_NAMES = ITEM_NAMES | frozenset(map(plain, (*ITEM.guesses, *ITEM.hints)))
# Names of a list of item ids, by precedence: a recommender's output may stand beside its input.
_ITEM_LIST_NAMES = (
    {"recommendeditems", "recommendeditemids", "recommended", "recommendations", "recs"},
    {"candidates", "itemlist", *_POSSIBLE_ITEM_NAMES, *(f"{name}s" for name in _POSSIBLE_ITEM_NAMES)},
)


class Field(NamedTuple):
    """A column, or a field of a struct column at any depth, that is not itself a struct."""

    column_index: int
    path: tuple[str, ...]  # the column's name, then those of the struct fields
    is_list: bool = False
    entry_names: tuple[str, ...] = ()  # of a list of structs

    @property
    def full_name(self) -> str:
        return ".".join(self.path)

    @property
    def short_name(self) -> str:
        """Also for a column such as `input.userId`, as `pandas.json_normalize` names it."""
        return self.path[-1].rpartition(".")[2]


class Output(NamedTuple):
    """A column of the unnested table."""

    name: str
    field: Field | None  # None for the entry's position in its list, from 1
    is_unnested: bool = False  # otherwise the value is repeated for each entry
    entry_name: str | None = None  # the field of a list of structs


class Layout(NamedTuple):
    item_list: Field
    outputs: list[Output]
    item_column: str | None  # the output that holds the items, unless the structs' field names say so


def find_layout(source: str, fields: Sequence[Field], known: set[str], mapping: ColumnNames) -> Layout | None:
    """None unless the items are in lists. A list that describes an item, such as its genres, is not unnested.

    Args:
        source: The table's name, for messages.
        fields: The table's schema.
        known: The plain names of the requested columns.
        mapping: The caller's `columns`, checked.
    """
    if not {plain(USER.name), plain(ITEM.name)} <= known:
        return None
    mapped = {name: plain(str(column)) for name, column in mapping.items() if column is not None}
    mapped_item = mapped.pop(ITEM.name, None)
    names = _choose_names(fields, known)
    id_lists = [field for field in fields if field.is_list and not field.entry_names]
    if mapped_item is not None:
        candidates = [field for field in id_lists if plain(names[field]) == mapped_item]
        if candidates:
            return _lay_out_id_lists(candidates[0], names, known)
    scalars = {plain(field.full_name) for field in fields if not field.is_list} - set(mapped.values())
    if scalars & ITEM_NAMES or mapped_item in scalars:
        return None

    # Beside a name such as `id`, or the caller's own, only a struct with an item's usual name holds the items.
    column_names = {plain(field.path[0]) for field in fields}
    may_have_items = len(column_names & known) > 1 or bool(scalars & _POSSIBLE_ITEM_NAMES)
    entry_names = ITEM_NAMES | {mapped_item} if may_have_items else known - column_names
    candidates = [field for field in fields if entry_names & set(map(plain, field.entry_names))]
    if candidates:
        return _lay_out_structs(_require_one(source, candidates, "keep one of those columns"), names)

    if mapped_item is None and not scalars & _POSSIBLE_ITEM_NAMES:
        for list_names in _ITEM_LIST_NAMES:
            candidates = [field for field in id_lists if plain(field.short_name) in list_names]
            if candidates:
                hint = f"keep one of those columns, or name it with {columns_option(ITEM.name)}"
                return _lay_out_id_lists(_require_one(source, candidates, hint), names, known)
    return None


def _choose_names(fields: Sequence[Field], known: set[str]) -> dict[Field, str]:
    """A field has its short name, unless another has the same or its full name is requested."""
    counts = Counter(plain(field.short_name) for field in fields)
    counts.update(plain(name) for field in fields for name in field.entry_names)
    return {
        field: field.full_name
        if counts[plain(field.short_name)] > 1 or plain(field.full_name) in known
        else field.short_name
        for field in fields
    }


def _require_one(source: str, candidates: Sequence[Field], hint: str) -> Field:
    if len(candidates) > 1:
        lists = checks.examples(field.full_name for field in candidates)
        raise DataError(f"{source} has several lists of items ({lists}); {hint}")
    return candidates[0]


def _lay_out_structs(item_list: Field, names: dict[Field, str]) -> Layout:
    outputs = [Output(name, field) for field, name in names.items() if field != item_list]
    outputs += [Output(name, item_list, True, name) for name in item_list.entry_names]
    return Layout(item_list, outputs, None)


def _lay_out_id_lists(item_list: Field, names: dict[Field, str], known: set[str]) -> Layout:
    """The other lists are parallel to that of the ids. If none of them is requested, the ids' order is their rank."""
    outputs = []
    for field, name in names.items():
        is_plural = field.is_list and plain(name) not in known and plain(name).removesuffix("s") in known
        outputs.append(Output(name[:-1] if is_plural and field != item_list else name, field, field.is_list))
    parallel = {plain(output.name) for output in outputs if output.is_unnested and output.field != item_list}
    if "rank" in known and not parallel & known and "rank" not in map(plain, names.values()):
        outputs.append(Output("rank", None, True))
    return Layout(item_list, outputs, names[item_list])
