"""A table of several targets in memory, a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from fastgd._data.convert import ColumnList
from fastgd._data.data import BLOCK_CELLS, Block
from fastgd._data.dense_layouts import Table
from fastgd._data.local import Local
from fastgd._data.statistics import Statistics
from fastgd._data.targets import centred_products

# Blocks for matrix products are large, since each call of BLAS has to start its threads.
_PRODUCT_CELLS, _LEAST_PRODUCT_ROWS = 2**20, 512
_LEAST_COLUMN_LIST_ROWS = 4096  # separate columns are sliced one by one, in Python


def covariance_by_blocks(
    features: Local, table: Table, of_features: Statistics, of_targets: Statistics
) -> np.ndarray:
    """Of each target with each column of X. It is exactly zero where either variance is."""
    covariance = np.zeros((table.shape[1], features.d))
    for block in blocks_with(features, table):
        deviations = block.y - of_targets.mean[:-1]
        if features.is_weighted:
            deviations *= block.weight[:, None]
        covariance += centred_products(*block.centred(of_features.mean[:-1]), deviations)
    covariance /= of_features.weight
    covariance -= np.outer(of_targets.mean_error, of_features.mean_error)[:-1, :-1]
    covariance[of_targets.variance[:-1] == 0] = 0
    covariance[:, of_features.variance[:-1] == 0] = 0
    return covariance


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
