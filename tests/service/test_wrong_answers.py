"""Ids, publishing and rules on the inputs that real deployments have, each with its right answer."""

import csv
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest

import divsvc
from tests.support import cli, contents, lists

DIGITS_AND_POST = [*map(str, range(1, 13)), "POST"]


@pytest.fixture
def served(svc):
    svc.rerank("personal", name="home")
    svc.rerank("popular", name="everyone")
    return svc


@pytest.fixture
def digits(empty):
    """Text ids of digits, which divsvc numbers in another order: "10" is its item 2."""
    empty.load_items({"item_id": DIGITS_AND_POST, "embedding": np.eye(13)})
    scores = pd.DataFrame({"item_id": DIGITS_AND_POST, "score": np.arange(13, 0, -1)})
    empty.add_pool("all", pd.concat([scores.assign(user_id=user) for user in ("1", "10", "2", "guest")]))
    return empty


def keys(run):
    return run.to_pandas()["item_key"].tolist()


@pytest.mark.parametrize("user", [b"12", "12", "12.0", 12.0, np.int32(12), np.float32(12), " 12 "])
def test_every_spelling_of_a_user_is_that_user_at_every_door(served, user):
    expected = served.recommend(12, "home")["item_id"].tolist()
    assert served.recommend(user, "home")["item_id"].tolist() == expected
    assert served.recommend([user], "home")["user_id"].tolist() == [12] * 10
    assert served.show("home", user)["item_id"].tolist() == expected
    assert lists(served.rerank("personal", users=user).to_pandas()) == {12: expected}


@pytest.mark.parametrize("user", ["anon-1", "007", b"anon", "1.5"])
def test_what_is_no_integer_is_no_user_and_gets_the_fallback(served, user):
    fallback = served.recommend(name="everyone")["item_id"].tolist()
    assert served.recommend(user, "home", fallback="everyone")["item_id"].tolist() == fallback
    mixed = served.recommend([3, user, 999], "home", fallback="everyone")
    assert mixed["item_id"].tolist() == served.recommend(3, "home")["item_id"].tolist() + fallback * 2
    assert mixed["user_id"].dropna().unique().tolist() == [3, 999]
    with pytest.raises(divsvc.NotFoundError):
        served.show("home", user)
    assert len(served.diversify([1, 2], [2, 1], user=user, rules=[{"exclude": "rated"}]).item_ids) == 2


def test_a_number_means_the_text_id_with_its_digits(digits):
    digits.rerank("all", "top", k=3, name="home")
    for excluded in ([2, 3], pd.DataFrame({"item_id": [2, 3]}), pd.DataFrame({"user_id": 2, "item_id": ["2", "3"]})):
        assert keys(digits.rerank("all", "top", k=3, users="2", rules=[{"exclude": excluded}])) == ["1", "4", "5"]
    assert keys(digits.rerank("all", "top", k=1, users="2", rules=[{"pin": 2, "position": 1}])) == ["2"]
    assert list(digits.diversify([2, 3], [1, 2], k=2, method="top").item_ids) == ["3", "2"]
    assert digits.recommend(2, "home").equals(digits.recommend("2", "home"))
    assert str(digits.show("home", 2)) == str(digits.show("home", "2"))
    assert keys(digits.rerank("all", "top", k=3, users="2", rules=[{"exclude": ["2", "3"]}])) == ["1", "4", "5"]


def test_a_handle_from_another_database_is_refused(served, simulated_template, tmp_path):
    other = divsvc.open(shutil.copy(simulated_template, tmp_path / "other.duckdb"))
    foreign_run = other.rerank("personal", "top", name="home")
    foreign_pool = other.build_pool("mine")
    served.build_pool("mine")
    served.rerank("personal", name="home")
    for call in (
        lambda: served.publish(foreign_run),
        lambda: served.show(foreign_run),
        lambda: served.rerank(foreign_pool),
    ):
        with pytest.raises(divsvc.NotFoundError, match="belongs to another"):
            call()
    assert served.run("home").version == 2


@pytest.mark.parametrize("order", ["rank", "rank DESC"])
def test_the_order_in_which_rows_are_stored_changes_nothing(db, served, order):
    expected = lists(served.run("home").to_pandas())
    with duckdb.connect(db) as connection:
        connection.execute("USE divsvc_internal")
        for table, rank in (("results", order), ("candidates", f"pool_{order}")):
            connection.execute(f"CREATE TEMP TABLE moved AS FROM {table} WHERE user_id = 1 ORDER BY {rank}")
            connection.execute(
                f"DELETE FROM {table} WHERE user_id = 1; INSERT INTO {table} FROM moved; DROP TABLE moved"
            )
    fresh = divsvc.open(db)
    assert lists(fresh.recommend(list(expected), "home")) == expected
    assert lists(fresh.run("home").to_pandas()) == expected
    assert lists(fresh.rerank("personal").to_pandas()) == expected


