"""Forward substitution for many right-hand sides, with one in each lane."""

import numpy as np
from numba import prange

from fastgd._kernels.jit import parallel_kernel, subroutine
from fastgd._kernels.simd import LANES, SQUARE, fma, line, load_strip, store

STRIP = LANES * LANES  # sides at a time; two rows of them take half of the registers


@parallel_kernel
def substitute(lower: np.ndarray, sides: np.ndarray, strips: int) -> None:
    """Overwrite the columns of `sides` with `lower \\ sides`, in so many strips."""
    for strip in prange(strips):
        _substitute_strip(lower, sides, np.int64(strip) * STRIP)


@subroutine
def _substitute_strip(lower: np.ndarray, sides: np.ndarray, at: int) -> None:
    """Two unknowns share each load of a known one. The last of an odd number is its own partner."""
    last = len(lower) - 1
    for j in range(0, len(lower), 2):
        k = min(j + 1, last)
        row, next_row = line(lower, j), line(lower, k)
        first = load_strip(line(sides, j), at, None, SQUARE)
        second = load_strip(line(sides, k), at, None, SQUARE)
        for i in range(j):
            known = load_strip(line(sides, i), at, None, SQUARE)
            first = fma(known, -row[i], first)
            second = fma(known, -next_row[i], second)
        first = first / row[j]
        store(line(sides, k), at, fma(first, -next_row[j], second) / next_row[k])
        store(line(sides, j), at, first)
