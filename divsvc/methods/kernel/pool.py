"""One pool as a kernel sees it. Candidates are numbered from 0 in order of relevance.

That is the order of their scores, unless an adjustment was added to relevance.
"""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.relevance import DEFAULT_SCALE
from divsvc.methods.kernel.simd import add_rows, dot, dots
from divsvc.methods.kernel.staging import Staging

TIE = 1e-12  # values closer than this are tied, and the higher score wins
TINY_ERROR = 1e-5  # more than float32 rounding can move a cosine


class StagedPool(NamedTuple):
    """A pool in order of relevance, with the catalogue that it refers to. A blank is an item with a zero vector."""

    n: int
    k: int  # the list's length, at most n - shown
    shown: int  # how many of the n were shown before; they are the first of `picks`, and the list follows them
    last_resorts: int  # how many candidates follow the n, and are kept from the method
    diversity: float
    rows: np.ndarray  # each candidate's catalogue row
    relevance: np.ndarray
    base: np.ndarray  # relevance under the default scaling and with no adjustment, which score kept always uses
    score_ranks: np.ndarray  # by candidate: its place in score order; empty without an adjustment
    by_score: np.ndarray  # by place in score order: the candidate; empty without an adjustment
    discounts: np.ndarray  # 1 / log2(rank + 1)
    picks: np.ndarray
    units: np.ndarray  # by catalogue row: unit vectors
    known: np.ndarray  # by catalogue row: whether the vector is not zero
    bits: np.ndarray  # by catalogue row: genres, 64 to a word
    has_blanks: bool
    typical: float  # where it has blanks: the mean similarity of its other pairs, which stands in for theirs


@inline
def as_pool(
    staging: Staging,
    n: int,
    diversity: float,
    scale: float,
    units: np.ndarray,
    known: np.ndarray,
    bits: np.ndarray,
    last_resorts: int = 0,
    shown: int = 0,
) -> StagedPool:
    """The first n candidates of the pool that was last staged.

    The result counts no references to its arrays, so only another piece that can't allocate may call this.
    """
    blanks = 0
    if units.shape[1] > 0:
        for i in range(n):
            blanks += not known[staging.rows[i]]
    typical = mean_similarity(units, staging.rows[:n], n - blanks, staging.total) if blanks > 0 else 0.0
    relevance = staging.base if scale == DEFAULT_SCALE and len(staging.by_score) == 0 else staging.relevance
    return StagedPool(
        n=n,
        k=min(len(staging.discounts), n - shown),
        shown=np.int64(shown),  # type: ignore[arg-type]
        last_resorts=np.int64(last_resorts),  # type: ignore[arg-type]
        diversity=diversity,
        rows=staging.rows,
        relevance=relevance,
        base=staging.base,
        score_ranks=staging.score_ranks,
        by_score=staging.by_score,
        discounts=staging.discounts,
        picks=staging.picks,
        units=units,
        known=known,
        bits=bits,
        has_blanks=blanks > 0,
        typical=typical,
    )


@inline
def mean_similarity(units: np.ndarray, rows: np.ndarray, known_count: int, total: np.ndarray) -> float:
    """The mean over the pairs of these rows that have no blank. It takes one sum of vectors, held in `total`."""
    if known_count < 2:
        return 0.0
    add_rows(units, rows, total)
    return (dot(total, 0, total, 0) - known_count) / (known_count * (known_count - 1))


@inline
def whole_length(pool: StagedPool) -> int:
    """The length of the shown items and the list together, for the methods whose terms depend on it."""
    return pool.shown + pool.k


@inline
def is_adjusted(pool: StagedPool) -> bool:
    return len(pool.by_score) > 0


@inline
def score_rank(pool: StagedPool, i: int) -> int:
    """Candidate i's place in the order of the ranker's own scores."""
    return pool.score_ranks[i] if is_adjusted(pool) else i


@inline
def at_score_rank(pool: StagedPool, rank: int) -> int:
    return pool.by_score[rank] if is_adjusted(pool) else rank


@inline
def is_blank(pool: StagedPool, i: int) -> bool:
    return pool.has_blanks and not pool.known[pool.rows[i]]


@inline
def similarity(pool: StagedPool, i: int, j: int) -> float:
    if is_blank(pool, i) or is_blank(pool, j):
        return pool.typical
    return dot(pool.units, pool.rows[i], pool.units, pool.rows[j])


@inline
def clear(total: np.ndarray) -> None:
    for column in range(total.shape[1]):
        total[0, column] = 0


@inline
def add_row(total: np.ndarray, units: np.ndarray, row: int) -> None:
    vector = units[row]
    for column in range(len(vector)):
        total[0, column] += vector[column]


@inline
def add_last_pick(pool: StagedPool, total: np.ndarray, step: int) -> int:
    """Keep `total` as the sum of the vectors picked before `step`. Returns how many of them are blanks."""
    if step == 0:
        clear(total)
    else:
        add_row(total, pool.units, pool.rows[pool.picks[step - 1]])
    blanks = 0
    if pool.has_blanks:
        for earlier in range(step):
            blanks += is_blank(pool, pool.picks[earlier])
    return blanks


@inline
def summed_similarity(pool: StagedPool, i: int, total: np.ndarray, count: int, blanks: int) -> float:
    """Candidate i's similarity to `count` items, from their summed vectors: one dot product for all."""
    if is_blank(pool, i):
        return count * pool.typical
    return dot(pool.units, pool.rows[i], total, 0) + blanks * pool.typical


@inline
def four_rows(pool: StagedPool, i: int) -> tuple[int, int, int, int]:
    """The catalogue rows of candidates i to i + 3, with the last standing in past the end."""
    first = np.uint64(i)  # an unsigned index needs no test for counting from the end
    last = np.uint64(pool.n - 1)
    return (
        pool.rows[first],
        pool.rows[min(first + np.uint64(1), last)],
        pool.rows[min(first + np.uint64(2), last)],
        pool.rows[min(first + np.uint64(3), last)],
    )


@inline
def eight_similarities(pool: StagedPool, i: int, table: np.ndarray, row: int) -> tuple[np.float32, ...]:
    """The dot products of candidates i to i + 7 with one row of a table."""
    rows = four_rows(pool, i) + four_rows(pool, min(i + 4, pool.n - 1))
    return dots(pool.units, rows, table, (np.int64(row),))


@inline
def plain_gain(pool: StagedPool, relevance: np.ndarray) -> float:
    """The discounted relevance of the plain top k."""
    gain = 0.0
    for rank in range(pool.k):
        gain += relevance[rank] * pool.discounts[rank]
    return gain


@inline
def plain_score(pool: StagedPool) -> float:
    """The discounted `base` of the k best scores, which score kept is a share of."""
    gain = 0.0
    for rank in range(pool.k):
        gain += pool.base[at_score_rank(pool, rank)] * pool.discounts[rank]
    return gain


@inline
def score_kept(pool: StagedPool, items: np.ndarray) -> float:
    """The list's discounted relevance as a share of the plain list's."""
    plain = plain_score(pool)
    gain = 0.0
    for rank in range(pool.k):
        gain += pool.base[items[rank]] * pool.discounts[rank]
    return 1 - (plain - gain) / abs(plain) if plain != 0 else 1.0
