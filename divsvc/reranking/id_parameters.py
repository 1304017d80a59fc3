"""Parameters that give integer item ids as strings, as a JSON client must where they are past 2^53."""

from collections.abc import Iterator
from typing import cast

import pyarrow as pa

from divsvc.reranking.expression_tree import Node, get_children
from divsvc.values.ids import as_list, read_integer


def convert_id_parameters(tree: Node, items: pa.Table, parameters: dict[str, object]) -> dict[str, object]:
    """With integers in place of such strings, in each parameter that is an operand beside an integer `item_id`."""
    if "item_id" not in items.column_names or not pa.types.is_integer(items["item_id"].type):
        return parameters
    converted = dict(parameters)
    for name in set(_find_id_parameters(tree)):
        values = as_list(parameters[name])
        ids = [read_integer(value) for value in values]
        if None not in ids and any(isinstance(value, str) for value in values):
            converted[name] = ids if isinstance(parameters[name], list) else ids[0]
    return converted


def _find_id_parameters(node: Node) -> Iterator[str]:
    children = get_children(node)
    if any(".".join(cast(list[str], child.get("column_names", []))).lower() == "item_id" for child in children):
        yield from (str(child["identifier"]) for child in children if child["class"] == "PARAMETER")
    for child in children:
        yield from _find_id_parameters(child)
