"""Moving items along chains of users, as a minimum-cost circulation.

One unit of flow leaves a hub for an item that is to be shown less, goes to a list that gives the item up, on to the
item that the list takes in its place, perhaps through more lists, and back to the hub. With every candidate as an
arc, no choice of lists exceeds the items' caps by less.
"""

from typing import NamedTuple

import numpy as np

from divsvc.exposure.swaps import CAP
from divsvc.exposure.working import BLOCKED, ENTERING, LEAVING, LISTED, WorkingLists
from divsvc.methods.rules.exposure_limits import MOST_LISTS

FIRST_ARCS = 40_000
ARC_GROWTH = 4
RESOLUTION = 10_000  # whole units of cost to one unit of relevance
MOST_COST = 20 * RESOLUTION
CAP_OVER_FLOOR = 3  # one unit less over a cap is worth this many short of a floor


class _Arcs(NamedTuple):
    """Candidates that may enter or leave their lists."""

    lists: np.ndarray
    rows: np.ndarray
    is_listed: np.ndarray
    losses: np.ndarray


class _ItemRoom(NamedTuple):
    """By catalogue row."""

    to_cap: np.ndarray  # how many more lists may hold it; negative if it is over its cap
    to_floor: np.ndarray  # how many more must; negative if it is above its floor
    worth: np.ndarray  # what one more showing gains, beyond what the arcs' losses say


def move_along_chains(lists: WorkingLists) -> None:
    """With the cheapest moves only, and then with more of them for as long as a limit per item is not met."""
    rows = lists.batch.rows
    losses = lists.losses()
    is_listed = lists.is_listed()
    cheapest_entry = np.full(lists.batch.lists, np.inf)
    np.minimum.at(cheapest_entry, lists.owners[~is_listed], losses[~is_listed])
    swap_losses = np.where(is_listed, losses + cheapest_entry[lists.owners], losses)
    usable = np.flatnonzero(np.isfinite(swap_losses))
    if len(usable) == 0:
        return
    room = _item_room(lists)
    arc_count = max(FIRST_ARCS, lists.batch.lists)
    while True:
        places = usable
        if arc_count < len(usable):
            places = usable[swap_losses[usable] <= np.partition(swap_losses[usable], arc_count)[arc_count]]
        places = places[np.lexsort((rows[places], lists.owners[places]))]
        moved = places[_find_moves(_Arcs(lists.owners[places], rows[places], is_listed[places], losses[places]), room)]
        changes = np.bincount(rows[moved], np.where(is_listed[moved], -1, 1), len(room.to_cap))
        if len(places) == len(usable) or ((room.to_floor <= changes) & (changes <= room.to_cap)).all():
            break
        arc_count *= ARC_GROWTH

    priorities = np.where(is_listed, np.int8(LISTED), np.int8(BLOCKED))
    priorities[moved] = np.where(is_listed[moved], LEAVING, ENTERING)
    changed = np.unique(lists.owners[moved])
    remade = lists.by_priority(changed, priorities)
    lists.replace(changed[remade.is_valid], remade.positions[remade.is_valid])


def closed_items(lists: WorkingLists) -> np.ndarray:
    """By catalogue row: the items over their caps, and the full ones that a chain from those can reach."""
    rows = lists.batch.rows
    to_cap = _item_room(lists).to_cap
    is_closed = to_cap < 0
    is_listed = lists.is_listed()
    is_full_option = np.isfinite(lists.values) & ~is_listed & (to_cap <= 0)[rows]
    while True:
        holds_closed = np.zeros(lists.batch.lists, bool)
        holds_closed[lists.owners[is_listed & is_closed[rows]]] = True
        reached = rows[is_full_option & holds_closed[lists.owners]]
        if is_closed[reached].all():
            return is_closed
        is_closed[reached] = True


def _item_room(lists: WorkingLists) -> _ItemRoom:
    groups = lists.groups
    size = len(groups.items)
    room = _ItemRoom(np.full(size, MOST_LISTS), np.full(size, -MOST_LISTS), np.zeros(size))
    is_cap = groups.is_per_item & (groups.signs == CAP)
    is_floor = groups.is_per_item & ~is_cap
    to_bound = lists.bounds - lists.counts
    np.minimum.at(room.to_cap, groups.item_rows[is_cap], to_bound[is_cap])
    np.maximum.at(room.to_floor, groups.item_rows[is_floor], to_bound[is_floor])
    if lists.maker.is_plain:  # relevance is all that counts, so a priced item is worth filling up to its cap
        np.add.at(room.worth, groups.item_rows[groups.is_per_item], lists.prices[groups.is_per_item] / lists.unit)
    return room


def _find_moves(arcs: _Arcs, room: _ItemRoom) -> np.ndarray:
    """By arc: whether its candidate enters or leaves."""
    from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

    rows, item_nodes = np.unique(arcs.rows, return_inverse=True)
    hub = len(rows)
    list_nodes = hub + 1 + arcs.lists
    losses = _as_cost(arcs.losses) + ~arcs.is_listed  # of two equal choices, the one with fewer moves
    network = SimpleMinCostFlow()
    moves = network.add_arcs_with_capacity_and_unit_cost(
        np.where(arcs.is_listed, item_nodes, list_nodes),
        np.where(arcs.is_listed, list_nodes, item_nodes),
        np.ones(len(item_nodes), np.int64),
        losses,
    )

    most = np.bincount(item_nodes)
    to_cap = room.to_cap[rows].clip(-most, most)
    to_floor = np.minimum(room.to_floor[rows].clip(-most, most), to_cap)
    worth = _as_cost(room.worth[rows])
    floor_penalty = 2 * (losses.max() * len(rows) + np.abs(worth).max() + 1)  # more than any chain costs
    cap_penalty = CAP_OVER_FLOOR * floor_penalty
    excess = (-to_cap).clip(min=0)
    shortfall = to_floor.clip(min=0)
    items = np.arange(len(rows))
    hubs = np.full(len(rows), hub)
    for tails, heads, capacities, costs in (
        (hubs, items, excess, worth - cap_penalty),
        (hubs, items, (-to_floor).clip(min=0) - excess, worth),
        (hubs, items, most, worth + floor_penalty),
        (items, hubs, shortfall, -worth - floor_penalty),
        (items, hubs, to_cap.clip(min=0) - shortfall, -worth),
    ):
        is_open = capacities > 0
        network.add_arcs_with_capacity_and_unit_cost(
            tails[is_open], heads[is_open], capacities[is_open], costs[is_open]
        )
    status = network.solve()
    assert status == network.OPTIMAL, f"a circulation always exists, and the solver says {status}"
    return network.flows(moves) > 0


def _as_cost(relevance: np.ndarray) -> np.ndarray:
    return np.rint((relevance * RESOLUTION).clip(-MOST_COST, MOST_COST)).astype(np.int64)
