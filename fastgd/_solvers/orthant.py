"""Steps under an L1 penalty that take one pass each, for when very many columns are in use.

This is orthant-wise L-BFGS (Andrew and Gao, 2007).
"""

from collections.abc import Callable

import numpy as np

from fastgd._kernels.algebra import quasi_newton
from fastgd._solvers.point import Point
from fastgd._solvers.preconditioner import Preconditioner

_QUASI_NEWTON_TRIALS, _TRIALS = 4, 60

# Gives the point at these weights if its cost is lower than the current one's.
Attempt = Callable[[np.ndarray], Point | None]


def orthant_step(
    attempt: Attempt, point: Point, l1: float, pairs: np.ndarray, preconditioner: Preconditioner
) -> Point:
    """A quasi-Newton step on the coefficients that are free to move, each stopping at zero.

    In the preconditioner's block only the columns in use move: the caller settles which they are.
    """
    least, weights = point.least_subgradient(l1), point.weights
    signs = np.sign(np.where(weights != 0, weights, -least))
    if preconditioner.inverse is not None:
        signs[preconditioner.columns] = np.sign(weights[preconditioner.columns])
    is_free = signs != 0
    is_free[-1], signs[-1] = True, 0  # the intercept may cross zero
    solve = preconditioner.restricted(is_free).solve

    downhill = -least * is_free
    plain = solve(downhill)
    direction = plain.copy()
    masked = pairs * is_free
    masked = masked[np.einsum("kj,kj->k", masked[:, 0], masked[:, 1]) > 0]
    if len(masked):
        triples = np.array([(step, change, solve(change)) for step, change in masked])
        quasi_newton(triples, downhill, direction)
    for trial in range(_TRIALS):
        if trial == _QUASI_NEWTON_TRIALS:
            direction = plain
        moved = weights + direction
        moved[moved * signs < 0] = 0
        if after := attempt(moved):
            return after
        direction /= 2
    return point
