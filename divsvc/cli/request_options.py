"""The request's options as flags, made from their definitions, so that every command that reranks has them all."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated

from typer import Option

from divsvc.cli.options import mapping, number
from divsvc.methods.keywords import about
from divsvc.methods.request import OPTIONS

_METAVARS = {int: "INTEGER", float: "NUMBER", str: "TEXT", dict: "NAME=NUMBER,..."}


def with_request_options(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that takes `**options`. It is given those that are set, as Python values."""

    @wraps(command)
    def run(**arguments: object) -> None:
        texts = {name: arguments.pop(name) for name in OPTIONS}
        command(**arguments, **{name: _read(name, str(text)) for name, text in texts.items() if text is not None})

    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, Option(help=about(name), metavar=_METAVARS[option.written_as])],
        )
        for name, option in OPTIONS.items()
    ]
    run.__signature__ = signature.replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *flags]}
    return run


def _read(name: str, text: str) -> object:
    flag = f"--{name.replace('_', '-')}"
    written_as = OPTIONS[name].written_as
    if written_as is dict:
        return mapping(flag, text, float)
    if written_as is int:
        return number(flag, text, int)
    if written_as is float:
        with suppress(ValueError):  # it may be a word that the option takes, and if not, its check says so
            return float(text)
    return text
