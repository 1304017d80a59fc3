"""Limits across users in a database: what is stored, served, explained and tuned. The data is simulated."""

import json

import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.exposure import allocation
from divsvc.pools import builder
from divsvc.service.runs import exposure as stored_exposure
from divsvc.service.runs import reranking
from tests import slow
from tests.exposure.oracles import simulated_pools
from tests.support import cli, contents, lists

SCORES, ROWS = simulated_pools(0, 200, 100, 40)
ITEMS = pd.DataFrame(
    {
        "item_id": [f"sku{row:03}" for row in range(100)],
        "seller": [f"seller {row % 10}" for row in range(100)],
        "stock": 15 + np.arange(100) % 20,
        "embedding": list(np.random.default_rng(0).normal(size=(100, 8))),
    }
)
USERS = [f"user{number:03}" for number in range(200)]
POOL = pd.DataFrame(
    {"user_id": np.repeat(USERS, 40), "item_id": ITEMS["item_id"].to_numpy()[ROWS.ravel()], "score": SCORES.ravel()}
)
LIMITS = [{"at_most": "stock", "per": "item"}, {"at_least": 65, "per": "seller"}]


@pytest.fixture
def shop(empty):
    empty.load_items(ITEMS)
    empty.add_pool("als", POOL)
    return empty


def rerank(svc, pool="als", **options):
    return svc.rerank(pool, "mmr", 0.3, k=5, name="home", **options)


def own_lists(run):
    return run.to_pandas().groupby("user_key")["item_key"].agg(list).to_dict()


def served(svc):
    return svc.sql("SELECT user_key, item_key AS item_id FROM current_results").merge(ITEMS)


def assert_within_limits(svc, rows=1000):
    frame = served(svc)
    assert len(frame) == rows
    assert (frame.groupby("item_id").size() <= frame.groupby("item_id")["stock"].first()).all()
    assert frame.groupby("seller")["user_key"].nunique().min() >= 65


def mean_score_kept(run):
    positions = lists(
        run.to_pandas().sort_values(["user_key", "rank"]).assign(user_id=lambda rows: rows["user_key"]), "pool_rank"
    )
    return np.mean(
        [
            slow.score_kept(slow.relevance(pool), np.array(positions[user]) - 1)
            for user, pool in zip(USERS, SCORES, strict=True)
        ]
    )


def test_a_run_stores_its_counts_prices_and_cost(shop):
    plain = rerank(shop)
    run = rerank(shop, exposure=LIMITS)
    assert_within_limits(shop)
    assert run.params["exposure"] == LIMITS and plain.exposure_cost is None
    stored = shop.sql("FROM exposure_limits")
    by_item = stored[stored["limit_number"] == 1].set_index("item_key")
    by_seller = stored[stored["limit_number"] == 2].set_index("value")
    assert by_item["shown"][by_item["shown"] > 0].to_dict() == served(shop).groupby("item_id").size().to_dict()
    assert by_seller["shown"].to_dict() == served(shop).groupby("seller")["user_key"].nunique().to_dict()
    assert by_item["price"].min() >= 0 >= by_seller["price"].max() and by_item["price"].max() > 0
    summed = ITEMS["item_id"].map(by_item["price"]).fillna(0) + ITEMS["seller"].map(by_seller["price"])
    prices = shop.sql("FROM exposure_prices").set_index("item_key")["price"]
    assert ITEMS["item_id"].map(prices).fillna(0).tolist() == pytest.approx(summed.tolist())
    assert run.exposure_cost == pytest.approx(mean_score_kept(plain) - mean_score_kept(run))
    assert len(run.exposure()) == len(stored)
    assert own_lists(shop.rerank(**run.arguments())) == own_lists(run)


@pytest.mark.parametrize("sample", [50, 1000])
def test_every_door_order_and_chunking_gives_the_same_lists(shop, monkeypatch, sample):
    monkeypatch.setattr(allocation, "SAMPLE_USERS", sample)
    options = {"exposure": LIMITS, "spread": 0.1}
    expected = own_lists(rerank(shop, **options))
    shuffled = POOL.sample(frac=1, random_state=0)
    frame = divsvc.diversify_frame(shuffled, ITEMS, 5, "mmr", 0.3, **options)
    assert lists(frame) == expected and frame.attrs["exposure"].cost > 0

    monkeypatch.setattr(builder, "CHUNK_ROWS", 900)
    other = divsvc.open(":memory:")
    other.load_items(ITEMS)
    other.add_pool("first", POOL[-2000:])  # so that the users get other numbers
    other.add_pool("als", shuffled)
    assert own_lists(rerank(other, **options)) == expected
    monkeypatch.setattr(stored_exposure, "KEPT_CANDIDATES", 0)
    assert own_lists(rerank(other, **options)) == expected


