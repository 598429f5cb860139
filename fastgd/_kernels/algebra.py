"""Algebra on the weights, for the self-tuning descent.

BLAS could do this, but its threads spin for a while afterwards, and slow the next passes down.
"""

import numpy as np

from fastgd._kernels.jit import kernel, subroutine
from fastgd._kernels.simd import (
    LANES,
    ONE,
    SQUARE,
    fma,
    line,
    load,
    numbers,
    scratch,
    splat,
    store,
    total,
    totals,
)

MOST_PAIRS = 6  # of L-BFGS; Nocedal and Wright advise 3 to 20


@kernel
def factor_panel(matrix: np.ndarray, first: int, stop: int) -> bool:
    """Cholesky: overwrite these columns of the lower triangle with those of L.

    The earlier columns' products must have been subtracted. False if it is not positive definite.
    """
    size, known = len(matrix), scratch(LANES)
    for top in range(first, size, LANES):
        count = min(LANES, size - top)
        rows = line(matrix, numbers(None, top, 1, count, SQUARE))
        for j in range(first, min(top + count, stop)):
            earlier, products = line(matrix, j), splat(0.0, SQUARE)
            for k in range(first, j, LANES):
                products = fma(load(rows, k, j - k), load(earlier, k, j - k), products)
            store(known, 0, totals(products))
            if j >= top:
                pivot = earlier[j] - known[j - top]
                if not pivot > 0:
                    return False
                earlier[j] = np.sqrt(pivot)
            for i in range(max(top, j + 1), top + count):
                row = line(matrix, i)
                row[j] = (row[j] - known[i - top]) / earlier[j]
    return True


@kernel
def equilibrate(matrix: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """Divide each row and each column by its `scale`, in the lower triangle."""
    for i in range(len(scale)):
        row, scaled = line(matrix, i), line(out, i)
        for j in range(i + 1):
            scaled[j] = row[j] / scale[j] / scale[i]


@subroutine
def _inner(a: np.ndarray, b: np.ndarray) -> float:
    products = splat(0.0, ONE)
    for j in range(0, len(a), LANES):
        products = fma(load(a, j, len(a) - j), load(b, j, len(a) - j), products)
    return total(products)


@kernel
def two_loop_recursion(pairs: np.ndarray, gradient: np.ndarray, direction: np.ndarray) -> None:
    """Turn `direction`, the preconditioned gradient, into that of L-BFGS. Spoils `gradient`.

    Each of the curvature `pairs`, oldest first, holds a step, what it changed in the gradient, and
    that change preconditioned (Nocedal and Wright, "Numerical Optimization", algorithm 7.4).
    """
    alphas, curvatures = scratch(MOST_PAIRS), scratch(MOST_PAIRS)
    for k in range(len(pairs) - 1, -1, -1):
        step, change, preconditioned_change = pairs[k, 0], pairs[k, 1], pairs[k, 2]
        curvatures[k] = _inner(step, change)
        alpha = _inner(step, gradient) / curvatures[k]
        alphas[k] = alpha
        for j in range(len(direction)):
            gradient[j] -= alpha * change[j]
            direction[j] -= alpha * preconditioned_change[j]

    last = len(pairs) - 1
    squared_change = _inner(pairs[last, 1], pairs[last, 2])
    gamma = curvatures[last] / squared_change if squared_change > 0 else 1.0
    for j in range(len(direction)):
        direction[j] *= gamma

    for k in range(len(pairs)):
        step, change = pairs[k, 0], pairs[k, 1]
        beta = _inner(change, direction) / curvatures[k]
        for j in range(len(direction)):
            direction[j] += (alphas[k] - beta) * step[j]


@kernel
def shrink_coordinates(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: float,
    cycles: int,
    threshold: float,
) -> bool:
    """Coordinate descent (Friedman, Hastie and Tibshirani, 2010).

    It lowers `model(coef) + l1 * sum(abs(coef))` in place, keeping the model's `gradient` true.
    Returns whether a cycle moved the fitted values by less than the root of `threshold`.
    """
    for _ in range(cycles):
        moved = 0.0
        for j in range(len(coef)):
            curvature = hessian[j, j]
            if curvature <= 0:
                continue
            pull = coef[j] * curvature - gradient[j]
            shrunk = (pull - min(max(pull, -l1), l1)) / curvature
            change = shrunk - coef[j]
            if change != 0:
                coef[j] = shrunk
                moved += change * change * curvature
                for k in range(len(coef)):
                    gradient[k] += hessian[j, k] * change
        if moved <= threshold:
            return True
    return False
