"""The default `huber_delta`: 1.345 robust standard deviations of a robust fit's residuals.

It belongs to the data, so the fit that it comes from has no penalty.
"""

import numpy as np

from fastgd._cost_model import can_factor, factor_seconds
from fastgd._data import Data
from fastgd._kernels.losses import Huber
from fastgd._linalg.vectors import EPS
from fastgd._objective import NO_PENALTY, Objective, Scaling
from fastgd._solvers.checkpoint import Checkpoint, first_threshold
from fastgd._solvers.lbfgs import LBFGS
from fastgd._solvers.piles import distance_from_pile
from fastgd._solvers.residual_sizes import ResidualSizes, distinct, middle_of
from fastgd._solvers.task import StopRule, Task

# 0.6745 is the median size of standard normal noise. At 1.345 of its deviations Huber's loss is
# 95% as efficient as least squares (Holland and Welsch, 1977).
_PER_MEDIAN = 1.345 / 0.6745
_NO_LIMIT = 1e120  # above any residual of supported data, so the first fit is least squares
_MAX_ROUNDS = 200  # enough to come down from fill values
_AGREEMENT = 0.8  # a round that keeps this share of the last threshold is the final one
_ROUGH_TOL, _ROUGH_STEPS = 1e-3, 200  # finer than the medians, which are within 3%
_UNFACTORED_STEPS = 20  # the residuals then have their size; the weights may take thousands
_USUAL_ROUNDS = 3  # a threshold that goes on falling may be closing in on a pile
_LEAST_SPARE_ROWS = 3  # fewer residuals than this say little of the noise
_EXACT_SHARE = 1e-9  # of the spread of the fitted values: a smaller residual is no outlier
_COEF_ERROR, _INTERCEPT_ERROR = 4 * EPS, 64 * EPS  # what rounding those leaves in a residual
_LEAST_SHARE = 1e-60  # of the spread of y, which fill values can inflate by 1e40
_BRIEF_SECONDS = 0.1  # for a factor that tells the rank, and that the fits will want
_TALL = 10  # with so many rows for each column, the exact rank makes no difference
_PILE_SHARE = 0.1  # of the distance of the other targets from those that are piled up


def default_delta(objective: Objective) -> tuple[float, np.ndarray | None]:
    """The threshold, and the weights of the fit that it comes from, if they fit the objective."""
    columns = objective.occupied_columns()
    if columns is not None:
        delta, _ = default_delta(objective.on_columns(columns))
        return delta, None
    if objective.penalty != NO_PENALTY or objective.scaling is not Scaling.CENTRED:
        objective = objective.with_penalty(NO_PENALTY).with_scaling(Scaling.CENTRED)
    rank = _rank(objective)
    if objective.data.n >= rank + _LEAST_SPARE_ROWS and (found := _from_residuals(objective, rank)):
        return found
    return _from_target(objective), None


def _from_residuals(objective: Objective, rank: int) -> tuple[float, np.ndarray] | None:
    """Alternate rough fits and medians until they agree. None if too few rows are distinct.

    As many rows as the `rank` can be fitted exactly, whatever the noise. So half of the others
    must lie within the threshold, as in high-breakdown regression (Rousseeuw, 1984).
    """
    data, coordinates = objective.data, objective.coordinates
    enough = rank + _LEAST_SPARE_ROWS
    delta, pile_floor = _NO_LIMIT, 0.0
    weights = np.zeros(data.d + 1)
    for number in range(_MAX_ROUNDS):
        robust = objective.with_loss(Huber(delta))
        weights = _rough_fit(robust, weights)
        coef, intercept = coordinates.to_user(weights)
        sizes = ResidualSizes(data, coef, intercept, robust.residual_scale, enough)
        if number == 0 and len(sizes.closest.size) < enough:
            return None
        if number >= _USUAL_ROUNDS and not pile_floor:
            pile_floor = _PILE_SHARE * distance_from_pile(data, coef, intercept, rank)
        scale = max(_PER_MEDIAN * sizes.median(), sizes.median(leaving_out=rank))
        floor = max(_floor_for_exact_fit(objective, weights), pile_floor)
        earlier, delta = delta, float(max(scale, floor))
        if delta > _AGREEMENT * earlier:
            break
    return delta, weights


def _rough_fit(objective: Objective, weights: np.ndarray) -> np.ndarray:
    steps = _ROUGH_STEPS if can_factor(objective.data) else _UNFACTORED_STEPS
    task = Task(objective, StopRule(steps, _ROUGH_TOL), is_rough=True)
    solver = LBFGS(task, Checkpoint(0, weights, {}, first_threshold(objective, _ROUGH_TOL)))
    while solver.advance() is None:
        pass
    return solver.weights


def _floor_for_exact_fit(objective: Objective, weights: np.ndarray) -> float:
    """An exact fit to most rows would take the threshold down into the rounding noise."""
    scaled = np.abs(weights * objective.coordinates.spread)
    of_coef, of_intercept = scaled[:-1].max(), scaled[-1]
    rounding = _COEF_ERROR * of_coef + _INTERCEPT_ERROR * of_intercept
    spread = objective.coordinates.target_spread
    return max(_EXACT_SHARE * min(of_coef, spread), rounding, _LEAST_SHARE * spread, 1 / _NO_LIMIT)


def _rank(objective: Objective) -> int:
    """How many rows the weights can fit exactly, or more if that is not known."""
    hessian, data = objective.hessian, objective.data
    is_cheap = factor_seconds(data) <= _BRIEF_SECONDS and data.n < _TALL * data.d
    if (hessian.is_factored or is_cheap) and hessian.factored.inverse is not None:
        return hessian.factored.inverse.rank + hessian.fit_intercept
    return int(np.count_nonzero(objective.coordinates.spread))


def _targets(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """The values of y, and their weights. Only for data with few distinct rows."""
    return data.map_reduce(
        lambda block: distinct(block.y, block.weight),
        lambda a, b: distinct(*map(np.append, a, b)),
    )


def _median(values: np.ndarray, weight: np.ndarray) -> float:
    order = np.argsort(values)
    return float(values[order[middle_of(weight[order])]])


def _from_target(objective: Objective) -> float:
    """Where every row can be fitted exactly, only y itself has a scale to offer."""
    y, weight = _targets(objective.data)
    sizes = np.abs(y - _median(y, weight))
    differs = sizes > 0
    if not differs.any():
        return objective.coordinates.target_spread
    return _PER_MEDIAN * (_median(sizes, weight) or _median(sizes[differs], weight[differs]))
