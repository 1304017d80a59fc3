"""One tuning, from the question to the stored answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from divsvc import checks
from divsvc.errors import DataError
from divsvc.features.loaded import FeatureCache, Features
from divsvc.methods.chunk import Chunk
from divsvc.metrics.changes import mean
from divsvc.metrics.registry import LIST_METRICS
from divsvc.pools.chunks import chosen_users, each_chunk
from divsvc.report.findings import Answer
from divsvc.service.buffering import buffer_argument, buffer_options
from divsvc.service.evaluation.measuring import NO_ACCURACY, PARTS, Measurer
from divsvc.service.evaluation.targets import Target, find_split_part
from divsvc.service.lookup import StoredLookup
from divsvc.service.stored_pools import PoolReranker
from divsvc.service.tuning import effects, samples, wording
from divsvc.service.tuning.effects import Effects
from divsvc.service.tuning.question import Candidates, Goal, Question, read_candidates, read_goal
from divsvc.service.tuning.search import Outcome, search
from divsvc.service.tuning.stored_answers import storable_settings
from divsvc.service.tuning.sweep import Sweep
from divsvc.service.tuning.tuning import Tuning
from divsvc.storage import data_versions, pools, tunings
from divsvc.storage.database import Database
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.pools import POOLS, PoolRecord
from divsvc.storage.session import Session
from divsvc.storage.tunings import NewTuning


class _PreparedTuning(NamedTuple):
    pool: PoolRecord
    features: Features
    parameters: Mapping[str, object]
    answer: Answer
    data_version: int
    points: pa.Table


def tune(database: Database, cache: FeatureCache, question: Question) -> Tuning:
    question = replace(
        question,
        methods=buffer_argument(question.methods),
        diversities=buffer_argument(question.diversities),
        spreads=buffer_argument(question.spreads),
        users=buffer_argument(question.users),
        options=buffer_options(question.options),
    )

    def commit(session: Session, prepared: _PreparedTuning) -> Tuning:
        pool, features, parameters, answer, data_version, points = prepared
        new = NewTuning(pool.id, features.stored(session).id, parameters, answer, data_version)
        return Tuning(database, session, tunings.add(session, pool.name, new, points))

    return database.write_if_unchanged(lambda session: _prepare_tuning(session, cache, question), commit)


def _prepare_tuning(session: Session, cache: FeatureCache, question: Question) -> _PreparedTuning:
    pool = POOLS.find(session, question.pool)
    if pool.lists == 0:
        raise DataError(f"the pool {pool.label} has no candidates, as all its users were forgotten; tune another pool")
    goal = read_goal(question, pool)
    sample = None if question.sample is None else checks.integer("sample", question.sample)
    features = cache.get(session, question.features, pool.split_id)
    candidates = read_candidates(
        question, StoredLookup(session, features), tunings.largest_pool(session, pool), pool.is_personal
    )
    first_settings = [grid[0] for grid in candidates.by_method().values()]
    reranker = PoolReranker(
        session,
        [candidates.plain, *first_settings],
        features,
        pool.split_id,
        pool.keyed_by,
        across_users=pool.is_personal,
    )
    measurer = Measurer(session, features, pool.split_id, candidates.plain.k)
    targets = [
        target for part in PARTS if (target := find_split_part(session, pool.split_id, part, question.min_rating))
    ]

    sweep = _sweep(session, pool, reranker, measurer, targets, chosen_users(session, pool, question.users), sample)
    outcome = search(sweep, candidates, goal)
    answer = _answer(session, sweep, measurer, candidates, goal, outcome)
    answer["notes"] += [*_notes_on_data(pool, sweep, outcome), *reranker.notes]
    answer["settings"] = storable_settings(answer["settings"], reranker)

    is_default = isinstance(question.features, str) and question.features == "default"
    parameters = {
        **asdict(goal),
        "k": candidates.plain.k,
        "methods": list(candidates.by_method()),
        "diversities": sorted({request.diversity for request in candidates.requests}),
        "swept": candidates.swept,
        "sample": sample,
        "min_rating": None if question.min_rating is None else float(question.min_rating),
        "features": None if is_default else FEATURE_SETS.find(session, question.features).label,
    }
    points = pa.Table.from_pylist(list(_points(outcome, pool)))
    return _PreparedTuning(pool, features, parameters, answer, data_versions.current(session), points)


def _sweep(
    session: Session,
    pool: PoolRecord,
    reranker: PoolReranker,
    measurer: Measurer,
    targets: Sequence[Target],
    named_users: np.ndarray | None,
    sample: int | None,
) -> Sweep:
    """Over the users named, or else over the pool's, of whom at most `sample` are drawn."""
    users = named_users
    is_sample = False
    if users is None and pool.is_personal:
        users = pools.user_ids(session, pool)
        if sample is not None and len(users) > sample:
            users = samples.draw(users, sample)
            is_sample = True
    to_read = users if is_sample else named_users

    def read() -> Iterator[Chunk]:
        return each_chunk(session, pool, reranker.features.index, lambda _, chunk: chunk, to_read)

    return Sweep(session, reranker, measurer, targets, read, users, pool.lists if is_sample else None, pool.keyed_by)


