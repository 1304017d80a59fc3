"""Users or items on the command line: ids with commas between, or the path of a table of them."""

import os
from typing import Literal

from divsvc.cli.options import listed


def parse_ids(text: str, noun: Literal["user", "item"]) -> list[str]:
    if not os.path.isfile(text):  # noqa: PTH113 - Path fails on long text
        return listed(text) or []
    from divsvc.ingest.columns import ITEM, USER
    from divsvc.ingest.id_tables import read_ids

    return read_ids(text, USER if noun == "user" else ITEM)


def parse_users(text: str | None) -> list[str] | None:
    return None if text is None else parse_ids(text, "user")
