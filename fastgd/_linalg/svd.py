"""The singular value decomposition, on columns whose scales may differ by many orders."""

import numpy as np
from scipy.linalg import lapack

from fastgd._linalg.factor import column_norms
from fastgd._linalg.vectors import EPS

_BADLY_SCALED = 1e4  # beyond this ratio of lengths, a short column keeps under twelve digits
# Jacobi's method needs a tall matrix. A wide one is padded to a square if that at most doubles it,
# or if it has so few columns that the square is small.
_MOST_PADDING, _FEW_COLUMNS = 2, 500
_NOISE = 8 * EPS  # in a singular value, for each root of the columns: a few roundings of each cell


def svd_above_noise(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V.T, without the singular values that are rounding noise."""
    rows, columns = matrix.shape
    norms = column_norms(matrix)
    is_badly_scaled = norms.max() > _BADLY_SCALED * norms[norms > 0].min(initial=np.inf)
    if is_badly_scaled and columns <= max(_MOST_PADDING * rows, _FEW_COLUMNS):
        left, singular, right = _jacobi_svd(matrix)
        scale = np.abs(right) @ norms
    else:
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        scale = norms.max()
    is_real = singular > _NOISE * columns**0.5 * scale
    return left[:, is_real], singular[is_real], right[is_real]


def _jacobi_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keeps the small singular values of badly scaled columns (Drmač and Veselić, 2008)."""
    rows, columns = matrix.shape
    tall = np.vstack([matrix, np.zeros((max(columns - rows, 0), columns))])
    singular, left, right, work, _, _ = lapack.dgejsv(tall, joba=0, jobr=0, jobp=0)
    return left[:rows], singular * (work[0] / work[1]), right.T  # LAPACK scales against overflow
