"""Files as people save them give what the clean file gives, through every reader."""

import csv
import gzip
import io
import shutil
import zipfile

import pandas as pd
import pytest

import divsvc
from divsvc.ingest import delimited, files
from divsvc.ingest.columns import ITEM, RATING, TIME, USER
from divsvc.ingest.reader import TableReader
from tests.support import contents

TABLES = {
    "movies": [
        ["movieId", "title", "genres"],
        [1, "Amélie; or, “Joy” (2001)", "Comedy|Romance"],
        [2, 'A "B" (1990)', "Drama"],
        [12, "C (1999)", "Drama"],
    ],
    "ratings": [
        ["userId", "movieId", "rating", "timestamp"],
        [1, 1, 4.5, 1547510400],
        [1, 12, 3.5, 1550102400],
        [2, 2, 0.5, 1553040000],
    ],
    "pool": [["user_id", "item_id", "score"], [1, 2, 0.25], [1, 12, -1.5], [2, 1, 1234.5]],
    "truth": [["user", "item"], [1, 2], [2, 12]],
}


def text(rows, separator=",", cell=lambda value: value, end="\n", **options):
    def format_row(row):
        out = io.StringIO()
        csv.writer(out, delimiter=separator, **options).writerow(map(cell, row))
        return out.getvalue().removesuffix("\r\n")

    return "".join(format_row(row) + end for row in rows)


def dated(form):
    return lambda value: (
        pd.Timestamp(value, unit="s").strftime(form) if isinstance(value, int) and value > 1e9 else value
    )


