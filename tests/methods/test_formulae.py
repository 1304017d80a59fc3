"""Each kernel against its plain slow version, a solver, or enumeration."""

import numpy as np
import pytest

import divsvc
from divsvc import limits
from tests import slow
from tests.support import arrays_of

GREEDY = [name for name, method in divsvc.METHODS.items() if not method.picks_a_set]


def agree(method, scores, features, genres, k, d, **options):
    picks = divsvc.diversify(scores, features, k, method, d, genres, **options).indices.tolist()
    pool = slow.Pool(scores, features, genres, k, d, **options)
    expected = pool.greedy(method)
    if picks != expected:  # only float32 rounding at a near tie may part them
        assert pool.regret(method, picks) < 1e-5
    return picks == expected


@pytest.mark.parametrize("method", GREEDY)
def test_greedy_methods_on_random_pools(method):
    rng = np.random.default_rng(0)
    same = []
    for trial in range(40):
        scores, features, genres = slow.random_pool(
            rng, rng.integers(2, 40), rng.choice([12, 37, 150]), [5, 70][trial % 2]
        )
        scores = scores.round(1) if trial % 4 == 0 else scores
        if trial % 5 == 0:
            features[rng.random(len(scores)) < 0.2] = 0
        scale = [None, "rank", 2.0][trial % 3]
        same.append(agree(method, scores, features, genres, 8, rng.uniform(0.05, 1), score_scale=scale))
    assert np.mean(same) >= 0.95


@pytest.mark.parametrize("method", GREEDY)
def test_greedy_methods_on_real_pools(method, real):
    scores, items, features, genres, _ = arrays_of(real, "personal")
    labels = sorted({genre for row in genres for genre in row})
    table = np.array([[label in row for label in labels] for row in genres])
    assert all(agree(method, scores[u], features[items[u]], table[items[u]], 10, 0.6) for u in range(0, 610, 101))


@pytest.mark.parametrize("method", ["dpp", "ssd"])
@pytest.mark.parametrize("window", [None, 1, 2, 5])
@pytest.mark.parametrize("dimensions", [3, 20])
def test_windows_and_lists_longer_than_the_dimension(method, window, dimensions):
    rng = np.random.default_rng(1)
    for _ in range(6):
        scores, features, genres = slow.random_pool(rng, 24, dimensions)
        features[5] = features[6]
        features[7] = 0
        agree(method, scores, features, genres, 14, 0.7, window=window)


@pytest.mark.parametrize("window", [None, 3])
def test_recent_items_seed_ssd_as_earlier_picks_would(window):
    scores, features, genres = slow.random_pool(np.random.default_rng(2), 30, 12)
    whole = slow.Pool(scores, features, genres, 9, 0.7, score_scale=1, window=window).greedy("ssd")
    rest = np.setdiff1d(np.arange(30), whole[:3])
    picked = divsvc.diversify(
        scores[rest], features[rest], 6, "ssd", 0.7, score_scale=1, window=window, recent=features[whole[:3]]
    )
    assert rest[picked.indices].tolist() == whole[3:]
    batch = divsvc.diversify_batch(
        [scores[rest]], [rest], features, 6, "ssd", 0.7, score_scale=1, window=window, recent=[whole[:3]]
    )
    assert batch.items[0].tolist() == whole[3:]


@pytest.mark.parametrize("window", [None, 1, 2, 3, 5])
@pytest.mark.parametrize("recent", [0, 4])
def test_ssd_is_pyversitys_on_real_pools(real, window, recent):
    from pyversity import ssd

    scores, items, features, _, _ = arrays_of(real, "personal")
    for user in range(0, 610, 10):
        relevance = slow.relevance(scores[user])
        vectors = features[items[user]]
        shown = features[items[user + 1, :recent]] if recent else None
        theirs = ssd(vectors, relevance, 10, 0.6, shown, window, normalize_scores=False)
        ours = divsvc.diversify(scores[user], vectors, 10, "ssd", 0.6, window=window, recent=shown)
        assert ours.indices.tolist() == theirs.indices.tolist()


@pytest.mark.parametrize(
    ("method", "options"),
    [("xquad", {}), ("binomial", {}), ("calibrated", {}), ("pm2", {"focus": 0.2}), ("pm2", {"focus": 1})],
)
def test_a_target_takes_the_place_of_the_pools_shares(method, options):
    rng = np.random.default_rng(3)
    assert all(
        agree(method, *slow.random_pool(rng, 30), 8, 0.7, target=[3, 0, 1, 0.5, 0, 2], **options) for _ in range(10)
    )


def test_binomial_diversity_by_hand():
    # Two places, and genres of chance 1/2 and 1/4. Both places hold the first genre: P(X >= 2 | X > 0) is 1/3.
    # The second is lacking: P(X = 0) is 9/16, whose root over the two genres is 3/4.
    assert slow.binomial_diversity(np.array([2, 0]), np.array([0.5, 0.25]), 2) == pytest.approx(1 / 4)


