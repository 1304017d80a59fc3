"""Rules against brute force: a list is returned if and only if one exists."""

from itertools import permutations

import numpy as np
import pytest

import divsvc
from divsvc.methods.kernel.loop import STUCK
from divsvc.methods.plan import Lists
from divsvc.methods.rules import repair
from tests import slow

N = 7
K = 4


def random_rules(rng, brands, most=4):
    forms = [
        {"at_most": rng.integers(0, 3), "genre": rng.integers(3)},
        {"at_least": rng.integers(1, 3), "genre": rng.integers(3)},
        {"at_least": rng.integers(1, 3), "genre": rng.integers(3)},
        {"at_most": 2, "per": "genre"},
        {"at_most": rng.integers(1, 3), "per": "brand"},
        {"at_least": 1, "per": "brand"},
        {"at_least": 2, "attribute": "brand", "value": brands[0]},
        {"at_most": 1, "per": "brand", "within": rng.integers(2, 4)},
        {"at_most": 1, "genre": rng.integers(3), "within": 2},
        {"pin": rng.integers(N), "position": rng.integers(1, K + 1)},
        {"exclude": [rng.integers(N)]},
        {"min_score_kept": rng.uniform(0.6, 1)},
    ]
    return [forms[index] for index in rng.choice(len(forms), rng.integers(1, most + 1), replace=False)]


@pytest.fixture(scope="module")
def problems():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(150):
        scores, features, genres = slow.random_pool(rng, N, 5, 3, 0.4)
        attributes = {"brand": rng.choice(list("abcd"), N)}
        rules = random_rules(rng, attributes["brand"])
        valid = {y for y in permutations(range(N), K) if slow.obeys(rules, y, scores, genres, attributes)}
        found.append((scores, features, genres, attributes, rules, valid))
    assert 20 < sum(not problem[-1] for problem in found) < 100
    return found


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_a_valid_list_is_found_whenever_there_is_one(method, problems):
    for scores, features, genres, attributes, rules, valid in problems:
        request = (scores, features, K, method, 0.6, genres)
        if not valid:
            with pytest.raises(divsvc.InfeasibleError, match=r"rule \d"):
                divsvc.diversify(*request, rules=rules, attributes=attributes)
            continue
        picks = tuple(divsvc.diversify(*request, rules=rules, attributes=attributes).indices)
        assert picks in valid, rules
        free = tuple(divsvc.diversify(*request, rules=[rule for rule in rules if "exclude" in rule]).indices)
        assert free not in valid or method == "exchange" or picks == free, rules


@pytest.mark.parametrize(("method", "diversity"), [("mmr", 0.6), ("exchange", 0.6), ("coverage", 0), ("top", 0)])
def test_the_search_mends_dead_ends_as_the_solver_does(method, diversity, monkeypatch):
    rng = np.random.default_rng(3)
    _, features, genres = slow.random_pool(rng, 200, 5, 4, 0.45)
    items = np.array([rng.choice(200, 16, replace=False) for _ in range(300)])
    rules = [{"at_most": 3, "per": "genre"}, {"at_most": 2, "per": "brand"}, {"exclude": list(range(20))}]
    request = (rng.random(items.shape), items, features, 8, method, diversity, genres)
    options = {"rules": rules, "attributes": {"brand": rng.integers(6, size=200)}, "on_infeasible": "relax"}
    searched = divsvc.diversify_batch(*request, **options)
    stuck = []

    def give_up(plan, staged, catalogue, width, threads):
        sizes = np.minimum(np.diff(staged.offsets), width)
        stuck.append(len(sizes))
        return Lists(np.full(len(sizes), STUCK), sizes, np.full((len(sizes), width), -1))

    monkeypatch.setattr(repair, "_search", give_up)
    solved = divsvc.diversify_batch(*request, **options)
    assert stuck[0] > len(solved.dropped_rules) + 20 and solved.dropped_rules == searched.dropped_rules != {}
    # The preferred items' worths rise in equal steps, so two lists can tie.
    assert (solved.indices == searched.indices).all(axis=1).mean() > 0.95


def test_coverage_is_the_optimum_under_rules(problems):
    for scores, _, genres, attributes, rules, valid in problems:
        eligible = [i for i in range(N) if not any(i in rule.get("exclude", ()) for rule in rules)]
        r = np.zeros(N)
        r[eligible] = slow.relevance(scores[eligible])
        values = {y: 0.7 * r[list(y)].sum() + 0.3 * genres[list(y)].any(axis=0).sum() for y in valid}
        if valid:
            picked = divsvc.diversify(scores, None, K, "coverage", 0.3, genres, rules=rules, attributes=attributes)
            assert values[tuple(picked.indices)] == pytest.approx(max(values.values()), abs=1e-7)


def kept_in_order(rules, scores, genres, attributes):
    """By brute force: the numbers of the exclusions, and of each rule that can hold with those kept before it."""
    kept = {number: rule for number, rule in enumerate(rules, 1) if "exclude" in rule}
    for number, rule in enumerate(rules, 1):
        trial = [*kept.values(), rule]
        if any(slow.obeys(trial, picks, scores, genres, attributes) for picks in permutations(range(N), K)):
            kept[number] = rule
    return sorted(kept)


