"""Arrays, memory maps and the columns of data frames."""

import functools
import itertools
import math

import numpy as np

from fastgd._data.convert import ColumnList, Labels
from fastgd._data.data import Data, GradientPass
from fastgd._data.local import SEGMENT, SMALL, Local, LocalPass, for_kernels, power_of_two
from fastgd._kernels import statistics
from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.extended import extended_gradient
from fastgd._kernels.layouts import (
    ColumnMajor,
    Layout,
    NarrowColumnMajor,
    NarrowRowMajor,
    RowMajor,
    constant,
)
from fastgd._kernels.simd import LANES

# Widths that get a kernel of their own. Each costs a compilation, and small data gains least.
_NARROW_IF_SMALL, _NARROW_ROWS, _NARROW_COLUMNS = 4, LANES + 4, 2 * LANES
_FOUR, _ONE = constant(4), constant(1)
_PRODUCT_SEGMENT = 2**32  # multiplications in one kernel call


def _strip(cells: int, row_bytes: int) -> np.ndarray:
    """Long strips read memory best, until one no longer fits in the inner caches."""
    return _FOUR if cells <= SMALL else constant(2 * LANES if row_bytes <= 3200 else 8)


def _aligned_copy(X: np.ndarray | ColumnList) -> np.ndarray:
    """A float64 copy whose long side is contiguous, and so fills whole vectors."""
    n, d = X.shape
    by_columns = n >= max(4 * d, 3 * LANES) or d <= _NARROW_IF_SMALL
    copy = aligned_zeros(d, n)[:, :n].T if by_columns else aligned_zeros(n, d)[:, :d]
    copy[...] = X[:]
    return copy


