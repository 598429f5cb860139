"""Operations that move numbers between the lanes of packs."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.arithmetic import INT32, LANES, ZERO, Emitter, PackType, count_of


def _interleave(emit: Emitter, first: ir.Value, second: ir.Value, run: int) -> list[ir.Value]:
    """Swap the odd runs of `first` with the even runs of `second`: one level of a transpose."""
    low = [lane + (LANES - run if lane & run else 0) for lane in range(LANES)]
    return [emit.shuffle(first, second, [lane + shift for lane in low]) for shift in (0, run)]


def deinterleave(emit: Emitter, parts: list[ir.Value]) -> list[ir.Value]:
    """The columns of a row-major table of `LANES` rows, given as consecutive vectors."""
    width = len(parts)
    if width % 2 == 0:  # even and odd columns are two tables of half the width
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        even, odd = (
            deinterleave(emit, [emit.shuffle(*pair, range(at, 2 * LANES, 2)) for pair in pairs])
            for at in (0, 1)
        )
        return [column for pair in zip(even, odd, strict=True) for column in pair]
    # With an odd width, a column has one cell in each lane: blend them, then put them in order.
    columns = []
    for column in range(width):
        places = [divmod(cell, LANES) for cell in range(column, width * LANES, width)]
        blend = parts[0]
        for number, part in enumerate(parts[1:], 1):
            mask = [lane + LANES * ((number, lane) in places) for lane in range(LANES)]
            blend = emit.shuffle(blend, part, mask)
        columns.append(emit.shuffle(blend, blend, [lane for _, lane in places]))
    return columns


def _rearrangement(pack: Any, count: int, body: Callable[..., list[ir.Value]]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        return emit.pack(body(emit, emit.vectors(pack, values[0])))

    return PackType(count)(pack), generate


def _totals(emit: Emitter, vectors: list[ir.Value]) -> list[ir.Value]:
    run = 1
    while run < LANES:
        pairs = zip(vectors[::2], [*vectors[1::2], ZERO], strict=False)
        vectors = [emit.ir.fadd(*_interleave(emit, even, odd, run)) for even, odd in pairs]
        run *= 2
    return vectors


@operation
def totals(typing: Any, pack: Any) -> Any:
    """The sum of each vector, in consecutive lanes. The lanes after them are zero."""
    return _rearrangement(pack, -(-pack.count // LANES), _totals)


@operation
def total(typing: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        rest = functools.reduce(builder.fadd, emit.vectors(vector, values[0]))
        while (half := rest.type.count // 2) > 0:
            halves = (emit.shuffle(rest, rest, range(at, at + half)) for at in (0, half))
            rest = builder.fadd(*halves)
        return builder.extract_element(rest, INT32(0))

    return types.float64(vector), generate


@operation
def transpose(typing: Any, square: Any) -> Any:
    """Swap vectors with lanes, in a pack of `LANES` vectors."""

    def body(emit: Emitter, vectors: list[ir.Value]) -> list[ir.Value]:
        run = 1
        while run < LANES:
            for low in (index for index in range(LANES) if not index & run):
                high = low + run
                vectors[low], vectors[high] = _interleave(emit, vectors[low], vectors[high], run)
            run *= 2
        return vectors

    return _rearrangement(square, LANES, body)


@operation
def broadcast_lanes(typing: Any, vector: Any, like: Any) -> Any:
    """A vector for each of the first lanes of `vector`, filled with that lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        (source,) = emit.vectors(vector, values[0])
        lanes = range(count_of(like))
        return emit.pack([emit.shuffle(source, source, [lane] * LANES) for lane in lanes])

    return PackType(count_of(like))(vector, like), generate


@operation
def join(typing: Any, packs: Any) -> Any:
    """A tuple of packs as one pack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        parts = map(emit.vectors, packs, cgutils.unpack_tuple(builder, values[0]))
        return emit.pack([vector for part in parts for vector in part])

    return PackType(sum(pack.count for pack in packs))(packs), generate


@operation
def first_lane(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return builder.extract_element(builder.extract_value(values[0], 0), INT32(0))

    return types.float64(vector), generate
