"""The fingerprint of `_kernels.statistics`, in NumPy. All its sums are modulo 2**64.

It adds a term for each cell: the cell's bits, times the keys of its row and of its column. Keys
are held in arrays, which wrap around silently where a scalar warns.
"""

import numpy as np

from fastgd._kernels.scramble import scramble

FINGERPRINTS = 2**64  # they add as wrapping integers
_HALF_WORD = np.uint64(32)  # bits, of a float64's 64


def _keys(counters: np.ndarray) -> np.ndarray:
    """`odd_key` for an array."""
    return scramble.py_func(counters) | np.uint64(1)  # type: ignore[attr-defined]


def row_keys(top: int, height: int) -> np.ndarray:
    return _keys(np.arange(top, top + height, dtype=np.int64))


def column_keys(count: int) -> np.ndarray:
    """Columns count -1, -2, ... y follows those of X."""
    return _keys(-1 - np.arange(count, dtype=np.int64))


def as_fingerprints(totals: np.ndarray) -> np.ndarray:
    """From sums of the cells' terms."""
    return totals * _keys(np.zeros(1, np.int64))


def xor_halves(values: np.ndarray) -> np.ndarray:
    """The kernels' `xor_halves`, for an array."""
    bits = np.add(values, 0.0, dtype=float).view(np.uint64)  # adding turns -0.0 into 0.0
    bits ^= bits >> _HALF_WORD
    return bits
