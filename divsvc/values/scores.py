"""The one reading of a score: which values say "this is not a candidate".

Models mask an item by scoring it -inf, or the lowest value of their float type. Those values are recognised with
some tolerance, as they may have been written as text with few digits, such as -3.4e38.

float16's lowest, -65504, is an ordinary number in any wider type, where a real score can have that value. It
masks only in an array that is still float16. Elsewhere it is a far-off score like -9999 or -1e300: a candidate
of last resort, which doesn't affect the others' relevance.
"""

import numpy as np

MASK = -np.inf  # the score with which to mask a candidate
MASKED_AT = -3.38e38  # no score above this is masked; float32's lowest and bfloat16's lie just below it
BELOW_FLOAT32 = -3.41e38
FLOAT64_LOWEST = -1.79e308


def is_masked(scores: np.ndarray) -> np.ndarray:
    """Whether each score means "not a candidate". NaN does not: it is an error, for the caller to report."""
    return np.asarray(is_mask_value(widened(scores)))


def is_mask_value[Scores: (float, np.ndarray)](score: Scores) -> bool | np.ndarray:
    """`is_masked` for float64 alone, in a form that the kernels can compile."""
    return (score <= FLOAT64_LOWEST) | ((score <= MASKED_AT) & (score >= BELOW_FLOAT32))


def widened(scores: np.ndarray) -> np.ndarray:
    """The scores as float64, with each masked one still masked."""
    if scores.dtype == np.float16:
        return np.where(scores == np.finfo(np.float16).min, MASK, scores.astype(np.float64))
    return scores.astype(np.float64, copy=False)
