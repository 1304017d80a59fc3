"""Used databases, as releases 0.1.0 (format 0001) and 0.2.0 (format 0009) wrote them, open whole.

Their data is simulated. The expected values come from a second copy, which plain DuckDB reads and nothing upgrades.
The upgraded copy is read through the documented names alone, whatever its physical layout.
"""

import gzip
import html
import json
import os
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import divsvc
from tests.server.process import wait_until
from tests.support import python, without_roots_powers

DATABASES = ("0001/movies", "0001/shop", "0009/movies", "0009/shop")
BOOKKEEPING = ("main.alembic_version", "main.divsvc_meta")
RECORDED_TIMES = ("created_at", "published_at", "served_until", "measured_at", "pruned_at", "since")
COMPARED = ["version", "rank", "item_id", "score", "pool_rank", "title"]


@dataclass
class Released:
    """A copy of a released database, and a plain client on a second copy that is never upgraded."""

    path: Path
    before: duckdb.DuckDBPyConnection

    def select_expected(self, relation):
        """The rows that a table, view or macro call of the old file must have after the upgrade.

        Its internal ids become the text ids, if there are any, and the times that divsvc recorded are in UTC.
        """
        relation = re.sub(r"published_list\((.*), false\)", r"user_list(\1)", relation)  # it took an internal id
        rows = self.before.sql(f"FROM {relation}")
        if relation.startswith("analyst."):
            return rows
        lookups = {}
        if self.fetch_values("SELECT user_key FROM users"):
            user_lookup = "coalesce((SELECT user_key FROM users WHERE users.user_id = old.{0}), old.{0}::VARCHAR)"
            lookups |= dict.fromkeys(("user_id", "owner_id", "key_id"), user_lookup)
        if any(self.fetch_values("SELECT item_key FROM items")):
            lookups["item_id"] = "(SELECT item_key FROM items WHERE items.item_id = old.item_id)"
        lookups |= dict.fromkeys(RECORDED_TIMES, "timezone('UTC', {0})")
        columns = [f'{lookups.get(name, 'old."{0}"').format(name)} AS "{name}"' for name in rows.columns]
        return self.before.sql(f"SELECT {', '.join(columns)} FROM {relation} AS old")

    def assert_unchanged(self, *relations):
        """Compare each relation by its old columns, and return the total row count."""
        row_count = 0
        with divsvc.connect(self.path) as after:
            for relation in relations:
                expected = self.select_expected(relation)
                columns = ", ".join(f'"{column}"' for column in expected.columns)
                actual = after.sql(f"SELECT {columns} FROM {relation}")
                expected_rows = expected.order("ALL").to_arrow_table().to_pylist()
                assert actual.order("ALL").to_arrow_table().to_pylist() == expected_rows, relation
                row_count += len(expected_rows)
        return row_count

    def fetch_values(self, query):
        return [value for (value,) in self.before.sql(query).fetchall()]

    def fetch_lists(self, relation):
        return self.select_expected(relation).order("name, version, user_id, rank").df()


@pytest.fixture(params=DATABASES)
def released(request, tmp_path):
    directory = os.environ.get("DIVSVC_FORMATS")
    if not directory:
        pytest.skip("set DIVSVC_FORMATS to a directory with databases of the released formats")
    stored = gzip.decompress(Path(directory, f"{request.param}.duckdb.gz").read_bytes())
    for name in ("before.duckdb", "after.duckdb"):
        (tmp_path / name).write_bytes(stored)
    with duckdb.connect(tmp_path / "before.duckdb", read_only=True) as before:
        assert before.sql("FROM alembic_version").fetchall() == [(request.param[:4],)]
        yield Released(tmp_path / "after.duckdb", before)


def use_databases(*names):
    return pytest.mark.parametrize("released", names, indirect=True)


def get_rows(frame):
    return frame[COMPARED].to_numpy().tolist()


def get_id_column(frame, entity):
    """The name of the column that holds the caller's ids of users or items."""
    return f"{entity}_key" if frame[f"{entity}_key"].notna().any() else f"{entity}_id"


def build_macro_calls(released):
    """Calls of the macros that the old file has, by the macro's name."""
    run_ids = released.fetch_values("SELECT run_id FROM runs ORDER BY ALL")
    split_ids = ["NULL", *released.fetch_values("SELECT split_id FROM splits")]
    item_ids = released.fetch_values("SELECT coalesce(item_key, item_id::VARCHAR) FROM items ORDER BY item_id LIMIT 2")
    publications = released.before.sql(
        "SELECT name, published_at FROM publications SEMI JOIN runs USING (run_id)"
    ).fetchall()
    lists = released.before.sql(
        """
        SELECT name, coalesce(user_key, user_id::VARCHAR, '1') FROM current_results WHERE rank = 1
        QUALIFY row_number() OVER (PARTITION BY name, run_id ORDER BY user_id) <= 3
        """
    ).fetchall()
    tables = ("results", "run_lists", "run_exclusions")
    arguments = {
        "genre_shares_from": [f"{split_id}, NULL, NULL" for split_id in split_ids],
        "key_list": [f"'more-like-this', '{item_id}'" for item_id in item_ids],
        "known_ratings": split_ids,
        "merged_into": run_ids,
        "published_list": [f"'{name}', '{user}', false" for name, user in lists],
        "read_id": ["7", "'007'", "1.5"],
        "results_at": [f"'{name}', '{published_at}'" for name, published_at in publications],
        "run_diff": [f"{old}, {new}" for old, new in pairwise(run_ids)],
        "run_genres": run_ids,
        "scores_from": split_ids,
        "similar_items": [f"'{item_id}'" for item_id in item_ids],
        "user_list": [f"'{name}', '{user}'" for name, user in lists],
        "version_rows": [f"'{table}', {run_id}" for table in tables for run_id in run_ids],
    }
    names = released.fetch_values("SELECT function_name FROM duckdb_functions() WHERE NOT internal")
    return {name: [f"{name}({argument})" for argument in arguments[name]] for name in names}


