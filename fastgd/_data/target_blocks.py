"""A table of several targets in memory, a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from fastgd._data.convert import ColumnList
from fastgd._data.data import BLOCK_CELLS, Block
from fastgd._data.dense_layouts import Table
from fastgd._data.local import Local
from fastgd._data.targets import centred_products

# Blocks for matrix products are large, since each call of BLAS has to start its threads.
_PRODUCT_CELLS, _LEAST_PRODUCT_ROWS = 2**20, 512
_LEAST_COLUMN_LIST_ROWS = 4096  # separate columns are sliced one by one, in Python


def products_by_blocks(
    features: Local, table: Table, centre: np.ndarray, target_means: np.ndarray
) -> np.ndarray:
    """The weighted sum of each target times each column of X, with both centred."""
    products = np.zeros((table.shape[1], features.d))
    for block in blocks_with(features, table):
        deviations = block.y - target_means
        if features.is_weighted:
            deviations *= block.weight[:, None]
        products += centred_products(*block.centred(centre), deviations)
    return products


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
