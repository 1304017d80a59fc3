"""Methods that users register."""

import pickle

import numpy as np
import pytest
from numba import cloudpickle

import divsvc
from divsvc.methods.registry import METHODS, register_method
from tests import slow
from tests.methods.test_rules import random_rules


def plain_mmr(relevance, vectors, picked, diversity):
    if len(picked) == 0:
        return relevance
    return (1 - diversity) * relevance - diversity * (vectors @ vectors[picked].T).max(axis=1)


@pytest.fixture(autouse=True)
def mine():
    register_method("mine", plain_mmr)
    yield
    del METHODS["mine"]


@pytest.fixture
def pool():
    return slow.random_pool(np.random.default_rng(0), 30, 5)


def pick(pool, method="mine", k=6, diversity=0.6, **options):
    scores, features, genres = pool
    return divsvc.diversify(scores, features, k, method, diversity, genres, **options).indices.tolist()


def test_a_plain_mmr_gives_the_built_in_ones_lists_under_any_rules():
    rng = np.random.default_rng(1)
    for _ in range(80):
        pool = slow.random_pool(rng, 9, 5, 3, 0.4)
        attributes = {"brand": rng.choice(list("abcd"), 9)}
        options = {"rules": random_rules(rng, attributes["brand"]), "attributes": attributes, "on_infeasible": "relax"}
        assert pick(pool, "mine", 4, **options) == pick(pool, "mmr", 4, **options)


def test_it_works_on_stored_pools_under_its_own_name(svc):
    ours = svc.rerank("personal", "mine")
    built_in = svc.rerank("personal", "mmr")
    assert ours.method == "mine"
    assert ours.to_pandas()["item_id"].tolist() == built_in.to_pandas()["item_id"].tolist()


def test_it_is_compared_and_tuned_like_the_built_in_one(svc):
    compared = svc.compare("personal", user=1, methods=["mmr", "mine"])
    assert compared.lists["mine"].tolist() == compared.lists["mmr"].tolist()
    ours, built_in = (svc.tune("personal", methods=[method]) for method in ("mine", "mmr"))
    assert (ours.method, ours.diversity) == ("mine", built_in.diversity)


def test_what_the_gain_is_given():
    calls = []

    def noting(relevance, vectors, picked, diversity):
        calls.append((relevance, vectors, picked, diversity))
        return -relevance

    register_method("mine", noting, diversity=0.3)
    features = [[0, 2, -0.0], [3, 4, -0.0], [9, 9, 0], [-5, 0, -0.0]]
    assert pick(([1, 5, -np.inf, 3], features, None), k=2, diversity=None) == [0, 3]
    assert [picked.tolist() for _, _, picked, _ in calls] == [[], [2]]
    for relevance, vectors, picked, diversity in calls:
        assert relevance.tolist() == [1, 0.5, 0]
        assert vectors == pytest.approx(np.array([[0.6, 0.8, 0], [-1, 0, 0], [0, 1, 0]]))
        assert picked.dtype.kind == "i"
        assert diversity == 0.3


@pytest.mark.parametrize("value", [0, -np.inf, np.inf])
def test_ties_go_to_the_higher_score(pool, value):
    register_method("mine", lambda relevance, *_: np.full(len(relevance), value))
    assert pick(pool) == pick(pool, "top")


def test_diversity_zero_is_the_score_order(pool):
    register_method("mine", lambda relevance, *_: -relevance)
    assert pick(pool, diversity=0) == pick(pool, "top")


def test_a_gain_that_changes_its_inputs_harms_nothing(pool):
    def careless(relevance, vectors, picked, diversity):
        values = plain_mmr(relevance, vectors, picked, diversity).copy()
        values[picked] = np.nan
        for given in (relevance, vectors, picked):
            given[:] = 7
        return values

    register_method("mine", careless)
    assert pick(pool) == pick(pool, "mmr")


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (lambda relevance, *_: relevance[1:], r"each of the 30 candidates, not the shape \(29,\)"),
        (lambda relevance, *_: relevance[:, None], "shape"),
        (lambda *_: 1.0, "shape"),
        (lambda *_: None, "NoneType"),
        (lambda *_: [[1], [1, 2]], "unequal"),
        (lambda relevance, *_: relevance * np.nan, "NaN for candidate 0"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda relevance: relevance, "TypeError"),
    ],
)
def test_a_bad_gain_is_named(pool, gain, words):
    register_method("mine", gain)
    with pytest.raises(divsvc.OptionError, match=f"'mine'.*{words}"):
        pick(pool, rules=[{"at_most": 2, "per": "genre"}], on_infeasible="relax")


@pytest.mark.parametrize(
    ("name", "gain", "words"),
    [("mmr", plain_mmr, "built-in"), ("", plain_mmr, "name"), ("a:1", plain_mmr, "name"), ("other", 3, "function")],
)
def test_a_bad_registration_is_refused(name, gain, words):
    before = dict(METHODS)
    with pytest.raises(divsvc.OptionError, match=words):
        register_method(name, gain)
    assert before == METHODS


def test_a_method_can_be_shipped_to_another_process(pool):
    register_method("mine", lambda relevance, *_: -relevance)
    expected = pick(pool)
    METHODS["mine"] = pickle.loads(cloudpickle.dumps(METHODS["mine"]))
    assert pick(pool) == expected
