"""How the kernels read a dense table of a given shape and order.

The sizes here fix the order of additions, so changing one changes the last bits of results.
"""

from typing import Any

import numpy as np

from fastgd._cost_model import SERIAL_CELLS
from fastgd._data.coded_table import LevelColumns
from fastgd._data.convert import ColumnList
from fastgd._data.local import for_kernels
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.layouts import (
    OFF,
    ON,
    ColumnMajor,
    Layout,
    NarrowColumnMajor,
    NarrowRowMajor,
    RowMajor,
    WithLevels,
    constant,
)
from fastgd._kernels.simd import LANES

Table = np.ndarray | ColumnList

# Widths that get a kernel of their own: as many as the registers hold. Each costs a compilation,
# and small data gains least.
NARROW_IF_SMALL, _NARROW_ROWS, _NARROW_COLUMNS = 4, LANES + 4, 2 * LANES

# Rows handled at once. Four share each load of the weights, but a tiny batch cannot fill them.
_GROUP, _SINGLE_ROW = constant(4), constant(1)
_LEAST_GROUPED_BATCH = 3

# Vectors of rows handled at once. A strip is quickest in the first cache. If it cannot stay there,
# a long one reads memory best, until the rows are so wide that it leaves the second cache too.
_SHORT_STRIP, _STRIP, _LONG_STRIP = constant(4), constant(8), constant(2 * LANES)
_SHORT_ROW_BYTES = 512  # `_STRIP` then takes 32 KiB
_WIDE_ROW_BYTES = 3200
_CACHED_BYTES = 2**25  # such a table stays in the last cache, from which prefetching gains little
_FLOAT64_BYTES = 8

# How far ahead to prefetch, in strips. A strip of float32 or shorter cells is only a few lines.
_AHEAD_IN_CACHE, _AHEAD_IN_MEMORY, _AHEAD_IN_SHORT_CELLS = 1, 1.5, 2
_NARROW_BYTES_AHEAD = 2**13  # in all columns together

# Textbook steps go by columns if there are so many, and if they are short beside their number and
# beside the cache.
_MANY_COLUMNS, _MOST_ASPECT, _MOST_COLUMN_BYTES = 128, 64, 2**18
_VERY_MANY_COLUMNS = 16_000  # from here any pass does: two readings take less time than strips
_MOST_CELLS_BY_COLUMNS = 2**30  # such a pass is one kernel call, for which Ctrl-C must wait

# A small copy is column-major if its columns fill some vectors, and are much longer than its rows.
_COPY_LEAST_ROWS, _COPY_LEAST_ASPECT = 3 * LANES, 4

_TRANSPOSED_CELLS, _TRANSPOSED_ROWS = 2**15, 8  # at a time: in cache, and whole cache lines


def aligned_copy(X: Table | LevelColumns) -> np.ndarray:
    """A float64 copy whose long side is contiguous, and so fills whole vectors."""
    n, d = X.shape
    by_columns = n >= max(_COPY_LEAST_ASPECT * d, _COPY_LEAST_ROWS) or d <= NARROW_IF_SMALL
    copy = aligned_zeros(d, n)[:, :n].T if by_columns else aligned_zeros(n, d)[:, :d]
    copy[...] = X[:]
    return copy


def row_major_copy(X: Table) -> np.ndarray:
    n, d = X.shape
    copy = np.empty((n, d), X.dtype)
    rows = max(_TRANSPOSED_CELLS // max(d, 1), _TRANSPOSED_ROWS)
    for top in range(0, n, rows):
        copy[top : top + rows] = X[top : top + rows]
    return for_kernels(copy)


def laid_out(X: Table | LevelColumns) -> tuple[Any, Layout]:
    """The table, copied if kernels cannot read it, and its layout. That lasts only as long."""
    if isinstance(X, LevelColumns):
        numbers, layout = laid_out(X.numbers)
        with_levels = WithLevels(layout, numbers.shape[1], for_kernels(X.codes), X.levels)
        return LevelColumns(numbers, X.codes, X.levels), with_levels
    if isinstance(X, ColumnList):
        X = X.with_columns([for_kernels(column) for column in X.columns])
        addresses = np.array([column.ctypes.data for column in X.columns], np.int64)
        return X, column_major(addresses, X.columns[0])
    X = for_kernels(X)
    if not X.shape[1]:
        return X, column_major(np.empty(0, np.int64), X.reshape(-1))
    if X.itemsize not in X.strides:  # neither rows nor columns are contiguous
        X = for_kernels(X.copy())
    if X.strides[0] != X.itemsize:
        return X, row_major(X)
    first = X.__array_interface__["data"][0]
    return X, column_major(first + X.strides[1] * np.arange(X.shape[1], dtype=np.int64), X[:, 0])


def row_major(cells: np.ndarray) -> RowMajor:
    return RowMajor(cells, _GROUP, OFF if cells.nbytes <= _CACHED_BYTES else ON)


def for_batches(cells: np.ndarray, size: int) -> RowMajor:
    return RowMajor(cells, _GROUP if size >= _LEAST_GROUPED_BATCH else _SINGLE_ROW)


def column_major(addresses: np.ndarray, first_column: np.ndarray) -> ColumnMajor:
    n, cell_bytes, sample = len(first_column), first_column.itemsize, first_column[:0]
    row_bytes = len(addresses) * cell_bytes
    if n * len(addresses) <= SERIAL_CELLS:
        return ColumnMajor(addresses, sample, _SHORT_STRIP, OFF)
    is_cached, is_float64 = n * row_bytes <= _CACHED_BYTES, cell_bytes == _FLOAT64_BYTES
    if is_cached and row_bytes > _SHORT_ROW_BYTES:
        strip = _SHORT_STRIP if row_bytes <= 2 * _SHORT_ROW_BYTES else _STRIP
        return ColumnMajor(addresses, sample, strip, OFF)
    is_long = is_float64 and not is_cached and row_bytes <= _WIDE_ROW_BYTES
    strip = _LONG_STRIP if is_long else _STRIP
    strips_ahead = _AHEAD_IN_CACHE if is_cached else _AHEAD_IN_MEMORY
    if not is_float64:
        strips_ahead = _AHEAD_IN_SHORT_CELLS
    return ColumnMajor(addresses, sample, strip, ON, int(strips_ahead * strip.ndim * LANES))


def narrowed(layout: Layout, n: int, d: int) -> Layout:
    """With its width fixed at compile time, if the registers hold so many columns."""
    if isinstance(layout, ColumnMajor):
        if d <= _NARROW_COLUMNS:
            addresses, sample = layout.addresses, layout.sample
            row_bytes = d * sample.itemsize
            prefetching = OFF if n * row_bytes <= _CACHED_BYTES else ON
            rows_ahead = _NARROW_BYTES_AHEAD // row_bytes
            return NarrowColumnMajor(addresses, sample, constant(d), prefetching, rows_ahead)
    elif d <= _NARROW_ROWS and layout.cells.flags.c_contiguous:
        return NarrowRowMajor(layout.cells.reshape(-1), constant(d))
    return layout


def goes_by_columns(layout: Layout, n: int, d: int, is_stepping: bool) -> bool:
    """Whether a `ColumnPass` is the quicker: one that takes textbook steps, or any."""
    if not (isinstance(layout, ColumnMajor) and SERIAL_CELLS < n * d <= _MOST_CELLS_BY_COLUMNS):
        return False
    is_short = n <= _MOST_ASPECT * d and n * layout.sample.itemsize <= _MOST_COLUMN_BYTES
    return d >= _VERY_MANY_COLUMNS or (is_stepping and d >= _MANY_COLUMNS and is_short)
