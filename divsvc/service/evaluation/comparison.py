"""One pool under several methods, side by side. Nothing is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from divsvc.errors import OptionError
from divsvc.features import build
from divsvc.features.loaded import FeatureCache, Features, unstored
from divsvc.features.recipe import check_parameters
from divsvc.methods.lookup import Lookup
from divsvc.methods.registry import DEFAULT_METHOD, METHODS
from divsvc.metrics.items import ItemFacts
from divsvc.metrics.lists import Lists
from divsvc.metrics.pools import PoolFacts
from divsvc.pools.chunks import chosen_users, one_list
from divsvc.reranking.requests import read_requests
from divsvc.service.lookup import StoredLookup
from divsvc.service.results import Result
from divsvc.service.stored_pools import PoolReranker, list_names
from divsvc.storage import data_versions, feature_sets, pools
from divsvc.storage.items import descriptions_of
from divsvc.storage.own_ids import replace_internal_ids
from divsvc.storage.pools import POOLS, PoolRecord
from divsvc.storage.session import Session
from divsvc.storage.users import user_name
from divsvc.values.ids import as_list

CLASSIC_DIVERSITY = {"coverage": 0.5, "mmr": 0.7, "topic": 0.7}
DEFAULT_METHODS = (DEFAULT_METHOD, *CLASSIC_DIVERSITY)
CLASSIC_SCALE = 0.8  # of the top score
SHOWN_METRICS = ("genre_coverage", "ild", "ilmd", "score_kept", "overlap", "near_duplicates")


class Comparison(Result):
    """One pool's plain list beside each method's.

    Attributes:
        rows: A row for each method and rank, with the item, its score and its place in the pool.
        lists: The titles side by side: a row for each rank, and a column for each method.
        metrics: A row for each method, with what its list gains and costs.
    """

    def __init__(self, headline: str, rows: pd.DataFrame, metrics: pd.DataFrame, notes: Iterable[str] = ()) -> None:
        self.headline = headline
        self.notes = list(notes)
        self.rows = rows
        self.metrics = metrics
        titled = rows.assign(title=rows["title"].fillna(rows["item_id"].astype(str)))
        by_method = titled.pivot(index="rank", columns="method", values="title").reindex(columns=metrics["method"])
        self.lists = by_method.rename_axis(columns=None).reset_index()

    def sections(self) -> dict[str, pd.DataFrame]:
        return {"Lists": self.lists, "What each gains and costs": self.metrics}


@dataclass(frozen=True)
class ComparisonOptions:
    """The arguments of `Service.compare`, unchecked."""

    pool: object
    methods: object
    user: object
    k: int
    diversity: float | None
    features: object
    classic: bool
    request_options: Mapping[str, object]


def compare(session: Session, cache: FeatureCache, options: ComparisonOptions) -> Comparison:
    pool = POOLS.find(session, options.pool)
    users = _one_user(session, pool, options.user)
    given = {name: value for name, value in options.request_options.items() if value is not None}
    if options.classic:
        if options.features != "default":
            raise OptionError("classic brings its own features; leave out either it or features")
        features = _classic_features(session, cache, pool.split_id)
        top_score = pools.top_score(session, pool, None if users is None else int(users[0]))
        given.setdefault("score_scale", CLASSIC_SCALE * abs(top_score) or None)
    else:
        features = cache.get(session, options.features, pool.split_id)
    default_diversity = CLASSIC_DIVERSITY if options.classic else {}
    settings: list[tuple[str, float | None]] = [("top", 0)]
    default_methods = CLASSIC_DIVERSITY if options.classic else DEFAULT_METHODS
    for name in method_names(options.methods, default_methods, StoredLookup(session, features)):
        settings.append((name, default_diversity.get(name) if options.diversity is None else options.diversity))
    requests = read_requests(settings, options.k, given)
    reranker = PoolReranker(session, requests, features, pool.split_id, pool.keyed_by)
    return side_by_side(session, pool, users, reranker)


def method_names(methods: object, default: Iterable[str], lookup: Lookup) -> list[str]:
    """The methods given, or else those of the default (or of "all") that the items can serve. Never `top`."""
    wants_all = isinstance(methods, str) and methods == "all"
    if methods is None or wants_all:
        methods = [name for name in (METHODS if wants_all else default) if lookup.has(METHODS[name].reads)]
    return [name for name in dict.fromkeys(map(str, as_list(methods))) if name != "top"]


def side_by_side(session: Session, pool: PoolRecord, users: np.ndarray | None, reranker: PoolReranker) -> Comparison:
    """Each of the reranker's lists for the one user in `users`, or for a pool that is meant for everyone."""
    features = reranker.features
    catalogue = features.catalogue
    user_id = None if users is None else int(users[0])
    chunk = one_list(session, pool, features.index, user_id)
    batch = reranker.prepare(chunk, reranker.ratings(session))
    facts = PoolFacts(batch._replace(shares=catalogue.shares(None)), catalogue, reranker.pickers[0].request.k)
    items = ItemFacts(catalogue, raters=np.zeros(len(features.index)), users=0)  # no metric shown reads ratings
    rows = []
    metrics = []
    for picker in reranker.pickers:
        request = picker.request
        picks = reranker.pick_all(picker, batch, list_names(session, chunk))
        values = Lists.picked_from(facts, picks.positions, items).measure(names=SHOWN_METRICS)
        shown = {name: by_user[0] for name, by_user in values.items()}
        metrics.append({"method": request.method, "diversity": request.diversity, **shown})
        for rank, position in enumerate(picks.positions[0, : picks.sizes[0]], start=1):
            item_id = features.index.ids[batch.rows[position]]
            rows.append((request.method, rank, item_id, batch.scores[position], position + 1))
    frame = pd.DataFrame(rows, columns=["method", "rank", "item_id", "score", "pool_rank"])
    titles = descriptions_of(session, frame["item_id"].tolist())
    who = "everyone" if user_id is None else user_name(session, user_id)
    headline = f"The pool {pool.label} for {who}, under the feature set {features.label}"
    frame = replace_internal_ids(frame.merge(titles, how="left"))
    return Comparison(headline, frame, pd.DataFrame(metrics), reranker.notes)


def _one_user(session: Session, pool: PoolRecord, user: object) -> np.ndarray | None:
    """The user who is named, or else the pool's first."""
    users = chosen_users(session, pool, user)
    if users is None:
        return np.array(pool.chunk_starts[:1]) if pool.is_personal else None
    if len(users) > 1:
        raise OptionError("compare shows one user's lists")
    return users


def _classic_features(session: Session, cache: FeatureCache, split_id: int | None) -> Features:
    """A stored classic set of today's data, or else one built for this call."""
    parameters = check_parameters("classic")
    for record in reversed(feature_sets.of_data_version(session, data_versions.current(session))):
        if parameters.items() <= record.parameters.items():
            return cache.get(session, record.id, split_id)
    return unstored("classic", build.build(session, parameters, split_id))
