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
    """The projection that keeps a vector's products with these columns, and nothing else."""
    if not vectors.size:
        return np.zeros_like
    basis, triangle, pivots = sorted_qr(vectors)
    vectors = vectors[:, pivots]
    return lambda vector: basis @ lapack.dtrtrs(triangle, vector @ vectors, trans=1)[0]


def off_span(vectors: np.ndarray) -> Operator:
    """The projection that subtracts a combination of these columns."""
    basis, triangle, pivots = sorted_qr(vectors)
    vectors = vectors[:, pivots]

    def project(vector: np.ndarray) -> np.ndarray:
        return vector - vectors @ lapack.dtrtrs(triangle, vector @ basis)[0]

    return lambda vector: project(project(vector))  # the second round restores cancelled digits
