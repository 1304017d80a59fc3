"""Annotations for the arrays that the metrics' kernels fill."""

from typing import Annotated

import numpy as np

from divsvc.methods.kernel.jit import writes

OutFloats = Annotated[np.ndarray, writes("float64")]
OutFloatTable = Annotated[np.ndarray, writes("float64", 2)]
