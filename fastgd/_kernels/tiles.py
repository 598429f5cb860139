"""Copying some rows of a dense table into a *tile*: a small float64 array, transposed.

`tile[j, i]` is the cell in column j of row `top + i`, for `height` rows and `d` columns. Kernels
that work on tiles need not know the table's layout.
"""

from typing import Any

import numpy as np

from fastgd._kernels.jit import by_class
from fastgd._kernels.layouts import ColumnMajor, RowMajor
from fastgd._kernels.simd import LANES, SQUARE, line, load, numbers, store, transpose


def _from_rows(X: RowMajor, d: int, top: int, height: int, tile: np.ndarray) -> None:
    """Transpose a square of `LANES` rows and columns at a time."""
    for i in range(0, height, LANES):
        row_indexes = numbers(None, top + i, 1, height - i, SQUARE)
        rows = line(X.cells, row_indexes)
        for j in range(0, d, LANES):
            column_indexes = numbers(None, j, 1, None, SQUARE)
            copies = line(tile, column_indexes)
            square = load(rows, j, d - j)
            store(copies, i, transpose(square))


def _from_columns(X: ColumnMajor, d: int, top: int, height: int, tile: np.ndarray) -> None:
    for j in range(d):
        column = line(X, j)
        copy = line(tile, j)
        for i in range(0, height, LANES):
            cells = load(column, top + i, height - i)
            store(copy, i, cells)


def _next_in_rows(X: RowMajor, part: int, top: int, height: int) -> tuple[Any, int]:
    return line(X.cells, top + height), part * height


def _next_in_columns(X: ColumnMajor, part: int, top: int, height: int) -> tuple[Any, int]:
    return line(X, part), top + height


# Whole vectors are written: the padding of the tile receives copies of real cells, or zeros.
fill_tile = by_class({RowMajor: _from_rows, ColumnMajor: _from_columns})
# For prefetching: the next tile's cells lie in d parts of `height` cells each. This gives a
# pointer, and the index from it at which one `part` begins.
next_tile = by_class({RowMajor: _next_in_rows, ColumnMajor: _next_in_columns})
