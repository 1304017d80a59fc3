"""Attributes keep their types, from any source, and are never misread."""

import random
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import divsvc
from divsvc.frames.items import TableLookup
from divsvc.ingest.converters.attribute_values import from_typed
from divsvc.ingest.converters.labels import label_lists
from divsvc.ingest.item_table import ItemOptions
from divsvc.storage import attributes, schema
from divsvc.storage.dialect import engine_on
from divsvc.storage.session import Session
from divsvc.values.labels import label_of, read_labels


def typed(service, name="x"):
    with service.database.read() as session:
        return str(attributes.attribute_types(session)[name]), attributes.typed_items(session, [name])[name].to_pylist()


def with_cells(cells):
    return {"id": list(range(len(cells))), "x": cells}


CASES = [
    (["1", " 2 ", "NA", ""], "integer", [1, 2, None, None]),
    (["19,90", "1.250,5", "\u22123"], "number", [19.9, 1250.5, -3]),
    (["1,250.25", "1,250", "1e-05"], "number", [1250.25, 1250, 1e-5]),
    (["1 250,5", "2,5"], "number", [1250.5, 2.5]),
    (["1,250", "2"], "text", None),
    (["1,5", "2.5"], "text", None),
    (["007", "12"], "text", None),
    (["12E3", "5"], "text", None),
    (["+4930123456", "5"], "text", None),
    (["9999999999999999999", "5"], "text", None),
    (["9007199254740993", "0.5"], "text", None),
    (["9007199254740993", "5"], "integer", [9007199254740993, 5]),
    (["12", "13", "call us"], "text", None),
    (["TRUE", "false", None], "boolean", [True, False, None]),
    (["yes", "no"], "text", None),
    (["2024-02-29", "2024/3/1"], "date", [date(2024, 2, 29), date(2024, 3, 1)]),
    (["31.12.2024", "01.02.2024"], "date", [date(2024, 12, 31), date(2024, 2, 1)]),
    (["12/31/2024", "1/2/2024"], "date", [date(2024, 12, 31), date(2024, 1, 2)]),
    (["2 Jan 2025", "March 4, 2025"], "date", [date(2025, 1, 2), date(2025, 3, 4)]),
    (["01/02/2024", "03/04/2024"], "text", None),
    (["31/12/2024", "12/31/2024"], "text", None),
    (["2023-02-29", "2024-01-01"], "text", None),
    (["2024-01-01T10:00+02:00", "2024-01-02"], "timestamp", [datetime(2024, 1, 1, 8), datetime(2024, 1, 2)]),
    (["2024-01-01 10:00:01.5Z"], "timestamp", [datetime(2024, 1, 1, 10, 0, 1, 500_000)]),
    (["10|9", "8", None], "list of integer", [[9, 10], [8], None]),
    (["1,5|2,5", "1,50|1,5"], "list of number", [[1.5, 2.5], [1.5]]),
    ([["a"], []], "list of text", [["a"], None]),
    ([[1.125, 0.5], None], "list of number", [[0.5, 1.125], None]),
    ([1.0, float("nan")], "integer", [1, None]),
    (np.array([0.1, 2], np.float32), "number", [0.1, 2]),
    ([Decimal("1.250"), None], "number", [1.25, None]),
    ([datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=1)))], "timestamp", [datetime(2024, 1, 1, 1)]),
    (pd.to_datetime(["1960-01-01", None]), "date", [date(1960, 1, 1), None]),
]


@pytest.mark.parametrize(("cells", "kind", "values"), CASES)
def test_a_column_has_one_type(cells, kind, values):
    lookup = TableLookup(with_cells(cells), ItemOptions(), False, lambda _: None)
    assert str(lookup.attribute_types()["x"]) == kind
    assert lookup.typed_items(["x"])["x"].to_pylist() == (cells if values is None else values)


SHOP = pd.DataFrame(
    {
        "sku": ["b", "c", "a"],
        "price": [19.9, 1250.25, None],
        "stock": [3, 0, 12],
        "code": ["007", "12", "13"],
        "released": pd.to_datetime(["2024-12-31", "2024-02-01", None]),
        "seen": pd.to_datetime(["2024-12-31 10:30", "2024-02-01 00:00", None]),
        "sponsored": [True, False, True],
        "sizes": ["38|40", "42", None],
    }
)


