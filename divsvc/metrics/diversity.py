"""The kernels that compare a list's items with each other. A list is a row of catalogue rows, padded with -1."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.kernel.jit import (
    Flags,
    Float,
    Float32Table,
    Floats,
    FloatTable,
    IntTable,
    inline,
    kernel,
)
from divsvc.methods.kernel.simd import bit_count, dot, lowest_bit
from divsvc.metrics.items import ItemFacts
from divsvc.metrics.outputs import OutFloats
from divsvc.threads import in_parts

SMOOTHING = 0.01  # the share of the wanted genres that is mixed into a list's, so that a missing one isn't infinite
PAIRS_PER_TASK = 100_000


class PairFacts(NamedTuple):
    """By list. The similarities of a list of one are NaN."""

    mean_similarity: np.ndarray
    highest_similarity: np.ndarray
    near_duplicates: np.ndarray


class GenreFacts(NamedTuple):
    """By list."""

    covered: np.ndarray
    entropy: np.ndarray
    divergence: np.ndarray


def compare_pairs(rows: np.ndarray, items: ItemFacts, blank_similarity: np.ndarray) -> PairFacts:
    """`blank_similarity` is, by list, what stands in for the similarity of an item that has no vector."""
    facts = PairFacts(*np.full((len(PairFacts._fields), len(rows)), np.nan))
    threshold = items.near_duplicate_similarity

    def compare(first: int, end: int) -> None:
        _compare_pairs.run(
            rows[first:end],
            items.catalogue.units,
            items.catalogue.known,
            blank_similarity[first:end],
            threshold,
            facts.mean_similarity[first:end],
            facts.highest_similarity[first:end],
            facts.near_duplicates[first:end],
        )

    in_parts(compare, len(rows), rows.size * rows.shape[1] // 2 // PAIRS_PER_TASK)
    return facts


def count_genres(rows: np.ndarray, items: ItemFacts, wanted: np.ndarray) -> GenreFacts:
    """`wanted` has weights by genre: a row for each list, or one for all."""
    facts = GenreFacts(*np.full((len(GenreFacts._fields), len(rows)), np.nan))
    _count_genres.run(rows, items.catalogue.bits, wanted, facts.covered, facts.entropy, facts.divergence)
    return facts


@inline
def _size(listed: np.ndarray) -> int:
    size = 0
    for row in listed:
        size += row >= 0
    return size


@kernel("list pairs")
def _compare_pairs(
    rows: IntTable,
    units: Float32Table,
    known: Flags,
    blank_similarity: Floats,
    threshold: Float,
    means: OutFloats,
    highests: OutFloats,
    near_duplicates: OutFloats,
) -> None:
    for at in range(len(rows)):
        size = _size(rows[at])
        total = 0.0
        highest = -1.0
        near = 0
        for later in range(size):
            for earlier in range(later):
                one = rows[at, later]
                other = rows[at, earlier]
                similarity = blank_similarity[at]
                if known[one] and known[other]:
                    similarity = min(dot(units, one, units, other), 1.0)
                    near += similarity >= threshold
                total += similarity
                highest = max(highest, similarity)
        if size > 0:
            near_duplicates[at] = near
        if size > 1:
            means[at] = total / (size * (size - 1) / 2)
            highests[at] = highest


@inline
def _spread_over_genres(bits: np.ndarray, row: int, held: np.ndarray) -> bool:
    """Share 1 among an item's genres. Returns whether it has any."""
    genres = 0
    for column in range(bits.shape[1]):
        genres += bit_count(bits[row, column])
    for column in range(bits.shape[1]):
        word = bits[row, column]
        while word:
            held[64 * column + lowest_bit(word)] += 1 / genres
            word &= word - 1
    return genres > 0


@kernel("list genres")
def _count_genres(
    rows: IntTable, bits: IntTable, wanted: FloatTable, covered: OutFloats, entropies: OutFloats, divergences: OutFloats
) -> None:
    held = np.empty(wanted.shape[1])
    for at in range(len(rows)):
        size = _size(rows[at])
        if size == 0:
            continue
        weights = wanted[at % len(wanted)]
        total_weight = 0.0
        for genre in range(len(held)):
            held[genre] = 0.0
            total_weight += weights[genre]
        labelled_items = 0
        for rank in range(size):
            labelled_items += _spread_over_genres(bits, rows[at, rank], held)
        genres = 0
        entropy = 0.0
        divergence = 0.0
        for genre in range(len(held)):
            share = held[genre] / max(labelled_items, 1)
            if share > 0:
                genres += 1
                entropy -= share * np.log2(share)
            if weights[genre] > 0:
                goal = weights[genre] / total_weight
                divergence += goal * np.log(goal / ((1 - SMOOTHING) * share + SMOOTHING * goal))
        covered[at] = genres
        if genres > 0:
            entropies[at] = entropy
        if total_weight > 0:
            divergences[at] = divergence