def test_exact_csv_and_standard_output(empty, tmp_path):
    empty.load_items({"item_id": ["-Nx3", "b"], "title": ["=1+1", "B"]})
    empty.add_pool("p", {"user_id": ["+u", "+u"], "item_id": ["-Nx3", "b"], "score": [2, 1]})
    empty.rerank("p", "top", name="home")

    def first_row(text):
        row = next(csv.DictReader(text.splitlines()))
        return row["user_key"], row["item_key"], row["title"]

    exact = ("+u", "-Nx3", "=1+1")
    assert first_row(empty.export("home", tmp_path / "a.csv", format="exact-csv").read_text()) == exact
    assert first_row(empty.export("home", tmp_path / "a.csv").read_text()) == ("'+u", "'-Nx3", "'=1+1")
    database = ("--db", empty.database.path)
    assert first_row(cli("export", "home", "-", "--format", "exact-csv", *database, cwd=tmp_path).stdout) == exact
    assert first_row(cli("show", "home", "--format", "exact-csv", *database).stdout) == exact
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize("pool", ["personal", "popular"])
@pytest.mark.parametrize("left", [[200], list(range(1, 200, 60))])
def test_a_cut_short_catalogue_does_not_empty_what_is_served(svc, pool, left):
    first = svc.run(svc.rerank(pool, name="home"))
    pool = first.arguments()["pool"]
    svc.load_items(svc.sql("SELECT item_id, title FROM items WHERE item_id IN ?", [left]), update=True)
    before = contents(svc.database.path)
    with pytest.raises(divsvc.OptionError, match="replace=True"):
        svc.rerank(pool, name="home")
    assert contents(svc.database.path) == before
    assert svc.rerank(pool, name="home", replace=True).published


def test_a_retired_item_is_never_picked(abcd):
    old = abcd.rerank("abcd", "top", k=2, rules=[{"exclude": ["D"]}], publish=False)
    abcd.load_items({"item_id": list("BCD")}, update=True)
    assert keys(abcd.rerank("abcd", "top", k=2, features="default:1")) == ["B", "C"]
    assert keys(abcd.rerank(**old.arguments())) == ["B", "C"]
    for options in ({}, {"rules": [{"exclude": ["A", "D"]}]}):
        live = abcd.diversify(list("ABCD"), [4, 3, 2, 1], 2, "top", features="default:1", **options)
        assert live.item_ids.tolist() == ["B", "C"]


def test_rules_about_what_is_not_there_are_met_and_pointed_out(abcd):
    rules = [
        {"at_most": 0, "attribute": "brand", "value": "acmee"},
        {"at_most": 0, "genre": "gone"},
        {"exclude": ["never", "B"]},
        {"exclude": pd.DataFrame({"item_id": ["nor this"]})},
    ]
    run = abcd.rerank("abcd", "top", rules=rules)
    assert keys(run) == ["A", "C", "D"]
    assert all(words in " ".join(run.notes) for words in ("did you mean 'acme'", "'gone'", "'never'", "'nor this'"))
    on_arrays = divsvc.diversify(
        [2, 1], np.eye(2), genres=[[], []], rules=[{"at_most": 0, "genre": "x"}, {"exclude": [5]}]
    )
    assert on_arrays.indices.tolist() == [0, 1] and len(on_arrays.notes) == 2
    with pytest.raises(divsvc.OptionError, match="did you mean 'brand'"):
        abcd.rerank("abcd", rules=[{"at_most": 1, "per": "brnad"}], on_infeasible="relax")
    quota = abcd.rerank("abcd", rules=[{"at_least": 1, "genre": "gone"}], on_infeasible="relax")
    assert quota.relaxed_lists == 1 and "1 with relaxed rules" in abcd.run(quota).headline


def test_relaxing_an_impossible_pin_keeps_the_cap_after_it(abcd):
    abcd.add_pool("three", {"item_id": list("ABD"), "score": [3, 2, 1]})
    rules = [{"pin": "C", "position": 1}, {"at_most": 1, "per": "brand"}]
    run = abcd.rerank("three", "top", k=2, rules=rules, on_infeasible="relax")
    assert keys(run) == ["A", "D"] and run.relaxed_lists == 1


def test_an_option_that_needs_a_missing_column_is_refused(abcd):
    abcd.load_ratings({"user_id": [1], "item_id": ["A"]})
    abcd.add_pool("mine", {"user_id": [1, 1], "item_id": ["B", "C"], "score": [2, 1]})
    with pytest.raises(divsvc.OptionError, match="rated_at"):
        abcd.rerank("mine", "ssd", recent=2)
    with pytest.raises(divsvc.OptionError, match="year"):
        abcd.rerank("mine", rules=[{"at_most": 1, "per": "year"}])
