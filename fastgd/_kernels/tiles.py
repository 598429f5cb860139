"""Copying some rows of a dense table into a tile: float64, with a line for each column."""

from typing import Any

import numpy as np

from fastgd._kernels.jit import by_class
from fastgd._kernels.layouts import ColumnMajor, RowMajor
from fastgd._kernels.simd import LANES, SQUARE, line, load, numbers, store, transpose


def _from_rows(X: RowMajor, d: int, top: int, height: int, tile: np.ndarray) -> None:
    for i in range(0, height, LANES):
        rows = line(X.cells, numbers(None, top + i, 1, height - i, SQUARE))
        for j in range(0, d, LANES):
            lines = line(tile, numbers(None, j, 1, None, SQUARE))
            store(lines, i, transpose(load(rows, j, d - j)))


def _from_columns(X: ColumnMajor, d: int, top: int, height: int, tile: np.ndarray) -> None:
    for j in range(d):
        column, copy = line(X, j), line(tile, j)
        for i in range(0, height, LANES):
            store(copy, i, load(column, top + i, height - i))


def _next_in_rows(X: RowMajor, part: int, top: int, height: int) -> tuple[Any, int]:
    return line(X.cells, top + height), part * height


def _next_in_columns(X: ColumnMajor, part: int, top: int, height: int) -> tuple[Any, int]:
    return line(X, part), top + height


# Whole vectors are written: the padding of the tile receives copies of real cells, or zeros.
fill_tile = by_class({RowMajor: _from_rows, ColumnMajor: _from_columns})
# Where one of the d stretches of `height` cells that make up the next tile begins.
next_tile = by_class({RowMajor: _next_in_rows, ColumnMajor: _next_in_columns})
