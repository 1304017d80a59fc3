"""A part of one published list in plain values, for a door that needs no data frame."""

from dataclasses import dataclass

from divsvc.service.serving.items import ITEMS
from divsvc.service.serving.published import NAME_A_FALLBACK, published_lists
from divsvc.service.serving.snapshot import Snapshot
from divsvc.values.id_index import NOT_FOUND


@dataclass(slots=True)
class ListedItem:
    """An item of a list. `item_id` is a string if the catalogue's ids are text, or any is past ±(2^53 - 1)."""

    item_id: int | str
    rank: int
    score: float
    title: str | None
    genres: list[str]


@dataclass(slots=True)
class Page:
    """`name` and `version` are the fallback's where that was served. `next_offset` is null on the last page."""

    name: str
    version: int
    run_id: int
    is_fallback: bool
    total: int
    next_offset: int | None
    items: list[ListedItem]


def page_of(
    snapshot: Snapshot, name: str, user: str | None, fallback: str | None, offset: int, limit: int | None
) -> Page:
    asked = published_lists(snapshot, name)
    spare = None if fallback is None else published_lists(snapshot, fallback)
    served = asked
    number = 0
    if user is None:
        asked.require_for_everyone()
    else:
        number = asked.find(snapshot, [user]).item()
    if number == NOT_FOUND:
        if spare is None:
            raise asked.no_list_error([user], NAME_A_FALLBACK)
        served = spare
        number = spare.find(snapshot, [user]).item()
        if number == NOT_FOUND:
            raise asked.no_list_error([user], f", nor has {fallback!r}")

    whole = served.rows.span(number)
    total = whole.stop - whole.start
    first = min(offset, total)
    end = total if limit is None else min(first + limit, total)
    span = slice(whole.start + first, whole.start + end)
    items = snapshot.get(ITEMS)
    item_ids = served.rows.item_ids[span]
    texts = items.texts(item_ids)
    listed = map(
        ListedItem,
        items.to_json_ids(texts.keys if items.has_text_ids else item_ids),
        range(first + 1, end + 1),
        served.rows.scores[span].tolist(),
        texts.titles.tolist(),
        [genres.tolist() for genres in texts.genres],
        strict=True,
    )
    return Page(
        name=served.run.name,
        version=served.run.version,
        run_id=int(served.rows.run_ids[number]),
        is_fallback=served is not asked,
        total=total,
        next_offset=end if end < total else None,
        items=list(listed),
    )
