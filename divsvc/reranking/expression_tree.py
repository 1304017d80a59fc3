"""Parsing an expression with DuckDB's own parser, and reading its syntax tree."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import duckdb

from divsvc.errors import OptionError

type Node = dict[str, object]

MAX_COPIED_TOKENS = 20_000  # the parser copies the operand of `CASE x WHEN` for each WHEN

_BARE_SELECT = {"type", "cte_map", "select_list", "from_table", "aggregate_handling"}
_CLAUSE_KEYWORDS = ("group", "pivot", "pivot_longer", "pivot_wider", "unpivot", "window")
_NOT_ONE_EXPRESSION = "it must be one expression, such as price > 20, with no statement, clause or alias"
_SUBQUERY = "a subquery is not allowed, as it must be about one item"
_UNICODE_SPACE = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
_TOKEN = re.compile(rb"\.\d|\w+|.", re.DOTALL)


def parse_expression(text: str) -> Node:
    _check_tokens(text)
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as parser:
        query = "SELECT json_serialize_sql(?, skip_null := true, skip_empty := true)"
        ((serialised,),) = parser.execute(query, [f"SELECT {text}"]).fetchall()
    try:
        parsed = json.loads(serialised)
    except RecursionError:
        raise OptionError("it is nested too deeply") from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise OptionError(parsed["error_message"].splitlines()[0])
    statements = parsed.get("statements", ())
    expression = _get_selected_expression(statements[0]["node"]) if len(statements) == 1 else None
    if expression is None:
        raise OptionError(_NOT_ONE_EXPRESSION)
    return expression


def get_children(node: Node) -> list[Node]:
    """A node's operands, in the order written."""
    match node["class"]:
        case "CAST":
            return [cast(Node, node["child"])]
        case "LAMBDA":
            return [cast(Node, node["expr"])]
        case "SUBQUERY":  # DuckDB reads `x = ANY(list)` as one. No other is allowed.
            inner = _get_selected_expression(cast(dict[str, Node], node["subquery"])["node"])
            if node["subquery_type"] != "ANY" or inner is None or inner.get("function_name") != "unnest":
                raise OptionError(_SUBQUERY)
            return [cast(Node, node["child"]), *get_children(inner)]
    return list(_find_nodes(list(node.values())))


def get_function_name(node: Node) -> str:
    """Empty unless the node is a function call."""
    if node["class"] != "FUNCTION":
        return ""
    return ".".join(cast(dict[str, list[str]], node["qualified_name"])["path"]).lower().removeprefix("main.")


def get_type(cast_node: Node) -> tuple[str, bool]:
    """The name of a cast's type, or of a list's elements, and whether it is a list."""
    target = cast(Node, cast_node["type_expr"])
    is_list = str(target["type_name"]).lower() == "list" and "children" in target
    if is_list:
        target = get_children(target)[0]
    return str(target.get("type_name")).lower(), is_list


def _get_selected_expression(select: Node) -> Node | None:
    """What a SELECT with nothing else in it selects."""
    if select.keys() != _BARE_SELECT or select["cte_map"] or cast(Node, select["from_table"])["type"] != "EMPTY":
        return None
    expressions = list(_find_nodes(select["select_list"]))
    return expressions[0] if len(expressions) == 1 and "alias" not in expressions[0] else None


def _find_nodes(value: object) -> Iterator[Node]:
    """The outermost expressions in any part of the tree."""
    if isinstance(value, dict) and "class" in value:
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _find_nodes(part)


def _check_tokens(text: str) -> None:
    """Rejects what the parser itself would expand, before it runs."""
    tokens = _tokenize(text)
    for token, following in pairwise([*tokens, ""]):
        if token == ";" or token in _CLAUSE_KEYWORDS:
            raise OptionError(_NOT_ONE_EXPRESSION)
        if token == "select" or (token == "with" and following != "time"):
            raise OptionError(_SUBQUERY)
    longest_operand = max(
        (_measure_case_operand(tokens, at) for at, token in enumerate(tokens) if token == "case"), default=0
    )
    if longest_operand * tokens.count("when") > MAX_COPIED_TOKENS:
        raise OptionError("the operand of `CASE x WHEN` is too long for so many branches; simplify it")


def _tokenize(text: str) -> list[str]:
    """Each token's first word or character, in lower case. A name after `.` or `$` is no keyword, and is left empty."""
    text = _UNICODE_SPACE.sub(" ", text)  # as the parser does
    encoded = text.encode()
    tokens = [
        match[0].decode(errors="replace").lower()
        for offset, kind in duckdb.tokenize(text)
        if kind != duckdb.token_type.comment and (match := _TOKEN.match(encoded, offset))
    ]
    return ["" if before in (".", "$") and token.isalpha() else token for before, token in pairwise(["", *tokens])]


def _measure_case_operand(tokens: list[str], case_index: int) -> int:
    """The number of tokens between CASE and its first WHEN."""
    depth = 0
    for length, token in enumerate(tokens[case_index + 1 :]):
        if token == "when" and depth == 0:
            return length
        if token == "case":
            raise OptionError("the operand of `CASE x WHEN` can't hold another CASE; write `CASE WHEN x = ...`")
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
    return 0
