"""Reranking many pools that are given as arrays, with their catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Unpack, cast

import numpy as np

from divsvc import checks, limits
from divsvc.arrays.inputs import catalogue_for, has_two_dimensions
from divsvc.errors import DataError
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk, UserItems
from divsvc.methods.keywords import takes_options
from divsvc.methods.picker import NameOfCandidate, Picks, notes_on_limited
from divsvc.methods.registry import DEFAULT_METHOD, METHODS, MethodName
from divsvc.methods.request import Options, Request
from divsvc.reranking.array_lookup import ArrayLookup
from divsvc.reranking.requests import read_request
from divsvc.reranking.reranker import Reranker
from divsvc.reranking.shown import Shown
from divsvc.values.arrays import as_features, as_row_numbers, as_scores
from divsvc.values.attribute_types import ValueType
from divsvc.values.id_index import RowNumbers
from divsvc.values.scores import MASK

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from divsvc.exposure.report import ExposureReport

PADDING = -1  # as FAISS fills a row that has too few neighbours


class PickedBatch(NamedTuple):
    """Many lists, from `diversify_batch`. The arrays are lists x k, or hold an array per list if some are short.

    Attributes:
        indices: Positions in each pool, in list order. Those of items that pins insert are n, n + 1 and so on.
        items: Those candidates' catalogue rows.
        settings: The request that made them.
        gaps: By list, for those that the solver's limit stopped short of a proof.
        dropped_rules: By list, for those whose rules were relaxed.
        notes: What the request names that no item has, and whether a rule was dropped at the solver's limit.
        exposure: With `exposure` or `spread`: the prices, the counts and the cost.
    """

    indices: np.ndarray
    items: np.ndarray
    settings: Request
    gaps: Mapping[int, float]
    dropped_rules: Mapping[int, Sequence[int]]
    notes: Sequence[str] = ()
    exposure: "ExposureReport | None" = None


@takes_options
def diversify_batch(
    scores: "ArrayLike",
    items: "ArrayLike",
    features: "ArrayLike | None" = None,
    k: int = 10,
    method: MethodName = DEFAULT_METHOD,
    diversity: float | None = None,
    genres: "ArrayLike | Sequence[object] | None" = None,
    *,
    attributes: "Mapping[str, ArrayLike | Sequence[object]] | None" = None,
    separator: str | Mapping[str, str] | None = None,
    types: Mapping[str, ValueType] | None = None,
    threads: int | None = None,
    **options: Unpack[Options],
) -> PickedBatch:
    """Pick a list from each of many pools, on all cores.

    In rules an item is its row number, and a user is a list's number. `target` may be lists x g, and `recent`
    and `shown` lists x m row numbers, in which -1 pads.

    Args:
        scores: Lists x n numbers; higher is better. -inf or a float's lowest value marks a non-candidate.
        items: Lists x n row numbers of `features`, `genres` and `attributes`. -1 pads a short pool.
        features: Items x d. May be None for a method that reads only genres.
        k: The length of each list.
        method: One of `divsvc.METHODS`.
        diversity: From 0 (score order) to 1. By default, the method's own.
        genres: Items x g booleans, or one cell of labels per item.
        attributes: For rules and their conditions: by name, one cell per item.
        separator: What stands between labels in a cell of `genres` or `attributes`, as for `load_items`.
        types: The type of some of `attributes`, as for `load_items`.
        threads: How many to use. By default, one for each core.
        **options

    Returns:
        The lists, as positions in their pools and as row numbers.

    Raises:
        OptionError: If an argument or a rule is not valid.
        DataError: If an array has the wrong shape or holds NaN, or a pool has an unknown or repeated item.
        InfeasibleError: If some pool has no list that meets the rules, or the limits on exposure can't be met.
        LimitError: If the input is past a limit.
    """
    scores = as_scores(scores)
    items = as_row_numbers("items", items)
    if scores.ndim != 2 or scores.shape != items.shape:
        raise DataError(f"scores and items must both be lists x n, not {scores.shape} and {items.shape}")
    request = read_request(method, k, diversity, options)
    checks.within("the pool's size", scores.shape[1], METHODS[request.method].pool_limit)
    threads = None if threads is None else checks.integer("threads", threads)
    lists, width = items.shape
    size = _catalogue_size(features, genres, attributes, items)
    if items.min(initial=0) == PADDING:
        scores = np.where(items == PADDING, MASK, scores)

    rows = items
    names = None
    names_items = (
        request.reads_attributes or request.is_across_users or request.recent is not None or request.shown is not None
    )
    reads_only_features = METHODS[request.method].reads == "features" and not names_items
    if names_items or (reads_only_features and items.size < size):
        _require_rows("items", items, size)
    if reads_only_features and features is not None and items.size < size:
        # The catalogue is larger than the job, so only the rows in use are converted.
        names, rows = np.unique(items.clip(min=0), return_inverse=True)
        features = (features if isinstance(features, np.ndarray) else as_features(features))[names]
        size = len(names)
    catalogue = catalogue_for(request, size, features, genres, names, threads, separator)

    batch = Batch(np.arange(lists + 1) * width, scores.ravel(), rows.ravel())
    resolved = request
    if has_two_dimensions(request.recent) or hasattr(request.recent, "columns"):
        batch = batch._replace(recent=_recent_rows(request.recent, lists, size))
        resolved = replace(request, recent=0)
    shown = _shown_rows(request.shown, lists, size) if has_two_dimensions(request.shown) else None
    lookup = ArrayLookup(catalogue, size, attributes, genres, separator, types)
    reranker = Reranker([resolved], lookup, RowNumbers("list", lists), lists=lists, shown=shown, across_users=True)
    batch = reranker.prepare(Chunk(np.arange(lists), batch), None)
    picks, report = _pick_batch(
        reranker, batch, lambda at, position: f"item {items[at, position]} of list {at}", threads
    )
    indices = np.ascontiguousarray(picks.positions)
    chosen = (batch.rows if names is None else items.ravel())[indices + batch.offsets[:-1, None]]
    return PickedBatch(
        indices=_without_padding(indices, picks.sizes),
        items=_without_padding(chosen, picks.sizes),
        settings=request,
        gaps=picks.gaps,
        dropped_rules=picks.dropped,
        notes=reranker.notes + notes_on_limited(len(picks.limited)) + (report.notes if report else []),
        exposure=report,
    )


def _pick_batch(
    reranker: Reranker, batch: Batch, name: NameOfCandidate, threads: int | None
) -> "tuple[Picks, ExposureReport | None]":
    (picker,) = reranker.pickers
    who = "list {}".format
    if not picker.request.is_across_users:
        return reranker.pick_all(picker, batch, who, name, threads), None
    from divsvc.exposure.in_memory import pick_across_users
    from divsvc.exposure.keys import keys_of_pools
    from divsvc.exposure.making import ListMaker
    from divsvc.exposure.sources import KeyedPools, Part

    pools = KeyedPools(batch, keys_of_pools(batch))
    return pick_across_users(Part(ListMaker(reranker, threads=threads), pools, who, name))


def _catalogue_size(features: object, genres: object, attributes: object, items: np.ndarray) -> int:
    columns = attributes.values() if isinstance(attributes, Mapping) else ()
    for table in (features, genres, *columns):
        shape = getattr(table, "shape", None)
        if shape:
            return shape[0]
        if isinstance(table, list | tuple) or hasattr(table, "to_pylist"):
            return len(cast(Sequence[object], table))
    return min(int(items.max(initial=0)) + 1, 2**31 - 1)


def _require_rows(name: str, rows: np.ndarray, size: int) -> None:
    if rows.size and (rows.min() < PADDING or rows.max() >= size):
        outside = rows[(rows < PADDING) | (rows >= size)][0]
        raise DataError(f"{name}: item {outside} is not among the catalogue's {size:,} items")


def _shown_rows(shown: object, lists: int, size: int) -> Shown:
    """From a row of items for each list. The rows may differ in length."""
    if isinstance(shown, tuple):
        lengths = np.array([np.size(row) for row in shown])
        rows = as_row_numbers("shown", [item for row in shown for item in np.ravel(row)] or [PADDING])[: lengths.sum()]
    else:
        table = as_row_numbers("shown", shown)
        lengths = np.full(len(table), table.shape[1])
        rows = table.ravel()
    if len(lengths) != lists or lengths.sum() != len(rows):
        raise DataError(f"shown must have one row of items for each of the {lists} lists")
    _require_rows("shown", rows, size)
    return Shown.of_pairs(UserItems(np.arange(lists).repeat(lengths), rows), np.arange(len(rows)))


def _recent_rows(recent: object, lists: int, size: int) -> np.ndarray:
    rows = as_row_numbers("recent", recent)
    if rows.ndim != 2 or len(rows) != lists:
        raise DataError(f"recent must have one row of items for each of the {lists} lists")
    checks.within("the number of recent items", rows.shape[1], limits.K)
    _require_rows("recent", rows, size)
    return rows


def _without_padding(table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if (sizes == sizes[:1]).all():
        return table[:, : sizes.max(initial=0)]
    ragged = np.empty(len(table), object)
    ragged[:] = [row[:size] for row, size in zip(table, sizes, strict=True)]
    return ragged
