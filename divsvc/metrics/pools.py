"""What metrics need to know about the pools that lists were picked from."""

from typing import NamedTuple

import numpy as np

from divsvc.methods.batch import CANDIDATES_PER_TASK, Batch
from divsvc.methods.catalogue import Catalogue
from divsvc.methods.kernel.genres import set_shares
from divsvc.methods.kernel.jit import (
    Flags,
    Float32Table,
    Floats,
    FloatTable,
    Int,
    Ints,
    IntTable,
    OutFlags,
    inline,
    kernel,
)
from divsvc.methods.kernel.pool import as_pool, plain_gain
from divsvc.methods.kernel.relevance import DEFAULT_SCALE
from divsvc.methods.kernel.staging import Staging, largest_pool, new_staging, stage
from divsvc.metrics.outputs import OutFloats, OutFloatTable
from divsvc.threads import in_parts


class PoolFacts:
    """Worked out once for a batch, however many ways its lists are then picked.

    Attributes:
        batch: The pools.
        relevance: By candidate: its score under the default scaling.
        is_in_top: By candidate: whether it is in the plain top k.
        plain_gain: By pool: the discounted relevance of the plain top k; NaN if every candidate is skipped.
        blank_similarity: By pool: what stands in for the similarity of an item that has no vector.
        shares: Pools x genres: the batch's wanted shares, or where it has none the pool's own.
    """

    def __init__(self, batch: Batch, catalogue: Catalogue, k: int) -> None:
        self.batch = batch
        self.relevance = np.zeros(len(batch.rows))
        self.is_in_top = np.zeros(len(batch.rows), bool)
        self.plain_gain = np.full(batch.lists, np.nan)
        self.blank_similarity = np.zeros(batch.lists)
        self.shares = np.zeros((batch.lists, batch.shares.shape[1]))

        def describe(first: int, end: int) -> None:
            part = batch.part(first, end)
            _describe.run(
                part.offsets,
                part.scores,
                part.rows,
                part.skip,
                part.shares,
                catalogue.units,
                catalogue.known,
                catalogue.bits,
                k,
                self.relevance,
                self.is_in_top,
                self.plain_gain[first:end],
                self.blank_similarity[first:end],
                self.shares[first:end],
            )

        in_parts(describe, batch.lists, len(batch.rows) // CANDIDATES_PER_TASK)


class _Inputs(NamedTuple):
    offsets: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    skip: np.ndarray
    wanted: np.ndarray
    units: np.ndarray
    known: np.ndarray
    bits: np.ndarray


class _Outputs(NamedTuple):
    relevance: np.ndarray
    is_in_top: np.ndarray
    plain_gains: np.ndarray
    blank_similarity: np.ndarray
    shares: np.ndarray


@kernel("pool facts")
def _describe(
    offsets: Ints,
    scores: Floats,
    rows: Ints,
    skip: Flags,
    wanted: FloatTable,
    units: Float32Table,
    known: Flags,
    bits: IntTable,
    k: Int,
    relevance: OutFloats,
    is_in_top: OutFlags,
    plain_gains: OutFloats,
    blank_similarity: OutFloats,
    shares: OutFloatTable,
) -> None:
    staging = new_staging(largest_pool(offsets), k, units.shape[1])
    inputs = _Inputs(offsets, scores, rows, skip, wanted, units, known, bits)
    _describe_each(staging, inputs, _Outputs(relevance, is_in_top, plain_gains, blank_similarity, shares))


@inline
def _describe_each(staging: Staging, given: _Inputs, out: _Outputs) -> None:
    for at in range(len(out.plain_gains)):
        start = given.offsets[at]
        end = given.offsets[at + 1]
        n = stage(staging, given.scores[start:end], given.rows[start:end], given.skip[start:end], False, DEFAULT_SCALE)
        if n == 0:
            continue
        pool = as_pool(staging, n, 0.0, DEFAULT_SCALE, given.units, given.known, given.bits)
        for i in range(n):
            candidate = start + staging.positions[i]
            out.relevance[candidate] = pool.base[i]
            out.is_in_top[candidate] = i < pool.k
        out.plain_gains[at] = plain_gain(pool, pool.base)
        out.blank_similarity[at] = pool.typical
        set_shares(pool, given.wanted[at % len(given.wanted)], out.shares[at])
