"""Text files, JSON, workbooks and folders, down to their raw cells."""

import datetime
import gzip
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import divsvc
from divsvc.ingest import jsonlines
from divsvc.ingest.sources import open_source
from tests.ingest.sources import ITEMS, PAIRS, cells, write


def test_recbole_types_are_dropped_and_sequences_split(tmp_path):
    content = "item_id:token\ttitle:token_seq\tclass:token_seq\tv:float_seq\tp:float\n1\tToy Story\t\t0.5  1\t2\n"
    path = write(tmp_path / "ml.item", content)
    expected = {"item_id": ["1"], "title": [["Toy", "Story"]], "class": [None], "v": [["0.5", "1"]], "p": ["2"]}
    assert cells(path, ITEMS) == expected
    assert open_source(path, ITEMS | {"itemidtoken"}).header[:2] == ["item_id:token", "title"]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "::", " ", "   "])
@pytest.mark.parametrize("header", [[], [["user", "item", "rating"]]])
def test_columns_by_position(tmp_path, separator, header):
    rows = [*header, ["1", "007", "4.5"], ["2", "item", "3"]]
    path = write(tmp_path / "u.data", "".join(separator.join(row) + "\n" for row in rows))
    assert cells(path, by_position=True) == {"0": ["1", "2"], "1": ["007", "item"], "2": ["4.5", "3"]}
    assert bool(open_source(path, PAIRS, True).notes) == bool(header)


@pytest.mark.parametrize(
    ("content", "second"),
    [
        ("1;2;0,5\n1;3;0,25\n", ["2", "3"]),
        ("1,Heat,Action|Crime\n2,Up,Kids|Drama\n", ["Heat", "Up"]),
        ("N1\tTitle\tsport, news\nN2\tRates\tart, news\n", ["Title", "Rates"]),
        ('1,"Heat; or, not"\n2,"Up; or, down"\n', ["Heat; or, not", "Up; or, down"]),
    ],
)
def test_the_separator_is_found_from_the_data(tmp_path, content, second):
    assert cells(write(tmp_path / "a.txt", content), ITEMS, by_position=True)["1"] == second


@pytest.mark.parametrize(
    "content",
    [
        "196\t242\t3\t881250949\n",
        "u1,a,x\nu2,b,y\n",
        "1,a\n2,item\n3,b\n",
        "1 2 3\n4 5 6\n",
        "7\n8\n",
        "1 0 5 1\n" * 150 + "1 1 4 1\n",
    ],
)
def test_a_file_with_no_header_says_so(tmp_path, content):
    with pytest.raises(divsvc.DataError, match=r"no header line.*position from 0"):
        cells(write(tmp_path / "a.csv", content))


@pytest.mark.parametrize("row_count", [0, 100])
def test_a_nul_byte_is_named(tmp_path, row_count):
    with pytest.raises(divsvc.DataError, match="NUL"):
        cells(write(tmp_path / "a.csv", "user,item\n" + "1,a\n" * row_count + "1,a\0b\n"))


def test_files_joined_end_to_end(tmp_path):
    path = write(tmp_path / "a.csv", "\ufeffuser,item\n1,5\n\ufeffuser,item\n2,6\nuser,item\n3,7\n")
    assert cells(path) == {"user": ["1", "2", "3"], "item": ["5", "6", "7"]}
    assert open_source(path, PAIRS).where([2], [0]) == ["line 6"]


def test_a_header_between_spaces(tmp_path):
    assert cells(write(tmp_path / "a.txt", "user  item\n   1    22\n")) == {"user": ["1"], "item": ["22"]}


@pytest.mark.parametrize("space", [" ", "\t", "   "])
def test_trec_runs_and_qrels(tmp_path, space):
    run = write(tmp_path / "run", "q1 Q0 d,7 1 12.5 bm25\nq1 Q0 item 2 -1e-3 bm25\n".replace(" ", space))
    qrels = write(tmp_path / "qrels", "q1 0 d7 2\r\nq2 0 d8 -1\r\n".replace(" ", space))
    ranked = {"user_id": ["q1", "q1"], "item_id": ["d,7", "item"], "rank": ["1", "2"], "score": ["12.5", "-1e-3"]}
    assert cells(run) == ranked
    assert cells(qrels) == {"user_id": ["q1", "q2"], "item_id": ["d7", "d8"], "relevance": ["2", "-1"]}


RECORDS = [
    {"id": "2024-01-02", "days": ["2024-01-03"], "code": 7, "big": 2**64 + 1},
    {"id": "2024-01-02 10:00:00", "days": [], "code": "007", "big": 1, "late": 0.5},
]