class Dense(Local):
    """Large data is read where it lies, in its own type and order."""

    def __init__(
        self,
        X: np.ndarray | ColumnList,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        labels: Labels,
        n_threads: int | None,
    ) -> None:
        self.cells = X.shape[0] * X.shape[1]
        if self.cells <= SMALL:
            X = _aligned_copy(X)
        strip = _strip(self.cells, X.shape[1] * X.dtype.itemsize)
        if isinstance(X, ColumnList):
            self._columns = [for_kernels(column) for column in X.columns]
            addresses = np.array([column.ctypes.data for column in self._columns], np.int64)
            self.table: Layout = ColumnMajor(addresses, self._columns[0][:0], strip)
        else:
            X = for_kernels(X)
            if X.itemsize not in X.strides:
                X = for_kernels(X.copy())
            if X.strides[0] == X.itemsize:
                first = X.__array_interface__["data"][0]
                addresses = first + X.strides[1] * np.arange(X.shape[1], dtype=np.int64)
                self.table = ColumnMajor(addresses, X[:0, 0], strip)
            else:
                self.table = RowMajor(X, _FOUR)
        super().__init__(X, y, sample_weight, labels, n_threads)

    @functools.cached_property
    def segments(self) -> list[np.ndarray]:
        if self.is_small:
            return [np.array([0, self.n], np.int64)]
        count = -(-self.cells // SEGMENT)
        rows = self.n / count
        # A block's own sums must be small beside it, and its columns long enough to stream.
        least_rows = 2048 if isinstance(self.table, ColumnMajor) else 128
        blocks = power_of_two(min(rows * self.d / 2**16, rows / least_rows, 64))
        return self.split_rows(count, max(blocks, 2 if rows >= 16 else 1))

    def gradient_pass(
        self, centre: np.ndarray | None, huber_delta: float | None, repeated: bool = True
    ) -> GradientPass:
        table = self.table
        if self.d <= (_NARROW_IF_SMALL * repeated if self.is_small else _NARROW_COLUMNS):
            if isinstance(table, ColumnMajor):
                table = NarrowColumnMajor(table.addresses, table.sample, constant(self.d))
            elif self.X.flags.c_contiguous and self.d <= _NARROW_ROWS:
                table = NarrowRowMajor(self.X.reshape(-1), constant(self.d))
        return LocalPass(self, table, self.problem(centre, huber_delta))

    def first_rows(self, count: int) -> Data:
        X = (
            self.X[:count]
            if isinstance(self.X, np.ndarray)
            else ColumnList([each[:count] for each in self.X.columns])
        )
        weight = None if self.sample_weight is None else self.sample_weight[:count]
        head = Dense(X, self.y[:count], weight, self.labels, self.n_threads)
        head.precision = self.precision
        head.adopt(self.statistics())
        return head

    def _take_columns(self, columns: np.ndarray) -> np.ndarray | ColumnList:
        if isinstance(self.X, ColumnList):
            return ColumnList([self.X.columns[j] for j in columns])
        if isinstance(self.table, RowMajor):
            return self.X.take(columns, axis=1)
        if self.n * len(columns) <= SMALL:
            return self.X[:, columns]
        return ColumnList([self.X[:, j] for j in columns])  # views, with no copy

    def stored_counts(self) -> np.ndarray:
        return np.full(self.d, float(self.n))

    def batch_table(self, size: int, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        cells = self.table.cells if isinstance(self.table, RowMajor) else self._in_rows
        return RowMajor(cells, _ONE if size < 3 else _FOUR), centre

    @functools.cached_property
    def _in_rows(self) -> np.ndarray:
        rows = np.empty(self.X.shape, self.X.dtype)
        for top in range(0, self.n, step := max(2**15 // self.d, 8)):  # each block stays in cache
            rows[top : top + step] = self.X[top : top + step]
        return for_kernels(rows)

    def _tile_rows(self, cells: int) -> int:
        """Rows in a tile of about so many cells, which is also small beside the data."""
        rows = min(
            cells // self.d, statistics.MAX_TILE_ROWS, max(self.n // 64, 2**16 // self.d), self.n
        )
        return padded(max(rows, 1))

    def shifted_sums(self, shift: np.ndarray, with_products: bool) -> statistics.ShiftedSums:
        d, workers, shares = self.d, self.threads, 1
        by_columns = isinstance(self.table, ColumnMajor)  # they stream only in long stretches
        cells = max(2**14, 128 * d) if by_columns else max(2**11 if d < 16 else 2**14, 64 * d)
        segments, tile_rows = self.segments, self._tile_rows(cells)
        if with_products and not self.is_small:
            count = max(len(segments), math.ceil(self.cells * d / _PRODUCT_SEGMENT))
            blocks = min(len(segments[0]) - 1, max(power_of_two(self.n / (32 * d)), 2))
            segments, shares = self.split_rows(count, blocks), -(-workers // blocks)
            tile_rows = padded(min(self.n, 256))
        blocks = len(segments[0]) - 1
        workers, lines = min(workers, blocks * shares), padded(d + 1)
        tiles = aligned_zeros(workers * lines, tile_rows + LANES).reshape(workers, lines, -1)
        block_sums = statistics.empty_block_sums(blocks, d, with_products)
        passes = (2 + d / 16 * with_products) / len(segments)
        for edges in segments:
            arguments = self.table, self.problem(), shift, edges, shares, tiles, block_sums
            self.launch(statistics.dense_statistics, passes, *arguments)
        return statistics.add_up(block_sums, d)

    def products(self, centre: np.ndarray) -> np.ndarray:
        """The weighted sums of products of the columns of `X - centre`."""
        products = self.shifted_sums(np.append(centre, 0.0), with_products=True).products
        assert products is not None
        return products[:-1, :-1]

    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        tile = aligned_zeros(padded(self.d + 1) + 2, self._tile_rows(2**15))
        sums = aligned_zeros(self.d + 2, 2 * LANES)
        for edges in self.segments:
            for start, stop in itertools.pairwise(edges):
                extended_gradient(
                    self.table, self.problem(), weights, centre, start, stop, tile, sums
                )
        return sums
