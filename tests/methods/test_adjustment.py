"""An addition to relevance reorders the candidates, and leaves the floor on the ranker's own scores."""

from itertools import permutations

import numpy as np
import pytest

import divsvc
from divsvc.methods.batch import Batch
from divsvc.methods.catalogue import build_catalogue
from divsvc.methods.picker import Picker
from divsvc.methods.request import Request
from divsvc.reranking.array_lookup import ArrayLookup
from tests import slow


def adjusted_list(scores, features, genres, adjustment, k, method, diversity, **options):
    size = len(scores)
    catalogue = build_catalogue(size, features, genres)
    picker = Picker(Request.check(method, k, diversity, options), ArrayLookup(catalogue, size, None, genres))
    batch = Batch(np.array([0, size]), scores, np.arange(size), shares=catalogue.shares(None))
    picks = picker.with_adjustment(adjustment).pick(batch, catalogue, lambda *_: "")
    return None if picks.impossible else picks.positions[0].tolist()


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_the_list_is_that_of_the_adjusted_relevance(method):
    rng = np.random.default_rng(0)
    for diversity in [0, 0.3, 0.7] * 5:
        scores, features, genres = slow.random_pool(rng, 40, 8, 6, 0.3)
        adjustment = rng.choice([0, 0, 0.4, -0.3], 40)
        relevance = slow.relevance(scores) + adjustment
        expected = divsvc.diversify(relevance, features, 8, method, diversity, genres, score_scale=1.0)
        assert adjusted_list(scores, features, genres, adjustment, 8, method, diversity) == expected.indices.tolist()


@pytest.mark.parametrize("method", ["top", "mmr", "coverage", "exchange"])
def test_the_floor_is_on_the_own_scores_and_is_met_whenever_it_can_be(method):
    rng = np.random.default_rng(1)
    outcomes = set()
    for _ in range(60):
        scores, features, genres = slow.random_pool(rng, 7, 5, 3, 0.4)
        rules = [
            {"min_score_kept": rng.uniform(0.7, 1)},
            {"pin": rng.integers(7), "position": 3},
            {"at_most": 2, "per": "genre"},
        ][: rng.integers(1, 4)]
        valid = [list(y) for y in permutations(range(7), 3) if slow.obeys(rules, y, scores, genres, {})]
        picks = adjusted_list(scores, features, genres, rng.normal(size=7), 3, method, 0.4, rules=rules)
        assert picks in valid if valid else picks is None
        outcomes.add(picks is None)
    assert outcomes == {True, False}


def test_no_adjustment_lifts_a_last_resort():
    scores = np.array([3.0, 2.0, -9999.0, 1.0, -9999.0])
    assert adjusted_list(scores, np.eye(5), None, np.array([0, 0, 5, 2, 9.0]), 5, "top", 0) == [3, 0, 1, 4, 2]
