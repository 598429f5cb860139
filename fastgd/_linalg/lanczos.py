"""The extreme eigenvalues of a positive semi-definite matrix, from its products with vectors.

Lanczos's method without reorthogonalisation (Golub and Van Loan, "Matrix Computations", 4th
edition, section 10.1). Its estimates approach the ends of the spectrum from between them.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from fastgd._linalg.vectors import inner

Product = Callable[[np.ndarray], np.ndarray]

# Shares of the largest eigenvalue.
_PRODUCT_NOISE = 16 * float(np.finfo(float).eps)
_EXHAUSTED = 1e-13  # a shorter residual holds no new direction
_SURELY_POSITIVE = 1e-12  # rounding moves no estimate of zero so far

_SETTLED = 1e-6  # the relative change in one step
_MOST_LEAK = 1e-3  # of a unit vector into the null space; an estimate errs by about its square
_MOST_LEAK_AT_START = 1e-9  # so that some steps are always free of it
_MOST_RESIDUAL = 3e-3  # of an estimate; at most its square is then the null space's share
_LEAST_STEPS = 200
_OVERTIME = 4  # times the steps that were free of leak
_LOOK_AGAIN_AFTER = 1.1  # times as many steps


def _length(vector: np.ndarray) -> float:
    return float(inner(vector, vector) ** 0.5)


def _tridiagonal(product: Product, start: np.ndarray) -> Iterator[tuple[float, float]]:
    """Each step's entry on the diagonal, and the entry beside it that leads to the next."""
    vector, previous, beside = start / _length(start), 0 * start, 0.0
    while True:
        residual = product(vector)
        diagonal = inner(vector, residual)
        residual = residual - diagonal * vector - beside * previous
        beside = _length(residual)
        yield diagonal, beside
        vector, previous = residual / beside, vector


def _estimate(entries: list[tuple[float, float]], rank: int) -> float:
    """An eigenvalue of the tridiagonal matrix, counted from the smallest."""
    diagonal, beside = np.array(entries).T
    if len(entries) == 1:
        return float(diagonal[0])
    values = scipy.linalg.eigvalsh_tridiagonal(
        diagonal, beside[:-1], select="i", select_range=(rank, rank)
    )
    return float(values[0])


def largest(product: Product, start: np.ndarray, most_steps: int) -> float:
    """The largest eigenvalue, from below."""
    entries, estimate = [], 0.0
    for step, (diagonal, beside) in enumerate(_tridiagonal(product, start)):
        entries.append((diagonal, beside))
        earlier, estimate = estimate, _estimate(entries, step)
        has_settled = abs(estimate - earlier) <= _SETTLED * estimate
        if has_settled or beside <= _EXHAUSTED * estimate or step + 1 == most_steps:
            break
    return estimate


def extremes(
    product: Product, start: np.ndarray, most_steps: int, zero: float | None
) -> tuple[float, float]:
    """The smallest eigenvalue that is not zero, from above, and the largest, from below.

    `zero` is how large the eigenvalues that count as zero may be, or None if there are none.
    One product clears their directions from `start`. Rounding brings them back, and the steps
    magnify them as they would any eigenvector. Once that leak may matter, an estimate counts
    only if its residual proves it.
    """
    if zero is not None:
        start = product(start / _length(start))
    if not start.any():
        return 0.0, 0.0
    steps = _tridiagonal(product, start)
    leak = min((zero or 0.0) / _length(start), _MOST_LEAK_AT_START)
    entries = _before_leak(steps, leak, most_steps)
    smallest = _estimate(entries, 0)
    last = min(max(_OVERTIME * len(entries), _LEAST_STEPS), most_steps)
    size, next_look = _estimate(entries, len(entries) - 1), 0.0
    floor = _SURELY_POSITIVE * size + (zero or 0.0)
    while len(entries) < last and entries[-1][1] > _EXHAUSTED * size:
        entries.append(next(steps))
        if len(entries) >= next_look:
            smallest = _smallest_proved(entries, floor, smallest)
            next_look = _LOOK_AGAIN_AFTER * len(entries)
    return _smallest_proved(entries, floor, smallest), _estimate(entries, len(entries) - 1)


def _before_leak(
    steps: Iterator[tuple[float, float]], leak: float, most_steps: int
) -> list[tuple[float, float]]:
    """The entries of the steps whose vectors surely lie outside the null space.

    The leak follows the steps' own recurrence, as the loss of orthogonality does in Simon,
    "The Lanczos algorithm with partial reorthogonalization", 1984.
    """
    entries, size, earlier_leak, earlier_beside = [], 0.0, 0.0, 0.0
    leak += _PRODUCT_NOISE
    for diagonal, beside in steps:
        entries.append((diagonal, beside))
        size = max(size, diagonal + beside)
        growth = diagonal * leak - earlier_beside * earlier_leak + _PRODUCT_NOISE * size
        if abs(growth) >= _MOST_LEAK * beside or len(entries) == most_steps:
            break
        leak, earlier_leak, earlier_beside = growth / beside, leak, beside
    return entries


def _smallest_proved(entries: list[tuple[float, float]], floor: float, known: float) -> float:
    """The smallest estimate above `floor` that has an eigenvalue close by, or else `known`.

    An eigenvalue lies within the length of an estimate's residual.
    """
    if known <= floor or len(entries) == 1:
        return known
    diagonal, beside = np.array(entries).T
    values, vectors = scipy.linalg.eigh_tridiagonal(
        diagonal, beside[:-1], select="v", select_range=(floor, known)
    )
    residuals = np.abs(beside[-1] * vectors[-1])
    return float(values[residuals <= _MOST_RESIDUAL * values].min(initial=known))
