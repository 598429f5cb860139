"""The indexes and pointers that loads and stores take."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.cells import Cells, advance, define_on_cells
from fastgd._kernels.simd.emitter import INT64, Definition, Emitter, define
from fastgd._kernels.simd.pack import LANES, VECTOR, count_of

_VECTOR_BYTES = 8 * LANES

# Where `ColumnMajor` and `NarrowColumnMajor` hold their columns' addresses and their cells' type.
_ADDRESSES_FIELD = 0
_SAMPLE_FIELD = 1


@operation
def numbers(
    typing: Any,
    order: types.Type,
    first: types.Type,
    step: types.Type,
    left: types.Type,
    like: types.Type,
) -> Definition:
    """The tuple `first, first + step, ...`, each looked up in `order` unless that is None.

    It is as long as `like`. Entries `left` or more past `first` repeat the first, so that reading
    at them is safe.
    """
    count = count_of(like)

    def body(
        emit: Emitter,
        order: Cells | None,
        first: ir.Value,
        step: ir.Value,
        left: ir.Value | None,
        _: Any,
    ) -> ir.Value:
        indexes = []
        for k in range(count):
            offset = emit.ir.mul(step, INT64(k))
            indexes.append(advance(emit, first, offset, left))
        if order is not None:
            entries = [order.read_cell(index) for index in indexes]
            indexes = [emit.cast(entry, order.dtype, types.int64) for entry in entries]
        return cgutils.pack_array(emit.ir, indexes)

    returns = types.UniTuple(types.int64, count)
    return define_on_cells(returns, (order, first, step, left, like), body)


@operation
def line(typing: Any, table: types.Type, index: types.Type) -> Definition:
    """A pointer to one row of a 2-D array, or a tuple of them for a tuple of indexes.

    The cells of a row must be adjacent. A `ColumnMajor` table gives its columns instead.
    """
    is_array = isinstance(table, types.Array)
    dtype = table.dtype if is_array else table[_SAMPLE_FIELD].dtype
    pointer = types.CPointer(dtype)

    def point_to(emit: Emitter, source: Any, index: ir.Value) -> ir.Value:
        pointer_type = emit.context.get_value_type(pointer)
        if is_array:
            return emit.ir.bitcast(source.address(index), pointer_type)
        field = emit.ir.extract_value(source, _ADDRESSES_FIELD)
        addresses = Cells(emit, table[_ADDRESSES_FIELD], field)
        return emit.ir.inttoptr(addresses.read_cell(index), pointer_type)

    def point_to_each(emit: Emitter, source: Any, indexes: list[ir.Value]) -> ir.Value:
        pointers = [point_to(emit, source, index) for index in indexes]
        return cgutils.pack_array(emit.ir, pointers)

    if isinstance(index, types.UniTuple):
        pointers = types.UniTuple(pointer, len(index))
        return define_on_cells(pointers, (table, index), point_to_each)
    return define_on_cells(pointer, (table, index), point_to)


@operation
def pointers(typing: Any, pointer: types.Type, stride: types.Type, like: types.Type) -> Definition:
    """A tuple as long as `like`: `pointer`, and then one for every `stride` cells after it."""
    count = count_of(like)

    def body(emit: Emitter, cells: Cells, stride: ir.Value, _: Any) -> ir.Value:
        offsets = [emit.ir.mul(stride, INT64(k)) for k in range(count)]
        return cgutils.pack_array(emit.ir, [cells.address(offset) for offset in offsets])

    return define_on_cells(types.UniTuple(pointer, count), (pointer, stride, like), body)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def scratch(typing: Any, length: types.Type) -> Definition:
    """A pointer to uninitialised float64 cells on the stack. `length` must be a constant."""

    def body(emit: Emitter, _: ir.Value) -> ir.Value:
        with emit.ir.goto_entry_block():  # or a call in a loop would take more stack each time
            room = emit.ir.alloca(VECTOR.element, size=length.literal_value)
        room.align = _VECTOR_BYTES
        return room

    return define(types.CPointer(types.float64), (length,), body)
