"""Scaling feature vectors to unit length, into the padded float32 table that the kernels read.

The padding is -0.0, which adds nothing to a dot product, and the vectors' own zeros are +0.0. So a table tells
its vectors' true length.
"""

import numpy as np

from divsvc.methods.kernel.given_rows import copy_scaled, squared_length
from divsvc.methods.kernel.jit import Kernel, inline, reads, writes
from divsvc.methods.kernel.simd import dot, scale_row, vector_table
from divsvc.threads import in_parts

NUMBERS_PER_TASK = 1_000_000
SHARED_OUT_FROM = 2 * NUMBERS_PER_TASK  # a table of this many numbers is scaled on several cores
ALL_FINITE = -1
_ZERO = np.float32(0)  # adding it turns -0.0 into +0.0
_NO_TABLE = np.empty((0, 0), np.float32)

Units = tuple[np.ndarray, np.ndarray, int]


def to_units(features: np.ndarray, threads: int | None = None) -> Units:
    """The table, whether each vector is not zero, and the first row that is not finite, or `ALL_FINITE`."""
    run = _KERNELS[features.dtype.char].run
    if features.size < SHARED_OUT_FROM:
        return run(features, _NO_TABLE)
    units = vector_table(*features.shape)  # by numpy, which asks for huge pages
    known = np.empty(len(features), bool)

    def scale_part(first: int, end: int) -> int:
        _, known[first:end], bad_row = run(features[first:end], units[first:end])
        return ALL_FINITE if bad_row == ALL_FINITE else first + bad_row

    bad_rows = in_parts(scale_part, len(features), features.size // NUMBERS_PER_TASK, threads)
    return units, known, next((row for row in bad_rows if row != ALL_FINITE), ALL_FINITE)


def without_padding(units: np.ndarray) -> np.ndarray:
    """Rows of a table, with as many columns as their features had."""
    is_padding = (units[0] == 0) & np.signbit(units[0])
    return units[:, : np.flatnonzero(~is_padding)[-1] + 1]


@inline
def is_past_end(units: np.ndarray, row: int, column: int) -> bool:
    """Whether a row of a table has no such dimension."""
    return column >= units.shape[1] or (units[row, column] == 0 and np.signbit(units[row, column]))


def _kernel(dtype: str) -> Kernel[Units]:
    def run(features: np.ndarray, table: np.ndarray) -> Units:
        units = table if len(table) else vector_table(len(features), features.shape[1])
        known = np.empty(len(features), np.bool_)
        return units, known, scale_rows(features, units, known)

    return Kernel(f"{dtype} vectors", run, reads(dtype, 2), writes("float32", 2))


@inline
def scale_rows(features: np.ndarray, units: np.ndarray, known: np.ndarray) -> int:
    """Returns the first row that is not finite, or `ALL_FINITE`."""
    for row in range(len(features)):
        square = squared_length(features, row)
        known[row] = True
        copy_scaled(features, row, np.float32(1) / np.sqrt(square), units)
        if not 1e-30 < square < 1e30:  # zero, not finite, or out of float32's range: only the padding is right
            if not _divide_by_largest(features[row], units[row]):
                return row
            square = dot(units, row, units, row)
            known[row] = square > 0
            scale_row(units, row, np.float32(1) / np.sqrt(np.float32(square)) if square > 0 else np.float32(0))
    return ALL_FINITE


@inline
def _divide_by_largest(given: np.ndarray, unit: np.ndarray) -> bool:
    """False if the vector is not finite."""
    largest = 0.0
    for column in range(len(given)):
        size = np.float64(abs(given[column]))
        if not size < np.inf:
            return False
        largest = max(largest, size)
    divisor = largest if largest > 0 else 1.0
    for column in range(len(given)):
        unit[column] = np.float32(given[column] / divisor) + _ZERO
    return True


_KERNELS = {"f": _kernel("float32"), "d": _kernel("float64")}
