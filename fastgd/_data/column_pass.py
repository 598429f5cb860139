"""The gradient pass that goes by columns, for wide tables in Fortran order and wide frames."""

import numpy as np

from fastgd._data.local import Local, ThreadedPass, power_of_two
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.by_columns import ColumnBlocks, fit_by_columns, gradient_by_columns
from fastgd._kernels.jit import Twins
from fastgd._kernels.layouts import Source
from fastgd._kernels.simd import LANES

_BLOCK_COLUMNS = 128  # so that a block's fitted values are small beside it
_LEAST_BLOCKS, _MOST_BLOCKS = 2, 64


class ColumnPass(ThreadedPass):
    """On its own it reads the data twice. Textbook steps fuse the two: see `by_columns`."""

    def __init__(self, data: Local, source: Source) -> None:
        count = power_of_two(min(max(data.d // _BLOCK_COLUMNS, _LEAST_BLOCKS), _MOST_BLOCKS))
        super().__init__(data, count)
        edges = np.arange(count + 1, dtype=np.int64) * data.d // count
        edges[:-1] -= edges[:-1] % LANES
        self.padded_sums = aligned_zeros(1, len(self.padded_weights))[0]
        by_row = aligned_zeros(count + 1, data.n)
        self.blocks = ColumnBlocks(source, edges, by_row[:-1], by_row[-1], self.padded_sums)

    def find_fitted_values(self) -> None:
        self._launch(fit_by_columns)

    def run(self) -> None:
        self.find_fitted_values()
        self._launch(gradient_by_columns)

    def _launch(self, twins: Twins) -> None:
        threads.launch(twins, self.threads, self.seconds, self.blocks, self.padded_weights)
