"""Sums by level: all that a Gram matrix needs of the 0/1 columns of categories.

A category has a *slot* for each of its codes, and so one for its rows that have no column.
"""

from typing import Any

import numpy as np
from numba import prange

from fastgd._kernels.jit import parallel_kernel, subroutine
from fastgd._kernels.layouts import Coded, Samples
from fastgd._kernels.scramble import odd_key
from fastgd._kernels.simd import (
    LANES,
    ONE,
    SQUARE,
    line,
    load,
    pointers,
    prefetch,
    scratch,
    seal,
    splat,
    store,
    transpose,
    unseal,
)
from fastgd._kernels.sparse import weight_of
from fastgd._kernels.tiles import ROOM, band_column

_BAND_ROWS = 128
_BAND_CELLS = _BAND_ROWS * LANES  # of a vector of columns


@parallel_kernel
def level_weights(
    codes: np.ndarray, weight: np.ndarray | None, totals: np.ndarray, starts: np.ndarray
) -> None:
    """Add each row's weight to its slot in `totals`. Those of category k begin at `starts[k]`."""
    for k in prange(len(codes)):
        _add_weights(line(codes, k), codes.shape[1], weight, totals[starts[k] :])


@subroutine
def _add_weights(codes: Any, n: int, weight: np.ndarray | None, totals: np.ndarray) -> None:
    for row in range(n):
        totals[codes[row]] += weight_of(weight, row)


@parallel_kernel
def code_digests(codes: np.ndarray, digests: np.ndarray) -> None:
    """For each category, the sum of `key(row) * code`. It is part of the saved format."""
    for k in prange(len(codes)):
        digests[k] = _digest(line(codes, k), codes.shape[1])


@subroutine
def _digest(codes: Any, n: int) -> np.uint64:
    digest = np.uint64(0)
    for row in range(n):
        digest += odd_key(row) * np.uint64(codes[row])
    return digest


@parallel_kernel
def pair_weights(
    codes: np.ndarray, weight: np.ndarray | None, pairs: np.ndarray, table: np.ndarray
) -> None:
    """Add up the weight of each pair of levels, in the flat `table`.

    Each row of `pairs` names two categories, and then the start and the stride of their part of
    it. That has a row for each column of the first, and in it a cell for each slot of the second.
    """
    for pair in prange(len(pairs)):
        _add_pair(codes, weight, line(pairs, pair), table)


@subroutine
def _add_pair(codes: np.ndarray, weight: np.ndarray | None, pair: Any, table: np.ndarray) -> None:
    first, second, start, stride = line(codes, pair[0]), line(codes, pair[1]), pair[2], pair[3]
    for row in range(codes.shape[1]):
        code: Any = np.int64(first[row])
        cell = np.uint64(start + (max(code, 1) - 1) * stride + second[row])
        table[cell] += weight_of(weight, row) * min(code, 1)


@parallel_kernel
def level_sums(
    X: Coded,
    samples: Samples,
    shift: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up the weighted deviations of the numbers and of y from `shift`, in each slot.

    `sums` is indexed by the block of rows, the vector of columns, and the slot and the lane.
    """
    sealed = seal((X, samples, shift, starts))
    for block in prange(len(sums)):
        _add_block(sealed, edges[block], edges[np.int64(block) + 1], sums[block])


@subroutine
def _add_block(sealed: Any, start: int, stop: int, sums: np.ndarray) -> None:
    """A vector of columns is turned into rows, each of which then goes to a slot at one stroke."""
    X, samples, shift, starts = unseal(sealed)
    room, columns, rows = scratch(ROOM), scratch(_BAND_CELLS), scratch(_BAND_CELLS)
    for top in range(start, stop, _BAND_ROWS):
        height = min(_BAND_ROWS, stop - top)
        for vector in range(len(sums)):
            _read_deviations(X, samples, shift, vector * LANES, top, height, room, columns)
            for i in range(0, height, LANES):
                square = load(pointers(columns, _BAND_ROWS, SQUARE), i, None)
                store(rows, i * LANES, transpose(square))
            table = line(sums, vector)
            for k in range(len(X.firsts)):
                codes, first = line(X.codes, k), starts[k]
                for i in range(height):
                    at = (first + codes[top + i]) * LANES
                    store(table, at, load(table, at, None) + load(rows, i * LANES, None))


@subroutine
def _read_deviations(
    X: Coded,
    samples: Samples,
    shift: np.ndarray,
    first: int,
    top: int,
    height: int,
    room: Any,
    columns: Any,
) -> None:
    """Of a vector of columns from `first` on. y follows the numbers, and zeros follow y."""
    count = len(X.places)
    for j in range(first, first + LANES):
        at = (j - first) * _BAND_ROWS
        if j < count:
            cells = band_column(X.numbers, j, count, top, height, room)
            _write_deviations(cells, shift[j], samples, top, height, columns, at)
        elif j == count:
            y = samples.y, top, samples.y, top + height
            _write_deviations(y, shift[j], samples, top, height, columns, at)
        else:
            for i in range(0, height, LANES):
                store(columns, at + i, splat(0.0, ONE))


@subroutine
def _write_deviations(
    cells: Any, shift: float, samples: Samples, top: int, height: int, columns: Any, at: int
) -> None:
    column, start, coming, coming_start = cells
    for i in range(0, height, LANES):
        prefetch(coming, coming_start + i)
        deviation = load(column, start + i, height - i) - shift
        store(columns, at + i, deviation * load(samples.sample_weight, top + i, height - i))