@pytest.mark.parametrize("block", [10, 2**20])
@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson", "a.json", "a.jsonl.gz", "part-0"])
def test_json_lines_keep_values_as_written(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(jsonlines, "BLOCK", block)
    content = "".join(json.dumps(record) + "\r\n\n" for record in RECORDS).encode()
    path = write(tmp_path / name, gzip.compress(content) if name.endswith(".gz") else content)
    assert cells(path, ITEMS) == {
        "id": ["2024-01-02", "2024-01-02 10:00:00"],
        "days": [["2024-01-03"], []],
        "code": ["7", "007"],
        "big": [str(2**64 + 1), "1"],
        "late": [None, 0.5],
    }


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(tmp_path, indent):
    path = write(tmp_path / "a.json", json.dumps([{"id": 1}, {"id": 2, "title": "é"}], indent=indent))
    assert cells(path, ITEMS) == {"id": [1, 2], "title": [None, "é"]}


@pytest.mark.parametrize(
    ("content", "words"),
    [('{"id": 1}\n\n{"id": \n', "line 3: not valid JSON"), ('{"id": 1}\n7\n', "line 2.*object"), ("\n", "empty")],
)
def test_faulty_json_is_named(tmp_path, content, words):
    with pytest.raises(divsvc.DataError, match=words):
        cells(write(tmp_path / "a.jsonl", content))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_the_table(tmp_path):
    rows = [["Stock"], [], [None, "id", "title", "price", "day"], [None, 12.0, 1984, 0.1, datetime.date(2024, 1, 2)]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Items=[*rows, [], [None, "007", "NA", None, None]])
    assert cells(path, ITEMS) == {
        "id": ["12", "", "007"],
        "title": ["1984", "", "NA"],
        "price": ["0.1", "", ""],
        "day": ["2024-01-02", "", ""],
    }
    source = open_source(path, ITEMS)
    assert source.notes == ["read the sheet 'Items', and not 'Notes'", "skipped 1 line above the header"]
    assert source.where([1], [1]) == ["row 6"]


def test_cells_merged_over_rows_hold_for_each(tmp_path):
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [5, 6, 5], "score": [3, 2, 1]})
    frame.set_index(["user", "item"]).to_excel(tmp_path / "a.xlsx")
    assert cells(tmp_path / "a.xlsx")["user"] == ["1", "1", "2"]


def test_workbooks_that_are_refused(tmp_path):
    with pytest.raises(divsvc.DataError, match=r"several sheets.*'May', 'June'"):
        cells(workbook(tmp_path / "a.xlsx", May=[["id"], [1]], June=[["id"], [2]]))
    with pytest.raises(divsvc.DataError, match="as a workbook"):
        cells(write(tmp_path / "b.xls", "id\n1\n"))


@pytest.mark.parametrize("second", ["user,item\n2,6\n", "item,user\n6,2\n", "2,6\n"])
def test_a_folder_of_csv_parts(tmp_path, second):
    files = {"part-0.csv": "user,item\n1,5\n", "part-1.csv": second, "part-2.csv": "", "part-3.csv": "user,item\n"}
    for name, content in (files | {"_SUCCESS": "", ".part-0.csv.crc": "\0"}).items():
        write(tmp_path / name, content)
    assert cells(tmp_path) == {"user": ["1", "2"], "item": ["5", "6"]}
    assert open_source(tmp_path, PAIRS).where([1], [0, 1]) == [f"line {second.count(chr(10))} of part-1.csv"]


def test_parts_with_no_header(tmp_path):
    write(tmp_path / "part-0", "1,5\n")
    write(tmp_path / "part-1", "2,6\n")
    assert cells(tmp_path, by_position=True) == {"0": ["1", "2"], "1": ["5", "6"]}


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_partition_folders_are_columns_and_no_column_is_lost(tmp_path, suffix):
    frames = {"007": pd.DataFrame({"item": ["a"]}), "a%2Fb": pd.DataFrame({"item": ["b"], "score": ["x"]})}
    for user, frame in frames.items():
        path = write(tmp_path / f"user={user}" / f"part-0.{suffix}", "")
        options = {"orient": "records", "lines": True} if suffix == "json" else {"index": False}
        getattr(frame, f"to_{suffix}")(path, **options)
    missing = "" if suffix == "csv" else None
    assert cells(tmp_path) == {"item": ["a", "b"], "score": [missing, "x"], "user": ["007", "a/b"]}


def test_a_folder_of_different_tables_is_refused(tmp_path):
    write(tmp_path / "ratings.csv", "user,item,rating\n1,5,4\n")
    write(tmp_path / "tags.csv", "user,item,tag\n1,5,fun\n")
    with pytest.raises(divsvc.DataError, match="not parts of one table"):
        cells(tmp_path)


def test_parquet_files_whose_types_differ(tmp_path):
    pq.write_table(pa.table({"id": [1], "n": pa.array([1], pa.int32()), "t": [None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"t": [["x"]], "n": [0.5], "id": ["a"]}), tmp_path / "1.parquet")
    assert cells(tmp_path) == {"id": ["1", "a"], "n": [1.0, 0.5], "t": [None, ["x"]]}


@pytest.mark.parametrize("given", ["lake", "lake/table", "lake/table/day=1"])
@pytest.mark.parametrize(
    ("name", "marker"),
    [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
def test_tables_with_a_log_are_refused(tmp_path, name, marker, given):
    write(tmp_path / "lake/table" / marker, "{}")
    pq.write_table(pa.table({"id": [1]}), write(tmp_path / "lake/table/day=1/0.parquet", ""))
    with pytest.raises(divsvc.DataError, match=f"{name} table.*deleted"):
        cells(tmp_path / given)
