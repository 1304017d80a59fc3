"""Limits across users on arrays, against a minimum-cost flow, CP-SAT and enumeration."""

from itertools import combinations, product

import numpy as np
import pytest

import divsvc
from divsvc.exposure import allocation
from divsvc.methods.registry import METHODS
from tests import slow
from tests.exposure import oracles
from tests.exposure.oracles import lists_holding, simulated_pools

ITEMS = 120
SELLERS = np.arange(ITEMS) % 12
BRANDS = np.arange(ITEMS) // 12
FEATURES = np.random.default_rng(0).normal(size=(ITEMS, 8))
GENRES = np.random.default_rng(1).random((ITEMS, 6)) < 0.3
ATTRIBUTES = {"seller": SELLERS, "brand": BRANDS, "year": 1900 + np.arange(ITEMS)}
SCORES, ROWS = simulated_pools(0, 300, ITEMS, 40)
CAP = {"at_most": 30, "per": "item"}


def made(method="mmr", scores=SCORES, rows=ROWS, k=5, attributes=ATTRIBUTES, **options):
    return divsvc.diversify_batch(scores, rows, FEATURES, k, method, genres=GENRES, attributes=attributes, **options)


def top(scores, rows, k, caps):
    exposure = [{"at_most": "stock", "per": "item"}]
    return divsvc.diversify_batch(scores, rows, k=k, method="top", attributes={"stock": caps}, exposure=exposure)


def times_shown(picked):
    return np.bincount(np.concatenate(list(picked.items)), minlength=ITEMS)


@pytest.fixture(params=["all users at once", "a sample first"])
def sampling(request, monkeypatch):
    if request.param == "a sample first":
        monkeypatch.setattr(allocation, "SAMPLE_USERS", 30)
    return request.param


@pytest.mark.parametrize("seed", range(30))
def test_top_finds_lists_under_item_caps_whenever_there_are_any(seed, sampling):
    scores, rows = simulated_pools(seed, 100, 25, 7, popularity=0.3)
    caps = np.random.default_rng(seed).multinomial(300 + seed % 3 * 10, np.bincount(rows.ravel(), minlength=25) / 700)
    relevance = oracles.relevance_of(scores)
    best = oracles.best_relevance(relevance, rows, 3, caps)
    if best is None:
        with pytest.raises(divsvc.InfeasibleError, match=r"limit 1 \(at most 'stock' lists per item\) is over by"):
            top(scores, rows, 3, caps)
        return
    picked = top(scores, rows, 3, caps)
    assert picked.items.shape == (100, 3) and (np.diff(picked.indices) > 0).all()
    assert (np.bincount(picked.items.ravel(), minlength=25) <= caps).all()
    if sampling == "all users at once":
        assert np.take_along_axis(relevance, picked.indices, 1).sum() == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("seed", range(25))
def test_top_agrees_with_enumeration(seed):
    scores, rows = simulated_pools(seed, 4, 6, 4)
    caps = np.random.default_rng(seed).integers(1, 3, 6)
    relevance = oracles.relevance_of(scores)
    sums = [
        np.take_along_axis(relevance, choice, 1).sum()
        for choice in map(np.array, product(combinations(range(4), 2), repeat=4))
        if (np.bincount(np.take_along_axis(rows, choice, 1).ravel(), minlength=6) <= caps).all()
    ]
    if sums:
        found = np.take_along_axis(relevance, top(scores, rows, 2, caps).indices, 1).sum()
        assert found == pytest.approx(max(sums), abs=1e-3)
    else:
        with pytest.raises(divsvc.InfeasibleError):
            top(scores, rows, 2, caps)


def test_a_chain_through_every_user_is_found(sampling):
    """User u prefers item u to item u + 1, and item 0 may not be shown."""
    users = np.arange(200)
    rows = np.column_stack([users, users + 1])
    picked = top(np.tile([1.0, 0.0], (200, 1)), rows, 1, np.r_[0, np.ones(200, int)])
    assert picked.items.ravel().tolist() == (users + 1).tolist()


