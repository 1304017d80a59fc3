"""Coverage's branch and bound."""

import numpy as np

from divsvc.limits import SEARCH_WORK
from divsvc.methods.algorithms.coverage.bounds import price_bound, sum_bound
from divsvc.methods.algorithms.coverage.rules import check_chosen, clear_counts, count_pool, fill, stands_in
from divsvc.methods.algorithms.coverage.state import BANNED, FORCED, OPEN, Search, count_new_genres, unite_genres
from divsvc.methods.kernel.greedy import NO_LIST, UNPROVEN, Context, arrange
from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask import start_list
from divsvc.methods.kernel.mask_state import NOBODY, PINNED, Mask
from divsvc.methods.kernel.pool import StagedPool
from divsvc.methods.kernel.simd import bit_count


@inline
def select(pool: StagedPool, mask: Mask, context: Context, search: Search) -> int:
    if not start_list(pool, mask):
        return NO_LIST
    k = pool.k
    relevance = pool.relevance
    forced, most_genres = _start(pool, mask, context, search)
    count_pool(pool, mask, search)
    tie = 1e-13 * k * max(abs(relevance[0]), abs(relevance[k - 1]), 1e-3)
    prize = genre_prize(pool.diversity, k * (relevance[0] - relevance[pool.n - 1]), 100 * tie)
    plain_score, all_genres = _ceilings(pool, search)
    best_score = -np.inf
    best_genres = 0
    depth = 0
    bans = 0
    work = 0
    reach = pool.n  # no list with a candidate from here on can match the best one
    while True:
        work += reach
        branch = NOBODY
        size, last_open = fill(pool, mask, search, forced)
        if size == k:
            score = _chosen_score(pool, search)
            genres = unite_genres(search, search.chosen, k, search.chosen_genres)
            lead = score - best_score + prize * (genres - best_genres)
            is_valid = True
            if mask.active:
                is_valid, branch = check_chosen(pool, mask, search)
            if is_valid and _beats_best(search, k, lead, tie):
                best_score = score
                best_genres = genres
                lead = 0.0
                for rank in range(k):
                    search.best[rank] = search.chosen[rank]
                affordable = plain_score - score + prize * (all_genres - genres) + 1000 * tie
                while reach > k and relevance[k - 1] - relevance[reach - 1] > affordable * (1 + 1e-9):
                    reach -= 1
            if forced < k and (is_valid or branch != NOBODY):
                end = reach  # further down than this, no item has enough genres to pay for the lost score
                while relevance[last_open] - relevance[end - 1] > prize * most_genres:
                    end -= 1
                most_gain, supplier = price_bound(pool, mask, search, last_open, end, prize, tie)
                if is_valid:
                    branch = supplier
                margin = tie + 1e-14 * prize * genres
                if branch == NOBODY or not _beats_best(search, k, lead + most_gain, margin):
                    branch = NOBODY
                else:
                    most_lead = sum_bound(pool, search, forced, end, prize, best_genres) - best_score
                    if not _beats_best(search, k, most_lead, margin):
                        branch = NOBODY
        clear_counts(pool, mask, search, size)

        if branch != NOBODY and forced < k:  # go down, with that candidate forced in
            search.path[depth] = branch
            search.bans_before[depth] = bans
            search.state[branch] = FORCED
            search.forced[forced] = branch
            depth += 1
            forced += 1
            continue

        # Go back up to the last candidate that was forced in, and ban it instead.
        while depth > 0 and search.state[search.path[depth - 1]] != FORCED:
            depth -= 1
        if depth == 0 or work > SEARCH_WORK:
            break
        while bans > search.bans_before[depth - 1]:
            bans -= 1
            search.state[search.banned[bans]] = OPEN
        forced -= 1
        bans = _ban(pool, mask, search, search.path[depth - 1], forced, bans, reach)

    is_proven = depth == 0
    if best_score == -np.inf:
        return NO_LIST if is_proven else 0
    if not arrange(pool, mask, context, search.best):
        return 0
    return k if is_proven else UNPROVEN


@inline
def genre_prize(diversity: float, score_range: float, tie_break: float) -> float:
    """A genre's worth in relevance: a hair under d / (1 - d), so that ties go to the larger relevance."""
    outweighs_all = score_range + 1
    prize = outweighs_all if diversity >= 1 else min(diversity / (1 - diversity), outweighs_all)
    return max(prize - tie_break, 0.0)


@inline
def _start(pool: StagedPool, mask: Mask, context: Context, search: Search) -> tuple[int, int]:
    """Load the genres that no shown item has, and force the pins in.

    Returns how many pins, and the most of those genres that an item has.
    """
    for word in range(len(search.bits)):
        search.shown_genres[word] = 0
        for row in context.shown:
            search.shown_genres[word] |= pool.bits[row, word]
    forced = 0
    most_genres = 0
    for i in range(pool.n):
        search.state[i] = OPEN
        genres = 0
        for word in range(len(search.bits)):
            search.bits[word, i] = pool.bits[pool.rows[i], word] & ~search.shown_genres[word]
            genres += bit_count(search.bits[word, i])
        most_genres = max(most_genres, genres)
        if mask.taken[i] == PINNED:
            search.state[i] = FORCED
            search.forced[forced] = i
            forced += 1
    return forced, most_genres


@inline
def _ceilings(pool: StagedPool, search: Search) -> tuple[float, int]:
    """The most score, and the most genres, that any list could have."""
    score = 0.0
    for i in range(pool.k):
        score += pool.relevance[i]
    genres = 0
    for word in range(len(search.bits)):
        bits = search.bits[word]
        present = 0
        for i in range(pool.n):
            present |= bits[i]
        genres += bit_count(present)
    return score, genres


@inline
def _chosen_score(pool: StagedPool, search: Search) -> float:
    score = 0.0
    for rank in range(pool.k):
        score += pool.relevance[search.chosen[rank]]
    return score


@inline
def _beats_best(search: Search, k: int, lead: float, tie: float) -> bool:
    """Whether a lead is real, or a tie that this node's better pool ranks could win."""
    if abs(lead) > tie:
        return lead > 0
    for rank in range(k):
        if search.chosen[rank] != search.best[rank]:
            return search.chosen[rank] < search.best[rank]
    return False


@inline
def _ban(pool: StagedPool, mask: Mask, search: Search, item: int, forced: int, bans: int, reach: int) -> int:
    """Ban an item, and each lower one that it could stand in for: those lists were beaten with it in."""
    unite_genres(search, search.forced, forced, search.forced_genres)
    for word in range(len(search.bits)):
        search.forced_genres[word] |= search.bits[word, item]
    end = max(reach, item + 1)
    count_new_genres(search, search.forced_genres, end)
    search.state[item] = OPEN
    count = np.uint64(0)
    for i in range(max(item, 0), end):  # numba need not then test for an index from the end
        search.shortlist[count] = i
        count += np.uint64((search.new_genres[i] == 0) & (search.state[i] == OPEN))
    for i in search.shortlist[:count]:
        if not mask.active or stands_in(pool, mask, search, item, i):
            search.state[i] = BANNED
            search.banned[bans] = i
            bans += 1
    return bans
