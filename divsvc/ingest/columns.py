"""What a table's columns are called, and finding them under the names that people give them."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Literal, NamedTuple

from divsvc import checks
from divsvc.arguments import ColumnNames
from divsvc.errors import DataError, OptionError

Kind = Literal[
    "id",  # integers if every cell is one; otherwise `TextIds` is raised
    "integer",
    "key",  # a text id
    "text",
    "number",  # finite
    "score",  # any float; `known_items` checks it
    "time",
    "labels",
    "vector",
]


class Column(NamedTuple):
    """A column that a call reads. Its names are tried in this order: name and aliases, guesses, hints."""

    name: str
    kind: Kind
    aliases: tuple[str, ...] = ()  # as good as the name itself
    guesses: tuple[str, ...] = ()
    needed: bool = True  # whether the table must have it
    blanks: bool = False  # whether its cells may be empty
    hints: tuple[str, ...] = ()  # an optional column is left out if the table has several of these

    @property
    def is_id(self) -> bool:
        return self.name in KEY_NAMES


KEY_NAMES = {"user_id": "user_key", "item_id": "item_key"}  # where divsvc's own tables show a text id


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


USER = Column(
    "user_id",
    "id",
    aliases=_names("user uid user_key customer_id customer"),
    hints=_names("visitor_id reviewer_id member_id shopper_id client_id"),
)
ITEM = Column(
    "item_id",
    "id",
    aliases=_names("item iid item_key movie_id product_id"),
    guesses=_names("movie product sku id"),
    hints=_names(
        "isbn asin stock_code anime_id article_id book_id business_id game_id news_id recipe_id show_id song_id "
        "track_id video_id"
    ),
)
TIME = Column(
    "rated_at",
    "time",
    aliases=_names("timestamp time datetime"),
    guesses=_names("date created_at"),
    needed=False,
    blanks=True,
    hints=_names(
        "ts event_time event_timestamp event_ts event_date unix_time unix_timestamp unix_review_time review_date "
        "rating_date rating_time rating_timestamp interaction_time click_time click_timestamp invoice_date "
        "order_date purchase_date purchase_time occurred_at clicked_at viewed_at watched_at played_at purchased_at"
    ),
)
RATING = Column(
    "rating",
    "number",
    guesses=_names("stars weight value score"),
    needed=False,
    hints=_names(
        "ratings book_rating movie_rating user_rating my_rating star_rating review_rating review_score rating_value "
        "overall"
    ),
)


ITEM_COLUMNS = (
    ITEM,
    Column(
        "title",
        "text",
        guesses=_names("name item_name product_name"),
        needed=False,
        blanks=True,
        hints=_names("item_title product_title movie_title movie_name book_title"),
    ),
    Column(
        "genres",
        "labels",
        aliases=("genre",),
        guesses=_names("labels label categories category topics"),
        needed=False,
        blanks=True,
        hints=("class",),  # RecBole's
    ),
    Column("year", "integer", guesses=("release_year",), needed=False, blanks=True),
    Column("embedding", "vector", ("embeddings", "vector"), guesses=("features",), needed=False, blanks=True),
)

_DIMENSION = re.compile(r"(emb|embed|embeddings?|vec|vector|factor|latent)(\d+)")


def plain(name: str) -> str:
    """A name without its case and punctuation, so that `User-ID` is `user_id`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def split_words(name: str) -> list[str]:
    """The words of a name in lower case, so that `@search.rerankerScore` has search, reranker and score."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def known_names(columns: Sequence[Column], mapping: ColumnNames) -> set[str]:
    """The plain names that mark a line of a file as its header."""
    names = [name for name in mapping.values() if isinstance(name, str)]
    for column in columns:
        names += [column.name, *column.aliases, *column.guesses, *column.hints]
    return set(map(plain, names))


def check_mapping(columns: Sequence[Column], mapping: object) -> dict[str, str | int | None]:
    """The user's `columns`, keyed by divsvc's names. It may be the other way round, as for pandas' `rename`."""
    if not isinstance(mapping, Mapping | None):
        raise OptionError(f"columns must be a mapping such as {{'item_id': 'sku'}}, not {mapping!r}")
    names = [column.name for column in columns]
    name_of = {plain(alias): column.name for column in columns for alias in (column.name, *column.aliases)}
    checked: dict[str, str | int | None] = {}
    for key, value in (mapping or {}).items():
        name = name_of.get(plain(str(key)))
        theirs = value
        if key not in names and value in names:
            if name not in (None, value):
                raise OptionError(
                    f"columns={{{key!r}: {value!r}}} could be meant either way round; "
                    f"write {{{name!r}: {value!r}}} or {{{value!r}: {key!r}}}, with divsvc's name first"
                )
            name = value
            theirs = key
        name = name or checks.choice("name in columns:", key, names)
        if name in checked:
            raise OptionError(f"columns names {name} twice")
        checked[name] = _name_or_position(name, theirs)
    return checked


