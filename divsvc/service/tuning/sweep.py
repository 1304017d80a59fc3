"""Measuring many settings on the same users, whose pools are read and prepared once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from divsvc.exposure import sources as exposure_sources
from divsvc.exposure.allocation import Decision, allocate
from divsvc.exposure.groups import Groups
from divsvc.exposure.making import ListMaker
from divsvc.methods.batch import Batch
from divsvc.methods.chunk import Chunk
from divsvc.methods.picker import Picker
from divsvc.methods.request import Request
from divsvc.metrics.accuracy import Truth
from divsvc.metrics.changes import mean
from divsvc.metrics.pools import PoolFacts
from divsvc.metrics.registry import LIST_METRICS, METRICS, RUN_METRICS
from divsvc.progress import progress
from divsvc.reranking.preferences import genre_shares
from divsvc.service.evaluation.measuring import Measurer
from divsvc.service.evaluation.targets import Target
from divsvc.service.runs.exposure import names_in_any_thread, user_keys
from divsvc.service.stored_pools import PoolReranker
from divsvc.service.tuning import samples
from divsvc.storage.list_keys import owner_index
from divsvc.storage.session import Session
from divsvc.threads import ahead
from divsvc.values.id_index import UserIndex

KEPT_CANDIDATES = 4_000_000  # pools with more than this are read again for each round, so that memory stays bounded

Values = dict[str, np.ndarray]  # by metric, a value for each user, or NaN


@dataclass
class Measurement:
    """One setting's metrics.

    Attributes:
        request: The setting.
        values: Of the lists that `rerank` would make, with accuracy on the validation part.
        test_values: The same lists' accuracy on the test part, and a global list's miscalibration for its users.
        totals: The metrics that have one value for all the lists.
        rows: Lists x k catalogue rows, padded with -1.
    """

    request: Request
    values: Values
    test_values: Values
    totals: dict[str, float] = field(default_factory=dict)
    rows: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.int32))

    @property
    def reported(self) -> Values:
        """With accuracy on the test part."""
        return self.values | self.test_values

    def figure(self, metric: str) -> float:
        """What settings are chosen by."""
        return self.totals[metric] if metric in self.totals else mean(self.values[metric])


@dataclass(frozen=True)
class _Prepared:
    """A chunk, with all that is the same for every setting."""

    chunk: Chunk
    batch: Batch
    pools: PoolFacts
    validation: Truth | None
    test: Truth | None
    activity: np.ndarray
    shares_by_part: dict[str | None, np.ndarray]  # for a global list: the genre shares of each part's users


@dataclass(frozen=True)
class _Setting:
    picker: Picker
    decision: Decision | None  # for exposure and spread


class Sweep:
    """Some of a pool's lists, to be made under one setting after another.

    Attributes:
        users: Their sorted ids, or None for the one list that is meant for everyone.
        lists: How many lists that is.
        is_sample: Whether they stand for more users than themselves.
    """

    def __init__(
        self,
        session: Session,
        reranker: PoolReranker,
        measurer: Measurer,
        targets: Sequence[Target],
        read: Callable[[], Iterable[Chunk]],
        users: np.ndarray | None,
        population: int | None,
        keyed_by: str | None,
    ) -> None:
        """`targets` are the held-out parts. `population` is the user count that these are a sample of, if any."""
        self.users = users
        self.lists = 1 if users is None else len(users)
        self.is_sample = population is not None
        self._population = population or self.lists
        self._keyed_by = keyed_by
        self._session = session
        self._reranker = reranker
        self._measurer = measurer
        self._targets = targets
        self._read = read
        self._kept: list[_Prepared] = []

    def narrowed(self, count: int) -> "Sweep":
        """A sweep over a sample of these users, or this one if it has no more than that."""
        if self.users is None or self.lists <= count:
            return self
        users = samples.draw(self.users, count)

        def read() -> Iterator[Chunk]:
            return samples.only((prepared.chunk for prepared in self._each_prepared()), users)

        return Sweep(
            self._session, self._reranker, self._measurer, self._targets, read, users, self._population, self._keyed_by
        )

    def activity(self) -> np.ndarray:
        """How many ratings each user has that a model may learn from."""
        return np.concatenate([prepared.activity for prepared in self._each_prepared()])

    def measure(self, requests: Sequence[Request], metrics: Sequence[str] | None = None) -> list[Measurement]:
        """All metrics on both parts. Or, which is quicker, only the `metrics` named, on the validation part."""
        pickers = [Picker(request, self._reranker.lookup) for request in requests]
        settings = [_Setting(picker, self._decide(picker)) for picker in pickers]
        pieces: list[list[Measurement]] = [[] for _ in requests]
        with progress("Tuning", len(requests) * self.lists) as update:
            for prepared in self._each_prepared():
                measured = ahead(partial(self._measure_chunk, prepared, metrics), settings)
                for own, piece in zip(pieces, measured, strict=True):
                    own.append(piece)
                    update(advance=prepared.batch.lists)
        return list(ahead(self._joined, pieces))

    def times_shown(self, measurement: Measurement) -> np.ndarray:
        """By catalogue row."""
        return np.bincount(measurement.rows[measurement.rows >= 0], minlength=len(self._measurer.current))

    def _decide(self, picker: Picker) -> Decision | None:
        """The allocation for a setting with exposure or spread. A sample has its share of each limit."""
        if not picker.request.is_across_users:
            return None
        maker = ListMaker(self._reranker, picker)
        groups = Groups(picker.request, self._reranker.lookup, self.lists / self._population)
        source = exposure_sources.LocalParts(
            self.lists, lambda: (self._part(maker, one) for one in self._each_prepared())
        )
        return allocate(maker, source, groups).decision

    def _part(self, maker: ListMaker, prepared: _Prepared) -> exposure_sources.Part:
        pools = exposure_sources.KeyedPools(prepared.batch, user_keys(self._owners, prepared.chunk))
        return exposure_sources.Part(maker, pools, names_in_any_thread(self._session, prepared.chunk))

    @cached_property
    def _owners(self) -> UserIndex:
        with self._session.branch() as session:
            return owner_index(session, self._keyed_by)

    def _each_prepared(self) -> Iterator[_Prepared]:
        if self._kept:
            yield from self._kept
            return
        kept = []
        candidates = 0
        for chunk in samples.merged(self._read()):
            prepared = self._prepare(chunk)
            candidates += len(chunk.batch.rows)
            kept.append(prepared)
            if candidates > KEPT_CANDIDATES:
                kept.clear()
            yield prepared
        self._kept = kept

    def _prepare(self, chunk: Chunk) -> _Prepared:
        features = self._reranker.features
        with self._session.branch() as session:
            ratings = None
            activity = np.zeros(1, np.int64)
            if chunk.users is not None:
                ratings = samples.SampledRatings(session, self._reranker.split_id, features.index, chunk.users)
                activity = np.diff(chunk.by_list(ratings.pairs).starts)
            batch = self._reranker.prepare(chunk, ratings)
            # As in `evaluate`, miscalibration is from the wanted genres if there are any, and else from the user's.
            has_target = any(
                picker.request.target is not None and picker.request.attribute is None
                for picker in self._reranker.pickers
            )
            shares = batch.shares if has_target else genre_shares(chunk, features.catalogue, ratings)
            truths = {target.part: target.build_truth(session, self._measurer, chunk.users) for target in self._targets}
            shares_by_part: dict[str | None, np.ndarray] = {}
            if chunk.users is None and not has_target:
                shares_by_part = {
                    target.part: self._measurer.preferences(session, users)
                    for target in self._targets
                    if len(users := target.find_users(session))
                }
            return _Prepared(
                chunk=chunk,
                batch=batch,
                pools=self._measurer.pools(batch._replace(shares=shares)),
                validation=truths.get("validation"),
                test=truths.get("test"),
                activity=activity,
                shares_by_part=shares_by_part,
            )

    def _measure_chunk(self, prepared: _Prepared, metrics: Sequence[str] | None, setting: _Setting) -> Measurement:
        picker = setting.picker
        if setting.decision is None:
            who = names_in_any_thread(self._session, prepared.chunk)
            positions = self._reranker.pick_all(picker, prepared.batch, who).positions
        else:
            part = self._part(ListMaker(self._reranker, picker), prepared)
            positions = setting.decision.lists_of(part)[0].positions
        names = list(METRICS if metrics is None else metrics)
        of_lists = [name for name in names if name in LIST_METRICS and METRICS[name].needs != "truth"]
        of_accuracy = [name for name in names if METRICS[name].needs == "truth"]
        lists = self._measurer.lists(prepared.pools, positions)
        values = lists.measure(None, of_lists) | lists.measure(prepared.validation, of_accuracy)
        measurement = Measurement(picker.request, values, {})

        if metrics is None and self._measurer.split_id is not None:
            measurement.test_values = lists.measure(prepared.test, of_accuracy)
        if "miscalibration" in names:
            # As in `evaluate`, a global list counts as the list of each user of the part.
            for part_name, shares in prepared.shares_by_part.items():
                if part_name == "validation" or metrics is None:
                    part_values = values if part_name == "validation" else measurement.test_values
                    part_values |= lists.repeated(len(shares), shares).measure(None, ["miscalibration"])
        if any(name in RUN_METRICS for name in names):
            measurement.rows = np.full((len(positions), picker.request.k), -1, np.int32)
            measurement.rows[:, : positions.shape[1]] = lists.rows
        return measurement

    def _joined(self, pieces: list[Measurement]) -> Measurement:
        first = pieces[0]
        whole = Measurement(
            request=first.request,
            values={name: np.concatenate([piece.values[name] for piece in pieces]) for name in first.values},
            test_values={
                name: np.concatenate([piece.test_values[name] for piece in pieces]) for name in first.test_values
            },
            rows=np.concatenate([piece.rows for piece in pieces]),
        )
        if whole.rows.size:
            whole.totals = self._measurer.of_exposure(self.times_shown(whole))
        return whole
