import csv
import shutil
import zipfile

import pandas as pd
import pytest

import divsvc
from divsvc import limits
from divsvc.ingest import delimited
from divsvc.ingest.movies import year_of
from divsvc.ingest.releases import GENRES_100K
from tests.support import contents

MOVIES = [
    (1, "Toy Story (1995)", "Animation|Children's"),
    (2, '"Great Performances" Cats, The (1998)', "Musical"),
    (3, "Tomcat:: Amélie's Desires (1983)", "Horror|Thriller"),
    (4, "No year", "(no genres listed)"),
]
RATINGS = [(1, 1, 5, 964982703), (2, 3, 1, 964982704), (1, 2, 3, 964982705)]
TAGS = [(1, 2, "a::b, 'c'", 964982706)]


def write(path, rows, separator=None, encoding="utf-8", header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        if separator:
            file.writelines(separator.join(map(str, row)) + "\n" for row in rows)
        else:
            csv.writer(file).writerows([header.split(","), *rows])


def as_csv(folder, dash="-", s="s"):
    write(folder / f"movie{s}.csv", MOVIES, header="movieId,title,genres")
    write(folder / f"rating{s}.csv", RATINGS, header="userId,movieId,rating,timestamp")
    write(folder / f"tag{s}.csv", TAGS, header="userId,movieId,tag,timestamp")
    write(folder / f"link{s}.csv", [(1, "0114709", 862), (2, "0113497", "")], header="movieId,imdbId,tmdbId")
    write(folder / f"genome{dash}tags.csv", [(1, "007"), (2, "dark")], header="tagId,tag")
    write(
        folder / f"genome{dash}scores.csv", [(1, 1, 0.5), (1, 2, 0.25), (2, 1, 0.1)], header="movieId,tagId,relevance"
    )


def as_dat(folder, encoding):
    for name, rows in (("movies", MOVIES), ("ratings", RATINGS), ("tags", TAGS)):
        write(folder / f"{name}.dat", rows, "::", encoding)


def as_100k(folder):
    flags = [
        [int(g in genres.replace("(no genres listed)", "unknown").split("|")) for g in GENRES_100K]
        for *_, genres in MOVIES
    ]
    items = [
        (number, title, "01-Jan-1995", "", "", *row) for (number, title, _), row in zip(MOVIES, flags, strict=True)
    ]
    write(folder / "u.item", items, "|", "latin-1")
    write(folder / "u.genre", [*zip(GENRES_100K, range(19), strict=True), ()], "|")
    write(folder / "u.data", RATINGS, "\t")


LAYOUTS = {
    "csv": as_csv,
    "kaggle": lambda folder: as_csv(folder, "_", ""),
    "1m": lambda folder: as_dat(folder, "latin-1"),
    "10m": lambda folder: as_dat(folder, "utf-8"),
    "100k": as_100k,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("zipped", [False, True])
def test_every_layout_gives_the_same_tables(empty, tmp_path, layout, zipped):
    source = tmp_path / "it's r[1] k=5" / "ml-10M100K"
    LAYOUTS[layout](source)
    if zipped:
        with zipfile.ZipFile(source := source.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
            for file in source.with_suffix("").iterdir():
                archive.write(file, f"ml/{file.name}")
                archive.writestr(f"__MACOSX/ml/._{file.name}", b"\0\5\26\7")
    empty.load(source)
    tables = contents(empty.database.path)
    genres = [["Animation", "Children"], ["Musical"], ["Horror", "Thriller"], []]
    assert [row[2:5] for row in tables["items"]] == list(
        zip([m[1] for m in MOVIES], [1995, 1998, 1983, None], genres, strict=True)
    )
    assert tables["ratings"] == [(*row[:3], pd.Timestamp(row[3], unit="s")) for row in sorted(RATINGS)]
    assert [row[2] for row in tables["tags"]] == ([] if layout == "100k" else [TAGS[0][2]])
    if layout in ("csv", "kaggle"):
        assert tables["genome_tags"] == [(1, "007"), (2, "dark")] and len(tables["genome_scores"]) == 3
        assert tables["links"] == [(1, 114709, 862), (2, 113497, None)]
    assert len(tables["item_features"]) == 4
    assert not empty.load(source).changed and contents(empty.database.path) == tables


@pytest.mark.parametrize(
    ("title", "year"),
    [
        ("Babylon 5", None),
        ("Series (2006\u20132007)", 2006),
        ("Series (2007-)", 2007),
        ("Spaced (1999) ", 1999),
        ("Joined\xa0(1981)", 1981),
        ("Tight(1994)", 1994),
        ("Doubled (Other name) (1983))", 1983),
        ("Middle (1957) (Other name)", 1957),
        (" (2019)", 2019),
        ("2001: A Space Odyssey (1968)", 1968),
        ("Remake (1900) (1976)", 1976),
    ],
)
def test_years(title, year):
    assert year_of(title) == year


def test_the_whole_ml_32m_catalogue(empty, movielens, tmp_path):
    source = movielens.parent / "ml-32m-movies" / "movies.csv"
    if not source.exists():
        pytest.skip("needs the ml-32m catalogue beside DIVSVC_MOVIELENS")
    expected = pd.read_csv(source, keep_default_na=False)
    write(tmp_path / "dat" / "movies.dat", expected.itertuples(index=False), "::")
    write(tmp_path / "dat" / "ratings.dat", RATINGS, "::")
    empty.load(tmp_path / "dat")
    items = empty.sql("FROM items").set_index("item_id")
    assert items["title"].tolist() == expected["title"].str.strip().tolist()
    years = {171749: 2006, 27008: 1999, 8359: 1981, 26815: 1994, 98063: 1983, 141628: 1957, 210479: 2019, 51372: 1998}
    assert {item: items["year"][item] for item in years if item in items.index}.items() <= years.items()
    assert not empty.load_items(items[["title", "year", "genres"]]).changed


@pytest.mark.parametrize(
    ("file", "line", "words"),
    [
        ("ratings.csv", "1,x,3,5", "movieId 'x' is not a whole number"),
        ("ratings.csv", "1,1.5,3,5", "not a whole number"),
        ("ratings.csv", "1,4,inf,5", "not a finite number"),
        ("ratings.csv", "1,4,,5", "rating is missing"),
        ("ratings.csv", "1,4,45,5", "outside"),
        ("ratings.csv", "1,4,3", "3 cells"),
        ("ratings.csv", "1,4,3,soon", "not a date"),
        ("ratings.csv", "1,99,3,5", "1 unknown item"),
        ("ratings.csv", "1,1,3,5", "1 duplicate: item 1 for user 1 .line 2 and"),
        ("movies.csv", "1,Again (2000),Drama", "duplicate: item 1"),
        ("movies.csv", "9,Comma, The (2000),Drama", "needs quotes"),
        ("movies.csv", '9,Open (2000),"Drama\n10,Next (2001),Drama', "quote"),
        ("genome-scores.csv", "2,3,0.5", "not a genome tag"),
        ("genome-scores.csv", "2,1,0.6", "duplicate"),
    ],
)
@pytest.mark.parametrize("block", [30, 2**20])
def test_a_bad_row_is_named_and_nothing_is_written(empty, tmp_path, monkeypatch, file, line, words, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    as_csv(folder := tmp_path / "ml")
    text = (folder / file).read_text()
    before = contents(empty.database.path)
    (folder / file).write_text(f"{text}\n{line}\n")
    with pytest.raises(divsvc.DataError, match=words) as error:
        empty.load(folder)
    assert file in str(error.value) and f"line {text.count(chr(10)) + 2}" in str(error.value)
    assert contents(empty.database.path) == before


def test_a_newer_edition_takes_update_and_old_runs_stay_whole(svc, simulated, tmp_path):
    old = svc.rerank("personal", name="home")
    shown = svc.show("home")
    newer = shutil.copytree(simulated, tmp_path / "newer")
    gone = shown["item_id"][0]
    for name in ("movies", "ratings", "genome-scores"):
        rows = pd.read_csv(newer / f"{name}.csv").query(f"movieId != {gone}")
        rows.assign(**{"genres": "Drama"} if name == "movies" else {}).to_csv(newer / f"{name}.csv", index=False)
    before = contents(svc.database.path)
    with pytest.raises(divsvc.DataError, match="update"):
        svc.load(newer)
    assert contents(svc.database.path) == before
    assert svc.load(newer, update=True).changed == ["items", "ratings", "genome_scores"]
    assert not svc.load(newer).changed
    assert svc.show("home:1").drop(columns="genres").equals(shown.drop(columns="genres"))
    assert gone not in svc.show("home")["item_id"].tolist()
    assert gone not in svc.build_pool("all", size=1000).to_pandas()["item_id"].tolist()
    assert svc.features().version == 2 and len(svc.sql("FROM pools WHERE name = 'popular'")) == 2
    again = svc.rerank(**old.arguments(), publish=False)
    assert gone in old.to_pandas()["item_id"].tolist()
    assert gone not in again.to_pandas()["item_id"].tolist()
    for result in (svc.explain(old, 1), svc.evaluate(old)):
        assert any("ratings and items have changed" in note for note in result.notes)


def test_another_catalogue_is_refused_even_with_update(svc, tmp_path):
    as_csv(tmp_path / "ml")
    with pytest.raises(divsvc.DataError, match="not an edition"):
        svc.load(tmp_path / "ml", update=True)


def test_sources_that_are_no_release(empty, tmp_path, monkeypatch):
    as_csv(tmp_path / "two" / "a")
    as_csv(tmp_path / "two" / "b")
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    whole = shutil.make_archive(tmp_path / "whole", "zip", tmp_path / "two" / "a")
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100)
    for source, words in [
        ("two", "several releases"),
        ("cut.zip", "whole zip"),
        ("none", "neither"),
        (whole, "unpacked size"),
    ]:
        with pytest.raises(divsvc.DivsvcError, match=words):
            empty.load(tmp_path / source)


def test_simulated_data_overwrites_only_its_own_files(tmp_path):
    sizes = {"movies": 40, "users": 10, "ratings": 50, "genome_movies": 0}
    assert divsvc.simulate(tmp_path / "own", **sizes) == divsvc.simulate(tmp_path / "own", **sizes)
    (tmp_path / "movies.csv").write_text("precious")
    with pytest.raises(divsvc.OptionError, match="holds other files"):
        divsvc.simulate(tmp_path, **sizes)
    assert (tmp_path / "movies.csv").read_text() == "precious"
