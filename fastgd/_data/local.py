"""What dense and sparse data in this process have in common."""

import abc
import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastgd._data.checks import LARGEST, SMALLEST, refuse_bad_cells, refuse_magnitude
from fastgd._data.convert import Labels
from fastgd._data.data import BLOCK_CELLS, Block, Data, GradientPass, Merge, Reweigh, T
from fastgd._data.statistics import Statistics, without_rounding_noise
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gradient import LOOKAHEAD, RowBlocks, gradient_by_blocks, sums_length
from fastgd._kernels.gram import centre_gram
from fastgd._kernels.layouts import Layout, Samples, Source
from fastgd._kernels.losses import Loss
from fastgd._kernels.statistics import ShiftedSums
from fastgd._linalg.vectors import EPS

SEGMENT = 2**27  # cells in one kernel call (15 ms), so that Ctrl-C is heard during a long pass
_TYPICAL_ROWS = 7  # the median of so many is near the mean, even beside a few outliers
_WEIGHED_ROWS = 1024  # from which those are drawn by weight

# Each type of y is compiled separately; copying up to so many rows is cheaper than that.
_COPIED_ROWS = 2**16
_MOST_CANCELLATION = 256  # a shift may cost a variance 8 of its bits
_MOST_SHIFTS = 3  # each gains nearly 16 digits, so this only ends the search on a constant column
_UNLOADABLE_TYPES = "eg"  # half and long double, which Numba lacks


def for_kernels(array: np.ndarray) -> np.ndarray:
    """A read-only view in a type that kernels can load, or else a float64 copy."""
    dtype = array.dtype
    if dtype.kind == "b":
        array = array.view(np.uint8)
    elif not (dtype.isnative and array.flags.aligned and dtype.char not in _UNLOADABLE_TYPES):
        array = array.astype(float)
    view = array.view(np.ndarray)
    view.setflags(write=False)  # one compiled kernel then serves writable arrays too
    return view


def power_of_two(most: float) -> int:
    """Such a number of blocks divides evenly among the usual numbers of cores."""
    return 2 ** (max(int(most), 1).bit_length() - 1)


def in_segments(edges: np.ndarray, blocks: int) -> list[np.ndarray]:
    """The edges of all blocks, as those of so many blocks at a time."""
    return [edges[first : first + blocks + 1] for first in range(0, len(edges) - 1, blocks)]


@functools.cache
def _turns(blocks: int, threads: int) -> np.ndarray:
    """Two orders to take in turn: forwards, and each thread's share backwards.

    A pass then begins with the blocks that the last one left in the cache.
    """
    forwards = np.arange(blocks, dtype=np.int64)
    backwards = np.concatenate([share[::-1] for share in np.array_split(forwards, threads)])
    return np.array([forwards, backwards])


class ThreadedPass(GradientPass):
    """One in which threads share out so many blocks."""

    def __init__(self, data: "Local", blocks: int) -> None:
        super().__init__(data.d)
        self.threads, self.seconds = data.threads, data.pass_seconds
        self.turns = _turns(blocks, self.threads)


