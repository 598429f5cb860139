"""The first pass over several targets in memory: their moments, digests and covariance with X."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastgd._data.convert import ColumnList, Labels, Names
from fastgd._data.data import BLOCK_CELLS, Block
from fastgd._data.dense import Dense
from fastgd._data.fingerprints import row_keys, xor_halves
from fastgd._data.local import Local
from fastgd._data.targets import centred_products

Table = np.ndarray | ColumnList  # with a column for each target

# Blocks for matrix products are large, since each call of BLAS has to start its threads.
_PRODUCT_CELLS, _LEAST_PRODUCT_ROWS = 2**20, 512
_LEAST_COLUMN_LIST_ROWS = 4096  # separate columns are sliced one by one, in Python


class TargetMoments(NamedTuple):
    """By target. With i for the rows, w for their shares of the weight, and t for a target:

    Attributes:
        mean, mean_error, variance: As in `Statistics`.
        digests: `sum(key(i) * bits(table[i, t]))` modulo 2**64, as in `_kernels.statistics`.
        covariance: At `[t, j]`, `sum(w[i] * (table[i, t] - its mean) * (X[i, j] - its mean))`.
            It is exactly zero where either variance is.
    """

    mean: np.ndarray
    mean_error: np.ndarray
    variance: np.ndarray
    digests: np.ndarray
    covariance: np.ndarray | None


def target_moments(
    features: Local, table: Table, names: Names | None, with_covariance: bool
) -> TargetMoments:
    """The statistics of `features` have been taken. A bad cell of `table` is an error here."""
    count, argument = table.shape[1], features.labels.y
    labels = Labels(argument, argument, names)
    as_columns = Dense(table, features.y, features.sample_weight, labels, features.n_threads)
    moments = as_columns.compute_statistics(with_covariance=False)
    mean, variance = moments.mean[:-1], moments.variance[:-1]
    mean_error = np.broadcast_to(moments.mean_error, count + 1)[:-1]

    digests = np.zeros(count, np.uint64)
    for top, rows in in_blocks(table):
        digests += np.einsum("i,it->t", row_keys(top, len(rows)), xor_halves(rows))
    if not with_covariance:
        return TargetMoments(mean, mean_error, variance, digests, None)

    of_features = features.statistics()
    covariance = np.zeros((count, features.d))
    for block in blocks_with(features, table):
        deviations = block.y - mean
        if features.is_weighted:
            deviations *= block.weight[:, None]
        covariance += centred_products(*block.centred(of_features.mean[:-1]), deviations)
    covariance /= of_features.weight
    covariance -= np.outer(mean_error, np.asarray(of_features.mean_error)[:-1])
    covariance[variance == 0] = 0
    covariance[:, of_features.variance[:-1] == 0] = 0
    return TargetMoments(mean, mean_error, variance, digests, covariance)


def in_blocks(table: Table) -> Iterator[tuple[int, np.ndarray]]:
    """Some rows at a time, with the number of the first."""
    n, count = table.shape
    least_rows = _LEAST_COLUMN_LIST_ROWS if isinstance(table, ColumnList) else 1
    rows = max(BLOCK_CELLS // count, least_rows)
    for top in range(0, n, rows):
        yield top, table[top : top + rows]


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
