"""Writing the LLVM instructions that reach into an array."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastgd._kernels.simd.emitter import INT32, INT64, ZERO, Definition, Emitter, define
from fastgd._kernels.simd.pack import LANES, VECTOR, PackType

# The arguments of `llvm.prefetch`.
_FOR_READING = INT32(0)
_INTO_EVERY_CACHE_LEVEL = INT32(3)
_DATA_CACHE = INT32(1)

_ANY_ALIGNMENT = 1  # bytes: a vector may start at any cell


class Cells:
    """An array or a pointer, as LLVM sees it. An index into a 2-D array counts rows.

    `left` is how many cells remain from `index` on, or None where whole vectors do.
    """

    def __init__(self, emit: Emitter, kind: types.Type, value: ir.Value) -> None:
        self.emit = emit
        self.dtype = kind.dtype
        self.element = emit.context.get_data_type(kind.dtype)
        self.data = value
        self.stride = None  # in bytes; None where the cells are known to be adjacent
        if isinstance(kind, types.Array):
            array = emit.context.make_array(kind)(emit.context, emit.ir, value)
            self.data = array.data
            if kind.layout == "A" or kind.ndim == 2:
                self.stride = emit.ir.extract_value(array.strides, 0)

    def address(self, index: ir.Value) -> ir.Value:
        """A pointer to the cell at `index`."""
        if self.stride is None:
            return self.emit.ir.gep(self.data, [index])
        offset = self.emit.ir.mul(index, self.stride)
        return cgutils.pointer_add(self.emit.ir, self.data, offset)

    def prefetch(self, index: ir.Value) -> None:
        """Ask for the cache line that holds the cell at `index`."""
        pointer = self.emit.ir.bitcast(self.address(index), cgutils.voidptr_t)
        hints = _FOR_READING, _INTO_EVERY_CACHE_LEVEL, _DATA_CACHE
        self.emit.call("llvm.prefetch.p0", ir.VoidType(), pointer, *hints)

    def widen(self, vector: ir.Value) -> ir.Value:
        """A vector of such cells, converted to float64."""
        if self.dtype == types.float64:
            return vector
        if isinstance(self.dtype, types.Float):
            return self.emit.ir.fpext(vector, VECTOR)
        if self.dtype in types.signed_domain:
            return self.emit.ir.sitofp(vector, VECTOR)
        return self.emit.ir.uitofp(vector, VECTOR)

    def read_cell(self, index: ir.Value) -> ir.Value:
        """The cell at `index`, in its own type."""
        return self.emit.ir.load(self.address(index), typ=self.element)

    def gather(self, indexes: Sequence[ir.Value]) -> ir.Value:
        """A vector of the cells at `LANES` indexes."""
        vector = ir.Constant(ir.VectorType(self.element, LANES), None)
        for lane, index in enumerate(indexes):
            vector = self.emit.ir.insert_element(vector, self.read_cell(index), INT32(lane))
        return self.widen(vector)

    def read_vector(self, index: ir.Value, left: ir.Value | None) -> ir.Value:
        """A vector of the cells from `index` on, with zeros past the end."""
        if self.stride is None:
            return self._read_adjacent(index, left)
        return self._read_strided(index, left)

    def read_strip(self, index: ir.Value, left: ir.Value | None, count: int) -> list[ir.Value]:
        """`count` consecutive vectors from `index` on, with zeros past the end."""
        vectors = []
        for k in range(count):
            offset = INT64(k * LANES)
            start = advance(self.emit, index, offset, left)
            left_there = None if left is None else self.emit.ir.sub(left, offset)
            vectors.append(self.read_vector(start, left_there))
        return vectors

    def read_as(self, kind: ir.VectorType, index: ir.Value) -> ir.Value:
        """As many adjacent cells as a vector of this `kind` holds, in their own type."""
        return self.emit.ir.load(self._pointer(kind, index), align=_ANY_ALIGNMENT, typ=kind)

    def write_vector(self, index: ir.Value, vector: ir.Value) -> None:
        """Into adjacent cells of float64, or rounded into those of float32."""
        stored = ir.VectorType(self.element, LANES)
        if self.dtype != types.float64:
            vector = self.emit.ir.fptrunc(vector, stored)
        self.emit.ir.store(vector, self._pointer(stored, index), align=_ANY_ALIGNMENT)

    def _pointer(self, kind: ir.VectorType, index: ir.Value) -> ir.Value:
        return self.emit.ir.bitcast(self.address(index), kind.as_pointer())

    def _read_adjacent(self, index: ir.Value, left: ir.Value | None) -> ir.Value:
        stored = ir.VectorType(self.element, LANES)
        if left is None:
            return self.widen(self.read_as(stored, index))
        name = f"llvm.masked.load.v{LANES}{self.element.intrinsic_name}.p0"
        operands = INT32(_ANY_ALIGNMENT), self.emit.first_lanes(left), ir.Constant(stored, None)
        return self.widen(self.emit.call(name, stored, self._pointer(stored, index), *operands))

    def _read_strided(self, index: ir.Value, left: ir.Value | None) -> ir.Value:
        indexes = [advance(self.emit, index, INT64(lane), left) for lane in range(LANES)]
        vector = self.gather(indexes)
        if left is None:
            return vector
        return self.emit.ir.select(self.emit.first_lanes(left), vector, ZERO)


def advance(emit: Emitter, index: ir.Value, offset: ir.Value, left: ir.Value | None) -> ir.Value:
    """`index + offset`. If that lies past the end, `index` itself, which is safe to read."""
    if left is not None:
        is_inside = emit.ir.icmp_signed("<", offset, left)
        offset = emit.ir.select(is_inside, offset, INT64(0))
    return emit.ir.add(index, offset)


def _unwrap(emit: Emitter, kind: types.Type, value: ir.Value) -> Any:
    if kind == types.none:
        return None
    if isinstance(kind, types.Array | types.CPointer):
        return Cells(emit, kind, value)
    if isinstance(kind, types.Integer):
        return emit.cast(value, kind, types.int64)
    if isinstance(kind, types.UniTuple):
        members = cgutils.unpack_tuple(emit.ir, value)
        return [_unwrap(emit, kind.dtype, member) for member in members]
    if isinstance(kind, PackType):
        return emit.vectors(kind, value)
    return value


def define_on_cells(
    returns: types.Type, kinds: Sequence[types.Type], body: Callable[..., ir.Value | None]
) -> Definition:
    """Like `define`, but `body` gets its operands unwrapped.

    Arrays and pointers come as `Cells`, integers as int64, None as None, and packs and tuples of
    one type as lists.
    """

    def unwrapping_body(emit: Emitter, *values: ir.Value) -> ir.Value | None:
        operands = [_unwrap(emit, kind, value) for kind, value in zip(kinds, values, strict=True)]
        return body(emit, *operands)

    return define(returns, kinds, unwrapping_body)