@pytest.mark.parametrize("method", ["distinct", "binomial"])
def test_a_large_pool_and_a_long_list(method):
    assert agree(method, *slow.random_pool(np.random.default_rng(9), 130, 6), 14, 0.8)


def test_distincts_first_ten_of_twenty_are_its_ten(real):
    scores, items, features, _, _ = arrays_of(real, "personal")
    ten, twenty = (divsvc.diversify_batch(scores, items, features, k, "distinct").indices for k in (10, 20))
    assert (ten == twenty[:, :10]).all()


def test_distinct_is_unmoved_by_a_direction_that_all_vectors_share():
    scores, features, _ = slow.random_pool(np.random.default_rng(10), 100, 6)
    shifted = np.column_stack([slow.unit_vectors(features), np.full(100, 3)])  # every similarity is above 0.8
    picks = divsvc.diversify(scores, features, 10, "distinct").indices.tolist()
    assert picks != np.argsort(-scores)[:10].tolist()
    assert divsvc.diversify(scores, shifted, 10, "distinct").indices.tolist() == picks


def test_mmr_agrees_with_pyversity_where_no_similarity_is_negative():
    import pyversity

    rng = np.random.default_rng(4)
    for _ in range(30):
        scores = rng.random(80)
        features = rng.random((80, 16)) ** 4
        expected = pyversity.diversify(features, scores, 10, "mmr", 0.6).indices
        assert divsvc.diversify(scores, features, 10, "mmr", 0.6, score_scale=1).indices.tolist() == expected.tolist()


@pytest.mark.parametrize("d", [0.05, 0.2, 0.5, 1])
def test_coverage_with_its_ties_against_enumeration(d):
    rng = np.random.default_rng(5)
    for trial in range(60):
        scores, features, genres = slow.random_pool(rng, 11, 2, [7, 80][trial % 2], [0.2, 0.03][trial % 2])
        scores = [scores, (scores * 4).round(), scores * 0][trial % 3]
        expected = slow.Pool(scores, features, genres, 4, d).best_set("coverage")
        assert divsvc.diversify(scores, None, 4, "coverage", d, genres).indices.tolist() == expected


@pytest.mark.parametrize(("labels", "density"), [(19, 0.1), (60, 0.05), (500, 0.008)])
@pytest.mark.parametrize("d", [0.05, 0.5, 0.95])
def test_coverage_against_cbc(labels, density, d):
    rng = np.random.default_rng(6)
    for _ in range(4):
        scores, _, genres = slow.random_pool(rng, 100, 2, labels, density)
        picked = divsvc.diversify(scores, None, 10, "coverage", d, genres)
        r = slow.relevance(scores)
        value = (1 - d) * r[picked.indices].sum() + d * genres[picked.indices].any(axis=0).sum()
        assert value == pytest.approx(slow.coverage_optimum(r, genres, 10, d), abs=1e-6)
        assert picked.gap == 0


def test_coverage_reports_the_gap_where_the_solver_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "SOLVER_WORK", 0.05)
    scores, _, genres = slow.random_pool(np.random.default_rng(7), 300, 2, 300, 0.05)
    first, again = (divsvc.diversify(scores, None, 15, "coverage", 0.9, genres) for _ in range(2))
    assert 0 < first.gap < 0.5 and len(set(first.indices)) == 15
    assert (first.indices.tolist(), first.gap) == (again.indices.tolist(), again.gap)


def test_exchange_ends_where_no_swap_helps_and_near_the_optimum():
    rng = np.random.default_rng(8)
    shortfalls = []
    for trial in range(60):
        scores, features, genres = slow.random_pool(rng, 12, 6)
        features[: trial % 3] = 0
        pool = slow.Pool(scores, features, genres, 4, rng.uniform(0.1, 0.9))
        rank_of = np.argsort(pool.order)
        y = rank_of[divsvc.diversify(scores, features, 4, "exchange", pool.d).indices].tolist()
        swaps = [[*y[:at], i, *y[at + 1 :]] for at in range(4) for i in range(12) if i not in y]
        assert max(map(pool.exchange, swaps)) <= pool.exchange(y) + 1e-6
        shortfalls.append(1 - pool.exchange(y) / pool.exchange(rank_of[pool.best_set("exchange")]))
    assert np.mean(shortfalls) < 0.001


@pytest.mark.parametrize("n", [2, 17, 300, 5000])
def test_pools_are_sorted_whatever_the_scores_shape(n):
    rng = np.random.default_rng(n)
    for scores in (rng.random(n), rng.integers(0, 3, n), rng.pareto(0.3, n), np.arange(n), rng.random(n) * 5e-324):
        k = min(n, 1000)
        assert (
            divsvc.diversify(scores, k=k, method="top").indices.tolist()
            == np.argsort(-scores, kind="stable")[:k].tolist()
        )
