"""SciPy sparse matrices."""

import functools
import itertools
from typing import Any

import numpy as np

from fastgd._data.convert import Labels, as_array
from fastgd._data.data import Block, GradientPass, merge_extended, shift_columns
from fastgd._data.dense import Dense
from fastgd._data.local import (
    SEGMENT,
    Local,
    LocalPass,
    for_kernels,
    in_segments,
    power_of_two,
)
from fastgd._kernels.layouts import CSR, Layout
from fastgd._kernels.sparse import (
    MALFORMED,
    UNSORTED,
    add_products,
    check_indexes,
    sparse_statistics,
)
from fastgd._kernels.statistics import ShiftedSums

_SMALL = 2**15  # stored entries
FILL_FROM = 0.15  # the density from which products are quicker with the zeros filled in
_COUNTED_ROWS = 2048  # a sample that tells a dense column from a sparse one
_OFFSET = 1e3  # a squared mean, over the variance, that would cancel too many digits


def _layout(X: Any) -> CSR:
    # Unsigned indexes spare the kernels a test for negative ones at every entry.
    parts = (
        X.data,
        *(
            np.ascontiguousarray(indexes).view(f"u{indexes.itemsize}")
            for indexes in (X.indices, X.indptr)
        ),
    )
    return CSR(*(for_kernels(np.ascontiguousarray(part)) for part in parts))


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
    verdict = check_indexes(_layout(X), width) if well_shaped else MALFORMED
    if verdict == MALFORMED:
        raise ValueError(
            f"{argument} is a malformed sparse matrix: its indices and indptr do not describe "
            f"{len(X.data)} entries in shape {X.shape}"
        )
    return verdict != UNSORTED


def as_csr(X: Any, argument: str) -> Any:
    """A checked CSR matrix without duplicates. It shares the input's arrays if it can."""
    if X.dtype.kind not in "fiub":
        as_array(np.empty(0, X.dtype), argument)
    if X.ndim == 1:
        X = X.reshape(-1, 1)
    if X.format == "coo":
        X = type(X)((X.data, (X.row, X.col)), shape=X.shape)  # the constructor checks the bounds
    elif X.format == "bsr":
        X = X.copy()
        X.check_format(full_check=True)
    elif X.format in ("csr", "csc") and _is_sorted(X, argument) and X.format == "csr":
        return X
    X = X.astype(float, copy=False).tocsr(copy=True)  # duplicates of small integers could overflow
    X.has_canonical_format = X.has_sorted_indices = False
    X.sum_duplicates()
    return X


