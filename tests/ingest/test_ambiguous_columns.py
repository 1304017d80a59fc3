"""A rule that depends on an ambiguous reading of a column raises at every entry point, and its remedy works."""

import os
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import divsvc
from divsvc.frames.items import TableLookup
from divsvc.ingest.item_table import ItemOptions, ItemTable
from divsvc.reranking.requests import read_request
from divsvc.reranking.reranker import Reranker
from divsvc.values.id_index import AnyInteger
from divsvc.values.label_overlaps import LabelOverlaps
from divsvc.values.labels import read_labels

DIRECTORS = ["Ana Roe, Bo Lind", "Ana Roe", "Cy Dunn, Flo Hart", "Di Fox, Gus Ide", "Ed Gray"]
PRICES = ["9.50 USD", "1200.00 USD", "80 USD"]
DATES = ["25-Sep-21", "3-Jan-19", "14-Feb-22"]
CAP = {"at_most": 1, "per": "x"}


def rerank_arrays(cells, rule, k, **arguments):
    scores = np.arange(len(cells), 0, -1)
    return divsvc.diversify(scores, None, k, "top", attributes={"x": cells}, rules=[rule], **arguments).indices.tolist()


def rerank_frames(cells, rule, k, **arguments):
    ids = np.arange(len(cells))
    scores = {"item_id": ids, "score": -ids}
    lists = divsvc.diversify_frame(scores, {"item_id": ids, "x": cells}, k, "top", rules=[rule], **arguments)
    return lists["item_id"].tolist()


@pytest.fixture(params=[rerank_arrays, rerank_frames])
def rerank(request):
    return request.param


def exclude(condition, **parameters):
    return {"exclude_where": condition, "parameters": parameters}


@pytest.mark.parametrize(
    ("cells", "rule", "value_type", "expected"),
    [
        (DATES, exclude("x < '2020-01-01'"), "date", [0, 2]),
        (DATES, exclude("x < $day", day=date(2020, 1, 1)), "date", [0, 2]),
        (DATES, exclude("x = '2019-01-03'"), "date", [0, 2]),
        (DATES, exclude("year(x) = 2019"), "date", [0, 2]),
        ([20210925, 20190103, 20220214], exclude("x < DATE '2020-01-01'"), "date", [0, 2]),
        (["2021-01-01 01:00 GMT+2", "2021-01-01 01:00 GMT-2"], exclude("x < '2021-01-01'"), "date", [1]),
        (PRICES, exclude("x > 100"), "number", [0, 2]),
        (PRICES, exclude("x > '100'"), "number", [0, 2]),
        (PRICES, exclude("'100' < coalesce(X, '0')"), "number", [0, 2]),
        (PRICES, exclude("x BETWEEN $low AND $high", low="100", high="2000"), "number", [0, 2]),
        (PRICES, exclude("greatest(x, '100') = x"), "number", [0, 2]),
        (PRICES, exclude("x IN ('1200')"), "number", [0, 2]),
        (PRICES, {"at_most": 0, "attribute": "x", "value": 9.5}, "number", [1, 2]),
        (PRICES, {"boost": "x / 100"}, "number", [1, 0]),
        (["$9.50", "$1,200.00", "n/a"], exclude("x > '100'"), "number", [0, 2]),
        (["9,50 €", "1.200,00 €", "0"], exclude("x > '100'"), "number", [0, 2]),
        (["5%", "15%", "0"], exclude("x > '10'"), "number", [0, 2]),
        (["9 kg|10 kg", "120 kg", "80 kg"], exclude("len(list_filter(x, lambda w: w > '100')) > 0"), "number", [0, 2]),
        (["007", "120", "80"], exclude("x > '100'"), "number", [0, 2]),
    ],
)
def test_text_is_not_compared_as_a_number_or_date_until_its_type_is_given(rerank, cells, rule, value_type, expected):
    with pytest.raises(divsvc.OptionError, match=rf"types=\{{'x': '{value_type}'\}}") as raised:
        rerank(cells, rule, len(expected))
    assert "VARCHAR" not in str(raised.value)
    assert rerank(cells, rule, len(expected), types={"x": value_type}) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["9.50 USD", "1200.00 EUR"], "convert all to one unit"),
        (["15%", "0.2"], "'0.2' is not in '%'"),
        (["1.2k", "3k"], "multiplier"),
        (["1.200 €", "950 €"], "ambiguous"),
        (["12", "130", "call us"], "'call us' is not a number"),
    ],
)
def test_values_that_types_cannot_read_are_named(rerank, cells, message):
    with pytest.raises(divsvc.OptionError, match=message):
        rerank(cells, exclude("x > '100'"), 1)
    with pytest.raises(divsvc.DataError, match=message):
        rerank(cells, exclude("x > 100"), 1, types={"x": "number"})


