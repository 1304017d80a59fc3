"""Each format, through the public calls, gives the lists that a plain table gives."""

import pandas as pd
import pytest

from tests.ingest.sources import write

SCORES = pd.DataFrame({"user_id": [1, 1, 2], "item_id": ["a", "2024-01-02", "007"], "score": [0.5, 0.25, 1.0]})


def lists(service, source, columns=None):
    service.add_pool("pool", source, columns=columns)
    return service.rerank("pool", "top", k=2, name="home").to_pandas().drop(columns="run_id")


@pytest.fixture
def shop(empty):
    empty.load_items({"item_id": ["007", "2024-01-02", "a"], "genres": ["x", "y", "z"]})
    return empty


def save(folder, form):
    path = folder / f"scores.{form}"
    if form == "xlsx":
        SCORES.to_excel(path, index=False, startrow=2)
    elif form == "jsonl":
        SCORES.to_json(path, orient="records", lines=True)
    elif form == "inter":
        SCORES.to_csv(path, sep="\t", index=False, header=["user_id:token", "item_id:token", "score:float"])
    elif form == "trec":
        write(path, "1 Q0 a 1 0.5 run\n1 Q0 2024-01-02 2 0.25 run\n2 Q0 007 1 1.0 run\n")
    elif form == "parts":
        for user, rows in SCORES.groupby("user_id"):
            write(path / f"user_id={user}" / "part-0.csv", rows[["item_id", "score"]].to_csv(index=False))
    elif form == "nested":
        users = SCORES.groupby("user_id")
        entries = [rows[["item_id", "score"]].to_dict("records") for _, rows in users]
        pd.DataFrame({"user_id": [1, 2], "recommendations": entries}).to_parquet(path)
    return path


@pytest.mark.parametrize("form", ["xlsx", "jsonl", "inter", "trec", "parts", "nested"])
def test_scores(shop, tmp_path, form):
    expected = lists(shop, SCORES)
    assert len(expected) == 3
    pd.testing.assert_frame_equal(lists(shop, save(tmp_path, form)), expected)


def test_columns_by_position(shop, tmp_path):
    SCORES.to_csv(tmp_path / "scores.txt", sep=" ", index=False, header=False)
    by_position = lists(shop, tmp_path / "scores.txt", {"user_id": 0, "item_id": 1, "score": 2})
    pd.testing.assert_frame_equal(by_position, lists(shop, SCORES))


def test_an_export_as_json_lines_reads_back(shop, tmp_path):
    expected = lists(shop, SCORES)
    shop.export("home", tmp_path / "home.jsonl")
    keys = ["user_id", "item_id", "rank"]
    pd.testing.assert_frame_equal(lists(shop, tmp_path / "home.jsonl")[keys], expected[keys])


def test_titles_with_stray_quotes(empty, tmp_path):
    content = 'id\ttitle\tcategory\nN1\t"We won, says coach\tsport\nN2\tRates rise\tmoney\nN3\tA new 55" screen\ttech\n'
    empty.load_items(write(tmp_path / "news.tsv", content))
    titles = empty.sql("SELECT title FROM items ORDER BY item_id")["title"].tolist()
    assert titles == ['"We won, says coach', "Rates rise", 'A new 55" screen']


def test_a_recbole_catalogue(empty, tmp_path):
    content = "item_id:token\ttitle:token_seq\tgenres:token_seq\n1\tToy Story\tAnimation Comedy\n"
    empty.load_items(write(tmp_path / "ml.item", content))
    stored = empty.sql("SELECT title, genres FROM items").iloc[0]
    assert (stored["title"], list(stored["genres"])) == ("Toy Story", ["Animation", "Comedy"])


def test_periods_and_bands_as_attributes(empty):
    months = pd.PeriodIndex(["2024-01"], freq="M")
    empty.load_items(pd.DataFrame({"item_id": [1], "month": months, "band": pd.cut([5], [0, 10])}))
    assert empty.sql("SELECT value FROM item_attributes ORDER BY name")["value"].tolist() == ["(0, 10]", "2024-01"]
