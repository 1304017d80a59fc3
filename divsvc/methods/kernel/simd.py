"""Dot products, sums of vectors and bit counts as single machine operations.

The dot product adds in one fixed order, whatever the row, the tile or the processor's vector width, so
equal vectors tie exactly and a cluster of mixed machines agrees with a laptop.

An intrinsic is called with its arguments' types, and returns its signature and a function that writes its code.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from divsvc.methods.kernel.jit import allocating, inline

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)
INDEX = ir.IntType(64)

Values = Sequence[ir.Value]
Intrinsic = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]]


class Table:
    """Writes the code that reads and writes a `vector_table`, a block of `LANES` numbers at a time."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder, kind: types.Array, value: ir.Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.blocks = builder.udiv(builder.extract_value(array.shape, 1), INDEX(LANES))  # in a row
        self.data = builder.bitcast(array.data, VECTOR.as_pointer())

    def load(self, row: ir.Value, block: ir.Value) -> ir.Value:
        return self.builder.load(self._address(row, block), align=4)

    def store(self, row: ir.Value, block: ir.Value, vector: ir.Value) -> None:
        self.builder.store(vector, self._address(row, block), align=4)

    def _address(self, row: ir.Value, block: ir.Value) -> ir.Value:
        start = self.builder.gep(self.data, [self.builder.mul(row, self.blocks)])
        return self.builder.gep(start, [block])


@intrinsic
def dots(
    _: Context, left: types.Array, left_rows: types.UniTuple, right: types.Array, right_rows: types.UniTuple
) -> Intrinsic:
    """Every dot product of a tuple of rows with another: 1, 2, 4, 8 or 16. The tables are `vector_table`s."""
    result = types.UniTuple(types.float32, len(left_rows) * len(right_rows))

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        left_value, left_tuple, right_value, right_tuple = values
        left_table = Table(context, builder, left, left_value)
        right_table = Table(context, builder, right, right_value)
        sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(len(result))]
        with cgutils.for_range(builder, left_table.blocks) as loop:
            lefts = [left_table.load(row, loop.index) for row in cgutils.unpack_tuple(builder, left_tuple)]
            rights = [right_table.load(row, loop.index) for row in cgutils.unpack_tuple(builder, right_tuple)]
            for total, (one, other) in zip(sums, product(lefts, rights), strict=True):
                builder.store(multiply_add(builder, one, other, builder.load(total)), total)
        folded = fold(builder, [builder.load(total) for total in sums])
        products = [builder.extract_element(folded, INDEX(lane)) for lane in range(len(sums))]
        return context.make_tuple(builder, result, products)

    return result(left, left_rows, right, right_rows), generate


def multiply_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, total: ir.Value) -> ir.Value:
    signature = ir.FunctionType(VECTOR, [VECTOR] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [left, right, total])


def repeated(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """A vector with the number in every lane."""
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def fold(builder: ir.IRBuilder, vectors: Values) -> ir.Value:
    """Add each vector's halves until one number is left of it. Pairs of vectors share each addition."""
    for half in [half for half in (8, 4, 2, 1) if half < vectors[0].type.count]:
        pairs = list(zip(vectors[::2], vectors[1::2], strict=False)) or [(vectors[0], vectors[0])]
        width = vectors[0].type.count * min(len(vectors), 2)
        lanes = [lane for lane in range(width) if lane // half % 2 == 0]
        selection = ir.VectorType(ir.IntType(32), len(lanes))
        low = selection(lanes)
        high = selection([lane + half for lane in lanes])
        vectors = [
            builder.fadd(builder.shuffle_vector(*pair, low), builder.shuffle_vector(*pair, high)) for pair in pairs
        ]
    return vectors[0]


@intrinsic
def scale_row(_: Context, table: types.Array, row: types.Integer, factor: types.Float) -> Intrinsic:
    """Multiply one row of a `vector_table` in place."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        table_value, row_value, factor_value = values
        vectors = Table(context, builder, table, table_value)
        factors = repeated(builder, factor_value)
        with cgutils.for_range(builder, vectors.blocks) as loop:
            vectors.store(row_value, loop.index, builder.fmul(vectors.load(row_value, loop.index), factors))
        return context.get_dummy_value()

    return types.none(table, types.int64, types.float32), generate


@intrinsic
def _add_four_rows(_: Context, table: types.Array, rows: types.UniTuple, total: types.Array) -> Intrinsic:
    """Add four rows, in their order, to the first row of `total`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        table_value, row_tuple, total_value = values
        vectors = Table(context, builder, table, table_value)
        sums = Table(context, builder, total, total_value)
        with cgutils.for_range(builder, vectors.blocks) as loop:
            running = sums.load(INDEX(0), loop.index)
            for row in cgutils.unpack_tuple(builder, row_tuple):
                running = builder.fadd(running, vectors.load(row, loop.index))
            sums.store(INDEX(0), loop.index, running)
        return context.get_dummy_value()

    return types.none(table, rows, total), generate


@inline
def add_rows(table: np.ndarray, rows: np.ndarray, total: np.ndarray) -> None:
    """Set the first row of `total` to the sum of these rows. Both are `vector_table`s."""
    for column in range(total.shape[1]):
        total[0, column] = 0
    in_fours = len(rows) // 4 * 4
    for i in range(0, in_fours, 4):
        _add_four_rows(table, (rows[i], rows[i + 1], rows[i + 2], rows[i + 3]), total)
    for i in range(in_fours, len(rows)):
        vector = table[rows[i]]
        for column in range(len(vector)):
            total[0, column] += vector[column]


@inline
def dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    return np.float64(dots(left, (np.int64(i),), right, (np.int64(j),))[0])


@intrinsic
def leading_dots(
    _: Context, table: types.Array, row: types.Integer, others: types.UniTuple, blocks: types.Integer
) -> Intrinsic:
    """The dot products of one row of a float64 table with some others, over their first blocks of four numbers."""
    result = types.UniTuple(types.float64, len(others))
    four = ir.VectorType(ir.DoubleType(), 4)

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        table_value, row_value, other_rows, block_count = values
        array = context.make_array(table)(context, builder, table_value)
        width = builder.extract_value(array.shape, 1)

        def load(row: ir.Value, block: ir.Value) -> ir.Value:
            start = builder.bitcast(builder.gep(array.data, [builder.mul(row, width)]), four.as_pointer())
            return builder.load(builder.gep(start, [block]), align=8)

        sums = [cgutils.alloca_once_value(builder, four(None)) for _ in range(len(result))]
        with cgutils.for_range(builder, block_count) as loop:
            own = load(row_value, loop.index)
            for total, other in zip(sums, cgutils.unpack_tuple(builder, other_rows), strict=True):
                builder.store(builder.fadd(builder.load(total), builder.fmul(own, load(other, loop.index))), total)
        folded = fold(builder, [builder.load(total) for total in sums])
        products = [builder.extract_element(folded, INDEX(lane)) for lane in range(len(sums))]
        return context.make_tuple(builder, result, products)

    return result(table, types.int64, others, types.int64), generate


@allocating
def vector_table(rows: int, dimensions: int) -> np.ndarray:
    """An empty float32 table whose rows each start on a cache line and fill whole vectors."""
    width = (dimensions + LANES - 1) // LANES * LANES
    memory = np.empty(rows * width + LANES, np.float32)
    start = LANES - np.int64(memory.ctypes.data) // 4 % LANES
    return memory[start : start + rows * width].reshape(rows, width)


@intrinsic
def bit_count(_: Context, word: types.Integer) -> Intrinsic:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@inline
def lowest_bit(word: int) -> int:
    return bit_count(~word & (word - 1))
