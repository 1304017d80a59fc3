"""Reading one-shot arguments into memory, because `Database.write_if_unchanged` may prepare a write again."""

from collections.abc import Iterator, Mapping

import duckdb


def buffer_argument(value: object) -> object:
    """An equivalent of `value` that can be read any number of times."""
    is_stream = isinstance(value, Iterator) and hasattr(value, "__arrow_c_stream__")
    if is_stream or isinstance(value, duckdb.DuckDBPyRelation):
        from divsvc.ingest.sources import to_arrow

        return to_arrow(value)
    if isinstance(value, Iterator):
        return list(value)
    if isinstance(value, Mapping):
        return {key: buffer_argument(inner) for key, inner in value.items()}
    return value


def buffer_options(options: Mapping[str, object]) -> dict[str, object]:
    """The same for each of a request's options, and for the values within each of its rules and limits."""
    buffered = {name: buffer_argument(value) for name, value in options.items()}
    for name in ("rules", "exposure"):
        if isinstance(rules := buffered.get(name), list | tuple):
            buffered[name] = [buffer_argument(rule) for rule in rules]
    return buffered
