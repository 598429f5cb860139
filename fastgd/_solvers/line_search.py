"""Line searches, for the self-tuning descent."""

import numpy as np

from fastgd._linalg.vectors import EPS, inner
from fastgd._objective.point import Evaluate, Point

_MAX_TRIALS = 100  # enough strides to cross every size that data may have
_NEAR_ENOUGH = 0.01  # a step size this near to 1 leaves 1e-4 of the gain for the next step
_FLATTER = 0.8  # the strong Wolfe condition on the slope (Nocedal and Wright, chapter 3)
STRIDE = 8.0  # the factor between trials, until the lowest point is bracketed
_NARROWEST, _SHORTEST = 1e-9, 1e-30  # a bracket, and a step size, that are not worth refining
_COST_ROUNDING = 64 * EPS  # relative: a long sum's error, with a margin
_MARGIN = 0.1  # a trial keeps this share of the bracket from each end, so that it always shrinks


def exact_search(evaluate: Evaluate, point: Point, direction: np.ndarray) -> Point:
    """The lowest point on the line, for a quadratic cost: one pass fixes the parabola."""
    slope = inner(point.gradient, direction)
    if not slope < 0:
        return point
    trial = evaluate(point.weights + direction)
    curvature = inner(trial.gradient - point.gradient, direction)
    if not curvature > 0:
        return point
    step_size = -slope / curvature
    if abs(step_size - 1) < _NEAR_ENOUGH:
        return trial
    return evaluate(point.weights + step_size * direction)


def wolfe_search(
    evaluate: Evaluate, point: Point, direction: np.ndarray, step_size: float
) -> Point:
    """A point where a convex cost is lower and flatter. Slopes outlast costs in rounding."""
    start = inner(point.gradient, direction)
    if not start < 0:
        return point
    low, low_slope, best = 0.0, start, point
    high, high_slope = np.inf, 0.0
    for trials in range(_MAX_TRIALS):
        trial = evaluate(point.weights + step_size * direction)
        slope = inner(trial.gradient, direction)
        is_lower = slope <= 0 or trial.cost <= point.cost * (1 + _COST_ROUNDING)
        if abs(slope) <= -_FLATTER * start and is_lower:
            return trial
        if slope < 0:
            low, low_slope, best = step_size, slope, trial
        else:
            high, high_slope = step_size, slope
        if high == np.inf:
            step_size *= STRIDE
        elif high - low < _NARROWEST * high or high < _SHORTEST:
            break
        elif low == 0 and trials > 1:  # beyond all rows the slope is constant, and tells nothing
            step_size /= STRIDE ** (trials - 1)
        elif high > STRIDE * low > 0:
            step_size = (low * high) ** 0.5
        else:
            secant = low_slope / (low_slope - high_slope)
            step_size = low + (high - low) * min(max(secant, _MARGIN), 1 - _MARGIN)
    return best
