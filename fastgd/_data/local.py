"""What dense and sparse data in this process have in common."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from fastgd._data.convert import CellError, Labels
from fastgd._data.data import BLOCK_CELLS, Block, Data, GradientPass, Merge, Reweigh, T
from fastgd._data.statistics import Statistics, without_rounding_noise
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gradient import gradient_by_blocks
from fastgd._kernels.jit import Twins
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.statistics import ShiftedSums
from fastgd._linalg.vectors import EPS

SMALL = 2**18  # up to so many cells, starting threads costs more than it gains
SEGMENT = 2**27  # cells in one kernel call, so that Ctrl-C is heard during a long pass
LARGEST, SMALLEST = 1e100, 1e-100  # beyond these, squares overflow or vanish


def for_kernels(array: np.ndarray) -> np.ndarray:
    """A read-only view in a type that kernels can load, or else a float64 copy."""
    dtype = array.dtype
    if dtype.kind == "b":
        array = array.view(np.uint8)
    elif not (dtype.isnative and array.flags.aligned and dtype.char not in "eg"):
        array = array.astype(float)
    view = array.view(np.ndarray)
    view.flags.writeable = False  # one compiled kernel then serves writable arrays too
    return view


def power_of_two(most: float) -> int:
    """Such a number of blocks divides evenly among the usual numbers of cores."""
    return 1 << max(int(most), 1).bit_length() - 1


def in_segments(edges: np.ndarray, blocks: int) -> list[np.ndarray]:
    """The edges of all blocks, as those of so many blocks at a time."""
    return [edges[first : first + blocks + 1] for first in range(0, len(edges) - 1, blocks)]


def refuse_missing(values: Any, argument: str, labels: Labels | None, first_row: int = 0) -> None:
    """Raise if a vector, or a table with `labels`, holds NaN or infinity."""
    if isinstance(values, np.ndarray):
        places = np.argwhere(~np.isfinite(values))[:1]
        found = [(*place, values[tuple(place)]) for place in places]
    else:
        entries = values.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))[:1]
        found = [(entries.row[k], entries.col[k], entries.data[k]) for k in bad]
    for row, *column, value in found:
        what = "a missing value (NaN)" if np.isnan(value) else f"an infinite value ({value})"
        where = f", {labels.column(column[0])}" if labels else ""
        raise CellError(f"{argument} has {what}", first_row + int(row), f"{where}: drop or fill it")


class LocalPass(GradientPass):
    def __init__(self, data: "Local", X: Layout, problem: Samples) -> None:
        self._data, self.X, self.problem = data, X, problem
        self._segments = data.segments
        self._partial = aligned_zeros(len(self._segments[0]) - 1, data.d + 2)
        self.sums = self._partial[0]
        self.is_serial = len(self._partial) == len(self._segments) == 1

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        earlier, share = None, 1 / len(self._segments)
        for edges in self._segments:
            arguments = self.X, self.problem, weights, edges, self._partial
            if self.is_serial:
                gradient_by_blocks.serial(*arguments)
            else:
                self._data.launch(gradient_by_blocks, share, *arguments)
            if earlier is not None:
                self.sums += earlier
            earlier = None if edges is self._segments[-1] else self.sums.copy()
        return self.sums


class Local(Data):
    """Data in memory, or mapped into it."""

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        labels: Labels,
        n_threads: int | None,
    ) -> None:
        self.X, self.labels, self.n_threads = X, labels, n_threads
        self.n, self.d = X.shape
        self.is_weighted = sample_weight is not None
        self.y = self._vector(y)
        self.sample_weight = None if sample_weight is None else self._vector(sample_weight)

    def _vector(self, values: np.ndarray) -> np.ndarray:
        # Each type is compiled separately; a short copy is cheaper than that.
        return for_kernels(values if self.n > SMALL // 4 else np.ascontiguousarray(values, float))

    @property
    def is_small(self) -> bool:
        return self.cells <= SMALL

    @functools.cached_property
    def threads(self) -> int:
        return 1 if self.is_small else threads.usable_threads(self.n_threads)

    @property
    @abc.abstractmethod
    def segments(self) -> list[np.ndarray]:
        """For each kernel call of a sweep, the edges of its blocks of rows."""

    @abc.abstractmethod
    def batch_table(self, size: int, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        """A layout from which any row can be read quickly, and the centre to use with it."""

    @abc.abstractmethod
    def shifted_sums(self, shift: np.ndarray, with_products: bool) -> ShiftedSums:
        """One pass over `[X y] - shift`."""

    @abc.abstractmethod
    def _take_columns(self, columns: np.ndarray) -> Any:
        """These columns of X, in the form that the constructor takes."""

    def select(self, columns: np.ndarray | None, reweigh: Reweigh | None = None) -> "Local":
        X = self.X if columns is None else self._take_columns(columns)
        weight = self.sample_weight
        if reweigh is not None:
            weight = np.concatenate([reweigh(block) for block in self.blocks_of_rows()])
        chosen = type(self)(X, self.y, weight, Labels(), self.n_threads)
        chosen.precision = self.precision_of(columns)
        return chosen

    def launch(self, twins: Twins, passes: float, *arguments: Any) -> None:
        """Run a kernel that takes about as long as so many sweeps."""
        threads.launch(twins, self.threads, passes * self.pass_seconds, *arguments)

    def split_rows(self, segments: int, blocks: int) -> list[np.ndarray]:
        edges = np.arange(segments * blocks + 1, dtype=np.int64) * self.n // (segments * blocks)
        if edges[1] > 256:
            edges[:-1] -= edges[:-1] % 128  # whole strips need no masks
        return in_segments(edges, blocks)

    def problem(
        self,
        centre: np.ndarray | None = None,
        huber_delta: float | None = None,
        order: np.ndarray | None = None,
    ) -> Samples:
        return Samples(self.y, self.sample_weight, centre, huber_delta, order, self.n, self.d)

    def blocks_of_rows(self, rows: int | None = None) -> Iterator[Block]:
        rows = rows or self.rows_holding(BLOCK_CELLS)
        for top in range(0, self.n, rows):
            part = slice(top, top + rows)
            y = self.y[part].astype(float)
            given = self.sample_weight
            yield Block(
                self.X[part], y, np.ones(len(y)) if given is None else given[part].astype(float)
            )

    def map_reduce(
        self, function: Callable[[Block], T], merge: Merge, rows: int | None = None
    ) -> T:
        return functools.reduce(merge, map(function, self.blocks_of_rows(rows)))

    def _typical_row(self) -> np.ndarray:
        """Medians of a few rows: near the means, and exact for a constant column."""
        rows = slice(0, self.n, -(-self.n // 7))
        y = self.y[rows]
        sample = np.empty((len(y), self.d + 1))
        sample[:, :-1], sample[:, -1] = self.X[rows], y
        sample.sort(axis=0)
        return sample[len(sample) // 2]

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        shift = self._typical_row()
        for attempt in itertools.count():
            weight, moments, products, fingerprint = self.shifted_sums(shift, with_covariance)
            if weight == 0:
                self._find_bad_cell()
                return Statistics(0.0, shift, 0 * shift, None, fingerprint)
            if not (SMALLEST < weight < LARGEST and moments[1].max() < LARGEST**2 * weight):
                self._refuse(weight, moments[1])
            offset, square, size = moments / weight
            variance = square - offset * offset
            # A shift far from the mean has cancelled digits: survey again from the mean itself.
            if (variance >= square / 256).all() or attempt == 2:
                break
            shift = shift + offset
        mean = shift + offset
        if max(variance.min(), 0) ** 0.5 <= max(SMALLEST, EPS * np.abs(mean).max()):
            magnitude = np.where(size > 0, size, np.abs(mean))
            if (beyond := (magnitude > 0) & (magnitude < SMALLEST) | (abs(mean) > LARGEST)).any():
                self._refuse_magnitude(int(beyond.argmax()))
            variance = without_rounding_noise(variance, mean)
        if products is not None:
            products /= weight
            products -= offset[:, None] * offset
            if not variance.all():
                products[variance == 0] = products[:, variance == 0] = 0
        return Statistics(weight, mean, variance, products, fingerprint, offset - (mean - shift))

    def _find_bad_cell(self) -> None:
        top = 0
        for block in self.blocks_of_rows():
            refuse_missing(block.X, self.labels.X, self.labels, top)
            refuse_missing(block.y, self.labels.y, None, top)
            refuse_missing(block.weight, "sample_weight", None, top)
            if (negative := block.weight < 0).any():
                row = top + int(negative.argmax())
                raise CellError("sample_weight is negative", row, ": weights must be 0 or more")
            top += len(block.y)

    def _refuse(self, weight: float, squares: np.ndarray) -> NoReturn:
        self._find_bad_cell()
        if not SMALLEST < weight < LARGEST:
            raise ValueError(f"sample_weight adds up to {weight:.3g}: rescale it")
        self._refuse_magnitude(int(np.argmin(squares < LARGEST**2 * weight)))

    def _refuse_magnitude(self, j: int) -> NoReturn:
        place = self.labels.y if j == self.d else f"{self.labels.X}, {self.labels.column(j)},"
        raise ValueError(f"{place} is outside the supported sizes, 1e-100 to 1e100: rescale it")
