"""Attributes' types, which are inferred for the stored values, and the formats of the catalogue's columns.

The inference is that of release 0.2.0, frozen here so that changes to `divsvc.ingest` don't change the result.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

SAMPLE_SIZE = 100
MAX_EXACT_FLOAT = 2**53
MISSING = {"", r"\n", "null", "na", "n/a", "#n/a", "<na>", "none", "nat", "nan"}
BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], "true") | dict.fromkeys(
    ["false", "f", "no", "n", "0"], "false"
)
TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f\u2009\u2019", "--   '")
NUMBER = r"[-+\u2212\u2013]?([\d.,'\u2019 \xa0\u202f\u2009]*\d[.,]?([eE][-+]?\d+)?|(?i:inf(inity)?))"
CODE = r"[-+]?0\d.*|\d+[eE]\d+|\+[\d ]{7,}|-?\d{20,}"
CLOCK = r"(?:[T ](\d{1,2}):(\d\d)(?::(\d\d)(\.\d{1,6})?\d{0,3})? ?(?:([-+]\d\d(?::?\d\d)?)|Z|UTC)?)?"
YEAR_FIRST = r"([12]\d{3}|9999)[-/](\d{1,2})[-/](\d{1,2})" + CLOCK
YEAR_LAST = r"(\d{1,2})[-/.](\d{1,2})[-/.]([12]\d{3}|9999)" + CLOCK
MONTH_NAME = r"(\d{1,2}[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d{1,2},? )\d{4}"


def upgrade() -> None:
    types = op.create_table(
        "attribute_types",
        sa.Column("name", sa.String, nullable=False, comment="The attribute"),
        sa.Column(
            "type",
            sa.String,
            nullable=False,
            comment="Of its values: text, integer, number, boolean, date or timestamp",
        ),
        sa.Column("is_list", sa.Boolean, nullable=False, comment="Whether an item has a list of them"),
        comment="The type to which each attribute's values in item_attributes cast",
    )
    op.create_table(
        "column_formats",
        sa.Column("attribute", sa.String, comment="The attribute; NULL for the genres"),
        sa.Column("separator", sa.String, comment="What stood between labels, besides |"),
        sa.Column("is_separator_given", sa.Boolean, nullable=False, comment="Whether the user named it"),
        sa.Column("decimal_mark", sa.String, comment="The decimal mark that its numbers showed"),
        sa.Column("is_day_first", sa.Boolean, comment="Whether its dates had the day before the month"),
        comment="How the catalogue's columns were written, so that a few more rows are read in the same way",
    )
    connection = op.get_bind()
    for (name,) in connection.exec_driver_sql("SELECT DISTINCT name FROM item_attributes ORDER BY name").all():
        _give_type(connection, types, name)


def _give_type(connection: sa.Connection, types: sa.Table, name: str) -> None:
    """Read the stored values as a load would, and store them in their one spelling."""
    select = sa.text("SELECT item_id, value FROM item_attributes WHERE name = :name ORDER BY item_id")
    stored = [tuple(row) for row in connection.execute(select, {"name": name})]
    value_type, spellings = _infer_type([text for _, text in stored])
    rows = list(dict.fromkeys((item_id, spellings[text]) for item_id, text in stored if text in spellings))
    is_list = len({item_id for item_id, _ in rows}) < len(rows)
    connection.execute(types.insert().values(name=name, type=value_type, is_list=is_list))
    if value_type != "text" and rows != stored:
        item_ids, texts = map(list, zip(*rows, strict=True))
        connection.execute(sa.text("DELETE FROM item_attributes WHERE name = :name"), {"name": name})
        insert = sa.text("INSERT INTO item_attributes SELECT unnest(:item_ids), :name, unnest(:spellings)")
        connection.execute(insert, {"item_ids": item_ids, "name": name, "spellings": texts})


def _match(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.ASCII)


def _infer_type(texts: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The type, and the canonical spelling of each text that is not a missing value."""
    filled = [text for text in texts if text.strip().lower() not in MISSING]
    sample = [text for text in texts[:SAMPLE_SIZE] if text.strip().lower() not in MISSING] or filled[:SAMPLE_SIZE]
    distinct = list(dict.fromkeys(filled))
    parsers = dict.fromkeys([YEAR_FIRST, YEAR_LAST, MONTH_NAME], _parse_times)
    for pattern, parse in (parsers | {NUMBER: _parse_numbers, "(?i:true|false)": _parse_booleans}).items():
        if sample and 2 * sum(bool(_match(pattern, text.strip())) for text in sample) >= len(sample):
            with suppress(ValueError, KeyError, OverflowError):
                value_type, spellings = parse([text.strip() for text in distinct])
                return value_type, dict(zip(distinct, spellings, strict=True))
            break
    return "text", {text: text for text in texts}


