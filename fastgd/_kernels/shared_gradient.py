"""The fused kernel for a group of runs, with one in each lane: a cell, once loaded, serves all.

Weights and sums are in the order of `gradient`, with a whole vector in place of each number.
Without `with_gradient`, only the last of the sums is filled: twice the loss.

Where each run has a target of its own, `samples.y` is a table with a vector in each row: the n
rows of the first group, then those of the next. `first_run` tells which group this is.
"""

from typing import Any

import numpy as np
from numba import prange

from fastgd._kernels.entries import entry_at, entry_range, level_entry
from fastgd._kernels.gradient import Pointer, add_blocks
from fastgd._kernels.jit import by_class, parallel_kernel, subroutine
from fastgd._kernels.layouts import (
    CSR,
    Coded,
    CodedRows,
    ColumnMajor,
    Layout,
    RowMajor,
    Samples,
    Staircase,
)
from fastgd._kernels.losses import Loss, accumulate
from fastgd._kernels.simd import (
    FOUR,
    LANES,
    ONE,
    Pack,
    broadcast,
    dot,
    fma,
    line,
    load,
    load_fields,
    load_strip,
    numbers,
    prefetch,
    scratch,
    seal,
    splat,
    store,
    unseal,
)

# Rows in a block. So many sums at once hide the latency of an addition, and fit the registers.
BLOCK_ROWS = 8
_BLOCK = ONE * BLOCK_ROWS
_BLOCK_CELLS = BLOCK_ROWS * LANES
_CELLS_PER_LINE = 8  # of float64, in the cache
# Rows are requested about as long before their turn as memory takes to deliver them.
_BLOCK_LOOKAHEAD, _ROW_LOOKAHEAD = 2 * BLOCK_ROWS, 4

Rows = Any  # what a layout knows some rows by


def _pointers(X: RowMajor, members: tuple[int, ...]) -> Rows:
    return line(X.cells, members)


def _first_number(X: ColumnMajor, members: tuple[int, ...]) -> Rows:
    return members[0]  # the rows of this layout are read in order


def _down_rows(X: RowMajor, rows: Rows, j: int) -> Pack:
    return broadcast(rows, j, _BLOCK)


def _down_column(X: ColumnMajor, rows: Rows, j: int) -> Pack:
    return broadcast(line(X, j), rows, _BLOCK)


def _along_row(X: RowMajor, row: Rows, j: int, like: Any) -> Pack:
    return broadcast(row[0], j, like)


def _along_columns(X: ColumnMajor, row: Rows, j: int, like: Any) -> Pack:
    return broadcast(line(X, numbers(None, j, 1, None, like)), row, like)


def _prefetch_rows(X: RowMajor, rows: Rows, j: int) -> None:
    if j % _CELLS_PER_LINE == 0:
        prefetch(rows, j)


def _prefetch_column(X: ColumnMajor, rows: Rows, j: int) -> None:
    prefetch(line(X, j), rows)


_rows = by_class({RowMajor: _pointers, Staircase: _pointers, ColumnMajor: _first_number})
# Column j of a block, and some cells of one row from j on: each cell fills a vector.
_down = by_class({RowMajor: _down_rows, Staircase: _down_rows, ColumnMajor: _down_column})
_along = by_class({RowMajor: _along_row, ColumnMajor: _along_columns})
_prefetch = by_class({RowMajor: _prefetch_rows, ColumnMajor: _prefetch_column})


@subroutine
def _add_up(pack: Pack, start: Pack) -> Pack:
    return dot(pack, splat(1.0, pack), start)


@subroutine
def _targets(y: np.ndarray, n: int, first_run: int, members: tuple[int, ...], like: Any) -> Pack:
    """A vector for each of these rows. The compiler keeps only one branch."""
    if y.ndim == 1:
        return broadcast(y, members, like)
    return load(line(y, members), first_run * n, None)