def test_the_error_gives_the_least_excess():
    lacking = 300 * 5 - oracles.most_rows(ROWS, 5, np.full(ITEMS, 12))
    with pytest.raises(divsvc.InfeasibleError, match=rf"at most 12 lists per item\) is over by {lacking} lists, with"):
        made("top", exposure={"at_most": 12, "per": "item"})


@pytest.mark.parametrize("seed", range(40))
def test_tight_caps_floors_and_rules_together_agree_with_a_solver(seed):
    random = np.random.default_rng(seed)
    scores, rows = simulated_pools(seed, 12, 15, 7, popularity=0.5)
    sellers = random.permutation(np.arange(15) % 5)
    brands = np.arange(15) % 3
    cap = int(random.integers(3, 5))
    least, most = [(6, 12), (0, 6), (7, 12), (4, 7)][seed % 4]
    exposure = [
        {"at_most": cap, "per": "item"},
        {"at_least": least, "per": "seller"},
        {"at_most": most, "per": "seller"},
    ]

    def lists():
        attributes = {"seller": sellers, "brand": brands}
        rules = [{"at_most": 2, "per": "brand"}]
        return divsvc.diversify_batch(
            scores, rows, FEATURES[:15], 3, "mmr", attributes=attributes, rules=rules, exposure=exposure
        ).items

    if not oracles.has_allocation(rows, 3, cap, sellers, least, most, brands, 2):
        with pytest.raises(divsvc.InfeasibleError):
            lists()
        return
    found = lists()
    assert np.bincount(found.ravel()).max() <= cap
    assert least <= lists_holding(found, sellers).min() <= lists_holding(found, sellers).max() <= most
    assert all(len(set(own)) == 3 and len(set(brands[own])) > 1 for own in found)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_meets_the_limits_and_each_lists_rules(method, sampling):
    exposure = [CAP, {"at_least": 80, "per": "seller"}, {"share_at_least": 0.3, "where": "year > 1995"}]
    rules = [{"at_most": 1, "per": "brand"}, {"exclude_where": "item_id = 3"}, {"at_least": 1, "where": "year < 1950"}]
    picked = made(method, exposure=exposure, rules=rules)
    assert picked.items.shape == (300, 5)
    assert times_shown(picked).max() <= 30 and times_shown(picked)[3] == 0
    assert lists_holding(picked.items, SELLERS).min() >= 80
    assert (picked.items > 95).mean() >= 0.3
    assert all(len(set(BRANDS[own])) == 5 and own.min() < 50 for own in picked.items)


@pytest.mark.parametrize("method", ["mmr", "xquad", "coverage"])
def test_caps_hold_where_relevance_counts_for_nothing(method):
    assert times_shown(made(method, diversity=1, exposure=CAP)).max() <= 30


def test_a_floor_on_score_kept_is_measured_on_the_whole_pool():
    picked = made(exposure={"at_most": 60, "per": "item"}, rules=[{"min_score_kept": 0.7}])
    kept = [slow.score_kept(slow.relevance(pool), own) for pool, own in zip(SCORES, picked.indices, strict=True)]
    assert times_shown(picked).max() <= 60 and min(kept) >= 0.7 - 1e-9
    assert picked.exposure.score_kept == pytest.approx(np.mean(kept))


def test_pins_boosts_and_shown_items_hold(sampling):
    first = made().items
    rules = [{"pin": 7, "position": 2, "insert": True}, {"boost": 0.3, "where": "seller = 2"}]
    shown = {"user_id": np.arange(300).repeat(5), "item_id": np.where(first == 7, 8, first).ravel()}
    picked = made(
        exposure={**CAP, "where": "item_id != $pinned", "parameters": {"pinned": 7}}, rules=rules, shown=shown
    )
    assert (picked.items[:, 1] == 7).all() and np.delete(times_shown(picked), 7).max() <= 30
    assert all(set(old) & set(new) <= {7} for old, new in zip(first, picked.items, strict=True))


def test_a_pin_that_breaks_a_cap_is_an_error_even_with_relax():
    with pytest.raises(divsvc.InfeasibleError, match="over by 270 lists, with item 7 at 300 of 30"):
        made(exposure=CAP, rules=[{"pin": 7, "position": 1, "insert": True}], on_infeasible="relax")