@pytest.mark.parametrize(
    ("cells", "condition", "arguments"),
    [
        (["Acme", "Zeta", "3M"], "x > 'M'", {}),
        (["01067", "20095", "10115"], "x > '20000'", {}),
        (["2023-12", "2024-02", "2024-01"], "x >= '2024-02'", {}),
        (["2023-Q4", "2024-Q2", "2024-Q1"], "x >= '2024-Q2'", {}),
        (["1.10", "1.9", "1.1"], "x > '1.2'", {"types": {"x": "text"}}),
        (PRICES, "x = '1200.00 USD'", {}),
        (PRICES, "split_part(x, ' ', 1)::DOUBLE > 100", {}),
        (["Cy Dunn", "Ana Roe, Bo Lind", "Di Fox"], "x LIKE '%Ana Roe%' OR x = 'Ed Gray'", {}),
    ],
)
def test_an_unambiguous_comparison_of_text_needs_no_argument(rerank, cells, condition, arguments):
    assert rerank(cells, exclude(condition), 2, **arguments) == [0, 2]


@pytest.mark.parametrize("separator", [",", ";", " / ", "/", " & ", " and "])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [(CAP, [0, 2]), ({"at_most": 0, "attribute": "x", "value": "Bo Lind"}, [1, 2])],
)
def test_a_cap_on_what_may_be_a_list_needs_a_separator(rerank, separator, rule, expected):
    cells = [cell.replace(", ", separator) for cell in DIRECTORS]
    with pytest.raises(divsvc.OptionError, match=rf"separator=\{{'x': '{separator}'\}}"):
        rerank(cells, rule, 2)
    assert rerank(cells, rule, 2, separator={"x": separator}) == expected
    assert rerank(cells, rule, 2, separator={"x": ""}) == [0, 1]


@pytest.mark.parametrize("condition", ["x = 'Ana Roe'", "lower(x) IN ('bo lind')", "x != 'Ana Roe'", "x = ANY($names)"])
def test_equality_with_a_part_of_a_label_needs_a_separator(rerank, condition):
    with pytest.raises(divsvc.OptionError, match="separator="):
        rerank(DIRECTORS, exclude(condition, **({"names": ["Bo Lind"]} if "$" in condition else {})), 2)


@pytest.mark.parametrize(
    ("labels", "is_ambiguous"),
    [
        (["Ana Roe, Bo Lind", "Ana Roe, Cy Dunn", "Di Fox"], True),
        (["red, blue", "red, green", "black"], True),
        (["Drake & Future", "Drake"], True),
        (["Ana", "Ana, Bo", *(f"A{number}, B{number}" for number in range(20))], True),
        (["Smith, John", "Smith, Jane", "Doe, John", "Homer"], False),
        (["Acme, Inc.", "Zeta, Inc.", "Acme"], False),
        (["Austin, TX, USA", "Dallas, TX, USA", "Paris"], False),
        (["Health & Beauty", "Health & Fitness", "Home, Garden & Tools", "AC/DC"], False),
        (["1,250", "250", "01/02/2024", "02/01/2024"], False),
    ],
)
def test_only_a_recurring_part_makes_a_label_ambiguous(labels, is_ambiguous):
    assert (LabelOverlaps(labels, is_list=False).find_overlap() is not None) == is_ambiguous


def test_a_stored_catalogue_remembers_what_was_given(empty):
    items = {"item_id": range(5), "x": DIRECTORS, "price": [*PRICES, "1 USD", "2 USD"], "title": list("abcde")}
    items = pd.DataFrame(items)
    empty.load_items(items)
    empty.add_pool("pool", {"user_id": [7] * 5, "item_id": list(range(5)), "score": [5, 4, 3, 2, 1]})

    def rerank_live(rule):
        return list(empty.diversify(range(5), [5, 4, 3, 2, 1], k=2, method="top", rules=[rule]).item_ids)

    for options in ({"rules": [CAP]}, {"exposure": [CAP]}, {"method": "coverage", "attribute": "x"}):
        with pytest.raises(divsvc.OptionError, match=r"separator=.*load_items with update=True"):
            empty.rerank("pool", k=2, **options)
    with pytest.raises(divsvc.DataError, match="types="):
        empty.rerank("pool", "top", k=2, exposure=[{"at_most": "price", "per": "item"}])
    with pytest.raises(divsvc.OptionError, match="separator="):
        rerank_live(CAP)

    assert empty.load_items(items, separator={"x": ""}, update=True).changed
    assert rerank_live(CAP) == [0, 1]
    empty.load_items(items[:4], separator={"x": ","}, types={"price": "number"}, update=True)
    assert rerank_live(CAP) == [0, 2]
    empty.upsert_items({"item_id": [0], "price": ["150 USD"]})
    assert rerank_live(exclude("price > 100")) == [2, 3]
    with pytest.raises(divsvc.DataError, match="not in 'USD'"):
        empty.upsert_items({"item_id": [0], "price": ["150 EUR"]})


