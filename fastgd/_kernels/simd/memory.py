"""Moving packs between registers and memory.

An `array` here is a 1-D array, or a pointer from `line` or `scratch`. Cells of any type are
widened to float64 as they load. No bounds are checked.

`left` says how many cells remain from `index` on: at least 1, or 0 if they are adjacent.
Nothing past them is touched, and those lanes read as zero. None for `left` promises that whole
vectors remain.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.cells import Cells, define_on_cells
from fastgd._kernels.simd.emitter import INT64, ZERO, Definition, Emitter, define, define_absent
from fastgd._kernels.simd.pack import LANES, VECTOR, PackType, count_of
from fastgd._kernels.simd.shuffles import deinterleave

_CACHE_LINE_BITS = 512  # 64 bytes, as on x86. Where lines are longer, some prefetches are spare.

_Left: TypeAlias = ir.Value | None  # the operand `left`


def _as_list(arrays: Cells | list[Cells]) -> list[Cells]:
    return arrays if isinstance(arrays, list) else [arrays]


def _whole_or_part(
    emit: Emitter, left: _Left, whole: int, read: Callable[[_Left], list[ir.Value]]
) -> ir.Value:
    """A pack of `read(None)` while `left` is at least `whole`, and of `read(left)` at the end.

    The branch keeps masks out of the usual case: some processors have no fast masked load.
    """
    if left is None:
        return emit.pack(read(None))
    is_whole = emit.ir.icmp_signed(">=", left, INT64(whole))
    with emit.ir.if_else(is_whole, likely=True) as (if_whole, if_part):
        with if_whole:
            unmasked = read(None)
            unmasked_block = emit.ir.block
        with if_part:
            masked = read(left)
            masked_block = emit.ir.block
    vectors = []
    for unmasked_vector, masked_vector in zip(unmasked, masked, strict=True):
        either = emit.ir.phi(VECTOR)
        either.add_incoming(unmasked_vector, unmasked_block)
        either.add_incoming(masked_vector, masked_block)
        vectors.append(either)
    return emit.pack(vectors)


@operation
def load(typing: Any, arrays: types.Type, index: types.Type, left: types.Type) -> Definition:
    """A vector from `index` on, out of one array or each of a tuple of them. None gives None."""
    kinds = arrays, index, left
    if arrays == types.none:
        return define_absent(kinds)

    def body(emit: Emitter, arrays: Cells | list[Cells], index: ir.Value, left: _Left) -> ir.Value:
        def read(left: _Left) -> list[ir.Value]:
            return [array.read_vector(index, left) for array in _as_list(arrays)]

        return _whole_or_part(emit, left, LANES, read)

    return define_on_cells(PackType(count_of(arrays)), kinds, body)


@operation
def load_strip(
    typing: Any, array: types.Type, index: types.Type, left: types.Type, like: types.Type
) -> Definition:
    """As many consecutive vectors as `like` has. None gives None."""
    kinds = array, index, left, like
    if array == types.none:
        return define_absent(kinds)
    count = count_of(like)

    def body(emit: Emitter, array: Cells, index: ir.Value, left: _Left, _: Any) -> ir.Value:
        def read(left: _Left) -> list[ir.Value]:
            return array.read_strip(index, left, count)

        return _whole_or_part(emit, left, count * LANES, read)

    return define_on_cells(PackType(count), kinds, body)


@operation
def load_interleaved(
    typing: Any, array: types.Type, row: types.Type, left: types.Type, like: types.Type
) -> Definition:
    """`LANES` rows of a flat, row-major table as wide as `like`: a vector for each column.

    Here `left` counts rows.
    """
    width = count_of(like)

    def body(emit: Emitter, array: Cells, row: ir.Value, left: _Left, _: Any) -> ir.Value:
        def read(rows_left: _Left) -> list[ir.Value]:
            index = emit.ir.mul(row, INT64(width))
            cells_left = None if rows_left is None else emit.ir.mul(rows_left, INT64(width))
            strip = array.read_strip(index, cells_left, width)
            return deinterleave(emit, strip)

        return _whole_or_part(emit, left, LANES, read)

    return define_on_cells(PackType(width), (array, row, left, like), body)


@operation
def gather(typing: Any, array: types.Type, indexes: types.Type) -> Definition:
    """The cells at a tuple of indexes, repeated to fill one vector. None gives None."""
    kinds = array, indexes
    if array == types.none:
        return define_absent(kinds)

    def body(emit: Emitter, array: Cells, indexes: list[ir.Value]) -> ir.Value:
        repeated = [indexes[lane % len(indexes)] for lane in range(LANES)]
        return emit.pack([array.gather(repeated)])

    return define_on_cells(PackType(1), kinds, body)


@operation
def broadcast(typing: Any, array: types.Type, index: types.Type, like: types.Type) -> Definition:
    """As many vectors as `like` has, the k-th filled with `array[index + k]`. None gives None.

    With a tuple of arrays that is `array[k][index]`, and with a tuple of indexes `array[index[k]]`.
    """
    kinds = array, index, like
    if array == types.none:
        return define_absent(kinds)
    count = count_of(like)

    def body(emit: Emitter, array: Cells | list[Cells], index: Any, _: Any) -> ir.Value:
        if isinstance(array, list):
            places = [(each, index) for each in array]
        elif isinstance(index, list):
            places = [(array, each) for each in index]
        else:
            places = [(array, emit.ir.add(index, INT64(k))) for k in range(count)]
        return emit.pack([cells.widen(emit.splat(cells.read_cell(at))) for cells, at in places])

    return define_on_cells(PackType(count), kinds, body)


@operation
def load_fields(typing: Any, fields: types.Type, index: types.Type) -> Definition:
    """A NamedTuple of the same class, with the vector at `index` in place of each array."""
    is_array = [isinstance(kind, types.Array) for kind in fields]
    if not any(is_array):
        return define(fields, (fields, index), lambda emit, value, _: value)
    kinds = [PackType(1) if loads else kind for kind, loads in zip(fields, is_array, strict=True)]
    returns = types.BaseTuple.from_types(kinds, fields.instance_class)

    def body(emit: Emitter, value: ir.Value, at: ir.Value) -> ir.Value:
        members = cgutils.unpack_tuple(emit.ir, value)
        for k, kind in enumerate(fields):
            if is_array[k]:
                members[k] = emit.pack([Cells(emit, kind, members[k]).read_vector(at, None)])
        return emit.context.make_tuple(emit.ir, returns, members)

    return define(returns, (fields, index), body)


@operation
def store(typing: Any, arrays: types.Type, index: types.Type, pack: types.Type) -> Definition:
    """Write whole vectors at `index`: all into one array, or one into each of a tuple of them.

    The arrays must hold adjacent cells of float64 or float32. Storing into None does nothing.
    """
    kinds = arrays, index, pack
    if arrays == types.none:
        return define_absent(kinds)

    def body(
        emit: Emitter, arrays: Cells | list[Cells], index: ir.Value, vectors: list[ir.Value]
    ) -> None:
        for k, vector in enumerate(vectors):
            if isinstance(arrays, list):
                arrays[k].write_vector(index, vector)
            else:
                arrays.write_vector(emit.ir.add(index, INT64(k * LANES)), vector)

    return define_on_cells(types.none, kinds, body)


@operation
def keep(typing: Any, vector: types.Type, left: types.Type) -> Definition:
    """Keep the first `left` lanes, counted through consecutive vectors, and zero the rest."""
    kinds = vector, left
    if vector == types.none:
        return define_absent(kinds)

    def body(emit: Emitter, vectors: list[ir.Value], left: _Left) -> ir.Value:
        def cut(left: _Left) -> list[ir.Value]:
            if left is None:
                return vectors
            kept = []
            for k, whole in enumerate(vectors):
                left_there = emit.ir.sub(left, INT64(k * LANES))
                mask = emit.first_lanes(left_there)
                kept.append(emit.ir.select(mask, whole, ZERO))
            return kept

        return _whole_or_part(emit, left, len(vectors) * LANES, cut)

    return define_on_cells(vector, kinds, body)


@operation
def prefetch(typing: Any, arrays: types.Type, index: types.Type) -> Definition:
    """Ask for the cache line at `index` of an array, or of each of a tuple of them.

    Any index is safe, and so is None for the array.
    """
    kinds = arrays, index
    if arrays == types.none:
        return define_absent(kinds)

    def body(emit: Emitter, arrays: Cells | list[Cells], index: ir.Value) -> None:
        for array in _as_list(arrays):
            array.prefetch(index)

    return define_on_cells(types.none, kinds, body)


@operation
def prefetch_half_strip(
    typing: Any, array: types.Type, index: types.Type, like: types.Type
) -> Definition:
    """`prefetch` each cache line in half as many vectors as `like` has."""
    kinds = array, index, like
    if array == types.none:
        return define_absent(kinds)
    length = count_of(like) * LANES // 2
    cells_per_line = _CACHE_LINE_BITS // array.dtype.bitwidth

    def body(emit: Emitter, array: Cells, index: ir.Value, _: Any) -> None:
        for offset in range(0, length, cells_per_line):
            array.prefetch(emit.ir.add(index, INT64(offset)))

    return define_on_cells(types.none, kinds, body)
