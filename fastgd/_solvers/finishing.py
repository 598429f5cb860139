"""Finishing touches on a fit that has converged. One that raises the cost is dropped."""

import math

import numpy as np

from fastgd._data.local import SMALL
from fastgd._engines.landscape import Landscape
from fastgd._linalg.factor import Factor
from fastgd._linalg.vectors import EPS, add_inner_exactly, inner
from fastgd._solvers.point import Evaluate, Point
from fastgd._solvers.preconditioner import Preconditioner
from fastgd._solvers.rounding import Rounding

_MOST_RISE = 1e-6  # of the cost: shorter coefficients are not worth more, even as rounding
_INTERCEPT_ERROR = 4 * EPS  # relative to the offsets that it takes up
_MAX_REFINEMENTS = 8
# Relative errors worth an extended pass, which takes about as long as ten ordinary ones.
_ERROR_IF_SMALL, _ERROR = 1e-13, 1e-9
# An extended pass fills in the zeros of sparse data: up to so many cells, or for each one stored.
_MOST_FILLED, _MOST_FILLING = 2**24, 20
_LEAST_INTERCEPT = 1e-3  # of the scaled coefficients: a smaller one is not owed all its digits


def with_minimum_norm(
    evaluate: Evaluate, point: Point, preconditioner: Preconditioner, rounding: Rounding
) -> Point:
    """The same fit with the shortest coefficients.

    At the edge of rank no such thing is defined, and what the factor offers has another fit.
    """
    weights = preconditioner.minimum_norm(point.weights)
    if weights is point.weights or _blurs_the_fit(weights, point, rounding):
        return point
    shortest = evaluate(weights)
    if rounding.is_rise(point, shortest, _MOST_RISE):
        shortest = evaluate(weights - preconditioner.solve(shortest.gradient))
    return point if rounding.is_rise(point, shortest, _MOST_RISE) else shortest


def _blurs_the_fit(weights: np.ndarray, point: Point, rounding: Rounding) -> bool:
    """Whether these weights bring more rounding errors, and so many that their cost means little.

    Shorter in the user's units can be far longer in scaled ones.
    """
    harmless = _MOST_RISE * (rounding.residual(point) ** 2 + _MOST_RISE * rounding.target)
    return rounding.fit_error(weights) > max(2 * rounding.fit_error(point.weights), harmless**0.5)


def _user_intercept(landscape: Landscape, weights: np.ndarray) -> float:
    coef = weights[:-1]
    return add_inner_exactly(weights[-1], -coef, landscape.objective.centre[: len(coef)])


def _centred(landscape: Landscape, coef: np.ndarray, intercept: float) -> np.ndarray:
    centre = landscape.objective.centre[: len(coef)]
    return np.append(coef, add_inner_exactly(intercept, coef, centre))


def as_returned(evaluate: Evaluate, landscape: Landscape, point: Point, threshold: float) -> Point:
    """With the intercept rounded in the user's units, where large offsets make that matter."""
    coef = point.weights[:-1]
    offsets = inner(np.abs(coef), np.abs(landscape.objective.centre[: len(coef)]))
    if (_INTERCEPT_ERROR * offsets) ** 2 <= threshold:
        return point
    intercept = _user_intercept(landscape, point.weights)
    return evaluate(_centred(landscape, coef, intercept))._replace(intercept=intercept)


def may_have_lost_digits(
    landscape: Landscape, preconditioner: Preconditioner, point: Point, rounding: Rounding
) -> bool:
    """Whether a least-squares fit is worth refining."""
    data, factor, width = landscape.data, preconditioner.inverse, landscape.data.d + 1
    if not (preconditioner.is_exact and isinstance(factor, Factor)):
        return False
    if data.n * data.d > max(_MOST_FILLED, _MOST_FILLING * data.cells):
        return False
    # The usual bound for least squares (Higham, 2002, chapter 20), and the rounding of y.
    size = rounding.size(point.weights) or landscape.target_spread
    residual = (2 * point.cost / data.n) ** 0.5
    error = EPS * (factor.condition**0.5 * size + factor.condition * residual)
    error += EPS * abs(point.weights[-1]) / 4
    # The intercept is a difference, which magnifies the coefficients' errors.
    centre = landscape.objective.centre[:width]
    magnification = np.abs(centre * landscape.objective.inverse_spread[:width]).max()
    intercept = abs(point.weights[-1] - inner(centre, point.weights)) + _LEAST_INTERCEPT * size
    allowed = _ERROR_IF_SMALL if data.cells <= SMALL else _ERROR
    return bool(error > allowed * size or error * magnification > allowed * intercept)


def refinements(landscape: Landscape, preconditioner: Preconditioner, point: Point) -> list[Point]:
    """Iterative refinement in the user's units, with gradients in twice the working precision.

    Returns the start as it would be returned, and then each step for as long as steps help.
    """
    data, objective, d = landscape.data, landscape.objective, landscape.data.d
    centre, spread = objective.centre[: d + 1], landscape.spread[:d]
    weights = np.append(point.weights[:-1], _user_intercept(landscape, point.weights))
    points, last_change = [], math.inf
    for _ in range(_MAX_REFINEMENTS):
        sums = np.array([math.fsum(row) for row in data.extended_sums(weights, centre).tolist()])
        gradient = sums[: d + 1] * objective.norm[: d + 1] + objective.l2[: d + 1] * weights
        cost = sums[d + 1] * objective.cost_norm + landscape.penalty(weights[:d])
        centred = _centred(landscape, weights[:d], weights[d])
        points.append(Point(centred, cost, gradient, point.size, float(weights[d])))
        step = preconditioner.solve(gradient)
        step[d] -= inner(centre, step)
        change = float(np.abs(step[:d] * spread).max())
        is_last_bit = (np.abs(step) <= EPS * np.abs(weights) + EPS**2 * change).all()
        if is_last_bit or change >= last_change / 2 or (weights - step == weights).all():
            break
        weights, last_change = weights - step, change
    return points
