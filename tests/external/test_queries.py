"""Reading queries on a real PostgreSQL gives what the same rows give from memory."""

import re
import traceback
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest

import divsvc
from divsvc.external import queries, read_query
from tests.support import ROOT, cli, contents

FIRST = "00000000-0000-4000-8000-000000000001"
SECOND = "00000000-0000-4000-8000-000000000002"
SHOP = f"""
CREATE TABLE products (
    sku text, title varchar(40), genres text[], price numeric, released date, in_stock boolean, embedding real[]
);
INSERT INTO products VALUES
    ('007', 'Café 100%', '{{tea,"hot drinks"}}', NULL, NULL, true, '{{1,0}}'),
    ('A', NULL, '{{}}', NULL, '2026-12-01', false, '{{0,1}}'),
    ('B', 'Mug', '{{gifts}}', 5, '2026-01-31', NULL, '{{0.5,0.5}}'),
    ('C', 'Pot', NULL, 120.25, '2025-01-01', true, '{{1,1}}');
CREATE TABLE events (shopper uuid, sku text, stars numeric(2, 1), at timestamptz);
INSERT INTO events VALUES
    ('{FIRST}', '007', 4.5, '2026-12-01 12:00+02'), ('{SECOND}', 'A', 3, '2026-12-02 00:00+00'),
    ('{SECOND}', 'C', 1, '2026-12-03 00:00-05');
"""
PRODUCTS = {
    "sku": ["007", "A", "B", "C"],
    "title": ["Café 100%", None, "Mug", "Pot"],
    "genres": [["tea", "hot drinks"], [], ["gifts"], None],
    "price": [None, None, 5, 120.25],
    "released": [None, date(2026, 12, 1), date(2026, 1, 31), date(2025, 1, 1)],
    "in_stock": [True, False, None, True],
    "embedding": [[1, 0], [0, 1], [0.5, 0.5], [1, 1]],
}
PAIRS = {"user_id": [FIRST, SECOND, SECOND], "item_id": ["007", "A", "C"]}
STARS = [4.5, 3, 1]
TIMES = [datetime(2026, 12, 1, 10), datetime(2026, 12, 2), datetime(2026, 12, 3, 5)]
COMPARED = ("items", "item_attributes", "ratings", "users", "candidates")


@pytest.fixture
def shop(url, pg):
    pg.execute(SHOP)
    pg.execute(f"ALTER DATABASE {pg.info.dbname} SET timezone = 'Asia/Tokyo'")
    return url


@pytest.mark.parametrize("fetched_rows", [1, 2, 1000])
def test_queries_load_what_the_same_rows_do(shop, tmp_path, monkeypatch, fetched_rows):
    monkeypatch.setattr(queries, "FETCHED_ROWS", fetched_rows)
    queried = divsvc.open(tmp_path / "queried.duckdb")
    pairs = "shopper AS user_id, sku AS item_id"
    results = [
        queried.load_items(shop, query="SELECT * FROM products WHERE sku LIKE '%' AND sku <> ':x';"),
        queried.upsert_items(shop, query="SELECT sku, 'Big mug' AS title FROM products WHERE sku = 'B'"),
        queried.append_ratings(shop, query=f"SELECT {pairs}, stars AS rating, at AS rated_at FROM events"),
        queried.add_pool("mine", shop, query=f"WITH e AS (TABLE events) SELECT {pairs}, stars AS score FROM e"),
    ]
    given = divsvc.open(tmp_path / "given.duckdb")
    given.load_items(PRODUCTS)
    given.upsert_items({"sku": ["B"], "title": ["Big mug"]})
    given.append_ratings(PAIRS | {"rating": STARS, "rated_at": TIMES})
    given.add_pool("mine", PAIRS | {"score": STARS})
    found = contents(queried.database.path)
    expected = contents(given.database.path)
    for table in COMPARED:
        assert found[table] == expected[table], table
    assert "hunter2" not in repr([found, results])


def test_json_arrays_and_large_numeric_ids(url, empty):
    query = """SELECT 9007199254740993::numeric AS item_id, '["x", "y"]'::jsonb AS genres, '[1,2]' AS embedding"""
    empty.load_items(url, query=query)
    assert contents(empty.database.path)["items"][0][0] == 9007199254740993
    assert list(empty.sql("FROM items")["genres"][0]) == ["x", "y"]


def test_char_ids_match_the_same_ids_as_text(url, pg, abcd):
    pg.execute(
        """
        CREATE DOMAIN sku AS char(8);
        CREATE TABLE scores (user_id char(8), item_id sku, score int);
        INSERT INTO scores VALUES ('ann', 'A', 1), ('ann', 'B', 2)
        """
    )
    abcd.add_pool("mine", url, query="TABLE scores")
    abcd.rerank("mine", "top", name="home")
    assert abcd.recommend("ann", "home")["item_key"].tolist() == ["B", "A"]


