"""Requests bound to a door's catalogue and users, ready for one chunk of pools after another."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from divsvc import checks, limits
from divsvc.errors import OptionError
from divsvc.methods.batch import NO_RECENT, NO_ROWS, Batch
from divsvc.methods.chunk import Chunk
from divsvc.methods.lookup import Lookup
from divsvc.methods.picker import NameOfCandidate, NameOfList, Picker, Picks
from divsvc.methods.registry import METHODS
from divsvc.methods.request import Request, takes
from divsvc.methods.rules.definitions import Pin
from divsvc.methods.rules.encoding import notes_on_idle_rules
from divsvc.methods.rules.insertion import inserted_places, with_inserted
from divsvc.pools.exclusions import resolve_exclusions
from divsvc.pools.ratings import Ratings
from divsvc.reranking.conditions import IN_PRIVATE_DATABASE
from divsvc.reranking.preferences import genre_shares
from divsvc.reranking.requests import read_request
from divsvc.reranking.shown import Shown, resolve_shown
from divsvc.values.id_index import UserIndex
from divsvc.values.scores import MASK


class Reranker:
    """Checked once, then shared by the threads that work through a pool.

    Several requests, as `compare` and `tune` have, differ only in method and diversity, and in whether they take
    an option. So each chunk is prepared once for all of them.
    """

    def __init__(
        self,
        requests: Sequence[Request],
        lookup: Lookup,
        users: UserIndex,
        ties_by_row: bool = False,
        lists: int = 1,
        shown: Shown | None = None,
        across_users: bool = False,
    ) -> None:
        """Ties go to the lower catalogue row, or else position. With many `lists`, `target` may have a row for each.

        A door that has read the requests' `shown` itself gives it here. One that runs an allocation for exposure
        and spread says so with `across_users`.
        """
        self.lookup = lookup
        for request in requests:
            require_inputs(request, lookup)
            if request.prices is not None:  # a live call takes them off the request, and applies them itself
                raise OptionError(
                    "prices is for a live call, svc.diversify; a run finds its own from exposure or spread"
                )
            if request.is_across_users and not across_users:
                raise OptionError(
                    f"{'exposure' if request.exposure else 'spread'} works across many users' lists, and this call "
                    "makes one. Rerank a pool of many users; a live call can then follow that run with prices=run"
                )
        lookup.evaluator = IN_PRIVATE_DATABASE
        self.pickers = [Picker(request, lookup, ties_by_row) for request in requests]
        self.catalogue = lookup.labelled_by(next((one.attribute for one in requests if one.attribute), None))
        self._rules = requests[0].rules
        self.exclusions = resolve_exclusions(self._rules, lookup.items, users, lookup)
        inserting = [rule.position - 1 for rule in self._rules if isinstance(rule, Pin) and rule.insert]
        self.inserted = self.pickers[0].pinned[inserting] if inserting else NO_ROWS  # catalogue rows
        self.shown = shown
        if shown is None and requests[0].shown is not None:
            self.shown = resolve_shown(requests[0].shown, lookup.items, users)

        self._wants_shares = any(takes(request.method, "target") for request in requests)
        target = next((one.target for one in requests if one.target is not None), None)
        self._target = None if target is None else self.catalogue.shares(target, lists)

        recent = next((one.recent for one in requests if one.recent is not None), 0)
        self._latest_ratings = recent if isinstance(recent, int) else 0
        self._recent = NO_RECENT
        if not isinstance(recent, int):
            self._recent = lookup.items.require(recent, " in recent")[None]
            checks.within("the number of recent items", self._recent.shape[1], limits.K)

    @property
    def needs_ratings(self) -> bool:
        return self.exclusions.rated or self._latest_ratings > 0 or (self._wants_shares and self._target is None)

    @property
    def notes(self) -> list[str]:
        """What the requests name that the catalogue doesn't have."""
        notes = self.exclusions.notes + notes_on_idle_rules(self._rules, self.lookup)
        return notes if self.shown is None else notes + self.shown.notes

    def prepare(self, chunk: Chunk, ratings: Ratings | None) -> Batch:
        """The chunk's pools with their inserted items, exclusions, genre shares, and recent and shown items.

        A door's own exclusions and shares stay. Positions in the lists refer to the batch that this returns.
        """
        return self.without_unavailable(self.apply_request(chunk, ratings))

    def with_inserted(self, chunk: Chunk) -> Chunk:
        """With the items that pins insert, unless it has them already."""
        if len(self.inserted) == 0 or chunk.batch.inserted:
            return chunk
        return Chunk(chunk.users, with_inserted(chunk.batch, self.inserted))

    def without_unavailable(self, batch: Batch) -> Batch:
        if len(self.lookup.unavailable) == 0:
            return batch
        skip = self.lookup.is_unavailable[batch.rows]
        return batch._replace(skip=skip | batch.skip if len(batch.skip) else skip)

    def apply_request(self, chunk: Chunk, ratings: Ratings | None) -> Batch:
        """As `prepare`, with only what the request itself excludes."""
        chunk = self.with_inserted(chunk)
        if self.shown is not None:
            chunk = Chunk(chunk.users, self.shown.added_to(chunk, len(self.lookup.items)))
        batch = chunk.batch
        if self.exclusions:
            skip = self.exclusions.skips(chunk, len(self.lookup.items), ratings)
            batch = batch._replace(skip=skip | batch.skip if len(batch.skip) else skip)
        if batch.inserted and len(batch.skip):  # a run records what is skipped, and must not have an item twice
            places = inserted_places(batch)
            batch.skip[places] &= batch.scores[places] != MASK
        if self._target is not None:
            batch = batch._replace(shares=self._target)
        elif batch.shares.size == 0:
            batch = batch._replace(shares=genre_shares(chunk, self.catalogue, ratings if self._wants_shares else None))
        if self._latest_ratings:
            batch = batch._replace(recent=self._latest_rows(chunk, ratings))
        elif self._recent.size:
            batch = batch._replace(recent=self._recent)
        return batch

    def pick(
        self, picker: Picker, batch: Batch, name: NameOfCandidate | None = None, threads: int | None = None
    ) -> Picks:
        """The lists of a prepared batch. Those that can't meet the rules are in `impossible`."""
        return picker.pick(self._for(picker, batch), self.catalogue, name or _by_position, threads)

    def pick_all(
        self,
        picker: Picker,
        batch: Batch,
        who: NameOfList,
        name: NameOfCandidate | None = None,
        threads: int | None = None,
    ) -> Picks:
        """As `pick`, and a list that can't meet the rules is an error."""
        picks = self.pick(picker, batch, name, threads)
        picker.require_possible(self._for(picker, batch), self.catalogue, picks, who)
        return picks

    def causes(self, picker: Picker, batch: Batch, picks: Picks, who: NameOfList) -> list[str]:
        """Why the first few impossible lists are so."""
        return picker.causes(self._for(picker, batch), self.catalogue, picks.impossible, who)

    def _for(self, picker: Picker, batch: Batch) -> Batch:
        return batch._replace(recent=NO_RECENT) if picker.request.recent is None else batch

    def _latest_rows(self, chunk: Chunk, ratings: Ratings | None) -> np.ndarray:
        """Lists x `recent` catalogue rows, oldest first, with -1 in front where a user has fewer."""
        if ratings is None or chunk.span is None:
            raise OptionError("as a number, recent needs users and their ratings; give the items themselves")
        count = self._latest_ratings
        starts, rows = chunk.by_list(ratings.latest(*chunk.span, count))
        recent = np.full((chunk.batch.lists, count), -1)
        recent[np.arange(count) >= count - np.diff(starts)[:, None]] = rows
        return recent


