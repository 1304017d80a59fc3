"""Simulated pools, and answers about them from solvers that share no code with the allocation."""

import numpy as np
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from ortools.sat.python import cp_model

from tests import slow

COST_UNITS = 1e6


def simulated_pools(seed, users, items, size, popularity=1.0):
    """Scores and catalogue rows, both users x size, best first."""
    random = np.random.default_rng(seed)
    tastes = popularity * random.normal(size=items) + random.normal(size=(users, items))
    rows = np.argsort(-tastes, axis=1)[:, :size].copy()
    return np.take_along_axis(tastes, rows, axis=1), rows


def relevance_of(scores):
    return np.array([slow.relevance(pool) for pool in scores])


def flow_problem(relevance, rows, k, caps):
    """Each user sends k units through their candidates, and each item passes on at most its cap."""
    users, size = rows.shape
    items = len(caps)
    sink = users + items
    problem = SimpleMinCostFlow()
    costs = np.rint(-COST_UNITS * relevance.ravel()).astype(np.int64)
    tails = np.repeat(np.arange(users), size)
    problem.add_arcs_with_capacity_and_unit_cost(tails, users + rows.ravel(), np.ones(rows.size, int), costs)
    problem.add_arcs_with_capacity_and_unit_cost(
        users + np.arange(items), np.full(items, sink), caps, np.zeros(items, int)
    )
    problem.set_nodes_supplies(np.arange(users), np.full(users, k))
    problem.set_node_supply(sink, -k * users)
    return problem


def best_relevance(relevance, rows, k, caps):
    """The most that full lists can sum to under the caps, or None if there are none."""
    problem = flow_problem(relevance, rows, k, caps)
    return -problem.optimal_cost() / COST_UNITS if problem.solve() == problem.OPTIMAL else None


def most_rows(rows, k, caps):
    """How many places can be filled under the caps."""
    problem = flow_problem(np.zeros(rows.shape), rows, k, caps)
    problem.solve_max_flow_with_min_cost()
    return problem.maximum_flow()


def lists_holding(lists, values):
    """By value of an attribute: how many lists hold an item that has it."""
    return np.bincount(np.concatenate([np.unique(values[own]) for own in lists]), minlength=values.max() + 1)


def has_allocation(rows, k, cap, sellers, least, most, brands, per_brand):
    """Whether lists exist under an item cap, bounds on each seller's lists, and a cap per brand in each list."""
    model = cp_model.CpModel()
    chosen = np.array([[model.new_bool_var("") for _ in pool] for pool in rows])
    for pool, own in zip(rows, chosen, strict=True):
        model.add(sum(own) == k)
        for brand in set(brands[pool]):
            model.add(sum(own[brands[pool] == brand]) <= per_brand)
    for item in np.unique(rows):
        model.add(sum(chosen[rows == item]) <= cap)
    for seller in set(sellers):
        holds = [model.new_bool_var("") for _ in rows]
        for pool, own, flag in zip(rows, chosen, holds, strict=True):
            model.add_max_equality(flag, [0, *own[sellers[pool] == seller]])
        model.add_linear_constraint(sum(holds), least, most)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.linearization_level = 2
    return solver.solve(model) != cp_model.INFEASIBLE