def _name_or_position(name: str, given: object) -> str | int | None:
    if isinstance(given, str | None):
        return given
    if isinstance(given, Integral):
        return checks.integer(f"the position of {name} in columns", given, least=0)
    raise OptionError(f"columns must give {name} a name, a position from 0, or None, not {given!r}")


def match(
    source: str, header: Sequence[str], columns: Sequence[Column], mapping: ColumnNames, mappable: bool
) -> dict[str, int]:
    """Each column's place in the header. `mappable` says whether the call has a `columns` option to advise."""
    found = {name: _mapped_place(source, header, name, given) for name, given in mapping.items() if given is not None}
    for tier in ("aliases", "guesses", "hints"):
        for column in columns:
            if column.name in mapping or column.name in found:
                continue
            names = (column.name, *column.aliases) if tier == "aliases" else getattr(column, tier)
            places = [place for place in places_of(header, names) if place not in found.values()]
            places = _with_rivals(header, column, _key_before_id(header, column, places), found)
            if len(places) == 1:
                found[column.name] = places[0]
            elif places and (column.needed or column.is_id or tier != "hints"):
                raise _ambiguous(source, [header[place] for place in places], column.name, mappable)
    for column in columns:
        if column.needed and column.name not in found:
            advice = f". Name yours with {columns_option(column.name)}" if mappable else ""
            raise DataError(f"{source} has no column for {column.name}; it has {checks.examples(header, 12)}{advice}")
    return {column.name: found[column.name] for column in columns if column.name in found}


def places_of(header: Sequence[str], names: Sequence[str]) -> list[int]:
    wanted = set(map(plain, names))
    return [place for place, name in enumerate(header) if plain(name) in wanted]


def dimension_places(header: Sequence[str]) -> list[int]:
    """The places of a vector that has a column for each dimension (emb_0, emb_1, ...), in order of dimension."""
    matches = {place: found for place, name in enumerate(header) if (found := _DIMENSION.fullmatch(plain(name)))}
    stems = {found[1] for found in matches.values()}
    if len(matches) < 2 or len(stems) > 1:
        return []
    return sorted(matches, key=lambda place: int(matches[place][2]))


def columns_option(name: str) -> str:
    return f"columns={{'{name}': ...}} or --columns {name}=..."


def _mapped_place(source: str, header: Sequence[str], name: str, given: str | int) -> int:
    places = [place for place, heading in enumerate(header) if heading == str(given)]
    if isinstance(given, int) and not places:
        if given >= len(header):
            count = checks.counted(len(header), "column")
            raise DataError(f"{source} has {count}, so none at position {given} for {name}; positions count from 0")
        return given
    places = places or places_of(header, [str(given)])
    if not places:
        raise DataError(f"{source} has no column {given!r} for {name}; it has {checks.examples(header, 12)}")
    if len(places) > 1:
        raise DataError(f"{source} has several columns named {given!r}; rename one, or give {name} by position")
    return places[0]


def _key_before_id(header: Sequence[str], column: Column, places: list[int]) -> list[int]:
    """Of item_id and item_key, as divsvc's own tables have them, the key is the team's id."""
    if column.is_id:
        key = plain(KEY_NAMES[column.name])
        if {plain(header[place]) for place in places} == {plain(column.name), key}:
            return [place for place in places if plain(header[place]) == key]
    return places


def _with_rivals(header: Sequence[str], column: Column, places: list[int], found: Mapping[str, int]) -> list[int]:
    """In a table of users and items, `id` beside `book_id` may well number the rows."""
    has_users = "user_id" in found or bool(places_of(header, USER.hints))
    if column.name == ITEM.name and has_users and [plain(header[place]) for place in places] == ["id"]:
        return places + places_of(header, column.hints)
    return places


def _ambiguous(source: str, headings: list[str], name: str, mappable: bool) -> DataError:
    remedy = f"say which with {columns_option(name)}" if mappable else "keep one of them"
    return DataError(f"{source}: {' and '.join(map(repr, headings))} could each be {name}; {remedy}")
