"""Matching columns and converting cells, without a database."""

import random
import uuid
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import divsvc
from divsvc.ingest import delimited
from divsvc.ingest.cells import plain_integers
from divsvc.ingest.columns import ITEM, ITEM_COLUMNS, RATING, TIME, USER, Column
from divsvc.ingest.pairs import known_items
from divsvc.ingest.reader import TableReader
from divsvc.values.id_index import IdIndex
from divsvc.values.ids import read_integer

SCORE = Column("score", "score", ("prediction",), needed=False, blanks=True)
RANK = Column("rank", "number", needed=False)


def read(source, columns, mapping=None):
    table = TableReader(source, columns, mapping)
    return table.with_ids("item_id", "id", table.read).to_pydict()


@pytest.fixture(params=[16, 2**20])
def saved(request, tmp_path, monkeypatch):
    """Saves one column beside item ids. It is read in blocks of a line or two, or whole."""
    monkeypatch.setattr(delimited, "BLOCK", request.param)

    def save(name, cells):
        lines = [f"item_id\t{name}", *(f"{1000 + row}\t{cell}" for row, cell in enumerate(cells))]
        (tmp_path / "a.tsv").write_text("\n".join(lines) + "\n")
        return tmp_path / "a.tsv"

    return save


def test_the_quick_cast_agrees_with_the_one_reading_of_ids():
    rng = random.Random(0)
    taken = 0
    for _ in range(3000):
        cells = ["".join(rng.choices("00123456789" * 3 + "-+. xe", k=rng.choice([0, 1, 2, 3, 19]))) for _ in range(3)]
        values = plain_integers(pa.array(cells)[1:])
        if values is not None:
            taken += 1
            assert values.to_pylist() == [read_integer(cell) for cell in cells[1:]]
    assert taken > 100


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([uuid.UUID(int=1)], [str(uuid.UUID(int=1))]),
        (pa.array([uuid.UUID(int=1).bytes], pa.binary(16)), [str(uuid.UUID(int=1))]),
        ([b"a", b"12"], ["a", "12"]),
        ([Decimal("12.00")], [12]),
        (np.array([2**63], np.uint64), [str(2**63)]),
        ([3.0], [3]),
    ],
)
def test_kinds_of_id(ids, expected):
    assert read({"item_id": ids}, [ITEM])["item_id"] == expected


@pytest.mark.parametrize("ids", [[b"\xff", b"\xfe"], [True], [1.5], [Decimal("1.5")], [[1]], [""]])
def test_what_is_no_id(ids):
    with pytest.raises(divsvc.DataError, match="row 1"):
        read({"item_id": ids}, [ITEM])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,250.25", "\u22120.25", "3"], [1250.25, -0.25, 3]),
        (["1.250,25", "0,5", "1.000"], [1250.25, 0.5, 1000]),
        (["1 250,25", "1\u202f000"], [1250.25, 1000]),
        (["1,250", "7", "7", "7", "7", "0.5"], [1250, 7, 7, 7, 7, 0.5]),
        (["1,250", "7", "7", "7", "7", "0,5"], [1.25, 7, 7, 7, 7, 0.5]),
        (["1.250", "-inf", "1e-3", r"\N", "NULL", "NA"], [1.25, -np.inf, 0.001, None, None, None]),
    ],
)
def test_numbers(saved, cells, expected):
    assert read(saved("score", cells), [ITEM, SCORE])["score"] == expected


def test_missing_times_and_an_order_that_a_late_row_settles(saved):
    assert read(saved("time", [r"\N", "1700000000", "NULL"]), [ITEM, TIME])["rated_at"] == [
        None,
        datetime(2023, 11, 14, 22, 13, 20),
        None,
    ]
    times = read(saved("time", ["01/02/2024"] * 5 + ["NA", "13/02/2024"]), [ITEM, TIME])["rated_at"]
    assert times == [datetime(2024, 2, 1)] * 5 + [None, datetime(2024, 2, 13)]


def test_the_whole_column_decides_how_labels_are_separated(saved):
    cells = ["Action, Drama", "Western", "Western", "Western", "Drama"]
    assert read(saved("genres", cells), ITEM_COLUMNS)["genres"] == [cell.split(", ") for cell in cells]


