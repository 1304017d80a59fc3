"""Text ids made of digits mean the same user or item at every entry point, also when read back from SQL."""

from decimal import Decimal

import pandas as pd
import pytest

from divsvc.values.ids import read_integer, read_text
from tests.support import cli

IDS = [*map(str, range(1, 13)), "POST"]
JOINED = "ratings JOIN items USING (item_id) JOIN users USING (user_id)"
RATED = [["2", "3"], ["3", "4"], ["4", "2"]]


@pytest.fixture
def shop(empty):
    empty.load_items({"item_id": IDS, "genres": ["a|b"] * 12 + ["c"]})
    empty.add_pool("all", pd.DataFrame([(u, i, 1) for u in IDS for i in IDS], columns=["user", "item", "score"]))
    empty.load_ratings(pd.DataFrame(RATED, columns=["user", "item"]).assign(rating=5))
    return empty


def pairs(frame):
    return frame[["user_id", "item_id"]].to_numpy().tolist()


def sources(svc, query, folder):
    frame = svc.sql(query)
    frame.to_csv(folder / "saved.csv", index=False)
    frame.to_parquet(folder / "saved.parquet")
    frame.to_json(folder / "saved.jsonl", orient="records", lines=True, date_format="iso")
    return [frame, *(folder / f"saved.{ending}" for ending in ("csv", "parquet", "jsonl"))]


def test_whole_rows_of_ratings_give_the_same_users_and_items(shop, tmp_path):
    assert pairs(shop.sql("FROM ratings")) == RATED
    for source in ["FROM ratings", *sources(shop, "FROM ratings", tmp_path)]:
        assert pairs(shop.add_pool("p", source).to_pandas()) == RATED
    everything = "FROM pool_candidates WHERE name = 'all'"
    for source in sources(shop, "FROM ratings", tmp_path):
        left = pairs(shop.add_pool("p", everything, exclude=source).to_pandas())
        assert sorted(left + RATED) == sorted(pairs(shop.sql(everything)))


@pytest.mark.parametrize("ids", ["user_id, item_id", "user_key, item_id", "user_id, item_key"])
def test_selected_ids_give_the_same_users_and_items(shop, tmp_path, ids):
    query = f"SELECT {ids}, rating FROM {JOINED}"
    for source in [query, *sources(shop, query, tmp_path)]:
        assert pairs(shop.add_pool("p", source).to_pandas()) == RATED
    for source in sources(shop, f"SELECT {ids} FROM {JOINED}", tmp_path):
        selected = shop.diversify(IDS, range(len(IDS)), len(IDS), "top", user="2", rules=[{"exclude": source}])
        assert set(IDS) - set(selected.item_ids) == {"3"}


def test_an_exclude_rule_reads_the_keys_of_whole_rows(shop, tmp_path):
    for source in sources(shop, "FROM ratings", tmp_path):
        left = pairs(shop.rerank("all", "top", k=len(IDS), rules=[{"exclude": source}], replace=True).to_pandas())
        assert sorted(left + RATED) == sorted([user, item] for user in IDS for item in IDS)


