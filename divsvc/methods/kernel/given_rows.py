"""Reading rows of a caller's float32 or float64 table as whole vectors of float32, though they aren't padded."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from divsvc.methods.kernel.simd import INDEX, LANES, VECTOR, Intrinsic, Table, Values, fold, multiply_add, repeated

BYTES_AHEAD = 4096  # a caller's table is seldom in the cache, so it is asked for this far in advance
_BYTE = ir.IntType(8)
_INT = ir.IntType(32)


class _GivenRow:
    """Writes the code that reads one row: some whole blocks of `LANES` numbers, then a last that may be short."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, kind: types.Array, table: ir.Value, row: ir.Value
    ) -> None:
        array = context.make_array(kind)(context, builder, table)
        width = builder.extract_value(array.shape, 1)
        self.builder = builder
        self.bits = kind.dtype.bitwidth
        self.block = ir.VectorType(context.get_value_type(kind.dtype), LANES)
        self.start = builder.bitcast(builder.gep(array.data, [builder.mul(row, width)]), self.block.as_pointer())
        self.last = builder.udiv(builder.sub(width, INDEX(1)), INDEX(LANES))
        in_last = builder.sub(width, builder.mul(self.last, INDEX(LANES)))
        lanes = ir.VectorType(_INT, LANES)(list(range(LANES)))
        self.is_filled = builder.icmp_signed("<", lanes, repeated(builder, builder.trunc(in_last, _INT)))

    def load(self, block: ir.Value) -> ir.Value:
        return self._narrowed(self.builder.load(self.builder.gep(self.start, [block]), align=1))

    def load_last(self) -> ir.Value:
        """With zeros past the row's end, where no memory is read."""
        arguments = [self.builder.gep(self.start, [self.last]), _INT(1), self.is_filled, self.block(None)]
        return self._narrowed(self._call(f"llvm.masked.load.v{LANES}f{self.bits}.p0", self.block, arguments))

    def fetch_ahead(self, block: ir.Value) -> None:
        address = self.builder.bitcast(self.builder.gep(self.start, [block]), _BYTE.as_pointer())
        for line in range(self.bits // 32):
            ahead = self.builder.gep(address, [INDEX(BYTES_AHEAD + 64 * line)])
            self._call("llvm.prefetch.p0", ir.VoidType(), [ahead, _INT(0), _INT(3), _INT(1)])  # to read, to keep, data

    def _narrowed(self, vector: ir.Value) -> ir.Value:
        return vector if self.block == VECTOR else self.builder.fptrunc(vector, VECTOR)

    def _call(self, name: str, result: ir.Type, arguments: Values) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)


@intrinsic
def squared_length(_: Context, table: types.Array, row: types.Integer) -> Intrinsic:
    """A row's dot product with itself, added up in the order of `dots`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        given = _GivenRow(context, builder, table, *values)
        total = cgutils.alloca_once_value(builder, VECTOR(None))
        with cgutils.for_range(builder, given.last) as loop:
            given.fetch_ahead(loop.index)
            vector = given.load(loop.index)
            builder.store(multiply_add(builder, vector, vector, builder.load(total)), total)
        given.fetch_ahead(given.last)
        vector = given.load_last()
        folded = fold(builder, [multiply_add(builder, vector, vector, builder.load(total))])
        return builder.extract_element(folded, INDEX(0))

    return types.float32(table, types.int64), generate


@intrinsic
def copy_scaled(
    _: Context, table: types.Array, row: types.Integer, factor: types.Float, units: types.Array
) -> Intrinsic:
    """Put a row, times the factor, in the same row of a `vector_table`. Its zeros are +0.0, and its padding -0.0."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        table_value, row_value, factor_value, units_value = values
        given = _GivenRow(context, builder, table, table_value, row_value)
        copy = Table(context, builder, units, units_value)
        factors = repeated(builder, factor_value)

        def scaled(vector: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(vector, factors), VECTOR(None))  # -0.0 + 0.0 is +0.0

        with cgutils.for_range(builder, given.last) as loop:
            copy.store(row_value, loop.index, scaled(given.load(loop.index)))
        padding = VECTOR([-0.0] * LANES)
        copy.store(row_value, given.last, builder.select(given.is_filled, scaled(given.load_last()), padding))
        return context.get_dummy_value()

    return types.none(table, types.int64, types.float32, units), generate
