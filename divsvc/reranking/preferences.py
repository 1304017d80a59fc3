"""Each user's genre shares, from what they have rated. They are those of the view `user_genres`."""

import numpy as np

from divsvc.methods.catalogue import Catalogue
from divsvc.methods.chunk import Chunk
from divsvc.methods.kernel.jit import kernel, reads, writes
from divsvc.methods.kernel.simd import bit_count, lowest_bit
from divsvc.methods.kernel.staging import largest_pool
from divsvc.pools.ratings import Ratings

# What each rated item shares out among its genres. Whole numbers add up the same in any order.
ITEM_WEIGHT = 720_720_000


def genre_shares(chunk: Chunk, catalogue: Catalogue, ratings: Ratings | None) -> np.ndarray:
    """Lists x genres. Without a history a row is all zeros, for which the kernels take the pool's shares."""
    if ratings is None or chunk.span is None:
        return catalogue.shares(None)
    starts, rows = chunk.by_list(ratings.rated(*chunk.span))
    totals = np.zeros((chunk.batch.lists, len(catalogue.labels)))
    _add_up.run(starts, rows, catalogue.bits, totals)
    return totals / np.maximum(totals.sum(axis=1, keepdims=True), 1)


@kernel("genre preferences", reads("int64"), reads("int64"), reads("int64", 2), writes("float64", 2))
def _add_up(starts: np.ndarray, rows: np.ndarray, bits: np.ndarray, totals: np.ndarray) -> None:
    longest = largest_pool(starts)
    parts = np.empty(longest, np.int64)  # by rating: what each genre of its item gets
    words = np.empty(longest, np.int64)
    for user in range(len(totals)):
        rated = rows[starts[user] : starts[user + 1]]
        for at in range(len(rated)):
            genres = 0
            for column in range(bits.shape[1]):
                genres += bit_count(bits[rated[at], column])
            parts[at] = np.int64(ITEM_WEIGHT / max(genres, 1))
        for column in range(bits.shape[1]):
            present = 0
            for at in range(len(rated)):
                words[at] = bits[rated[at], column]
                present |= words[at]
            while present:  # a genre at a time, as that loop has no branch and is vectorised
                bit = present & -present
                total = 0
                for at in range(len(rated)):
                    total += parts[at] * (words[at] & bit != 0)
                totals[user, 64 * column + lowest_bit(present)] = total
                present -= bit
