"""The one `MetaData`, and the columns that several tables have."""

from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, String
from sqlalchemy.types import TypeEngine

from divsvc.storage.dialect import Native

metadata = MetaData()

TIMESTAMPTZ = Native("TIMESTAMPTZ")  # for the times that divsvc records; callers' own times are TIMESTAMP, in UTC


def required(name: str, kind: TypeEngine | type[TypeEngine], comment: str) -> Column:
    return Column(name, kind, nullable=False, comment=comment)


def optional(name: str, kind: TypeEngine | type[TypeEngine], comment: str) -> Column:
    return Column(name, kind, comment=comment)


def primary_key(name: str) -> Column:
    """Its values come from the table `counters`. Big tables have no key, which would slow a load sixfold."""
    return Column(name, Integer, primary_key=True, autoincrement=False, comment="Its number, which is never used again")


def name_and_version() -> list[Column]:
    return [required("name", String, "The name"), required("version", Integer, "Counts from 1 per name")]


def item_id() -> Column:
    return required("item_id", BigInteger, "The item")


def user_id() -> Column:
    return required("user_id", BigInteger, "The user")


def list_user_id() -> Column:
    return optional("user_id", BigInteger, "The user; NULL in a list meant for everyone")


def run_id() -> Column:
    return required("run_id", Integer, "The run")


def score() -> Column:
    return required("score", Double, "The ranker's own score")


def data_version() -> Column:
    return required("data_version", Integer, "The data version that it was made from")


def created_at() -> Column:
    return required("created_at", TIMESTAMPTZ, "When it was made, in UTC")