def test_every_source_gives_the_same_items(empty, tmp_path):
    empty.load_items(SHOP)
    SHOP.to_csv(tmp_path / "a.csv", index=False)
    SHOP.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    SHOP.to_json(tmp_path / "c.jsonl", orient="records", lines=True, date_format="iso")
    SHOP.to_parquet(tmp_path / "d.parquet")
    with empty.database.read() as session:
        stored = attributes.typed_items(session, SHOP.columns)
    assert stored["item_id"].to_pylist() == ["a", "b", "c"]
    assert stored["price"].to_pylist() == [None, 19.9, 1250.25]
    for name in ("a.csv", "b.csv", "c.jsonl", "d.parquet"):
        assert not empty.load_items(tmp_path / name).changed
        assert TableLookup(tmp_path / name, ItemOptions(), False, lambda _: None).typed_items(SHOP.columns) == stored


def test_what_is_left_as_text_says_why(empty):
    items = {"id": [1, 2], "x": ["1.250", "2"], "price": ["1,5", "2"], "brand": ["Acme", "ACME "]}
    notes = repr(empty.load_items(items))
    assert "'x' is text, as '1.250' is ambiguous" in notes
    assert "'ACME' and 'Acme'" in notes


def test_types_can_be_asked_for(empty):
    empty.load_items(with_cells(["1.1", "1.10"]), types={"x": "text"})
    assert typed(empty) == ("text", ["1.1", "1.10"])
    with pytest.raises(divsvc.DataError, match="row 2: x 'many' is not a number"):
        empty.load_items(with_cells(["1", "many"]), types={"x": "number"}, update=True)


def test_a_new_edition_decides_anew_and_retired_items_follow(empty):
    empty.load_items(with_cells(["1", "2", "2.5"]))
    empty.load_items(with_cells(["1", "3"]), update=True)
    assert typed(empty) == ("number", [1, 3, 2.5])
    assert "was number, and is now boolean" in repr(empty.load_items(with_cells([True, False]), update=True))
    assert typed(empty) == ("boolean", [True, False, None])


def test_arrow_spells_values_as_python_does():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-8, 20, 20_000)
    numbers = [*numbers.tolist(), *numbers.round(2).tolist(), float("inf"), -0.0]
    steps = rng.integers(-(10**9), 10**9, 600).tolist()
    units = [timedelta(microseconds=999), timedelta(seconds=1), timedelta(days=1)]
    times = [datetime(1970, 1, 1) + (step % 9999 - 5000) * unit for step in steps for unit in units]
    for values in (numbers, times):
        cells = pa.array(values)
        texts = from_typed(cells).texts
        assert texts.to_pylist() == [label_of(value) for value in values]
        assert texts.cast(cells.type).to_pylist() == values


@pytest.mark.parametrize("seed", range(200))
def test_arrow_finds_the_labels_that_python_does(seed):
    rng = random.Random(seed)
    pieces = ["a", "b", "c d", "3", "NULL", "True", ".0", " ", "\xa0", "\x1f", "\u200b", "é", "N/A"]
    pieces += rng.sample(["|", ",", ";", " / ", "[", "]", "'", ">", "(", ")"], rng.randrange(4)) * 2
    cells = [None, *("".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(60))]
    separator = rng.choice([None, None, "", ">", " "])
    genres = seed % 5 == 0
    expected = [list(labels) for labels in read_labels(cells, separator, genres=genres)]
    assert label_lists(pa.array(cells), separator, genres).rows.to_pylist() == expected


def test_stored_attributes_are_given_types(tmp_path):
    path = tmp_path / "divsvc.duckdb"  # migrations run in the catalog of that name
    stored = {"price": ["19,90", "5"], "code": ["007", "8"], "day": ["2024-01-31 00:00:00.000000", "NA"]}
    with duckdb.connect(path) as connection, engine_on(connection).begin() as transaction:
        schema.migrate(Session(connection, transaction), "0001")
        connection.execute("INSERT INTO items BY NAME SELECT unnest([0, 1]) item_id, [] genres, false retired")
        for name, values in stored.items():
            connection.execute("INSERT INTO item_attributes SELECT unnest([0, 1]), ?, unnest(?)", [name, values])
        connection.execute("INSERT INTO item_attributes VALUES (1, 'size', '10'), (1, 'size', '9')")
    service = divsvc.open(path)
    assert typed(service, "price") == ("number", [19.9, 5])
    assert typed(service, "code") == ("text", ["007", "8"])
    assert typed(service, "day") == ("date", [date(2024, 1, 31), None])
    assert typed(service, "size") == ("list of integer", [None, [9, 10]])
