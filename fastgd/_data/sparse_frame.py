"""pandas frames with sparse columns."""

import numpy as np

from fastgd._data.fingerprints import as_fingerprints, column_keys, row_keys, xor_halves
from fastgd._data.local import Local
from fastgd._data.sparse import Sparse
from fastgd._data.statistics import Statistics


class SparseFrame(Sparse):
    """Has the fingerprint of the same cells filled in, so a run saved on either form resumes."""

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        statistics = super().compute_statistics(with_covariance)
        return statistics._replace(fingerprint=self._dense_fingerprint())

    def target_key(self) -> np.ndarray:
        return Local.target_key(self)

    def _dense_fingerprint(self) -> int:
        """Zeros add nothing to it, so the stored cells are enough."""
        of_columns = column_keys(self.d + 1)
        total = np.zeros(1, np.uint64)
        top = 0
        for block in self.blocks_of_rows():
            cells = block.X.tocoo()
            of_rows = row_keys(top, len(block.y))
            total += xor_halves(cells.data) @ (of_rows[cells.row] * of_columns[cells.col])
            total += xor_halves(block.y) @ (of_rows * of_columns[-1])
            total += xor_halves(block.weight) @ of_rows
            top += len(block.y)
        return int(as_fingerprints(total)[0])
