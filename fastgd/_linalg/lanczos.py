"""The extreme eigenvalues of a positive semi-definite matrix, from its products with vectors.

Lanczos's method without reorthogonalisation (Golub and Van Loan, "Matrix Computations", 4th
edition, section 10.1). Its estimates, the Ritz values, approach the ends of the spectrum from
between them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastgd._linalg.vectors import EPS, Operator, inner, norm

# Shares of the largest eigenvalue. Each stands well clear of the one before.
_PRODUCT_NOISE = 16 * EPS  # the rounding of one product, with room for errors that add up
_EXHAUSTED = 1e-13  # a shorter residual holds no new direction
_SURELY_POSITIVE = 1e-12  # rounding moves no estimate of zero so far

# The relative change in one step at which the largest has settled. More digits cost more products.
_SETTLED = 1e-6
_MOST_LEAK = 1e-3  # of a unit vector into the null space; an estimate errs by about its square
_MOST_LEAK_AT_START = 1e-9  # far below that, so that some steps are always free of leak
_MOST_RESIDUAL = 3e-3  # of an estimate; at most its square, 1e-5, is then the null space's share
# How long to go on once the leak may matter. More steps may prove a smaller eigenvalue, at a
# product each.
_OVERTIME = 4  # times the steps that were free of leak
_LEAST_STEPS = 200  # for when the leak came early
# Times as many steps. A look solves the tridiagonal eigenproblem, so looks thin out as that grows.
_LOOK_AGAIN_AFTER = 1.1


class _Entry(NamedTuple):
    """What one step adds to the tridiagonal matrix."""

    diagonal: float  # alpha
    off_diagonal: float  # beta: the length of the residual, which leads to the next step


def _tridiagonal(product: Operator, start: np.ndarray) -> Iterator[_Entry]:
    """The three-term recurrence, without end."""
    vector = start / norm(start)
    previous = np.zeros_like(start)
    off_diagonal = 0.0
    while True:
        residual = product(vector)
        diagonal = inner(vector, residual)
        residual = residual - diagonal * vector - off_diagonal * previous
        off_diagonal = norm(residual)
        yield _Entry(diagonal, off_diagonal)
        previous = vector
        vector = residual / off_diagonal


def _ritz_value(entries: list[_Entry], index: int) -> float:
    """An eigenvalue of the tridiagonal matrix, counted from the smallest."""
    diagonal, off_diagonal = np.array(entries).T
    if len(entries) == 1:
        return float(diagonal[0])
    values = scipy.linalg.eigvalsh_tridiagonal(
        diagonal, off_diagonal[:-1], select="i", select_range=(index, index)
    )
    return float(values[0])


def _largest_ritz_value(entries: list[_Entry]) -> float:
    return _ritz_value(entries, len(entries) - 1)


def largest(product: Operator, start: np.ndarray, most_steps: int) -> float:
    """The largest eigenvalue, from below."""
    entries = []
    estimate = 0.0
    for entry in _tridiagonal(product, start):
        entries.append(entry)
        earlier = estimate
        estimate = _largest_ritz_value(entries)
        has_settled = abs(estimate - earlier) <= _SETTLED * estimate
        is_exhausted = entry.off_diagonal <= _EXHAUSTED * estimate
        if has_settled or is_exhausted or len(entries) == most_steps:
            break
    return estimate


def extremes(
    product: Operator, start: np.ndarray, most_steps: int, zero: float | None
) -> tuple[float, float]:
    """The smallest eigenvalue that is not zero, from above, and the largest, from below.

    `zero` is how large the eigenvalues that count as zero may be, or None if there are none.
    One product clears their directions from `start`. Rounding brings them back, and the steps
    magnify them as they would any eigenvector. Once that leak may matter, an estimate counts
    only if its residual proves it.
    """
    if zero is None:
        zero = 0.0
    else:
        start = product(start / norm(start))
    if not start.any():
        return 0.0, 0.0
    steps = _tridiagonal(product, start)
    leak = min(zero / norm(start), _MOST_LEAK_AT_START)
    entries = _before_leak(steps, leak, most_steps)
    smallest = _ritz_value(entries, 0)
    size = _largest_ritz_value(entries)

    wanted_steps = max(_OVERTIME * len(entries), _LEAST_STEPS)
    last_step = min(wanted_steps, most_steps)
    floor = _SURELY_POSITIVE * size + zero
    next_look = 0.0
    while len(entries) < last_step and entries[-1].off_diagonal > _EXHAUSTED * size:
        entries.append(next(steps))
        if len(entries) >= next_look:
            smallest = _smallest_proved(entries, floor, smallest)
            next_look = _LOOK_AGAIN_AFTER * len(entries)
    return _smallest_proved(entries, floor, smallest), _largest_ritz_value(entries)


def _before_leak(steps: Iterator[_Entry], leak: float, most_steps: int) -> list[_Entry]:
    """The entries of the steps whose vectors surely lie outside the null space.

    The leak follows the steps' own recurrence, as the loss of orthogonality does in Simon,
    "The Lanczos algorithm with partial reorthogonalization", 1984.
    """
    entries = []
    size = 0.0  # of the matrix, roughly
    carried = 0.0  # the recurrence's term from the step before
    leak += _PRODUCT_NOISE
    for entry in steps:
        entries.append(entry)
        size = max(size, entry.diagonal + entry.off_diagonal)
        growth = entry.diagonal * leak - carried + _PRODUCT_NOISE * size
        if abs(growth) >= _MOST_LEAK * entry.off_diagonal or len(entries) == most_steps:
            break
        carried = entry.off_diagonal * leak
        leak = growth / entry.off_diagonal
    return entries


def _smallest_proved(entries: list[_Entry], floor: float, known: float) -> float:
    """The smallest estimate above `floor` that has an eigenvalue close by, or else `known`.

    An eigenvalue lies within the length of an estimate's residual.
    """
    if known <= floor or len(entries) == 1:
        return known
    diagonal, off_diagonal = np.array(entries).T
    values, vectors = scipy.linalg.eigh_tridiagonal(
        diagonal, off_diagonal[:-1], select="v", select_range=(floor, known)
    )
    residuals = np.abs(off_diagonal[-1] * vectors[-1])
    proved = values[residuals <= _MOST_RESIDUAL * values]
    return float(proved.min(initial=known))
