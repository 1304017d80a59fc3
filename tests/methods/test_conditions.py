"""What an expression can say about an item, and what it is refused."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.reranking import private_database

TODAY = datetime.now(UTC).date()
ATTRIBUTES = {
    "price": [5, 25.5, np.nan, 120],
    "Brand": pd.Categorical(["acme", "o'neil", None, "zeta"]),
    "released": [date(2020, 1, 1), TODAY - timedelta(10), None, TODAY + timedelta(10)],
    "seen": ["2020-01-01", "2021-06-01", "", "2022-01-01"],
    "sponsored": [True, False, None, True],
    "tags": ["a|b", "b", "", "c"],
    "list price": pd.Series(["1,5", "20,25", "", "3"]),
    "mixed": [1, "x", None, 2.5],
}
GENRES = [["Drama"], ["Drama", "War"], [], ["Comedy"]]


def rerank(rule):
    return divsvc.diversify([4, 3, 2, 1], None, 4, "top", genres=GENRES, attributes=ATTRIBUTES, rules=[rule])


def matching(condition, **fields):
    return sorted({0, 1, 2, 3} - set(rerank({"exclude_where": condition, **fields}).indices))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("price > 20", [1, 3]),
        ("NOT price > 20", [0]),
        ("price IS NULL -- no price yet", [2]),
        ("brand IN ('acme', 'zeta') AND sponsored", [0, 3]),
        ("upper(brand) LIKE 'O''%' OR regexp_matches(brand, '^z')", [1, 3]),
        ("replace(brand, '''', '') = 'oneil'", [1]),
        ("released > DATE '2020-06-01'", [1, 3]),
        ("released BETWEEN current_date - INTERVAL 30 DAY AND CURRENT_DATE", [1]),
        ("extract(year FROM seen) >= 2021", [1, 3]),
        ("'Drama' IN genres", [0, 1]),
        ("'b' = ANY(tags)", [0, 1]),
        ("list_has_any(genres, ['War', 'Comedy'])", [1, 3]),
        ("len(list_filter(tags, lambda tag: tag > 'a')) > 0", [0, 1, 3]),
        ("CASE WHEN sponsored THEN price::DECIMAL(9, 2) < 10 ELSE coalesce(price, 0) = 0 END", [0, 2]),
        ('"list price" < 2', [0]),
        ("mixed = 'x'", [1]),
        ("item_id % 2 = 1", [1, 3]),
        ("true", [0, 1, 2, 3]),
    ],
)
def test_conditions(condition, expected):
    assert matching(condition) == expected


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("price > $value", np.int64(20), [1, 3]),
        ("brand = $value", "o'neil", [1]),
        ("brand = $value", "x' OR true OR '", []),
        ("brand IN $value", {"acme", "zeta"}, [0, 3]),
        ("brand IN $value", [], []),
        ("seen < $value", date(2021, 1, 1), [0]),
        ("seen < $value", pd.Timestamp("2021-06-01 01:00", tz="Europe/Berlin"), [0]),
    ],
)
def test_parameters_are_values_and_survive_json(condition, value, expected):
    assert matching(condition, parameters={"value": value}) == expected
    request = rerank({"exclude_where": condition, "parameters": {"value": value}}).settings
    assert divsvc.Request.from_params(json.loads(json.dumps(request.to_params()))) == request


def test_a_run_records_its_day_and_settings_do_not():
    request = rerank({"exclude_where": "released < current_date"}).settings
    assert request.to_params()["rules"][0]["today"] >= TODAY.isoformat()
    assert request.arguments()["rules"] == [{"exclude_where": "released < current_date"}]
    assert matching("released < current_date", today="2020-01-02") == [0]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("prize > 20", "did you mean 'price'"),
        ('brand = "acme"', "single quotes"),
        ("price >", "syntax"),
        ("price > $limit", "no value"),
        ("brand > 3", "'Brand' is text"),
        ("brand", "'acme' has the wrong type"),
        ("true; SELECT 1", "one expression"),
        ("true FROM items", "one expression"),
        ("true) OR (false", "syntax"),
        ("price > (SELECT 1)", "subquery"),
        ("price = ANY(SELECT unnest([1]) FROM range(3))", "subquery"),
        ("price > avg(price) OVER ()", "window"),
        ("max(price) > 1", "function max"),
        ("COLUMNS(*) IS NULL", "star"),
        ("items IS NULL", "no column"),
        ("random() < 0.5", "function random"),
        ("released < now()", "current_date"),
        ("released < current_timestamp", "current_date"),
        ("current_setting('threads') = 1", "function current_setting"),
        ("len(repeat(brand, 2)) > 1", "function repeat"),
        ("replace(brand, 'a', 'aa') = ''", "one character"),
        ("list_filter([1, 2], lambda n: n > price) = []", "item's columns"),
        ("tags::VARCHAR[3] IS NULL", "type"),
        (" || ".join(["brand"] * 20) + " = ''", "join at most"),
    ],
)
def test_what_is_refused(condition, words):
    with pytest.raises(divsvc.OptionError, match=words):
        matching(condition)


def test_no_file_is_read(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("price\n5\n")
    for condition in (f"price IN (FROM read_csv('{path}'))", f"EXISTS (FROM '{path}')", f"read_text('{path}') = ''"):
        with pytest.raises(divsvc.OptionError, match="not allowed"):
            matching(condition)


def test_a_slow_expression_is_stopped(monkeypatch):
    monkeypatch.setattr(private_database, "SECONDS", 0.005)
    rule = {"exclude_where": " OR ".join(f"regexp_matches((item_id + {n})::VARCHAR, '[a-z]1')" for n in range(50))}
    many_items = {"price": np.zeros(1_000_000)}  # DuckDB looks at its clock only now and then
    with pytest.raises(divsvc.LimitError, match="simplify"):
        divsvc.diversify_batch([[0]], [[0]], None, 1, "top", attributes=many_items, rules=rule)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"where": "sponsored"}, "position"),
        ({"where": "sponsored", "position": 5}, "past the list"),
        ({"boost": 0.2}, "every item"),
        ({"boost": "1 / (price - 5)"}, "inf for item 0"),
        ({"at_most": 1, "where": "sponsored", "first": 2, "within": 2}, "not both"),
        ({"at_most": 1, "where": "sponsored", "parameters": {"limit": 1}}, r"no \$limit"),
        ({"exclude_where": "price > $limit", "parameters": {"limit": np.nan}}, "finite"),
        ({"exclude_where": 3}, "text"),
        ({"pin": 0, "position": 1, "insert": "yes"}, "true or false"),
        ({"max_similarity": 90}, "from 0 to 1"),
    ],
)
def test_a_bad_rule_is_named(rule, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        rerank(rule)


def test_where_keeps_a_boost_from_the_items_that_it_would_fail_on():
    assert rerank({"boost": "ln(price - 5)", "where": "price > 5"}).indices.tolist() == [3, 1, 0, 2]


def test_a_condition_that_no_item_meets_is_noted():
    assert "No item meets the condition of rule 1" in rerank({"at_most": 1, "where": "brand = 'Acme'"}).notes[0]
