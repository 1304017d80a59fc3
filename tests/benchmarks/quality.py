"""What variety costs on real pools, against pyversity.

DIVSVC_TITLE_EMBEDDINGS may name a .npy file with a text embedding of each title, in order of item id.
"""

import os
from functools import partial
from itertools import combinations

import numpy as np
import pyversity
from scipy import sparse, stats

import divsvc
from tests import slow
from tests.benchmarks.harness import MOVIELENS, Row, heading, race, within
from tests.features.series import COLLECTIONS, diversity_at_loss, lists_with_sequels, score_lost, series_of
from tests.support import arrays_of, lists

TITLE_EMBEDDINGS = os.environ.get("DIVSVC_TITLE_EMBEDDINGS")


class Pools:
    """Pools of one size, with their features, and the plain formulae that measure lists from them."""

    def __init__(self, svc, name, features="default", k=10):
        self.scores, self.items, self.features, _, self.item_ids = arrays_of(svc, name, features)
        self.relevance = np.array([slow.relevance(row) for row in self.scores])
        self.k = k

    def ours(self, method, diversity):
        return divsvc.diversify_batch(self.scores, self.items, self.features, self.k, method, diversity).indices

    def theirs(self, method, diversity):
        lowest = self.scores.min(axis=1, keepdims=True)
        scaled = (self.scores - lowest) / np.ptp(self.scores, axis=1, keepdims=True)
        pools = zip(self.items, scaled, strict=True)
        return np.array(
            [pyversity.diversify(self.features[row], s, self.k, method, diversity).indices for row, s in pools]
        )

    def at_2_percent(self, pick, method):
        return pick(method, diversity_at_loss(partial(pick, method), self.relevance))

    def distances(self, picks):
        """Lists x pairs."""
        units = slow.unit_vectors(self.features)[np.take_along_axis(self.items, picks, axis=1)]
        first, second = np.triu_indices(self.k, 1)
        return 1 - (units @ units.transpose(0, 2, 1))[:, first, second]

    def ild(self, picks):
        return self.distances(picks).mean()

    def ilmd(self, picks):
        return self.distances(picks).min(axis=1).mean()

    def ndcg(self, picks, truth):
        """For each list."""
        discounts = 1 / np.log2(np.arange(self.k) + 2)
        listed = self.item_ids[np.take_along_axis(self.items, picks, axis=1)]
        users = zip(listed, truth, strict=True)
        return np.array([np.isin(row, held) @ discounts / discounts[: len(held)].sum() for row, held in users])

    def sequels(self, picks):
        return lists_with_sequels(series_of(self.item_ids), self.items, picks)


def quality():
    if not MOVIELENS:
        yield heading("Quality: skipped, as DIVSVC_MOVIELENS is not set")
        return
    svc = divsvc.open(":memory:")
    svc.load(MOVIELENS)
    svc.rerank(svc.build_pool("trial", "svd", split=svc.split("holdout")))
    trial = Pools(svc, "trial", "default@holdout")
    truth = list(lists(svc.sql("FROM split_ratings WHERE part = 'test' ORDER BY user_id")).values())
    if COLLECTIONS:
        yield from near_duplicates(svc, trial, truth)
    else:
        yield heading("Near-duplicates: skipped, as DIVSVC_FILM_COLLECTIONS is not set")
    yield from cost_of_ild(trial, truth)
    yield shortfall(trial)


def near_duplicates(svc, trial, truth):
    svc.build_pool("svd", "svd")
    pools = Pools(svc, "svd")
    yield heading("distinct at a 2% loss of score kept, on ml-latest-small's 610 svd pools of 100")
    ours = pools.at_2_percent(pools.ours, "distinct")
    count = pools.sequels(ours)
    plain = pools.sequels(pools.ours("top", 0))
    yield Row("lists with two films of one series", str(count), "the plain top 10", str(plain), "", "≤ 20", count <= 20)
    yield against_dpp("the same", pools, target=0.4)
    ild = pools.ild(ours)
    of_mmr = pools.ild(pools.at_2_percent(pools.ours, "mmr"))
    change = ild / of_mmr - 1
    yield Row("ILD", f"{ild:.3f}", "mmr", f"{of_mmr:.3f}", f"{change:+.1%}", "≥ -1%", bool(change >= -0.01))
    yield accuracy_against_dpp(trial, truth)
    seconds, mmr_seconds = race(partial(pools.ours, "distinct", None), partial(pools.ours, "mmr", None))
    yield within("time at the default diversity", seconds, "mmr", mmr_seconds, target=1.3)

    yield heading("Lists with two films of one series at a 2% loss, on other pools")
    item_factors = add_als_pool(svc, "als", pools.item_ids)
    svc.build_pool("unseen", "popularity", per_user=True)
    svc.build_pool("short", "svd", size=40)
    svc.build_pool("long", "svd", size=300)
    yield against_dpp("ALS", Pools(svc, "als"))
    yield against_dpp("popularity for each user", Pools(svc, "unseen"))
    yield against_dpp("svd on a training part", trial)
    yield against_dpp("svd, 5 of 40", Pools(svc, "short", k=5))
    yield against_dpp("svd, 20 of 300", Pools(svc, "long", k=20))
    yield from cost_by_features(svc, pools, item_factors)