def test_selected_ids_are_read_in_a_table_of_items(shop, tmp_path):
    for source in sources(shop, "SELECT item_id, 'top' AS shelf, 1 AS score FROM ratings", tmp_path):
        assert sorted(shop.add_pool("p", source, keyed_by="shelf").to_pandas()["item_id"]) == ["2", "3", "4"]
        shop.upsert_items(source)
        assert sorted(shop.sql("FROM item_attributes WHERE name = 'shelf'")["item_id"]) == ["2", "3", "4"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_commands_file_of_selected_ids_names_those_users(shop, tmp_path, ending):
    sources(shop, "SELECT user_id FROM ratings WHERE user_id = '2'", tmp_path)
    cli("forget-users", tmp_path / f"saved.{ending}", "--db", shop.database.path)
    assert sorted(pairs(shop.sql("FROM ratings"))) == RATED[1:]
    assert sorted(shop.sql("FROM users")["user_id"]) == sorted(set(IDS) - {"2"})


def test_an_arm_of_users_with_digits_for_ids_can_be_tuned(shop, tmp_path):
    shop.add_pool("p", "FROM pool_candidates WHERE name = 'all' AND user_key IN ('2', '3')")
    options = ["--pool", "p", "--db", shop.database.path]
    (tmp_path / "arm.csv").write_text(cli("arms", "a=1", "--format", "csv", *options).stdout)
    cli("tune", "--users", tmp_path / "arm.csv", "--methods", "mmr", "--diversities", "0.5", "-k", "2", *options)
    assert set(shop.tuning("p").curves["lists"]) == {2}


def test_a_teams_own_file_is_read(shop, tmp_path):
    path = tmp_path / "own.csv"
    for text, expected in [("item_id,score\n2,2\nPOST,1", ["2", "POST"]), ("item_id,score\n2,2\n3,1", ["2", "3"])]:
        path.write_text(text)
        assert shop.add_pool("p", path).to_pandas()["item_key"].tolist() == expected


def test_views_show_the_keys(shop):
    assert sorted(shop.sql("FROM item_scores")["item_key"]) == ["2", "3", "4"]
    assert shop.sql("FROM item_genres WHERE genre = 'c'")["item_key"].tolist() == ["POST"]
    assert set(shop.sql("FROM user_genres")["user_key"]) == {"2", "3", "4"}
    joined = shop.add_pool("p", "FROM item_scores JOIN items USING (item_id)")
    assert joined.to_pandas()["item_key"].tolist() == ["2", "3", "4"]


def test_sql_reads_an_id_as_python_does(empty):
    texts = ["1", "1.0", "1,00", " 1 ", "1.5", "007", "1.000", "1e3", "+1", "-3", "", "x", "9" * 19, str(2**63 - 1)]
    for value in [*texts, 1, -3, 1.0, 1.5, 1e15, 2.0**53 + 2, float("nan"), Decimal("1.000"), b"12", None]:
        with empty.database.read() as session:
            found = session.rows("SELECT as_integer, as_text FROM read_id(?)", [value])
        assert found == [(read_integer(value), read_text(value))], value


@pytest.mark.parametrize("macro", ["user_list('home', {})", "similar_items({})"])
def test_macros_take_only_whole_numbers(svc, macro):
    svc.rerank("personal", name="home")
    expected = svc.sql(f"FROM {macro.format(1)}")
    assert len(expected) == 10
    for same in ("1.0", "'1.0'", "'1'", "1::DOUBLE"):
        assert svc.sql(f"FROM {macro.format(same)}").equals(expected)
    for none in ("1.5", "'1.5'", "'007'", "NULL", "true"):
        assert svc.sql(f"FROM {macro.format(none)}").empty


def test_a_number_means_the_text_id_with_its_digits(shop):
    shop.rerank(shop.add_pool("p", "FROM ratings"), name="home")
    assert shop.sql("FROM user_list('home', '2')")["item_key"].tolist() == ["3"]
    assert "2" not in shop.sql("FROM similar_items('2', 20)")["item_key"].tolist()
    assert shop.sql("FROM similar_items(1.0)").equals(shop.sql("FROM similar_items('1')"))
    assert shop.sql("FROM similar_items(2)").equals(shop.sql("FROM similar_items('2')"))
    assert shop.sql("FROM user_list('home', 2)")["item_id"].tolist() == ["3"]
    assert shop.recommend(2, "home")["item_id"].tolist() == shop.show("home", user=2)["item_id"].tolist() == ["3"]


def test_a_saved_list_is_read_as_shown(abcd, tmp_path):
    saved = tmp_path / "shown.csv"
    abcd.rerank("abcd", "top", k=2, name="home").to_pandas()[["item_id", "rank"]].to_csv(saved, index=False)
    assert abcd.rerank("abcd", "top", shown=saved).to_pandas()["item_id"].tolist() == ["C", "D"]
    assert list(abcd.diversify(list("ABCD"), [4, 3, 2, 1], method="top", shown=saved).item_ids) == ["C", "D"]
