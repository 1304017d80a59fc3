"""The two upper bounds by which coverage's search passes over a branch."""

import numpy as np

from divsvc.methods.algorithms.coverage.rules import NO_GROUP, SHUT_OUT, is_full, tightest_cap
from divsvc.methods.algorithms.coverage.state import LAST_CHARGED, OPEN, Search, count_new_genres, unite_genres
from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask import NOBODY, Mask
from divsvc.methods.kernel.pool import StagedPool
from divsvc.methods.kernel.simd import lowest_bit


@inline
def price_bound(
    pool: StagedPool, mask: Mask, search: Search, last_open: int, end: int, prize: float, tie: float
) -> tuple[float, int]:
    """The most that missing genres could add, and the candidate that would gain most by bringing some.

    A newcomer pushes out an item no worse than `last_open`, or than the last of its full cap, and that cost is
    shared among its new genres.
    """
    count_new_genres(search, search.chosen_genres, end)
    for word in range(len(search.bits)):
        search.priced_genres[word] = 0
    supplier = NOBODY
    to_beat = tie
    bound = 0.0
    count = np.uint64(0)
    for i in range(end):
        least_cost = max(pool.relevance[last_open] - pool.relevance[i], 0.0)
        search.shortlist[count] = i
        count += np.uint64((prize * search.new_genres[i] > least_cost) & (search.state[i] == OPEN))
    for i in search.shortlist[:count]:
        leaver = last_open
        if len(mask.bounds) > 0:
            group = tightest_cap(pool, mask, search, i)
            if group == SHUT_OUT:
                continue
            if group != NO_GROUP and is_full(search, group):
                leaver = search.counts[LAST_CHARGED, group]
        gain = prize * search.new_genres[i] - max(pool.relevance[leaver] - pool.relevance[i], 0.0)
        if gain > to_beat:
            supplier = i
            to_beat = gain + tie
        if gain > 0:
            bound = _raise_prices(search, i, gain / search.new_genres[i], bound)
    return bound, supplier


@inline
def _raise_prices(search: Search, i: int, price: float, total: float) -> float:
    """Give each of candidate i's new genres at least this price. Returns the new total of all prices."""
    for word in range(len(search.bits)):
        new = search.bits[word, i] & ~search.chosen_genres[word]
        while new:
            bit = new & -new
            genre = 64 * word + lowest_bit(new)
            before = search.prices[genre] if search.priced_genres[word] & bit else 0.0
            search.prices[genre] = max(before, price)
            total += search.prices[genre] - before
            search.priced_genres[word] |= bit
            new &= new - 1
    return total


@inline
def sum_bound(pool: StagedPool, search: Search, forced: int, end: int, prize: float, best_genres: int) -> float:
    """A bound that lets the open items' genres overlap freely: tight when there are many labels."""
    bound = prize * (unite_genres(search, search.forced, forced, search.forced_genres) - best_genres)
    for place in range(forced):
        bound += pool.relevance[search.forced[place]]
    count_new_genres(search, search.forced_genres, end)
    leaders = search.leaders
    vacancies = pool.k - forced
    for place in range(vacancies):
        leaders[place] = -np.inf
    for i in range(end):
        value = pool.relevance[i] + prize * search.new_genres[i]
        if value > leaders[vacancies - 1] and search.state[i] == OPEN:
            place = vacancies - 1
            while place > 0 and leaders[place - 1] < value:
                leaders[place] = leaders[place - 1]
                place -= 1
            leaders[place] = value
    for place in range(vacancies):
        bound += leaders[place]
    return bound
