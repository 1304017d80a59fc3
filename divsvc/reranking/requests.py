"""From a call's arguments to its request, or to one request for each of several settings."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from divsvc import checks
from divsvc.arguments import Stored
from divsvc.errors import OptionError
from divsvc.methods.registry import METHODS
from divsvc.methods.request import OPTIONS, Request, is_run, takers, takes

if TYPE_CHECKING:
    from divsvc.values.id_index import IdIndex


def read_request(method: object, k: object, diversity: object, options: Mapping[str, object]) -> Request:
    return Request.check(method, k, diversity, _with_files_read(options))


def read_requests(settings: Iterable[tuple[object, object]], k: object, options: Mapping[str, object]) -> list[Request]:
    """One for each method and diversity. An option goes to the methods that take it, and some method must."""
    named = [(checks.choice("method", method, METHODS), diversity) for method, diversity in settings]
    options = {name: value for name, value in _with_files_read(options).items() if value is not None}
    if "shown" in options:
        options["shown"] = _as_plain_values(options["shown"])
    for option in options:
        checks.choice("option", option, OPTIONS)
        if not any(takes(method, option) for method, _ in named):
            raise OptionError(
                f"none of the methods has the option {option!r}; it belongs to {', '.join(takers(option))}"
            )
    return [
        Request.check(method, k, diversity, {name: value for name, value in options.items() if takes(method, name)})
        for method, diversity in named
    ]


def drop_unknown_recent(request: Request, items: "IdIndex") -> tuple[Request, list[str]]:
    """The request without the `recent` items that the catalogue lacks, and a note that counts them."""
    from divsvc.pools.exclusions import note_on_unknown  # it imports numba, which commands that only read don't need
    from divsvc.values.id_index import NOT_FOUND

    if not isinstance(request.recent, tuple):
        return request, []
    is_unknown = items.search(list(request.recent)) == NOT_FOUND
    notes = note_on_unknown("recent item", "item", request.recent, is_unknown)
    return replace(request, recent=tuple(compress(request.recent, ~is_unknown))) if notes else request, notes


def _as_plain_values(shown: object) -> object:
    """A run as its label, and a table as its path or its columns, so that a tuning can store its settings."""
    if is_run(shown):
        run = cast(Stored, shown)
        return f"{run.name}:{run.version}"
    if isinstance(shown, os.PathLike):
        return str(Path(shown).expanduser().resolve())
    if not hasattr(shown, "columns") and not isinstance(shown, Mapping):
        return shown
    from divsvc.ingest.id_tables import read_shown

    return read_shown(shown).to_pydict()


def _with_files_read(options: Mapping[str, object]) -> Mapping[str, object]:
    rules = options.get("rules")
    if isinstance(rules, str | os.PathLike):
        from divsvc.ingest.rulefile import read_rules

        options = {**options, "rules": read_rules(rules)}
    exposure = options.get("exposure")
    if isinstance(exposure, str | os.PathLike):
        from divsvc.ingest.rulefile import read_limits

        options = {**options, "exposure": read_limits(exposure)}
    return options
