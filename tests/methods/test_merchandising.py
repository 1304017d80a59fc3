"""Conditions, placed counts, slots, boosts, inserted pins and the limit on similarity, against brute force."""

import numpy as np
import pytest

import divsvc
from divsvc.methods.rules import repair
from divsvc.reranking import private_database
from tests import slow
from tests.methods.brute_force import N, Problem

QUERY_RESULTS = {}  # every method is tested on the same problems


@pytest.fixture(scope="module")
def problems():
    rng = np.random.default_rng(0)
    found = [Problem(rng, with_shown=number % 3 == 0) for number in range(200)]
    assert 30 < sum(not problem.valid for problem in found) < 120
    return found


@pytest.fixture
def plain_conditions(monkeypatch):
    """A bare column name is read from the column, and other queries are cached: DuckDB takes 20 ms to start."""
    evaluate = private_database.matches

    def matches(condition, lookup):
        return lookup._cells[condition.text] if condition.text in lookup._cells else evaluate(condition, lookup)

    run_query = private_database._run_in_batches

    def run_query_once(query, parameters, items, batch_size):
        key = repr((query, parameters, items.to_pydict()))
        if key not in QUERY_RESULTS:
            QUERY_RESULTS[key] = run_query(query, parameters, items, batch_size)
        return QUERY_RESULTS[key]

    monkeypatch.setattr(private_database, "matches", matches)
    monkeypatch.setattr(private_database, "_run_in_batches", run_query_once)


pytestmark = pytest.mark.usefixtures(plain_conditions.__name__)


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_a_valid_list_is_found_whenever_there_is_one(method, problems):
    for problem in problems:
        arguments = problem.arguments(method, 0.6)
        if not problem.valid:
            with pytest.raises(divsvc.InfeasibleError, match=r"rule \d"):
                divsvc.diversify(**arguments)
            continue
        picks = tuple(divsvc.diversify(**arguments).indices)
        assert picks in problem.valid, problem.rules
        arguments["rules"] = [rule for rule in problem.rules if "boost" in rule or "exclude_where" in rule]
        free = tuple(divsvc.diversify(**arguments).indices)
        assert free not in problem.valid or method == "exchange" or picks == free, problem.rules


def test_coverage_is_the_optimum(problems):
    for problem in filter(lambda problem: problem.valid, problems):
        scaled = sorted(problem.eligible + problem.shown)
        relevance = np.zeros(N)
        relevance[scaled] = slow.relevance(problem.scores[scaled])
        for rule in filter(lambda rule: "boost" in rule, problem.rules):
            relevance += (
                rule["boost"] * problem.attributes["paid"] if "where" in rule else 0.7 * problem.attributes["new"]
            )
        genres = problem.genres & ~problem.genres[problem.shown].any(axis=0)
        values = {y: 0.7 * relevance[list(y)].sum() + 0.3 * genres[list(y)].any(axis=0).sum() for y in problem.valid}
        picks = tuple(divsvc.diversify(**problem.arguments("coverage", 0.3)).indices)
        assert values[picks] == pytest.approx(max(values.values()), abs=1e-7), problem.rules


def test_relaxing_keeps_each_rule_that_can_hold_with_those_before_it(problems):
    for problem in filter(lambda problem: not problem.valid, problems):
        kept = []
        dropped = []
        for number, rule in enumerate(problem.rules, 1):
            if problem.lists_under([*kept, rule]):
                kept.append(rule)
            else:
                dropped.append(number)
        picked = divsvc.diversify(**problem.arguments("mmr", 0.5), on_infeasible="relax")
        assert list(picked.dropped_rules) == dropped and tuple(picked.indices) in problem.lists_under(kept)