@subroutine
def _block_derivatives(
    X: Layout,
    samples: Samples,
    loss: Loss,
    first_run: int,
    weights: Pointer,
    members: tuple[int, ...],
    coming: Rows | None,
    columns: tuple[int, int],
    intercept: Pack,
) -> tuple[Pack, Pack]:
    """For each row of a block, the derivative of its loss, and twice that loss."""
    rows = _rows(X, members)
    residuals = intercept - _targets(samples.y, samples.n, first_run, members, _BLOCK)
    for j in range(columns[0], columns[1]):
        if coming is not None:
            _prefetch(X, coming, j)
        x = _down(X, rows, j) - broadcast(samples.centre, j, ONE)
        residuals = fma(x, load(weights, j * LANES, None), residuals)
    row_weights = broadcast(samples.sample_weight, members, _BLOCK)
    return accumulate(loss, residuals, row_weights, splat(0.0, _BLOCK))


@subroutine
def _add_block_gradient(
    X: Layout,
    samples: Samples,
    members: tuple[int, ...],
    columns: tuple[int, int],
    derivatives: Pack,
    sums: Pointer,
    is_first: bool,
) -> None:
    rows = _rows(X, members)
    for j in range(columns[0], columns[1]):
        x = _down(X, rows, j) - broadcast(samples.centre, j, ONE)
        so_far = splat(0.0, ONE) if is_first else load(sums, j * LANES, None)
        store(sums, j * LANES, dot(x, derivatives, so_far))


@subroutine
def row_derivative(
    X: Layout, samples: Samples, loss: Loss, first_run: int, weights: Pointer, i: int, losses: Pack
) -> tuple[Rows, Pack, Pack]:
    """The row at position `i`, the derivative of its loss, and `losses` plus twice that loss.

    It takes four columns at a time, since one sum would wait for each of its additions.
    """
    y, sample_weight, centre, order, n, d = samples
    member = numbers(order, i, 1, None, ONE)
    row, coming = _rows(X, member), _rows(X, numbers(order, i + _ROW_LOOKAHEAD, 1, None, ONE))
    whole = d - d % len(FOUR)
    fitted = splat(0.0, FOUR)
    for j in range(0, whole, len(FOUR)):
        _prefetch(X, coming, j)
        x = _along(X, row, j, FOUR) - broadcast(centre, j, FOUR)
        fitted = fma(x, load_strip(weights, j * LANES, None, FOUR), fitted)
    residual = load(weights, d * LANES, None) - _targets(y, n, first_run, member, ONE)
    for j in range(whole, d):
        _prefetch(X, coming, j)
        x = _along(X, row, j, ONE) - broadcast(centre, j, ONE)
        residual = fma(x, load(weights, j * LANES, None), residual)
    row_weight = broadcast(sample_weight, member, ONE)
    derivative, losses = accumulate(loss, _add_up(fitted, residual), row_weight, losses)
    return row, derivative, losses


def _dense_pass(
    X: Layout,
    samples: Samples,
    loss: Loss,
    first_run: int,
    weights: Pointer,
    start: int,
    stop: int,
    sums: Pointer,
    with_gradient: bool,
) -> None:
    """Whole blocks of rows, and then the rest one by one."""
    _, _, centre, order, _, d = samples
    intercept = load(weights, d * LANES, None)
    by_intercept = losses = splat(0.0, ONE)
    rest = stop - (stop - start) % BLOCK_ROWS
    for i in range(start, rest, BLOCK_ROWS):
        members = numbers(order, i, 1, None, _BLOCK)
        coming = _rows(X, numbers(order, i + _BLOCK_LOOKAHEAD, 1, None, _BLOCK))
        derivatives, block_losses = _block_derivatives(
            X, samples, loss, first_run, weights, members, coming, (0, d), intercept
        )
        losses = _add_up(block_losses, losses)
        if with_gradient:
            by_intercept = _add_up(derivatives, by_intercept)
            _add_block_gradient(X, samples, members, (0, d), derivatives, sums, i == start)
    for i in range(rest, stop):
        row, derivative, losses = row_derivative(X, samples, loss, first_run, weights, i, losses)
        by_intercept += derivative
        for j in range(d if with_gradient else 0):
            x = _along(X, row, j, ONE) - broadcast(centre, j, ONE)
            so_far = splat(0.0, ONE) if i == start else load(sums, j * LANES, None)
            store(sums, j * LANES, fma(x, derivative, so_far))
    store(sums, d * LANES, by_intercept)
    store(sums, (d + 1) * LANES, losses)


