"""Random keys for users and their items, which depend on nothing but the ids and the seed."""

import numpy as np

from divsvc.values.mixing import splitmix64

SHUFFLE = "splitmix64"  # recorded with each split


def user_keys(seed: int, users: np.ndarray) -> np.ndarray:
    return splitmix64(splitmix64(np.zeros(1, np.uint64), np.array([seed])), users)


def rating_keys(seed: int, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each user has an order of the items of their own, in which no two items share a key."""
    return splitmix64(user_keys(seed, users), items)
