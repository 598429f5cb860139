"""The fused kernel: residual, cost and gradient in one pass over the data.

The weights are `d` coefficients and then the intercept. A sweep over rows `start..stop`
overwrites `sums` with d + 2 totals, none yet divided by the number of rows:

    sums[:d]     slope * (x - centre)
    sums[d]      slope
    sums[d + 1]  twice the loss

where `slope` is the derivative of a row's weighted loss by its residual. Each layout has the
sweep that reads it fastest; all of them share `_loss`. Those that visit their cells twice
prefetch half of the next ones on each visit, so that memory never stands idle.
"""

from typing import Any

import numpy as np
from numba import prange

from fastgd._kernels.jit import by_class, kernel, parallel_kernel, subroutine
from fastgd._kernels.layouts import (
    CSR,
    ColumnMajor,
    Layout,
    NarrowColumnMajor,
    NarrowRowMajor,
    RowMajor,
    Samples,
)
from fastgd._kernels.simd import (
    LANES,
    ONE,
    Pack,
    broadcast,
    broadcast_lanes,
    clip,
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
    splat,
    store,
    total,
    totals,
)

Run = Any  # a pointer to float64

LOOKAHEAD = 32  # shuffled rows are requested this many positions early
_CELLS_AHEAD = 256  # and consecutive cells this many


@parallel_kernel
def gradient_by_blocks(
    X: Layout, samples: Samples, weights: np.ndarray, edges: np.ndarray, sums: np.ndarray
) -> None:
    """Sweep the rows between consecutive `edges`; the grand totals end up in `sums[0]`.

    Blocks are fixed and are added in order, so the number of threads changes no bit.
    """
    for block in prange(len(edges) - 1):
        start, stop = edges[block], edges[np.int64(block) + 1]
        sweep(X, samples, weights, start, stop, line(sums, block))
    _add_blocks(sums, len(edges) - 1)


