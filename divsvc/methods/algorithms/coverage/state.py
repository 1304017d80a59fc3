"""What coverage's search keeps track of."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.greedy import Sizes
from divsvc.methods.kernel.jit import allocating, inline
from divsvc.methods.kernel.simd import bit_count

# The values of `state`.
OPEN = 0
FORCED = 1
BANNED = 2

# The rows of `counts`, which say for each rule group:
FORCED_COUNT = 0  # how many forced items it has
CHARGED = 1  # how many open items were chosen against its cap
LAST_CHARGED = 2  # the worst of those
CHOSEN_COUNT = 3
POOL_COUNT = 4
CAP = 5  # the most that a list may hold
COUNT_ROWS = 6


class Search(NamedTuple):
    bits: np.ndarray  # words x candidates
    state: np.ndarray  # by candidate
    path: np.ndarray  # by depth: the candidate branched on
    banned: np.ndarray  # the banned candidates, oldest first
    bans_before: np.ndarray  # by depth: how many were banned before it
    forced: np.ndarray
    chosen: np.ndarray  # this node's list, sorted
    best: np.ndarray
    shown_genres: np.ndarray
    forced_genres: np.ndarray
    chosen_genres: np.ndarray
    priced_genres: np.ndarray  # the missing genres that have a price
    prices: np.ndarray  # by genre
    new_genres: np.ndarray  # by candidate: how many genres it would add
    shortlist: np.ndarray  # candidates that passed a first test, which was made without a branch to mispredict
    leaders: np.ndarray  # the largest values of open candidates, falling
    counts: np.ndarray


@allocating
def workspace(sizes: Sizes) -> Search:
    words = sizes.labels // 64
    return Search(
        bits=np.empty((words, sizes.n), np.int64),
        state=np.empty(sizes.n, np.uint8),
        path=np.empty(sizes.n, np.int64),
        banned=np.empty(sizes.n, np.int64),
        bans_before=np.empty(sizes.n, np.int64),
        forced=np.empty(sizes.k + 1, np.int64),
        chosen=np.empty(sizes.k, np.int64),
        best=np.empty(sizes.k, np.int64),
        shown_genres=np.empty(words, np.int64),
        forced_genres=np.empty(words, np.int64),
        chosen_genres=np.empty(words, np.int64),
        priced_genres=np.empty(words, np.int64),
        prices=np.empty(sizes.labels),
        new_genres=np.empty(sizes.n, np.int64),
        shortlist=np.empty(sizes.n, np.int64),
        leaders=np.empty(sizes.k),
        counts=np.zeros((COUNT_ROWS, sizes.groups), np.int64),
    )


@inline
def unite_genres(search: Search, items: np.ndarray, count: int, genres: np.ndarray) -> int:
    """Fill `genres` with those of the first `count` items, and return how many they are."""
    total = 0
    for word in range(len(search.bits)):
        united = 0
        for place in range(count):
            united |= search.bits[word, items[place]]
        genres[word] = united
        total += bit_count(united)
    return total


@inline
def count_new_genres(search: Search, held: np.ndarray, end: int) -> None:
    """Fill `new_genres` for the candidates before `end`."""
    for i in range(end):
        search.new_genres[i] = 0
    for word in range(len(search.bits)):
        bits = search.bits[word]
        missing = ~held[word]
        for i in range(end):
            search.new_genres[i] += bit_count(bits[i] & missing)