def test_no_list_drops_a_rule_for_the_sake_of_a_limit():
    options = {"rules": [{"at_least": 2, "where": "year < 1908"}], "on_infeasible": "relax"}
    picked = made(exposure={**CAP, "where": "year >= 1908"}, **options)
    assert picked.dropped_rules == made(**options).dropped_rules != {}
    assert all((own < 8).sum() >= 2 for number, own in enumerate(picked.items) if number not in picked.dropped_rules)


def test_floors_give_way_only_with_relax(sampling):
    exposure = [CAP, {"at_least": 290, "where": "item_id < 3"}]
    with pytest.raises(divsvc.InfeasibleError, match=r"limit 2 \(at least 290 lists where item_id < 3\) is short by"):
        made(exposure=exposure)
    picked = made(exposure=exposure, on_infeasible="relax")
    reached = (picked.items < 3).any(axis=1).sum()
    assert times_shown(picked).max() <= 30
    assert reached == oracles.most_rows(ROWS, 1, np.where(np.arange(ITEMS) < 3, 30, 0))
    assert picked.exposure.limits["shortfall"][-1] == 290 - reached
    assert f"by {290 - reached} lists" in picked.notes[-1]


def test_a_number_counts_lists_and_a_share_counts_rows():
    by_lists = made(exposure={"at_most": 50, "where": "year < 1960"}).items < 60
    by_rows = made(exposure={"share_at_most": 0.07, "where": "year < 1960"}).items < 60
    assert 45 <= by_lists.any(axis=1).sum() <= 50 < by_lists.sum()
    assert 95 <= by_rows.sum() <= 105


def test_an_attribute_gives_each_its_own_number():
    stock = [None, -2, 2.9, *[25] * (ITEMS - 3)]
    picked = made(attributes={"stock": stock}, exposure={"at_most": "stock", "per": "item"})
    assert (times_shown(picked)[1:] <= [0, 2, *stock[3:]]).all()
    assert "no stock for 1 item" in picked.notes[0]
    budgets = {"seller": SELLERS, "budget": 80 + 10 * SELLERS}
    picked = made(attributes=budgets, exposure={"at_most": "budget", "per": "seller"})
    assert (lists_holding(picked.items, SELLERS) <= 80 + 10 * np.arange(12)).all()


@pytest.mark.parametrize("method", ["top", "mmr"])
def test_the_order_of_users_threads_and_the_scale_change_nothing(method, sampling):
    options = {"exposure": [CAP, {"at_least": 90, "per": "seller"}], "spread": 0.2}
    expected = made(method, **options).items
    order = np.random.default_rng(0).permutation(300)
    assert (made(method, SCORES[order], ROWS[order], threads=1, **options).items == expected[order]).all()
    if sampling == "all users at once":
        assert (made(method, 4 * SCORES[:, ::-1], ROWS[:, ::-1], **options).items == expected).all()


@pytest.mark.parametrize("method", ["top", "mmr"])
def test_equal_pools_share_the_items_out(method, sampling):
    picked = made(method, np.tile(SCORES[0], (80, 1)), np.tile(ROWS[0], (80, 1)), exposure={**CAP, "at_most": 10})
    assert times_shown(picked)[ROWS[0]].tolist() == [10] * 40


def test_short_empty_and_padded_pools_keep_their_lengths(sampling):
    sizes = np.r_[0, 1, 3, np.full(297, 30)]
    scores = np.where(np.arange(40) >= 25, -9999, SCORES)
    picked = made(scores=scores, rows=np.where(np.arange(40) < sizes[:, None], ROWS, -1), exposure=CAP)
    assert [len(set(own)) for own in picked.items] == sizes.clip(max=5).tolist()
    assert times_shown(picked).max() <= 30 and np.concatenate(list(picked.indices)).max() < 25


@pytest.mark.parametrize("scale", ["rank", 0.01, 100])
def test_prices_suit_the_scale_of_relevance(scale):
    def kept(**options):
        return made("top", exposure=[CAP, {"at_least": 1, "per": "seller"}], **options).exposure.score_kept

    assert kept(score_scale=scale) > kept() - 0.04


