"""The bounds on an expression's memory and work."""

import random
from datetime import date

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import divsvc
from divsvc.methods.rules import deadline
from divsvc.methods.rules.expressions import parse_expressions
from divsvc.methods.sized_cache import SizedCache
from divsvc.reranking import expression_cost, private_database
from divsvc.reranking.expression_syntax import check_syntax

ATTRIBUTES = {
    "title": ["Toy Story (1995)", "Heat", "Amélie", 'It\'s a "Wonderful", Life'],
    "price": [5, 25.5, 60, 120],
    "tags": ["a|b", "b|ea", "", "c:1|d:2"],
    "sizes": ["36 38", "40 41", "38 42", "44 45"],
    "released": [date(2020, 1, 1), date(2021, 6, 1), date(2022, 1, 1), date(2023, 12, 24)],
    "description": ["lorem ipsum " * 2_000, "dolor", "sit", "amet"],
}
CODES = [f"{number:036}" for number in range(9_999)]


def find_matches(condition, **parameters):
    rule = {"exclude_where": condition, "parameters": parameters}
    result = divsvc.diversify([4, 3, 2, 1], None, 4, "top", attributes=ATTRIBUTES, rules=[rule])
    return sorted({0, 1, 2, 3} - set(result.indices))


def nest(template, depth, innermost="title"):
    for _ in range(depth):
        innermost = template.replace("#", innermost)
    return innermost


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (nest("#::BLOB::BIT::VARCHAR", 8), "type BIT"),
        (nest("#::BYTEA::TEXT", 8, "'é'"), "type BYTEA"),
        (nest("#::JSON::VARCHAR", 8), "type JSON"),
        ("title::STRUCT(a VARCHAR)", "type STRUCT"),
        ("title::VARCHAR[][]", "type LIST"),
        ("b'0101'", "bit constant"),
        ("9" * 50, "digits"),
        (nest("split(#, '')::VARCHAR", 12), "times the size"),
        (nest("split(#, '')::VARCHAR", 12, "'abc'"), "times the size"),
        (nest("CAST(CAST(# AS TEXT[]) AS TEXT)", 20, "tags"), "times the size"),
        (nest("[#]::VARCHAR", 30, "''''"), "constants and parameters"),
        (nest("strftime(DATE '2020-01-01', replace(#, '0', '%'))", 7, "'%c'"), "times the size"),
        (nest("nfc_normalize(#)", 30), "times the size"),
        ("regexp_extract(title, '((.*))', ['a', 'b'])", "no list"),
        ("list_transform(tags, lambda tag: tags)", "list of lists"),
        ("lower(title -> 'a')", "lambda"),
        (nest("nullif(#, 'a')", 30), "query plan"),
        (nest("split_part(#, ',', 1)", 20), "query plan"),
        (nest("(# IN ('a', 'b', 'c', 'd'))::VARCHAR", 15), "query plan"),
        (nest("(# LIKE 'a%')::VARCHAR", 30), "query plan"),
        (nest("CASE # WHEN 1 THEN 1 WHEN 2 THEN 2 END", 40, "price"), "another CASE"),
        (nest("CASE a.when + # WHEN 1 THEN 1 WHEN 2 THEN 2 END", 40, "price"), "another CASE"),
        (nest("CASE\u00a0#\u00a0WHEN 1 THEN 1 WHEN 2 THEN 2 END", 20, "price"), "another CASE"),
        (f"CASE len([{'1,' * 2_000}1]) {'WHEN 1 THEN 1 ' * 300} END", "too long"),
        (" OR ".join([r"regexp_matches(title, '\pL{400}')"] * 50), "operations for its constants"),
        (r"regexp_matches(title, title || '\pL{400}')", "operations for each item"),
    ],
    ids=lambda value: value[:40],
)
def test_growth_is_rejected_before_evaluation(monkeypatch, value, message):
    monkeypatch.setattr(private_database, "_run_in_batches", None)
    with pytest.raises(divsvc.OptionError, match=message):
        find_matches(f"({value}) IS NULL")


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (" OR ".join(["len(CASE WHEN price > 1 THEN $codes END) = 0"] * 10), "bytes for each item"),
        (" OR ".join(["title IN $codes"] * 300), "bytes for its constants"),
        (
            "$codes::VARCHAR LIKE $codes::VARCHAR",
            "operations",
        ),
    ],
    ids=["per item", "constants", "work"],
)
def test_a_large_parameter_is_not_multiplied(monkeypatch, condition, message):
    monkeypatch.setattr(private_database, "_run_in_batches", None)
    with pytest.raises(divsvc.OptionError, match=message):
        find_matches(condition, codes=CODES)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("tags::VARCHAR LIKE '%b%'", [0, 1]),
        ("'story' IN split(lower(strip_accents(trim(title))), ' ')", [0]),
        ("38 IN string_split(sizes, ' ')::INTEGER[]", [0, 2]),
        ("split_part(split_part(title, '(', 2), ')', 1) = '1995'", [0]),
        ("'c' IN list_transform(tags, lambda tag: split(tag, ':')[1])", [3]),
        ("list_bool_or(list_transform(tags, lambda tag: contains(lower(title), tag)))", [1]),
        ("strftime(released, '%Y-%m') || '/' || price::INT::TEXT = '2022-01/60'", [2]),
        (r"regexp_matches(title, '\(\d{4}\)$') OR regexp_full_match(title, '\pL{5,20}')", [0, 2]),
        (r"regexp_matches(description, '\b' || sizes || '\b|^sit')", [2]),
        ("CASE year(released) WHEN 2020 THEN CASE price WHEN 5 THEN 1 END WHEN 2021 THEN 2 END IN (1, 3)", [0]),
        ("coalesce(nullif(nullif(title, 'Heat'), ''), 'none') COLLATE NOCASE = 'NONE'", [1]),
        ("released::TIMESTAMP WITH TIME ZONE < '2020-06-01' AND TRY_CAST(sizes AS INT) IS NULL", [0]),
        ("title = 'select; CASE CASE' /* with a window */ OR title[1:2] = 'He'", [1]),
        (" OR ".join(f"lower(description) LIKE '%{word}%'" for word in [*range(200), "amet"]), [3]),
        (f"price::INT IN ({', '.join(map(str, range(100, 1_500)))})", [3]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_ordinary_expressions_are_evaluated(condition, expected):
    assert find_matches(condition) == expected


@pytest.mark.parametrize("condition", ["title IN $codes", "title = ANY($codes)", "list_has_any(tags, $codes)"])
def test_the_longest_parameter_is_accepted(condition):
    assert find_matches(condition, codes=[*CODES, "c:1" if "tags" in condition else ATTRIBUTES["title"][3]]) == [3]


def test_batches_give_the_same_values(monkeypatch):
    monkeypatch.setattr(expression_cost, "QUERY_WORK", 1)
    assert find_matches("'b' = ANY(tags) OR price > 100") == [0, 1, 3]


def test_no_expression_is_evaluated_after_the_deadline():
    with deadline.time_limit(0), pytest.raises(divsvc.LimitError, match="time limit"):
        find_matches("price > 1")


def test_cached_results_are_charged_for_their_parameters():
    cache = SizedCache(max_bytes=100_000, max_entries=50)
    for number in range(100):
        cache[number] = np.zeros(1)
    assert list(cache) == list(range(50, 100))
    conditions = [
        parse_expressions("rule", {"where": "title IN $codes", "parameters": {"codes": CODES[start:300]}}, ["where"])
        for start in range(10)
    ]
    for condition in conditions:
        cache[condition["where"]] = np.zeros(1)
    assert list(cache) == [condition["where"] for condition in conditions[-2:]]
    cache["large"] = np.zeros(100_000)
    assert list(cache) == ["large"]


def test_size_bounds_hold_for_random_expressions():
    """DuckDB's own result is the reference."""
    items = pa.table(
        {"title": ["'a', \"ß\" \\ \ufb2c [%c]"], "tags": [["'", "", "NULL", "[,]"]], "price": [-1 / 3e300]}
    )
    templates = {
        ("text", "text"): [
            *("upper(#)", "nfc_normalize(#)", "replace(#, 'a', '''')", "(# || price)", "concat(#, title)", "#[2:]"),
            *("coalesce(NULL, #)", "if(price < 0, #, 'x')", "CASE WHEN price > 0 THEN '' ELSE # END", "len(#)::TEXT"),
        ],
        ("text", "list"): ["split(#, '')", "list_transform(tags, lambda tag: #)", "TRY_CAST(# AS TEXT[])"],
        ("list", "list"): ["(# || tags)", "(# + ['a'])", "list_sort(#)", "greatest(#, tags)", "#[:3]"],
        ("list", "text"): ["#::VARCHAR", "list_max(#)", "#[1]"],
    }
    generator = random.Random(0)
    columns = {name: expression_cost._measure_column(items[name]) for name in items.column_names}
    checked_count = 0
    with duckdb.connect() as connection:
        connection.register("items", items)
        for _ in range(60):
            text, kind = generator.choice([("title", "text"), ("tags", "list"), ("price::TEXT", "text")])
            for _ in range(4):
                target = generator.choice(["text", "list"])
                text, kind = generator.choice(templates[kind, target]).replace("#", text), target
            try:
                size = expression_cost._Estimator(columns, {}).estimate(check_syntax(text).tree).size
            except divsvc.OptionError:
                continue
            ((value,),) = connection.execute(f"SELECT {text} FROM items").fetchall()
            elements = np.atleast_1d(value)
            assert sum(len(element or "") for element in elements) <= size.characters, text
            assert len(elements) <= size.element_count, text
            checked_count += 1
    assert checked_count > 40
