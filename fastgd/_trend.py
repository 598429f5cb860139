"""Where a run was heading when it ended, for the runs of which theory says too little."""

import numpy as np

from fastgd._engines.landscape import Landscape
from fastgd._history import History
from fastgd._kernels.step import measure
from fastgd._linalg.vectors import EPS
from fastgd._options import Settings

_LEAST_ROWS = 4  # in a quarter of the run, to tell a trend from noise
_LEAST_FALL = 0.25  # of the peaks of an oscillation, as a share of its range
_ROUNDING = 16 * EPS
_TRIAL_STEPS = 1, 1 / 4, 1 / 16  # the first is Newton's step if the columns are uncorrelated
# How many times its floor noise may reach. A squared normal exceeds 10 once in 600.
_ONE_STEP_MARGIN, _AVERAGE_MARGIN = 10, 2


def _quarters(history: History, first: int, last: int) -> slice:
    """The rows from the start of one quarter of the run to the end of another, counted from 1."""
    steps, end = history.iteration, int(history.iteration[-1])
    start = steps.searchsorted(end * (first - 1) // 4)
    return slice(start, steps.searchsorted(end * last // 4, side="right"))


def is_falling(history: History, is_noisy: bool) -> bool | None:
    """Whether the cost still fell in the last half of a run. None if too little is recorded.

    Noisy costs must fall by more than their noise. Of others the peaks must fall, since momentum
    oscillates.
    """
    early, middle, late = (history.cost[_quarters(history, k, k)] for k in (2, 3, 4))
    if min(len(early), len(middle), len(late)) < _LEAST_ROWS:
        return None
    if is_noisy:
        return bool(late.max() < early.min() and late.mean() < middle.min())
    lowest = min(early.min(), late.min())
    return bool(early.max() - late.max() > _LEAST_FALL * (early.max() - lowest))


def is_at_rest(history: History) -> bool:
    """Whether only rounding moved the weights in the last half of a run."""
    rows = _quarters(history, 3, 4)
    coef, intercept = history.coef[rows], history.intercept[rows]
    if len(coef) < _LEAST_ROWS:
        return False
    moved = max(np.ptp(coef, axis=0).max(), np.ptp(intercept))
    return bool(moved <= _ROUNDING * max(np.abs(coef[-1]).max(), abs(intercept[-1])))


def cost_and_gradient(
    landscape: Landscape, settings: Settings, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """At weights as a run holds them, by a pass over the data. The gradient is without `l1`."""
    sweeper, objective = landscape.source("fused", settings.huber_delta)
    padded, gradient = landscape.data.zeros(), landscape.data.zeros()
    padded[: len(weights)] = weights
    cost, _ = measure(objective, padded, sweeper(padded), gradient)
    return cost, gradient[: len(weights)]


def sure_gain(landscape: Landscape, settings: Settings, weights: np.ndarray) -> float:
    """The cost is at least so far above its minimum: one step on scaled columns gains this."""
    objective, width = landscape.objective, len(weights)
    cost, gradient = cost_and_gradient(landscape, settings, weights)
    mean, reach = objective.mean[:width], objective.inverse_spread[:width] ** 2
    centred_gradient = gradient - gradient[-1] * mean
    lowest = cost
    for size in _TRIAL_STEPS:
        trial = weights - size * reach * centred_gradient
        shrinkage = size * reach * objective.l1[:width]
        trial -= trial.clip(-shrinkage, shrinkage)
        trial[-1] -= ((trial - weights) * mean).sum()  # the step was taken on centred columns
        lowest = min(lowest, cost_and_gradient(landscape, settings, trial)[0])
    return cost - lowest


def _noise_floor(landscape: Landscape, settings: Settings, rate: float, loss: float) -> float:
    """About how far above its minimum mini-batches hold the cost, at this rate and mean loss.

    Each weight adds a quarter of its rate times its gradient's variance (the stationary state in
    Mandt, Hoffman and Blei, "Stochastic gradient descent as approximate Bayesian inference", 2017).
    """
    objective, width = landscape.objective, len(landscape.spread)
    curvature = landscape.spread**2 + settings.loss_factor * objective.mean[:width] ** 2
    curvature *= objective.inverse_scale[:width] ** 2
    variance = 2 * loss * curvature / (settings.batch_size or 1)
    if settings.optimizer == "adam":  # it divides each rate by the gradient's deviation
        return rate * float(np.sqrt(variance).sum()) / 4
    gain = 1 if settings.optimizer == "gd" else 1 / (1 - settings.momentum)
    return gain * rate * float(variance.sum()) / 4


def is_at_noise_floor(
    landscape: Landscape, settings: Settings, history: History, rate: float
) -> bool:
    """Whether noise explains how far a mini-batch run ends above its minimum.

    Averaging the late weights cancels their noise, but not a way that is still to go.
    """
    rows = _quarters(history, 3, 4)
    costs, coef = history.cost[rows], history.coef[rows].mean(axis=0)
    average = landscape.from_user(coef, history.intercept[rows].mean())
    cost, _ = cost_and_gradient(landscape, settings, average)
    loss = max(cost - landscape.penalty(coef), 0.0)
    # Uneven rows and a short last batch make more noise than theory expects.
    floor = max(_noise_floor(landscape, settings, rate, loss), costs.mean() - cost)
    margin = _AVERAGE_MARGIN if len(costs) >= _LEAST_ROWS else _ONE_STEP_MARGIN
    return bool(sure_gain(landscape, settings, average) <= margin * floor)
