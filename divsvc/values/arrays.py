"""Callers' arrays of scores, vectors and row numbers, checked and laid out as the kernels need them."""

import numpy as np

from divsvc import checks, limits
from divsvc.errors import DataError
from divsvc.values.scores import widened

_HALF = np.dtype(np.float16)


def as_numbers(name: str, values: object, dtype: type | None = None, widest: int = limits.POOL_SIZE) -> np.ndarray:
    """A contiguous array of real numbers, in `dtype` or else as float32 or float64."""
    shape = getattr(values, "shape", None)
    if shape:
        if shape[-1] > widest:  # before any copy is made
            checks.within(f"the {'length' if len(shape) == 1 else 'width'} of {name}", shape[-1], widest)
        if type(values) is np.ndarray and values.dtype.char in ("d" if dtype else "fd") and values.dtype.isnative:
            return np.ascontiguousarray(values)
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and not any(isinstance(value, str | bytes) for value in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must be a rectangular array of numbers: {error}") from None
    checks.within(f"the width of {name}", array.shape[-1] if array.ndim else 0, widest)
    if array.dtype.kind not in "fiub":
        raise DataError(f"{name} must hold real numbers, not {array.dtype}")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise DataError(f"{name} has masked values; fill them or leave those items out")
    is_narrow = array.dtype.char in "fe?"
    return np.asarray(array, dtype or (np.float32 if is_narrow else np.float64), order="C")


def as_scores(scores: object) -> np.ndarray:
    """As float64, with each masked score still masked."""
    if getattr(scores, "dtype", None) is _HALF:
        scores = widened(np.asarray(scores))
    return as_numbers("scores", scores, np.float64)


def as_features(features: object, size: int | None = None) -> np.ndarray:
    """Items x dimensions, for `size` items if that is given."""
    table = as_numbers("features", features, widest=limits.DIMENSIONS)
    if table.size == 0 and size == 0:
        return np.empty((0, 1), np.float32)
    if table.ndim != 2 or table.shape[1] == 0 or size not in (None, len(table)):
        rows = "one row per item" if size is None else f"{size} rows, one per item,"
        raise DataError(f"features must have {rows} and a column or more, not the shape {table.shape}")
    return table


def as_row_numbers(name: str, values: object) -> np.ndarray:
    is_integer_array = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    if not is_integer_array and as_numbers(name, values).size and np.asarray(values).dtype.kind not in "iu":
        raise DataError(f"{name} must hold whole row numbers, not {np.asarray(values).dtype}")
    return np.asarray(values, np.int64, order="C")