def _answer(
    session: Session, sweep: Sweep, measurer: Measurer, candidates: Candidates, goal: Goal, outcome: Outcome
) -> Answer:
    best = next(iter(outcome.rivals), None)
    described = best or outcome.cheapest
    requests = [candidates.plain, described.measurement.request] if described else [candidates.plain]
    measured = sweep.measure(requests)
    plain = measured[0]
    of_described = Effects(sweep, measurer, plain, measured[-1])
    of_chosen = of_described if best else Effects(sweep, measurer, plain, plain)

    caution = wording.caution(of_chosen, goal)
    headline = wording.recommendation(of_chosen, goal) if best else wording.refusal(of_described, goal)
    rivals = effects.rivals(outcome.rivals, goal.metric)
    return Answer(
        fits=best is not None,
        settings=of_chosen.chosen.request.arguments(),
        caution=caution,
        headline=f"{caution} {headline}" if caution else headline,
        notes=[
            *wording.notes_on_rivals(rivals, goal.metric, is_per_user=goal.metric in LIST_METRICS),
            *wording.notes_on_budget(best, of_chosen, goal),
        ],
        changes=of_chosen.changes(goal) if best else [],
        rivals=rivals,
        near_duplicates=of_chosen.near_duplicates(),
        costs=of_chosen.costs() if best else None,
        reach=of_chosen.reach(),
        examples=of_chosen.examples(session),
        genre_shares=of_chosen.genre_shares(),
        exposure=of_chosen.exposure(),
    )


def _notes_on_data(pool: PoolRecord, sweep: Sweep, outcome: Outcome) -> list[str]:
    notes = []
    if sweep.is_sample:
        notes.append(
            f"Measured on a seeded sample of {sweep.lists:,} of the pool's {pool.lists:,} users; sample=None takes all."
        )
    if outcome.curve_users < sweep.lists:
        finalists = ", ".join(curve.method for curve in outcome.finalists)
        notes.append(
            f"The curves are from {outcome.curve_users:,} users, "
            f"and the choice among {finalists} is from {sweep.lists:,}."
        )
    if pool.split_id is None:
        notes.append(NO_ACCURACY.format(pool=pool.label))
    return notes


def _points(outcome: Outcome, pool: PoolRecord) -> Iterator[Mapping[str, object]]:
    """The rows of `tuning_points`."""
    for part in [None] if pool.split_id is None else ["validation", "test"]:
        for measurement in outcome.curves:
            request = measurement.request
            values = measurement.reported if part == "test" else measurement.values
            figures = {name: mean(own) for name, own in values.items()} | measurement.totals
            yield {
                "method": request.method,
                "diversity": request.diversity,
                "spread": request.spread,
                "part": part,
                "lists": outcome.curve_users,
                **{name: effects.defined(figure) for name, figure in figures.items()},
            }
