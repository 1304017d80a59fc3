"""What loads merge, keep, refuse and report."""

import os

import numpy as np
import pandas as pd
import pytest

import divsvc
from tests.ingest.test_movielens import LAYOUTS, as_csv

FULL = {
    "sku": ["a", "b", "c"],
    "title": ["A", "B", "C"],
    "year": [2001, 2002, 2003],
    "genres": ["x", "y", "x|y"],
    "brand": ["p", "q", "r"],
    "price": [1, 2, 3],
    "embedding": [[1, 0], [0, 1], [1, 1]],
}


def rows(service, query):
    frame = service.sql(query).astype(object)
    return [[list(cell) if isinstance(cell, np.ndarray) else cell for cell in row] for row in frame.values.tolist()]


def test_an_update_keeps_what_it_lacks(empty):
    empty.load_items(FULL)
    update = {"sku": ["b", "a", "d"], "price": [5, 6, 7]}
    loaded = empty.load_items(update, update=True)
    assert loaded.retired == 1
    assert "title, year, genres, 'brand', the embeddings of 2 items" in repr(loaded)
    assert "No embedding for 1 item" in repr(loaded)
    assert rows(empty, "SELECT title, year, genres FROM items WHERE item_key = 'b'") == [["B", 2002, ["y"]]]
    assert rows(empty, "SELECT value FROM item_attributes WHERE item_id = 'a' ORDER BY name") == [["p"], ["6"]]
    vectors = empty.features().to_pandas().set_index("item_key")["vector"]
    assert [list(vectors[key]) for key in "abd"] == [[1, 0], [0, 1], [0, 0]]
    assert not empty.load_items(update).changed


def test_a_cut_short_catalogue_says_so_and_can_be_undone(empty):
    empty.load_items(FULL)
    cut_short = empty.load_items(pd.DataFrame(FULL)[:1], update=True)
    assert "retired most of the catalogue: 2 of 3" in repr(cut_short)
    empty.load_items({"sku": FULL["sku"]}, update=True)
    assert not empty.load_items(FULL).changed


def test_embeddings_of_another_size_replace_all(empty):
    empty.load_items(FULL)
    loaded = empty.load_items({**FULL, "embedding": [[1, 2, 3], None, [3, 2, 1]]}, update=True)
    assert "1 other item, which have 2, were removed" in repr(loaded)
    assert rows(empty, "SELECT vector FROM item_embeddings ORDER BY item_id") == [[[1, 2, 3]], [[3, 2, 1]]]


def test_separators_and_odd_attributes(empty):
    items = {
        "id": [1, 2],
        "genres": ["Action, Drama", "Drama"],
        "path": ["a>b", r"\N"],
        "maker": [{"id": 4, "name": "Acme"}, None],
        "size": [None, {"width": 2}],
        "month": pd.period_range("2024-01", periods=2, freq="M"),
    }
    loaded = empty.load_items(pd.DataFrame(items), separator={"path": ">"})
    assert "'genres' was split on ','" in repr(loaded)
    assert loaded.attributes == ("path", "maker", "size", "month")
    assert rows(empty, "SELECT genres FROM items ORDER BY item_id") == [[["Action", "Drama"]], [["Drama"]]]
    values = empty.sql("SELECT value FROM item_attributes ORDER BY name, value")["value"].tolist()
    assert values == ["Acme", "2024-01", "2024-02", "a", "b", '{"width": 2}']
    empty.load_items(pd.DataFrame(items), separator="", update=True)
    assert rows(empty, "SELECT genres FROM items WHERE item_id = 1") == [[["Action, Drama"]]]
    with pytest.raises(divsvc.OptionError, match="did you mean 'path'"):
        empty.load_items(pd.DataFrame(items), separator={"paths": ">"})


def test_recbole(empty, tmp_path):
    (tmp_path / "ml.item").write_text(
        "item_id:token\tmovie_title:token_seq\trelease_year:token\tclass:token_seq\n"
        "1\tToy Story\t1995\tAnimation Comedy\n2\tOther\tunkonwn\tunknown\n"
    )
    (tmp_path / "ml.inter").write_text("user_id:token\titem_id:token\trating:float\ttimestamp:float\n9\t2\t4\t8.8e8\n")
    empty.load_items(tmp_path / "ml.item")
    empty.load_ratings(tmp_path / "ml.inter")
    assert rows(empty, "SELECT title, coalesce(year, 0), genres FROM items ORDER BY item_id") == [
        ["Toy Story", 1995, ["Animation", "Comedy"]],
        ["Other", 0, []],
    ]
    assert rows(empty, "SELECT user_id, item_id, rating, epoch(rated_at) FROM ratings") == [[9, 2, 4, 8.8e8]]


