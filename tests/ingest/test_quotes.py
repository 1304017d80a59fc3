"""A quote never swallows rows, and cells that are quoted properly come back as they were written."""

import csv
import io
import random

import pytest

import divsvc
from divsvc.ingest import delimited, quotes
from tests.ingest.sources import ITEMS, cells, write


@pytest.fixture(params=["one block", "many blocks"], autouse=True)
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(delimited, "BLOCK", 50)
        monkeypatch.setattr(quotes, "LONGEST_CELL", 300)


def typed(titles, separator):
    rows = [["id", "title", "category"], *([f"N{number}", title, "news"] for number, title in enumerate(titles))]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "titles",
    [
        ['"We won, says coach', "Rates rise", 'A new 55" screen'],
        ['"We won', "Rates rise", 'A screen of 55"'],
        ['"We won', 'He said "no"'],
        ['"Never closed', "Rates rise"],
        ['"Yes" she said', '"Heroes"', '"A" or "B"'],
        ['"Heroes"', *["Rates rise"] * 200, 'A 55" screen'],
        [*["Rates rise"] * 200, '"We won', *["Rates fall"] * 200, 'Up to 55"'],
        ['"', "Rates rise", '"'],
    ],
)
def test_titles_between_tabs_are_kept_as_typed(tmp_path, titles):
    assert cells(write(tmp_path / "news.tsv", typed(titles, "\t")), ITEMS)["title"] == titles


def test_a_stray_quote_and_a_cell_of_many_lines_in_one_file(tmp_path):
    content = 'id\ttitle\tcategory\n1\t"We won\tsport\n2\t"Two\nlines"\tart\n3\t55" screen\ttech\n'
    assert cells(write(tmp_path / "news.tsv", content), ITEMS)["title"] == ['"We won', "Two\nlines", '55" screen']


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("above", [0, 200])
@pytest.mark.parametrize("below", [["Rates rise", 'Up to 55"'], ['A 55" screen'], ["Rates rise"], [], ['"Heroes"']])
def test_an_open_quote_in_csv_is_refused_at_its_line(tmp_path, separator, above, below):
    content = typed([*["Plain"] * above, '"We won', *below], separator)
    with pytest.raises(divsvc.DataError, match=f"line {above + 2}: a quote"):
        cells(write(tmp_path / "news.csv", content), ITEMS)


@pytest.mark.parametrize(
    "rows",
    [
        '1,"We won, says coach,sport\n2,Rates, up,money\n3,Up, to 55",tech\n',
        '1,"We won\n2,Rates,money\n3,55",tech\n',
        '1\t"We won\n2\tRates\tmoney\n3\t55"\ttech\n',
        'a,"We won,sport\nb,Rates,money\nc,55",tech\n',
    ],
)
def test_stray_quotes_that_pair_up_across_untidy_rows_are_refused(tmp_path, rows):
    header = "id\ttitle\tcategory\n" if "\t" in rows else "id,title,category\n"
    with pytest.raises(divsvc.DataError, match="line 2: a quote opens here"):
        cells(write(tmp_path / "news.csv", header + rows), ITEMS)


@pytest.mark.parametrize("title", ["Made in\n2019, in Rome", "1 High St\nLondon,UK", "Sizes:\n8, 10\n12, 14"])
def test_lines_with_commas_in_a_quoted_cell_are_not_rows(tmp_path, title):
    assert cells(write(tmp_path / "a.csv", f'id,title\n1,"{title}"\n'), ITEMS)["title"] == [title]


def test_quotes_that_open_no_cell_are_text_in_csv(tmp_path):
    titles = ['A 55" screen', '"Yes" she said', 'A 12" single']
    assert cells(write(tmp_path / "news.csv", typed(titles, ",")), ITEMS)["title"] == titles


@pytest.mark.parametrize("separator", ";,\t")
def test_quotes_escaped_with_a_backslash(tmp_path, separator):
    titles = ['The "Blue" Boat', '"Blue"', 'Up to 55"', "Plain", f'5"{separator} wide', '"']
    rows = [["id", "title"], *([str(number), title] for number, title in enumerate(titles))]
    lines = [separator.join('"' + cell.replace('"', '\\"') + '"' for cell in row) for row in rows]
    assert cells(write(tmp_path / "books.csv", "\n".join(lines)), ITEMS)["title"] == titles


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_the_csv_module_writes_comes_back(tmp_path, separator, quoting):
    rng = random.Random(0)
    pieces = ["word", "two words", '"', '"', ", ", "; ", "\n", "\n\n", "\\", "é"]
    rows = [[str(number), *("".join(rng.choices(pieces, k=rng.randrange(5))) for _ in "ab")] for number in range(1500)]
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows([["id", "title", "category"], *rows])
    read = cells(write(tmp_path / "items.csv", out.getvalue()), ITEMS)
    assert [list(row) for row in zip(*read.values(), strict=True)] == rows


def test_any_titles_between_tabs_keep_their_rows(tmp_path):
    rng = random.Random(1)
    for _ in range(100):
        titles = ["".join(rng.choices(['"', "word", " ", ","], k=3)) for _ in range(8)]
        read = cells(write(tmp_path / "news.tsv", typed(titles, "\t")), ITEMS)
        assert read["id"] == [f"N{number}" for number in range(8)]
        assert read["category"] == ["news"] * 8
