"""A number for each user that looks random, and is the same however the users are ordered or divided."""

from typing import TYPE_CHECKING

import numpy as np

from divsvc.exposure.counting import is_candidate
from divsvc.methods.batch import Batch
from divsvc.values.mixing import splitmix64

if TYPE_CHECKING:
    import pyarrow as pa


def keys_of_ids(user_ids: "pa.Array | pa.ChunkedArray") -> np.ndarray:
    """From a team's own ids, of any type."""
    import pyarrow as pa

    if pa.types.is_integer(user_ids.type):
        return splitmix64(np.asarray(user_ids).astype(np.int64))
    from pandas.util import hash_array

    return hash_array(user_ids.cast(pa.string()).to_numpy(zero_copy_only=False), categorize=False)


def keys_of_pools(batch: Batch) -> np.ndarray:
    """For lists that have no ids: from what each pool holds, and how many equal ones come before it."""
    contents = fingerprints(batch, batch.scores, is_candidate(batch))
    for inputs in (batch.shares, batch.recent):
        if len(inputs) == batch.lists:
            for column in inputs.T:
                contents = splitmix64(contents + np.ascontiguousarray(column).view(np.uint64))
    order = contents.argsort(kind="stable")
    ordered = contents[order]
    earlier = np.empty(len(order), np.uint64)
    earlier[order] = np.arange(len(order)) - ordered.searchsorted(ordered)
    return splitmix64(contents + earlier)


def fingerprints(batch: Batch, values: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """By pool: a hash of its items with their values, in any order."""
    hashes = splitmix64(splitmix64(batch.rows) + values.astype(np.float64, copy=False).view(np.uint64)) * is_counted
    sums = np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])
    return np.diff(sums[batch.offsets])


def draws(keys: np.ndarray) -> np.ndarray:
    """From 0 to below 1. The users whose draw is below a rate are a fair sample."""
    return (keys >> np.uint64(11)) / 2.0**53
