"""The array functions against their peers, all at a diversity of 0.5."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import NamedTuple

import numpy as np
import pyversity

import divsvc
from tests import slow
from tests.benchmarks import peers
from tests.benchmarks.harness import MOVIELENS, faster, heading, once, race, within
from tests.support import ROOT, arrays_of

DIVERSITY = 0.5
PEERS = {"distinct": "dpp", "mmr": "mmr", "dpp": "dpp", "msd": "msd", "ssd": "ssd", "facility": "cover"}
LISTS = 20_000
FEW = 200  # lists, for what runs one at a time
SOLVED = 40  # lists, for the solver
CAPS = [{"at_most": 3, "genre": 0}, {"at_most": 2, "genre": 1}, {"at_most": 2, "per": "maker"}]
SHAPES = [  # candidates, dimensions, k, and the kind of input
    (10, 8, 1, "float32"),
    (10, 1536, 5, "float64"),
    (300, 128, 50, "tied scores"),
    (2000, 32, 500, "float64"),
    (5000, 128, 100, "float32"),
    (10_000, 8, 10, "float32"),
    (10_000, 384, 100, "tied scores"),
    (10_000, 1536, 10, "float64"),
]
SCRIPT = """
import numpy as np
import {library}
rng = np.random.default_rng(0)
scores = rng.random(100)
features = rng.random((100, 70), np.float32)
{library}.diversify({arguments}, 10)
"""


class Pool(NamedTuple):
    scores: np.ndarray
    features: np.ndarray
    genres: np.ndarray | None = None


class Pools(NamedTuple):
    """Pools of one size, and their catalogue."""

    scores: np.ndarray
    items: np.ndarray
    features: np.ndarray
    genres: np.ndarray

    def first(self, lists):
        return self._replace(scores=self.scores[:lists], items=self.items[:lists])

    def singly(self):
        few = self.first(FEW)
        return [Pool(scores, self.features[items]) for scores, items in zip(few.scores, few.items, strict=True)]

    def pick(self, method, **options):
        features = self.features if divsvc.METHODS[method].reads == "features" else None
        return divsvc.diversify_batch(self.scores, self.items, features, 10, method, DIVERSITY, self.genres, **options)


def vectors(rng, n, dimensions):
    """Like real embeddings: in clusters, around a common direction."""
    centres = rng.normal(size=(20, dimensions)) + 0.7 * rng.normal(size=dimensions)
    return (centres[rng.integers(20, size=n)] + rng.normal(size=(n, dimensions))).astype(np.float32)


def labels(rng, n, count):
    """Like MovieLens's genres: about 2.4 an item, the commonest on four items in ten."""
    chances = 1 / (np.arange(count) + 2.5)
    return rng.random((n, count)) < 2.4 * chances / chances.sum()


def simulated_pools(rng):
    items = np.array([rng.choice(10_000, 100, replace=False) for _ in range(LISTS)])
    return Pools(rng.random((LISTS, 100)), items, vectors(rng, 10_000, 70), labels(rng, 10_000, 19))


def real_pools():
    """MovieLens's svd pools with the default features, repeated up to `LISTS`."""
    svc = divsvc.open(":memory:")
    svc.load(MOVIELENS)
    svc.build_pool("svd", "svd")
    scores, items, features, genres, _ = arrays_of(svc, "svd")
    names = sorted({name for own in genres for name in own})
    flags = np.array([[name in own for name in names] for own in genres])
    users = np.arange(LISTS) % len(scores)
    return Pools(scores[users], items[users], features.astype(np.float32), flags)


def ours_singly(method, pools, k):
    return [divsvc.diversify(scores, features, k, method, DIVERSITY, genres) for scores, features, genres in pools]


def pyversity_singly(peer, pools, k):
    return [pyversity.diversify(features, scores, k, peer, DIVERSITY) for scores, features, _ in pools]


def peer_name(method):
    return "pyversity dpp, its default" if method == "distinct" else f"pyversity {PEERS[method]}"


