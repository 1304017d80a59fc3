"""From users' rows of scores to their rows of lists."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.errors import DataError
from divsvc.exposure.allocation import Decision
from divsvc.exposure.in_memory import pick_across_users
from divsvc.exposure.keys import keys_of_ids
from divsvc.exposure.making import ListMaker
from divsvc.exposure.report import ExposureReport
from divsvc.exposure.sources import KeyedPools, Part
from divsvc.ingest.converters.ids import NO_SUCH_ID
from divsvc.ingest.scores import Ordering, is_padding, order_block
from divsvc.methods.batch import NO_SKIPS, Batch
from divsvc.methods.chunk import Chunk, UserItems
from divsvc.methods.lookup import Lookup
from divsvc.methods.picker import Picks, notes_on_limited
from divsvc.methods.request import Request
from divsvc.pools.exclusions import mark
from divsvc.pools.kernels import rank_pools
from divsvc.pools.ratings import Ratings
from divsvc.reranking.reranker import Reranker
from divsvc.reranking.shown import Shown
from divsvc.values.id_index import NOT_FOUND, IdIndex
from divsvc.values.scores import MASK, is_masked


@dataclass(frozen=True)
class Preferences:
    """Row i says that the user of list `lists[i]` has the share `shares[i]` of the genre `genres[i]`."""

    lists: np.ndarray
    genres: pa.Array
    shares: np.ndarray


@dataclass(frozen=True)
class UserInputs:
    """What a door knows of the users beside their scores. A user's id in these is the number of their list."""

    ratings: Ratings | None = None
    preferences: Preferences | None = None
    excluded: UserItems | None = None
    shown: Shown | None = None  # in place of the request's


@dataclass(frozen=True)
class MadeLists:
    rows: pa.Table  # user_id if there are users, rank, item_id, score and pool_rank
    picks: Picks
    notes: list[str]
    exposure: ExposureReport | None = None


