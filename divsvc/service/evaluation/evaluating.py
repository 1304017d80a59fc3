"""Measuring any lists under one feature set, and storing the figures: computed first, then written."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from hashlib import sha256

import numpy as np

from divsvc import checks, limits
from divsvc.arguments import OnUnknown
from divsvc.errors import OptionError
from divsvc.features.loaded import FeatureCache
from divsvc.ingest.reading import Reading
from divsvc.service.evaluation import cautions, inputs
from divsvc.service.evaluation.evaluation import Evaluation
from divsvc.service.evaluation.figures import Figures
from divsvc.service.evaluation.inputs import Given
from divsvc.service.evaluation.measured import measure, shared_users
from divsvc.service.evaluation.measuring import PARTS, Measurer, Part
from divsvc.service.evaluation.own_metrics import OwnMetric
from divsvc.service.evaluation.own_users import OwnUsers
from divsvc.service.evaluation.segments import Segments, find_segments
from divsvc.service.evaluation.sources import ListSource
from divsvc.service.evaluation.targets import LaterEvents, Target, find_split_part, split_of
from divsvc.storage import data_versions
from divsvc.storage.database import Database
from divsvc.storage.measurements import Measurement
from divsvc.storage.session import Session
from divsvc.storage.splits import SplitRecord

KEY_LENGTH = 16


@dataclass(frozen=True)
class EvaluationOptions:
    """The keywords of `Service.evaluate`. Its tables can be read more than once."""

    features: object
    split: object
    part: Part
    truth: object
    min_rating: float | None
    score_all_users: bool | None
    k: int | None
    baseline: object
    by: object
    metrics: Sequence[OwnMetric]
    columns: object
    truth_columns: object
    on_unknown: OnUnknown

    def __post_init__(self) -> None:
        checks.choice("part", self.part, PARTS)
        checks.choice("on_unknown", self.on_unknown, ("error", "drop"))
        if self.split is not None and self.truth is not None:
            raise OptionError("split and truth each say what the hits are; give one of them")
        if self.truth_columns is not None and self.truth is None:
            raise OptionError("truth_columns names the columns of truth=, which is not given")


@dataclass(frozen=True)
class _PreparedEvaluation:
    """What was computed on the snapshot, and is not stored yet."""

    given: inputs.Inputs
    split: SplitRecord | None
    target: Target | None
    measurer: Measurer
    segments: Segments | None
    own_users: OwnUsers
    figures: list[Figures]
    baseline: Figures | None
    data_version: int
    notes: list[str]


def evaluate(database: Database, cache: FeatureCache, given: Sequence[Given], options: EvaluationOptions) -> Evaluation:
    return database.write_if_unchanged(lambda session: _prepare_evaluation(session, cache, given, options), _commit)


def _prepare_evaluation(
    session: Session, cache: FeatureCache, given: Sequence[Given], options: EvaluationOptions
) -> _PreparedEvaluation:
    read = inputs.read_inputs(session, given, options.truth, options.columns, options.truth_columns, options.on_unknown)
    sources = read.sources
    baseline_label = inputs.find_baseline(session, sources, options.baseline)
    split, notes = split_of(session, sources, options.split, has_events=read.truth is not None)
    split_id = split.id if split else None
    target: Target | None
    if read.truth:
        target = LaterEvents(session, read.truth, options.part, options.min_rating, split_id)
    else:
        target = find_split_part(session, split_id, options.part, options.min_rating)
    if target is None and options.part != "test":
        raise OptionError(f"part={options.part!r} needs a split, and these lists are on none; give split=")
    if target is None and options.score_all_users:
        raise OptionError("score_all_users applies to accuracy metrics, which need split= or truth=; give one of them")

    features = cache.get(session, options.features, split_id)
    measurer = Measurer(session, features, split_id, _common_k(sources, options.k, notes))
    newcomers = read.numbering.new_users if read.numbering else None
    own_users = OwnUsers(session, newcomers, _are_keyed(sources, has_hits=target is not None))
    users, is_unpaired = _users_to_measure(session, sources, target, notes)
    segments = None if options.by is None else find_segments(session, options.by, users, split_id, own_users)
    segment_target = None
    if target:
        target.scores_all_users = is_unpaired if options.score_all_users is None else options.score_all_users
        # A table of segments beside later events may be the arms of an A/B test. It leaves the overall means alone.
        if read.truth and segments and segments.reading and options.score_all_users is None and not is_unpaired:
            segment_target = copy(target)
            segment_target.scores_all_users = True

    found = []
    for source, own in zip(sources, users, strict=True):
        measured = measure(session, source, own, measurer, target)
        for metric in options.metrics:
            measured.values[metric.name] = metric.measure(measured.rows, own, features.index, own_users)
        for_segments = measured
        if segment_target:
            values = measured.values | measure(session, source, own, measurer, segment_target).values
            for_segments = replace(measured, values=values)
        found.append(Figures(source, measured, for_segments, _is_partial(source, own, sources, measurer.k)))
    baseline = next((one for one in found if one.source.label == baseline_label), None)
    for one in found:
        one.add_means(segments, measurer)
        if baseline and one is not baseline:
            notes += one.add_changes(baseline, segments, measurer)
    notes += cautions.about(session, found, target)
    if segment_target:
        notes.append("In each segment, a user with no hit counts as 0.")
    data_version = data_versions.current(session)
    return _PreparedEvaluation(read, split, target, measurer, segments, own_users, found, baseline, data_version, notes)


def _commit(session: Session, prepared: _PreparedEvaluation) -> Evaluation:
    target = prepared.target
    k = prepared.measurer.k
    split_id = prepared.measurer.split_id
    part = target.part if target else None
    min_rating = target.min_rating if target else None
    if prepared.given.numbering:
        prepared.given.numbering.store_users(session)
    feature_set = prepared.measurer.features.stored(session)
    target_key = target and (target.key, target.scores_all_users)
    settings = (feature_set.id, split_id, target_key, min_rating, k, prepared.data_version)
    has_default_features = feature_set.name.partition("@")[0] == "default"
    has_default_settings = has_default_features and (target is None or target.has_default_settings)
    by = prepared.segments.by if prepared.segments else None
    for one in prepared.figures:
        measurement = Measurement(
            run_id=one.run_id,
            label=one.source.label,
            settings_key=_settings_key(settings, one.measured.users),
            feature_set_id=feature_set.id,
            part=part,
            cutoff=k,
            split_label=prepared.split.label if prepared.split else None,
            truth=target.source if target else None,
            min_rating=min_rating,
        )
        one.store(session, measurement, by, has_default_settings)
    if prepared.baseline:
        for one in prepared.figures:
            one.store_changes(session, prepared.baseline, by)

    readings = prepared.given.readings()
    if prepared.segments and prepared.segments.reading:
        readings["by"] = prepared.segments.reading
    hits = "" if min_rating is None else f", with ratings of at least {min_rating:g} as hits"
    description = target.description if target else ""
    headline = f"Measured at k = {k} under the feature set {feature_set.label}{description}{hits}"
    baseline_label = prepared.baseline.source.label if prepared.baseline else None
    notes = prepared.notes + _reading_notes(readings)
    return Evaluation(headline, prepared.figures, k, part, baseline_label, prepared.own_users, readings, notes)


def _are_keyed(sources: Sequence[ListSource], has_hits: bool) -> bool:
    """Whether the lists are for items, queries or other keys, and not for users."""
    kinds = {source.run.keyed_by if source.run else None for source in sources if source.users is not None}
    if len(kinds) > 1:
        named = " and ".join(sorted(f"each {kind or 'user'}" for kind in kinds))
        raise OptionError(f"lists for {named} can't be compared; evaluate them apart")
    keyed_by = kinds.pop() if kinds else None
    if keyed_by and has_hits:
        raise OptionError(f"these lists are for each {keyed_by}, and hits belong to users; leave out split and truth")
    return keyed_by is not None


def _common_k(sources: Sequence[ListSource], given: int | None, notes: list[str]) -> int:
    if given is not None:
        k = checks.integer("k", given, limit=limits.K)
        for source in sources:
            if source.run and source.k < k:
                raise OptionError(f"{source.label} was made with k = {source.k}, so it can't be measured at k = {k}")
        return k
    k = min(source.k for source in sources)
    if k > limits.K:
        raise OptionError(f"the lists have up to {k:,} items, and k can be at most {limits.K:,}; give k=")
    if any(source.k > k for source in sources):
        lengths = ", ".join(f"{source.label} has {source.k}" for source in sources)
        notes.append(f"The lists differ in length ({lengths}), so all are compared on their first k = {k}.")
    return k


def _users_to_measure(
    session: Session, sources: Sequence[ListSource], target: Target | None, notes: list[str]
) -> tuple[list[np.ndarray | None], bool]:
    """Each source's users, and whether they differ between the sources.

    A list for everyone is measured for the other lists' users, or else for the target's.
    """
    personal = [source.users for source in sources if source.users is not None]
    if not personal:
        target_users = target.find_users(session) if target else np.empty(0)
        return [target_users if len(target_users) else None] * len(sources), False
    shared = shared_users(personal)
    counts = ", ".join(f"{source.label} has {len(source.users):,}" for source in sources if source.users is not None)
    if shared is None:
        notes.append(f"The lists are for different users ({counts}), so each set is measured on its own.")
        everyone = reduce(np.union1d, personal)
        return [everyone if source.users is None else source.users for source in sources], True
    if any(len(users) > len(shared) for users in personal):
        notes.append(f"The lists differ in users ({counts}), so all are compared on the {len(shared):,} in common.")
    return [shared] * len(sources), False


def _is_partial(source: ListSource, users: np.ndarray | None, sources: Sequence[ListSource], k: int) -> bool:
    """Whether `users` and `k` leave out some of what `source` would be measured on alone."""
    if k < source.k:
        return True
    if source.users is None or users is None:
        return any(other.users is not None for other in sources)
    return len(users) < len(source.users)


def _settings_key(settings: tuple[object, ...], users: np.ndarray | None) -> str:
    owners = b"" if users is None else users.tobytes()
    return sha256(repr(settings).encode() + owners).hexdigest()[:KEY_LENGTH]


def _reading_notes(readings: dict[str, Reading]) -> list[str]:
    return [f"{name}: {' '.join(reading.sentences())}" for name, reading in readings.items()]