def test_a_shipped_lookup_keeps_its_checks():
    """Spark's executors get a pickled snapshot, with no access to the table."""
    items = {"item_id": [0, 1, 2], "x": ["Acme", "ACME", "Zeta"]}
    request = read_request("top", 2, None, {"rules": [CAP, {"at_most": 1, "attribute": "x", "value": "Zeta"}]})
    lookup = TableLookup(items, ItemOptions(), False, lambda _: None)
    Reranker([request], lookup, AnyInteger())
    restored = pickle.loads(pickle.dumps(lookup.snapshot())).restore()
    Reranker([request], restored, AnyInteger())
    codes = restored.get_groups("x", is_cap=True).codes
    assert codes[0] == codes[1] != codes[2]


def test_an_upsert_can_make_a_column_ambiguous(abcd):
    abcd.upsert_items({"item_id": ["D"], "brand": ["acme & zeta"]})
    with pytest.raises(divsvc.OptionError, match="'acme & zeta'"):
        abcd.rerank("abcd", k=2, rules=[{"at_most": 1, "per": "brand"}])


def test_genres_that_may_be_lists_need_a_separator():
    arguments = {"k": 2, "method": "top", "rules": [{"at_most": 1, "genre": "Action"}]}
    genres = ["Action/Drama", "Action", "War"]
    with pytest.raises(divsvc.OptionError, match=r"separator=\{'genres': '/'\}"):
        divsvc.diversify([3, 2, 1], genres=genres, **arguments)
    assert divsvc.diversify([3, 2, 1], genres=genres, separator="/", **arguments).indices.tolist() == [0, 2]
    assert divsvc.diversify([3, 2, 1], genres=[[cell] for cell in genres], **arguments).indices.tolist() == [0, 1]


@pytest.mark.parametrize("spellings", [["Acme", "ACME"], ["J. K. Roe", "J.K. Roe"], ["L\u00e9on", "Le\u0301on"]])
def test_a_cap_counts_the_spellings_of_a_label_together(rerank, spellings):
    cells = [*spellings, "Zeta"]
    for rule in (CAP, {"at_most": 1, "attribute": "x", "value": spellings[0]}):
        assert rerank(cells, rule, 2) == [0, 2]
        assert rerank(cells, rule, 2, types={"x": "text"}) == [0, 1]


@pytest.mark.parametrize(
    ("cells", "condition", "message"),
    [
        (["25-09-21", "03-01-19"], "x::DATE < '2020-01-01'", "day first or year first"),
        (["2021-09-25", "2019-01-03"], "x > '31-12-20'", "'31-12-20' is ambiguous"),
        ([9, 10], "x > '9.5'", "without quotes"),
    ],
)
def test_a_cast_that_would_change_a_value_is_refused(cells, condition, message):
    with pytest.raises(divsvc.OptionError, match=message):
        rerank_arrays(cells, exclude(condition), 1)


def test_a_name_suffix_ends_its_name():
    cells = ["Ana Roe, JR Moss", "Bo Lind, Jr., Ana Roe", "Ana Roe", "Acme, Co. Ltd, Sr Maria, Ana Roe"]
    assert read_labels(cells) == [
        ("Ana Roe", "JR Moss"),
        ("Ana Roe", "Bo Lind, Jr."),
        ("Ana Roe",),
        ("Acme, Co. Ltd", "Ana Roe", "Sr Maria"),
    ]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("Moon Farm | Deluxe", 5155),
        ("Moon Farm|Deluxe", 5155),
        ("Sun|Star", 5155),
        ("Sun | Star", 5),
        ("Game 1 / Game 2", 500),
    ],
)
def test_one_name_with_a_separator_leaves_its_column_text(rerank, name, count):
    games = ["Moon Farm", name, *(f"Game {number}" for number in range(count - 2))]
    assert rerank(games, exclude("x = 'Moon Farm'"), 2) == [1, 2]
    assert rerank(games, exclude("x = $name", name=name), 2) == [0, 2]
    if "Sun" in name:
        assert rerank(games, CAP, 2) == [0, 1]


