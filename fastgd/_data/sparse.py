"""SciPy sparse matrices."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from fastgd._cost_model import FILL_FROM, statistics_seconds
from fastgd._data.convert import NUMERIC_KINDS, Labels, as_array
from fastgd._data.data import shift_columns
from fastgd._data.dense import Dense, extended_sums_by_blocks, filled
from fastgd._data.fingerprints import FINGERPRINTS, column_keys
from fastgd._data.local import SEGMENT, Local, for_kernels, in_segments, power_of_two
from fastgd._data.matrix import Matrix
from fastgd._kernels import threads
from fastgd._kernels.layouts import CSR, Layout
from fastgd._kernels.sparse import (
    MALFORMED,
    UNSORTED,
    add_gram,
    check_indexes,
    sparse_statistics,
)
from fastgd._kernels.statistics import ShiftedSums

# A stored entry takes several times as long as a dense cell, so these are smaller than for those.
_SERIAL_ENTRIES = 2**15
_ENTRIES_PER_SEGMENT_CELL = 1 / 4
# Each block of rows has a gradient of its own to clear and add, which must be small beside it.
_ENTRIES_PER_COLUMN, _MOST_BLOCKS = 16, 32
_COUNTED_ROWS = 2048  # a sample that tells a dense column from a sparse one
_OFFSET = 1e3  # a squared mean, over the variance, that would cancel too many digits
_WEIGHT_ERROR = 1e-13  # of a sum of weights, for each root of its length, with a wide margin
_SUMS_PER_COLUMN = 4  # three moments, and the weight of the stored entries


def _as_layout(X: Any) -> CSR:
    values = for_kernels(np.ascontiguousarray(X.data))
    return CSR(values, _unsigned(X.indices), _unsigned(X.indptr))


def _unsigned(indexes: np.ndarray) -> np.ndarray:
    """This spares the kernels a test for a negative index at every entry."""
    return for_kernels(np.ascontiguousarray(indexes).view(f"u{indexes.itemsize}"))


def _is_sorted(X: Any, argument: str) -> bool:
    """Check a compressed matrix. SciPy's own routines crash on a malformed one too."""
    lines, width = X.shape if X.format == "csr" else X.shape[::-1]
    indexes, starts = X.indices, X.indptr
    well_shaped = (
        all(part.ndim == 1 and part.dtype in (np.int32, np.int64) for part in (indexes, starts))
        and X.data.shape == indexes.shape
        and len(starts) == lines + 1
        and starts[0] == 0
    )
    finding = check_indexes(_as_layout(X), width) if well_shaped else MALFORMED
    if finding == MALFORMED:
        raise ValueError(
            f"{argument} is a malformed sparse matrix: its indices and indptr do not describe "
            f"{len(X.data)} entries in shape {X.shape}"
        )
    return finding != UNSORTED


def as_csr(X: Any, argument: str) -> Any:
    """A checked CSR matrix without duplicates. It shares the input's arrays if it can."""
    if X.dtype.kind not in NUMERIC_KINDS:
        as_array(np.empty(0, X.dtype), argument)  # raises the usual error
    if X.ndim == 1:
        X = X.reshape(-1, 1)
    if X.format == "coo":
        X = type(X)((X.data, (X.row, X.col)), shape=X.shape)  # the constructor checks the bounds
    elif X.format == "bsr":
        X = X.copy()
        X.check_format(full_check=True)
    elif X.format in ("csr", "csc"):
        is_sorted = _is_sorted(X, argument)
        if is_sorted and X.format == "csr":
            return X
    X = X.astype(float, copy=False).tocsr(copy=True)  # duplicates of small integers could overflow
    X.has_canonical_format = X.has_sorted_indices = False
    X.sum_duplicates()
    return X


