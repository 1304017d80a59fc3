"""divsvc.storage.tables says what the migrations build."""

import duckdb
import numpy as np
import pytest
import sqlalchemy as sa

import divsvc
from divsvc.storage.dialect import engine_on
from divsvc.storage.session import now
from divsvc.storage.tables import metadata
from tests.support import python

OURS = "NOT starts_with(table_name, 'alembic') AND table_oid IN (SELECT table_oid FROM duckdb_tables())"
DESCRIPTIONS = {
    "tables": f"SELECT table_name, comment FROM duckdb_tables() WHERE {OURS} ORDER BY ALL",
    "columns": f"""
        SELECT table_name, column_name, data_type, is_nullable, comment FROM duckdb_columns()
        WHERE {OURS} ORDER BY table_name, column_index
    """,
    "keys": f"""
        SELECT table_name, constraint_type, constraint_column_names FROM duckdb_constraints()
        WHERE {OURS} ORDER BY ALL
    """,
}


@pytest.mark.parametrize("what", DESCRIPTIONS)
def test_the_declared_tables_are_those_that_the_migrations_build(empty, what):
    with duckdb.connect() as declared, divsvc.connect(empty.database.path) as migrated:
        with engine_on(declared).begin() as transaction:
            metadata.create_all(transaction)
        expected = migrated.execute(DESCRIPTIONS[what]).fetchall()
        assert expected and declared.execute(DESCRIPTIONS[what]).fetchall() == expected


def test_a_row_is_added_through_its_declared_table(empty):
    split = {"split_id": 1, "name": "it's", "version": 1, "data_version": 1, "created_at": now()}
    with empty.database.write() as session:
        session.add("splits", **split, parameters={"shares": np.array([0.5, 0.25])})
        session.add("data_versions", data_version=1, source="a", changed=["items"], created_at=now())
        with pytest.raises(sa.exc.CompileError, match="misspelt"):
            session.add("counters", kind="runs", name="", last=1, misspelt=2)
    with empty.database.read() as session:
        [stored] = session.records("FROM splits")
        assert stored.items() >= (split | {"parameters": {"shares": [0.5, 0.25]}}).items()
        assert session.value("SELECT changed FROM data_versions") == ["items"]


def test_reading_imports_no_sqlalchemy(db):
    code = "import sys, divsvc; divsvc.open(sys.argv[1]).sql('FROM runs'); print('sqlalchemy' in sys.modules)"
    assert python(code, db).communicate()[0] == "False\n"
