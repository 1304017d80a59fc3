"""The one reading of label cells."""

import json
import random

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from divsvc.errors import OptionError
from divsvc.values.labels import label_of, read_labels


@pytest.mark.parametrize(
    "cell",
    [
        "b|a",
        " a | b |a|",
        ["b", "a", None],
        ("a", "b"),
        {"a", "b"},
        np.array(["a", "b"]),
        pa.scalar(["a", "b"]),
        [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}],
        '["a","b"]',
        "['a' 'b']",
        "('a', 'b')",
        "{'a', 'b'}",
        'c("a", "b")',
        '{a,"b",NULL}',
        "[a, b]",
        "[['a'], ['b', 'a']]",
        '[{"id": 1, "name": "a"}, {"id": null, "name": "b"}]',
        "[{'id': 1, 'name': 'a'}, {'id': 2, 'name': 'b'}]",
        "[{'id': 1, 'name': a}, {'id': 2, 'name': b}]",
        b"a|b",
    ],
    ids=lambda cell: type(cell).__name__,
)
def test_every_spelling_of_a_list(cell):
    assert read_labels([cell, None]) == [("a", "b"), ()]


def test_missing_cells_and_markers():
    cells = [None, np.nan, pd.NA, pd.NaT, "", " ", r"\N", "NULL", "[]", "{}", [], pa.scalar(None), np.float32("nan")]
    assert read_labels(cells) == [()] * len(cells)
    assert read_labels(["unknown", "(no genres listed)", "War|Unknown"], genres=True) == [(), (), ("War",)]
    assert read_labels(["unknown", "NA"]) == [("unknown",), ("NA",)]


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pl.Series, pa.array, lambda x: pa.chunked_array([x])])
def test_every_kind_of_column(make):
    assert read_labels(make(["b|a", "c"])) == [("a", "b"), ("c",)]
    assert read_labels(make(np.array([0.1, 3, np.nan], np.float32))) == [("0.1",), ("3",), ()]


@pytest.mark.parametrize("genres", [False, True])
@pytest.mark.parametrize("mark", [", ", ",", ";", " / "])
def test_parts_that_recur_are_split(mark, genres):
    rows = [("Action", "Drama"), ("Action", "Drama", "War"), ("Drama",)]
    assert read_labels([mark.join(row) for row in rows], genres=genres) == rows


@pytest.mark.parametrize(
    "cells",
    [
        ["Acme, Inc.", "Zeta, Inc.", "Acme"],
        ["Smith, John", "Smith, Jane", "Doe, John", "Doe, Jane", "Homer"],
        ["1,250", "250", "1", "2,250", "1,5"],
        ["Jan 4, 2020", "Jan 4, 2021", "Jan 5, 2020"],
        ["Austin, TX, USA", "Dallas, TX, USA", "Reno, NV, USA"],
        ["Soft, warm, light.", "warm, Soft, cheap.", "Soft"],
        ["[0, 10)", "[10, 20)", "[20, 30]"],
        ["[REC]", "Alien"],
    ],
)
def test_attributes_are_not_shredded(cells):
    assert read_labels(cells) == [(cell,) for cell in cells]


def test_a_phrase_stays_whole():
    cells = ["Home, Garden & Tools", "Home, Garden & Tools", "Toys, Kids & Baby", "Books"]
    assert read_labels(cells, genres=True) == [(cell,) for cell in cells]
    mixed = read_labels(["Home, Garden & Tools", "Books, Music", "Music"], genres=True)
    assert mixed == [("Home, Garden & Tools",), ("Books", "Music"), ("Music",)]
    assert read_labels(["a, b|c", "a, d", "a"], genres=True) == [("a, b", "c"), ("a, d",), ("a",)]


def test_the_separator_overrides():
    assert read_labels(["a, b", "a", "c|d"], "") == [("a, b",), ("a",), ("c|d",)]
    assert read_labels(["a>b", "c|d"], ">") == [("a", "b"), ("c|d",)]
    with pytest.raises(OptionError, match="separator"):
        read_labels(["a"], 1)


def test_lists_as_libraries_write_them_come_back():
    rng = random.Random(0)
    words = ["Children's", "a, b", 'the "x"', "é", "back\\slash", "Sci-Fi", "x y", "[z]"]
    rows = [rng.sample(words, rng.randrange(4)) for _ in range(100)]
    expected = [tuple(sorted(row)) for row in rows]
    by_duckdb = [duckdb.execute("SELECT ?::VARCHAR[]::VARCHAR", [row]).fetchall()[0][0] for row in rows]
    for cells in (map(json.dumps, rows), map(repr, rows), [str(np.array(row)) for row in rows], by_duckdb):
        assert read_labels(cells) == expected


def test_one_spelling_of_a_value():
    assert {label_of(value) for value in (3, 3.0, "3", "3.0", np.int8(3), np.float32(3), pa.scalar(3))} == {"3"}
    assert {label_of(value) for value in (True, np.True_, "True", "TRUE")} == {"true"}
    assert [label_of(value) for value in ("007", "3.10", float("inf"), None)] == ["007", "3.10", "inf", ""]
    assert label_of(pd.Period("2024-01")) == "2024-01"
    assert label_of(pd.Timestamp("2024-01-02")) == label_of(np.datetime64("2024-01-02", "ns")) == "2024-01-02"