def test_values_are_read_whatever_the_output_settings(url, pg):
    pg.execute("CREATE TYPE mood AS ENUM ('very sad', 'glad')")
    settings = [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = iso_8601",
        "TimeZone = 'Asia/Tokyo'",
        "bytea_output = escape",
    ]
    for setting in [*settings, "extra_float_digits = -10"]:
        pg.execute(f"ALTER DATABASE {pg.info.dbname} SET {setting}")
    expected = {
        "'03/02/2024'::date": date(2024, 2, 3),  # the query keeps the session's field order
        "'03/02/2024 10:00'::timestamp": datetime(2024, 2, 3, 10),
        "'03/02/2024 10:00'::timestamptz": datetime(2024, 2, 3, 1, tzinfo=UTC),  # and its time zone
        "'2 days 3 hours'::interval": timedelta(days=2, hours=3),
        "'11:00+02'::timetz": "11:00:00+02",
        "1 / 3::float8": 1 / 3,
        "1200.5::money": Decimal("1200.50"),
        "ARRAY[(-3)::money]": [Decimal(-3)],
        "'{a,b}'::char(4)[]": ["a", "b"],
        "'a '::varchar": "a ",
        "'very sad'::mood": "very sad",
        "'\\xff00'::bytea": b"\xff\x00",
        """'{"a": [1]}'::jsonb""": {"a": [1]},
    }
    columns = ", ".join(f"{expression} AS c{index}" for index, expression in enumerate(expected))
    [row] = read_query(url, f"SELECT {columns}").to_pylist()
    assert dict(zip(expected, row.values(), strict=True)) == expected


def test_a_numeric_nan_is_a_missing_attribute_and_no_score(url, empty):
    rows = "(VALUES (1, 'NaN'::numeric), (2, 9.5), (3, 120)) AS v (item_id, price)"
    empty.load_items(url, query=f"SELECT *, 'tea' AS genres FROM {rows}")
    prices = empty.sql("SELECT item_id, value, type FROM item_attributes JOIN attribute_types USING (name) ORDER BY 1")
    assert prices.to_numpy().tolist() == [[2, "9.5", "number"], [3, "120", "number"]]
    with pytest.raises(divsvc.DataError, match="score"):
        empty.add_pool("mine", url, query=f"SELECT item_id, price AS score FROM {rows}")


def test_a_value_that_python_cannot_represent_names_its_column_and_a_remedy(url):
    values = [
        "'infinity'::date",
        "'-infinity'::timestamp",
        "'infinity'::timestamptz",
        "'0044-03-15 BC'::date",
        "'12000-01-01'::date",
        "'{infinity}'::date[]",
        "'[2020-01-01,infinity)'::daterange",
        "'24:00'::time",
    ]
    for value in values:
        rows = f'(VALUES (current_date, NULL), (current_date, {value})) AS v (added, "Valid to")'
        with pytest.raises(divsvc.DataError, match="column 'Valid to'") as caught:
            read_query(url, f"SELECT * FROM {rows}")
        remedy = re.search(r"nullif\(.*\)", str(caught.value))[0]
        assert read_query(url, f"SELECT {remedy} AS value FROM {rows}")["value"].to_pylist() == [None, None]


def test_a_query_with_no_rows_keeps_its_columns(shop):
    table = read_query(shop, "SELECT sku, title FROM products WHERE false")
    assert (table.column_names, len(table)) == (["sku", "title"], 0)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM products RETURNING *",
        "WITH gone AS (DELETE FROM products RETURNING *) SELECT * FROM gone",
        "SELECT 1 AS item_id; COMMIT; DELETE FROM products",
        "SELECT missing FROM products",
        "SELECT sku, sku FROM products",
        "",
    ],
)
def test_a_bad_query_is_refused_and_changes_nothing(shop, pg, empty, query):
    with pytest.raises(divsvc.DivsvcError) as caught:
        empty.load_items(shop, query=query)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not isinstance(caught.value.__cause__, psycopg.Error)
    assert pg.execute("TABLE products").rowcount == 4
    assert empty.sql("FROM items").empty


def test_a_url_without_a_query_is_refused_without_its_password(url, abcd):
    calls = [
        abcd.load_items,
        abcd.load_ratings,
        abcd.upsert_items,
        abcd.append_ratings,
        lambda source: abcd.add_pool("mine", source),
        lambda source: divsvc.diversify_frame(source, PRODUCTS),
    ]
    for call in calls:
        with pytest.raises(divsvc.OptionError, match="give a query") as caught:
            call(url)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(divsvc.OptionError, match="source is a database's URL"):
        abcd.load_items("items.csv", query="SELECT 1")


def test_the_manuals_job_runs_twice(shop, pg, tmp_path, monkeypatch):
    pg.execute("CREATE VIEW scores AS SELECT DISTINCT shopper, p.sku, ascii(p.sku) AS score FROM events, products p")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", shop)
    for _ in range(2):
        exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/postgres.md").read_text(), re.S)[1], {})
    served = pg.execute("SELECT item_id FROM home_lists WHERE user_id = %s ORDER BY rank", [FIRST])
    assert [item for (item,) in served] == divsvc.open().show("home", FIRST)["item_key"].tolist()


def test_commands_read_queries_and_never_print_a_password(shop, tmp_path):
    db = ("--db", tmp_path / "a.duckdb")
    cli("load-items", shop, "--query", "TABLE products", *db)
    cli("pool", "dear", "--from", shop, "--query", "SELECT sku, price AS score FROM products WHERE price > 0", *db)
    assert divsvc.open(db[1]).rerank("dear", "top").to_pandas()["item_key"].tolist() == ["C", "B"]
    for command in ("load-items", "load", "show"):
        done = cli(command, shop, *db, check=False)
        assert done.returncode == 1
        assert "hunter2" not in done.stderr
