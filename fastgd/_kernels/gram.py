"""The Gram matrix of a tile's lines, in float64 or float32.

It is blocked for the registers and caches, after Goto and van de Geijn, "Anatomy of
high-performance matrix multiplication" (2008). A *patch* is a small rectangle of it, with a
register for each entry.
"""

import numpy as np
from numba import prange

from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
from fastgd._kernels.simd import (
    LANES,
    ONE,
    SQUARE,
    fma,
    inner_products,
    line,
    load,
    numbers,
    prefetch,
    store,
    transpose,
)

# A patch is a vector wide. It takes three quarters of the registers, and leaves four for operands.
_PATCH_HEIGHT = 3
_EACH_PATCH_ROW = ONE * _PATCH_HEIGHT
_PANEL = 32 * _PATCH_HEIGHT  # lines that stay in the L2 cache while the others go by: 192 KiB


@subroutine
def add_gram(
    tile: np.ndarray,
    lines: int,
    length: int,
    sign: float,
    gram: np.ndarray,
    share: int,
    shares: int,
) -> None:
    """Add `sign * tile @ tile.T` to the lower triangle of `gram`, and to its diagonal squares.

    `gram` is a whole number of vectors wide, and may leave out the last columns. The shares take
    its columns in turn, a vector at a time.
    """
    for panel in range(0, lines, _PANEL):
        end = min(panel + _PANEL, lines)
        for column in range(share * LANES, min(end, gram.shape[1]), shares * LANES):
            column_lines = line(tile, numbers(None, column, 1, None, SQUARE))
            top = max(column, panel + column % _PATCH_HEIGHT)  # patches count from the diagonal
            for row in range(top, end, _PATCH_HEIGHT):
                rows = numbers(None, row, 1, lines - row, _EACH_PATCH_ROW)
                sums = line(gram, rows)
                prefetch(sums, column + shares * LANES)  # for the next columns' patch
                patch = inner_products(line(tile, rows), column_lines, length)
                store(sums, column, fma(patch, sign, load(sums, column, None)))


@parallel_kernel
def subtract_gram(tile: np.ndarray, length: int, matrix: np.ndarray, shares: int) -> None:
    """From the lower triangle of `matrix`."""
    for share in prange(shares):
        add_gram(tile, len(matrix), length, -1.0, matrix, np.int64(share), shares)


@kernel
def add_up_and_mirror(grams: np.ndarray) -> None:
    """Add the others' lower triangles to the first, in order, and make that symmetric."""
    gram, width = grams[0], grams.shape[2]
    for top in range(0, len(gram), LANES):
        rows = numbers(None, top, 1, None, SQUARE)
        for column in range(0, min(top + LANES, width), LANES):
            square = load(line(gram, rows), column, None)
            for block in range(1, len(grams)):
                square += load(line(grams[block], rows), column, None)
            store(line(gram, rows), column, square)
            if top < width:
                store(line(gram, numbers(None, column, 1, None, SQUARE)), top, transpose(square))


@kernel
def centre_gram(gram: np.ndarray, weight: float, offset: np.ndarray) -> None:
    """Turn sums of products into covariances, in place. `offset` holds the columns' means."""
    for i in range(len(gram)):
        row = line(gram, i)
        for j in range(gram.shape[1]):
            row[j] = row[j] / weight - offset[i] * offset[j]