def _staircase_pass(
    X: Staircase,
    samples: Samples,
    loss: Loss,
    first_run: int,
    weights: Pointer,
    start: int,
    stop: int,
    sums: Pointer,
    with_gradient: bool,
) -> None:
    """Always over all rows. The intercept is a column like any other."""
    zero = losses = splat(0.0, ONE)
    for block in range(len(X.firsts)):
        members = numbers(None, block * BLOCK_ROWS, 1, None, _BLOCK)
        columns = X.firsts[block], samples.d + 1
        derivatives, block_losses = _block_derivatives(
            X, samples, loss, first_run, weights, members, None, columns, zero
        )
        losses = _add_up(block_losses, losses)
        if with_gradient:
            _add_block_gradient(X, samples, members, columns, derivatives, sums, block == 0)
    store(sums, (samples.d + 1) * LANES, losses)


def _add_coded_blocks(
    X: Coded,
    samples: Samples,
    loss: Loss,
    first_run: int,
    weights: Pointer,
    intercept: Pack,
    rows: tuple[int, int],
    sums: Pointer,
    with_gradient: bool,
) -> tuple[int, Pack, Pack]:
    """Whole blocks of rows. Returns the next row, and the sums of the derivatives and losses."""
    (start, stop), count, categories = rows, len(X.places), len(X.firsts)
    by_intercept = losses = splat(0.0, ONE)
    by_row, rest = scratch(_BLOCK_CELLS), stop - (stop - start) % BLOCK_ROWS
    for top in range(start, rest, BLOCK_ROWS):
        members = numbers(None, top, 1, None, _BLOCK)
        block = _rows(X.numbers, members)
        coming = _rows(X.numbers, numbers(None, top + _BLOCK_LOOKAHEAD, 1, None, _BLOCK))
        for i in range(BLOCK_ROWS):
            fitted = intercept
            for k in range(categories):
                column, value = level_entry(X, top + i, k)
                fitted = fma(load(weights, np.int64(column) * LANES, None), value, fitted)
            store(by_row, i * LANES, fitted)
        residuals = load_strip(by_row, 0, None, _BLOCK)
        residuals -= _targets(samples.y, samples.n, first_run, members, _BLOCK)
        for j in range(count):
            _prefetch(X.numbers, coming, j)
            x = _down(X.numbers, block, j) - X.centre[j]
            residuals = fma(x, load(weights, X.places[j] * LANES, None), residuals)
        row_weights = broadcast(samples.sample_weight, members, _BLOCK)
        derivatives, block_losses = accumulate(loss, residuals, row_weights, splat(0.0, _BLOCK))
        by_intercept, losses = _add_up(derivatives, by_intercept), _add_up(block_losses, losses)
        if with_gradient:
            for j in range(count):
                x, at = _down(X.numbers, block, j) - X.centre[j], X.places[j] * LANES
                store(sums, at, dot(x, derivatives, load(sums, at, None)))
            store(by_row, 0, derivatives)
            for i in range(BLOCK_ROWS):
                for k in range(categories):
                    column, value = level_entry(X, top + i, k)
                    at, derivative = np.int64(column) * LANES, load(by_row, i * LANES, None)
                    store(sums, at, fma(derivative, value, load(sums, at, None)))
    return rest, by_intercept, losses


def _add_no_blocks(
    X: CSR | CodedRows,
    samples: Samples,
    loss: Loss,
    first_run: int,
    weights: Pointer,
    intercept: Pack,
    rows: tuple[int, int],
    sums: Pointer,
    with_gradient: bool,
) -> tuple[int, Pack, Pack]:
    return rows[0], splat(0.0, ONE), splat(0.0, ONE)


_add_blocks = by_class({Coded: _add_coded_blocks, CodedRows: _add_no_blocks, CSR: _add_no_blocks})


def _sparse_pass(
    X: CSR | Coded,
    samples: Samples,
    loss: Loss,
    first_run: int,
    weights: Pointer,
    start: int,
    stop: int,
    sums: Pointer,
    with_gradient: bool,
) -> None:
    """Centring would fill the zeros, so the centre goes into the intercept instead."""
    y, sample_weight, centre, order, n, d = samples
    zero, intercept = splat(0.0, ONE), load(weights, d * LANES, None)
    for j in range(d):
        store(sums, j * LANES, zero)
        if _is_given(centre):
            shift = zero - broadcast(centre, j, ONE)
            intercept = fma(shift, load(weights, j * LANES, None), intercept)
    rest, by_intercept, losses = _add_blocks(
        X, samples, loss, first_run, weights, intercept, (start, stop), sums, with_gradient
    )
    for position in range(rest, stop):
        row = numbers(order, position, 1, None, ONE)
        first, last = entry_range(X, row[0])
        residual = intercept - _targets(y, n, first_run, row, ONE)
        for entry in range(first, last):
            column, value = entry_at(X, row[0], entry)
            at = np.int64(column) * LANES
            residual = fma(load(weights, at, None), value, residual)
        row_weight = broadcast(sample_weight, row, ONE)
        derivative, losses = accumulate(loss, residual, row_weight, losses)
        by_intercept += derivative
        for entry in range(first, last if with_gradient else first):
            column, value = entry_at(X, row[0], entry)
            at = np.int64(column) * LANES
            store(sums, at, fma(derivative, value, load(sums, at, None)))
    for j in range(d if _is_given(centre) else 0):
        shift = zero - broadcast(centre, j, ONE)
        store(sums, j * LANES, fma(shift, by_intercept, load(sums, j * LANES, None)))
    store(sums, d * LANES, by_intercept)
    store(sums, (d + 1) * LANES, losses)


@subroutine
def _is_given(centre: np.ndarray | None) -> bool:
    return centre is not None


shared_pass = by_class(
    {
        RowMajor: _dense_pass,
        ColumnMajor: _dense_pass,
        Staircase: _staircase_pass,
        CSR: _sparse_pass,
        Coded: _sparse_pass,
        CodedRows: _sparse_pass,
    }
)


@parallel_kernel
def shared_gradient_by_blocks(
    X: Layout,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    groups: np.ndarray,
    edges: np.ndarray,
    sums: np.ndarray,
) -> None:
    """As `gradient_by_blocks`, for these groups. All but the first find a block in the cache.

    `weights` has a row for each group. A row of `sums` is all of theirs, one after another.
    """
    sealed = seal(X)
    for block in prange(len(edges) - 1):
        start, stop = edges[block], edges[np.int64(block) + 1]
        _pass_by_groups(sealed, samples, loss, weights, groups, start, stop, sums[block])
    add_blocks(sums, len(edges) - 1)


@subroutine
def _pass_by_groups(
    sealed: Any,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    groups: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    X = unseal(sealed)
    for k in range(len(groups)):
        group = groups[k]
        first_run, own_weights = group * LANES, line(weights, group)
        own_loss, own_sums = load_fields(loss, first_run), sums[group * weights.shape[1] :]
        shared_pass(X, samples, own_loss, first_run, own_weights, start, stop, own_sums, True)
