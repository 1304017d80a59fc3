"""Items that were shown are not repeated, and count as already picked."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import divsvc
from tests import slow
from tests.doors import own_method

pytestmark = pytest.mark.usefixtures(own_method.__name__)

GREEDY = [name for name, method in divsvc.METHODS.items() if not method.picks_a_set]
READS_THE_LENGTH = ("facility", "calibrated", "binomial")
SETTINGS = [(method, {}) for method in [*GREEDY, "far"]] + [
    ("dpp", {"window": 3}),
    ("ssd", {"window": 3, "recent": [1, 2]}),
    ("mmr", {"score_scale": "rank", "rules": [{"boost": 0.3, "where": "item_id % 3 = 0"}, {"exclude": [5]}]}),
]


@pytest.mark.parametrize(("method", "options"), SETTINGS)
def test_page_two_is_the_rest_of_a_longer_list(method, options):
    rng = np.random.default_rng(0)
    for trial, size in enumerate([8, 15, 25, 40, 130, 250] * 2):
        scores, features, genres = slow.random_pool(rng, size, 24)
        features[rng.random(size) < 0.2 * (trial % 2)] = 0
        scores[rng.random(size) < 0.4 * (trial % 5 == 2)] = -9999
        diversity = [0.3, 0.8, 0.6, 0][trial % 4]

        def picks(k, shown=None):
            return divsvc.diversify(scores, features, k, method, diversity, genres, shown=shown, **options).indices  # noqa: B023

        whole = picks(20)
        assert picks(10, whole[:10]).tolist() == whole[10:].tolist()
        assert method in READS_THE_LENGTH or picks(10).tolist() == whole[:10].tolist()


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_an_item_from_outside_the_pool_counts_too(method):
    features = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0.1, 1], [1, 0, 0]]
    genres = [["a"], ["b"], ["c"], ["c"], ["a"]]
    request = ([[1.0, 0.99, 0.1, 0.0]], [[0, 1, 2, 3]], features, 1, method, 0.7, genres)
    options = {"target": {"a": 1, "b": 1, "c": 1}} if "target" in divsvc.METHODS[method].options else {}
    assert divsvc.diversify_batch(*request, shown=[4], **options).items.tolist() == [[0 if method == "top" else 1]]


def test_exchange_counts_the_pairs_with_shown_items():
    rng = np.random.default_rng(1)
    for _ in range(20):
        scores, features, _ = slow.random_pool(rng, 12, 4)
        relevance = slow.relevance(scores)
        similarities, _ = slow.similarities(features)
        rest = np.arange(3, 12)

        def value(members):
            members = sorted(members, key=lambda i: -scores[i])  # noqa: B023
            pairs = [*combinations(members, 2), *((i, shown) for i in members for shown in range(3))]
            kept = slow.score_kept(relevance[rest], np.array(members) - 3)  # noqa: B023
            return 0.4 * kept + 0.6 * np.mean([1 - similarities[pair] for pair in pairs])  # noqa: B023

        picks = set(divsvc.diversify(scores, features, 3, "exchange", 0.6, shown=[0, 1, 2]).indices)
        swaps = [picks - {leaver} | {newcomer} for leaver in picks for newcomer in set(rest) - picks]
        assert value(picks) >= max(map(value, swaps)) - 1e-6


def test_each_list_of_a_batch_has_its_own():
    rng = np.random.default_rng(2)
    features = rng.normal(size=(30, 4))
    items = np.array([rng.choice(30, 12, replace=False) for _ in range(20)])
    scores = rng.random(items.shape)
    shown = [rng.integers(30, size=number % 5).tolist() for number in range(20)]
    padded = np.array([row + [-1] * (4 - len(row)) for row in shown])
    table = pd.DataFrame(
        [(user, item, rank) for user, row in enumerate(shown) for rank, item in enumerate(row)],
        columns=["user", "item", "rank"],
    )

    def rerank(lists, shown):
        return divsvc.diversify_batch(
            scores[lists], items[lists], features, 4, "dpp", 0.7, window=2, shown=shown
        ).items.tolist()

    alone = [rerank([number], shown[number])[0] for number in range(20)]
    for form in (shown, padded, table.sample(frac=1, random_state=0)):
        assert rerank(slice(None), form) == alone


@pytest.mark.parametrize(
    ("shown", "words"), [(1, "an item or a run"), (np.eye(2), "positions"), ("none.csv", "none.csv")]
)
def test_a_bad_form_is_refused(shown, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        divsvc.diversify([2, 1], np.eye(2), shown=shown)


def test_an_unknown_item_is_noted():
    picked = divsvc.diversify([2, 1], np.eye(2), shown=[0, 9])
    assert picked.indices.tolist() == [1] and "unknown item, and did nothing: 9" in picked.notes[0]


def test_a_first_page_may_follow_nothing_and_a_last_one_is_empty():
    assert divsvc.diversify([2, 1], np.eye(2), shown=[]).indices.tolist() == [0, 1]
    assert divsvc.diversify([2, 1], np.eye(2), shown=[1, 0, 1]).indices.tolist() == []
    assert divsvc.diversify_batch([[2, 1]], [[0, 1]], np.eye(2), shown=[[]]).items.tolist() == [[0, 1]]