def test_every_table_view_and_macro_returns_the_same_rows(released):
    divsvc.open(released.path)
    relations = released.fetch_values("SELECT table_schema || '.' || table_name FROM information_schema.tables")
    assert len(relations) >= 35
    assert released.assert_unchanged(*(relation for relation in relations if relation not in BOOKKEEPING)) > 1000
    has_keyed_lists = "more-like-this" in released.fetch_values("SELECT name FROM runs")
    has_merges = "main.merged_lists" in relations and released.fetch_values("SELECT run_id FROM merged_lists")
    is_populated = {"key_list": has_keyed_lists, "merged_into": bool(has_merges)}
    for name, calls in build_macro_calls(released).items():
        assert (released.assert_unchanged(*calls) > 0) == is_populated.get(name, True), name


def test_python_serves_every_list_and_version(released):
    svc = divsvc.open(released.path)
    for name, lists in released.fetch_lists("current_results").groupby("name"):
        assert get_rows(svc.show(name)) == get_rows(lists)
        for user, expected in lists.groupby(get_id_column(lists, "user"), dropna=False):
            assert get_rows(svc.recommend(None if pd.isna(user) else user, name)) == get_rows(expected)
    for (name, version), lists in released.fetch_lists("run_results").groupby(["name", "version"]):
        shown = svc.show(f"{name}:{version}")
        assert get_rows(shown[shown["run_id"] == lists["run_id"].iloc[0]]) == get_rows(lists)  # a merge shows more


def test_every_stored_version_can_be_rolled_back_to(released):
    svc = divsvc.open(released.path)
    withheld = set(svc.sql("FROM withheld_items")["item_id"])
    publications = released.before.sql(
        """
        SELECT version, min(published_at) FROM publications SEMI JOIN runs USING (run_id)
        WHERE name = 'home' GROUP BY ALL ORDER BY ALL
        """
    ).fetchall()
    assert len(publications) >= 2
    for version, published_at in publications:
        expected = released.fetch_lists(f"results_at('home', '{published_at}')")
        svc.publish("home", version, replace=True)
        served = svc.show("home")
        assert withheld.isdisjoint(served["item_id"]) and set(served["user_id"]) == set(expected["user_id"])
        refilled_users = expected["user_id"][expected["item_id"].isin(withheld)]
        expected, served = (frame[~frame["user_id"].isin(refilled_users)] for frame in (expected, served))
        assert len(expected) and get_rows(served.assign(version=version)) == get_rows(expected)


@use_databases("0001/movies", "0009/movies")
def test_a_stored_tuning_is_read_reported_and_applied(released, tmp_path):
    svc = divsvc.open(released.path)
    [answer] = map(json.loads, released.fetch_values("SELECT answer FROM tunings"))
    tuning = svc.tuning("trial")
    assert (tuning.fits, tuning.headline) == (answer["fits"], answer["headline"])
    assert tuning.settings.items() >= answer["settings"].items()
    assert list(tuning.changes.get("change", [])) == [change["change"] for change in answer["changes"]]
    assert sorted(tuning.curves["ild"]) == released.fetch_values("SELECT ild FROM tuning_points ORDER BY ALL")
    assert answer["headline"] in html.unescape(svc.report(tmp_path / "report.html", "trial").read_text())
    run = svc.rerank("trial", **tuning.settings, users=[1, 2], publish=False)
    assert (run.method, run.lists) == (answer["settings"]["method"], 2)


@use_databases("0009/movies")
@pytest.mark.parametrize("name", ["capped", "second-row"])
def test_runs_with_exposure_limits_or_shown_items_are_reproduced(released, name):
    svc = divsvc.open(released.path)
    run = svc.run(name)
    costs = released.fetch_values(f"SELECT cost FROM exposure_costs WHERE run_id = {run.id}")
    assert [run.exposure_cost] == (costs or [None])
    if costs:
        limits = released.select_expected("exposure_limits").df().set_index("item_id")
        assert run.exposure().set_index("item_id")["shown"].to_dict() == limits["shown"].to_dict()
    expected = released.fetch_lists("current_results").query("name == @name")
    repeated = svc.rerank(**run.arguments(), name=name, publish=False)
    assert repeated.to_pandas()["item_id"].tolist() == expected["item_id"].tolist()


