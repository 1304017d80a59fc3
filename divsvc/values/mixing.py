"""Numbers that look random, and depend on nothing but what they are made from."""

import numpy as np

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ONE_STEP = np.ones(1, np.uint64)


def splitmix64(states: np.ndarray, steps: np.ndarray = _ONE_STEP) -> np.ndarray:
    """What Steele, Lea and Flood's generator gives that many steps from each 64-bit state. Overflow is part of it.

    No two states give the same number after the same steps.
    """
    mixed = states.view(np.uint64) + steps.astype(np.uint64) * _INCREMENT
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed
