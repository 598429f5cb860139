"""The fused kernel: residual, loss and gradient in one pass over the data.

The weights are `d` coefficients and then the intercept. A pass over rows `start..stop` overwrites
`sums`, none of which is yet divided by the number of rows:

    sums[:d]               derivative * (x - centre)
    sums[d]                derivative
    twice_loss(sums, d)    twice the loss

where `derivative` is that of a row's weighted loss by its residual. Each layout has the pass that
reads it fastest. Those that visit their cells twice prefetch half of the next ones on each visit,
so that memory never stands idle.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from fastgd._kernels.coded_gradient import add_coded_bands
from fastgd._kernels.entries import entry_at, entry_range
from fastgd._kernels.jit import by_class, parallel_kernel, subroutine
from fastgd._kernels.layouts import (
    CSR,
    Coded,
    CodedRows,
    ColumnMajor,
    Layout,
    NarrowColumnMajor,
    NarrowRowMajor,
    RowMajor,
    Samples,
    Source,
)
from fastgd._kernels.losses import Loss, accumulate
from fastgd._kernels.simd import (
    LANES,
    ONE,
    Pack,
    broadcast,
    broadcast_lanes,
    dot,
    first_lane,
    fma,
    gather,
    join,
    keep,
    line,
    load,
    load_interleaved,
    load_strip,
    numbers,
    prefetch,
    prefetch_half_strip,
    seal,
    splat,
    store,
    total,
    total_in_lanes,
    totals,
    unseal,
)

Pointer = Any  # to float64

# Far enough ahead to hide the latency of memory, and near enough to stay in the first cache.
LOOKAHEAD = 32  # shuffled rows are requested this many positions early
_CELLS_AHEAD = 256  # and consecutive cells this many

# With so few columns each addition would wait for the last, so two vectors of rows go side by side.
# More would not fit in the registers.
_LATENCY_BOUND_WIDTH, _LEAST_PAIRED_ROWS = min(3, LANES // 2), 4 * LANES


def sums_length(d: int) -> int:
    """A sum for each weight, and one for the loss."""
    return d + 2


@subroutine
def twice_loss(sums: Pointer, d: int) -> float:
    return sums[d + 1]


@subroutine
def store_totals(sums: Pointer, d: int, derivatives: float, losses: float) -> None:
    sums[d] = derivatives
    sums[d + 1] = losses


@subroutine
def _clear(sums: Pointer, d: int) -> None:
    for j in range(0, d + 2, LANES):
        store(sums, j, splat(0.0, ONE))


class RowBlocks(NamedTuple):
    """A source, cut into the blocks of rows that threads share out."""

    source: Source
    edges: np.ndarray
    sums: np.ndarray  # a row for each block


@parallel_kernel
def gradient_by_blocks(blocks: RowBlocks, weights: np.ndarray, turns: np.ndarray) -> None:
    """Pass over the blocks in the order of `turns`; the grand totals end up in `sums[0]`.

    Blocks are fixed and are added in their own order, so neither turns nor threads change a bit.
    """
    sealed = seal(blocks)
    for turn in prange(len(turns)):
        pass_over_block(sealed, weights, turns[turn])
    add_blocks(blocks.sums, len(turns))


@subroutine
def pass_over_block(sealed: Any, weights: np.ndarray, block: int) -> None:
    (X, samples, loss), edges, sums = unseal(sealed)
    gradient_pass(X, samples, loss, weights, edges[block], edges[block + 1], line(sums, block))


@subroutine
def add_blocks(sums: np.ndarray, count: int) -> None:
    first = line(sums, 0)
    for block in range(1, count):
        for j in range(0, sums.shape[1], LANES):
            store(first, j, load(first, j, None) + load(line(sums, block), j, None))


def _narrow_rows(X: NarrowRowMajor, i: int, left: int | None) -> Pack:
    width = len(X.width.shape)
    for part in range(width):
        prefetch(X.cells, i * width + part * LANES + 2 * _CELLS_AHEAD)
    return load_interleaved(X.cells, i, left, X.width.shape)


def _narrow_columns(X: NarrowColumnMajor, i: int, left: int | None) -> Pack:
    columns = line(X, numbers(None, 0, 1, None, X.width.shape))
    if X.prefetching.ndim:
        prefetch(columns, i + X.rows_ahead)
    return load(columns, i, left)


_load_narrow = by_class({NarrowRowMajor: _narrow_rows, NarrowColumnMajor: _narrow_columns})


@subroutine
def _add_narrow_rows(
    X: Layout,
    samples: Samples,
    loss: Loss,
    model: tuple[Pack, Pack, Pack],
    i: int,
    left: int | None,
    sums: tuple[Pack, Pack, Pack],
) -> tuple[Pack, Pack, Pack]:
    """The sums of the gradient, the derivatives and the losses, with a vector of rows added."""
    coef, offset, intercept = model
    gradient, derivatives, losses = sums
    x = _load_narrow(X, i, left) - offset
    residual = keep(dot(x, coef, intercept - load(samples.y, i, left)), left)
    derivative, losses = accumulate(loss, residual, load(samples.sample_weight, i, left), losses)
    return fma(x, derivative, gradient), derivatives + derivative, losses


def _narrow_pass(
    X: Layout,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    """A vector of rows at a time, with every weight and sum in a register."""
    width = X.width.shape
    coef, offset = broadcast(weights, 0, width), broadcast(samples.centre, 0, width)
    model = coef, offset, broadcast(weights, len(width), ONE)
    zero = splat(-0.0, ONE)  # adding -0.0 changes nothing, so the compiler can skip it
    even = odd = splat(-0.0, width), zero, zero
    rest = start
    if len(width) <= _LATENCY_BOUND_WIDTH and stop - start >= _LEAST_PAIRED_ROWS:
        rest = stop - (stop - start) % (2 * LANES)
        for i in range(start, rest, 2 * LANES):
            even = _add_narrow_rows(X, samples, loss, model, i, None, even)
            odd = _add_narrow_rows(X, samples, loss, model, i + LANES, None, odd)
        even = even[0] + odd[0], even[1] + odd[1], even[2] + odd[2]
    for i in range(rest, stop, LANES):
        even = _add_narrow_rows(X, samples, loss, model, i, stop - i, even)
    store(sums, 0, totals(join(even)))


@subroutine
def _row_walk(
    order: np.ndarray | None, groups: int, size: int, d: int
) -> tuple[int, int, int, int]:
    """Rows between groups, rows between a group's members, and rows and cells to prefetch."""
    if order is None:
        return 1, groups, 0, _CELLS_AHEAD + d // 2  # several distant streams read memory fastest
    return size, 1, LOOKAHEAD, 0