@pytest.mark.parametrize(
    "rules",
    [
        [{"where": "paid", "position": 3}, {"at_most": 1, "where": "paid"}],
        [{"at_least": 1, "where": "paid", "within": 5}, {"at_most": 2, "where": "paid"}],
        [{"at_least": 1, "where": "paid", "within": 5}, {"at_least": 1, "where": "new", "within": 5}],
        [{"at_least": 1, "where": "paid", "first": 3}, {"at_least": 1, "where": "new", "first": 3}],
    ],
)
def test_everyday_combinations_need_no_repair(rules, monkeypatch):
    rng = np.random.default_rng(1)
    kinds = np.arange(60) % 6
    monkeypatch.setattr(repair, "_Repair", None)
    items = np.tile(np.arange(60), (300, 1))
    attributes = {"paid": kinds == 0, "new": kinds == 1}
    picked = divsvc.diversify_batch(
        rng.random(items.shape), items, rng.normal(size=(60, 4)), method="mmr", rules=rules, attributes=attributes
    )
    assert attributes["paid"][picked.items[:, :5]].any(axis=1).all()


def test_a_boost_is_added_to_scaled_relevance():
    rules = [{"boost": 0.3, "where": "paid"}, {"boost": "-margin"}]
    attributes = {"paid": np.array([False, False, True, True, False]), "margin": [0.6, None, 0, 0, -0.1]}
    picked = divsvc.diversify([40, 30, 20, 10, 0], None, 5, "top", rules=rules, attributes=attributes)
    assert picked.indices.tolist() == [2, 1, 3, 0, 4] and picked.scores.tolist() == [20, 30, 10, 40, 0]


def test_a_pin_inserts_its_item_unless_it_is_excluded():
    rules = [{"pin": 5, "position": 1, "insert": True}, {"exclude": [5], "user": 2}]
    pools = ([[3, 2, 1]] * 3, [[0, 1, 2], [0, 1, 5], [0, 1, 2]], np.eye(6), 4)
    picked = divsvc.diversify_batch(*pools, rules=rules, on_infeasible="relax")
    assert [row.tolist() for row in picked.items] == [[5, 0, 1, 2], [5, 0, 1], [0, 1, 2]]
    assert [row[0] for row in picked.indices] == [3, 2, 0] and picked.dropped_rules == {2: [1]}
    with pytest.raises(divsvc.InfeasibleError, match="list 2 can't meet rule 1"):
        divsvc.diversify_batch(*pools, rules=rules)


def test_the_item_of_a_relaxed_pin_is_not_inserted():
    rules = [{"where": "item_id = 0", "position": 1}, {"pin": 3, "position": 1, "insert": True}]
    picked = divsvc.diversify_batch([[3, 2]], [[0, 1]], np.eye(4), 3, rules=rules, on_infeasible="relax")
    assert picked.items.tolist() == [[0, 1]] and picked.dropped_rules == {0: [2]}


def test_the_limit_on_similarity_needs_features_and_allows_a_pair_at_it():
    rules = {"max_similarity": 0.6}
    assert divsvc.diversify([4, 3, 2, 1], [[1, 0], [4, 3], [3, 4], [0, 0]], 3, "top", rules=rules).indices.tolist() == [
        0,
        2,
        3,
    ]
    with pytest.raises(divsvc.OptionError, match="needs features"):
        divsvc.diversify([2, 1], None, 2, "top", rules=rules)


def test_a_rule_dropped_at_the_solvers_limit_is_noted(monkeypatch):
    monkeypatch.setattr(divsvc.limits, "SOLVER_VARIABLES", 0)
    rules = [{"where": "paid", "position": 1}, {"at_most": 0, "where": "paid", "first": 1}]
    options = {"rules": rules, "attributes": {"paid": np.arange(4) == 1}, "on_infeasible": "relax"}
    picked = divsvc.diversify([4, 3, 2, 1], None, 2, "top", **options)
    assert picked.dropped_rules == [2] and "1 list dropped a rule at the solver's limit" in picked.notes[0]
    assert "2 lists" in divsvc.diversify_batch([[4, 3, 2, 1]] * 2, [range(4)] * 2, None, 2, "top", **options).notes[0]
