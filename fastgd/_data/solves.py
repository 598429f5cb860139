"""A `Factor`'s solves for many vectors at once. Each is a row, of the arguments and the results."""

import numpy as np
from scipy.linalg import lapack

from fastgd._linalg.factor import Factor


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _independent(factor: Factor) -> np.ndarray | slice:
    """A slice spares a copy."""
    is_all = np.array_equal(factor.independent, np.arange(len(factor.scale)))
    return slice(None) if is_all else factor.independent


def half_solve_all(factor: Factor, gradients: np.ndarray) -> np.ndarray:
    columns = _independent(factor)
    scaled = gradients[:, columns] / factor.scale[columns]
    if not scaled.size:
        return scaled
    return lapack.dtrtrs(factor.square, scaled.T, trans=1, overwrite_b=True)[0].T


def back_solve_all(factor: Factor, halves: np.ndarray) -> np.ndarray:
    columns = _independent(factor)
    solved = lapack.dtrtrs(factor.square, halves.T)[0].T if halves.size else halves.copy()
    solved /= factor.scale[columns]
    if isinstance(columns, slice):
        return solved
    steps = np.zeros((len(halves), len(factor.scale)))
    steps[:, columns] = solved
    return steps