class Pools:
    """Some users' candidates: list p has the rows `offsets[p]:offsets[p + 1]`, in any order.

    Attributes:
        users: Finds the list of a user.
        unknown_items: How many rows were dropped, as the catalogue lacks their item.
    """

    def __init__(
        self,
        user_ids: pa.Array | None,
        offsets: np.ndarray,
        rows: pa.Table,
        ordering: Ordering,
        lookup: Lookup,
        drops_unknown: bool = False,
    ) -> None:
        """`user_ids` has each list's user, or is None for one list for everyone. `rows` has divsvc's column names."""
        if user_ids is not None and user_ids.null_count:
            raise DataError(f"{ordering.source} has rows with no user; remove them, or give them an id")
        self._user_ids = user_ids
        self._item_ids = rows["item_id"]
        self._lookup = lookup
        self._given_offsets = offsets
        self._source = ordering.source
        lists = np.arange(len(offsets) - 1)
        keys = pa.array([""]) if user_ids is None else user_ids.cast(pa.string())
        self.users = IdIndex("user", lists, keys)

        scores, order = order_block(ordering, rows, offsets)
        item_rows = lookup.items.rows_of_column(self._item_ids)
        self.unknown_items = 0
        if (item_rows == NOT_FOUND).any():
            is_unknown = (item_rows == NOT_FOUND) & ~is_masked(scores) & ~is_padding(self._item_ids)
            self.unknown_items = int(is_unknown.sum())
            if self.unknown_items and not drops_unknown:
                raise self._fault(np.flatnonzero(is_unknown), "unknown item", "every item must be in the catalogue")
            scores = np.where(item_rows == NOT_FOUND, MASK, scores)
        places, _, is_sound = rank_pools.run(offsets, scores, item_rows, NO_SKIPS, len(rows))
        if not is_sound:
            raise self._why_unsound(scores, item_rows)
        is_candidate = ~is_masked(scores)
        self._places = places if order is None else order[is_candidate[order]]
        kept_offsets = offsets if len(places) == len(rows) else np.r_[0, is_candidate.cumsum()][offsets]
        batch = Batch(kept_offsets, scores[self._places], item_rows[self._places])
        self._chunk = Chunk(None if user_ids is None else lists, batch)

    def rerank(
        self, request: Request, inputs: UserInputs, threads: int | None, decision: Decision | None = None
    ) -> MadeLists:
        """Exposure and spread are across these users alone, unless a `decision` was made over more."""
        if not request.is_across_users:
            reranker, batch = self._prepare(request, inputs)
            picks = reranker.pick_all(reranker.pickers[0], batch, self._name_of_list, threads=threads)
            return self._as_rows(reranker, batch, picks)
        part = self.as_part(request, inputs, threads)
        if decision is not None:
            return self._as_rows(part.maker.reranker, part.batch, decision.lists_of(part)[0])
        picks, report = pick_across_users(part)
        made = self._as_rows(part.maker.reranker, part.batch, picks)
        return replace(made, notes=made.notes + report.notes, exposure=report)

    def as_part(self, request: Request, inputs: UserInputs, threads: int | None) -> Part:
        reranker, batch = self._prepare(request, inputs)
        pools = KeyedPools(batch, keys_of_ids(self._user_ids))
        return Part(ListMaker(reranker, threads=threads), pools, self._name_of_list)

    def _prepare(self, request: Request, inputs: UserInputs) -> tuple[Reranker, Batch]:
        has_users = self._user_ids is not None
        reranker = Reranker([request], self._lookup, self.users, shown=inputs.shown, across_users=has_users)
        chunk = reranker.with_inserted(self._chunk)
        batch = chunk.batch
        if inputs.excluded is not None:
            batch = batch._replace(skip=np.zeros(len(batch.rows), bool))
            mark(chunk, inputs.excluded, len(self._lookup.items), batch.skip)
        if inputs.preferences is not None:
            batch = batch._replace(shares=_shares(inputs.preferences, batch.lists, list(reranker.catalogue.labels)))
        return reranker, reranker.prepare(chunk._replace(batch=batch), inputs.ratings)

    def _as_rows(self, reranker: Reranker, batch: Batch, picks: Picks) -> MadeLists:
        lists, ranks = np.nonzero(picks.positions >= 0)
        positions = picks.positions[lists, ranks]
        places = batch.offsets[lists] + positions
        columns = {} if self._user_ids is None else {"user_id": self._user_ids.take(lists)}
        columns |= {
            "rank": (ranks + 1).astype(np.int32),
            "item_id": self._given_ids(lists, positions, reranker.inserted),
            "score": batch.scores[places],
            "pool_rank": (positions + 1).astype(np.int32),
        }
        return MadeLists(pa.table(columns), picks, reranker.notes + notes_on_limited(len(picks.limited)))

    def _given_ids(self, lists: np.ndarray, positions: np.ndarray, inserted: np.ndarray) -> pa.ChunkedArray:
        """The items at these positions of these pools, with ids of the type that the scores have."""
        offsets = self._chunk.batch.offsets
        places = offsets[lists] + positions
        if len(inserted) == 0:
            return self._item_ids.take(self._places[places])
        own_ids = pa.array(self._lookup.items.own_ids(inserted))
        try:
            added = own_ids.cast(self._item_ids.type)
        except pa.ArrowException:
            raise DataError(
                f"the item ids of {self._source} are {self._item_ids.type}, which can't hold the inserted "
                f"{checks.examples(own_ids.to_pylist())}; give them as {own_ids.type}"
            ) from None
        rows = len(self._item_ids) + places - offsets[lists + 1]
        is_own = places < offsets[lists + 1]
        rows[is_own] = self._places[places[is_own]]
        return pa.chunked_array([*self._item_ids.chunks, added]).take(rows)

    def _name_of_list(self, at: int) -> str:
        return "the list for everyone" if self._user_ids is None else f"user {self._user_ids[at].as_py()!r}"

    def _why_unsound(self, scores: np.ndarray, item_rows: np.ndarray) -> DataError:
        is_bad = ~(scores < np.inf)
        if is_bad.any():
            return self._fault(np.flatnonzero(is_bad), "non-finite score", "scores must be finite, or -inf for none")
        places = np.flatnonzero(~is_masked(scores))
        lists = self._given_offsets.searchsorted(places, "right") - 1
        _, firsts = np.unique(lists * len(self._lookup.items) + item_rows[places], return_index=True)
        return self._fault(np.delete(places, firsts), "duplicate", "no item may be in a pool twice")

    def _fault(self, places: np.ndarray, noun: str, rule: str) -> DataError:
        examples = [
            f"{_describe_item(self._item_ids[place].as_py())} of "
            f"{self._name_of_list(int(self._given_offsets.searchsorted(place, 'right')) - 1)}"
            for place in places[:3]
        ]
        return DataError(f"{self._source} has {checks.counted(len(places), noun)}: {', '.join(examples)}; {rule}")


def _describe_item(item_id: int | str) -> str:
    return "a non-integer item id" if item_id == NO_SUCH_ID else f"item {item_id!r}"


def _shares(preferences: Preferences, lists: int, labels: list[object]) -> np.ndarray:
    """Lists x genres. A genre that no item has is left out."""
    if not (np.isfinite(preferences.shares) & (preferences.shares >= 0)).all():
        raise DataError("each share in preferences must be a finite number, and not below 0")
    genres = pc.index_in(preferences.genres, pa.array(labels, pa.string())).fill_null(NOT_FOUND).to_numpy()
    is_used = (genres != NOT_FOUND) & (preferences.lists != NOT_FOUND)
    shares = np.zeros((lists, len(labels)))
    np.add.at(shares, (preferences.lists[is_used], genres[is_used]), preferences.shares[is_used])
    return shares


def times_of(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Timestamps or counts as numbers that sort the same way, with NaN for none."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
