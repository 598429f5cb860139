"""pandas frames with sparse columns."""

import numpy as np

from fastgd._inputs.sparse import Sparse
from fastgd._inputs.summary import Summary
from fastgd._kernels.scramble import scramble

_HALF_WORD = np.uint64(32)


class SparseFrame(Sparse):
    """Has the fingerprint of the same cells filled in, so a run saved on either form resumes."""

    def survey(self, with_covariance: bool) -> Summary:
        return super().survey(with_covariance)._replace(fingerprint=self._dense_fingerprint())

    def _dense_fingerprint(self) -> int:
        """That of `_kernels.survey`: each cell times the keys of its row and column, modulo 2**64.

        Zeros add nothing to that sum, so the stored cells are enough.
        """
        column_keys = _keys(~np.arange(self.d + 1, dtype=np.int64))  # the last is that of y
        total, top = np.zeros(1, np.uint64), 0
        for piece in self.pieces():
            cells, height = piece.X.tocoo(), len(piece.y)
            row_keys = _keys(np.arange(top, top + height, dtype=np.int64))
            total += _folded(cells.data) @ (row_keys[cells.row] * column_keys[cells.col])
            total += _folded(piece.y) @ (row_keys * column_keys[-1])
            total += _folded(piece.weight) @ row_keys
            top += height
        return int((total * _keys(np.zeros(1, np.int64)))[0])


def _keys(counters: np.ndarray) -> np.ndarray:
    """`hash_key` for an array."""
    return scramble.py_func(counters) | np.uint64(1)  # type: ignore[attr-defined]


def _folded(values: np.ndarray) -> np.ndarray:
    """`fold_bits` for an array."""
    bits = (values + 0.0).view(np.uint64)  # adding turns -0.0 into 0.0
    return bits ^ (bits >> _HALF_WORD)
