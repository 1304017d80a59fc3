"""What a tuning found, as it is stored in `tunings.answer` and shown in the report. Every value is JSON's."""

from collections.abc import Mapping
from typing import TypedDict


class MetricChange(TypedDict):
    """One metric under the plain and the chosen lists, user by user. `low` and `high` bound `change` at 95%."""

    metric: str
    plain: float
    chosen: float
    change: float
    low: float | None
    high: float | None
    relative: float | None  # `change` as a share of `plain`
    relative_low: float | None
    relative_high: float | None
    worse_off: float  # a share of the users
    users: int


class Segment(TypedDict):
    """What some of the users lose."""

    name: str
    cost: MetricChange


class Costs(TypedDict):
    """How the cost falls on the users."""

    unchanged: float  # the share of lists that keep all their items
    worst_tenth: float  # a tenth of the lists lose at least this share of their score
    segments: list[Segment]


class NearDuplicates(TypedDict):
    """How many lists hold a pair of near-duplicates."""

    lists: int
    plain: int
    chosen: int


class ListedItem(TypedDict):
    title: str
    is_moved: bool  # it is not in the other list
    is_near_duplicate: bool  # of an item above it


class Example(TypedDict):
    """One user's list, before and after."""

    caption: str
    plain: list[ListedItem]
    chosen: list[ListedItem]


class GenreShares(TypedDict):
    genre: list[str]
    plain: list[float]
    chosen: list[float]


class Exposure(TypedDict):
    """The share of all places that the most shown items fill, for each number of `items`."""

    items: list[int]
    plain: list[float]
    chosen: list[float]


class Reach(TypedDict):
    """How many different items are shown, out of the catalogue's."""

    catalogue: int
    plain: int
    chosen: int


# A method's best setting: method, diversity, the tuned metric by its name, loss, loss_bound, against_best, low, high.
Rival = Mapping[str, str | float | None]


class Answer(TypedDict):
    """Those that may be None are so where they can't be measured, and in a tuning that 0.1.0 stored."""

    fits: bool
    settings: Mapping[str, object]
    caution: str | None  # why the figures can't be relied on; the headline starts with it
    headline: str
    notes: list[str]
    changes: list[MetricChange]
    rivals: list[Rival]  # the chosen method first
    near_duplicates: NearDuplicates | None
    costs: Costs | None
    reach: Reach | None
    examples: list[Example]
    genre_shares: GenreShares
    exposure: Exposure


def find_change(changes: list[MetricChange], metric: str) -> MetricChange | None:
    return next((change for change in changes if change["metric"] == metric), None)


def relative_change(change: MetricChange) -> str:
    """As in "-1.9% (95% interval -3.0% to -0.8%)". A change from 0 is given as it is, and not as a share."""
    if change["relative"] is None:
        size = f"{change['change']:+.3f}"
        ends = [f"{end:+.3f}" for end in (change["low"], change["high"]) if end is not None]
    else:
        size = f"{change['relative']:+.1%}"
        ends = [f"{end:+.1%}" for end in (change["relative_low"], change["relative_high"]) if end is not None]
    return f"{size} (95% interval {' to '.join(ends)})" if ends else f"{size} (too few users for an interval)"
