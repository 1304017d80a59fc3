"""An upper bound on the memory and work of an expression, computed before DuckDB binds it.

DuckDB's memory limit does not count the values that functions return, and its timeout interrupts neither planning nor
one vector's evaluation. Sizes are those of the mean item, and a unit of work is about a nanosecond.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from divsvc.errors import OptionError
from divsvc.reranking import expression_functions as functions
from divsvc.reranking.expression_functions import SCALAR, Size
from divsvc.reranking.expression_tree import Node, get_children, get_function_name, get_type

MAX_GROWTH = 16  # of a value's length over that of the columns and constants that it is computed from
FREE_LENGTH = 1_024  # allowed beyond that
MAX_PLAN_NODES = 20_000
MAX_CONSTANT_BYTES = 2**26
MAX_CONSTANT_WORK = 2 * 10**9
# For one item: a fixed allowance, and one for each byte that the item has in the expression's columns.
MAX_ITEM_BYTES = 2**20, 2**10
MAX_ITEM_WORK = 2**24, 2**12

VECTOR_SIZE = 2_048  # items that DuckDB evaluates at a time
QUERY_BYTES = 2**27
QUERY_WORK = 2 * 10**9

# DuckDB's macros and optimizer copy operands, so that nesting multiplies the size of the plan.
_PREDICATE_COPIES = 4
_MEMBERSHIP_COPIES = 8
_MACRO_COPIES = {"nullif": 2, "split_part": 4}
_SUBQUERY_NODES = 400  # `= ANY` is planned as a join
_MEMBERSHIP_TESTS = frozenset(("contains", "list_contains", "list_has", "array_contains", "array_has"))
_PREDICATE_CLASSES = ("BETWEEN", "COMPARISON", "SUBQUERY")
_REGEX_FUNCTIONS = ("regexp_extract", "regexp_full_match", "regexp_matches")
# Those that may compare each character of one argument with each of the others'.
_SEARCHES = re.compile(r"!?~~.*|.*like_escape|contains|instr|position|strpos|replace|.*split.*|.?trim|.*strptime")
_REGEX_CHARACTER_WORK = 5_000  # to compile
_REGEX_CLASS_WORK = 3_000_000  # to compile a Unicode class, such as \pL
_MAX_REGEX_REPEATS = 1_000  # RE2's limit, which holds for nested repetitions together


@dataclass(frozen=True)
class Cost:
    byte_count: float = 0
    work: float = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.byte_count + other.byte_count, self.work + other.work)

    def __mul__(self, factor: float) -> Cost:
        return Cost(self.byte_count * factor, self.work * factor)


@dataclass(frozen=True)
class Estimate:
    """Of a node, with all the nodes below it."""

    size: Size
    input_length: float
    is_constant: bool
    node_count: int = 0  # constants are not counted
    item_cost: Cost = Cost()
    constant_cost: Cost = Cost()  # paid once in a query
    literals: tuple[str, ...] = ()


def compute_batch_size(tree: Node, items: pa.Table, parameters: Mapping[str, object]) -> int:
    """How many items one query may evaluate. Raises an `OptionError` if the expression is past a limit."""
    columns = {name.lower(): _measure_column(items[name]) for name in items.column_names}
    estimator = _Estimator(columns, {name: _estimate_constant(value) for name, value in parameters.items()})
    estimate = estimator.estimate(tree)
    cost = estimate.item_cost
    input_bytes = sum(size.byte_count for size in columns.values())
    for subject, amount, limit in (
        ("bytes for each item", cost.byte_count, MAX_ITEM_BYTES[0] + MAX_ITEM_BYTES[1] * input_bytes),
        ("operations for each item", cost.work, MAX_ITEM_WORK[0] + MAX_ITEM_WORK[1] * input_bytes),
        ("bytes for its constants", estimate.constant_cost.byte_count, MAX_CONSTANT_BYTES),
        ("operations for its constants", estimate.constant_cost.work, MAX_CONSTANT_WORK),
    ):
        if amount > limit:
            raise OptionError(f"it could take {amount:,.0f} {subject}, and the limit is {limit:,.0f}; simplify it")
    batch_size = QUERY_WORK / max(cost.work, 1)
    if cost.byte_count * VECTOR_SIZE > QUERY_BYTES:
        batch_size = min(batch_size, QUERY_BYTES / cost.byte_count)
    return math.ceil(batch_size)


def _measure_column(column: pa.ChunkedArray) -> Size:
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    values = pc.list_flatten(column) if is_list else column
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    characters = pc.sum(pc.binary_length(values), min_count=0).as_py() if is_text else 0
    item_count = max(len(column), 1)
    return Size(characters / item_count, len(values) / item_count if is_list else 1, is_list, not is_text)


def _estimate_constant(value: object) -> Estimate:
    values = value if isinstance(value, list) else [value]
    texts = [each for each in values if isinstance(each, str)]
    has_scalars = any(not isinstance(each, str | None) for each in values)
    size = Size(sum(map(len, texts)), len(values), isinstance(value, list), has_scalars)
    cost = Cost(size.byte_count, size.length)
    return Estimate(size, size.to_text().length, True, constant_cost=cost, literals=("".join(texts),))


def _estimate_column(size: Size) -> Estimate:
    return Estimate(size, size.to_text().length, is_constant=False, node_count=1)


@dataclass(frozen=True)
class _Estimator:
    columns: Mapping[str, Size]
    parameters: Mapping[str, Estimate]

    def estimate(self, node: Node) -> Estimate:
        match node["class"]:
            case "COLUMN_REF":
                return _estimate_column(self.columns[".".join(cast(list[str], node["column_names"])).lower()])
            case "PARAMETER":
                return self.parameters[str(node["identifier"])]
            case "CONSTANT":
                literal = cast(Node, node["literal"])
                is_text = literal["kind"] in ("STRING", "NULL_LITERAL")
                return _estimate_constant(literal.get("text", "") if is_text else 0)
        operands: list[Estimate] = []
        for child in get_children(node):
            is_lambda = child["class"] == "LAMBDA"
            operands.append(self._estimate_lambda(child, operands[0].size) if is_lambda else self.estimate(child))
        return _estimate_operation(node, operands)

    def _estimate_lambda(self, node: Node, elements: Size) -> Estimate:
        """As the list of its results."""
        (variable,) = cast(list[str], cast(Node, node["lhs"])["column_names"])
        count = elements.element_count
        element = Size(elements.characters / count if count else 0, has_scalars=elements.has_scalars)
        body = replace(self, columns={**self.columns, variable.lower(): element}).estimate(cast(Node, node["expr"]))
        result = functions.bound_list([body.size])
        size = replace(result, characters=result.characters * count, element_count=count)
        # A short value for each element, such as a label or a number's text, is no growth.
        input_length = body.input_length + count * functions.SCALAR_CHARACTERS
        return replace(body, size=size, input_length=input_length, is_constant=False, item_cost=body.item_cost * count)


def _estimate_operation(node: Node, operands: Sequence[Estimate]) -> Estimate:
    name = get_function_name(node)
    size = _bound_result(node, name, [operand.size for operand in operands])
    input_length = sum(operand.input_length for operand in operands)
    if size.length > FREE_LENGTH + MAX_GROWTH * input_length:
        raise OptionError(
            f"it could make a value over {MAX_GROWTH} times the size of its inputs; remove repeated casts and splits"
        )
    copy_count = _count_copies(node, name)
    own_nodes = _SUBQUERY_NODES if node["class"] == "SUBQUERY" else 1
    node_count = own_nodes + copy_count * sum(operand.node_count for operand in operands)
    if node_count > MAX_PLAN_NODES:
        raise OptionError(
            f"its query plan could have over {MAX_PLAN_NODES:,} nodes; nest fewer comparisons, IN, ANY, nullif and "
            "split_part"
        )
    item_cost = sum((operand.item_cost for operand in operands), Cost())
    constant_cost = sum((operand.constant_cost for operand in operands), Cost())
    own_cost = Cost(size.byte_count, size.length + _estimate_work(node, name, operands))
    if name in _REGEX_FUNCTIONS and len(operands) > 1:
        compilation, matching = _estimate_regex(operands[0], operands[1])
        own_cost += matching
        if operands[1].is_constant:
            constant_cost += compilation
        else:
            own_cost += compilation
    is_constant = all(operand.is_constant for operand in operands)
    return Estimate(
        size=size,
        input_length=input_length,
        is_constant=is_constant,
        node_count=node_count,
        item_cost=Cost() if is_constant else item_cost * copy_count + own_cost,
        constant_cost=constant_cost + own_cost if is_constant else constant_cost,
        literals=tuple(literal for operand in operands for literal in operand.literals),
    )


def _bound_result(node: Node, name: str, operands: Sequence[Size]) -> Size:
    if node["class"] == "CAST":
        return functions.bound_cast(operands[0], *get_type(node))
    if node["type"] == "ARRAY_CONSTRUCTOR" or name == "list_value":
        return functions.bound_list(operands)
    if not operands:
        return SCALAR
    if name:
        return functions.FUNCTION_BOUNDS[name](operands[1:] or operands if name == "if" else operands)
    match node["type"]:
        case "CASE_EXPR":  # each WHEN and its THEN, then ELSE
            return functions.bound_choice([*operands[1::2], operands[-1]])
        case "OPERATOR_COALESCE" | "OPERATOR_NULLIF":
            return functions.bound_choice(operands)
        case "ARRAY_SLICE" | "COLLATE" | "OPERATOR_TRY":
            return functions.bound_first(operands)
        case "ARRAY_EXTRACT":
            return functions.bound_element(operands)
    return SCALAR


def _count_copies(node: Node, name: str) -> int:
    if name in _MEMBERSHIP_TESTS or node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
        return _MEMBERSHIP_COPIES
    if name in functions.PREDICATES or node["class"] in _PREDICATE_CLASSES:
        return _PREDICATE_COPIES
    return _MACRO_COPIES.get(name, 1)


def _estimate_work(node: Node, name: str, operands: Sequence[Estimate]) -> float:
    sizes = [operand.size for operand in operands]
    if sizes and sizes[0].is_list and name in _MEMBERSHIP_TESTS:
        return sizes[0].element_count + sum(size.length for size in sizes[1:])
    if node["class"] == "SUBQUERY" and operands[-1].is_constant:  # a hash join
        return sizes[0].length
    if sizes and _SEARCHES.fullmatch(name):
        return sizes[0].length * (1 + sum(size.length for size in sizes[1:]))
    return sum(size.length for size in sizes)


def _estimate_regex(subject: Estimate, pattern: Estimate) -> tuple[Cost, Cost]:
    """The cost of compiling the pattern, and that of one match. RE2 unrolls each counted repetition."""
    text = "".join(pattern.literals)
    counts = [int(count) for pair in re.findall(r"\{(\d{1,9}),?(\d{0,9})\}", text) for count in pair if count]
    if pattern.node_count == 0:
        is_nested = "){" in text
        repeats = min(
            math.prod(max(count, 1) for count in counts) if is_nested else max([1, *counts]), _MAX_REGEX_REPEATS
        )
        class_count = text.lower().count(r"\p")
    else:  # it is computed, so that any brace could start a repetition, and any backslash a class
        repeats = _MAX_REGEX_REPEATS if "{" in text else 1
        class_count = text.count("\\") if "p" in text.lower() else 0
    state_count = repeats * pattern.size.length
    work = state_count * _REGEX_CHARACTER_WORK + repeats * class_count * _REGEX_CLASS_WORK
    return Cost(work=work), Cost(work=state_count * subject.size.length)
