"""Where a run of textbook steps was heading when it ended."""

import math

import numpy as np

from fastgd._history import History
from fastgd._linalg.vectors import EPS
from fastgd._objective import Objective
from fastgd._objective.spectrum import decay
from fastgd._solvers.task import Textbook

_LEAST_ROWS = 4  # in a quarter of the run, to tell a trend from noise
_LEAST_FALL = 0.25  # of the peaks of an oscillation, as a share of its range
_ROUNDING = 16 * EPS  # relative: weights that jitter in their last four bits are at rest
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


def steps_needed(objective: Objective, rate: float, weights: np.ndarray, threshold: float) -> float:
    """About how many more steps of plain descent bring the gradient under `threshold`."""
    coordinates = objective.coordinates
    eigenvalues, travel = objective.spectrum.travel_from(weights)
    gradients = eigenvalues[:, None] * travel / coordinates.inverse_scale**2  # one for each mode
    gradients -= gradients[:, -1:] * coordinates.offset
    norms = np.linalg.norm(gradients * coordinates.inverse_spread, axis=1)
    allowed = threshold**0.5 / max(len(norms), 1)  # then they cannot add up to more
    is_too_large = norms > allowed
    decays = decay(rate * eigenvalues)[is_too_large]
    if (decays >= 0).any():
        return math.inf
    return float(np.max(np.log(allowed / norms[is_too_large]) / decays, initial=0))


def sure_fall(objective: Objective, weights: np.ndarray) -> float:
    """The cost is at least so far above its minimum: one step on scaled columns lowers it so."""
    evaluate = objective.evaluator(is_repeated=True)
    offset, unit_step = objective.coordinates.offset, objective.coordinates.inverse_spread**2
    point = evaluate(weights)
    centred_gradient = point.gradient - point.gradient[-1] * offset
    lowest = point.cost
    for size in _TRIAL_STEPS:
        trial = weights - size * unit_step * centred_gradient
        shrinkage = size * unit_step[:-1] * objective.penalty.l1
        trial[:-1] -= trial[:-1].clip(-shrinkage, shrinkage)
        trial[-1] -= ((trial - weights) * offset).sum()  # the step was taken on centred columns
        lowest = min(lowest, evaluate(trial).cost)
    return point.cost - lowest


def _noise_floor(objective: Objective, textbook: Textbook, rate: float, mean_loss: float) -> float:
    """About how far above its minimum mini-batches hold the cost, at this rate.

    Each weight adds a quarter of its rate times its gradient's variance (the stationary state in
    Mandt, Hoffman and Blei, "Stochastic gradient descent as approximate Bayesian inference", 2017).
    """
    coordinates = objective.coordinates
    curvature = coordinates.spread**2 + objective.loss.multiple * coordinates.offset**2
    curvature *= coordinates.inverse_scale**2
    variance = 2 * mean_loss * curvature / (textbook.batch_size or 1)
    if textbook.optimizer.is_adaptive:  # it divides each rate by the gradient's deviation
        return rate * float(np.sqrt(variance).sum()) / 4
    return textbook.optimizer.gain * rate * float(variance.sum()) / 4


def is_at_noise_floor(
    objective: Objective, textbook: Textbook, history: History, rate: float
) -> bool:
    """Whether noise explains how far a mini-batch run ends above its minimum.

    Averaging the late weights cancels their noise, but not a way that is still to go.
    """
    rows = _quarters(history, 3, 4)
    costs = history.cost[rows]
    mean_coef, mean_intercept = history.coef[rows].mean(axis=0), history.intercept[rows].mean()
    average = objective.coordinates.from_user(mean_coef, mean_intercept)
    cost = objective.evaluator(is_repeated=True)(average).cost
    mean_loss = max(cost - objective.penalty_at(average), 0.0)
    # Uneven rows and a short last batch make more noise than theory expects.
    floor = max(_noise_floor(objective, textbook, rate, mean_loss), costs.mean() - cost)
    margin = _AVERAGE_MARGIN if len(costs) >= _LEAST_ROWS else _ONE_STEP_MARGIN
    return bool(sure_fall(objective, average) <= margin * floor)
