"""Line searches, for the self-tuning descent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgd._inputs.summary import EPS
from fastgd._solvers.preconditioners import inner

_MAX_TRIALS = 100


class Point(NamedTuple):
    weights: np.ndarray
    cost: float
    gradient: np.ndarray  # without the L1 penalty
    size: float  # of the gradient, scaled and squared
    is_swept: bool = True  # or else interpolated between two points that were


Evaluate = Callable[[np.ndarray], Point]


def exact_search(evaluate: Evaluate, point: Point, heading: np.ndarray) -> Point:
    """The lowest point on the line, for a quadratic cost: one sweep fixes the parabola."""
    slope = inner(point.gradient, heading)
    if not slope < 0:
        return point
    trial = evaluate(point.weights + heading)
    change = trial.gradient - point.gradient
    if not (curvature := inner(change, heading)) > 0:
        return point
    length = -slope / curvature
    if abs(length - 1) < 1e-3:
        return trial
    weights = point.weights + length * heading
    cost = trial.cost - (length - 1) ** 2 * curvature / 2
    if length > 8 or cost < 1e-3 * trial.cost:  # either would magnify rounding errors
        return evaluate(weights)
    return Point(weights, cost, point.gradient + length * change, np.nan, is_swept=False)


def wolfe_search(evaluate: Evaluate, point: Point, heading: np.ndarray, length: float) -> Point:
    """A point where a convex cost is lower and flatter. Slopes outlast costs in rounding."""
    start = inner(point.gradient, heading)
    low, low_slope, high, high_slope, best = 0.0, start, np.inf, 0.0, point
    for _ in range(_MAX_TRIALS if start < 0 else 0):
        trial = evaluate(point.weights + length * heading)
        slope = inner(trial.gradient, heading)
        if abs(slope) <= -0.8 * start and (slope <= 0 or trial.cost <= point.cost * (1 + 64 * EPS)):
            return trial
        if slope < 0:
            low, low_slope, best = length, slope, trial
        else:
            high, high_slope = length, slope
        if high == np.inf:
            length *= 8
        elif high - low < 1e-9 * high or (not low and high < 1e-30):
            break
        else:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return best
