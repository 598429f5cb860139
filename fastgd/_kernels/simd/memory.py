"""Moving packs between registers and memory.

A *run* is a stretch of numbers: a 1-D array, or a pointer from `line` or `scratch`. Numbers
of any type are widened to float64 as they load. `left` says how many remain before the end
of the data; nothing past it is touched, and those lanes read as zero.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.arithmetic import (
    INT32,
    INT64,
    LANES,
    VECTOR,
    ZERO,
    Emitter,
    PackType,
    count_of,
)
from fastgd._kernels.simd.shuffles import deinterleave

_LINE_BITS = 512

# Shapes for `like` arguments: the length of a tuple is part of its type.
ONE, TWO, FOUR, SQUARE = (0,), (0,) * 2, (0,) * 4, (0,) * LANES


class _Run:
    """A run of numbers, as LLVM sees it."""

    def __init__(self, emit: Emitter, kind: Any, value: ir.Value) -> None:
        self.emit, self.dtype, self.stride = emit, kind.dtype, None
        self.element = emit.context.get_data_type(kind.dtype)
        self.data = value
        if isinstance(kind, types.Array):
            array = emit.context.make_array(kind)(emit.context, emit.ir, value)
            self.data = array.data
            if kind.layout == "A" or kind.ndim == 2:
                self.stride = emit.ir.extract_value(array.strides, 0)

    def address(self, index: ir.Value) -> ir.Value:
        if self.stride is None:
            return self.emit.ir.gep(self.data, [index])
        return cgutils.pointer_add(self.emit.ir, self.data, self.emit.ir.mul(index, self.stride))

    def prefetch(self, index: ir.Value) -> None:
        place = self.emit.ir.bitcast(self.address(index), cgutils.voidptr_t)
        self.emit.call("llvm.prefetch.p0", ir.VoidType(), place, INT32(0), INT32(3), INT32(1))

    def widen(self, vector: ir.Value) -> ir.Value:
        builder, wide = self.emit.ir, ir.VectorType(VECTOR.element, vector.type.count)
        if isinstance(self.dtype, types.Float):
            return vector if vector.type == wide else builder.fpext(vector, wide)
        signed = getattr(self.dtype, "signed", False)
        return builder.sitofp(vector, wide) if signed else builder.uitofp(vector, wide)

    def read(self, index: ir.Value, left: ir.Value | None) -> ir.Value:
        if self.stride is not None:
            return self.gather(lambda lane: self.emit.ir.add(index, lane), left)
        builder, raw = self.emit.ir, ir.VectorType(self.element, LANES)
        pointer = builder.bitcast(self.address(index), raw.as_pointer())
        if left is None:
            return self.widen(builder.load(pointer, align=1, typ=raw))
        name = f"llvm.masked.load.v{LANES}{self.element.intrinsic_name}.p0"
        arguments = pointer, INT32(1), self.emit.first_lanes(left), ir.Constant(raw, None)
        return self.widen(self.emit.call(name, raw, *arguments))

    def strip(self, index: ir.Value, left: ir.Value | None, count: int) -> list[ir.Value]:
        builder, vectors = self.emit.ir, []
        for offset in map(INT64, range(0, count * LANES, LANES)):
            start = builder.add(index, _clamp(builder, offset, left))
            vectors.append(self.read(start, None if left is None else builder.sub(left, offset)))
        return vectors

    def gather(self, index_of: Callable[[ir.Value], ir.Value], left: ir.Value | None) -> ir.Value:
        builder = self.emit.ir
        vector = ir.Constant(ir.VectorType(self.element, LANES), None)
        for lane in range(LANES):
            index = index_of(_clamp(builder, INT64(lane), left))
            number = builder.load(self.address(index), typ=self.element)
            vector = builder.insert_element(vector, number, INT32(lane))
        wide = self.widen(vector)
        return wide if left is None else builder.select(self.emit.first_lanes(left), wide, ZERO)


def _clamp(builder: ir.IRBuilder, offset: ir.Value, left: ir.Value | None) -> ir.Value:
    """`offset`, or zero if it lies past the end."""
    if left is None:
        return offset
    return builder.select(builder.icmp_signed("<", offset, left), offset, INT64(0))


def _define(returns: Any, kinds: tuple[Any, ...], body: Callable[..., Any]) -> Any:
    """An intrinsic whose `body` gets runs as `_Run`s, None as None and integers as int64."""

    def unwrap(emit: Emitter, kind: Any, value: ir.Value) -> Any:
        if isinstance(kind, types.Array | types.CPointer):
            return _Run(emit, kind, value)
        if isinstance(kind, types.Integer):
            return emit.context.cast(emit.ir, value, kind, types.int64)
        if isinstance(kind, types.UniTuple):
            return [unwrap(emit, kind.dtype, item) for item in cgutils.unpack_tuple(emit.ir, value)]
        if isinstance(kind, PackType):
            return emit.vectors(kind, value)
        return None if kind == types.none else value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit = Emitter(context, builder)
        if returns == types.none and kinds[0] == types.none:
            return context.get_dummy_value()
        result = body(emit, *(unwrap(emit, *pair) for pair in zip(kinds, values, strict=True)))
        return context.get_dummy_value() if result is None else result

    return returns(*kinds), generate


def _pack_of(run: Any, count: int) -> Any:
    return types.none if run == types.none else PackType(count)


def _whole_or_part(
    emit: Emitter, left: Any, read: Callable[[Any], list[ir.Value]], span: int = 1
) -> ir.Value:
    """Mask only at the end of the data: some processors have no fast masked load."""
    if left is None:
        return emit.pack(read(None))
    builder, results = emit.ir, []
    with builder.if_else(
        builder.icmp_signed(">=", left, INT64(span * LANES)), likely=True
    ) as branches:
        for branch, limit in zip(branches, (None, left), strict=True):
            with branch:
                results.append((read(limit), builder.block))
    merged = [builder.phi(VECTOR) for _ in results[0][0]]
    for vectors, block in results:
        for phi, vector in zip(merged, vectors, strict=True):
            phi.add_incoming(vector, block)
    return emit.pack(merged)


@operation
def load(typing: Any, runs: Any, index: Any, left: Any) -> Any:
    """A vector from `index` on, out of one run or each of a tuple of runs. None gives None."""

    def body(emit: Emitter, found: Any, at: Any, remaining: Any) -> ir.Value:
        each = found if isinstance(found, list) else [found]
        return _whole_or_part(emit, remaining, lambda limit: [run.read(at, limit) for run in each])

    return _define(_pack_of(runs, count_of(runs)), (runs, index, left), body)


@operation
def load_strip(typing: Any, run: Any, index: Any, left: Any, like: Any) -> Any:
    """As many consecutive vectors as `like` has. None gives None."""
    count = count_of(like)

    def body(emit: Emitter, cells: _Run, at: Any, remaining: Any, _: Any) -> ir.Value:
        return _whole_or_part(emit, remaining, lambda limit: cells.strip(at, limit, count), count)

    return _define(_pack_of(run, count), (run, index, left, like), body)


@operation
def load_interleaved(typing: Any, run: Any, row: Any, left: Any, like: Any) -> Any:
    """`LANES` rows of a flat, row-major table as wide as `like`: a vector for each column."""
    width = count_of(like)

    def body(emit: Emitter, cells: _Run, first: Any, rows_left: Any, _: Any) -> ir.Value:
        builder = emit.ir

        def read(limit: Any) -> list[ir.Value]:
            start = builder.mul(first, INT64(width))
            end = None if limit is None else builder.mul(limit, INT64(width))
            return deinterleave(emit, cells.strip(start, end, width))

        return _whole_or_part(emit, rows_left, read)

    return _define(PackType(width), (run, row, left, like), body)


@operation
def gather(typing: Any, run: Any, indexes: Any) -> Any:
    """The numbers at a tuple of indexes, in the first lanes of one vector. None gives None."""

    def body(emit: Emitter, numbers: _Run, places: list[ir.Value]) -> ir.Value:
        vector = numbers.gather(lambda lane: places[lane.constant % len(places)], None)
        return emit.pack([vector])

    return _define(_pack_of(run, 1), (run, indexes), body)


@operation
def broadcast(typing: Any, run: Any, index: Any, like: Any) -> Any:
    """A vector for each number from `index` on, filled with it. None gives None."""

    def body(emit: Emitter, numbers: _Run, at: Any, _: Any) -> ir.Value:
        places = (numbers.address(emit.ir.add(at, INT64(k))) for k in range(count_of(like)))
        values = (emit.ir.load(place, typ=numbers.element) for place in places)
        return emit.pack([numbers.widen(emit.splat(value)) for value in values])

    return _define(_pack_of(run, count_of(like)), (run, index, like), body)


@operation
def store(typing: Any, runs: Any, index: Any, pack: Any) -> Any:
    """Write whole vectors at `index`: in a row in one run, or one in each of a tuple of runs."""

    def body(emit: Emitter, found: Any, at: Any, vectors: list[ir.Value]) -> None:
        for number, vector in enumerate(vectors):
            if isinstance(found, list):
                place = found[number].address(at)
            else:
                place = found.address(emit.ir.add(at, INT64(number * LANES)))
            emit.ir.store(vector, emit.ir.bitcast(place, VECTOR.as_pointer()), align=8)

    return _define(types.none, (runs, index, pack), body)


@operation
def keep(typing: Any, vector: Any, left: Any) -> Any:
    """Zero the lanes past the end, in consecutive vectors."""

    def body(emit: Emitter, vectors: list[ir.Value], remaining: Any) -> ir.Value:
        def cut(limit: Any) -> list[ir.Value]:
            if limit is None:
                return vectors
            lefts = (emit.ir.sub(limit, INT64(k * LANES)) for k in range(len(vectors)))
            masks = zip(map(emit.first_lanes, lefts), vectors, strict=True)
            return [emit.ir.select(mask, each, ZERO) for mask, each in masks]

        return _whole_or_part(emit, remaining, cut, len(vectors))

    return _define(vector, (vector, left), body)


@operation
def prefetch(typing: Any, runs: Any, index: Any) -> Any:
    """Ask for the cache line at `index` of one run, or each of a tuple. Any index is safe."""

    def body(emit: Emitter, found: Any, at: Any) -> None:
        for run in found if isinstance(found, list) else [found]:
            run.prefetch(at)

    return _define(types.none, (runs, index), body)


@operation
def prefetch_half_strip(typing: Any, run: Any, index: Any, like: Any) -> Any:
    """Ask for each cache line in half as many vectors as `like` has."""

    def body(emit: Emitter, cells: _Run, at: Any, _: Any) -> None:
        for offset in range(0, count_of(like) * LANES // 2, _LINE_BITS // run.dtype.bitwidth):
            cells.prefetch(emit.ir.add(at, INT64(offset)))

    return _define(types.none, (run, index, like), body)


@operation
def numbers(typing: Any, order: Any, first: Any, step: Any, left: Any, like: Any) -> Any:
    """The tuple `first, first + step, ...`, each looked up in `order` unless that is None.

    Entries `left` or more past `first` repeat the first, so that reading at them is safe.
    """

    def body(emit: Emitter, lookup: Any, start: Any, stride: Any, remaining: Any, _: Any) -> Any:
        builder = emit.ir
        offsets = (builder.mul(stride, INT64(k)) for k in range(count_of(like)))
        found = [builder.add(start, _clamp(builder, offset, remaining)) for offset in offsets]
        if lookup is not None:
            entries = (builder.load(lookup.address(at), typ=lookup.element) for at in found)
            found = [emit.context.cast(builder, at, lookup.dtype, types.int64) for at in entries]
        return cgutils.pack_array(builder, found)

    returns = types.UniTuple(types.int64, count_of(like))
    return _define(returns, (order, first, step, left, like), body)


@operation
def line(typing: Any, table: Any, index: Any) -> Any:
    """A pointer to one row of a 2-D array, or a tuple of them for a tuple of indexes.

    The cells of a row must be adjacent. A `ColumnMajor` table gives its columns instead.
    """
    is_array = isinstance(table, types.Array)
    pointer = types.CPointer(table.dtype if is_array else table[1].dtype)
    several = isinstance(index, types.UniTuple)

    def body(emit: Emitter, found: Any, at: Any) -> ir.Value:
        builder, returns = emit.ir, emit.context.get_value_type(pointer)

        def one(number: ir.Value) -> ir.Value:
            if is_array:
                return builder.bitcast(found.address(number), returns)
            addresses = _Run(emit, table[0], builder.extract_value(found, 0))
            return builder.inttoptr(builder.load(addresses.address(number), typ=INT64), returns)

        return cgutils.pack_array(builder, [one(each) for each in at]) if several else one(at)

    return _define(
        types.UniTuple(pointer, len(index)) if several else pointer, (table, index), body
    )


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def scratch(typing: Any, length: Any) -> Any:
    """A run of float64 on the stack. `length` must be a constant."""

    def body(emit: Emitter, _: Any) -> ir.Value:
        with emit.ir.goto_entry_block():
            room = emit.ir.alloca(VECTOR.element, size=length.literal_value)
        room.align = 8 * LANES
        return room

    return _define(types.CPointer(types.float64), (length,), body)
