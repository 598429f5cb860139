"""The last digits of a least-squares fit, from gradients in twice the working precision."""

import math
from collections.abc import Iterator

import numpy as np

from fastgd._engines.landscape import Landscape
from fastgd._inputs.hessian import Factor
from fastgd._inputs.local import SMALL
from fastgd._inputs.summary import EPS
from fastgd._solvers.line_search import Point
from fastgd._solvers.preconditioners import inner, newton_step

MAX_STEPS = 8
# Relative errors worth an extended pass, which takes about as long as ten ordinary ones.
_ERROR_IF_SMALL, _ERROR = 1e-13, 1e-9


def is_worthwhile(landscape: Landscape, factor: Factor, point: Point, size: float) -> bool:
    """Whether rounding may have cost digits. `size` is the length of the scaled weights."""
    data, width = landscape.data, landscape.data.d + 1
    residual = (2 * point.cost / data.n) ** 0.5
    error = EPS * (factor.condition**0.5 * size + factor.condition * residual)
    # The intercept is a difference, which magnifies the coefficients' errors.
    centre = landscape.objective.centre[:width]
    offsets = centre * landscape.objective.inverse_spread[:width]
    intercept = abs(point.weights[-1] - inner(centre, point.weights)) + 1e-3 * size
    allowed = _ERROR_IF_SMALL if data.cells <= SMALL else _ERROR
    error += EPS * abs(point.weights[-1]) / 4
    return bool(error > allowed * size or error * np.abs(offsets).max() > allowed * intercept)


def refine(
    landscape: Landscape, factor: Factor, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, float, float]]:
    """Newton's method in the user's units, where each weight is rounded on its own.

    Yields the weights, their cost and their squared distance from the optimum beyond what
    rounding them explains: first for the start, then for as long as steps help.
    """
    data, objective, d = landscape.data, landscape.objective, landscape.data.d
    centre = objective.centre[: d + 1].copy()
    centre[d] = 0
    lengths = landscape.spread + np.abs(centre)
    spreads, last_change = landscape.spread[:d], math.inf
    for _ in range(MAX_STEPS):
        sums = np.array([math.fsum(row) for row in data.extended_sums(weights, centre).tolist()])
        gradient = sums[: d + 1] * objective.norm[: d + 1] + objective.l2[: d + 1] * weights
        step = newton_step(landscape, factor, gradient)
        cost = sums[d + 1] * objective.cost_norm + landscape.penalty(weights[:d])
        rounding = (2 * EPS * inner(np.abs(weights), lengths)) ** 2
        yield weights, cost, max(inner(gradient, step) - rounding, 0.0)
        step[d] -= inner(centre, step)
        change = float(np.abs(step[:d] * spreads).max())
        is_last_bit = (np.abs(step) <= EPS * np.abs(weights) + EPS**2 * change).all()
        if is_last_bit or change >= last_change / 2 or (weights - step == weights).all():
            return
        weights, last_change = weights - step, change
