"""Minimising a quadratic plus an L1 penalty from its Hessian: quick, if well conditioned."""

import numpy as np

from fastgd._kernels.algebra import shrink_coordinates
from fastgd._linalg.factor import factor_lower, solve_lower

_ROUNDS = 4  # a problem that needs more is better left to the active-set method
_NEWTON_STEPS = 10  # in a round; each drops one column, or is the last
_NUDGE = 1e-13  # on the diagonal, so that along dependent columns a step runs on to a zero


def by_coordinates(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float, threshold: float
) -> bool:
    """Move `coef` and the quadratic's `gradient` in place, and say whether they settled.

    Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds which columns to use.
    Newton's method on those then does not mind their correlation.
    """
    sweeps = 30 + len(coef) // 8  # about the time of a Cholesky factorisation
    for _ in range(_ROUNDS):
        settled = shrink_coordinates(hessian, gradient, coef, l1, sweeps, threshold)
        steps = (_solve_on_support(hessian, gradient, coef, l1) for _ in range(_NEWTON_STEPS))
        if any(steps) and settled:
            return True
    return False


def _solve_on_support(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float
) -> bool:
    """Newton's step with the signs held, as far as the first zero. Says whether it got there."""
    support = np.flatnonzero(coef)
    if not len(support):
        return True
    rows = hessian[support]
    block = rows.take(support, axis=1)
    block.flat[:: len(support) + 1] *= 1 + _NUDGE
    if not factor_lower(block):
        return True
    step = solve_lower(block, -gradient[support] - l1 * np.sign(coef[support]))
    closing = -step / coef[support]
    first = closing.argmax()
    has_arrived = bool(closing[first] <= 1)
    if not has_arrived:
        step /= closing[first]
        step[first] = -coef[support[first]]
    coef[support] += step
    gradient += np.einsum("i,ij->j", step, rows)
    return has_arrived
