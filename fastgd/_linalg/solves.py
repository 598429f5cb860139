"""A `Factor`'s solves for many vectors at once. Each is a row, of the arguments and the results.

LAPACK's threads and the kernels' would spin against each other, and double the time of a fit.
"""

import math

import numpy as np

from fastgd._cost_model import gram_seconds, thread_pays
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.simd import LANES
from fastgd._kernels.substitution import STRIP, substitute
from fastgd._linalg.factor import Factor


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _independent(factor: Factor) -> np.ndarray | slice:
    """A slice spares a copy."""
    is_all = np.array_equal(factor.independent, np.arange(len(factor.scale)))
    return slice(None) if is_all else factor.independent


def _substituted(lower: np.ndarray, sides: np.ndarray, n_threads: int | None) -> np.ndarray:
    """A new array of `lower \\ side`, for each row of `sides`."""
    count, strips = len(sides), math.ceil(len(sides) / STRIP)
    room = aligned_zeros(len(lower), strips * STRIP + LANES)  # the spare vector spreads its rows
    room[:, :count] = sides.T
    seconds = gram_seconds(count, len(lower))
    thread_count = threads.usable_threads(n_threads) if thread_pays(seconds) else 1
    threads.launch(substitute, thread_count, seconds, np.ascontiguousarray(lower), room, strips)
    return room[:, :count].T


def half_solve_all(factor: Factor, gradients: np.ndarray, n_threads: int | None) -> np.ndarray:
    columns = _independent(factor)
    lower = factor.square.T * factor.scale[columns, None]
    return _substituted(lower, gradients[:, columns], n_threads)


def back_solve_all(factor: Factor, halves: np.ndarray, n_threads: int | None) -> np.ndarray:
    columns = _independent(factor)
    upper = factor.square * factor.scale[columns]
    # Read backwards, an upper triangle is a lower one.
    solved = _substituted(upper[::-1, ::-1], halves[:, ::-1], n_threads)[:, ::-1]
    if isinstance(columns, slice):
        return solved
    steps = np.zeros((len(halves), len(factor.scale)))
    steps[:, columns] = solved
    return steps