FORMS = {
    "semicolons": lambda rows: text(rows, ";", lambda v: str(v).replace(".", ",") if isinstance(v, float) else v),
    "tabs": lambda rows: text(rows, "\t"),
    "pipes": lambda rows: text(rows, "|"),
    "bom": lambda rows: text(rows).encode("utf-8-sig"),
    "utf-16-le": lambda rows: ("\ufeff" + text(rows, "\t", end="\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda rows: ("\ufeff" + text(rows)).encode("utf-16-be"),
    "windows-1252": lambda rows: text(rows).encode("cp1252"),
    "crlf": lambda rows: text(rows, end="\r\n"),
    "cr": lambda rows: text(rows, end="\r"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "empty rows": lambda rows: "\n" + text(rows, end="\n\n   \n" + "," * (len(rows[0]) - 1) + "\n"),
    "title": lambda rows: "Export of items, by user\n\n" + text(rows),
    "excel's hint": lambda rows: "sep=;\n" + text(rows, ";"),
    "reversed": lambda rows: text([row[::-1] for row in rows]),
    "upper case": lambda rows: text([[name.upper() for name in rows[0]], *rows[1:]]),
    "padded": lambda rows: text(rows, cell=lambda v: f"  {v} "),
    "space after comma": lambda rows: "".join(", ".join(text([[v]], end="") for v in row) + "\n" for row in rows),
    "float ids": lambda rows: text(rows, cell=lambda v: float(v) if isinstance(v, int) else v),
    "pandas' index": lambda rows: text([[at - 1 if at else "", *row] for at, row in enumerate(rows)]),
    "iso dates": lambda rows: text(rows, cell=dated("%Y-%m-%d")),
    "iso times": lambda rows: text(rows, cell=dated("%Y-%m-%dT01:00:00+01:00")),
    "day first": lambda rows: text(rows, cell=dated("%d.%m.%Y %H:%M")),
    "month first": lambda rows: text(rows, cell=dated("%m/%d/%Y")),
    "milliseconds": lambda rows: text(rows, cell=lambda v: v * 1000 if isinstance(v, int) and v > 1e9 else v),
    "no last newline": lambda rows: text(rows).rstrip(),
    "gzip": text,
    "mac zip": text,
}


def read_everything(folder, form, empty_template):
    folder.mkdir()
    paths = {}
    for name, rows in TABLES.items():
        data = FORMS.get(form, text)(rows)
        data = data.encode() if isinstance(data, str) else data
        paths[name] = folder / f"{name}.csv{'.gz' * (form == 'gzip')}"
        paths[name].write_bytes(gzip.compress(data) if form == "gzip" else data)
        if form == "mac zip":
            with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
                archive.writestr(f"{name}.csv", data)
                archive.writestr(f"__MACOSX/._{name}.csv", b"\0\5")
            paths[name] = folder / f"{name}.zip"
    release = divsvc.open(shutil.copy(empty_template, folder / "release.duckdb"))
    own = divsvc.open(shutil.copy(empty_template, folder / "own.duckdb"))
    release.load(folder)
    own.load_items(paths["movies"])
    own.load_ratings(paths["ratings"])
    own.add_pool("p", paths["pool"])
    own.split("s", truth=paths["truth"])
    return [contents(service.database.path, ["created_at", "source", "parameters"]) for service in (release, own)]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, empty_template):
    return read_everything(tmp_path_factory.mktemp("clean") / "files", None, empty_template)


def test_the_clean_files_are_read_right(clean):
    assert [row[2] for row in clean[1]["items"]] == [row[1] for row in TABLES["movies"][1:]]
    assert (
        clean[0]["ratings"]
        == clean[1]["ratings"]
        == [(*r[:3], pd.Timestamp(r[3], unit="s")) for r in TABLES["ratings"][1:]]
    )
    assert [row[1:4] for row in clean[1]["candidates"] if row[1]] == [tuple(row) for row in TABLES["pool"][1:]]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(clean, tmp_path, form, empty_template):
    assert read_everything(tmp_path / "it's a [1] k=5", form, empty_template) == clean


@pytest.mark.parametrize("form", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_rule_files(empty, tmp_path, form):
    empty.load_items({"id": [1, 2, 3], "genres": ["Comédie", "Comédie", "x"]})
    empty.add_pool("p", {"id": [1, 2, 3], "score": [3, 2, 1]})
    (tmp_path / "no.csv").write_text("item\n1\n")
    rules = '[[rule]]\r\nat_most = 0\r\ngenre = "Comédie"\r\n\r\n[[rule]]\r\nexclude = "no.csv"\r\n'
    (tmp_path / "rules.toml").write_bytes(rules.encode(form))
    assert empty.rerank("p", "top", k=1, rules=tmp_path / "rules.toml").to_pandas()["item_id"].tolist() == [3]


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = TableReader(path, (USER._replace(kind="integer"), ITEM, RATING, TIME))
    return table.with_ids("item_id", "id", table.read).to_pydict()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("user,item,time\n1,1,01/02/2024\n", "line 2.*day first or month first"),
        ("user,item,time\n1,1,13/02/2024\n1,2,02/13/2024\n", "line 3.*other way round"),
        ('user,item,rating\n1,1,"1,234"\n', "line 2.*decimals or for thousands"),
        ("user;item;rating\n1;1;4,5\n1;2;4.5\n", "line 3.*one mark"),
        ("user;item\n1.000;1\n", "line 2.*thousands"),
        ("user,item\n1.5,1\n", "line 2.*whole number"),
        ("user,item\n0x1F,1\n", "line 2.*whole number"),
        ("user,item\n99999999999999999999,1\n", "line 2.*whole number"),
        ("user,item\n1,1.23457E+15\n", "line 2.*spreadsheet"),
        ("user,item,time\n1,1,45366.41\n1,2,45293\n", "line 2.*a day's number"),
        ("user,item,time\n1,1,12:30\n", "line 2.*no date"),
        ("user,item\n1,1\n1,NULL\n2,NULL\n", "line 3.*missing"),
        ("user;item;rating\n1;1;1,250\n1;2;1.250\n", "line 2.*decimals or for thousands"),
        ("user,item,time\n1,1,15032024\n", "line 2.*write dates as"),
        ("item,user\n1,1\nTotal,1\n", "line 3.*row of totals"),
        ("user,item,rating\n1,1,4,5\n", "line 2.*4 cells"),
        ("user,item,movieId\n1,1,1\n", "could each be"),
        ("1,1,4\n", "no header line"),
        ("", "empty"),
        (b"PAR1\0\0\x81\x8d\xff", "not text"),
        ("user,item\n1,1\n".encode("utf-16-le"), "byte-order mark"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, content, words):
    with pytest.raises(divsvc.DataError, match=words):
        read(tmp_path / "a.csv", content)


def test_a_name_with_brackets_is_no_pattern(tmp_path):
    (tmp_path / "r1.csv").write_text("user,item\n9,9\n")
    assert read(tmp_path / "r[1].csv", "user,item\n1,2\n") == {"user_id": [1], "item_id": [2]}


def test_the_end_of_a_long_file_can_still_change_its_ids_to_text(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 64)
    monkeypatch.setattr(files, "SAMPLE_BYTES", 100)
    ids = [*map(str, range(100)), "007", "NA", "a\nb"]
    assert read(tmp_path / "a.csv", text([["user", "item"], *([1, key] for key in ids)]))["item_id"] == ids


@pytest.mark.parametrize("word", ["é", "Ã", "São", "naïve café", "€5", "Ðe", "½"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_single_accent_is_enough_to_tell_the_encoding(tmp_path, word, encoding):
    assert read(tmp_path / "a.csv", f"user,item\n1,{word}\n".encode(encoding))["item_id"] == [word]


def test_real_movielens_from_a_spreadsheet(real, movielens, tmp_path):
    folder = shutil.copytree(movielens, tmp_path / "saved", copy_function=shutil.copyfile)
    for name in ("movies", "ratings", "tags"):
        rows = pd.read_csv(folder / f"{name}.csv", keep_default_na=False).sample(frac=1, random_state=0)
        rows.to_csv(folder / f"{name}.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    assert not real.load(folder).changed