def one_call(method, pools, k, target):
    ours, theirs = race(partial(ours_singly, method, pools, k), partial(pyversity_singly, PEERS[method], pools, k))
    return faster(method, ours / len(pools), peer_name(method), theirs / len(pools), target)


def against_compiled(pools, k):
    """Both peers are given relevance ready scaled, so that they make the same lists."""
    scaled = [Pool(slow.relevance(pool.scores), pool.features) for pool in pools]
    as_lists = [peers.rankops_input(pool.scores, pool.features) for pool in scaled]
    calls = {
        "rankops mmr": lambda: [peers.rankops_mmr(*given, k, DIVERSITY) for given in as_lists],
        "an MMR loop on NumKong": lambda: [peers.numkong_mmr(*pool[:2], k, DIVERSITY) for pool in scaled],
    }
    expected = np.array([picked.indices for picked in ours_singly("mmr", pools, k)])
    for peer, call in calls.items():
        assert (expected == call()).mean() > 0.95, peer  # rounding may part two that nearly tie
        ours, theirs = race(partial(ours_singly, "mmr", pools, k), call)
        yield faster("mmr", ours / len(pools), peer, theirs / len(pools), target=None)


def batch_against(job, pick, lists, peer, call, peer_lists, target):
    """`pick` on every core and on one, against a peer that uses one."""
    ours, on_one_core, theirs = race(pick, partial(pick, threads=1), call)
    return faster(job, ours / lists, peer, theirs / peer_lists, target, on_one_core / lists)


def against_cbc(job, pools, target):
    relevance = [slow.relevance(scores) for scores in pools.scores[:SOLVED]]
    genres = pools.genres[pools.items[:SOLVED]]

    def optima():
        return [slow.coverage_optimum(relevance[user], genres[user], 10, DIVERSITY) for user in range(SOLVED)]

    lists = pools.first(SOLVED).pick("coverage").indices
    for user, optimum in enumerate(optima()):
        value = (relevance[user][lists[user]].sum() + genres[user, lists[user]].any(axis=0).sum()) / 2
        assert abs(value - optimum) < 1e-6
    pick = partial(pools.pick, "coverage")
    return batch_against(job, pick, len(pools.scores), "OR-Tools CBC, same optimum", optima, SOLVED, target)


def against_peers(kind, pools):
    few = pools.singly()
    shape = f"100 x {pools.features.shape[1]}, k = 10"
    yield heading(f"One call, {kind}: {shape}")
    for method in PEERS:
        yield one_call(method, few, 10, target=8)
    yield from against_compiled(few, 10)
    yield heading(f"A batch of {LISTS:,} pools, {kind}: {shape}, per list")
    for method, peer in PEERS.items():
        loop = partial(pyversity_singly, peer, few, 10)
        target = 40 if method in ("mmr", "distinct") else 30
        yield batch_against(
            method, partial(pools.pick, method), LISTS, f"{peer_name(method)}, in a loop", loop, FEW, target
        )
    yield against_cbc("coverage", pools, target=200)


def against_mmr(job, method, pools, target):
    ours, theirs = race(partial(pools.pick, method), partial(pools.pick, "mmr"))
    return within(job, ours / LISTS, "divsvc mmr", theirs / LISTS, target)


def topic_against_numpy(pools):
    few = pools.first(2000)
    units = pools.features / np.linalg.norm(pools.features, axis=1, keepdims=True)
    at_once = partial(peers.numpy_topic, few.scores, few.items, units, 10, DIVERSITY)
    assert (at_once() == few.pick("topic").indices).mean() > 0.99
    pick = partial(pools.pick, "topic")
    return batch_against("topic", pick, LISTS, "numpy, all lists at once", at_once, len(few.scores), target=20)