def test_identical_ratings_are_merged_and_others_refused(empty):
    empty.load_items({"id": [1, 2]})
    with pytest.raises(divsvc.DataError, match=r"1 duplicate: item 2 for user 1 \(row 3 and row 4\)"):
        empty.load_ratings({"user": [1, 1, 1, 1], "item": [1, 1, 2, 2], "rating": [4, 4, 3, 2]})
    with pytest.raises(divsvc.DataError, match=r"1 missing rating.*row 2.*'rating': None"):
        empty.load_ratings({"user": [1, 1], "item": [1, 2], "rating": ["4", r"\N"]})
    loaded = empty.load_ratings({"user": [1, 1, 1], "item": [1, 2, 1], "rating": [4, 3, 4], "device": list("abc")})
    assert (loaded.ratings, loaded.merged, loaded.unused) == (2, 1, ("device",))
    assert not empty.load_ratings(empty.sql("FROM ratings")).changed


def test_numbers_are_read_as_the_text_ids_with_their_digits(empty):
    empty.load_items({"sku": [*map(str, range(1, 13)), "POST"]})
    empty.load_ratings({"user": ["2", "ann"], "item": ["2", "3"]})
    empty.load_ratings({"user": [1, 2, 77], "item": [2, 5, 1]}, update=True)
    assert sorted(rows(empty, "SELECT user_id, item_id FROM ratings")) == [["1", "2"], ["2", "5"], ["77", "1"]]


@pytest.mark.parametrize("line", ["007,1", "7,01"])
def test_a_leading_zero_is_no_integer_id(empty, tmp_path, line):
    empty.load_items({"id": [1, 2]})
    empty.load_ratings({"user": [7], "item": [2]})
    (tmp_path / "r.csv").write_text(f"user,item\n7,2\n{line}\n")
    with pytest.raises(divsvc.DataError, match=r"line 3.*leading zero"):
        empty.load_ratings(tmp_path / "r.csv", update=True)


def test_movielens_merges_identical_ratings(empty, tmp_path):
    as_csv(tmp_path / "ml")
    with (tmp_path / "ml" / "ratings.csv").open("a") as file:
        file.write("1,1,5,964982703\n")
    loaded = empty.load(tmp_path / "ml")
    assert (loaded.ratings, loaded.merged) == (3, 1)
    again = empty.load(tmp_path / "ml")
    assert (again.changed, again.merged) == ([], 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_movies_load_without_ratings_and_wipe_none(empty, tmp_path, layout):
    LAYOUTS[layout](tmp_path / "whole")
    LAYOUTS[layout](tmp_path / "movies")
    for file in (tmp_path / "movies").iterdir():
        if not file.name.startswith(("movie", "u.item")):
            file.unlink()
    loaded = empty.load(tmp_path / "movies")
    assert (loaded.items, loaded.ratings) == (4, 0)
    empty.load(tmp_path / "whole", update=True)
    loaded = empty.load(next((tmp_path / "movies").iterdir()), update=True)
    assert loaded.ratings == 3
    assert "Kept as stored" in repr(loaded)


def test_load_items_reads_movies_as_load_does(empty, tmp_path):
    as_csv(tmp_path / "ml")
    empty.load_items(tmp_path / "ml" / "movies.csv")
    assert rows(empty, "SELECT year, genres FROM items WHERE item_id = 1") == [[1995, ["Animation", "Children"]]]
    assert not empty.load(tmp_path / "ml" / "movies.csv").changed


@pytest.mark.skipif("DIVSVC_ML32M_MOVIES" not in os.environ, reason="needs DIVSVC_ML32M_MOVIES")
def test_real_genres_come_back_from_commas(empty):
    folder = os.environ["DIVSVC_ML32M_MOVIES"]
    empty.load(folder)
    assert not empty.load_items(f"{folder}/movies.csv").changed
    movies = pd.read_csv(f"{folder}/movies.csv")
    movies["title"] = movies["title"].str.strip()
    assert not empty.load_items(movies.assign(genres=movies["genres"].str.replace("|", ", "))).changed
    assert empty.sql("SELECT count(DISTINCT genre) AS n FROM (SELECT unnest(genres) AS genre FROM items)")["n"][0] == 19