def _row_major_pass(
    X: RowMajor,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    """A few rows at a time: their residuals, then their gradient while they are in cache."""
    y, sample_weight, centre, order, _, d = samples
    group = X.group.shape
    derivatives = losses = splat(0.0, ONE)
    _clear(sums, d)
    intercept = broadcast(weights, d, ONE)
    groups = (stop - start + len(group) - 1) // len(group)  # the last may be short
    stride, gap, rows_ahead, cells_ahead = _row_walk(order, groups, len(group), d)
    for number in range(groups):
        i = start + number * stride
        members = numbers(order, i, gap, stop - i, group)
        count = len(group)
        while i + (count - 1) * gap >= stop:
            count -= 1
        rows = line(X.cells, members)
        coming = line(X.cells, numbers(order, i + rows_ahead, gap, stop - i, group))
        fitted = splat(0.0, group)
        for j in range(0, d, LANES):
            if X.prefetching.ndim:
                prefetch(coming, cells_ahead + j // 2)
            x = load(rows, j, d - j) - load(centre, j, None)
            fitted = fma(x, load(weights, j, None), fitted)
        prefetch(coming, cells_ahead + d - 1)
        residual = keep(totals(fitted) + (intercept - gather(y, members)), count)
        derivative, losses = accumulate(loss, residual, gather(sample_weight, members), losses)
        derivatives += derivative
        factors = broadcast_lanes(derivative, group)
        for j in range(0, d, LANES):
            if X.prefetching.ndim:
                prefetch(coming, cells_ahead + (d + j) // 2)
            x = load(rows, j, d - j) - load(centre, j, None)
            store(sums, j, dot(x, factors, load(sums, j, None)))
    store_totals(sums, d, total(derivatives), total(losses))


class RowSums(NamedTuple):
    """The sums over one row, multiplied out as a step reads them: storing them takes longer."""

    row: Any  # a pointer, in a tuple
    centre: np.ndarray | None
    intercept_cell: np.ndarray  # 1 in the intercept's place, and otherwise zeros
    derivative: Pack


@subroutine
def row_sums(
    source: Source, weights: np.ndarray, i: int, intercept_cell: np.ndarray, sums: np.ndarray
) -> RowSums:
    """The pass over one row of a `RowMajor` table. Of `sums`, it fills only the loss."""
    X, (y, sample_weight, centre, order, _, d), loss = source
    member = numbers(order, i, 1, None, ONE)
    row, coming = line(X.cells, member), line(X.cells, numbers(order, i + LOOKAHEAD, 1, None, ONE))
    zero = fitted = splat(0.0, ONE)
    for j in range(0, d, LANES):
        prefetch(coming, j)
        fitted = fma(load(row, j, d - j) - load(centre, j, None), load(weights, j, None), fitted)
    prefetch(coming, d - 1)
    residual = total_in_lanes(fitted) + (broadcast(weights, d, ONE) - broadcast(y, member, ONE))
    derivative, losses = accumulate(loss, residual, broadcast(sample_weight, member, ONE), zero)
    sums[d + 1] = first_lane(losses)
    return RowSums(row, centre, intercept_cell, derivative)


@subroutine
def _add_strip_gradient(
    X: ColumnMajor,
    centre: np.ndarray | None,
    derivative: Pack,
    top: int,
    left: int | None,
    ahead: int,
    sums: Pointer,
) -> None:
    strip, zero = X.strip.shape, splat(0.0, ONE)
    for j in range(len(X.addresses)):
        column = line(X, j)
        if X.prefetching.ndim:
            prefetch_half_strip(column, ahead, strip)
        x = load_strip(column, top, left, strip) - broadcast(centre, j, ONE)
        sums[j] += total(dot(x, derivative, zero))


def _column_major_pass(
    X: ColumnMajor,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    """A strip of rows, with its residuals in registers, crosses the columns twice."""
    y, sample_weight, centre, _, _, d = samples
    strip = X.strip.shape
    height = len(strip) * LANES
    _clear(sums, d)
    derivatives = losses = splat(0.0, strip)
    for top in range(start, stop, height):
        left, ahead = stop - top, top + X.rows_ahead
        residual = splat(weights[d], strip) - load_strip(y, top, left, strip)
        for j in range(d):
            column = line(X, j)
            if X.prefetching.ndim:
                prefetch_half_strip(column, ahead, strip)
            x = load_strip(column, top, left, strip) - broadcast(centre, j, ONE)
            residual = fma(x, weights[j], residual)
        weight = load_strip(sample_weight, top, left, strip)
        derivative, losses = accumulate(loss, keep(residual, left), weight, losses)
        derivatives += derivative
        if left >= height:  # without a test for the end in each column, they overlap better
            _add_strip_gradient(X, centre, derivative, top, None, ahead + height // 2, sums)
        else:
            _add_strip_gradient(X, centre, derivative, top, left, ahead + height // 2, sums)
    store_totals(sums, d, total(derivatives), total(losses))


@subroutine
def add_sparse_rows(
    X: CSR | Coded,
    samples: Samples,
    loss: Loss,
    coef: np.ndarray,
    scale: float,
    intercept: float,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    """Add to `sums` at coefficients `coef * scale`, touching only the stored columns."""
    y, sample_weight, _, order, _, d = samples
    derivatives, losses = 0.0, splat(0.0, ONE)
    for position in range(start, stop):
        row = numbers(order, position, 1, None, ONE)
        first, last = entry_range(X, row[0])
        fitted = 0.0
        for entry in range(first, last):
            column, value = entry_at(X, row[0], entry)
            fitted += value * coef[column]
        residual = splat(fitted * scale + intercept, ONE) - gather(y, row)
        lanes, losses = accumulate(loss, residual, gather(sample_weight, row), losses)
        derivative = first_lane(lanes)
        derivatives += derivative
        for entry in range(first, last):
            column, value = entry_at(X, row[0], entry)
            sums[column] += value * derivative
    store_totals(sums, d, derivatives, first_lane(losses))


def _add_coded(
    X: Coded,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    intercept: float,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    derivatives, losses = add_coded_bands(X, samples, loss, weights, intercept, start, stop, sums)
    store_totals(sums, samples.d, derivatives, losses)


def _add_stored(
    X: CSR | CodedRows,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    intercept: float,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    add_sparse_rows(X, samples, loss, weights, 1.0, intercept, start, stop, sums)


_add_rows = by_class({CSR: _add_stored, CodedRows: _add_stored, Coded: _add_coded})


def _sparse_pass(
    X: CSR | Coded,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    start: int,
    stop: int,
    sums: Pointer,
) -> None:
    """Centring would fill the zeros, so the centre goes into the intercept instead."""
    d = samples.d
    zero = shift = splat(0.0, ONE)
    for j in range(0, d + 2, LANES):
        store(sums, j, zero)
        shift = fma(zero - load(samples.centre, j, None), load(weights, j, None), shift)
    intercept = weights[d] + total(shift)
    _add_rows(X, samples, loss, weights, intercept, start, stop, sums)
    derivatives = sums[d]
    for j in range(0, d, LANES):
        store(sums, j, fma(zero - load(samples.centre, j, None), derivatives, load(sums, j, None)))


gradient_pass = by_class(
    {
        NarrowRowMajor: _narrow_pass,
        NarrowColumnMajor: _narrow_pass,
        RowMajor: _row_major_pass,
        ColumnMajor: _column_major_pass,
        CSR: _sparse_pass,
        Coded: _sparse_pass,
        CodedRows: _sparse_pass,
    }
)
