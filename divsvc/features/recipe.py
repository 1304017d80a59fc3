"""What a feature set is made of: a preset, with each block's weight and size."""

from collections.abc import Collection, Mapping
from typing import TypedDict

from divsvc import checks, limits
from divsvc.errors import OptionError
from divsvc.storage.versions import Json

# Each block's weight, in the order of the blocks in a vector.
PRESETS: dict[str, dict[str, float]] = {
    "default": {"genres": 1.0, "year": 0.5, "tags": 1.0, "taste": 1.0, "embedding": 0.0, "title": 0.7},
    "classic": {"genres": 1.0, "year": 1.0, "tags": 1 / 3},
    "embedding": {"genres": 0.0, "year": 0.0, "tags": 0.0, "taste": 0.0, "embedding": 1.0},
}
COMPONENTS = {"tags": 50, "taste": 32, "embedding": None}
TEXT_COMPONENTS = 64
USAGE_BLOCKS = ("tags", "taste")  # not made from an item's own columns
_NOT_TEXT = ("genres", "year", "embedding", *USAGE_BLOCKS)
_LARGEST_WEIGHT = 1e6


class Recipe(TypedDict):
    """The part of a feature set's stored `parameters` from which it can be built again.

    Attributes:
        preset: The preset's name.
        components: The most dimensions that each block may have. None leaves embeddings as they are.
        weights: Each block's weight, in the order of the blocks in a vector.
    """

    preset: str
    components: dict[str, int | None]
    weights: dict[str, float]


def is_text(block: str) -> bool:
    """Whether a block is made of the words of the title, or of the attribute of that name."""
    return block not in _NOT_TEXT


def weighted_blocks(recipe: Recipe) -> list[str]:
    return [block for block, weight in recipe["weights"].items() if weight > 0]


def stored_recipe(parameters: Json) -> Recipe:
    return Recipe(preset=parameters["preset"], components=parameters["components"], weights=parameters["weights"])


def check_parameters(
    preset: object, components: object = None, weights: object = None, attributes: Collection[str] = ()
) -> Recipe:
    """The recipe that a caller's arguments ask for. `weights` may name any of the `attributes`."""
    name = checks.choice("preset", preset, PRESETS)
    all_weights = _check_weights(name, weights, attributes)
    return Recipe(preset=name, components=_check_components(name, components, all_weights), weights=all_weights)


def asked_blocks(preset: str, components: object, weights: Mapping[str, float] | None = None) -> list[str]:
    """The blocks that a caller's checked arguments name, and that the data must therefore have."""
    weighted = [block for block, weight in (weights or {}).items() if weight > 0]
    return [*weighted, *_components_by_block(preset, components)]


def _check_weights(preset: str, asked: object, attributes: Collection[str]) -> dict[str, float]:
    if not isinstance(asked, Mapping | None):
        raise OptionError(f"weights must be a mapping such as {{'year': 0.25}}, not {asked!r}")
    weights = dict(PRESETS[preset])
    blocks = dict.fromkeys([*weights, "title", *filter(is_text, attributes)])
    for block in sorted(asked or {}, key=str):
        checks.choice("block or attribute in weights:", block, blocks)
        weights[block] = checks.number(f"the weight of {block}", (asked or {})[block], 0, _LARGEST_WEIGHT)
    if not any(weights.values()):
        raise OptionError("weights can't all be 0")
    return weights


def _check_components(preset: str, asked: object, weights: Mapping[str, float]) -> dict[str, int | None]:
    sizes = {block: size for block, size in COMPONENTS.items() if block in weights}
    sizes |= {block: TEXT_COMPONENTS for block in weights if is_text(block)}
    for block, size in _components_by_block(preset, asked).items():
        checks.choice("block in components:", block, sizes)
        sizes[block] = checks.integer("components", size, limit=limits.DIMENSIONS)
        if weights[block] == 0:
            raise OptionError(f"components are given for {block}, whose weight is 0; give it a weight too")
    return sizes


def _components_by_block(preset: str, components: object) -> Mapping[str, object]:
    """A plain number is for the tags, or in the embedding preset for the embedding."""
    if components is None:
        return {}
    if isinstance(components, Mapping):
        return components
    return {"embedding" if preset == "embedding" else "tags": components}
