"""The block of a title or a text attribute."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from divsvc.features import build
from divsvc.features.vectors import default_vectors

SERIES = [
    ("Toy Story (1995)", "Toy Story 2 (1999)"),
    ("Matrix, The (1999)", "THE MATRIX RELOADED"),
    ("Amélie", "AMELIE"),
    ("流浪地球", "流浪地球2"),
    ("哈利波特与魔法石", "哈利波特与密室"),
    ("ドラえもんの冒険", "ドラえもんの恐竜"),
    ("องค์บาก", "องค์บาก 2"),
    ("범죄도시", "범죄도시2"),
    ("Ночной дозор", "НОЧНОЙ ДОЗОР: финал"),
    ("الفِيل الأزرق", "الفيل الأزرق 2"),
    ("धूम", "धूम 2"),
    ("It", "It (2017)"),
    ("300", "300 (2006)"),
    ("(Untitled)", "[untitled]"),
]


def cosines(titles):
    vectors = default_vectors(pa.table({"title": titles})).vectors / 0.7
    return vectors @ vectors.T


@pytest.mark.parametrize("number", range(len(SERIES)))
def test_a_title_is_nearest_to_its_sequel_in_any_script(number):
    similarities = cosines([title for pair in SERIES for title in pair])[2 * number]
    assert similarities[2 * number] == pytest.approx(1, abs=1e-5)
    assert similarities.argsort()[-2:].tolist() in ([2 * number, 2 * number + 1], [2 * number + 1, 2 * number])
    assert similarities[2 * number + 1] > 0.35


def test_combining_marks_are_part_of_a_word_and_symbols_are_a_title():
    similarities = cosines(["दिल", "दाल", "$", "$", "", None])
    assert abs(similarities[0, 1]) < 0.4
    assert similarities[2, 3] == pytest.approx(1)
    assert not similarities[4:].any()


def test_row_order_changes_nothing():
    titles = [title for pair in SERIES for title in pair]
    forwards = default_vectors(pa.table({"title": titles})).vectors
    assert np.array_equal(forwards, default_vectors(pa.table({"title": titles[::-1]})).vectors[::-1])


@pytest.mark.parametrize("columns", [["title"], ["genres"], ["title", "genres", "year"], ["title", "embedding"], []])
def test_a_table_gets_the_vectors_that_a_load_stores(empty, columns):
    items = pa.table(
        {
            "item_id": [1, 2, 3],
            "title": ["Kettle", "Red kettle", None],
            "genres": [["a", "b"], ["a"], []],
            "year": [2001, None, 1950],
            "embedding": [[1.0, 2.0], None, [0.0, 3.0]],
        }
    ).select(["item_id", *columns])
    empty.load_items(items)
    made = default_vectors(items)
    assert made.blocks == empty.features().blocks
    assert np.array_equal(made.vectors, np.stack(empty.features().to_pandas()["vector"]))


def test_an_attribute_serves_as_text(empty):
    descriptions = ["A steel kettle, 1.7 litres", "Kettle of steel; holds 1.7 litres", "A novel about spies", None]
    empty.load_items(pd.DataFrame({"item_id": range(4), "description": descriptions}))
    features = empty.build_features("text", weights={"description": 1}, components={"description": 256})
    vectors = np.stack(features.to_pandas()["vector"])
    assert features.blocks == {"description": 256}
    assert vectors[0] @ vectors[1] > 0.4 > vectors[0] @ vectors[2]
    assert not vectors[3].any()


def test_a_recipe_from_before_titles_is_built_as_it_was(svc):
    recipe = {
        "preset": "default",
        "components": {"tags": 50, "taste": 32, "embedding": None},
        "weights": {"genres": 1.0, "year": 0.5, "tags": 1.0, "taste": 1.0, "embedding": 0.0},
    }
    with svc.database.read() as session:
        built = build.build(session, recipe)
    assert list(built.record.blocks) == ["genres", "year", "tags", "taste"]
    assert np.array_equal(built.vectors, np.stack(svc.features().to_pandas()["vector"])[:, : built.vectors.shape[1]])