class LocalPass(ThreadedPass):
    """A kernel call for each segment, in which threads share out the blocks of rows."""

    def __init__(self, data: "Local", source: Source) -> None:
        count = len(data.segments[0]) - 1
        super().__init__(data, count)
        self.source = source
        sums = aligned_zeros(count, sums_length(data.d))
        self.segments = [RowBlocks(source, edges, sums) for edges in data.segments]
        self.padded_sums = sums[0]
        self.is_serial = count == len(self.segments) == 1
        self._passes = 0

    def run(self) -> None:
        self._passes += 1
        first, *others = self.segments
        self._run_segment(first)
        for blocks in others:
            so_far = self.padded_sums.copy()
            self._run_segment(blocks)
            self.padded_sums += so_far

    def _run_segment(self, blocks: RowBlocks) -> None:
        arguments = blocks, self.padded_weights, self.turns[self._passes % 2]
        if self.is_serial:
            gradient_by_blocks.serial(*arguments)
            return
        seconds = self.seconds / len(self.segments)
        threads.launch(gradient_by_blocks, self.threads, seconds, *arguments)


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
        if self.n <= _COPIED_ROWS:
            values = np.ascontiguousarray(values, float)
        return for_kernels(values)

    @functools.cached_property
    def threads(self) -> int:
        return 1 if self.is_small else threads.usable_threads(self.n_threads)

    @property
    @abc.abstractmethod
    def segments(self) -> list[np.ndarray]:
        """For each kernel call of a pass, the edges of its blocks of rows."""

    @abc.abstractmethod
    def _general_layout(self, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        """The layout that serves any width, and the centre to use with it."""

    def _pass_layout(
        self, centre: np.ndarray | None, is_repeated: bool
    ) -> tuple[Layout, np.ndarray | None]:
        """The layout that is quickest to read in order, and the centre to use with it."""
        return self._general_layout(centre)

    @abc.abstractmethod
    def _batch_layout(
        self, centre: np.ndarray | None, size: int
    ) -> tuple[Layout, np.ndarray | None]:
        """A layout from which any row can be read quickly, and the centre to use with it."""

    @abc.abstractmethod
    def shifted_sums(self, shift: np.ndarray, with_gram: bool) -> ShiftedSums:
        """One pass over `[X y] - shift`."""

    @abc.abstractmethod
    def typical_row(self) -> np.ndarray:
        """Medians of a few rows of `[X y]`: near the means, and exact for a constant column."""

    @abc.abstractmethod
    def _take_columns(self, columns: np.ndarray) -> Any:
        """These columns of X, in the form that the constructor takes."""

    def _typical_rows(self) -> slice | np.ndarray:
        """Evenly spaced by weight, since rows without any may be unlike the others."""
        if self.sample_weight is not None:
            stride = math.ceil(self.n / _WEIGHED_ROWS)
            so_far = self.sample_weight[::stride].astype(float).clip(0, LARGEST).cumsum()
            if so_far[-1] > 0:  # not NaN either: the weights are not checked yet
                shares = (np.arange(_TYPICAL_ROWS) + 0.5) / _TYPICAL_ROWS
                return stride * so_far.searchsorted(shares * so_far[-1])
        return slice(0, self.n, math.ceil(self.n / _TYPICAL_ROWS))

    def samples(self, centre: np.ndarray | None = None) -> Samples:
        padded = None
        if centre is not None:
            padded = aligned_zeros(1, sums_length(self.d))[0]
            padded[: len(centre)] = centre
        return Samples(self.y, self.sample_weight, padded, None, self.n, self.d)

    def gradient_pass(
        self,
        loss: Loss,
        centre: np.ndarray | None = None,
        is_repeated: bool = False,
        with_target: bool = True,
    ) -> GradientPass:
        layout, centre = self._pass_layout(centre, is_repeated)
        samples = self.samples(centre)
        if not with_target:  # zeros that are never written take no memory
            samples = samples._replace(y=for_kernels(np.zeros(self.n, self.y.dtype)))
        return self._pass_over(Source(layout, samples, loss))

    def _pass_over(self, source: Source) -> GradientPass:
        return LocalPass(self, source)

    def batch_source(self, loss: Loss, centre: np.ndarray | None, size: int, length: int) -> Source:
        layout, centre = self._batch_layout(centre, size)
        index_type = np.uint32 if self.n < 2**32 else np.uint64
        room = max(self.n, length) + 2 * LOOKAHEAD  # prefetching reads past the end
        order = np.zeros(room, index_type)
        return Source(layout, self.samples(centre)._replace(order=order), loss)

    def cohort_source(self, loss: Loss, centre: np.ndarray | None) -> Source:
        layout, centre = self._general_layout(centre)
        return Source(layout, self.samples(centre), loss)

    def with_y(self, y: np.ndarray) -> "Local":
        """A copy that shares X and all that was found of it. That includes the old statistics."""
        data = copy.copy(self)
        data.y = self._vector(y)
        return data

    def select(self, columns: np.ndarray | None, reweigh: Reweigh | None = None) -> "Local":
        X = self.X if columns is None else self._take_columns(columns)
        weight = self.sample_weight
        if reweigh is not None:
            weight = np.concatenate([reweigh(block) for block in self.blocks_of_rows()])
        chosen = type(self)(X, self.y, weight, Labels(), self.n_threads)
        chosen.precision = self.precision_of(columns)
        return chosen

    def blocks_of_rows(self, rows: int | None = None) -> Iterator[Block]:
        rows = rows or self.rows_holding(BLOCK_CELLS)
        for top in range(0, self.n, rows):
            part = slice(top, top + rows)
            y = self.y[part].astype(float)
            given = self.sample_weight
            weight = np.ones(len(y)) if given is None else given[part].astype(float)
            yield Block(self.X[part], y, weight)

    def map_reduce(
        self, function: Callable[[Block], T], merge: Merge, rows: int | None = None
    ) -> T:
        return functools.reduce(merge, map(function, self.blocks_of_rows(rows)))

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        sums_about = functools.partial(self.shifted_sums, with_gram=with_covariance)
        statistics, _ = self.statistics_from(sums_about, self.typical_row())
        return statistics

    def statistics_from(
        self, sums_about: Callable[[np.ndarray], ShiftedSums], shift: np.ndarray
    ) -> tuple[Statistics, ShiftedSums]:
        """The shifted-data algorithm (Chan, Golub and LeVeque, 1983), and its last sums."""
        for attempt in range(1, _MOST_SHIFTS + 1):
            sums = sums_about(shift)
            self._check_sums(sums)
            if sums.weight == 0:
                return Statistics(0.0, shift, 0 * shift, None, sums.fingerprint), sums
            offset, square, size = sums.moments / sums.weight
            variance = square - offset * offset
            cancelled = np.count_nonzero(variance < square / _MOST_CANCELLATION)
            if not cancelled or attempt == _MOST_SHIFTS:
                break
            shift = shift + offset  # it was far from the mean, so start again from the mean itself

        mean = shift + offset
        mean_error = offset - (mean - shift)
        least_spread = max(variance.min(), 0) ** 0.5
        if least_spread <= max(SMALLEST, EPS * np.abs(mean).max()):  # rare, so checked at once
            self._check_magnitudes(mean, size)
            variance = without_rounding_noise(variance, mean)
        covariance = sums.gram
        if covariance is not None:
            centre_gram(covariance, sums.weight, offset)
            if np.count_nonzero(variance) < len(variance):
                is_constant = variance == 0
                covariance[is_constant] = covariance[:, is_constant[: self.d + 1]] = 0
        found = Statistics(sums.weight, mean, variance, covariance, sums.fingerprint, mean_error)
        return found, sums

    def _check_sums(self, sums: ShiftedSums) -> None:
        """Any bad cell spoils the sums, so the cells are searched only then."""
        weight, squares = sums.weight, sums.moments[1]
        has_usable_weight = SMALLEST < weight < LARGEST
        if has_usable_weight and squares.max() < LARGEST**2 * weight:
            return
        refuse_bad_cells(self.blocks_of_rows(), self.labels)
        if has_usable_weight:
            refuse_magnitude(~(squares < LARGEST**2 * weight), self.labels)
        if weight != 0:  # one chunk of many may have none
            raise ValueError(f"sample_weight adds up to {weight:.3g}: rescale it")

    def _check_magnitudes(self, mean: np.ndarray, mean_deviation: np.ndarray) -> None:
        magnitude = np.where(mean_deviation > 0, mean_deviation, np.abs(mean))
        is_tiny = (magnitude > 0) & (magnitude < SMALLEST)
        is_beyond = is_tiny | (np.abs(mean) > LARGEST)
        if is_beyond.any():
            refuse_magnitude(is_beyond, self.labels)
