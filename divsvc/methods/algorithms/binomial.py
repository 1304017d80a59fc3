"""Binomial diversity (Vargas, Baltrunas, Karatzoglou and Castells, 2014).

A list of k random items would hold X ~ Binomial(k, p) of a genre. A list's coverage is the product of P(X = 0) over
the genres that it lacks, to the power 1 / (all genres). Its non-redundancy is the geometric mean, over the genres
that it has, of P(X >= its count | X > 0). Take the largest (1 - d) r + d (their product for the list with the item,
min-max scaled over the candidates left). Both are held as sums of logarithms.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.genres import add_to_genres, genre_count, set_shares
from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline, routine
from divsvc.methods.kernel.mask import NOBODY, PICKED, Mask, allowed
from divsvc.methods.kernel.pool import TIE, StagedPool, whole_length
from divsvc.methods.kernel.simd import lowest_bit

PERSONAL = 0.5  # the paper's alpha: the weight of the wanted shares in p, against the pool's
LARGEST_CHANCE = 0.999  # at 1, a list without the genre would have no value at all
NEGLIGIBLE = 1e-17  # a term's share of a sum
SMALLEST_TAIL = 1e-300
SMALLEST_RANGE = 1e-9  # of the candidates' diversities, as a share of the largest; below it they are all equal

# The cells of `sums`.
GENRES = 0  # how many have a chance above 0
HELD = 1  # how many the list has
LOG_COVERAGE = 2
LOG_PATIENCE = 3  # the sum over the list's genres of log P(X >= count | X > 0)


class Work(NamedTuple):
    chances: np.ndarray  # by genre: p
    shares: np.ndarray  # by genre: the wanted shares
    counts: np.ndarray  # by genre: how many picks have it
    patience: np.ndarray  # by genre: its term in LOG_PATIENCE
    changes: np.ndarray  # by genre: what one more item adds to LOG_COVERAGE if it is the first, else to LOG_PATIENCE
    diversities: np.ndarray  # by candidate: the list's, with it
    log_ways: np.ndarray  # by count: the logarithm of k choose it
    sums: np.ndarray


@allocating
def workspace(sizes: Sizes) -> Work:
    return Work(
        chances=np.empty(sizes.labels),
        shares=np.empty(sizes.labels),
        counts=np.empty(sizes.labels, np.int64),
        patience=np.empty(sizes.labels),
        changes=np.empty(sizes.labels),
        diversities=np.empty(sizes.n),
        log_ways=np.empty(sizes.k + 1),
        sums=np.empty(4),
    )


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: Work, step: int) -> int:
    if step == 0:
        _start(pool, context.shares, work)
    else:
        _add_pick(pool, work, pool.picks[step - 1])
    low, high = _value_candidates(pool, mask, work)
    scale = pool.diversity / (high - low) if high - low > SMALLEST_RANGE * high else 0.0
    best = NOBODY
    to_beat = -np.inf
    for i in range(pool.n):
        value = (1 - pool.diversity) * pool.relevance[i] + scale * (work.diversities[i] - low)
        if value > to_beat and allowed(pool, mask, i):
            best = i
            to_beat = value + TIE
    return best


@routine
def _start(pool: StagedPool, wanted: np.ndarray, work: Work) -> None:
    _set_chances(pool, wanted, work)
    for cell in range(len(work.sums)):
        work.sums[cell] = 0.0
    for genre in range(len(wanted)):
        work.sums[GENRES] += work.chances[genre] > 0
    for genre in range(len(wanted)):
        work.counts[genre] = 0
        work.patience[genre] = 0.0
        if work.chances[genre] > 0:
            work.changes[genre] = -whole_length(pool) * np.log1p(-work.chances[genre]) / work.sums[GENRES]
            work.sums[LOG_COVERAGE] -= work.changes[genre]
    work.log_ways[0] = 0.0
    for count in range(whole_length(pool)):
        work.log_ways[count + 1] = work.log_ways[count] + np.log((whole_length(pool) - count) / (count + 1))


@inline
def _set_chances(pool: StagedPool, wanted: np.ndarray, work: Work) -> None:
    """Shares add up to 1, and chances to the mean number of genres that an item has."""
    is_personal = False
    for genre in range(len(wanted)):
        work.chances[genre] = 0.0
        is_personal |= wanted[genre] > 0
    pairs = 0
    for i in range(pool.n):
        add_to_genres(pool, i, work.chances, 1.0)
        pairs += genre_count(pool, i)
    if is_personal:
        set_shares(pool, wanted, work.shares)
    for genre in range(len(wanted)):
        chance = work.chances[genre] / pool.n
        if is_personal:
            chance = PERSONAL * min(work.shares[genre] * pairs / pool.n, 1.0) + (1 - PERSONAL) * chance
        work.chances[genre] = min(chance, LARGEST_CHANCE)


@routine
def _add_pick(pool: StagedPool, work: Work, pick: int) -> None:
    for index, word in enumerate(pool.bits[pool.rows[pick]]):
        while word:
            genre = 64 * index + lowest_bit(word)
            word &= word - 1
            if work.counts[genre] == 0:
                work.sums[HELD] += 1
                work.sums[LOG_COVERAGE] += work.changes[genre]
            else:
                work.sums[LOG_PATIENCE] += work.changes[genre]
                work.patience[genre] += work.changes[genre]
            work.counts[genre] += 1
            next_patience = _log_patience(work, whole_length(pool), work.chances[genre], work.counts[genre] + 1)
            work.changes[genre] = next_patience - work.patience[genre]


@inline
def _log_patience(work: Work, k: int, chance: float, least: int) -> float:
    """log P(X >= least | X > 0)."""
    log_hit = np.log(chance)
    log_miss = np.log1p(-chance)
    tail = 0.0
    for count in range(least, k + 1):
        term = np.exp(work.log_ways[count] + count * log_hit + (k - count) * log_miss)
        tail += term
        if term < NEGLIGIBLE * tail:
            break
    return np.log(max(tail, SMALLEST_TAIL) / -np.expm1(k * log_miss))


@inline
def _value_candidates(pool: StagedPool, mask: Mask, work: Work) -> tuple[float, float]:
    """Fill `diversities`, and return the least and the greatest of those not yet picked."""
    total = 0.0
    labelled = 0
    for i in range(pool.n):
        work.diversities[i] = _diversity_with(pool, work, i)
        if mask.taken[i] != PICKED and genre_count(pool, i) > 0:
            total += work.diversities[i]
            labelled += 1
    low = np.inf
    high = 0.0
    for i in range(pool.n):
        if mask.taken[i] != PICKED:
            if labelled > 0 and genre_count(pool, i) == 0:  # it repeats nothing, but must not win by that
                work.diversities[i] = min(work.diversities[i], total / labelled)
            low = min(low, work.diversities[i])
            high = max(high, work.diversities[i])
    return low, high


@inline
def _diversity_with(pool: StagedPool, work: Work, i: int) -> float:
    held = work.sums[HELD]
    log_coverage = work.sums[LOG_COVERAGE]
    log_patience = work.sums[LOG_PATIENCE]
    for index, word in enumerate(pool.bits[pool.rows[i]]):
        while word:
            genre = 64 * index + lowest_bit(word)
            word &= word - 1
            is_new = work.counts[genre] == 0
            held += is_new
            log_coverage += is_new * work.changes[genre]
            log_patience += (1 - is_new) * work.changes[genre]
    return np.exp(log_coverage + log_patience / max(held, 1.0))


select = greedy(choose)
