"""Calling a registered method's gain on behalf of its kernel."""

import ctypes

import numpy as np

from divsvc.errors import OptionError
from divsvc.methods.algorithms.registered import CALLBACK, FILLED
from divsvc.methods.kernel.vectors import without_padding
from divsvc.methods.registry import Gain


class GainCaller:
    """Serves one call of the kernel. An exception can't pass through that, so it is held until the `with` ends."""

    def __init__(self, name: str, gain: Gain, units: np.ndarray, diversity: float) -> None:
        self._name = name
        self._gain = gain
        self._units = units
        self._diversity = diversity
        self._vectors = units  # the current pool's, from its first step on
        self._error: BaseException | None = None

    def __enter__(self) -> int:
        """The address for the kernel to call."""
        self._callback = CALLBACK(self._on_step)
        return ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def __exit__(self, *raised: object) -> None:
        del self._callback
        if self._error is not None:
            raise self._error

    def _on_step(self, n: int, step: int, first_step: int, rows: int, relevance: int, picks: int, values: int) -> int:
        if self._error is not None:
            return 0
        try:
            if step == first_step:
                self._vectors = without_padding(self._units[_array_at(rows, n, np.int64)])
            found = self._values(_array_at(relevance, n, np.float64), _array_at(picks, step, np.int64))
            _array_at(values, n, np.float64)[:] = found
        except BaseException as error:  # Ctrl-C too
            self._error = error
            return 0
        return FILLED

    def _values(self, relevance: np.ndarray, picked: np.ndarray) -> np.ndarray:
        """The gain gets copies, so it may change or keep them."""
        subject = f"the gain of {self._name!r}"
        try:
            returned = self._gain(relevance.copy(), self._vectors.copy(), picked.copy(), self._diversity)
        except Exception as error:
            raise OptionError(f"{subject} raised {error!r} with {len(picked)} items picked") from error
        wanted = f"{subject} must return one real number for each of the {len(relevance):,} candidates"
        try:
            values = np.asarray(returned)
        except ValueError:
            raise OptionError(f"{wanted}, not rows of unequal length") from None
        if values.dtype.kind not in "fiub":
            raise OptionError(f"{wanted}, not {type(returned).__name__} of {values.dtype}")
        if values.shape != relevance.shape:
            raise OptionError(f"{wanted}, not the shape {values.shape}")
        is_nan = np.isnan(values)
        is_nan[picked] = False  # those values are never read
        if is_nan.any():
            raise OptionError(
                f"{subject} returned NaN for candidate {is_nan.argmax()}, with {len(picked)} items picked; "
                "return -inf for a candidate that should come last"
            )
        return values


def _array_at(address: int, size: int, dtype: type[np.int64] | type[np.float64]) -> np.ndarray:
    """A view of the kernel's memory, valid during this step."""
    return np.frombuffer(memoryview((ctypes.c_int64 * size).from_address(address)), dtype)
