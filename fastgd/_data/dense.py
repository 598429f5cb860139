"""Arrays, memory maps and the columns of data frames.

The sizes here fix the order of additions, so changing one changes the last bits of results.
"""

import functools
import itertools
import math

import numpy as np

from fastgd._cost_model import SERIAL_CELLS, statistics_seconds
from fastgd._data.column_pass import ColumnPass
from fastgd._data.convert import ColumnList, Labels
from fastgd._data.data import Data, GradientPass
from fastgd._data.local import SEGMENT, TYPICAL_ROWS, Local, for_kernels, in_segments, power_of_two
from fastgd._data.statistics import RoughCovariance
from fastgd._kernels import statistics, threads
from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.extended import extended_gradient
from fastgd._kernels.gradient import sums_length
from fastgd._kernels.layouts import (
    OFF,
    ON,
    ColumnMajor,
    Layout,
    NarrowColumnMajor,
    NarrowRowMajor,
    RowMajor,
    Source,
    constant,
)
from fastgd._kernels.losses import Loss
from fastgd._kernels.simd import LANES
from fastgd._kernels.tiles import MAX_BAND_ROWS
from fastgd._linalg.factor import cholesky

# Widths that get a kernel of their own: as many as the registers hold. Each costs a compilation,
# and small data gains least.
NARROW_IF_SMALL, _NARROW_ROWS, _NARROW_COLUMNS = 4, LANES + 4, 2 * LANES

# Rows handled at once. Four share each load of the weights, but a tiny batch cannot fill them.
_GROUP, _SINGLE_ROW = constant(4), constant(1)
_LEAST_GROUPED_BATCH = 3
# Vectors of rows handled at once. Long strips read memory best, until the rows are so wide that
# one no longer fits in the inner caches.
_SMALL_STRIP, _STRIP, _LONG_STRIP = constant(4), constant(8), constant(2 * LANES)
_SHORT_ROW_BYTES, _WIDE_ROW_BYTES, _CACHED_BYTES = 512, 3200, 2**25
# Textbook steps go by columns if there are so many, and so few rows that some columns stay in the
# cache. That is one launch for the whole table, so it must not keep Ctrl-C waiting.
_MANY_COLUMNS, _MOST_ASPECT, _MOST_COLUMN_BYTES, _MOST_CELLS_BY_COLUMNS = 128, 64, 2**18, 2**30
_VERY_MANY_COLUMNS = 6000  # from here, any pass does: two readings take less time than strips
# A small copy is column-major if its columns fill some vectors, and are much longer than its rows.
_COPY_LEAST_ROWS, _COPY_LEAST_ASPECT = 3 * LANES, 4

# The blocks that threads share out. Each must repay its start, and have sums that are small
# beside it. In column-major data its columns must be long enough to stream.
_BLOCK_CELLS, _BLOCK_ROWS, _COLUMN_MAJOR_BLOCK_ROWS = 2**16, 128, 2048
_MOST_BLOCKS = 64  # enough for the cores of most machines
_LEAST_SPLIT_ROWS = 16  # even very wide data gets two blocks from so many rows
_EDGE_ROWS = 128  # edges fall on multiples of the longest strip, which then needs no masks

# Bands of rows, which the statistics take column by column. One should fit in the inner caches,
# but its columns must stay long enough to vectorise, or in column-major data to stream.
_BAND_CELLS, _NARROW_BAND_CELLS, _NARROW_BAND_WIDTH = 2**14, 2**11, 16
_BAND_ROWS, _COLUMN_MAJOR_BAND_ROWS = 64, 256
_EXTENDED_TILE_CELLS = 2**15  # that pass is bound by arithmetic, so the second cache will do
_GRAM_LINE_BYTES = 2048  # enough to repay updating every entry of the Gram matrix
_GRAM_SEGMENT = 2**33  # products in one kernel call (40 ms), so that Ctrl-C is heard
_GRAM_BLOCK_ASPECT = 32  # rows for each column, so that a block's Gram matrix is small beside it
# Of a sum of float32 products. A lane adds up 64 of them at most, whose errors grow with the root
# of that number (Higham and Mary, 2019), and float64 takes over from there. This is twice as much.
_ROUGH_ERROR = 16 * 2.0**-24
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 512, 128  # a fraction of a millisecond
_HOPELESS_CONDITION = 1e5  # a factor of so rough a matrix is refused at any width

