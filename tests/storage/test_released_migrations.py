"""A released migration never changes what it produces: users' files have already been through it."""

import hashlib

from divsvc.storage import schema
from divsvc.storage.database import Database
from tests.support import ROOT

# Of every table's columns, types, defaults, constraints and comments, recorded from release 0.2.0.
SCHEMA_DIGESTS = {
    "0001": "f73e33c740892a23",
    "0002": "035f11cd214a40d7",
    "0003": "30be7cbeec8eedc9",
    "0004": "60d22cefd6a10853",
    "0005": "02feca253918197d",
    "0006": "71b5fd5b6cdae775",
    "0007": "c3b15d88aecd0a84",
    "0008": "c79130af9244b6c4",
    "0009": "f75b4b72794afbfc",
}
SCHEMA_QUERY = """
    SELECT
        table_name,
        concat_ws(' ', column_index, column_name, data_type, is_nullable, column_default, comment) AS definition
    FROM duckdb_columns() WHERE NOT internal
    UNION ALL SELECT table_name, comment FROM duckdb_tables()
    UNION ALL SELECT table_name, constraint_text FROM duckdb_constraints()
    ORDER BY ALL
"""

# An attribute's values in format 0005, then its type, whether it is a list, and its values in format 0006.
ATTRIBUTES = {
    "brand": (["Acme", "7"], "text", False, ["Acme", "7"]),
    "stock": (["3", "+4", "5.0"], "integer", False, ["3", "4", "5"]),
    "code": (["007", "12"], "text", False, ["007", "12"]),
    "weight": (["1.50", "2e3"], "text", False, ["1.50", "2e3"]),
    "comma_decimal": (["1,5", "2,25"], "number", False, ["1.5", "2.25"]),
    "grouped": (["1,200.50", "9.50"], "number", False, ["1200.5", "9.5"]),
    "currency_symbol": (["$9.50", "$1,200"], "text", False, ["$9.50", "$1,200"]),
    "currency_code": (["9.50 USD", "1200.00 USD"], "text", False, ["9.50 USD", "1200.00 USD"]),
    "adult": (["True", "no"], "boolean", False, ["true", "false"]),
    "missing": (["5", "N/A"], "integer", False, ["5"]),
    "iso_date": (["2024-02-03", "2024-12-31"], "date", False, ["2024-02-03", "2024-12-31"]),
    "day_first": (["31/12/2024", "03/02/2024"], "date", False, ["2024-12-31", "2024-02-03"]),
    "mixed_dates": (["31/12/2024", "2024-02-03"], "date", False, ["2024-12-31", "2024-02-03"]),
    "month_name": (["25-Sep-21", "3-Jan-19"], "text", False, ["25-Sep-21", "3-Jan-19"]),
    "time": (
        ["2024-02-03T10:00:00+02:00", "2024-02-03 10:00:00"],
        "timestamp",
        False,
        ["2024-02-03 08:00:00", "2024-02-03 10:00:00"],
    ),
    "compact_time": (["20210131102233"], "integer", False, ["20210131102233"]),
    "names": (["Ana Roe, Bo Lind", "A|B"], "text", False, ["Ana Roe, Bo Lind", "A|B"]),
    "text_list": (["a", "b"], "text", True, ["a", "b"]),
    "number_list": (["1", "2.50"], "number", True, ["1", "2.5"]),
}


def test_the_first_migration_has_not_been_edited():
    stored = (ROOT / "migrations" / "versions" / "0001_first_tables.py").read_bytes()
    assert hashlib.sha256(stored).hexdigest() == "271c4854d6a4a2286f0505b4899086124795a9b4eec83fa048a642ddac327f39"


def test_each_migration_produces_its_released_schema(tmp_path):
    digests = {}
    with Database(tmp_path / "old.duckdb").write(upgrading=True) as session:
        for revision in SCHEMA_DIGESTS:
            schema.migrate(session, revision)
            digests[revision] = hashlib.sha256(repr(session.rows(SCHEMA_QUERY)).encode()).hexdigest()[:16]
    assert digests == SCHEMA_DIGESTS


def test_the_data_migrations_produce_their_released_rows(tmp_path):
    with Database(tmp_path / "old.duckdb").write(upgrading=True) as session:
        schema.migrate(session, "0002")
        session.run(
            """
            INSERT INTO run_lists (run_id, user_id, size, dropped_rules) VALUES (1, 1, 3, NULL), (1, 2, 2, [1]);
            INSERT INTO publications (publication_id, name, run_id, version, published_at)
            VALUES (1, 'home', 1, 1, '2026-01-01'), (2, 'pruned', 2, 1, '2026-01-01')
            """
        )
        for name, (values, *_) in ATTRIBUTES.items():
            item_ids = [1] * len(values) if name.endswith("list") else list(range(len(values)))
            session.run("INSERT INTO item_attributes SELECT unnest(?), ?, unnest(?)", [item_ids, name, values])
        schema.migrate(session, "0009")
        sizes = session.rows("SELECT lists, items, relaxed_lists FROM publications ORDER BY publication_id")
        attributes = session.rows(
            """
            SELECT name, type, is_list, list(value ORDER BY item_id, value)
            FROM item_attributes JOIN attribute_types USING (name) GROUP BY ALL
            """
        )
    assert sizes == [(2, 5, 1), (None, None, None)]
    assert {name: tuple(result) for name, *result in attributes} == {
        name: tuple(result) for name, (_, *result) in ATTRIBUTES.items()
    }
