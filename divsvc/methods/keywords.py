"""Showing the request's options in the signature and the docstring of each call that takes them."""

import inspect
import re
from collections.abc import Callable

from divsvc.methods.request import OPTIONS, Options, takers


def about(option: str) -> str:
    """What an option means, and for which methods."""
    definition = OPTIONS[option]
    return definition.about if definition.for_every_method else f"For {', '.join(takers(option))}. {definition.about}"


def takes_options[Call: Callable[..., object]](call: Call) -> Call:
    """For a call with `**options: Unpack[Options]`, and a line `**options` among its docstring's arguments.

    Type checkers read the annotation. This does the same for `help`, notebooks and the reference page.
    """
    signature = inspect.signature(call)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in Options.__annotations__.items()
    ]
    call.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]

    def explained(line: re.Match[str]) -> str:
        return "\n".join(f"{line[1]}{name}: {about(name)}" for name in OPTIONS)

    call.__doc__ = re.sub(r"^( *)\*\*options$", explained, call.__doc__ or "", flags=re.MULTILINE)
    return call
