"""Arithmetic on vectors of weights."""

import math
from collections.abc import Callable

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]

EPS = float(np.finfo(float).eps)
_BLAS_THREADS_FROM = 8192  # OpenBLAS splits a dot product from about 10,000 entries
_SPLITTER = 2.0**27 + 1  # 27 is half of a float64's 53 significant bits, rounded up


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """BLAS would start threads for long vectors, and they would fight the kernel's."""
    return float(a.dot(b) if len(a) < _BLAS_THREADS_FROM else np.einsum("i,i", a, b))


def norm(vector: np.ndarray) -> float:
    return inner(vector, vector) ** 0.5


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of 26 significant bits that add up to `values` (Veltkamp's splitting)."""
    magnified = values * _SPLITTER
    high = magnified - (magnified - values)
    return high, values - high


def add_inner_exactly(start: float, a: np.ndarray, b: np.ndarray) -> float:
    """`start + a @ b`, rounded once. Products of halves are exact (Dekker, 1971)."""
    used = (a != 0) & (b != 0)
    products = [x * y for x in _halves(a[used]) for y in _halves(b[used])]
    return math.fsum(np.concatenate([[start], *products]))


def scattered(values: np.ndarray | float, places: np.ndarray, length: int) -> np.ndarray:
    """A vector with `values` at `places`, and zeros elsewhere."""
    vector = np.zeros(length)
    vector[places] = values
    return vector