def test_a_cap_on_a_rare_list_with_a_spaced_bar(rerank):
    others = [f"Director {number}" for number in range(500)]
    assert rerank(["Ana Roe | Bo Lind", "Ana Roe", "Bo Lind", *others], CAP, 2) == [0, 3]
    directors = ["Ana Roe | Bo Lind", "Ana Roe", *others]
    with pytest.raises(divsvc.OptionError, match=r"separator=\{'x': '\|'\}"):
        rerank(directors, CAP, 2)
    assert rerank(directors, CAP, 2, separator={"x": "|"}) == [0, 2]
    assert rerank(directors, CAP, 2, separator={"x": ""}) == [0, 1]


@pytest.mark.parametrize("ids", [["0015000000Gv7qJ", "0015000000Gv7qj"], ["1 12", "11 2"]])
def test_a_cap_keeps_ids_apart(rerank, ids):
    for rule in (CAP, {"at_most": 1, "attribute": "x", "value": ids[0]}):
        assert rerank([*ids, "Acme", "ACME"], rule, 2) == [0, 1]


@pytest.mark.parametrize(
    ("values", "condition"),
    [(["12", "12A", "PG"], "x = '12'"), (["32", "32W", "M"], "x IN ('32')"), (["2024-01", "2023-12"], "x >= '2024'")],
)
def test_text_comparisons_with_one_reading(rerank, values, condition):
    assert rerank(values, exclude(condition), 1) == [1]


def test_an_upserted_name_with_a_bar_stays_text(empty):
    empty.load_items({"item_id": list(range(20)), "game": [f"Game {number}" for number in range(20)]})
    for item_id, name in enumerate(["Sun | Star", "Sun | Star"]):
        empty.upsert_items({"item_id": [item_id], "game": [name]})
    assert empty.sql("FROM item_attributes WHERE value = 'Sun | Star'")["item_id"].tolist() == [0, 1]


def test_equality_on_a_list_names_both_remedies(rerank):
    with pytest.raises(divsvc.OptionError, match=r"'value' IN x.*separator=\{'x': ''\}"):
        rerank(["a|b", "a"], exclude("x = 'a'"), 1)


@pytest.mark.parametrize("convert", [list, tuple, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("flags", [[[1, 0], [1, 0], [0, 1]], [[1.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 1.0]]])
def test_nested_lists_of_flags_are_a_boolean_matrix(convert, flags):
    def select(genres):
        return divsvc.diversify([3, 2.9, 1], k=2, method="coverage", diversity=0.9, genres=genres).indices.tolist()

    assert select(convert(flags)) == select(np.array(flags, bool))
    assert sorted(select(convert(flags))) == [0, 2]


@pytest.mark.parametrize(
    "genres",
    [
        [[1], [1], [0]],
        [[0.5, 0.5], [1, 0], [0, 1]],
        [[2, 0, 0], [2, 0, 0], [0, 0, 2]],
        [[1, None], [1, 0], [0, 1]],
        [[1, np.nan], [1, 0], [0, 1]],
    ],
)
def test_nested_numbers_that_are_neither_flags_nor_labels_are_refused(genres):
    with pytest.raises(divsvc.DataError, match="genres"):
        divsvc.diversify([3, 2, 1], k=2, method="coverage", genres=genres)


@pytest.mark.parametrize("genres", [[[1, 0], [0, 1]], ["[1, 0, 0]", "[0, 0, 1]"], [[True, False], [True, True]]])
def test_flags_in_a_table_are_refused(genres):
    with pytest.raises(divsvc.DataError, match="flags"):
        ItemTable({"item_id": [1, 2], "genres": genres}, ItemOptions())


def test_real_authors(rerank):
    if "DIVSVC_GOODBOOKS" not in os.environ:
        pytest.skip("set DIVSVC_GOODBOOKS to a directory with goodbooks-10k's books.parquet")
    authors = pd.read_parquet(Path(os.environ["DIVSVC_GOODBOOKS"], "books.parquet"))["author"][:5000]
    expected = authors.drop_duplicates().index[:50].tolist()
    inverted = [", ".join(name.rsplit(" ", 1)[::-1]) for name in authors]
    assert rerank(authors.tolist(), CAP, 50) == rerank(inverted, CAP, 50) == expected
    with pytest.raises(divsvc.OptionError, match="separator="):
        rerank([f"{authors[1]} & {authors[2]}", *authors[1:]], CAP, 50)