class Sparse(Matrix):
    """A CSR matrix from `as_csr`."""

    is_sparse = True

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        labels: Labels,
        n_threads: int | None,
    ) -> None:
        self._layout = _as_layout(X)
        self._shifted: tuple[np.ndarray, CSR] | None = None
        self.cells = int(X.indptr[-1])
        super().__init__(X, y, sample_weight, labels, n_threads)

    @property
    def is_small(self) -> bool:
        return self.cells + self.n <= _SERIAL_ENTRIES

    @functools.cached_property
    def segments(self) -> list[np.ndarray]:
        """Blocks hold about equally many entries."""
        if self.is_small:
            return [np.array([0, self.n], np.int64)]
        count = math.ceil((self.cells + 1) / (SEGMENT * _ENTRIES_PER_SEGMENT_CELL))
        least_entries = max(_ENTRIES_PER_COLUMN * self.d, _SERIAL_ENTRIES)
        affordable = min(self.cells // (count * least_entries), _MOST_BLOCKS)
        blocks = power_of_two(max(affordable, 2))
        entries = np.arange(count * blocks + 1, dtype=np.int64) * self.cells // (count * blocks)
        starts = self.X.indptr
        edges = np.searchsorted(starts, entries.astype(starts.dtype)).astype(np.int64)
        edges[-1] = self.n
        return in_segments(edges, blocks)

    def _general_layout(self, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        """The kernel moves the centre into the intercept, where a large offset would cancel digits.

        Such a column is stored in nearly every row anyway, so it is centred here, in a copy.
        """
        if centre is None or not len(self._offset_columns):
            return self._layout, centre
        columns = self._offset_columns
        shift = centre[columns]
        if self._shifted is None or not np.array_equal(self._shifted[0], shift):
            self._shifted = shift, _as_layout(shift_columns(self.X, columns, shift))
        rest = centre.copy()
        rest[columns] = 0
        return self._shifted[1], rest

    @functools.cached_property
    def _offset_columns(self) -> np.ndarray:
        statistics = self._statistics or self.compute_statistics(False)  # a chunk has none yet
        return np.flatnonzero(statistics.mean[:-1] ** 2 > _OFFSET * statistics.variance[:-1])

    def _batch_layout(
        self, centre: np.ndarray | None, size: int
    ) -> tuple[Layout, np.ndarray | None]:
        return self._general_layout(centre)

    def _take_columns(self, columns: np.ndarray) -> Any:
        return self.X[:, columns]

    def stored_counts(self) -> np.ndarray:
        sample = self.X
        if self.n > _COUNTED_ROWS:
            sample = sample[np.random.default_rng(0).integers(self.n, size=_COUNTED_ROWS)]
        counts = np.bincount(sample.indices[: sample.indptr[-1]], minlength=self.d)
        return counts * (self.n / sample.shape[0])

    def typical_row(self) -> np.ndarray:
        sample = self.X[self._typical_rows()]
        columns, counts = np.unique(sample.indices, return_counts=True)
        usual = columns[2 * counts > sample.shape[0]]
        row = np.zeros(self.d + 1)
        row[usual] = np.sort(sample[:, usual].toarray(), axis=0)[sample.shape[0] // 2]
        row[-1] = self._target.typical_row()[0]
        return row

    @functools.cached_property
    def _target(self) -> Dense:
        return Dense(self.y[:, None], self.y, self.sample_weight, self.labels, self.n_threads)

    def with_y(self, y: np.ndarray) -> Local:
        data = super().with_y(y)
        vars(data).pop("_target", None)
        return data

    def target_key(self) -> np.ndarray:
        return column_keys(2).sum(keepdims=True)  # y is hashed as both columns of `_target`

    def shifted_sums(self, shift: np.ndarray, with_gram: bool) -> ShiftedSums:
        of_target = self._target.shifted_sums(shift[[-1, -1]], False)
        weight = of_target.weight
        of_stored, stored_weight, digest = self._sums_of_stored(shift)
        moments = np.hstack([of_stored, of_target.moments[:, 1:]])

        # The zeros all deviate by -shift.
        shifted = np.flatnonzero(shift[:-1])
        deviation = -shift[shifted]
        absent_weight = np.maximum(weight - stored_weight[shifted], 0)
        if self.is_weighted:  # where there are none, that difference is rounding noise
            absent_weight *= absent_weight > _WEIGHT_ERROR * self.n**0.5 * weight
        moments[:, shifted] += absent_weight * [deviation, deviation**2, abs(deviation)]

        gram = None
        if with_gram and self.cells >= FILL_FROM * self.n * self.d:
            gram = self.map_reduce_dense(
                lambda block: filled(self, block).shifted_sums(shift, True).gram, np.add
            )
        elif with_gram:
            full = np.flatnonzero(2 * stored_weight > weight)
            gram = self._sparse_gram(shift, full, moments, weight)
        fingerprint = (of_target.fingerprint + digest) % FINGERPRINTS
        return ShiftedSums(weight, moments, gram, fingerprint)

    def _sums_of_stored(self, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """The three moments of each column's stored entries, their weight, and their digest."""
        blocks = len(self.segments[0]) - 1
        sums = np.zeros((blocks, self.d, _SUMS_PER_COLUMN))
        digests = np.zeros(blocks, np.uint64)
        seconds = statistics_seconds(self, with_gram=False) / len(self.segments)
        for edges in self.segments:
            arguments = self._layout, self.samples(), shift, edges, sums, digests
            threads.launch(sparse_statistics, self.threads, seconds, *arguments)
        for of_block in sums[1:]:
            sums[0] += of_block
        return sums[0].T[:-1], sums[0].T[-1], int(digests.sum())

    def _sparse_gram(
        self, shift: np.ndarray, full: np.ndarray, moments: np.ndarray, weight: float
    ) -> np.ndarray:
        """The Gram matrix of `[X y] - shift`, from the stored entries.

        The mostly `full` columns are shifted first. The others' means are small beside their
        spread, so shifting their products afterwards cancels no digits.
        """
        layout = self._layout
        if len(full):
            layout = _as_layout(shift_columns(self.X, full, shift[full]))
        gram = np.zeros((len(shift), len(shift)))
        for edges in self.segments:
            for start, stop in itertools.pairwise(edges):
                add_gram(layout, self.samples(), shift[-1], start, stop, gram)
        gram += gram.T

        deviations, squares, _ = moments
        later = np.append(shift[:-1], 0.0)
        later[full] = 0
        if later.any():
            correction = np.outer(later, deviations + weight / 2 * later)
            gram -= correction
            gram -= correction.T
        np.fill_diagonal(gram, squares)
        return gram

    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return extended_sums_by_blocks(self, weights, centre)