_TRANSPOSED_CELLS, _TRANSPOSED_ROWS = 2**15, 8  # at a time: in cache, and whole cache lines


def _strip(cells: int, row_bytes: int, is_cached: bool) -> tuple[np.ndarray, np.ndarray]:
    """And whether to prefetch the next one, which can push this one out of the first cache."""
    if cells <= SERIAL_CELLS:
        return _SMALL_STRIP, OFF
    if row_bytes <= _SHORT_ROW_BYTES:
        return _STRIP, ON
    if is_cached:
        return _SMALL_STRIP if row_bytes <= 2 * _SHORT_ROW_BYTES else _STRIP, OFF
    return _LONG_STRIP if row_bytes <= _WIDE_ROW_BYTES else _STRIP, ON


def _aligned_copy(X: np.ndarray | ColumnList) -> np.ndarray:
    """A float64 copy whose long side is contiguous, and so fills whole vectors."""
    n, d = X.shape
    by_columns = n >= max(_COPY_LEAST_ASPECT * d, _COPY_LEAST_ROWS) or d <= NARROW_IF_SMALL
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
        n, d = X.shape
        self.cells = n * d
        self._given_rows = None  # if they are as mini-batches want them, though X is copied
        if self.is_small:
            if isinstance(X, np.ndarray) and X.flags.c_contiguous and X.dtype == float:
                self._given_rows = X
            X = _aligned_copy(X)
        is_cached = self.cells * X.dtype.itemsize <= _CACHED_BYTES
        strip, prefetching = _strip(self.cells, d * X.dtype.itemsize, is_cached)
        if isinstance(X, ColumnList):
            self._columns = [for_kernels(column) for column in X.columns]  # keeps them alive
            addresses = np.array([column.ctypes.data for column in self._columns], np.int64)
            self._layout: Layout = ColumnMajor(addresses, self._columns[0][:0], strip, prefetching)
        else:
            X = for_kernels(X)
            if X.itemsize not in X.strides:  # neither rows nor columns are contiguous
                X = for_kernels(X.copy())
            if X.strides[0] == X.itemsize:
                first = X.__array_interface__["data"][0]
                addresses = first + X.strides[1] * np.arange(d, dtype=np.int64)
                self._layout = ColumnMajor(addresses, X[:0, 0], strip, prefetching)
            else:
                self._layout = RowMajor(X, _GROUP, OFF if is_cached else ON)
        self._is_column_major = isinstance(self._layout, ColumnMajor)
        super().__init__(X, y, sample_weight, labels, n_threads)

    @functools.cached_property
    def segments(self) -> list[np.ndarray]:
        if self.is_small:
            return [np.array([0, self.n], np.int64)]
        count = math.ceil(self.cells / SEGMENT)
        rows = self.n / count
        least_rows = _COLUMN_MAJOR_BLOCK_ROWS if self._is_column_major else _BLOCK_ROWS
        blocks = power_of_two(min(rows * self.d / _BLOCK_CELLS, rows / least_rows, _MOST_BLOCKS))
        if rows >= _LEAST_SPLIT_ROWS:
            blocks = max(blocks, 2)
        return self._split_rows(count, blocks)

    def _split_rows(self, segments: int, blocks: int) -> list[np.ndarray]:
        count = segments * blocks
        edges = np.arange(count + 1, dtype=np.int64) * self.n // count
        if edges[1] > 2 * _EDGE_ROWS:
            edges[:-1] -= edges[:-1] % _EDGE_ROWS
        return in_segments(edges, blocks)

    def _general_layout(self, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        return self._layout, centre

    def _pass_layout(
        self, centre: np.ndarray | None, is_repeated: bool
    ) -> tuple[Layout, np.ndarray | None]:
        layout, d = self._layout, self.d
        is_narrow = d <= _NARROW_COLUMNS
        if self.is_small:
            is_narrow = is_repeated and d <= NARROW_IF_SMALL
        if is_narrow and self._is_column_major:
            layout = NarrowColumnMajor(layout.addresses, layout.sample, constant(d))
        elif is_narrow and self.X.flags.c_contiguous and d <= _NARROW_ROWS:
            layout = NarrowRowMajor(self.X.reshape(-1), constant(d))
        return layout, centre

    @property
    def steps_by_columns(self) -> bool:
        """Whether full-batch textbook steps are quickest on a `column_pass`."""
        n, d = self.n, self.d
        if self.is_small or not self._is_column_major or self.cells > _MOST_CELLS_BY_COLUMNS:
            return False
        is_short = n <= _MOST_ASPECT * d and n * self.X.dtype.itemsize <= _MOST_COLUMN_BYTES
        return d >= _VERY_MANY_COLUMNS or (d >= _MANY_COLUMNS and is_short)

    def column_pass(self, loss: Loss, centre: np.ndarray | None) -> ColumnPass:
        return ColumnPass(self, Source(self._layout, self.samples(centre), loss))

    def _pass_over(self, source: Source) -> GradientPass:
        if self.d >= _VERY_MANY_COLUMNS and self.steps_by_columns:
            return ColumnPass(self, source)
        return super()._pass_over(source)

    def _batch_layout(
        self, centre: np.ndarray | None, size: int
    ) -> tuple[Layout, np.ndarray | None]:
        cells = self._row_major_copy if self._is_column_major else self._layout.cells
        return RowMajor(cells, _GROUP if size >= _LEAST_GROUPED_BATCH else _SINGLE_ROW), centre

    @functools.cached_property
    def _row_major_copy(self) -> np.ndarray:
        if self._given_rows is not None:
            return for_kernels(self._given_rows)
        copy = np.empty(self.X.shape, self.X.dtype)
        rows = max(_TRANSPOSED_CELLS // self.d, _TRANSPOSED_ROWS)
        for top in range(0, self.n, rows):
            copy[top : top + rows] = self.X[top : top + rows]
        return for_kernels(copy)

    def first_rows(self, count: int) -> Data:
        if isinstance(self.X, ColumnList):
            X: np.ndarray | ColumnList = ColumnList([each[:count] for each in self.X.columns])
        else:
            X = self.X[:count]
        weight = None if self.sample_weight is None else self.sample_weight[:count]
        head = Dense(X, self.y[:count], weight, self.labels, self.n_threads)
        head.precision = self.precision
        head.adopt(self.statistics())
        return head

    def _take_columns(self, columns: np.ndarray) -> np.ndarray | ColumnList:
        if isinstance(self.X, ColumnList):
            return ColumnList([self.X.columns[j] for j in columns])
        if not self._is_column_major:
            return self.X.take(columns, axis=1)
        if self.n * len(columns) <= SERIAL_CELLS:
            return self.X[:, columns]
        return ColumnList([self.X[:, j] for j in columns])  # views, with no copy

    def stored_counts(self) -> np.ndarray:
        return np.full(self.d, float(self.n))

    def typical_row(self) -> np.ndarray:
        rows = slice(0, self.n, math.ceil(self.n / TYPICAL_ROWS))
        y = self.y[rows]
        sample = np.empty((len(y), self.d + 1))
        sample[:, :-1], sample[:, -1] = self.X[rows], y
        sample.sort(axis=0)
        return sample[len(sample) // 2]

    def _band_rows(self) -> int:
        cells = _NARROW_BAND_CELLS if self.d < _NARROW_BAND_WIDTH else _BAND_CELLS
        least = _COLUMN_MAJOR_BAND_ROWS if self._is_column_major else _BAND_ROWS
        return min(max(power_of_two(cells / self.d), least), MAX_BAND_ROWS)

    def _gram_segments(self, columns: int) -> list[np.ndarray]:
        """Shorter than those of a gradient pass, and with fewer blocks."""
        count = max(len(self.segments), math.ceil(self.cells * columns / _GRAM_SEGMENT))
        affordable = max(power_of_two(self.n / (_GRAM_BLOCK_ASPECT * columns)), 2)
        return self._split_rows(count, min(len(self.segments[0]) - 1, affordable))

    def shifted_sums(
        self,
        shift: np.ndarray,
        with_gram: bool,
        product_type: type = np.float64,
        targets: "Dense | None" = None,
    ) -> statistics.ShiftedSums:
        """The columns of `targets` follow y, in `shift` too."""
        is_large_gram = with_gram and not self.is_small
        segments = self._gram_segments(len(shift)) if is_large_gram else self.segments
        blocks = len(segments[0]) - 1
        shares = math.ceil(self.threads / blocks) if is_large_gram else 1
        workers = min(self.threads, blocks * shares)

        tile_rows = band_rows = self._band_rows()
        if is_large_gram:
            most = _GRAM_LINE_BYTES // np.dtype(product_type).itemsize
            band_rows = min(band_rows, most)
            block_rows = int(np.diff(segments[0]).max())
            tile_rows = math.ceil(block_rows / math.ceil(block_rows / most))  # so none is short
            tile_rows += -tile_rows % (2 * LANES)
        lines = padded(len(shift)) if with_gram else 1
        length = min(tile_rows, padded(self.n)) + statistics.SPARE_CELLS
        tiles = aligned_zeros(workers * lines, length, product_type).reshape(workers, lines, -1)

        work = statistics.Work(
            X=statistics.Table(self._layout, self.d),
            samples=self.samples(),
            targets=None if targets is None else statistics.Table(targets._layout, targets.d),
            shift=shift,
            band_rows=band_rows,
            shares=shares,
            tiles=tiles,
            sums=statistics.empty_block_sums(blocks, self.d, len(shift), with_gram),
        )
        seconds = statistics_seconds(self, with_gram) * len(shift) / (self.d + 1) / len(segments)
        for edges in segments:
            threads.launch(statistics.dense_statistics, self.threads, seconds, work, edges)
        return statistics.add_up(work.sums, self.d)

    @functools.cached_property
    def rough_covariance(self) -> RoughCovariance | None:
        """From products in float32. That pass takes `statistics` along.

        None if they left its range, or if a sample shows that they would be too rough to use.
        """
        if not cholesky(self._sample_gram(), _HOPELESS_CONDITION, self.n_threads):
            return None
        sums_about = functools.partial(self.shifted_sums, with_gram=True, product_type=np.float32)
        found, sums = self.statistics_from(sums_about, self.typical_row())
        if found.covariance is None:
            return None
        self.adopt(found._replace(covariance=None))
        errors = np.sqrt(_ROUGH_ERROR * sums.moments[1] / sums.weight)  # squares about the shift
        is_in_range = np.abs(found.covariance.diagonal() - found.variance) <= errors**2
        return RoughCovariance(found.covariance, errors) if is_in_range.all() else None

    def _sample_gram(self) -> np.ndarray:
        """Of the first columns, centred, in rows from all over. More are no better conditioned."""
        rows = slice(0, self.n, max(self.n // _SAMPLE_ROWS, 1))
        if isinstance(self.X, ColumnList):
            sample = ColumnList(self.X.columns[:_SAMPLE_COLUMNS])[rows]
        else:
            sample = self.X[rows, :_SAMPLE_COLUMNS]
        with np.errstate(all="ignore"):  # the statistics report bad cells
            centred = sample - sample.mean(axis=0, dtype=float)
        return Dense(centred, np.zeros(len(centred)), None, self.labels, 1).gram_matrix()

    def gram_matrix(self) -> np.ndarray:
        """`X.T @ X`, weighted."""
        gram = self.shifted_sums(np.zeros(self.d + 1), with_gram=True).gram
        assert gram is not None
        return gram[:-1, :-1]

    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        lines = padded(self.d + 1) + 2  # the last two hold the derivatives and their errors
        rows = min(_EXTENDED_TILE_CELLS // self.d, MAX_BAND_ROWS, self.n)
        tile = aligned_zeros(lines, max(rows, 1))
        sums = aligned_zeros(sums_length(self.d), 2 * LANES)
        samples = self.samples()
        for edges in self.segments:
            for start, stop in itertools.pairwise(edges):
                extended_gradient(self._layout, samples, weights, centre, start, stop, tile, sums)
        return sums
