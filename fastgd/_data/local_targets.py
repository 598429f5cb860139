"""Several targets in this process."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._data.compression import (
    LEAST_UNEXPLAINED,
    compress_blocks,
    trusted_cholesky,
)
from fastgd._data.convert import ColumnList, Labels, Names
from fastgd._data.data import Block, Data, Merge, T
from fastgd._data.dense import Dense
from fastgd._data.dense_layouts import Table
from fastgd._data.fingerprints import as_fingerprints
from fastgd._data.in_memory import check_length, local_data
from fastgd._data.local import Local
from fastgd._data.names import check_same_index
from fastgd._data.statistics import Compression, Statistics
from fastgd._data.tables import Numbers, as_table
from fastgd._data.target_blocks import blocks_with, products_by_blocks
from fastgd._data.targets import (
    Targets,
    TargetStatistics,
    block_sums,
    joint_statistics,
)
from fastgd._kernels.losses import HALF_SQUARED
from fastgd._kernels.statistics import ShiftedSums
from fastgd._linalg.factor import Factor
from fastgd._linalg.solves import back_solve_all, half_solve_all, squared_norms


def local_targets(
    X: Any,
    y: Any,
    sample_weight: Any,
    labels: Labels,
    n_threads: int | None,
    names: Names | None,
    numbers: Numbers | None = None,
) -> "LocalTargets":
    features = local_data(X, None, sample_weight, labels, n_threads, numbers)
    table = as_table(y, labels.y).cells
    check_length(features.n, table.shape[0], labels.y, labels)
    check_same_index((labels.X, X), (labels.y, y), ("sample_weight", sample_weight))
    return LocalTargets(features, table, names)


class LocalTargets(Targets):
    features: Local

    def __init__(self, features: Local, table: Table, names: Names | None) -> None:
        super().__init__(features, table.shape[1], names)
        self.table = table
        self._selection: tuple[np.ndarray, LocalTargets] | None = None

    def compute_statistics(self, with_covariance: bool) -> TargetStatistics:
        features = self.features
        labels = Labels(features.labels.y, features.labels.y, self.names)
        as_X = Dense(self.table, features.y, features.sample_weight, labels, features.n_threads)
        if with_covariance and isinstance(features, Dense):
            with contextlib.suppress(ValueError):  # the passes below name a bad cell's place
                return self._by_one_pass(features, as_X)

        of_features = features.adopt(features.compute_statistics(with_covariance))
        sums_about = functools.partial(as_X.shifted_sums, with_gram=False)
        found, sums = as_X.statistics_from(sums_about, as_X.typical_row())
        covariance = None
        if with_covariance and found.weight:
            covariance = self._covariance(of_features, found)
        return self._of_targets(found, sums, slice(self.count), of_features, covariance)

    def _covariance(self, of_features: Statistics, found: Statistics) -> np.ndarray:
        """Of each target with each column of X. It is exactly zero where either variance is."""
        features, means = self.features, found.mean[:-1]
        if features.has_codes:
            weights = np.zeros((self.count, features.d + 1))
            weights[:, -1] = means
            numbers, centre = np.arange(self.count), features.column_means()
            covariance = -self._sums_by_passes(numbers, weights, centre)[:, :-2]
        else:
            covariance = products_by_blocks(features, self.table, of_features.mean[:-1], means)
        covariance /= of_features.weight
        covariance -= np.outer(found.mean_error, of_features.mean_error)[:-1, :-1]
        covariance[found.variance[:-1] == 0] = 0
        covariance[:, of_features.variance[:-1] == 0] = 0
        return covariance

    def _by_one_pass(self, features: Dense, as_X: Dense) -> TargetStatistics:
        """The statistics kernel takes the targets as further columns, after the zeros for y."""
        sums_about = functools.partial(features.shifted_sums, with_gram=True, targets=as_X)
        shift = np.append(features.typical_row(), as_X.typical_row()[:-1])
        unnamed = copy.copy(features)
        unnamed.labels = Labels()  # X's names do not reach the targets
        found, sums = unnamed.statistics_from(sums_about, shift)
        own, targets = slice(features.d + 1), slice(features.d + 1, None)
        of_features = features.adopt(found.of_columns(own))
        covariance = None if found.covariance is None else found.covariance[targets, :-1]
        return self._of_targets(found, sums, targets, of_features, covariance)

    def _of_targets(
        self,
        found: Statistics,
        sums: ShiftedSums,
        columns: slice,
        of_features: Statistics,
        covariance: np.ndarray | None,
    ) -> TargetStatistics:
        """From a pass in which they were these `columns`."""
        assert sums.digests is not None
        # Zeros add nothing to a fingerprint, so each target adds its own terms to that of X.
        fingerprints = as_fingerprints(sums.digests[columns] * self.features.target_key())
        fingerprints += np.uint64(of_features.fingerprint)
        _, mean, variance, _, _, mean_error = found.of_columns(columns)
        assert isinstance(mean_error, np.ndarray)
        return TargetStatistics(mean, mean_error, variance, fingerprints, covariance)

    def compute_compression(self) -> Compression:
        """As `compress` does it for one target."""
        features = self.features
        joint = joint_statistics(features.statistics(features.is_tall), self.statistics())
        factor = trusted_cholesky(features) if features.is_tall else None
        if factor is None:
            return compress_blocks(self._map_reduce_dense, joint, features.d)
        rows = np.zeros((factor.rank + 1, features.d + self.count))
        rows[:-1, : features.d] = factor.rows()
        explained, unexplained = self._explained_by(factor)
        rows[:-1, features.d :] = explained.T
        rows[-1, features.d :] = np.sqrt(unexplained.clip(0))
        return Compression(joint.weight, joint.mean, rows, joint.mean_error)

    def _explained_by(self, factor: Factor) -> tuple[np.ndarray, np.ndarray]:
        """Each target's coordinates along the factor's rows, and the variance that is left."""
        statistics, features = self.statistics(with_covariance=True), self.features
        assert statistics.covariance is not None
        explained = half_solve_all(factor, statistics.covariance, features.n_threads)
        unexplained = statistics.variance - squared_norms(explained)
        (numbers,) = (unexplained < LEAST_UNEXPLAINED * statistics.variance).nonzero()
        if len(numbers):  # the difference has cancelled, so measure the residuals themselves
            coef = back_solve_all(factor, explained[numbers], features.n_threads)
            weights = np.column_stack([coef, statistics.mean[numbers]])
            means = self.sums(numbers, weights, features.column_means(), with_gradient=True)
            means /= features.statistics().weight
            excess = half_solve_all(factor, means[:, :-2], features.n_threads)
            explained[numbers] = coef @ factor.rows().T - excess
            unexplained[numbers] = means[:, -1] - means[:, -2] ** 2 - squared_norms(excess)
        return explained, unexplained

    def _map_reduce_dense(self, function: Callable[[Block], T], merge: Merge) -> T:
        blocks = blocks_with(self.features, self.table, self.features.dense_block_rows)
        return functools.reduce(merge, map(function, blocks))

    def with_target(self, number: int | None) -> Local:
        features = self.features
        if number is None:
            return features.with_y(features.y)
        return features.with_y(np.ascontiguousarray(self.column(number), float))

    def column(self, number: int) -> np.ndarray:
        table = self.table
        return table.columns[number] if isinstance(table, ColumnList) else table[:, number]

    def select(self, number: int | None, columns: np.ndarray) -> Data:
        if self._selection is None or not np.array_equal(self._selection[0], columns):
            selected = LocalTargets(self.features.select(columns), self.table, self.names)
            self._selection = columns, selected
        return self._selection[1].data(number)

    def over_parts(self, function: Callable[["LocalTargets"], T], merge: Merge) -> T:
        return function(self)

    def own_sums(
        self, numbers: np.ndarray, weights: np.ndarray, centre: np.ndarray, with_gradient: bool
    ) -> np.ndarray:
        """`sums` over these rows."""
        if self.features.has_codes:
            return self._sums_by_passes(numbers, weights, centre)
        total = np.zeros((len(numbers), len(centre) + 1))
        is_all = np.array_equal(numbers, np.arange(self.count))
        for block in blocks_with(self.features, self.table) if len(numbers) else ():
            own = block if is_all else block._replace(y=block.y[:, numbers])
            total += block_sums(own, weights, centre, with_gradient)
        return total

    def _sums_by_passes(
        self, numbers: np.ndarray, weights: np.ndarray, centre: np.ndarray
    ) -> np.ndarray:
        """On codes, a pass for each target is quicker than products of sparse blocks."""
        sums = np.empty((len(numbers), len(centre) + 1))
        for number, own, row in zip(numbers.tolist(), weights, sums, strict=True):
            gradient_pass = self.with_target(number).gradient_pass(HALF_SQUARED, centre)
            gradient_pass(own)
            row[:] = gradient_pass.sums
        return sums