def test_limits_that_cannot_be_met_write_nothing(shop):
    before = contents(shop.database.path)
    with pytest.raises(divsvc.InfeasibleError, match=r"5 lists per item\) is over by 5\d\d lists, with item 'sku"):
        rerank(shop, exposure={"at_most": 5, "per": "item"}, on_infeasible="relax")
    with pytest.raises(divsvc.InfeasibleError, match=r"is short by \d+ lists, with seller 'seller \d' at"):
        rerank(shop, exposure={"at_least": 150, "per": "seller"})
    assert contents(shop.database.path) == before


def test_a_shortfall_is_stored(shop):
    run = rerank(shop, exposure={"at_least": 150, "per": "seller"}, on_infeasible="relax")
    reached = served(shop).groupby("seller")["user_key"].nunique()
    assert run.exposure().set_index("value")["shortfall"].to_dict() == (150 - reached).clip(lower=0).to_dict()
    assert run.shortfall == 500 and run.params["on_infeasible"] == "relax"


@pytest.mark.parametrize("options", [{"exposure": LIMITS}, {}])
def test_a_merge_counts_the_lists_that_stay(shop, options):
    rerank(shop, exposure=LIMITS)
    newcomers = POOL[:800].assign(user_id=lambda rows: "new " + rows["user_id"])
    shop.add_pool("hourly", pd.concat([POOL[-1200:].assign(score=lambda rows: rows["score"] ** 3), newcomers]))
    run = rerank(shop, "hourly", merge=True, **options)
    assert_within_limits(shop, rows=1100)
    assert run.exposure().query("limit_number == 1")["shown"].sum() == 1100
    assert "exposure" not in rerank(shop, "hourly", merge=True, exposure=[]).params


def test_a_merge_starts_again_if_the_lists_that_it_counted_are_replaced(shop, monkeypatch):
    rerank(shop, exposure=LIMITS)
    make_lists = reranking.make_lists
    calls = []

    def counted(*arguments, **keywords):
        calls.append(None)
        if len(calls) == 1:
            rerank(shop, exposure=LIMITS, spread=0.5)
        return make_lists(*arguments, **keywords)

    monkeypatch.setattr(reranking, "make_lists", counted)
    rerank(shop, users=USERS[:80], merge=True)
    assert len(calls) == 3
    assert_within_limits(shop)


def test_a_merge_cannot_mend_the_lists_that_stay(shop):
    rerank(shop)
    with pytest.raises(divsvc.InfeasibleError, match="in the lists that stay"):
        rerank(shop, users=USERS[:5], merge=True, exposure=LIMITS)


def test_a_stock_out_is_refilled_within_the_limits(shop):
    rerank(shop, exposure=LIMITS)
    rerank(shop, users=USERS[:50], merge=True)
    for _ in range(2):
        gone = served(shop)["item_id"].value_counts().index[:3].tolist()
        shop.set_available(gone, False)
        assert_within_limits(shop)
        assert not served(shop)["item_id"].isin(gone).any()


def test_a_stock_out_that_leaves_no_room_shortens_lists(empty):
    empty.load_items(ITEMS[:4])
    empty.add_pool("als", {"user_id": np.repeat([1, 2], 4), "item_id": [*ITEMS["item_id"][:4]] * 2, "score": range(8)})
    empty.rerank("als", "top", k=2, name="home", exposure={"at_most": 1, "per": "item"})
    empty.set_available(["sku003"], False)
    assert sorted(served(empty)["item_id"]) == ["sku000", "sku001", "sku002"]


