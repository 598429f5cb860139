"""Several targets in this process."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastgd._data.compression import (
    LEAST_UNEXPLAINED,
    compress_blocks,
    trusted_cholesky,
)
from fastgd._data.convert import ColumnList, Labels, Names
from fastgd._data.data import BLOCK_CELLS, Block, Data, Merge, T
from fastgd._data.dense import Dense
from fastgd._data.fingerprints import as_fingerprints, column_keys, row_keys, xor_halves
from fastgd._data.in_memory import check_length, local_data
from fastgd._data.local import Local
from fastgd._data.names import check_same_index
from fastgd._data.solves import back_solve_all, half_solve_all, squared_norms
from fastgd._data.sparse import Sparse
from fastgd._data.statistics import Compression
from fastgd._data.tables import as_table
from fastgd._data.targets import (
    Targets,
    TargetStatistics,
    block_sums,
    centred_products,
    joint_statistics,
)
from fastgd._linalg.factor import Factor

Table = np.ndarray | ColumnList

# Blocks for matrix products are large, since each call of BLAS has to start its threads.
_PRODUCT_CELLS, _LEAST_PRODUCT_ROWS = 2**20, 512


def local_targets(
    X: Any, y: Any, sample_weight: Any, labels: Labels, n_threads: int | None, names: Names | None
) -> "LocalTargets":
    features = local_data(X, None, sample_weight, labels, n_threads)
    table = as_table(y, labels.y).cells
    check_length(features.n, table.shape[0], labels.y, labels)
    check_same_index((labels.X, X), (labels.y, y), ("sample_weight", sample_weight))
    return LocalTargets(features, table, names)


def blocks_with(features: Local, table: Table, rows: int | None = None) -> Iterator[Block]:
    """Those of `features`, with the rows of `table` for y. By default they suit products."""
    if rows is None:
        row_cells = features.cells // features.n + table.shape[1]
        rows = max(_PRODUCT_CELLS // row_cells, _LEAST_PRODUCT_ROWS)
        if features.is_sparse:  # each block's products are as long as d, however few its entries
            rows = max(rows, features.d)
    for number, block in enumerate(features.blocks_of_rows(rows)):
        own = table[number * rows : (number + 1) * rows]
        yield block._replace(y=own.astype(float, copy=False))


def target_products(
    features: Local, table: Table, means: np.ndarray, with_products: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The pass over X and all targets together: their digests, and their products with X.

    With i for the rows, w for their weights, c for the column means of X and t for a target:

        digests[t] = sum(key(i) * bits(table[i, t])), modulo 2**64, as in `_kernels.statistics`
        products[t, j] = sum(w[i] * (table[i, t] - means[t]) * (X[i, j] - c[j]))

    The cells have been checked. Without `with_products`, X is not read.
    """
    count, centre = table.shape[1], features.column_means()[:-1]
    digests = np.zeros(count, np.uint64)
    products = np.zeros((count, features.d)) if with_products else None
    top = 0
    for block in blocks_with(features, table):
        digests += np.einsum("i,it->t", row_keys(top, len(block.y)), xor_halves(block.y))
        top += len(block.y)
        if products is not None:
            deviations = block.y - means
            if features.is_weighted:
                deviations *= block.weight[:, None]
            products += centred_products(*block.centred(centre), deviations)
    return digests, products


class LocalTargets(Targets):
    features: Local

    def __init__(self, features: Local, table: Table, names: Names | None) -> None:
        super().__init__(features, table.shape[1], names)
        self.table = table
        self._selection: tuple[np.ndarray, LocalTargets] | None = None

    def compute_statistics(self, with_covariance: bool) -> TargetStatistics:
        features, argument = self.features, self.features.labels.y
        of_features = features.statistics(with_covariance)
        labels = Labels(argument, argument, self.names)
        as_columns = Dense(
            self.table, features.y, features.sample_weight, labels, features.n_threads
        )
        moments = as_columns.compute_statistics(with_covariance=False)
        mean, variance = moments.mean[:-1], moments.variance[:-1]
        mean_error = np.broadcast_to(moments.mean_error, self.count + 1)[:-1]

        digests, covariance = target_products(features, self.table, mean, with_covariance)
        if covariance is not None:
            covariance /= of_features.weight
            covariance -= np.outer(mean_error, np.asarray(of_features.mean_error)[:-1])
            covariance[variance == 0] = 0
            covariance[:, of_features.variance[:-1] == 0] = 0
        # Zeros add nothing to a fingerprint, so each target adds its own terms to that of X.
        fingerprints = as_fingerprints(digests * self._target_key())
        fingerprints += np.uint64(of_features.fingerprint)
        return TargetStatistics(mean, mean_error, variance, fingerprints, covariance)

    def _target_key(self) -> np.ndarray:
        if type(self.features) is Sparse:  # it hashes y as both columns of a dense table
            return column_keys(2).sum(keepdims=True)
        return column_keys(self.features.d + 1)[-1:]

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
        explained = half_solve_all(factor, statistics.covariance)
        unexplained = statistics.variance - squared_norms(explained)
        (numbers,) = (unexplained < LEAST_UNEXPLAINED * statistics.variance).nonzero()
        if len(numbers):  # the difference has cancelled, so measure the residuals themselves
            coef = back_solve_all(factor, explained[numbers])
            weights = np.column_stack([coef, statistics.mean[numbers]])
            means = self.sums(numbers, weights, features.column_means(), with_gradient=True)
            means /= features.statistics().weight
            excess = half_solve_all(factor, means[:, :-2])
            explained[numbers] = coef @ factor.rows().T - excess
            unexplained[numbers] = means[:, -1] - means[:, -2] ** 2 - squared_norms(excess)
        return explained, unexplained

    def _map_reduce_dense(self, function: Callable[[Block], T], merge: Merge) -> T:
        blocks = blocks_with(self.features, self.table, self.features.dense_block_rows)
        return functools.reduce(merge, map(function, blocks))

    def with_target(self, number: int | None) -> Local:
        data = copy.copy(self.features)
        if number is not None:
            vars(data).pop("_target", None)  # a sparse matrix keeps y as a table too
            data.y = data._vector(np.ascontiguousarray(self.column(number), float))
        return data

    def column(self, number: int) -> np.ndarray:
        table = self.table
        return table.columns[number] if isinstance(table, ColumnList) else table[:, number]

    def rows_of(self, numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """These targets in blocks, each with the number of its first row."""
        rows = max(BLOCK_CELLS // self.count, _LEAST_PRODUCT_ROWS)
        for top in range(0, self.features.n, rows):
            yield top, self.table[top : top + rows][:, numbers]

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
        total = np.zeros((len(numbers), len(centre) + 1))
        is_all = np.array_equal(numbers, np.arange(self.count))
        for block in blocks_with(self.features, self.table) if len(numbers) else ():
            own = block if is_all else block._replace(y=block.y[:, numbers])
            total += block_sums(own, weights, centre, with_gradient)
        return total
