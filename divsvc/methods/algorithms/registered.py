"""The kernel of every method that a user registers: at each step it calls back to their gain, in Python.

The loop, the mask and the repair around it are those of the built-in methods.
"""

import ctypes

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from divsvc.methods.kernel.greedy import Context, Sizes, greedy
from divsvc.methods.kernel.jit import allocating, inline
from divsvc.methods.kernel.mask import NOBODY, Mask, allowed
from divsvc.methods.kernel.pool import StagedPool
from divsvc.methods.kernel.simd import INDEX, Intrinsic, Values

# (n, step, the first step, and the addresses of rows, relevance, picks and values) -> FILLED, if it has filled them
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 7)
FILLED = 1


@intrinsic
def _call(_: TypingContext, address: types.Integer, arguments: types.UniTuple) -> Intrinsic:
    """Call the C function at an address, which takes and returns 64-bit integers."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        address_value, argument_tuple = values
        kind = ir.FunctionType(INDEX, [INDEX] * len(arguments))
        function = builder.inttoptr(address_value, kind.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, argument_tuple))

    return types.int64(address, arguments), generate


@inline
def _address(array: np.ndarray) -> np.int64:
    return np.int64(array.ctypes.data)


@allocating
def workspace(sizes: Sizes) -> np.ndarray:
    return np.empty(sizes.n)


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, values: np.ndarray, step: int) -> int:
    if step < pool.shown:
        return NOBODY
    arguments = (
        pool.n,
        step,
        pool.shown,
        _address(pool.rows),
        _address(pool.relevance),
        _address(pool.picks),
        _address(values),
    )
    if _call(context.callback, arguments) != FILLED:
        return NOBODY
    best = NOBODY
    for i in range(pool.n):
        if (best == NOBODY or values[i] > values[best]) and allowed(pool, mask, i):
            best = i
    return best


select = greedy(choose)