def test_explain_names_what_a_price_displaced(shop):
    plain = own_lists(rerank(shop))
    limited = own_lists(rerank(shop, exposure=LIMITS[0]))
    prices = shop.sql("FROM exposure_prices").set_index("item_key")["price"]
    for user in USERS[:6]:
        explanation = shop.explain("home", user=user)
        displaced = (set(plain[user]) - set(limited[user])) & set(prices.index)
        told = " ".join(explanation.notes)
        assert all(f"{item!r}" in told and "price" in told for item in displaced)
        entered = explanation.rows[explanation.rows["rule"].notna()]["item_key"]
        assert set(entered) == set(limited[user]) - set(plain[user])
        assert explanation.rows["price"].tolist() == [prices.get(item, 0) for item in limited[user]]


def test_a_live_call_is_steered_by_a_runs_prices(shop):
    def live(number, **options):
        own = POOL[POOL["user_id"] == USERS[number]]
        return set(shop.diversify(own["item_id"], own["score"], k=5, method="mmr", diversity=0.3, **options).item_ids)

    for spread in (0.2, 0.6):
        run = rerank(shop, spread=spread)
        stored = own_lists(run)
        assert all(live(at, prices=run) == live(at, prices="home") == set(stored[USERS[at]]) for at in range(20))
    assert any(live(at) != live(at, prices="home") for at in range(20))
    rerank(shop)
    with pytest.raises(divsvc.OptionError, match="has no prices"):
        live(0, prices="home")
    with pytest.raises(divsvc.OptionError, match="live call"):
        rerank(shop, prices=run)


def test_doors_that_make_one_list_refuse(shop):
    shop.add_pool("everyone", POOL[:40].drop(columns="user_id"))
    for call in (
        lambda: shop.compare("als", methods="mmr", spread=0.3),
        lambda: shop.diversify(["sku001", "sku002"], [1, 2], exposure=LIMITS),
        lambda: shop.rerank("everyone", exposure=LIMITS),
        lambda: divsvc.diversify_frame(POOL[:40].drop(columns="user_id"), ITEMS, spread=0.3),
    ):
        with pytest.raises(divsvc.OptionError, match="across many users"):
            call()


@pytest.mark.parametrize("metric", ["catalogue_coverage", "tail_share", "gini"])
def test_tune_sweeps_spread(svc, metric):
    tuning = svc.tune("personal", 0.02, metric=metric, methods="mmr", diversities=0.2, spreads=[0.05, 0.2, 0.9])
    assert tuning.fits and tuning.settings["spread"] in (0.05, 0.2) and "spread" in tuning.headline
    run = svc.rerank("personal", **tuning.settings)
    point = tuning.curves[tuning.curves["spread"] == tuning.settings["spread"]].iloc[0]
    assert svc.sql("SELECT score_kept FROM exposure_costs").iloc[0, 0] == pytest.approx(point["score_kept"])
    svc.evaluate(run)
    assert svc.sql(f"SELECT {metric} FROM run_metrics").iloc[0, 0] == pytest.approx(point[metric])


def test_tune_sweeps_spread_by_default_for_the_catalogues_metrics(svc, tmp_path):
    tuning = svc.tune("trial", 0.08, metric="catalogue_coverage", loss="score_kept")
    assert tuning.settings["spread"] > 0
    assert "spread" in svc.report(tmp_path / "report.html").read_text()


def test_tune_keeps_to_the_limits(shop):
    tuning = shop.tune("als", 0.1, methods="mmr", diversities=[0.2, 0.4], k=5, exposure=LIMITS)
    shop.rerank("als", name="home", **tuning.settings)
    assert_within_limits(shop)


@pytest.mark.parametrize("form", ["toml", "json", "inline"])
def test_the_command_line_takes_limits(shop, tmp_path, form):
    path = tmp_path / f"limits.{form}"
    toml = '[[exposure]]\nat_most = "stock"\nper = "item"\n[[exposure]]\nat_least = 65\nper = "seller"\n'
    path.write_text(toml if form == "toml" else json.dumps(LIMITS))
    limits = path.read_text() if form == "inline" else path
    cli("rerank", "--pool", "als", "--k", 5, "--exposure", limits, "--spread", 0.1, "--db", shop.database.path)
    assert_within_limits(shop)


def test_pruning_a_run_removes_its_prices(shop):
    rerank(shop, exposure=LIMITS)
    rerank(shop)
    shop.prune(keep=1)
    left = contents(shop.database.path)
    assert left["exposure_limits"] == left["exposure_prices"] == left["exposure_costs"] == []
