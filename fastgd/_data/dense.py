"""Arrays, memory maps and the columns of data frames.

The sizes here fix the order of additions, so changing one changes the last bits of results.
"""

import functools
import itertools
import math

import numpy as np

from fastgd._cost_model import SERIAL_CELLS, statistics_seconds
from fastgd._data import dense_layouts
from fastgd._data.coded_table import LevelColumns
from fastgd._data.column_pass import ColumnPass
from fastgd._data.convert import ColumnList, Labels
from fastgd._data.data import Block, Data, GradientPass, merge_extended
from fastgd._data.dense_layouts import NARROW_IF_SMALL, Table
from fastgd._data.local import SEGMENT, Local, for_kernels, in_segments, power_of_two
from fastgd._data.matrix import Matrix
from fastgd._data.statistics import RoughCovariance
from fastgd._kernels import statistics, threads
from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.extended import extended_gradient
from fastgd._kernels.gradient import sums_length
from fastgd._kernels.layouts import ColumnMajor, Layout, Source, WithLevels
from fastgd._kernels.losses import Loss
from fastgd._kernels.simd import LANES
from fastgd._kernels.tiles import MAX_BAND_ROWS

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
GRAM_LINE_BYTES = 2048  # enough to repay updating every entry of the Gram matrix
_GRAM_SEGMENT = 2**33  # products in one kernel call (40 ms), so that Ctrl-C is heard
_GRAM_BLOCK_ASPECT = 32  # rows for each column, so that a block's Gram matrix is small beside it


def _gram_tile_rows(edges: np.ndarray, product_type: type) -> int:
    """So many that the tiles of each block are about equal, and fill whole registers."""
    most = GRAM_LINE_BYTES // np.dtype(product_type).itemsize
    block_rows = int(np.diff(edges).max())
    rows = math.ceil(block_rows / math.ceil(block_rows / most))
    return rows + -rows % (2 * LANES)


def extended_sums_by_blocks(data: Local, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """`Data.extended_sums`, with the zeros filled in a block at a time."""
    return data.map_reduce_dense(
        lambda block: filled(data, block).extended_sums(weights, centre), merge_extended
    )


def filled(data: Local, block: Block) -> "Dense":
    weight = block.weight if data.is_weighted else None
    return Dense(block.dense(), block.y, weight, data.labels, data.n_threads)


class Dense(Matrix):
    """Large data is read where it lies, in its own type and order.

    Of `LevelColumns` it takes only the statistics.
    """

    rough: RoughCovariance | None = None  # kept here by `rough_covariance`
    has_tried_rough = False

    def __init__(
        self,
        X: Table | LevelColumns,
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
            X = dense_layouts.aligned_copy(X)
        X, self.layout = dense_layouts.laid_out(X)
        numbers = self.layout.numbers if isinstance(self.layout, WithLevels) else self.layout
        self._is_column_major = isinstance(numbers, ColumnMajor)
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
        return self.layout, centre

    def _pass_layout(
        self, centre: np.ndarray | None, is_repeated: bool
    ) -> tuple[Layout, np.ndarray | None]:
        if self.is_small and not (is_repeated and self.d <= NARROW_IF_SMALL):
            return self.layout, centre
        return dense_layouts.narrowed(self.layout, self.n, self.d), centre

    @property
    def steps_by_columns(self) -> bool:
        """Whether full-batch textbook steps are quickest on a `column_pass`."""
        return dense_layouts.goes_by_columns(self.layout, self.n, self.d, is_stepping=True)

    def column_pass(self, loss: Loss, centre: np.ndarray | None) -> ColumnPass:
        return ColumnPass(self, Source(self.layout, self.samples(centre), loss))

    def _pass_over(self, source: Source) -> GradientPass:
        if dense_layouts.goes_by_columns(self.layout, self.n, self.d, is_stepping=False):
            return ColumnPass(self, source)
        return super()._pass_over(source)

    def _batch_layout(
        self, centre: np.ndarray | None, size: int
    ) -> tuple[Layout, np.ndarray | None]:
        cells = self._row_major_copy if self._is_column_major else self.layout.cells
        return dense_layouts.for_batches(cells, size), centre

    @functools.cached_property
    def _row_major_copy(self) -> np.ndarray:
        if self._given_rows is not None:
            return for_kernels(self._given_rows)
        return dense_layouts.row_major_copy(self.X)

    def first_rows(self, count: int) -> Data:
        if isinstance(self.X, ColumnList):
            X: Table = ColumnList([each[:count] for each in self.X.columns])
        else:
            X = self.X[:count]
        weight = None if self.sample_weight is None else self.sample_weight[:count]
        head = Dense(X, self.y[:count], weight, self.labels, self.n_threads)
        head.precision = self.precision
        head.adopt(self.statistics())
        return head

    def _take_columns(self, columns: np.ndarray) -> Table:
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
        rows = self._typical_rows()
        y = self.y[rows]
        sample = np.empty((len(y), self.d + 1))
        sample[:, :-1], sample[:, -1] = self.X[rows], y
        sample.sort(axis=0)
        return sample[len(sample) // 2]

    def _band_rows(self) -> int:
        cells = _NARROW_BAND_CELLS if self.d < _NARROW_BAND_WIDTH else _BAND_CELLS
        least = _COLUMN_MAJOR_BAND_ROWS if self._is_column_major else _BAND_ROWS
        return min(max(power_of_two(cells / self.d), least), MAX_BAND_ROWS)

    def _gram_segments(self, products: int, columns: int) -> list[np.ndarray]:
        """Shorter than those of a gradient pass, and with fewer blocks."""
        count = max(len(self.segments), math.ceil(products / _GRAM_SEGMENT))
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
        larger = self if targets is None or targets.cells < self.cells else targets
        segments, shares = larger.segments, 1
        tile_rows = band_rows = self._band_rows()
        if with_gram and not larger.is_small:
            segments = larger._gram_segments(self.cells * len(shift), len(shift))
            shares = math.ceil(larger.threads / (len(segments[0]) - 1))
            tile_rows = _gram_tile_rows(segments[0], product_type)
        blocks = len(segments[0]) - 1
        workers = min(larger.threads, blocks * shares)
        lines = padded(len(shift)) if with_gram else 1
        length = min(tile_rows, padded(self.n)) + statistics.SPARE_CELLS
        tiles = aligned_zeros(workers * lines, length, product_type).reshape(workers, lines, -1)

        work = statistics.Work(
            X=statistics.Table(self.layout, self.d),
            samples=self.samples(),
            targets=None if targets is None else statistics.Table(targets.layout, targets.d),
            shift=shift,
            band_rows=band_rows,
            shares=shares,
            tiles=tiles,
            sums=statistics.empty_block_sums(blocks, self.d, len(shift), with_gram),
        )
        seconds = statistics_seconds(self, with_gram) * len(shift) / (self.d + 1) / len(segments)
        for edges in segments:
            threads.launch(statistics.dense_statistics, larger.threads, seconds, work, edges)
        return statistics.add_up(work.sums, self.d)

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
                extended_gradient(self.layout, samples, weights, centre, start, stop, tile, sums)
        return sums
