"""Orthogonal projections, on columns whose entries may differ by many orders of magnitude."""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastgd._linalg.vectors import Operator


def sorted_qr(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Q, R and the pivots. Sorting keeps small rows' digits (Cox and Higham, 1998)."""
    by_size = np.argsort(-np.abs(vectors).max(axis=1), kind="stable")
    basis, triangle, pivots = scipy.linalg.qr(vectors[by_size], mode="economic", pivoting=True)
    return basis[np.argsort(by_size)], triangle, pivots


def onto_span(vectors: np.ndarray) -> Operator:
    """The projection onto the span of these columns. It keeps the inner products with them."""
    if not vectors.size:
        return np.zeros_like
    basis, triangle, pivots = sorted_qr(vectors)
    vectors = vectors[:, pivots]

    def project(vector: np.ndarray) -> np.ndarray:
        in_basis = lapack.dtrtrs(triangle, vector @ vectors, trans=1)[0]
        return basis @ in_basis

    return project


def off_span(vectors: np.ndarray) -> Operator:
    """The projection orthogonal to these columns. It subtracts a combination of them."""
    basis, triangle, pivots = sorted_qr(vectors)
    vectors = vectors[:, pivots]

    def project(vector: np.ndarray) -> np.ndarray:
        combination = lapack.dtrtrs(triangle, vector @ basis)[0]
        return vector - vectors @ combination

    return lambda vector: project(project(vector))  # the second round restores cancelled digits