@kernel
def sweep_each(
    X: Layout,
    samples: Samples,
    rows: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Twice the total loss at the weights in each of `rows`."""
    for row in range(len(rows)):
        for j in range(samples.d + 1):
            weights[j] = rows[row, j]
        sweep(X, samples, weights, 0, samples.n, sums)
        losses[row] = sums[samples.d + 1]


@subroutine
def _add_blocks(sums: np.ndarray, count: int) -> None:
    first = line(sums, 0)
    for block in range(1, count):
        for j in range(0, sums.shape[1], LANES):
            store(first, j, load(first, j, None) + load(line(sums, block), j, None))


@subroutine
def _loss(residual: Pack, weight: Pack, huber_delta: float | None, cost: Pack) -> Pack:
    """The slope of the weighted loss, and `cost` with twice that loss added."""
    clipped = clip(residual, huber_delta)
    slope = clipped * weight
    if huber_delta is None:
        return slope, fma(slope, residual, cost)
    return slope, fma(slope, residual + residual - clipped, cost)


def _narrow_rows(X: NarrowRowMajor, i: int, left: int) -> Pack:
    width = len(X.width.shape)
    for part in range(width):
        prefetch(X.cells, i * width + part * LANES + 2 * _CELLS_AHEAD)
    return load_interleaved(X.cells, i, left, X.width.shape)


def _narrow_columns(X: NarrowColumnMajor, i: int, left: int) -> Pack:
    return load(line(X, numbers(None, 0, 1, None, X.width.shape)), i, left)


_load_narrow = by_class({NarrowRowMajor: _narrow_rows, NarrowColumnMajor: _narrow_columns})


def _narrow_pass(
    X: Layout, samples: Samples, weights: np.ndarray, start: int, stop: int, sums: Run
) -> None:
    """A vector of rows at a time, with every weight and sum in a register."""
    y, sample_weight, centre, huber_delta, _, _, _ = samples
    width = X.width.shape
    coef, offset = broadcast(weights, 0, width), broadcast(centre, 0, width)
    intercept = broadcast(weights, len(width), ONE)
    gradient = splat(-0.0, width)  # adding -0.0 changes nothing, so the compiler can skip it
    slopes = cost = splat(-0.0, ONE)
    for i in range(start, stop, LANES):
        left = stop - i
        x = _load_narrow(X, i, left) - offset
        residual = keep(dot(x, coef, intercept - load(y, i, left)), left)
        slope, cost = _loss(residual, load(sample_weight, i, left), huber_delta, cost)
        gradient = fma(x, slope, gradient)
        slopes += slope
    store(sums, 0, totals(join((gradient, slopes, cost))))


@subroutine
def _row_walk(
    order: np.ndarray | None, groups: int, size: int, d: int
) -> tuple[int, int, int, int]:
    """Rows between groups, rows between a group's members, and rows and cells to prefetch."""
    if order is None:
        return 1, groups, 0, _CELLS_AHEAD + d // 2  # several distant streams read memory fastest
    return size, 1, LOOKAHEAD, 0


def _row_major_pass(
    X: RowMajor, samples: Samples, weights: np.ndarray, start: int, stop: int, sums: Run
) -> None:
    """A few rows at a time: their residuals, then their gradient while they are in cache."""
    y, sample_weight, centre, huber_delta, order, _, d = samples
    group = X.group.shape
    slopes = cost = splat(0.0, ONE)
    for j in range(0, d + 2, LANES):
        store(sums, j, slopes)
    intercept = broadcast(weights, d, ONE)
    groups = (stop - start + len(group) - 1) // len(group)
    stride, gap, rows_ahead, cells_ahead = _row_walk(order, groups, len(group), d)
    for number in range(groups):
        i = start + number * stride
        members = numbers(order, i, gap, stop - i, group)
        count = len(group)
        while i + (count - 1) * gap >= stop:
            count -= 1
        rows = line(X.cells, members)
        coming = line(X.cells, numbers(order, i + rows_ahead, gap, stop - i, group))
        products = splat(0.0, group)
        for j in range(0, d, LANES):
            prefetch(coming, cells_ahead + j // 2)
            x = load(rows, j, d - j) - load(centre, j, None)
            products = fma(x, load(weights, j, None), products)
        prefetch(coming, cells_ahead + d - 1)
        residual = keep(totals(products) + (intercept - gather(y, members)), count)
        slope, cost = _loss(residual, gather(sample_weight, members), huber_delta, cost)
        slopes += slope
        factors = broadcast_lanes(slope, group)
        for j in range(0, d, LANES):
            prefetch(coming, cells_ahead + (d + j) // 2)
            x = load(rows, j, d - j) - load(centre, j, None)
            store(sums, j, dot(x, factors, load(sums, j, None)))
    sums[d] = total(slopes)
    sums[d + 1] = total(cost)


def _column_major_pass(
    X: ColumnMajor, samples: Samples, weights: np.ndarray, start: int, stop: int, sums: Run
) -> None:
    """A strip of rows, with its residuals in registers, crosses the columns twice."""
    y, sample_weight, centre, huber_delta, _, _, d = samples
    strip, zero = X.strip.shape, splat(0.0, ONE)
    height = len(strip) * LANES
    for j in range(0, d + 2, LANES):
        store(sums, j, zero)
    slopes = cost = splat(0.0, strip)
    for top in range(start, stop, height):
        left, ahead = stop - top, top + height + (height // 2 if len(strip) > 8 else 0)
        residual = splat(weights[d], strip) - load_strip(y, top, left, strip)
        for j in range(d):
            column = line(X, j)
            prefetch_half_strip(column, ahead, strip)
            x = load_strip(column, top, left, strip) - broadcast(centre, j, ONE)
            residual = fma(x, weights[j], residual)
        weight = load_strip(sample_weight, top, left, strip)
        slope, cost = _loss(keep(residual, left), weight, huber_delta, cost)
        slopes += slope
        for j in range(d):
            column = line(X, j)
            prefetch_half_strip(column, ahead + height // 2, strip)
            x = load_strip(column, top, left, strip) - broadcast(centre, j, ONE)
            sums[j] += total(dot(x, slope, zero))
    sums[d] = total(slopes)
    sums[d + 1] = total(cost)


@subroutine
def add_sparse_rows(
    X: CSR,
    samples: Samples,
    coef: np.ndarray,
    scale: float,
    intercept: float,
    start: int,
    stop: int,
    sums: Run,
) -> None:
    """Add to `sums` at coefficients `coef * scale`, touching only the stored columns."""
    y, sample_weight, _, huber_delta, order, _, d = samples
    slopes, cost = 0.0, splat(0.0, ONE)
    for position in range(start, stop):
        row = numbers(order, position, 1, None, ONE)
        first, last = X.starts[row[0]], X.starts[row[0] + 1]
        fitted = 0.0
        for entry in range(first, last):
            fitted += X.values[entry] * coef[X.columns[entry]]
        residual = splat(fitted * scale + intercept, ONE) - gather(y, row)
        slopes_of_row, cost = _loss(residual, gather(sample_weight, row), huber_delta, cost)
        slope = first_lane(slopes_of_row)
        slopes += slope
        for entry in range(first, last):
            sums[X.columns[entry]] += X.values[entry] * slope
    sums[d] = slopes
    sums[d + 1] = first_lane(cost)


def _sparse_pass(
    X: CSR, samples: Samples, weights: np.ndarray, start: int, stop: int, sums: Run
) -> None:
    """Centring would fill the zeros, so the centre goes into the intercept instead."""
    d = samples.d
    zero = shift = splat(0.0, ONE)
    for j in range(0, d + 2, LANES):
        store(sums, j, zero)
        shift = fma(zero - load(samples.centre, j, None), load(weights, j, None), shift)
    add_sparse_rows(X, samples, weights, 1.0, weights[d] + total(shift), start, stop, sums)
    slopes = sums[d]
    for j in range(0, d, LANES):
        store(sums, j, fma(zero - load(samples.centre, j, None), slopes, load(sums, j, None)))


sweep = by_class(
    {
        NarrowRowMajor: _narrow_pass,
        NarrowColumnMajor: _narrow_pass,
        RowMajor: _row_major_pass,
        ColumnMajor: _column_major_pass,
        CSR: _sparse_pass,
    }
)
