"""The rules that hold for every method in the registry."""

import numpy as np
import pytest

import divsvc
from tests.slow import random_pool

pytestmark = pytest.mark.parametrize("method", divsvc.METHODS)


def pick(method, pool, k=10, diversity=0.5, **keywords):
    scores, features, genres = pool
    return divsvc.diversify(scores, features, k, method, diversity, genres, **keywords).indices.tolist()


@pytest.fixture
def pool():
    return random_pool(np.random.default_rng(0), 100, 16, 18, 0.12)


def test_diversity_zero_is_the_score_order_with_ties_by_position(method, pool):
    scores = pool[0].round(1)
    assert pick(method, (scores, *pool[1:]), diversity=0) == np.argsort(-scores, kind="stable")[:10].tolist()


@pytest.mark.parametrize(
    "change", [lambda s: s * 300_000, lambda s: s - 100, lambda s: s * 1e-200, lambda s: (s - 0.5) * 1.7e308]
)
def test_the_scale_of_scores_changes_nothing(method, pool, change):
    assert pick(method, (change(pool[0]), *pool[1:])) == pick(method, pool)


def test_row_order_changes_nothing(method, pool):
    order = np.random.default_rng(1).permutation(100)
    assert order[pick(method, [part[order] for part in pool])].tolist() == pick(method, pool)


@pytest.mark.parametrize("diversity", [0.01, 0.5, 1])
@pytest.mark.parametrize(
    ("n", "dimensions", "k"), [(0, 3, 5), (1, 3, 5), (4, 3, 9), (30, 2, 12), (30, 1, 5), (9, 4, 1)]
)
@pytest.mark.parametrize("vectors", ["random", "identical", "zero", "half zero"])
def test_lists_are_full_and_distinct(method, diversity, n, dimensions, k, vectors):
    scores, features, genres = random_pool(np.random.default_rng(n), n, dimensions)
    features = {"identical": features * 0 + 1, "zero": features * 0}.get(vectors, features)
    if vectors == "half zero":
        features[::2] = 0
        genres[::2] = False
    picks = pick(method, (scores, features, genres), k, diversity)
    assert len(picks) == len(set(picks)) == min(k, n)
    assert all(0 <= i < n for i in picks)


@pytest.mark.parametrize("diversity", [0.5, 1])
@pytest.mark.parametrize("value", [0, 1])
def test_with_nothing_to_tell_items_apart_the_score_decides(method, pool, diversity, value):
    same = (pool[0], np.full((100, 5), value), np.ones((100, 3), bool))
    assert pick(method, same, diversity=diversity) == np.argsort(-pool[0])[:10].tolist()


def test_an_unknown_item_does_not_win_as_the_most_novel(method):
    scores, features, genres = random_pool(np.random.default_rng(2), 60, 32, 12)
    features += 1
    unknown = np.argsort(scores)[:20]
    features[unknown] = 0
    genres[unknown] = False
    assert not set(pick(method, (scores, features, genres), diversity=0.6)) & set(unknown)


def test_set_methods_are_in_score_order(method, pool):
    picked = divsvc.diversify(pool[0], pool[1], 10, method, 0.7, pool[2])
    assert picked.scores.tolist() == pool[0][picked.indices].tolist()
    assert not divsvc.METHODS[method].picks_a_set or (np.diff(picked.scores) < 0).all()


def test_the_batch_is_the_single_call_on_any_number_of_threads(method):
    rng = np.random.default_rng(3)
    _, features, genres = random_pool(rng, 500, 20, 70, 0.04)
    features[::9] = 0
    scores = rng.random((900, 50)).round(2)
    items = rng.permuted(np.tile(np.arange(500), (900, 1)), axis=1)[:, :50]
    one, many = (divsvc.diversify_batch(scores, items, features, 7, method, 0.4, genres, threads=t) for t in (1, 3))
    assert (one.indices == many.indices).all()
    assert (one.items == np.take_along_axis(items, one.indices, 1)).all()
    for at in range(0, 900, 45):
        assert one.indices[at].tolist() == pick(method, (scores[at], features[items[at]], genres[items[at]]), 7, 0.4)


def test_the_knob_is_useful_over_its_range(method, real):
    """On real pools a small diversity makes a small change, and each step up makes a larger one."""
    from tests.support import arrays_of

    scores, items, features, genres, _ = arrays_of(real, "personal")
    kept = [
        (divsvc.diversify_batch(scores, items, features, 10, method, d, genres).indices < 10).mean()
        for d in (0.02, 0.2, 0.5, 0.9)
    ]
    assert kept[0] > 0.95
    if method not in ("top", "coverage", "topic"):
        assert kept[0] > kept[1] > kept[2] + 0.05 > kept[3] + 0.15
        assert kept[1] > 0.85 and kept[3] < 0.7
