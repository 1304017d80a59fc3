"""Reading the catalogue."""

from typing import TYPE_CHECKING

from divsvc.errors import DataError
from divsvc.storage.session import Session

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from divsvc.values.id_index import IdIndex

BUILT_IN_ATTRIBUTES = ("year", "title")


def item_index(session: Session) -> "IdIndex":
    """Every item, with the retired ones."""
    from divsvc.values.id_index import IdIndex

    table = session.arrow("SELECT item_id, item_key FROM items ORDER BY item_id")
    if len(table) == 0:
        raise DataError("the database has no items yet; start with `load` or `load_items`")
    return IdIndex("item", table["item_id"].to_numpy(), table["item_key"])


def stored_items(session: Session) -> "pa.Table":
    """Every item, with the retired ones, in order of id."""
    return session.arrow("SELECT item_id, item_key, title, year, genres, retired FROM items ORDER BY item_id")


def have_text_ids(session: Session) -> bool:
    return bool(session.value("SELECT item_key NOTNULL FROM items LIMIT 1"))


def retired_ids(session: Session) -> "np.ndarray":
    (ids,) = session.arrays("SELECT item_id FROM items WHERE retired")
    return ids


def withheld_ids(session: Session) -> "np.ndarray":
    """The items that no list may serve, as they are retired or unavailable."""
    (ids,) = session.arrays("SELECT item_id FROM withheld_items")
    return ids


def attribute_names(session: Session) -> list[str]:
    own = session.rows("SELECT DISTINCT name FROM item_attributes ORDER BY name")
    filled = session.rows("SELECT count(year) > 0, count(title) > 0 FROM items")[0]
    built_in = [name for name, is_filled in zip(BUILT_IN_ATTRIBUTES, filled, strict=True) if is_filled]
    return built_in + [name for (name,) in own]


def attribute_values(session: Session, name: str) -> "pa.Table":
    """item_id and value, as text."""
    return session.arrow(
        """
        SELECT item_id, value FROM item_attributes WHERE name = $1
        UNION ALL SELECT item_id, year::VARCHAR FROM items WHERE $1 = 'year' AND year NOTNULL
        UNION ALL SELECT item_id, title FROM items WHERE $1 = 'title' AND title NOTNULL
        """,
        [name],
    )


def descriptions_of(session: Session, item_ids: list[int]) -> "pd.DataFrame":
    """Some items' item_id, title and genres, and item_key if ids are text."""
    key = "item_key, " if have_text_ids(session) else ""
    return session.frame(f"SELECT item_id, {key}title, genres FROM items WHERE item_id IN ?", [item_ids])
