"""Reranking one pool that is given as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from divsvc import checks, limits
from divsvc.arrays.inputs import catalogue_for, has_two_dimensions
from divsvc.errors import DataError, OptionError
from divsvc.methods.batch import NO_RECENT, NO_SHARES, NO_SKIPS, Batch
from divsvc.methods.catalogue import Catalogue, unit_vectors
from divsvc.methods.chunk import Chunk
from divsvc.methods.keywords import takes_options
from divsvc.methods.registry import DEFAULT_METHOD, MethodName
from divsvc.methods.request import Options, Request
from divsvc.methods.rules.definitions import Pin
from divsvc.reranking.array_lookup import ArrayLookup
from divsvc.reranking.requests import read_request
from divsvc.reranking.reranker import Reranker, shared_picker
from divsvc.values.arrays import as_features, as_numbers, as_scores
from divsvc.values.attribute_types import ValueType
from divsvc.values.id_index import RowNumbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


_ONLY_LIST = np.zeros(1, np.int64)


class Picked(NamedTuple):
    """One list, from `diversify`.

    Attributes:
        indices: Positions in the pool, in list order.
        scores: Those items' own scores.
        settings: The request that made it.
        gap: Above 0 where the solver's limit stopped it short of a proof.
        dropped_rules: The rules that were relaxed, numbered from 1.
        notes: What the request names that no item has, and whether a rule was dropped at the solver's limit.
    """

    indices: np.ndarray
    scores: np.ndarray
    settings: Request
    gap: float = 0.0
    dropped_rules: Sequence[int] = ()
    notes: Sequence[str] = ()


@takes_options
def diversify(
    scores: "ArrayLike",
    features: "ArrayLike | None" = None,
    k: int = 10,
    method: MethodName = DEFAULT_METHOD,
    diversity: float | None = None,
    genres: "ArrayLike | Sequence[object] | None" = None,
    *,
    attributes: "Mapping[str, ArrayLike | Sequence[object]] | None" = None,
    separator: str | Mapping[str, str] | None = None,
    types: Mapping[str, ValueType] | None = None,
    **options: Unpack[Options],
) -> Picked:
    """Pick a relevant, varied list from one scored pool.

    In rules and in `shown` an item is its position, so a pin has nothing to insert. A shown item that is no candidate
    is one with a score of -inf. `recent` may hold vectors, of items that are not in the pool.

    Args:
        scores: n numbers; higher is better, on any scale. -inf or a float's lowest value marks a non-candidate.
        features: n x d. May be None for a method that reads only genres.
        k: The length of the list.
        method: One of `divsvc.METHODS`.
        diversity: From 0 (score order) to 1. By default, the method's own.
        genres: n x g booleans, or n cells of labels.
        attributes: For rules and their conditions: by name, one cell per item.
        separator: What stands between labels in a cell of `genres` or `attributes`, as for `load_items`.
        types: The type of some of `attributes`, as for `load_items`.
        **options

    Returns:
        The list, as positions in the pool.

    Raises:
        OptionError: If an argument or a rule is not valid.
        DataError: If an array has the wrong shape, or holds NaN.
        InfeasibleError: If no list meets the rules.
        LimitError: If the input is past a limit.
    """
    scores = as_scores(scores)
    if scores.ndim != 1:
        raise DataError(f"scores must have one dimension, not the shape {scores.shape}")
    picker = shared_picker(method, k, diversity, False, options)
    if picker:
        indices = picker.pick_from_features(scores, features)
        if indices is not None:
            return Picked(indices, scores[indices], picker.request)
    offsets, rows = _single_pool(len(scores))
    request = picker.request if picker else read_request(method, k, diversity, options)
    catalogue = catalogue_for(request, len(rows), features, genres, separator=separator)
    if picker:
        shares = catalogue.shares(None) if catalogue.labels else NO_SHARES
        batch = Batch(offsets, scores, rows, NO_SKIPS, shares, NO_RECENT)
        indices, gap, dropped, notes = picker.pick_list(batch, catalogue, _position)
        return Picked(indices, scores[indices], request, gap, dropped, notes)

    batch = Batch(offsets, scores, rows)
    resolved = _without_insertion(request)
    if has_two_dimensions(request.shown):
        raise OptionError("shown takes positions; add an item that the pool lacks to it, with a score of -inf")
    if has_two_dimensions(request.recent) or hasattr(request.recent, "columns"):
        catalogue, recent = _with_recent_vectors(catalogue, as_features(features).shape[1], request.recent)
        batch = batch._replace(recent=recent)
        resolved = replace(resolved, recent=0)
    lookup = ArrayLookup(catalogue, len(rows), attributes, genres, separator, types)
    reranker = Reranker([resolved], lookup, RowNumbers("list", 1))
    batch = reranker.prepare(Chunk(_ONLY_LIST, batch), None)
    indices, gap, dropped, notes = reranker.pickers[0].pick_list(batch, reranker.catalogue, _position)
    return Picked(indices, scores[indices], request, gap, dropped, [*reranker.notes, *notes])


@lru_cache(maxsize=256)
def _single_pool(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the rows of one pool whose items are its positions."""
    checks.within("the pool's size", size, limits.POOL_SIZE)
    return np.array([0, size], np.int64), np.arange(size, dtype=np.int64)


def _position(_: int, position: int) -> str:
    return f"item {position}"


def _without_insertion(request: Request) -> Request:
    if not any(isinstance(rule, Pin) and rule.insert for rule in request.rules):
        return request
    rules = tuple(replace(rule, insert=False) if isinstance(rule, Pin) else rule for rule in request.rules)
    return replace(request, rules=rules)


def _with_recent_vectors(catalogue: Catalogue, dimensions: int, recent: object) -> tuple[Catalogue, np.ndarray]:
    """The catalogue with the recent vectors as further rows, and those rows."""
    vectors = as_numbers("recent", recent)
    if vectors.ndim != 2 or vectors.shape[1] != dimensions:
        raise DataError(f"recent must hold vectors of {dimensions} dimensions, not the shape {vectors.shape}")
    checks.within("the number of recent items", len(vectors), limits.K)
    units, known = unit_vectors(vectors, [f"{at} of recent" for at in range(len(vectors))])
    rows = len(catalogue.known) + np.arange(len(vectors))[None]
    extended = catalogue._replace(
        units=np.concatenate([catalogue.units, units]), known=np.concatenate([catalogue.known, known])
    )
    return extended, rows
