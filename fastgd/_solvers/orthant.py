"""Steps under an L1 penalty that take one pass each, for when very many columns are in use.

This is orthant-wise L-BFGS (Andrew and Gao, 2007).
"""

from collections.abc import Callable

import numpy as np

from fastgd._kernels.algebra import two_loop_recursion
from fastgd._linalg.vectors import inner, scattered
from fastgd._objective.point import Point
from fastgd._objective.preconditioner import Preconditioner
from fastgd._solvers.line_search import STRIDE

_QUASI_NEWTON_TRIALS = 4  # halvings, after which the plain direction is the better bet
_TRIALS = 60  # in all: by then a step is below the last bit of a weight
_STILL_STEEP = 0.9  # a step that leaves this share of the slope is tried at greater length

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
    signs[-1] = 0  # the intercept may cross zero
    free = np.append(np.flatnonzero(signs), len(signs) - 1)
    solve = preconditioner.restricted(free).solve
    downhill, signs = -least[free], signs[free]

    plain = solve(downhill)
    direction = plain.copy()
    triples = [
        (step, change, solve(change))
        for step, change in pairs.take(free, axis=2)
        if inner(step, change) > 0
    ]
    if triples:
        two_loop_recursion(np.array(triples), downhill, direction)

    def attempt_along(direction: np.ndarray) -> Point | None:
        moved = weights[free] + direction
        moved[moved * signs < 0] = 0
        return attempt(scattered(moved, free, len(weights)))

    def is_as_steep(after: Point) -> bool:
        slope = inner(after.least_subgradient(l1)[free], direction)
        return slope < -_STILL_STEEP * inner(downhill, direction) < 0

    if after := attempt_along(direction):
        # Far from the data a robust cost is a slope, not a bowl, and unit steps would crawl.
        while not triples and is_as_steep(after):
            direction *= STRIDE
            further = attempt_along(direction)
            if further is None or further.cost >= after.cost:
                break
            after = further
        return after
    for trial in range(1, _TRIALS):
        direction = plain if trial == _QUASI_NEWTON_TRIALS else direction / 2
        if after := attempt_along(direction):
            return after
    return point