def _parse_booleans(texts: list[str]) -> tuple[str, list[str]]:
    return "boolean", [BOOLEANS[text.lower()] for text in texts]


def _parse_number(text: str, decimal_mark: str) -> float | None:
    text = text.translate(TYPOGRAPHY)
    group_marks = ".,".replace(decimal_mark, "") + " '"
    grouped = rf"[1-9]\d{{0,2}}([{group_marks}])\d{{3}}(?:\1\d{{3}})*"
    digits = rf"(?:\d+|{grouped})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    match = _match(rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))", text)
    return None if match is None else float(text.replace(match[1] or " ", "").replace(decimal_mark, "."))


def _parse_numbers(texts: list[str]) -> tuple[str, list[str]]:
    if any(not _match(NUMBER, text) or _match(CODE, text) for text in texts):
        raise ValueError("a value is not a number")
    integers = [int(text) for text in texts if _match(r"-?\d+", text)]
    if len(integers) == len(texts) and min(integers) >= -(2**63) and max(integers) < 2**63:
        return "integer", list(map(str, integers))
    readings = [(_parse_number(text, "."), _parse_number(text, ",")) for text in texts]
    has_commas = next((point is None for point, comma in readings if (point is None) != (comma is None)), None)
    if has_commas is None and any(
        "," in text and len(set(pair)) > 1 for text, pair in zip(texts, readings, strict=True)
    ):
        raise ValueError("the decimal mark is ambiguous")
    numbers = [number for pair in readings if (number := pair[bool(has_commas)]) is not None]
    if len(numbers) < len(texts) or any(abs(integer) >= MAX_EXACT_FLOAT for integer in integers):
        raise ValueError("a value is not an exact number")
    values = [int(number) if number.is_integer() and abs(number) <= MAX_EXACT_FLOAT else number for number in numbers]
    return "number" if float in map(type, values) else "integer", list(map(str, values))


def _replace_month_name(text: str) -> str:
    for form in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):
        with suppress(ValueError):
            return datetime.strptime(text.replace("-", " ").replace(",", ""), form).date().isoformat()
    return text


def _parse_times(texts: list[str]) -> tuple[str, list[str]]:
    if any(_match(MONTH_NAME, text) for text in texts):
        texts = list(map(_replace_month_name, texts))
    pairs = [(int(match[1]), int(match[2])) for text in texts if (match := _match(YEAR_LAST, text))]
    is_day_first = any(first > 12 for first, _ in pairs)
    if (
        not is_day_first
        and all(second <= 12 for _, second in pairs)
        and any(first != second for first, second in pairs)
    ):
        raise ValueError("the order of day and month is ambiguous")
    times = []
    for text in texts:
        if match := _match(YEAR_FIRST, text):
            year, month, day = match.group(1, 2, 3)
        elif match := _match(YEAR_LAST, text):
            year, month, day = match.group(3, 2, 1) if is_day_first else match.group(3, 1, 2)
        else:
            raise ValueError("a value is not a time")
        hour, minute, second, fraction, zone = match.groups("")[3:]
        iso = f"{year}-{month:0>2}-{day:0>2} {hour:0>2}:{minute:0>2}:{second:0>2}{fraction}{zone or 'Z'}"
        if hour == "24":
            raise ValueError("the hour is out of range")
        times.append(str(datetime.fromisoformat(iso).astimezone(UTC).replace(tzinfo=None)).removesuffix(" 00:00:00"))
    return "timestamp" if any(" " in time for time in times) else "date", times
