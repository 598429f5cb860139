"""A CSR matrix: the check of its indexes, its column statistics, and its Gram matrix."""

import numpy as np
from numba import prange

from fastgd._kernels.jit import kernel, parallel_kernel, subroutine
from fastgd._kernels.layouts import CSR, Samples
from fastgd._kernels.scramble import scramble

SORTED, UNSORTED, MALFORMED = range(3)

# Where each of a column's sums stands in `moments`. All are weighted, and of stored entries only.
_DEVIATION, _SQUARE, _ABSOLUTE, _WEIGHT = range(4)

# An entry is hashed as its value's bits plus its column, moved up by so many bits. Without that,
# a value one column on would hash like the next float64. It is part of the saved format.
_COLUMN_SHIFT = 20


@kernel
def check_indexes(X: CSR, d: int) -> int:
    """`MALFORMED` if an index is out of range, or else whether each row's columns strictly rise.

    This is the one kernel that trusts no index. They are unsigned, so a negative one is too large.
    """
    outcome = SORTED
    for row in range(len(X.starts) - 1):
        first = X.starts[row]
        end = X.starts[row + 1]
        if first > end or end > len(X.columns):
            return MALFORMED
        previous = np.int64(-1)
        for entry in range(first, end):
            column = np.int64(X.columns[entry])
            if not 0 <= column < d:
                return MALFORMED
            if column <= previous:
                outcome = UNSORTED
            previous = column
    return outcome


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
        start = edges[block]
        stop = edges[np.int64(block) + 1]  # `prange` counts in an unsigned type
        digests[block] += _add_rows(X, samples, shift, start, stop, moments[block])


@subroutine
def weight_of(sample_weight: np.ndarray | None, row: int) -> float:
    if sample_weight is None:
        return 1.0
    return np.float64(sample_weight[row])


@subroutine
def _add_rows(
    X: CSR, samples: Samples, shift: np.ndarray, start: int, stop: int, moments: np.ndarray
) -> np.uint64:
    """Add these rows' deviations from `shift` to `moments`. Return their part of the digest."""
    digest = np.uint64(0)
    for row in range(start, stop):
        weight = weight_of(samples.sample_weight, row)
        row_digest = scramble(row)
        for entry in range(X.starts[row], X.starts[row + 1]):
            column = X.columns[entry]
            value = np.float64(X.values[entry])
            deviation = value - shift[column]
            moments[column, _DEVIATION] += weight * deviation
            moments[column, _SQUARE] += weight * deviation * deviation
            moments[column, _ABSOLUTE] += weight * abs(deviation)
            moments[column, _WEIGHT] += weight
            if value != 0:  # a stored zero hashes like an absent one
                value_bits = np.float64(value).view(np.int64)
                column_bits = np.int64(column) << _COLUMN_SHIFT
                row_digest += scramble(value_bits + column_bits)
        digest += scramble(np.int64(row_digest))
    return digest


@kernel
def add_gram(
    X: CSR, samples: Samples, y_shift: float, start: int, stop: int, gram: np.ndarray
) -> None:
    """Add the weighted Gram matrix of `[X, y - y_shift]`, below the diagonal.

    Each row's columns must rise.
    """
    for row in range(start, stop):
        weight = weight_of(samples.sample_weight, row)
        target = samples.y[row] - y_shift
        first = X.starts[row]
        for entry in range(first, X.starts[row + 1]):
            column = X.columns[entry]
            weighted = weight * X.values[entry]
            gram[samples.d, column] += weighted * target
            for earlier in range(first, entry):
                gram[column, X.columns[earlier]] += weighted * X.values[earlier]
