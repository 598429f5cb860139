"""Operations that move numbers between the lanes of packs."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.emitter import INT32, ZERO, Definition, Emitter, define
from fastgd._kernels.simd.pack import LANES, PackType, count_of

# 1, 2, ... LANES / 2: the lanes in a block, at each stage of a transpose or of a sum.
_BLOCK_SIZES = [2**stage for stage in range(int(math.log2(LANES)))]


def _is_in_odd_block(index: int, size: int) -> bool:
    return (index // size) % 2 == 1


def _swap_blocks(
    emit: Emitter, first: ir.Value, second: ir.Value, size: int
) -> tuple[ir.Value, ir.Value]:
    """Swap the odd blocks of `size` lanes in `first` with the even ones in `second`.

    With blocks of one lane, `abcd` and `ABCD` become `aAcC` and `bBdD`.
    """
    even_blocks, lanes = [], first.type.count
    for lane in range(lanes):
        if _is_in_odd_block(lane, size):
            even_blocks.append(lanes + lane - size)  # from `second`, one block earlier
        else:
            even_blocks.append(lane)
    odd_blocks = [lane + size for lane in even_blocks]
    return emit.shuffle(first, second, even_blocks), emit.shuffle(first, second, odd_blocks)


def deinterleave(emit: Emitter, parts: list[ir.Value]) -> list[ir.Value]:
    """The columns of a row-major table of `LANES` rows, given as consecutive vectors."""
    width = len(parts)
    if width % 2 == 1:
        return [_column_of_odd_table(emit, parts, column) for column in range(width)]
    # The even columns and the odd columns are two tables of half the width.
    columns = [None] * width
    for parity in 0, 1:
        every_other = range(parity, 2 * LANES, 2)
        half = [emit.shuffle(parts[k], parts[k + 1], every_other) for k in range(0, width, 2)]
        columns[parity::2] = deinterleave(emit, half)
    return columns


def _column_of_odd_table(emit: Emitter, parts: list[ir.Value], column: int) -> ir.Value:
    """An odd width shares no factor with `LANES`, so no two cells of a column share a lane.

    They are blended into one vector, each staying in its lane, and then put in order.
    """
    width = len(parts)
    cells = range(column, width * LANES, width)
    blend = parts[0]
    for k in range(1, width):
        lanes = [LANES + lane if k * LANES + lane in cells else lane for lane in range(LANES)]
        blend = emit.shuffle(blend, parts[k], lanes)
    return emit.shuffle(blend, blend, [cell % LANES for cell in cells])


def add_across(emit: Emitter, vectors: list[ir.Value]) -> list[ir.Value]:
    """For `totals`. In longer vectors, each `LANES` lanes are added up on their own."""
    for size in _BLOCK_SIZES:
        if len(vectors) % 2 == 1:
            vectors = [*vectors, ZERO]
        merged = []
        for k in range(0, len(vectors), 2):
            even, odd = _swap_blocks(emit, vectors[k], vectors[k + 1], size)
            merged.append(emit.ir.fadd(even, odd))
        vectors = merged
    return vectors


@operation
def totals(typing: Any, pack: types.Type) -> Definition:
    """The sum of each vector, in consecutive lanes. The lanes after them are zero.

    Neighbouring lanes are added first, then neighbouring pairs, and so on.
    """

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        return emit.pack(add_across(emit, emit.vectors(pack, value)))

    count = math.ceil(pack.count / LANES)
    return define(PackType(count), (pack,), body)


@operation
def total_in_lanes(typing: Any, vector: types.Type) -> Definition:
    """The sum of one vector, in every lane. It has the bits of `totals`."""

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        (sums,) = emit.vectors(vector, value)
        for size in _BLOCK_SIZES:
            partners = [lane ^ size for lane in range(LANES)]
            sums = emit.ir.fadd(sums, emit.shuffle(sums, sums, partners))
        return emit.pack([sums])

    return define(vector, (vector,), body)


@operation
def total(typing: Any, vector: types.Type) -> Definition:
    """The sum of all lanes.

    The pack's vectors are added in order. Then the upper half of the lanes is added to the lower,
    until one lane is left.
    """

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        sums, *others = emit.vectors(vector, value)
        for other in others:
            sums = emit.ir.fadd(sums, other)
        for half in reversed(_BLOCK_SIZES):
            lower = emit.shuffle(sums, sums, range(half))
            upper = emit.shuffle(sums, sums, range(half, 2 * half))
            sums = emit.ir.fadd(lower, upper)
        return emit.ir.extract_element(sums, INT32(0))

    return define(types.float64, (vector,), body)


@operation
def transpose(typing: Any, square: types.Type) -> Definition:
    """Swap vectors with lanes, in a pack of `LANES` vectors.

    Blocks of doubling size are exchanged, as in Eklundh, "A fast computer method for matrix
    transposing" (1972).
    """

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        rows = emit.vectors(square, value)
        for size in _BLOCK_SIZES:
            for upper in range(LANES):
                if _is_in_odd_block(upper, size):
                    continue
                lower = upper + size
                rows[upper], rows[lower] = _swap_blocks(emit, rows[upper], rows[lower], size)
        return emit.pack(rows)

    return define(PackType(LANES), (square,), body)


@operation
def broadcast_lanes(typing: Any, vector: types.Type, like: types.Type) -> Definition:
    """As many vectors as `like` has: the k-th is filled with lane k of `vector`."""
    count = count_of(like)

    def body(emit: Emitter, value: ir.Value, _: ir.Value) -> ir.Value:
        (source,) = emit.vectors(vector, value)
        filled = [emit.shuffle(source, source, [lane] * LANES) for lane in range(count)]
        return emit.pack(filled)

    return define(PackType(count), (vector, like), body)


@operation
def join(typing: Any, packs: types.Type) -> Definition:
    """A tuple of packs as one pack."""

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        members = cgutils.unpack_tuple(emit.ir, value)
        vectors = []
        for kind, member in zip(packs, members, strict=True):
            vectors += emit.vectors(kind, member)
        return emit.pack(vectors)

    count = sum(pack.count for pack in packs)
    return define(PackType(count), (packs,), body)


@operation
def first_lane(typing: Any, vector: types.Type) -> Definition:
    """The number in the first lane of the first vector."""

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        first = emit.ir.extract_value(value, 0)
        return emit.ir.extract_element(first, INT32(0))

    return define(types.float64, (vector,), body)