def against_dpp(job, pools, target=None):
    ours = pools.sequels(pools.at_2_percent(pools.ours, "distinct"))
    theirs = pools.sequels(pools.at_2_percent(pools.theirs, "dpp"))
    result = f"{ours / theirs:.2f}x" if theirs else ""
    if target is None:
        return Row(job, str(ours), "pyversity dpp", str(theirs), result, "", None)
    return Row(job, str(ours), "pyversity dpp", str(theirs), result, f"≤ {target}x", ours <= target * theirs)


def accuracy_against_dpp(trial, truth):
    ours = trial.ndcg(trial.at_2_percent(trial.ours, "distinct"), truth)
    theirs = trial.ndcg(trial.at_2_percent(trial.theirs, "dpp"), truth)
    interval = stats.ttest_rel(ours, theirs).confidence_interval()
    return Row(
        "held-out nDCG, with the paired 95% interval of the difference",
        f"{ours.mean():.4f}",
        "pyversity dpp",
        f"{theirs.mean():.4f}",
        f"{interval.low:+.4f} to {interval.high:+.4f}",
        "not below 0",
        bool(interval.high >= 0),
    )


def add_als_pool(svc, name, item_ids):
    """Returns the items' factors."""
    from implicit.als import AlternatingLeastSquares

    ratings = svc.sql("SELECT user_id, item_id, rating::FLOAT AS rating FROM ratings")
    user_ids, rows = np.unique(ratings["user_id"], return_inverse=True)
    cells = (rows, item_ids.searchsorted(ratings["item_id"]))
    matrix = sparse.csr_matrix((ratings["rating"], cells), shape=(len(user_ids), len(item_ids)))
    model = AlternatingLeastSquares(factors=64, iterations=10, random_state=0, use_gpu=False)
    model.fit(matrix, show_progress=False)
    items, scores = model.recommend(np.arange(len(user_ids)), matrix, N=100)
    svc.add_pool(name, {"user_id": user_ids.repeat(100), "item_id": item_ids[items.ravel()], "score": scores.ravel()})
    return model.item_factors


def cost_by_features(svc, pools, item_factors):
    genres = svc.build_features("genres", "classic", weights={"year": 0, "tags": 0})
    kinds = {
        "default features": pools.features,
        "ALS factors": item_factors,
        "one-hot genres": np.stack(genres.to_pandas()["vector"]),
    }
    if TITLE_EMBEDDINGS:
        kinds["text embeddings of the titles"] = np.load(TITLE_EMBEDDINGS)
    yield heading("Score lost by distinct at its default diversity, on the svd pools")
    for kind, vectors in kinds.items():
        ours = score_lost(
            pools.relevance, divsvc.diversify_batch(pools.scores, pools.items, vectors, 10, "distinct").indices
        )
        mmr = score_lost(pools.relevance, divsvc.diversify_batch(pools.scores, pools.items, vectors, 10, "mmr").indices)
        yield Row(kind, f"{ours:.1%}", "mmr", f"{mmr:.1%}", "", "", None)


def cost_of_ild(pools, truth):
    plain = pools.ours("top", 0)
    wanted = 1.2 * pools.ild(plain)

    def at_20_percent(pick, method):
        """By bisection on the method's own knob; None if it can't get there."""
        low = 0.0
        high = 1.0
        if pools.ild(pick(method, high)) < wanted:
            return None
        for _ in range(12):
            middle = (low + high) / 2
            if pools.ild(pick(method, middle)) < wanted:
                low = middle
            else:
                high = middle
        return pick(method, high)

    ours = at_20_percent(pools.ours, "exchange")
    loss = score_lost(pools.relevance, ours)
    peers = {name: at_20_percent(pools.theirs, name) for name in ("dpp", "mmr", "msd", "ssd", "cover")}
    losses = {name: score_lost(pools.relevance, picks) for name, picks in peers.items() if picks is not None}
    metrics = {"ILMD": pools.ilmd, "held-out nDCG": lambda picks: pools.ndcg(picks, truth).mean()}
    yield heading("exchange at 20% more ILD than the plain top 10, on ml-latest-small's 610 svd pools of 100")
    for name, role, target in (("dpp", "its default", 0.55), (min(losses, key=losses.get), "its best", 0.9)):
        against = f"pyversity {name}, {role}"
        if name not in losses:
            yield Row("score lost", f"{loss:.1%}", against, "can't reach it", "", "", None)
            continue
        share = loss / losses[name]
        result = f"{share:.2f}x its loss"
        yield Row(
            "score lost", f"{loss:.1%}", against, f"{losses[name]:.1%}", result, f"≤ {target}x", bool(share <= target)
        )
        for metric, measure in metrics.items():
            mine = measure(ours)
            theirs = measure(peers[name])
            job = f"{metric} (plain list: {measure(plain):.3f})"
            yield Row(job, f"{mine:.3f}", against, f"{theirs:.3f}", f"{mine / theirs - 1:+.0%}", "", None)


def shortfall(pools):
    shortfalls = []
    for user, diversity in zip(range(0, len(pools.scores), 4), np.tile([0.3, 0.5, 0.7, 0.9], 99), strict=False):
        scores = pools.scores[user, :14]
        features = pools.features[pools.items[user, :14]]
        pool = slow.Pool(scores, features, np.zeros((14, 1)), 5, diversity)
        picks = divsvc.diversify(scores, features, 5, "exchange", diversity).indices
        shortfalls.append(1 - pool.exchange(picks) / max(map(pool.exchange, combinations(range(14), 5))))
    mean = np.mean(shortfalls)
    return Row(
        "mean shortfall, 5 of each pool's top 14", f"{mean:.4%}", "enumeration", "", "", "≤ 0.1%", bool(mean <= 0.001)
    )