@pytest.mark.parametrize(
    "columns",
    [
        {"embedding": ["{1,0}", "[0.5 2]"]},
        {"features": ["1,0", "0.5,2"]},
        {"embedding": ["1;0", "0,5 2,0"]},
        {"vector": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1, 0], [0.5, 2]]))},
        {"emb_10": [0, 2], "emb_2": ["1", "0.5"]},
        {
            "features": [
                {"type": 0, "size": 2, "indices": [0], "values": [1.0]},
                {"type": 1, "size": None, "indices": None, "values": [0.5, 2]},
            ]
        },
    ],
)
def test_forms_of_vectors(columns):
    assert read({"id": [1, 2], **columns}, ITEM_COLUMNS)["embedding"] == [[1, 0], [0.5, 2]]


@pytest.mark.parametrize("cells", [["wifi, gps", "gps"], [["wifi"], ["gps"]], ["1|5|7", "2"], [3, 4]])
def test_features_that_are_no_vectors(cells):
    assert list(TableReader({"id": [1, 2], "features": cells}, ITEM_COLUMNS).others()) == ["features"]


def test_a_mapping_beats_every_name():
    table = {"item_id": [1], "sku": [2], "score": [3], "rank": [4], "Score ": [5]}
    columns = [ITEM, SCORE, RANK]
    assert read(table, columns, {"item_id": "sku", "score": "rank", "rank": "score"}) == {
        "item_id": [2],
        "score": [4],
        "rank": [3],
    }
    assert read(table, columns, {"item_id": 1, "score": 4}) == {"item_id": [2], "score": [5]}
    with pytest.raises(divsvc.OptionError, match="either way round"):
        read(table, columns, {"prediction": "rank"})
    with pytest.raises(divsvc.DataError, match="positions count from 0"):
        read(table, columns, {"item_id": 5})


def test_usual_names_and_the_account_of_them():
    given = {"User-ID": [1], "ISBN": [2], "Book-Rating": [3], "event_time": ["2024-01-01"], "shelf": ["a"]}
    table = TableReader(given, [USER, ITEM, RATING, TIME])
    table.read()
    assert dict(table.reading.columns) == dict(zip(["user_id", "item_id", "rating", "rated_at"], given, strict=False))
    assert table.reading.sentences() == [
        "Read 1 row of the table: user_id, 'ISBN' as item_id, 'Book-Rating' as rating, 'event_time' as rated_at. "
        "Not used: 'shelf'."
    ]


def test_columns_is_advised_only_where_a_call_has_it():
    given = {"id": [1], "user": [1], "book_id": [2]}
    with pytest.raises(divsvc.DataError, match="could each be item_id; say which with columns="):
        TableReader(given, [USER, ITEM], None)
    with pytest.raises(divsvc.DataError, match=r"could each be item_id; keep one of them$"):
        TableReader(given, [USER, ITEM])


@pytest.mark.parametrize(("keys", "expected"), [(["a"], ["a"]), ([None], [1]), ([np.nan], [1]), ([""], [1])])
def test_the_key_wins_unless_it_is_empty(keys, expected):
    given = {"item_id": [1], "item_key": keys}
    assert read(given, [ITEM])["item_id"] == expected
    assert TableReader(given, [ITEM]).others() == {}


def test_unknown_items_can_be_dropped_and_only_minus_infinity_passes():
    items = IdIndex("item", np.array([1, 2, 7]))
    table = TableReader({"item": ["1", "x", "9", "007", "2"], "score": [-np.inf, 1, np.nan, 1, 2]}, [ITEM, SCORE])
    rows = pa.Table.from_batches(known_items(table, items, "drop"))
    assert rows.to_pydict() == {"item_id": [1, 2], "score": [-np.inf, 2]}
    assert table.reading.dropped == {"unknown item": 3}
    for score in (np.nan, np.inf, None):
        with pytest.raises(divsvc.DataError, match="1 non-finite score"):
            list(known_items(TableReader({"item": [1, 2], "score": [1, score]}, [ITEM, SCORE]), items))