@use_databases("0009/shop")
def test_the_lists_of_a_pruned_publication_are_empty(released):
    [published_at] = released.fetch_values("SELECT published_at FROM publications WHERE run_id = 1")
    assert divsvc.open(released.path).sql(f"FROM results_at('home', '{published_at}')").empty


@use_databases("0009/shop")
def test_keyed_lists_are_served_and_an_unpublished_name_is_not(released):
    svc = divsvc.open(released.path)
    lists = released.select_expected("current_keyed_results").order("list_key, rank").df()
    assert lists["list_key"].nunique() == 122
    for key, expected in lists.groupby("list_key"):
        assert get_rows(svc.recommend(key, "more-like-this")) == get_rows(expected)
    with pytest.raises(divsvc.NotFoundError):
        svc.recommend("u0", "retired-list")


def test_a_run_is_explained_exported_reproduced_and_pruned(released, tmp_path):
    svc = divsvc.open(released.path)
    served = released.fetch_lists("current_results").query("name == 'home'")
    newest_rows = served[served["run_id"] == served["run_id"].max()]
    first_list = newest_rows[newest_rows["user_id"] == newest_rows["user_id"].iloc[0]]
    user = first_list[get_id_column(served, "user")].iloc[0]
    assert svc.explain("home", user).to_pandas()["title"].tolist() == first_list["title"].tolist()
    assert get_rows(pd.read_parquet(svc.export("home", tmp_path / "home.parquet"))) == get_rows(served)

    repeated = svc.rerank(**svc.run("home").arguments(), name="home", publish=False)
    assert [repeated.version] == released.fetch_values("SELECT max(version) + 1 FROM runs WHERE name = 'home'")
    assert repeated.to_pandas()["item_id"].tolist() == newest_rows["item_id"].tolist()

    assert svc.prune(0).removed["runs"]
    assert released.assert_unchanged("current_results", "run_metrics")


def test_new_items_events_merges_and_erasures_are_written(released):
    svc = divsvc.open(released.path)
    served = released.fetch_lists("current_results").query("name == 'home'")
    user_column, item_column = get_id_column(served, "user"), get_id_column(served, "item")
    user, forgotten_user = served[user_column].unique().tolist()[:2]
    item, sold_out_item = served[item_column].unique().tolist()[-2:]
    new_user = "newcomer" if user_column == "user_key" else 10**6

    svc.upsert_items({"item_id": [item], "title": ["Renamed"]})
    [rating] = released.fetch_values("SELECT max(rating) FROM ratings")
    events = {"user_id": [new_user], "item_id": [item]} | ({} if rating is None else {"rating": [rating]})
    svc.append_ratings(events, aggregate="last")
    counts = svc.sql("SELECT count(*) AS ratings, count(DISTINCT user_id) AS users FROM ratings").iloc[0].tolist()
    assert [tuple(counts)] == released.before.sql(
        "SELECT count(*) + 1, count(DISTINCT user_id) + 1 FROM ratings"
    ).fetchall()

    svc.add_pool("fresh", {"user_id": [user, new_user], "item_id": [item, item], "score": [1, 1]})
    svc.rerank("fresh", "top", name="home", rules=[], merge=True)
    svc.forget_users([forgotten_user])
    expected = served.groupby(user_column)[item_column].agg(list).to_dict() | {user: [item], new_user: [item]}
    del expected[forgotten_user]
    assert svc.show("home").groupby(user_column)[item_column].agg(list).to_dict() == expected
    assert svc.recommend(new_user, "home")["title"].tolist() == ["Renamed"]

    svc.set_available([sold_out_item], False)
    lists = svc.show("home")
    assert sold_out_item not in set(lists[item_column]) and set(lists[user_column]) == set(expected)


def test_a_read_only_one_is_served_as_it_is_and_followed_when_its_owner_writes(released):
    name, user = released.before.sql(
        "SELECT name, coalesce(user_key, user_id::VARCHAR) FROM current_results WHERE name = 'home' ORDER BY ALL"
    ).fetchall()[0]
    stored = released.path.read_bytes()
    released.path.chmod(0o444)
    code = "import sys, divsvc\nsvc = divsvc.open(sys.argv[1])\nfor _ in sys.stdin:\n"
    code += "    print(svc.recommend(sys.argv[3], sys.argv[2])['version'][0], flush=True)"
    with python(code, released.path, name, user, preexec_fn=without_roots_powers) as server:

        def get_served_version():
            print(file=server.stdin, flush=True)
            return int(server.stdout.readline())

        [version] = released.fetch_values("SELECT version FROM published_runs WHERE name = 'home'")
        assert get_served_version() == version and released.path.read_bytes() == stored
        released.path.chmod(0o644)
        owner = divsvc.open(released.path)
        run = owner.run(name)
        newer = owner.rerank(**run.arguments(), name=name, merge=run.new_lists < run.lists)
        wait_until(lambda: get_served_version() == newer.version)
