"""Arithmetic on vectors of weights."""

import numpy as np

_BLAS_THREADS_FROM = 8192  # OpenBLAS splits a dot product from about 10,000 entries


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """BLAS would start threads for long vectors, and they would fight the kernel's."""
    return float(a.dot(b) if len(a) < _BLAS_THREADS_FROM else np.einsum("i,i", a, b))
