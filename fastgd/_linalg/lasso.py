"""Minimising a quadratic plus an L1 penalty from its Hessian: quick, if well conditioned."""

import numpy as np

from fastgd._kernels.algebra import shrink_coordinates
from fastgd._linalg.cholesky import factor_lower, solve_lower

_ROUNDS = 4  # a problem that needs more is better left to the active-set method
# A round's cycles of coordinate descent take about the time of a Cholesky factorisation:
# a cycle costs d² and the factorisation a multiple of d³, so their number grows with d.
_LEAST_CYCLES = 30
_COLUMNS_PER_EXTRA_CYCLE = 8
# In a round. Each costs a factorisation and drops only one column; cycles drop many at once.
_NEWTON_STEPS = 10
# Relative, on the diagonal, so that along dependent columns a step runs on to a zero. Some hundreds
# of epsilons: enough to outweigh rounding, too little to bend the step in other directions.
_NUDGE = 1e-13


def by_coordinates(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float, threshold: float
) -> bool:
    """Move `coef` and the quadratic's `gradient` in place, and say whether they settled.

    Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds which columns to use.
    Newton's method on those then does not mind their correlation.
    """
    cycles = _LEAST_CYCLES + len(coef) // _COLUMNS_PER_EXTRA_CYCLE
    for _ in range(_ROUNDS):
        has_settled = shrink_coordinates(hessian, gradient, coef, l1, cycles, threshold)
        is_solved = _solve_on_support(hessian, gradient, coef, l1)
        if has_settled and is_solved:
            return True
    return False


def _solve_on_support(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float
) -> bool:
    """Take Newton's steps until one is the last. False if they run out first."""
    for _ in range(_NEWTON_STEPS):
        is_last = _newton_step(hessian, gradient, coef, l1)
        if is_last:
            return True
    return False


def _newton_step(hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float) -> bool:
    """Step with the signs held. False if a coefficient reached zero, and so cut the step short."""
    support = np.flatnonzero(coef)
    if not len(support):
        return True
    rows = hessian[support]
    block = rows.take(support, axis=1)
    diagonal = slice(None, None, len(support) + 1)
    block.flat[diagonal] *= 1 + _NUDGE
    if not factor_lower(block, n_threads=1):
        return True
    step = solve_lower(block, -gradient[support] - l1 * np.sign(coef[support]))
    closing = -step / coef[support]  # the share of each one's way to zero that the step covers
    first = closing.argmax()
    has_arrived = bool(closing[first] <= 1)
    if not has_arrived:
        step /= closing[first]
        step[first] = -coef[support[first]]
    coef[support] += step
    gradient += np.einsum("i,ij->j", step, rows)
    return has_arrived