def test_a_method_that_does_not_repeat_itself_cannot_break_a_cap(monkeypatch):
    monkeypatch.setitem(METHODS, "noisy", None)
    del METHODS["noisy"]  # the patch removes it again afterwards
    random = np.random.default_rng(0)
    divsvc.register_method("noisy", lambda relevance, *_: relevance + random.normal(size=len(relevance)))
    with pytest.raises(divsvc.OptionError, match="same list each time"):
        for cap in range(10, 30):  # the counts can also agree by chance
            picked = made("noisy", SCORES[:40], ROWS[:40], k=2, exposure={"at_most": cap, "where": "year < 1960"})
            assert (picked.items < 60).any(axis=1).sum() <= cap


def test_top_under_spread_takes_the_best_by_relevance_less_price_in_score_order():
    scores = np.where(ROWS % 7 == 0, -np.inf, SCORES)[:, ::-1]
    rows = ROWS[:, ::-1]
    picked = made("top", scores, rows, spread=0.4)
    prices = np.array([picked.exposure.prices.get(row, 0) for row in range(ITEMS)])
    for pool, own_rows, found in zip(scores, rows, picked.indices, strict=True):
        by_score = np.argsort(-pool)[: np.isfinite(pool).sum()]
        values = slow.relevance(pool[by_score]) - prices[own_rows[by_score]]
        assert found.tolist() == by_score[np.sort(np.argsort(-values)[:5])].tolist()


def test_limits_that_do_not_bind_change_nothing():
    picked = made(exposure=[{"at_most": 300, "per": "item"}, {"at_least": 1, "per": "seller"}], spread=0)
    assert (picked.items == made().items).all()
    assert picked.exposure.cost == 0 and picked.exposure.prices == {}


def test_more_spread_shows_more_items_for_more_score():
    picked = [made(scores=SCORES[:60], rows=ROWS[:60], spread=spread) for spread in (0.01, 0.3, 1)]
    distinct = [np.count_nonzero(times_shown(one)) for one in picked]
    costs = [one.exposure.cost for one in picked]
    assert distinct[0] < distinct[1] < distinct[2] and costs[0] < costs[1] < costs[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": 5}, "list of mappings"),
        ({"exposure": {"at_most": 5}}, "must say what it counts"),
        ({"exposure": {"at_most": 0.04, "per": "item"}}, "use share_at_most"),
        ({"exposure": {"at_most": -1, "per": "item"}}, "at least 0"),
        ({"exposure": {"at_most": True, "per": "item"}}, "whole number"),
        ({"exposure": {"share_at_most": 4, "per": "item"}}, "from 0 to 1"),
        ({"exposure": {"at_most": 5, "at_least": 1, "per": "item"}}, "exactly one"),
        ({"exposure": {"at_mots": 5, "per": "item"}}, "did you mean 'at_most'"),
        ({"exposure": {"at_most": 5, "per": "seler"}}, "did you mean 'seller'"),
        ({"exposure": {"at_most": "yaer", "per": "item"}}, "did you mean 'year'"),
        ({"exposure": {"at_most": "year", "per": "seller"}}, "needs one year for each seller"),
        ({"exposure": {"at_most": "genres", "per": "item"}}, "one number for each item"),
        ({"exposure": {"at_most": "year", "where": "true"}}, "needs per"),
        ({"exposure": {"at_most": 5, "where": "nothing > 1"}}, "no column 'nothing'"),
        ({"spread": 1.5}, "from 0 to 1"),
        ({"prices": "home"}, "live call"),
    ],
)
def test_a_bad_limit_is_explained(options, message):
    with pytest.raises(divsvc.DivsvcError, match=message):
        made(**options)


@pytest.mark.parametrize("options", [{"exposure": [CAP]}, {"spread": 0.3}])
def test_one_list_is_refused(options):
    with pytest.raises(divsvc.OptionError, match="across many users"):
        divsvc.diversify(SCORES[0], FEATURES[ROWS[0]], **options)
