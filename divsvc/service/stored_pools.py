"""Requests on a stored pool: what `rerank`, `explain`, `compare`, `evaluate` and `tune` have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from divsvc.features.loaded import Features
from divsvc.methods.batch import NO_SKIPS, Batch
from divsvc.methods.chunk import Chunk, UserItems
from divsvc.methods.picker import NameOfCandidate, NameOfList, Picker, Picks, notes_on_limited
from divsvc.methods.request import Request
from divsvc.methods.rules.insertion import inserted_places, with_inserted
from divsvc.pools.exclusions import mark
from divsvc.pools.stored_ratings import StoredRatings
from divsvc.reranking.reranker import Reranker
from divsvc.reranking.shown import Shown
from divsvc.service.lookup import StoredLookup
from divsvc.service.stored_shown import read_shown_list
from divsvc.storage import list_keys, lists, users
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session
from divsvc.values.id_index import AnyInteger, IdIndex
from divsvc.values.scores import MASK


class PreparedChunk(NamedTuple):
    users: np.ndarray | None
    batch: Batch
    by_rules: np.ndarray  # the batch's `skip`, without what is only unavailable


class PoolReranker(Reranker):
    """Candidates come in pool rank order, so ties go by position."""

    def __init__(
        self,
        session: Session,
        requests: Sequence[Request],
        features: Features,
        split_id: int | None,
        keyed_by: str | None = None,
        shown: Shown | None = None,
        across_users: bool = False,
    ) -> None:
        """`shown` takes the place of the requests' own."""
        request = requests[0]
        if shown is None:
            shown_list = read_shown_list(session, request.shown, features.index, keyed_by)
            shown = None if shown_list is None else shown_list.shown
        names_users = bool(request.rules) or (request.shown is not None and shown is None)
        known_users = list_keys.owner_index(session, keyed_by) if names_users else AnyInteger()
        super().__init__(
            requests, StoredLookup(session, features, split_id), known_users, shown=shown, across_users=across_users
        )
        self._limited: list[int] = []
        self.features = features
        self.split_id = split_id
        self._keyed_by = keyed_by

    @property
    def notes(self) -> list[str]:
        """Also how many of the lists so far dropped a rule at the solver's limit."""
        return super().notes + notes_on_limited(len(self._limited))

    def pick(
        self, picker: Picker, batch: Batch, name: NameOfCandidate | None = None, threads: int | None = None
    ) -> Picks:
        picks = super().pick(picker, batch, name, threads)
        self._limited.extend(picks.limited)
        return picks

    def ratings(self, session: Session) -> StoredRatings | None:
        """For `prepare`. Each thread has a session of its own. Only users have ratings."""
        return StoredRatings(session, self.split_id, self.features.index) if self._keyed_by is None else None


def list_names(session: Session, chunk: Chunk) -> NameOfList:
    return lambda at: users.user_name(session, None if chunk.users is None else int(chunk.users[at]))


def with_exclusions_of(
    session: Session, run: RunRecord, chunk: Chunk, items: IdIndex, by_rules_alone: bool = False
) -> Batch:
    """The chunk's pools as the run had them: with the items that it inserted, and just those skipped that it left out.

    `by_rules_alone` is for making the lists again. It leaves out what stock and relaxed rules had to do with that.
    """
    pinned = _inserted_items(run)
    if pinned:
        batch = with_inserted(chunk.batch, items.require(pinned, " in the rules"))
        if not by_rules_alone:
            places = inserted_places(batch)
            listed = positions_of(session, run, chunk) + batch.offsets[:-1, None]
            is_listed = (places[:, :, None] == listed[:, None, :]).any(axis=2)
            batch.scores[places[~is_listed]] = MASK
        chunk = chunk._replace(batch=batch)
    user_ids, item_ids = lists.excluded(session, run, chunk.span, by_rules_alone)
    if len(item_ids) == 0:
        return chunk.batch._replace(skip=NO_SKIPS)
    skip = np.zeros(len(chunk.batch.rows), bool)
    mark(chunk, UserItems(user_ids, items.rows_of_ids(item_ids)), len(items), skip)
    return chunk.batch._replace(skip=skip)


def _inserted_items(run: RunRecord) -> list[object]:
    return [rule["pin"] for rule in run.params.get("rules", ()) if rule.get("insert")]


def positions_of(session: Session, run: RunRecord, chunk: Chunk) -> np.ndarray:
    """The run's lists for the chunk's users, as positions in their pools, padded with -1."""
    user_ids, ranks, pool_ranks = lists.positions(session, run, chunk.span)
    width = min(run.k, int(np.diff(chunk.batch.offsets).max()) + len(_inserted_items(run)))
    positions = np.full((chunk.batch.lists, width), -1)
    owners = chunk.lists_of(user_ids)
    is_here = owners >= 0
    positions[owners[is_here], ranks[is_here] - 1] = pool_ranks[is_here] - 1
    return positions