class Sparse(Local):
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
        self.table = _layout(X)
        self.cells = int(X.indptr[-1])
        super().__init__(X, y, sample_weight, labels, n_threads)

    @property
    def is_small(self) -> bool:
        return self.cells + self.n <= _SMALL

    @functools.cached_property
    def segments(self) -> list[np.ndarray]:
        if self.is_small:
            return [np.array([0, self.n], np.int64)]
        count = -(-(self.cells + 1) // (SEGMENT // 4))
        # Each block has a gradient of its own to clear and add.
        most = min(self.cells // (count * max(16 * self.d, _SMALL)), 32)
        blocks = power_of_two(max(most, 2))
        entries = np.arange(count * blocks + 1, dtype=np.int64) * self.cells // (count * blocks)
        edges = np.searchsorted(self.X.indptr, entries.astype(self.X.indptr.dtype))
        edges = edges.astype(np.int64)
        edges[-1] = self.n
        return in_segments(edges, blocks)

    def gradient_pass(
        self, centre: np.ndarray | None, huber_delta: float | None, repeated: bool = True
    ) -> GradientPass:
        table = self.table
        if centre is not None and len(offsets := self._offset_columns):
            # Moving a large offset into the intercept would cancel its digits. Such a column
            # is stored in nearly every row anyway, so it is centred here, in a copy.
            table = _layout(shift_columns(self.X, offsets, centre[offsets]))
            centre, whole = self.zeros(), centre
            centre[:] = whole
            centre[offsets] = 0
        return LocalPass(self, table, self.problem(centre, huber_delta))

    @functools.cached_property
    def _offset_columns(self) -> np.ndarray:
        statistics = (
            self.compute_statistics(False) if self._statistics is None else self._statistics
        )
        return np.flatnonzero(statistics.mean[:-1] ** 2 > _OFFSET * statistics.variance[:-1])

    def batch_table(self, size: int, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        sweeper = self.gradient_pass(centre, None)
        return sweeper.X, sweeper.problem.centre

    def _take_columns(self, columns: np.ndarray) -> Any:
        return self.X[:, columns]

    def stored_counts(self) -> np.ndarray:
        sample = self.X
        if self.n > _COUNTED_ROWS:
            sample = sample[np.random.default_rng(0).integers(self.n, size=_COUNTED_ROWS)]
        counts = np.bincount(sample.indices[: sample.indptr[-1]], minlength=self.d)
        return counts * (self.n / sample.shape[0])

    def _typical_row(self) -> np.ndarray:
        sample = self.X[:: -(-self.n // 7)]
        columns, counts = np.unique(sample.indices, return_counts=True)
        usual = columns[2 * counts > sample.shape[0]]
        row = np.zeros(self.d + 1)
        row[usual] = np.sort(sample[:, usual].toarray(), axis=0)[sample.shape[0] // 2]
        row[-1] = self._target._typical_row()[0]
        return row

    @functools.cached_property
    def _target(self) -> Dense:
        return Dense(self.y[:, None], self.y, self.sample_weight, self.labels, self.n_threads)

    def _filled(self, block: Block) -> Dense:
        weight = block.weight if self.is_weighted else None
        return Dense(block.dense(), block.y, weight, self.labels, self.n_threads)

    def shifted_sums(self, shift: np.ndarray, with_products: bool) -> ShiftedSums:
        weight, of_target, _, fingerprint = self._target.shifted_sums(shift[[-1, -1]], False)
        count = len(self.segments[0]) - 1
        blocks, digests = np.zeros((count, self.d, 4)), np.zeros(count, np.uint64)
        for edges in self.segments:
            arguments = self.table, self.problem(), shift, edges, blocks, digests
            self.launch(sparse_statistics, 3 / len(self.segments), *arguments)
        for block in blocks[1:]:
            blocks[0] += block
        stored = blocks[0].T
        moments = np.hstack([stored[:3], of_target[:, 1:]])
        if len(shifted := np.flatnonzero(shift[:-1])):
            # The zeros all deviate by -shift. Their weight is a difference, which must not be
            # rounding noise where there are none.
            absent = np.maximum(weight - stored[3, shifted], 0)
            if self.is_weighted:
                absent *= absent > 1e-13 * self.n**0.5 * weight
            moments[:, shifted] += absent * [
                -shift[shifted],
                shift[shifted] ** 2,
                abs(shift[shifted]),
            ]
        products = None
        if with_products and self.cells >= FILL_FROM * self.n * self.d:
            products = self.map_reduce_dense(
                lambda block: self._filled(block).shifted_sums(shift, True).products, np.add
            )
        elif with_products:
            full = np.flatnonzero(2 * stored[3] > weight)
            products = self._sparse_products(shift, full, moments, weight)
        return ShiftedSums(weight, moments, products, (fingerprint + int(digests.sum())) % 2**64)

    def _sparse_products(
        self, shift: np.ndarray, full: np.ndarray, moments: np.ndarray, weight: float
    ) -> np.ndarray:
        """The sums of products of the columns of `[X y] - shift`, from the stored entries.

        The mostly `full` columns are shifted first. The others' means are small beside their
        spread, so shifting their products afterwards cancels no digits.
        """
        table = _layout(shift_columns(self.X, full, shift[full])) if len(full) else self.table
        products = np.zeros((self.d + 1, self.d + 1))
        for edges in self.segments:
            for start, stop in itertools.pairwise(edges):
                add_products(table, self.problem(), shift[-1], start, stop, products)
        products += products.T
        later = np.append(shift[:-1], 0.0)
        later[full] = 0
        if later.any():
            correction = np.outer(later, moments[0] + weight / 2 * later)
            products -= correction
            products -= correction.T
        np.fill_diagonal(products, moments[1])
        return products

    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return self.map_reduce_dense(
            lambda block: self._filled(block).extended_sums(weights, centre),
            merge_extended,
        )
