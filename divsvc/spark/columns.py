"""Finding divsvc's columns in a Spark DataFrame, by the names that the one reader of tables knows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import ArrayType, AtomicType, DataType, NumericType, StructType

from divsvc.arguments import ColumnNames
from divsvc.errors import OptionError
from divsvc.ingest.columns import ITEM, KEY_NAMES, USER, Column, check_mapping, known_names, match, places_of
from divsvc.ingest.list_groups import is_request_column
from divsvc.ingest.nested_layout import Field, find_layout
from divsvc.ingest.order_rivals import OrderSource, find_rivals
from divsvc.ingest.scores import SCORE_COLUMNS, Ordering, choose_ordering
from divsvc.spark.executor import Doubts

SOURCE = "the DataFrame"


class Scores(NamedTuple):
    frame: DataFrame  # user_id, item_id, and the columns of `ordering` and `doubts`
    ordering: Ordering
    doubts: Doubts


def named(frame: DataFrame, wanted: Sequence[Column]) -> DataFrame:
    """Those of the columns that it has, under divsvc's names."""
    frame = _without_empty_keys(frame)
    return _renamed(frame, match(SOURCE, frame.columns, wanted, {}, mappable=False))


def named_scores(frame: DataFrame, columns: object) -> Scores:
    wanted = [USER if column.name == USER.name else column for column in SCORE_COLUMNS]
    mapping = check_mapping(wanted, columns)
    frame, mapping = _unnest_items(_without_empty_keys(frame), known_names(wanted, mapping), mapping)
    places = match(SOURCE, frame.columns, wanted, mapping, mappable=True)
    ordering = choose_ordering(SOURCE, frame.columns, places, mapping)
    used = {name: place for name, place in places.items() if name in KEY_NAMES or name in ordering.headings}
    doubts = _find_doubts(frame, used, ordering, mapping)
    return Scores(_renamed(frame, used | doubts.column_indices), ordering, doubts)


def _find_doubts(frame: DataFrame, used: Mapping[str, int], ordering: Ordering, mapping: ColumnNames) -> Doubts:
    unused = {name: index for index, name in enumerate(frame.columns) if index not in used.values()}
    chosen = OrderSource(ordering.by, ordering.headings[ordering.by], used[ordering.by])
    column = next(column for column in SCORE_COLUMNS if column.name == ordering.by)
    is_guess = bool(places_of([chosen.column_name], column.guesses + column.hints))
    types = [field.dataType for field in frame.schema]
    numbers = {name: index for name, index in unused.items() if isinstance(types[index], NumericType)}
    requests = {
        name: index
        for name, index in unused.items()
        if is_request_column(name) and isinstance(types[index], AtomicType)
    }
    return Doubts(
        chosen,
        find_rivals(chosen, numbers, mapping, is_guess),
        {} if USER.name in mapping else requests,
        frame.columns[used[USER.name]],
    )


def _without_empty_keys(frame: DataFrame) -> DataFrame:
    """divsvc's own tables have item_id and item_key, and the key is empty where ids are integers."""
    if not isinstance(frame, DataFrame):
        raise OptionError(f"a Spark DataFrame is needed, not {type(frame).__name__}")
    twins = [key for name, key in KEY_NAMES.items() if {name, key} <= set(frame.columns)]
    return frame.drop(*(key for key in twins if frame.where(frame[key].isNotNull()).isEmpty()))


def _unnest_items(
    frame: DataFrame, known: set[str], mapping: dict[str, str | int | None]
) -> tuple[DataFrame, dict[str, str | int | None]]:
    """A row for each item, as the one reader of tables gives it; and the mapping, with the items' column."""
    fields = [
        field
        for index, column in enumerate(frame.schema)
        for field in _list_fields(index, (column.name,), column.dataType)
    ]
    layout = find_layout(SOURCE, fields, known, mapping)
    if layout is None:
        return frame, mapping

    def select_field(field: Field) -> SparkColumn:
        return reduce(lambda column, name: column[name], field.path[1:], functions.col(f"c{field.column_index}"))

    item_list = select_field(layout.item_list)
    numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    # Each list is exploded with the items, so that no row carries a copy of a whole list.
    lists = list(dict.fromkeys(output.field for output in layout.outputs if output.is_unnested and output.field))
    # A list of another length than the items' gives missing values, which fail the task if the list is read.
    aligned = [
        functions.when(functions.size(column) == functions.size(item_list), column).otherwise(functions.array())
        for column in map(select_field, lists)
    ]
    zipped = functions.arrays_zip(*(column.alias(f"l{index}") for index, column in enumerate(aligned)))
    entries = numbered.select("*", functions.posexplode(zipped))
    columns = []
    for output in layout.outputs:
        if output.field is None:
            column = functions.col("pos") + 1
        elif output.is_unnested:
            column = functions.col("col")[f"l{lists.index(output.field)}"]
            column = column if output.entry_name is None else column[output.entry_name]
        else:
            column = select_field(output.field)
        columns.append(column.alias(output.name))
    item_column = {ITEM.name: layout.item_column} if layout.item_column else {}
    return entries.select(*columns), mapping | item_column


def _list_fields(index: int, path: tuple[str, ...], data_type: DataType) -> Iterator[Field]:
    if isinstance(data_type, StructType):
        for field in data_type:
            yield from _list_fields(index, (*path, field.name), field.dataType)
    elif isinstance(data_type, ArrayType):
        entry_type = data_type.elementType
        yield Field(index, path, True, tuple(entry_type.names) if isinstance(entry_type, StructType) else ())
    else:
        yield Field(index, path)


def _renamed(frame: DataFrame, places: Mapping[str, int]) -> DataFrame:
    """By position, as a column's own name may hold a dot or stand twice."""
    numbered = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
    return numbered.select(*(numbered[f"c{place}"].alias(name) for name, place in places.items()))
