"""Cholesky's factorisation, on the kernels' own threads.

LAPACK's threads spin afterwards, and slow the passes that follow: see docs/architecture.md.
"""

import numpy as np
from scipy.linalg import lapack

from fastgd._cost_model import gram_seconds
from fastgd._kernels import threads
from fastgd._kernels.algebra import factor_panel
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gram import subtract_gram
from fastgd._kernels.simd import LANES

_PANEL = 128  # columns: enough to repay updating every entry after them
_LEAST_BLOCKED = 3 * _PANEL  # a smaller matrix stays in the cache, and is one panel


def factor_lower(matrix: np.ndarray, n_threads: int | None) -> bool:
    """In the lower triangle of a C-order matrix. False if it is not positive definite.

    It is the right-looking blocked form (Golub and Van Loan, "Matrix Computations", section 4.2).
    """
    size = len(matrix)
    if size < _LEAST_BLOCKED:
        return factor_panel(matrix, 0, size)
    shares = threads.usable_threads(n_threads)
    tile = aligned_zeros(size, _PANEL + LANES)  # the spare vector spreads lines over the cache
    first = 0
    for stop in range(size % _PANEL or _PANEL, size, _PANEL):  # leaves whole vectors after it
        if not factor_panel(matrix, first, stop):
            return False
        rest, width = size - stop, stop - first
        tile[:rest, :width] = matrix[stop:, first:stop]
        arguments = tile, width, matrix[stop:, stop:], shares
        threads.launch(subtract_gram, shares, gram_seconds(width, rest), *arguments)
        first = stop
    return factor_panel(matrix, first, size)


def solve_lower(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve with the result of `factor_lower`."""
    half = lapack.dtrtrs(lower.T, vector, trans=1)[0]
    return lapack.dtrtrs(lower.T, half)[0]
