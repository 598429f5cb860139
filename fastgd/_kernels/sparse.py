"""Checking and surveying a CSR matrix."""

import numpy as np

from fastgd._kernels.jit import kernel
from fastgd._kernels.layouts import Problem, SparseRows
from fastgd._kernels.memory import ONE, gather
from fastgd._kernels.scramble import scramble
from fastgd._kernels.shuffles import first_lane
from fastgd._kernels.simd import splat

SORTED, UNSORTED, MALFORMED = range(3)


@kernel
def check_indexes(X: SparseRows, d: int) -> int:
    """The one kernel that trusts no index. They are unsigned, so a negative one is too large."""
    verdict = SORTED
    for row in range(len(X.starts) - 1):
        first, last = X.starts[row], X.starts[row + 1]
        if first > last or last > len(X.columns):
            return MALFORMED
        previous = -1
        for entry in range(first, last):
            column = np.int64(X.columns[entry])
            if not 0 <= column < d:
                return MALFORMED
            if column <= previous:
                verdict = UNSORTED
            previous = column
    return verdict


@kernel
def survey_sparse(X: SparseRows, problem: Problem, shift: np.ndarray, moments: np.ndarray) -> int:
    """Add up each column's stored entries, and return their fingerprint.

    A row of `moments` gets the deviation from `shift`, its square, its size, the weight, a count.
    """
    digest = np.uint64(0)
    for row in range(problem.n):
        weight = first_lane(splat(1.0, ONE) * gather(problem.sample_weight, (row,)))
        marks = np.uint64(0)
        for entry in range(X.starts[row], X.starts[row + 1]):
            column, value = X.columns[entry], np.float64(X.values[entry])
            deviation = value - shift[column]
            moments[column, 0] += weight * deviation
            moments[column, 1] += weight * deviation * deviation
            moments[column, 2] += weight * abs(deviation)
            moments[column, 3] += weight
            moments[column, 4] += 1
            if value != 0:
                marks += scramble(np.float64(value).view(np.int64) + np.int64(column))
        digest = scramble(np.int64(digest + marks))
    return np.int64(digest)  # type: ignore[return-value]
