"""Writes docs/reference.md from the public names' signatures and docstrings: `make reference`."""

import inspect
import re

import divsvc
from tests.support import ROOT

PAGE = ROOT / "docs" / "reference.md"
HEADING = """# Reference

Every public call and result. This page is written by `make reference`, from the docstrings.
"""
SECTIONS = ("Args", "Returns", "Raises", "Attributes")


def public_objects():
    """Functions first, then `Service`, then the other classes. The errors are in docs/guarantees.md."""
    objects = [getattr(divsvc, name) for name in divsvc._MODULES]
    return [value for value in objects if inspect.isfunction(value) or inspect.isclass(value)]


def public_methods(owner):
    """By name: those that divsvc defines, in the order of the classes that define them."""
    methods = {}
    for base in owner.__mro__:
        if base.__module__.startswith("divsvc"):
            for name, value in vars(base).items():
                if inspect.isfunction(value) and not name.startswith("_"):
                    methods.setdefault(name, value)
    return methods


def public_calls():
    calls = {f"divsvc.{value.__name__}": value for value in public_objects() if inspect.isfunction(value)}
    return calls | {f"svc.{name}": method for name, method in public_methods(divsvc.Service).items()}


def parameters(call):
    return [parameter for name, parameter in inspect.signature(call).parameters.items() if name != "self"]


def parse(documented):
    """A docstring's opening text, and the entries of each of its sections."""
    opening, *rest = re.split(rf"^({'|'.join(SECTIONS)}):\n", inspect.getdoc(documented), flags=re.MULTILINE)
    sections = {}
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        entries = [body] if title == "Returns" else re.split(r"\n(?=    \S)", body.strip("\n"))
        sections[title] = [" ".join(entry.split()) for entry in entries]
    return opening.strip(), sections


def signature(name, call):
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters(call)]
    return f"{name}{inspect.Signature(bare)}"


def render_docstring(documented):
    opening, sections = parse(documented)
    parts = [opening]
    for title, entries in sections.items():
        if title == "Returns":
            parts.append(f"Returns: {entries[0]}")
            continue
        pairs = [entry.partition(": ") for entry in entries]
        lines = [f"- `{name}`: {about}" for name, _, about in pairs]
        parts.append("\n".join(["Raises:", "", *lines] if title == "Raises" else lines))
    return "\n\n".join(parts)


def render():
    parts = [HEADING.strip(), "## Calls"]
    for name, call in public_calls().items():
        parts += [f"### {name}", f"`{signature(name, call)}`", render_docstring(call)]
    parts.append("## Classes")
    for value in public_objects():
        if inspect.isclass(value):
            parts += [f"### {value.__name__}", render_docstring(value)]
            methods = {} if value is divsvc.Service else public_methods(value)
            methods.pop("sections", None)
            parts += [
                f"`{signature(f'.{name}', method)}`: {render_docstring(method)}" for name, method in methods.items()
            ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
