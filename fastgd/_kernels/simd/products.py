"""Inner products of several lines with several others: the heart of a matrix product.

This alone computes in the cells' own type. A register holds twice as many float32 as float64, so
their products take half the time.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.cells import Cells, define_on_cells
from fastgd._kernels.simd.emitter import INT64, Definition, Emitter
from fastgd._kernels.simd.pack import LANES, PackType
from fastgd._kernels.simd.shuffles import add_across

_VECTOR_BITS = 64 * LANES


@operation
def inner_products(
    typing: Any, rows: types.Type, columns: types.Type, length: types.Type
) -> Definition:
    """A vector for each of `rows`, with its inner product with `columns[k]` in lane k.

    Both are tuples of pointers to float64 or to float32, and there are `LANES` columns. Whole
    registers are read, so the lines must be padded with zeros beyond `length`.
    """
    cells_at_once = _VECTOR_BITS // rows.dtype.dtype.bitwidth

    def body(emit: Emitter, rows: list[Cells], columns: list[Cells], length: ir.Value) -> ir.Value:
        register = ir.VectorType(rows[0].element, cells_at_once)
        zero = ir.Constant(register, None)
        # LLVM moves these variables into registers.
        sums = [[cgutils.alloca_once_value(emit.ir, zero) for _ in columns] for _ in rows]
        with cgutils.for_range_slice(emit.ir, INT64(0), length, INT64(cells_at_once)) as (i, _):
            of_rows = [row.read_as(register, i) for row in rows]
            for k, column in enumerate(columns):
                of_column = column.read_as(register, i)
                for of_row, row_sums in zip(of_rows, sums, strict=True):
                    so_far = emit.ir.load(row_sums[k])
                    emit.ir.store(emit.math("fmuladd", of_row, of_column, so_far), row_sums[k])

        vectors = []
        for row_sums in sums:
            (merged,) = add_across(emit, [emit.ir.load(each) for each in row_sums])
            vectors.append(_add_parts(emit, rows[0], merged))
        return emit.pack(vectors)

    return define_on_cells(PackType(len(rows)), (rows, columns, length), body)


def _add_parts(emit: Emitter, cells: Cells, register: ir.Value) -> ir.Value:
    """The sum of a register's parts of `LANES` cells each, as float64."""
    starts = range(0, register.type.count, LANES)
    result, *others = (emit.shuffle(register, register, range(at, at + LANES)) for at in starts)
    for other in others:
        result = emit.ir.fadd(result, other)
    return cells.widen(result)
