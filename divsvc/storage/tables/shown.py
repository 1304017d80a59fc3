"""What was shown before a run's lists."""

from sqlalchemy import BigInteger, Integer, Table

from divsvc.storage.tables.columns import metadata, optional, required

run_shown = Table(
    "run_shown",
    metadata,
    required("run_id", Integer, "The run"),
    optional("user_id", BigInteger, "The user; NULL if it was shown to everyone"),
    required("rank", Integer, "The order in which they were shown, from 1"),
    required("item_id", BigInteger, "The item"),
    comment="The items that a run took as shown, if they came from a list or a table",
)