def cost_of_rules(pools, makers):
    """The two methods that rules slow the most."""
    ruled = {"rules": [*CAPS, {"exclude": np.arange(0, 10_000, 20)}], "attributes": {"maker": makers}}
    methods = [method for method in divsvc.METHODS if method != "top"]
    costs = {method: race(partial(pools.pick, method, **ruled), partial(pools.pick, method)) for method in methods}
    for method in sorted(costs, key=lambda method: np.divide(*costs[method]), reverse=True)[:2]:
        ours, theirs = costs[method]
        job = f"three caps and exclusions: {method}, of the two worst"
        yield within(job, ours / LISTS, "the same without", theirs / LISTS)


def arrays():
    rng = np.random.default_rng(0)
    pools = simulated_pools(rng)
    many_labels = pools._replace(genres=labels(rng, 10_000, 500))
    yield from against_peers("simulated", pools)
    yield against_cbc("coverage, 500 labels", many_labels.first(500), target=2)
    yield topic_against_numpy(pools)
    for method in ("xquad", "pm2", "calibrated", "binomial", "exchange"):
        yield against_mmr(method, method, pools, target=10 if method == "exchange" else 5)
    for method in ("xquad", "pm2", "calibrated", "binomial"):
        yield against_mmr(f"{method}, 500 labels", method, many_labels, target=5)
    yield from cost_of_rules(pools, rng.integers(300, size=10_000))

    if MOVIELENS:
        yield from against_peers("MovieLens's svd pools", real_pools())
    else:
        yield heading("Real pools: skipped, as DIVSVC_MOVIELENS is not set")

    large = [Pool(rng.random(1000), vectors(rng, 1000, 768)) for _ in range(3)]
    yield heading("One call, simulated: 1,000 x 768, k = 20")
    for method in PEERS:
        yield one_call(method, large, 20, target=2)
    yield from against_compiled(large, 20)


def shaped_pool(rng, n, dimensions, kind):
    scores = rng.random(n)
    features = vectors(rng, n, dimensions)
    return Pool(
        scores=scores.round(1) if kind == "tied scores" else scores,
        features=features.astype(float) if kind == "float64" else features,
        genres=labels(rng, n, 19),
    )


def slowest(peer_of, pools, k):
    """The method that does worst against its peer, with its time for one call and the peer's."""
    seconds = {
        method: race(partial(ours_singly, method, pools, k), partial(pyversity_singly, peer, pools, k), seconds=0.1)
        for method, peer in peer_of.items()
    }
    worst = max(seconds, key=lambda method: np.divide(*seconds[method]))
    ours, theirs = seconds[worst]
    return worst, ours / len(pools), theirs / len(pools)


def shapes():
    rng = np.random.default_rng(1)
    yield heading("One call at other shapes, simulated: the worst method with a peer, and the worst without")
    for n, dimensions, k, kind in SHAPES:
        pools = [shaped_pool(rng, n, dimensions, kind) for _ in range(max(2000 // n, 1))]
        shape = f"{n:,} x {dimensions:,}, k = {k}, {kind}"
        is_too_large = n * n * k > 2e9  # for pyversity's Cover, which would take minutes
        peered = {method: peer for method, peer in PEERS.items() if not (peer == "cover" and is_too_large)}
        method, ours, theirs = slowest(peered, pools, k)
        yield faster(f"{shape}: {method}", ours, peer_name(method), theirs)
        others = {method: "mmr" for method in divsvc.METHODS if method not in PEERS}
        method, ours, theirs = slowest(others, pools, k)
        yield within(f"{shape}: {method}", ours, "pyversity mmr, another method", theirs)


def first_call():
    yield heading("A script that makes one list by the default method, with its start-up")
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def script(library, arguments):
            command = [sys.executable, "-c", SCRIPT.format(library=library, arguments=arguments)]
            return partial(subprocess.run, command, cwd=ROOT, env=environment, check=True, capture_output=True)

        ours = script("divsvc", "scores, features")
        first = once(ours)
        later, theirs = race(ours, script("pyversity", "features, scores"), seconds=3)
    yield within("on a new install, which compiles", first, "a pyversity script", theirs, target=60)
    yield within("each later start", later, "a pyversity script", theirs, target=7)
