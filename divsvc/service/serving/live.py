"""Reranking one live request from a snapshot."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa

from divsvc import checks
from divsvc.arguments import OnUnknown
from divsvc.errors import DataError, NotFoundError, OptionError
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk
from divsvc.methods.picker import Picker
from divsvc.methods.request import Request
from divsvc.reranking.requests import drop_unknown_recent, read_request
from divsvc.reranking.reranker import Reranker, require_inputs, shared_picker
from divsvc.service.serving.live_lookup import LiveLookup, LookupPart, lookup_part
from divsvc.service.serving.live_prices import price_adjustment
from divsvc.service.serving.live_shown import stored_shown
from divsvc.service.serving.snapshot import Snapshot
from divsvc.service.serving.users import HISTORIES, TEXT_USERS, OneUsersRatings
from divsvc.values.arrays import as_scores
from divsvc.values.id_index import NOT_FOUND, AnyInteger, IdIndex, UserIndex
from divsvc.values.ids import LARGEST_INTEGER, as_ids, as_list, read_text
from divsvc.values.scores import MASK, is_masked

NEW_USER = np.array([-LARGEST_INTEGER])  # stands for a user whom the database doesn't know, and has no ratings
ANY_INTEGER = AnyInteger()


class LiveList(NamedTuple):
    """One list, from `Service.diversify`.

    Attributes:
        item_ids: The team's own ids, in list order.
        scores: Those items' own scores. One that a pin inserted has the request's lowest.
        indices: Their positions in the request. Those of inserted items are past its end.
        settings: The request that made it.
        gap: Above 0 where the solver's limit stopped it short of a proof.
        dropped_rules: The rules that were relaxed, numbered from 1.
        notes: What the request names that no item has, and whether a rule was dropped at the solver's limit.
    """

    item_ids: np.ndarray
    scores: np.ndarray
    indices: np.ndarray
    settings: Request
    gap: float
    dropped_rules: Sequence[int]
    notes: Sequence[str] = ()


class LiveCall(NamedTuple):
    """A call's arguments, read once, as the call is made again if the snapshot lacks something."""

    item_ids: object
    scores: np.ndarray
    request: Request
    picker: Picker | None  # if the request needs nothing looked up
    features: LookupPart
    user: object
    drops_unknown: bool


def read_call(
    item_ids: object,
    scores: object,
    k: int,
    method: str,
    diversity: float | None,
    features: object,
    user: object,
    on_unknown: OnUnknown,
    options: dict[str, object],
) -> LiveCall:
    if type(item_ids) not in (list, np.ndarray) and isinstance(item_ids, Iterator):
        item_ids = list(item_ids)
    picker = shared_picker(method, k, diversity, True, options) if user is None else None
    request = read_request(method, k, diversity, options) if picker is None else picker.request
    drops_unknown = on_unknown != "error"
    if drops_unknown:
        checks.choice("on_unknown", on_unknown, get_args(OnUnknown))
    return LiveCall(item_ids, as_scores(scores), request, picker, lookup_part(features), user, drops_unknown)


