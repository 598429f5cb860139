"""Checking and surveying a CSR matrix, and the products of its columns."""

import numpy as np
from numba import prange

from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
from fastgd._kernels.layouts import CSR, Samples
from fastgd._kernels.scramble import scramble
from fastgd._kernels.simd import ONE, first_lane, gather, splat

SORTED, UNSORTED, MALFORMED = range(3)


@kernel
def check_indexes(X: CSR, d: int) -> int:
    """The one kernel that trusts no index. They are unsigned, so a negative one is too large."""
    verdict = SORTED
    for row in range(len(X.starts) - 1):
        first, last = X.starts[row], X.starts[row + 1]
        if first > last or last > len(X.columns):
            return MALFORMED
        previous = np.int64(-1)
        for entry in range(first, last):
            column = np.int64(X.columns[entry])
            if not 0 <= column < d:
                return MALFORMED
            if column <= previous:
                verdict = UNSORTED
            previous = column
    return verdict


@parallel_kernel
def sparse_statistics(
    X: CSR,
    samples: Samples,
    shift: np.ndarray,
    edges: np.ndarray,
    moments: np.ndarray,
    digests: np.ndarray,
) -> None:
    """Add up each column's stored entries, and a fingerprint of them, for each block of rows."""
    for block in prange(len(digests)):
        start, stop = edges[block], edges[np.int64(block) + 1]
        digests[block] += _add_rows(X, samples, shift, start, stop, moments[block])


@subroutine
def _add_rows(
    X: CSR, samples: Samples, shift: np.ndarray, start: int, stop: int, moments: np.ndarray
) -> np.uint64:
    """A column's moments are the deviation from `shift`, its square, its size, and the weight."""
    digest = np.uint64(0)
    for row in range(start, stop):
        weight = first_lane(splat(1.0, ONE) * gather(samples.sample_weight, (row,)))
        marks = scramble(row)
        for entry in range(X.starts[row], X.starts[row + 1]):
            column, value = X.columns[entry], np.float64(X.values[entry])
            deviation = value - shift[column]
            moments[column, 0] += weight * deviation
            moments[column, 1] += weight * deviation * deviation
            moments[column, 2] += weight * abs(deviation)
            moments[column, 3] += weight
            if value != 0:
                marks += scramble(np.float64(value).view(np.int64) + (np.int64(column) << 20))
        digest += scramble(np.int64(marks))
    return digest


@kernel
def add_products(
    X: CSR, samples: Samples, y_shift: float, start: int, stop: int, products: np.ndarray
) -> None:
    """Add the weighted products of the columns of `[X, y - y_shift]`, below the diagonal."""
    for row in range(start, stop):
        weight = first_lane(splat(1.0, ONE) * gather(samples.sample_weight, (row,)))
        target, first = samples.y[row] - y_shift, X.starts[row]
        for entry in range(first, X.starts[row + 1]):
            column, value = X.columns[entry], weight * X.values[entry]
            products[samples.d, column] += value * target
            for other in range(first, entry):
                products[column, X.columns[other]] += value * X.values[other]
