"""Turning one pool's falling scores into relevance.

Some models mark unwanted items with a far-off constant such as -9999. Those are the pool's last resorts, and the
candidates above them are its regular ones. Only regular candidates set the scale.
"""

import numpy as np

from divsvc.methods.kernel.jit import inline, routine

DEFAULT_SCALE = 0.0  # any scale but these two is a divisor
RANK_SCALE = -1.0
LOWEST_RELEVANCE = -1e9  # an outlier's relevance stops here, so that it can't overflow a sum
LARGEST_QUOTIENT = 1e150  # and a divided score here

FAR_OFF = 50.0  # how many times the other scores' size a constant must lie below them
MARKER = -99.0  # a whole number from here down was probably chosen as a marker
FAR_OFF_MARKER = 4.0  # so it need only lie this many times below them


@inline
def count_regular(ranked: np.ndarray, n: int) -> int:
    """How many of n falling scores stand above the far-off constants. There may be several constants."""
    regular = n
    for first in range(n - 1, 0, -1):
        # A constant that was added to the scores leaves them a little spread out.
        least_gap = FAR_OFF * (ranked[first] - ranked[regular - 1])
        if ranked[first] >= 0 or ranked[0] - ranked[first] <= least_gap:
            break
        if ranked[first - 1] - ranked[first] > least_gap and _is_far_off(ranked[first], ranked[first - 1], ranked[0]):
            regular = first
    return regular


@inline
def _is_far_off(constant: float, lowest: float, highest: float) -> bool:
    """Whether a negative constant is far below the scores that run from `lowest` to `highest`."""
    gap = lowest - constant
    size = max(abs(lowest), abs(highest))
    if constant > MARKER or constant != np.floor(constant):
        return size > 0 and gap > FAR_OFF * size
    if 0 <= lowest < highest:
        size = highest - lowest
    return gap > FAR_OFF_MARKER * size


@routine
def to_relevance(ranked: np.ndarray, n: int, scale: float, relevance: np.ndarray) -> None:
    """Scale n > 0 falling scores. A last resort gets the relevance of the worst regular candidate."""
    regular = count_regular(ranked, n)
    if scale == DEFAULT_SCALE:
        _min_max(ranked, regular, relevance)
    elif scale == RANK_SCALE:
        for i in range(regular):
            relevance[i] = (regular - 1 - i) / max(regular - 1, 1)
    else:
        for i in range(regular):
            relevance[i] = min(max(ranked[i] / scale, -LARGEST_QUOTIENT), LARGEST_QUOTIENT)
    for i in range(regular, n):
        relevance[i] = relevance[regular - 1]


@inline
def _min_max(ranked: np.ndarray, n: int, relevance: np.ndarray) -> None:
    """From 0 at the lowest score that is no outlier, to 1 at the highest."""
    # Scores are halved, which is exact, so that the difference of any two is finite.
    lower_quartile = _half_quantile(ranked, n, 0.75)
    quartile_range = _half_quantile(ranked, n, 0.25) - lower_quartile
    last = n - 1
    while quartile_range > 0 and ranked[last] / 2 < lower_quartile - 3 * quartile_range:
        last -= 1
    low = ranked[last] / 2
    span = ranked[0] / 2 - low
    for i in range(n):
        relevance[i] = max((ranked[i] / 2 - low) / span, LOWEST_RELEVANCE) if span > 0 else 0.0


@inline
def _half_quantile(ranked: np.ndarray, n: int, from_top: float) -> float:
    place = from_top * (n - 1)
    whole = int(place)
    above = ranked[whole] / 2
    below = ranked[min(whole + 1, n - 1)] / 2
    return above + (place - whole) * (below - above)
