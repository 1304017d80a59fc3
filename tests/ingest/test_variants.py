"""A shop's export with a row for each variant of an item."""

import pandas as pd
import pytest

import divsvc

HEADER = "sku,title,brand,colour,price,category,year\n"
ROWS = ["mug,Mug,Acme,Blue,9,Kitchen,2020", "mug,,,Red,9,,", "cap,Cap,Lumo,Red,4,Hats,", "mug,,Acme,Red,9.0,,2020"]


def write_export(tmp_path, rows):
    path = tmp_path / "export.csv"
    path.write_text(HEADER + "\n".join(rows))
    return path


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1]])
@pytest.mark.parametrize("call", ["load_items", "upsert_items"])
def test_variant_rows_are_one_item(empty, tmp_path, call, rows):
    path = write_export(tmp_path, rows)
    result = getattr(empty, call)(path if call == "load_items" else pd.read_csv(path))
    assert (result.items, result.merged) == (2, 2)
    title, genres, year = empty.sql("SELECT title, genres, year FROM items WHERE item_key = 'mug'").iloc[0]
    assert (title, list(genres), year) == ("Mug", ["Kitchen"], 2020)
    values = empty.sql("SELECT value FROM item_attributes JOIN items USING (item_id) WHERE item_key = 'mug'")
    assert sorted(values["value"]) == ["9", "Acme", "Blue", "Red"]


def test_rules_see_every_variant(tmp_path):
    scores = {"sku": ["mug", "cap"], "score": [2, 1]}
    path = write_export(tmp_path, ROWS)

    def select_items(rule):
        return divsvc.diversify_frame(scores, path, method="top", rules=[rule])["item_id"].tolist()

    assert select_items({"exclude_where": "price > 5"}) == ["cap"]
    assert select_items({"exclude_where": "'Blue' IN colour"}) == ["cap"]


def test_an_embedding_is_the_items(empty):
    items = {"sku": ["b", "b", "a"], "title": [None, "B", "A"]}
    query = "SELECT vector FROM item_embeddings JOIN items USING (item_id) ORDER BY title"
    empty.load_items(items | {"embedding": [None, [0, 1], [1, 0]]})
    assert [list(vector) for vector in empty.sql(query)["vector"]] == [[1, 0], [0, 1]]
    empty.upsert_items(items, embeddings=[[0, 2], [2, 0]])
    assert [list(vector) for vector in empty.sql(query)["vector"]] == [[2, 0], [0, 2]]
    with pytest.raises(divsvc.DataError, match="differ in 'embedding'"):
        empty.upsert_items(items | {"embedding": [[1, 1], [0, 1], [1, 0]]})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("mug,Jug,Acme,Blue,9,,", "leave the title empty"),
        ("mug,Mug,Acme,Blue,12,,", "leave the title empty"),
        ("mug,,,Green,9,,2021", "differ in 'year'"),
        ("mug,,,Green,9,Garden,", "differ in 'category'"),
    ],
)
def test_conflicting_rows_are_duplicates(empty, tmp_path, row, message):
    with pytest.raises(divsvc.DataError, match=rf"1 duplicate: item 'mug' \(line 2 and line 6\).*{message}"):
        empty.load_items(write_export(tmp_path, [*ROWS, row]))
    assert empty.sql("FROM items").empty


def test_variants_do_not_turn_a_stored_number_into_a_list(empty, tmp_path):
    empty.load_items(write_export(tmp_path, ROWS))
    path = write_export(tmp_path, [*ROWS, "mug,,,Gold,90,,"])
    with pytest.raises(divsvc.DataError, match=r"differ in 'price'.*update=True"):
        empty.upsert_items(path)
    with pytest.raises(divsvc.DataError, match="1 duplicate"):
        empty.upsert_items({"sku": ["mug", "mug"], "colour": ["Red", "Blue"]})
    empty.load_items(path, update=True)
    assert sorted(empty.sql("SELECT value FROM item_attributes WHERE name = 'price'")["value"]) == ["4", "9", "90"]