@pytest.mark.parametrize("method", ["mmr", "coverage"])
def test_relaxing_keeps_each_rule_that_can_hold_with_those_kept_before_it(method):
    rng = np.random.default_rng(1)
    kept_a_later_rule = 0
    for _ in range(50):
        scores, features, genres = slow.random_pool(rng, N, 5, 3, 0.4)
        attributes = {"brand": rng.choice(list("abcd"), N)}
        rules = random_rules(rng, attributes["brand"], most=8)
        request = (scores, features, K, method, 0.5, genres)
        picked = divsvc.diversify(*request, rules=rules, attributes=attributes, on_infeasible="relax")
        numbers = kept_in_order(rules, scores, genres, attributes)
        kept = [rules[number - 1] for number in numbers]
        assert list(picked.dropped_rules) == sorted(set(range(1, len(rules) + 1)) - set(numbers))
        assert picked.indices.tolist() == divsvc.diversify(*request, rules=kept, attributes=attributes).indices.tolist()
        kept_a_later_rule += min(picked.dropped_rules, default=np.inf) < max(numbers, default=0)
    assert kept_a_later_rule > 10


def test_each_list_of_a_batch_relaxes_as_it_would_alone():
    rng = np.random.default_rng(2)
    _, features, genres = slow.random_pool(rng, 30, 5, 3, 0.4)
    items = np.array([rng.choice(30, N, replace=False) for _ in range(40)])
    scores = rng.random(items.shape)
    rules = [
        {"pin": 3, "position": 2},
        {"at_least": 3, "genre": 0},
        {"at_most": 0, "genre": 1},
        {"at_most": 2, "per": "genre"},
    ]

    def rerank(lists):
        return divsvc.diversify_batch(
            scores[lists], items[lists], features, K, "mmr", 0.5, genres, rules=rules, on_infeasible="relax"
        )

    together = rerank(slice(None))
    assert len(set(map(tuple, together.dropped_rules.values()))) > 4
    for number in range(40):
        alone = rerank([number])
        assert alone.dropped_rules.get(0) == together.dropped_rules.get(number)
        assert alone.indices[0].tolist() == together.indices[number].tolist()


def test_the_error_counts_the_lists_and_names_only_the_rules_that_conflict():
    genres = [["a"], ["a", "b"], ["c"], ["b"]]
    rules = [{"at_most": 2, "per": "genre"}, {"at_least": 1, "genre": "b"}, {"at_most": 0, "genre": "a"}]
    with pytest.raises(divsvc.InfeasibleError) as error:
        divsvc.diversify_batch(
            np.ones((3, 3)), [[0, 1, 2], [1, 2, 3], [2, 1, 0]], None, 1, "top", genres=genres, rules=rules
        )
    assert "2 lists" in str(error.value) and "list 0 can't meet rule 2 (at least 1 of genre 'b') with rule 3" in str(
        error.value
    )
    assert "rule 1" not in str(error.value)


@pytest.mark.parametrize("method", ["mmr", "coverage"])
def test_spacing_that_counting_rules_out_is_relaxed_in_a_pool_too_large_for_the_solver(method):
    rng = np.random.default_rng(0)
    n = 5000
    rules = [{"at_most": 2, "per": "brand"}, {"at_most": 1, "genre": 0, "within": 3}]
    options = {"rules": rules, "attributes": {"brand": rng.integers(400, size=n)}, "on_infeasible": "relax"}
    genres = np.arange(n)[:, None] >= 25  # 25 others, and 34 of the genre, can't fill 100 places
    picked = divsvc.diversify(rng.random(n), rng.normal(size=(n, 8)), 100, method, 0.5, genres, **options)
    assert picked.dropped_rules == [2] and len(picked.indices) == 100


def test_exclusions_that_leave_lists_short_give_no_padding():
    rules = [{"exclude": [0]}, {"exclude": [1, 2], "user": 1}]
    picked = divsvc.diversify_batch([[3, 2, 1]] * 2, [[0, 1, 2]] * 2, np.eye(3), 3, rules=rules)
    assert [row.tolist() for row in picked.indices] == [[1, 2], []]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"at_mots": 1, "genre": "a"}, "at_most"),
        ({"at_most": 1}, "what it counts"),
        ({"at_most": 1, "genre": "drama"}, "Drama"),
        ({"at_most": 1.5, "genre": "Drama"}, "whole number"),
        ({"at_most": 1, "per": "director"}, "director"),
        ({"pin": 0, "position": 1, "within": 2}, "within"),
        ({"pin": 0, "position": 3}, "past the list"),
        ({"pin": 7, "position": 1}, "item in the rules: 7"),
        ({"min_score_kept": 95}, "from 0 to 1"),
        ("at most 2", "mapping"),
    ],
)
def test_a_bad_rule_is_named(rule, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        divsvc.diversify([2, 1], np.eye(2), 2, genres=[["Drama"], []], rules=[rule])
