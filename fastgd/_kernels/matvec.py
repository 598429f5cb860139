"""A matrix times a vector, from either side. The cells of each row must be adjacent.

BLAS could do this, but its threads spin for a while afterwards, and slow the next passes down.
"""

import numpy as np
from numba import prange

from fastgd._kernels.jit import parallel_kernel, subroutine
from fastgd._kernels.simd import (
    LANES,
    SQUARE,
    broadcast_lanes,
    dot,
    fma,
    line,
    load,
    numbers,
    splat,
    store,
    totals,
)

_STRETCH = 1024  # columns that a thread takes: long enough to stream, and they stay in the cache


@parallel_kernel
def times_vector(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """`matrix @ vector`. `out` is padded to whole vectors."""
    for group in prange(len(out) // LANES):
        _products_of_rows(matrix, vector, np.int64(group) * LANES, out)


@subroutine
def _products_of_rows(matrix: np.ndarray, vector: np.ndarray, top: int, out: np.ndarray) -> None:
    height, width = matrix.shape
    rows, sums = line(matrix, numbers(None, top, 1, height - top, SQUARE)), splat(0.0, SQUARE)
    for j in range(0, width, LANES):
        sums = fma(load(rows, j, width - j), load(vector, j, width - j), sums)
    store(out, top, totals(sums))


@parallel_kernel
def vector_times(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """`vector @ matrix`, added to `out`, which is padded to whole vectors."""
    for stretch in prange((len(out) + _STRETCH - 1) // _STRETCH):
        _add_stretch(matrix, vector, np.int64(stretch) * _STRETCH, out)


@subroutine
def _add_stretch(matrix: np.ndarray, vector: np.ndarray, first: int, out: np.ndarray) -> None:
    height, width = matrix.shape
    for top in range(0, height, LANES):
        rows = line(matrix, numbers(None, top, 1, height - top, SQUARE))
        factors = broadcast_lanes(load(vector, top, height - top), SQUARE)
        for j in range(first, min(first + _STRETCH, width), LANES):
            store(out, j, dot(load(rows, j, width - j), factors, load(out, j, None)))
