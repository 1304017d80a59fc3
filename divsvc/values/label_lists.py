"""Lists that were saved as text, in the spelling of JSON, Python, numpy, R, PostgreSQL or DuckDB."""

import ast
import json
import re
import warnings

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((\s*['\"].*|)\)|set\(()\)", re.DOTALL)
_ONLY_QUOTED = re.compile(rf"\s*(?:(?:{_QUOTED})[\s,]*)*", re.DOTALL)
_ELEMENT = re.compile(rf"({_QUOTED})|([^,\s][^,]*)", re.DOTALL)
_STARTS_WITH_QUOTE = re.compile(r"[\s\[{]*['\"]")
_RECORD_OR_NESTED = re.compile(rf"[\[\s]*\{{\s*(?:{_QUOTED})\s*:|\[\s*\[", re.DOTALL)
_NAME_FIELD = re.compile(rf"""['"]name['"]\s*:\s*(?:({_QUOTED})|([^,}}]*))""", re.DOTALL)
_NULLS = frozenset({"NULL", "null", "None", "nan"})


def find_lists(texts: set[str]) -> set[str]:
    """Which of a column's texts are lists. Without quotes, as in `[REC]`, one is only if all the others are."""
    ending = [text for text in texts if text.rstrip().endswith(("]", "}", ")"))]
    bracketed = {text: inside for text in ending if (inside := _inside(text.strip())) is not None}
    if len(bracketed) == len(texts):
        return texts
    return {text for text, inside in bracketed.items() if not inside.strip() or _STARTS_WITH_QUOTE.match(inside)}


def parse_list(text: str) -> object:
    """The elements of a bracketed text: a list, which may hold lists and dicts, or one dict."""
    text = text.strip()
    if _RECORD_OR_NESTED.match(text):
        return _parse_nested(text)
    inside = _inside(text) or ""
    if _ONLY_QUOTED.fullmatch(inside):  # numpy puts no commas between them
        return [_unquoted(element) for element in re.findall(_QUOTED, inside, re.DOTALL)]
    return [_element(quoted, bare) for quoted, bare in _ELEMENT.findall(inside)]


def _inside(text: str) -> str | None:
    match = _BRACKETED.fullmatch(text)
    if match is None:
        return None
    return next(group for group in match.groups() if group is not None)


def _parse_nested(text: str) -> object:
    value = _literal(text)
    if value is not None:
        return value
    # DuckDB leaves a struct's text unquoted: [{'id': 1, 'name': Action}]
    names = [_element(quoted, bare) for quoted, bare in _NAME_FIELD.findall(text)]
    return names or [text]


def _element(quoted: str, bare: str) -> str | None:
    if quoted:
        return _unquoted(quoted)
    return None if bare.strip() in _NULLS else bare


def _unquoted(quoted: str) -> str:
    value = _literal(quoted) if "\\" in quoted else None
    return value if isinstance(value, str) else quoted[1:-1]


def _literal(text: str) -> object:
    """The value of JSON or of a Python literal, or None if the text is neither."""
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # of escapes that Python doesn't know
                return parse(text)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return None
