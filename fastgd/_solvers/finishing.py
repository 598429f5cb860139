"""Finishing touches on a fit that has converged. One that raises the cost is dropped."""

import math
from typing import Any

import numpy as np

from fastgd._cost_model import SERIAL_CELLS
from fastgd._linalg.factor import Factor
from fastgd._linalg.schur import SchurFactor
from fastgd._linalg.vectors import EPS, inner
from fastgd._objective import Objective
from fastgd._objective.point import Evaluate, Point
from fastgd._objective.preconditioner import Preconditioner
from fastgd._solvers.rounding import Rounding

_MOST_RISE = 1e-6  # of the cost: shorter coefficients are not worth more, even as rounding
INTERCEPT_ERROR = 4 * EPS  # relative to the offsets that it takes up
_TARGET_ERROR = EPS / 4  # relative to the mean of y: what rounding leaves on average
_MAX_REFINEMENTS = 8  # each gains at least a few digits, or is the last
# Relative errors worth an extended pass, which takes about as long as ten ordinary ones.
_ERROR_IF_SMALL, _ERROR = 1e-13, 1e-9
# An extended pass fills in the zeros of sparse data: up to so many cells, or for each one stored.
_MOST_FILLED, _MOST_FILLING = 2**24, 20
_LEAST_INTERCEPT = 1e-3  # of the scaled coefficients: a smaller one is not owed all its digits


def with_minimum_norm(
    evaluate: Evaluate, point: Point, preconditioner: Preconditioner, rounding: Rounding
) -> Point:
    """The same fit with the coefficients of minimum norm.

    At the edge of rank no such thing is defined, and what the factor offers has another fit.
    """
    weights = preconditioner.minimum_norm(point.weights)
    if weights is point.weights or _blurs_the_fit(weights, point, rounding):
        return point
    minimal = evaluate(weights)
    if rounding.is_rise(point, minimal, _MOST_RISE):
        minimal = evaluate(weights - preconditioner.solve(minimal.gradient))
    return point if rounding.is_rise(point, minimal, _MOST_RISE) else minimal


def _blurs_the_fit(weights: np.ndarray, point: Point, rounding: Rounding) -> bool:
    """Whether these weights bring more rounding errors, and so many that their cost means little.

    Shorter in the user's units can be far longer in scaled ones.
    """
    harmless = _MOST_RISE * (rounding.residual(point) ** 2 + _MOST_RISE * rounding.target)
    return rounding.fit_error(weights) > max(2 * rounding.fit_error(point.weights), harmless**0.5)


def with_last_step(evaluate: Evaluate, point: Point, preconditioner: Preconditioner) -> Point:
    """One more step by a rough factor, for the digits that an exact one gives beyond `tol`.

    It at least halves the distance from the optimum, so the point's gradient remains a bound.
    """
    step = preconditioner.solve(point.gradient)
    weights = point.weights - step
    changes_the_cost = inner(point.gradient, step) > EPS * point.cost
    return evaluate(weights) if changes_the_cost else point._replace(weights=weights)


def as_returned(evaluate: Evaluate, objective: Objective, point: Point, threshold: float) -> Point:
    """With the intercept rounded in the user's units, where large offsets make that matter."""
    coordinates, coef = objective.coordinates, point.weights[:-1]
    offsets = inner(np.abs(coef), np.abs(coordinates.centre[:-1]))
    if (INTERCEPT_ERROR * offsets) ** 2 <= threshold:
        return point
    intercept = coordinates.exact_intercept(point.weights)
    return evaluate(coordinates.from_user_exactly(coef, intercept))._replace(intercept=intercept)


def may_have_lost_digits(
    objective: Objective, preconditioner: Preconditioner, point: Point, rounding: Rounding
) -> bool:
    """Whether this is a least-squares fit that is worth refining."""
    if not can_refine(objective, preconditioner):
        return False
    coordinates, level = objective.coordinates, point.weights[-1]
    size = rounding.scaled_norm(point.weights) or coordinates.target_spread
    _, intercept = coordinates.to_user(point.weights)
    return bool(has_lost_digits(objective, preconditioner, size, point.cost, level, intercept))


def can_refine(objective: Objective, preconditioner: Preconditioner) -> bool:
    data, factor = objective.data, preconditioner.inverse
    is_by_columns = isinstance(factor, Factor | SchurFactor)
    if not (objective.is_quadratic and preconditioner.is_whole and is_by_columns):
        return False
    return data.n * data.d <= max(_MOST_FILLED, _MOST_FILLING * data.cells)


def has_lost_digits(
    objective: Objective, exact: Preconditioner, size: Any, cost: Any, level: Any, intercept: Any
) -> Any:
    """For one fit, or for arrays with an entry for each of several.

    `size` is the length of its scaled coefficients, and `level` its intercept at the centre.
    """
    data, coordinates = objective.data, objective.coordinates
    # The usual bound for least squares (Higham, 2002, chapter 20), and the rounding of y.
    residual = (2 * cost / data.n) ** 0.5
    error = EPS * (exact.condition**0.5 * size + exact.condition * residual)
    error += _TARGET_ERROR * abs(level)
    # The intercept is a difference, which magnifies the coefficients' errors.
    magnification = np.abs(coordinates.centre * coordinates.inverse_spread).max()
    intercept_size = abs(intercept) + _LEAST_INTERCEPT * size
    allowed = _ERROR_IF_SMALL if data.n * data.d <= SERIAL_CELLS else _ERROR
    return (error > allowed * size) | (error * magnification > allowed * intercept_size)


def refinements(objective: Objective, preconditioner: Preconditioner, point: Point) -> list[Point]:
    """Iterative refinement in the user's units, with gradients in twice the working precision.

    Returns the start as it would be returned, and then each step for as long as steps help
    (as in Demmel, Hida, Riedy and Li, 2009).
    """
    coordinates = objective.coordinates
    user_weights = np.append(point.weights[:-1], coordinates.exact_intercept(point.weights))
    points: list[Point] = []
    last_change = math.inf
    for _ in range(_MAX_REFINEMENTS):
        points.append(_extended_point(objective, user_weights))
        coef_step, intercept_step = coordinates.to_user(preconditioner.solve(points[-1].gradient))
        step = np.append(coef_step, intercept_step)
        change = float(np.abs(coef_step * coordinates.spread[:-1]).max())
        is_last_bit = (np.abs(step) <= EPS * np.abs(user_weights) + EPS**2 * change).all()
        refined = user_weights - step
        if is_last_bit or change >= last_change / 2 or (refined == user_weights).all():
            break
        user_weights, last_change = refined, change
    return points


def _extended_point(objective: Objective, user_weights: np.ndarray) -> Point:
    coordinates = objective.coordinates
    terms = objective.data.extended_sums(user_weights, coordinates.centre)
    sums = np.array([math.fsum(row) for row in terms.tolist()])
    coef, intercept = user_weights[:-1], float(user_weights[-1])
    point = objective.point_from_sums(coordinates.from_user_exactly(coef, intercept), sums)
    return point._replace(intercept=intercept)
