"""Checking how an expression uses text columns, and explaining its type errors in terms of the items' columns."""

import re
from collections.abc import Iterator, Mapping
from typing import cast

import pyarrow as pa

from divsvc.errors import OptionError
from divsvc.ingest.attributes import UnfitCell, read_attribute
from divsvc.methods.lookup import Lookup
from divsvc.reranking.expression_tree import Node, get_children, get_function_name, get_type
from divsvc.storage.attributes import ColumnFormat
from divsvc.values.ambiguity import Ambiguities
from divsvc.values.attribute_types import ValueType
from divsvc.values.ids import as_list

_ORDERING = re.compile(r"COMPARE_(LESSTHAN|GREATERTHAN|(NOT_)?BETWEEN).*|greatest|least|list_(max|min|sort)")
_EQUALITY = re.compile(r"COMPARE_(EQUAL|NOTEQUAL|(NOT_)?(IN|DISTINCT_FROM))|(list_|array_)?contains|(list|array)_has.*")
# These yield an operand's values, or elements of it, with their digits and separators.
_VALUE_PRESERVING = re.compile(
    r"CASE_EXPR|COLLATE|OPERATOR_(COALESCE|NULLIF|TRY)|ARRAY_(EXTRACT|CONSTRUCTOR)|coalesce|if|ifnull|nullif|lower|upper"
    r"|[lu]case|[lr]?trim|replace|strip_accents|list_(any_value|distinct|extract|filter|first|last|max|min|sort|value)"
)
_SHORT_YEAR = re.compile(r"\s*\d{1,3}[-/ ]\d+[-/ ]\d{1,2}\b")  # DuckDB casts 25-09-21 to a date in the year 25
_FRACTION = re.compile(r"\s*[-+]?\d*\.\d*[1-9]")  # and '9.5' to the integer 10
_DATE_LIKE = re.compile(r"\d+([-/.])\w+\1\d|\d:\d\d|^\d{4}-\d\d$|(?i:jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)")


def check_comparisons(tree: Node, items: pa.Table, parameters: Mapping[str, object], lookup: Lookup) -> None:
    """Raises `OptionError` if a comparison depends on a reading of a column or a text that the user has not given."""
    _Checker(items, parameters, lookup).visit(tree, {name.lower(): name for name in items.column_names})


def describe_type_error(error: Exception, items: pa.Table, lookup: Lookup) -> str:
    """In place of DuckDB's binder or conversion error: the types of the columns in use, and how to change them."""
    value = re.search(r"""(?:string|value|format|range):? (['"].*?['"])""", str(error))
    cause = "an operand has the wrong type" if value is None else f"the value {value[1]:.60} has the wrong type"
    return "; ".join([cause, *(_describe_column(name, items[name].type, lookup) for name in items.column_names[1:])])


def describe_text_column(column: Ambiguities) -> str:
    """Names the `types=` that reads the column, or else the value that keeps it from being read."""
    example = next((text for text in column.texts if any(map(str.isdigit, text))), None)
    if example is None:
        return f"{column.name!r} is text"
    value_type: ValueType = "date" if _DATE_LIKE.search(example) else "number"
    argument = f"types={ {column.name: value_type} } {column.argument_hint}"
    try:
        read_attribute(pa.array(column.texts), ColumnFormat("", True, is_type_given=True), value_type)
    except UnfitCell as unfit:
        return f"{column.name!r} is text, and {unfit.problem}. Correct or clear such values, and pass {argument}"
    return f"{column.name!r} is text, such as {example!r:.60}. To read it as a {value_type}, pass {argument}"


def _describe_column(name: str, kind: pa.DataType, lookup: Lookup) -> str:
    column = lookup.get_ambiguities(name)
    if pa.types.is_list(kind):
        if not _has_text(kind):
            return f"{name!r} is a list, so compare list_max({name}) or list_min({name}), or test it with IN"
        advice = f"{name!r} is a list, so test it as in 'value' IN {name}"
        if name not in lookup.attribute_names():
            return advice
        return f"{advice}; if each cell is one value, pass separator={ {name: ''} } {column.argument_hint}"
    if _has_text(kind):
        return describe_text_column(column)
    if pa.types.is_integer(kind) and not column.declarations.is_type_given and _are_dates(column):
        return f"{name!r} is a number. To read it as a date, pass types={ {name: 'date'} } {column.argument_hint}"
    if pa.types.is_temporal(kind):
        return f"{name!r} is a date or a time, written as in '2024-12-31'"
    return (
        f"{name!r} is {'empty' if pa.types.is_null(kind) else 'a boolean' if pa.types.is_boolean(kind) else 'a number'}"
    )


