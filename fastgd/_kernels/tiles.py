"""Copying some rows of a dense table into a tile: float64, with a line for each column."""

import numpy as np

from fastgd._kernels.jit import by_class
from fastgd._kernels.layouts import Columns, Rows
from fastgd._kernels.memory import SQUARE, line, load, numbers, prefetch, store
from fastgd._kernels.shuffles import transpose
from fastgd._kernels.simd import LANES


def _from_rows(X: Rows, d: int, top: int, height: int, tile: np.ndarray) -> None:
    ahead = max(512 // d, LANES)
    for i in range(0, height, LANES):
        rows = line(X.cells, numbers(None, top + i, 1, height - i, SQUARE))
        coming = line(X.cells, numbers(None, top + i + ahead, 1, None, SQUARE))
        for j in range(0, d, LANES):
            prefetch(coming, j)
            lines = line(tile, numbers(None, j, 1, None, SQUARE))
            store(lines, i, transpose(load(rows, j, d - j)))


def _from_columns(X: Columns, d: int, top: int, height: int, tile: np.ndarray) -> None:
    for j in range(0, d, LANES):
        columns = line(X, numbers(None, j, 1, d - j, SQUARE))
        after = j + LANES if j + LANES < d else 0
        coming = line(X, numbers(None, after, 1, d - after, SQUARE))
        coming_top = top if after else top + height
        lines = line(tile, numbers(None, j, 1, None, SQUARE))
        for i in range(0, height, LANES):
            prefetch(coming, coming_top + i)
            store(lines, i, load(columns, top + i, height - i))


# Whole squares are written: the padding of the tile receives copies of real cells, or zeros.
fill_tile = by_class({Rows: _from_rows, Columns: _from_columns})