def _by_position(_: int, position: int) -> str:
    return f"candidate {position + 1}"


def require_inputs(request: Request, lookup: Lookup) -> None:
    reads = METHODS[request.method].reads
    if request.attribute is None and not lookup.has(reads):
        raise OptionError(f"{request.method} needs {reads}, and {lookup.name} has none")


def shared_picker(
    method: str, k: int, diversity: float | None, ties_by_row: bool, options: Mapping[str, object]
) -> Picker | None:
    """For a request that needs nothing looked up, a picker that equal calls share, and so skip the checks."""
    try:
        picker = _shared_picker(method, k, diversity, ties_by_row, **options)
    except TypeError:  # an argument that can't be a key, such as a list of rules
        return None
    is_current = picker is not None and picker.method is METHODS[method]  # a user's method can be registered again
    return picker if is_current else None


@lru_cache(maxsize=1024, typed=True)
def _shared_picker(
    method: str, k: int, diversity: float | None, ties_by_row: bool, /, **options: object
) -> Picker | None:
    request = read_request(method, k, diversity, options)
    needs_lookup = request.rules or any(
        value is not None for value in (request.target, request.recent, request.attribute, request.shown)
    )
    needs_lookup = needs_lookup or request.is_across_users or request.prices is not None
    return None if needs_lookup else Picker(request, None, ties_by_row)
