"""pandas frames with sparse columns."""

import numpy as np

from fastgd._data.sparse import Sparse
from fastgd._data.statistics import Statistics
from fastgd._kernels.scramble import scramble

_HALF_WORD = np.uint64(32)  # bits, of a float64's 64


class SparseFrame(Sparse):
    """Has the fingerprint of the same cells filled in, so a run saved on either form resumes."""

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        statistics = super().compute_statistics(with_covariance)
        return statistics._replace(fingerprint=self._dense_fingerprint())

    def _dense_fingerprint(self) -> int:
        """That of `_kernels.statistics`: the sum of each cell times its row's and column's keys.

        The sum is modulo 2**64. Zeros add nothing to it, so the stored cells are enough.
        """
        # Rows count 0, 1, 2, ... and columns -1, -2, ... The last column is y.
        column_keys = _keys(-1 - np.arange(self.d + 1, dtype=np.int64))
        total = np.zeros(1, np.uint64)  # an array wraps around silently, where a scalar warns
        top = 0
        for block in self.blocks_of_rows():
            cells = block.X.tocoo()
            height = len(block.y)
            row_keys = _keys(np.arange(top, top + height, dtype=np.int64))
            total += _xor_halves(cells.data) @ (row_keys[cells.row] * column_keys[cells.col])
            total += _xor_halves(block.y) @ (row_keys * column_keys[-1])
            total += _xor_halves(block.weight) @ row_keys
            top += height
        total *= _keys(np.zeros(1, np.int64))
        return int(total[0])


def _keys(counters: np.ndarray) -> np.ndarray:
    """`hash_key` for an array."""
    return scramble.py_func(counters) | np.uint64(1)  # type: ignore[attr-defined]


def _xor_halves(values: np.ndarray) -> np.ndarray:
    """`xor_halves` for an array."""
    bits = (values + 0.0).view(np.uint64)  # adding turns -0.0 into 0.0
    return bits ^ (bits >> _HALF_WORD)
