"""Lists at the edge of what the solver can do."""

import numpy as np
import pytest

import divsvc
from divsvc import limits
from divsvc.methods.picker import Picker
from divsvc.methods.rules import deadline
from tests import slow


@pytest.mark.parametrize("seed", range(3))
def test_coverage_under_spacing_in_a_pool_too_large_for_positions(seed):
    rng = np.random.default_rng(seed)
    scores, _, genres = slow.random_pool(rng, 5000, 1, 19, 0.12)
    attributes = {"brand": rng.integers(20, size=5000)}
    attributes["brand"][np.argsort(-scores)[57:60]] = 0  # so that the best set's score order ends in a dead end
    rules = [{"at_most": 1, "per": "brand", "within": 3}]
    picked = divsvc.diversify(scores, None, 60, "coverage", None, genres, rules=rules, attributes=attributes)
    assert slow.obeys(rules, picked.indices, scores, genres, attributes)
    assert sorted(picked.indices) == sorted(divsvc.diversify(scores, None, 60, "coverage", None, genres).indices)
    assert picked.gap == 0


def test_a_stopped_solver_falls_back_on_the_plain_list_and_gives_its_gap(monkeypatch):
    monkeypatch.setattr(limits, "SOLVER_VARIABLES", 0)
    scores = np.array([1.0, 0.9, 0.8, 0.5, 0])
    options = {"rules": [{"at_most": 1, "per": "brand", "within": 2}], "attributes": {"brand": list("abbcd")}}
    picked = divsvc.diversify(scores, None, 3, "coverage", 0.5, [["x"]] * 5, **options)
    assert picked.indices.tolist() == [0, 1, 3]
    assert picked.gap == pytest.approx(0.3 / 3.7, abs=1e-6)  # against b a b, with one genre


def test_the_largest_pool_does_not_overflow_the_solver():
    n = limits.POOL_SIZE
    scores = np.linspace(1, 0, n)
    brands = np.arange(n)
    brands[2] = brands[1]  # in score order, the best three end with two of one brand
    options = {"rules": [{"at_most": 1, "per": "brand", "within": 2}], "attributes": {"brand": brands}}
    picked = divsvc.diversify(scores, None, 3, "coverage", 0.5, np.ones((n, 3), bool), **options)
    assert picked.indices.tolist() == [1, 0, 2]
    assert picked.gap == 0


def test_a_floor_of_zero_is_a_floor():
    scores = np.array([*np.linspace(2, 1, 9), -9])
    rules = [{"min_score_kept": 0}, {"pin": 9, "position": 1}]
    assert slow.score_kept(slow.relevance(scores), [9, 0]) < 0
    with pytest.raises(divsvc.InfeasibleError, match="rule 1"):
        divsvc.diversify(scores, k=2, method="top", rules=rules)
    assert divsvc.diversify(scores, k=2, method="top", rules=rules[1:]).indices.tolist() == [9, 0]


class TestOneListAtTheLimit:
    """List 1 meets the spacing only in an order that the solver must find; lists 0 and 2 meet it as they are."""

    @pytest.fixture(autouse=True)
    def no_room(self, monkeypatch):
        monkeypatch.setattr(limits, "SOLVER_VARIABLES", 0)

    def rerank(self, **options):
        rules = [{"at_most": 1, "per": "brand", "within": 2}, {"at_most": 2, "per": "brand"}]
        items = [[1, 0, 2], [0, 1, 2], [2, 0, 1]]
        return divsvc.diversify_batch(
            [[3, 2, 1]] * 3, items, None, 3, "top", rules=rules, attributes={"brand": list("abb")}, **options
        )

    def test_it_is_named(self):
        with pytest.raises(divsvc.LimitError, match="for 1 list: the solver reached its limit on list 1"):
            self.rerank()

    def test_it_alone_relaxes_and_says_why(self, monkeypatch):
        seen = []
        pick = Picker.pick

        def noting_pick(*arguments, **keywords):
            seen.append(pick(*arguments, **keywords))
            return seen[-1]

        monkeypatch.setattr(Picker, "pick", noting_pick)
        picked = self.rerank(on_infeasible="relax")
        assert picked.dropped_rules == {1: [1]}
        assert picked.indices.tolist() == [[0, 1, 2]] * 3
        assert seen[-1].limited == [1]


def test_no_run_of_the_solver_starts_after_a_time_limit():
    with deadline.time_limit(0), pytest.raises(divsvc.LimitError, match="ran out of time"):
        test_coverage_under_spacing_in_a_pool_too_large_for_positions(seed=0)
