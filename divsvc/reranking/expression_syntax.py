"""What a rule's expression may hold: one item's columns, constants, parameters, and listed operators and functions.

Nothing that is allowed reads anything else, or differs between two evaluations. `expression_cost` bounds the rest.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.reranking.expression_functions import FUNCTION_BOUNDS, TYPES
from divsvc.reranking.expression_tree import Node, get_children, get_function_name, get_type, parse_expression

MOST_JOINED = 16  # values that one expression may join into longer text or lists
DEEPEST = 100  # levels of nesting
MAX_INTEGER_DIGITS = 39  # a longer constant is a BIGNUM, whose size has no bound

FUNCTIONS = frozenset(FUNCTION_BOUNDS)
_CLOCKS = ("now", "today", "current_date", "current_timestamp", "current_time", "localtimestamp", "localtime")
_PLAIN_CLASSES = ("BETWEEN", "CASE", "COLLATE", "COMPARISON", "CONJUNCTION", "SUBQUERY")
_OPERATORS = """
    ARRAY_EXTRACT ARRAY_SLICE COMPARE_IN COMPARE_NOT_IN OPERATOR_COALESCE OPERATOR_IS_NOT_NULL OPERATOR_IS_NULL
    OPERATOR_NOT OPERATOR_NULLIF OPERATOR_TRY
""".split()  # noqa: SIM905
_LITERAL_KINDS = ("BOOLEAN", "INTEGER", "NULL_LITERAL", "NUMERIC", "STRING")
_LAMBDA_FUNCTIONS = ("list_filter", "list_transform")


@dataclass
class Names:
    """Those that an expression uses, its constants as they are written, and its syntax tree."""

    tree: Node
    columns: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)
    constants: list[str] = field(default_factory=list)


def refuse_clock(name: str) -> None:
    if name.lower() in _CLOCKS:
        raise OptionError(f"{name} changes while lists are made; write current_date, or give the time as a parameter")


@lru_cache(maxsize=64)  # the tree of a long expression takes megabytes
def check_syntax(text: str) -> Names:
    """Raises an `OptionError` that says what is not allowed."""
    checker = _Checker(parse_expression(text))
    checker.visit(checker.names.tree, None, 0)
    return checker.names


def _is_given_value(node: Node) -> bool:
    """Whether it is a constant or a parameter, perhaps with a type or a sign."""
    if node["class"] == "CAST" or node.get("function_name") == "-":
        return all(map(_is_given_value, get_children(node)))
    return node["class"] in ("CONSTANT", "PARAMETER")


class _Checker:
    def __init__(self, tree: Node) -> None:
        self.names = Names(tree)
        self._joined = 0

    def visit(self, node: Node, variable: str | None, depth: int) -> None:
        """`variable` is that of the lambda around the node."""
        if depth > DEEPEST:
            raise OptionError("it is nested too deeply")
        kind = node["class"]
        children = get_children(node)
        if kind == "COLUMN_REF":
            name = ".".join(cast(list[str], node["column_names"]))
            if name.lower() != variable:
                self.names.columns.add(name)
        elif kind == "PARAMETER":
            self.names.parameters.add(str(node["identifier"]))
        elif kind == "CONSTANT":
            self.names.constants.append(_read_literal(cast(Node, node["literal"])))
        elif kind == "CAST":
            _check_cast(node)
        elif kind == "FUNCTION":
            self._check_function(node, children, variable)
            if get_function_name(node) in _LAMBDA_FUNCTIONS:
                elements, function = children
                self.visit(elements, variable, depth + 1)
                variable = _get_lambda_variable(function, variable)
                children = get_children(function)
        elif kind == "LAMBDA":
            raise OptionError(f"a lambda is allowed only in {' and '.join(_LAMBDA_FUNCTIONS)}")
        elif node["type"] == "ARRAY_CONSTRUCTOR":
            _check_list(children)
        elif kind not in _PLAIN_CLASSES and node["type"] not in _OPERATORS:
            construct = node["type"] if kind == "OPERATOR" else kind
            raise OptionError(f"a {str(construct).lower()} expression is not allowed, as it must be about one item")
        for child in children:
            self.visit(child, variable, depth + 1)

    def _check_function(self, node: Node, arguments: list[Node], variable: str | None) -> None:
        name = get_function_name(node)
        refuse_clock(name)
        if name not in FUNCTIONS:
            close = checks.closest(name, sorted(FUNCTIONS))
            remedy = "docs/rules.md says which are" if close is None else f"did you mean {close!r}?"
            raise OptionError(f"the function {name} is not allowed in a rule; {remedy}")
        if any("alias" in argument for argument in arguments):
            raise OptionError(f"give the arguments of {name} by position, and not by name")
        if name in _LAMBDA_FUNCTIONS and [argument["class"] for argument in arguments] != ["COLUMN_REF", "LAMBDA"]:
            raise OptionError(f"{name} takes one of the item's columns and a lambda")
        if name == "list_value":
            _check_list(arguments)
        if name == "replace" and arguments:
            replacement = cast(Node, arguments[-1].get("literal", {"text": "not a constant"}))
            if len(str(replacement.get("text", ""))) > 1:
                raise OptionError("replace can only put in nothing, or one character that is written out")
        if name in ("||", "concat", "strftime"):
            self._joined += len(arguments)
            if self._joined > MOST_JOINED or variable is not None:
                raise OptionError(f"it can join at most {MOST_JOINED} values, and none inside a lambda")


def _get_lambda_variable(node: Node, outer: str | None) -> str:
    names = cast(list[str], cast(Node, node["lhs"]).get("column_names", []))
    if outer is not None or len(names) != 1:
        raise OptionError("a lambda must have one variable, and no lambda inside it")
    return names[0].lower()


def _read_literal(literal: Node) -> str:
    text = str(literal.get("text", ""))
    if literal["kind"] not in _LITERAL_KINDS:
        raise OptionError(f"a {str(literal['kind']).lower()} constant is not allowed; write text or a number")
    if literal["kind"] == "INTEGER" and len(text) > MAX_INTEGER_DIGITS:
        raise OptionError(f"an integer can have at most {MAX_INTEGER_DIGITS} digits; write a larger number as 1e40")
    return text


def _check_cast(node: Node) -> None:
    type_name, is_list = get_type(node)
    if type_name not in TYPES:
        raise OptionError(
            f"the type {type_name.upper()}{'[]' * is_list} is not allowed; cast to text, a number, a boolean, a date, "
            "a time, an interval, a UUID or a list of one of those"
        )


def _check_list(values: list[Node]) -> None:
    if not all(map(_is_given_value, values)):
        raise OptionError("a list in brackets can hold only constants and parameters")
