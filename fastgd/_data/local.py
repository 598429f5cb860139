"""What all data in this process has in common."""

import abc
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastgd._data.convert import Labels
from fastgd._data.data import BLOCK_CELLS, Block, Data, GradientPass, Merge, Reweigh, T
from fastgd._data.fingerprints import column_keys
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gradient import LOOKAHEAD, RowBlocks, gradient_by_blocks, sums_length
from fastgd._kernels.layouts import Layout, Samples, Source
from fastgd._kernels.losses import Loss

SEGMENT = 2**27  # cells in one kernel call (15 ms), so that Ctrl-C is heard during a long pass

# Each type of y is compiled separately; copying up to so many rows is cheaper than that.
_COPIED_ROWS = 2**16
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
    def _on_columns(self, columns: np.ndarray | None, weight: np.ndarray | None) -> "Local":
        """These columns or all, with these weights for the rows."""

    def target_key(self) -> np.ndarray:
        """What the fingerprint multiplies the digest of y by."""
        return column_keys(self.d + 1)[-1:]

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
        """A copy that shares X and all that was found of it. It forgets the statistics."""
        data = copy.copy(self)
        data.y, data._statistics = self._vector(y), None
        return data

    def select(self, columns: np.ndarray | None, reweigh: Reweigh | None = None) -> "Local":
        weight = self.sample_weight
        if reweigh is not None:
            weight = np.concatenate([reweigh(block) for block in self.blocks_of_rows()])
        chosen = self._on_columns(columns, weight)
        chosen.precision = self.precision_of(columns)
        return chosen

    def blocks_of_rows(self, rows: int | None = None) -> Iterator[Block]:
        rows = rows or self.rows_holding(BLOCK_CELLS)
        for top in range(0, self.n, rows):
            part = slice(top, top + rows)
            y = self.y[part].astype(float)
            given = self.sample_weight
            weight = np.ones(len(y)) if given is None else given[part].astype(float)
            yield Block(self._rows_of_X(top, top + len(y)), y, weight)

    def _rows_of_X(self, start: int, stop: int) -> Any:
        return self.X[start:stop]

    def map_reduce(
        self, function: Callable[[Block], T], merge: Merge, rows: int | None = None
    ) -> T:
        return functools.reduce(merge, map(function, self.blocks_of_rows(rows)))