def diversify(snapshot: Snapshot, call: LiveCall, check_batch: Callable[[Batch], None] | None = None) -> LiveList:
    """`check_batch` sees a request's pool once its shown, recent and inserted items are known, and may raise."""
    lookup = snapshot.get(call.features)
    rows = lookup.items.search(call.item_ids)
    if call.scores.shape != rows.shape:
        raise DataError(f"there are {len(rows)} items, but scores has the shape {call.scores.shape}")
    notes: Sequence[str] = ()
    if call.drops_unknown:
        call, notes = _with_unknown_masked(call, rows, lookup)
        request, recent_notes = drop_unknown_recent(call.request, lookup.items)
        if recent_notes:
            call, notes = call._replace(request=request), [*notes, *recent_notes]
    batch = Batch(np.array((0, len(rows))), call.scores, rows)
    catalogue = lookup.catalogue
    picker = call.picker
    if picker is not None:
        require_inputs(picker.request, lookup)
        if picker.method.reads == "genres":
            batch = batch._replace(shares=catalogue.shares(None))
        if len(lookup.unavailable):
            batch = batch._replace(skip=lookup.is_unavailable[rows])
    else:
        reranker, batch = _prepare(snapshot, call, lookup, batch)
        if check_batch is not None:
            check_batch(batch)
        (picker,) = reranker.pickers
        catalogue = reranker.catalogue
        notes = [*notes, *reranker.notes]
    try:
        indices, gap, dropped, own_notes = picker.pick_list(
            batch, catalogue, lambda _, at: f"item {as_list(call.item_ids)[at]!r}"
        )
    except DataError:
        _require_known(call, lookup)
        raise
    chosen = lookup.items.own_ids(batch.rows[indices])
    notes = [*notes, *own_notes] if own_notes else notes
    return LiveList(chosen, batch.scores[indices], indices, call.request, gap, dropped, notes)


def _with_unknown_masked(call: LiveCall, rows: np.ndarray, lookup: LiveLookup) -> tuple[LiveCall, Sequence[str]]:
    """And a note on them. They keep their places, so that positions are still the caller's."""
    is_unknown = (rows == NOT_FOUND) & ~is_masked(call.scores)
    if not is_unknown.any():
        return call, ()
    given = as_ids("item_ids", call.item_ids)
    unknown = [given[place] for place in np.flatnonzero(is_unknown)]
    note = f"Left out {checks.counted(len(unknown), 'unknown item')}, which {lookup.name} lacks: "
    return call._replace(scores=np.where(is_unknown, MASK, call.scores)), [f"{note}{checks.examples(unknown)}."]


def _prepare(snapshot: Snapshot, call: LiveCall, lookup: LiveLookup, batch: Batch) -> tuple[Reranker, Batch]:
    request = call.request
    known_users, user_ids = (ANY_INTEGER, None) if call.user is None else _find_user(snapshot, call.user)
    shown = None if request.shown is None else stored_shown(snapshot, request.shown, lookup.items, user_ids)
    if request.prices is not None:
        request = replace(request, prices=None)  # they come from the snapshot, which the lookup outlives
    reranker = Reranker([request], lookup, known_users, ties_by_row=True, shown=shown)
    if call.request.prices is not None:
        adjustment = price_adjustment(snapshot, call.features, call.request.prices)
        reranker.pickers = [picker.with_adjustment(adjustment) for picker in reranker.pickers]
    ratings = None
    if user_ids is not None and reranker.needs_ratings:
        ratings = OneUsersRatings(snapshot.get(HISTORIES), lookup.items)
    return reranker, reranker.prepare(Chunk(user_ids, batch), ratings)


def _find_user(snapshot: Snapshot, user: object) -> tuple[UserIndex, np.ndarray]:
    """An index in which rules can name the user, and the user's id there."""
    has_text_users = snapshot.marks.text_users > 0
    if type(user) is int and abs(user) <= LARGEST_INTEGER and not has_text_users:
        return ANY_INTEGER, np.array([user])
    index: UserIndex = snapshot.get(TEXT_USERS) if has_text_users else ANY_INTEGER
    ids = index.stored_ids([user]).ids
    if len(ids):
        return index, ids
    key = read_text(user)
    if key is None:
        raise OptionError(f"user must be one user's id, not {user!r}")
    return IdIndex("user", NEW_USER, pa.array([key])), NEW_USER


def _require_known(call: LiveCall, lookup: LiveLookup) -> None:
    given = zip(as_list(call.item_ids), is_masked(call.scores), strict=True)
    try:
        lookup.items.require([item for item, masked in given if not masked], f" in {lookup.name}")
    except NotFoundError as error:
        raise NotFoundError(f"{error}. Load such items, or leave them out with on_unknown='drop'") from None
