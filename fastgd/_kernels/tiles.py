"""Reading a *band* of a dense table's rows column by column, whatever the table's layout."""

from typing import Any

import numpy as np

from fastgd._kernels.jit import by_class, subroutine
from fastgd._kernels.layouts import ColumnMajor, Layout, RowMajor, WithLevels
from fastgd._kernels.simd import (
    LANES,
    SQUARE,
    absolute,
    clip,
    line,
    load,
    numbers,
    pointers,
    prefetch,
    scratch,
    store,
    transpose,
)

MAX_BAND_ROWS = 512  # a vector of so long columns still fits in the L1 cache
_ROOM_STRIDE = MAX_BAND_ROWS + LANES  # the spare vector spreads the columns over the cache's sets
_SPARE_COLUMN = LANES * _ROOM_STRIDE  # where it starts, after a vector of others
ROOM = _SPARE_COLUMN + _ROOM_STRIDE  # cells of scratch that `band_column` needs

_MOST_PREFETCHED_CELLS = 2**17  # a larger band would leave the cache before its turn...
_COLUMNS_AHEAD = 4 * LANES  # ...so its rows are prefetched as they are read

# A pointer and an index to the band's cells in one column, and then to as many that come later.
Column = tuple[Any, int, Any, int]


def _of_rows(X: RowMajor, j: int, d: int, top: int, height: int, room: Any) -> Column:
    """Each vector of columns is transposed into `room`, when its first is asked for."""
    is_large = height * d > _MOST_PREFETCHED_CELLS
    if j % LANES == 0:
        copies = pointers(room, _ROOM_STRIDE, SQUARE)
        for i in range(0, height, LANES):
            rows = line(X.cells, numbers(None, top + i, 1, height - i, SQUARE))
            if is_large:
                prefetch(rows, j + _COLUMNS_AHEAD)
            store(copies, i, transpose(load(rows, j, d - j)))
    # The next band is fetched a d-th at a time.
    coming_start = 0 if is_large else j * height
    return room, j % LANES * _ROOM_STRIDE, line(X.cells, top + height), coming_start


def _of_columns(X: ColumnMajor, j: int, d: int, top: int, height: int, room: Any) -> Column:
    if height * d > _MOST_PREFETCHED_CELLS:
        return line(X, j), top, line(X, min(j + 2, d - 1)), top
    return line(X, j), top, line(X, j), top + height


def _with_levels(X: WithLevels, j: int, d: int, top: int, height: int, room: Any) -> Column:
    """Numbers are copied too, so that all columns have one type."""
    if j < X.width:
        column, start, coming, coming_start = band_column(X.numbers, j, X.width, top, height, room)
        for i in range(0, height, LANES):
            prefetch(coming, coming_start + i)
            store(room, _SPARE_COLUMN + i, load(column, start + i, height - i))
    else:
        level = line(X.levels, j - X.width)
        codes, code = line(X.codes, level[0]), np.float64(level[1])
        for i in range(0, height, LANES):
            distance = absolute(load(codes, top + i, height - i) - code)
            store(room, _SPARE_COLUMN + i, 1.0 - clip(distance, 1.0))
    return room, _SPARE_COLUMN, room, _SPARE_COLUMN


# (X, j, d, top, height, room): column j of rows `top` onwards. Ask for the columns in order.
band_column = by_class({RowMajor: _of_rows, ColumnMajor: _of_columns, WithLevels: _with_levels})


@subroutine
def fill_tile(X: Layout, d: int, top: int, height: int, tile: np.ndarray) -> None:
    """`tile[j, i]` becomes the cell in column j of row `top + i`, with zeros up to a vector."""
    room = scratch(ROOM)
    for j in range(d):
        column, start, _, _ = band_column(X, j, d, top, height, room)
        for i in range(0, height, LANES):
            store(line(tile, j), i, load(column, start + i, height - i))