def _are_dates(column: Ambiguities) -> bool:
    try:
        read_attribute(pa.array(column.texts, pa.string()), ColumnFormat(), "date")
    except UnfitCell:
        return False
    return True


def _has_text(kind: pa.DataType) -> bool:
    return _has_text(kind.value_type) if pa.types.is_list(kind) else kind in (pa.string(), pa.large_string())


def _get_operation(node: Node) -> str:
    return get_function_name(node) or str(node.get("comparison_type", node["type"]))


class _Checker:
    def __init__(self, items: pa.Table, parameters: Mapping[str, object], lookup: Lookup) -> None:
        self._items = items
        self._parameters = parameters
        self._lookup = lookup
        self._checked: set[tuple[str, frozenset[str], bool]] = set()  # a long parameter may be used many times

    def visit(self, node: Node, columns: Mapping[str, str]) -> None:
        """`columns` maps each name in scope, in lower case, to the column that supplies its values."""
        children = get_children(node)
        operation = _get_operation(node)
        is_ordering = _ORDERING.fullmatch(operation)
        if is_ordering or (_EQUALITY.fullmatch(operation) and not self._is_substring_test(node, columns)):
            leaves = [leaf for child in children for leaf in _find_sources(child)]
            operands = frozenset().union(*map(self._get_given_texts, leaves))
            for name in sorted({_get_column(leaf, columns) for leaf in leaves} - {""}):
                self._check_comparison(name, operands, bool(is_ordering))
        elif node["class"] == "CAST" and get_type(node)[0].startswith(("date", "timestamp")):
            for name in filter(None, (_get_column(leaf, columns) for leaf in _find_sources(children[0]))):
                if _has_text(self._items[name].type):
                    column = self._lookup.get_ambiguities(name)
                    if any(map(_SHORT_YEAR.match, column.texts)):
                        raise OptionError(describe_text_column(column))
        for child in children:
            if child["class"] == "LAMBDA":
                variable = cast(dict[str, list[str]], child["lhs"])["column_names"][0].lower()
                self.visit(child, {**columns, variable: _get_column(children[0], columns)})
            else:
                self.visit(child, columns)

    def _check_comparison(self, name: str, operands: frozenset[str], is_ordering: bool) -> None:
        if (name, operands, is_ordering) in self._checked:
            return
        self._checked.add((name, operands, is_ordering))
        kind = self._items[name].type
        if not _has_text(kind):
            for operand in sorted(operands):
                if pa.types.is_temporal(kind) and _SHORT_YEAR.match(operand):
                    raise OptionError(f"the date {operand!r:.60} is ambiguous; write it as '2024-12-31'")
                if pa.types.is_integer(kind) and _FRACTION.match(operand):
                    raise OptionError(f"the text {operand!r:.60} would be rounded; give it as a number, without quotes")
            return
        column = self._lookup.get_ambiguities(name)
        if not is_ordering:
            for operand in sorted(operands):
                column.check_equality(operand)
        elif column.is_order_ambiguous(operands):
            raise OptionError(f"{describe_text_column(column)}. To compare it as text, pass types={ {name: 'text'} }")

    def _is_substring_test(self, node: Node, columns: Mapping[str, str]) -> bool:
        """`contains` and `IN` test for a substring unless their container is a list."""
        if get_function_name(node) != "contains":
            return False
        names = [_get_column(leaf, columns) for leaf in _find_sources(get_children(node)[0])]
        return any(name and not pa.types.is_list(self._items[name].type) for name in names)

    def _get_given_texts(self, node: Node) -> list[str]:
        if node["class"] == "PARAMETER":
            return [value for value in as_list(self._parameters[str(node["identifier"])]) if isinstance(value, str)]
        literal = cast(Node, node.get("literal", {}))
        return [str(literal.get("text", ""))] if literal.get("kind") == "STRING" else []


def _get_column(node: Node, columns: Mapping[str, str]) -> str:
    """The column that a node names, or ""."""
    return columns.get(".".join(cast(list[str], node.get("column_names", []))).lower(), "")


def _find_sources(node: Node) -> Iterator[Node]:
    """The columns, constants and other nodes whose values `node` passes on."""
    operation = _get_operation(node)
    children = get_children(node)
    if operation == "replace" or operation.endswith("trim"):
        children = children[:1]
    if _VALUE_PRESERVING.fullmatch(operation) or (node["class"] == "CAST" and "literal" in children[0]):
        for child in children:
            yield from _find_sources(child)
    else:
        yield node
