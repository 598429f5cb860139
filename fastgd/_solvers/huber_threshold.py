"""The default `huber_delta`: 1.345 robust standard deviations of a robust fit's residuals.

It belongs to the data, so the fit that it comes from has no penalty.
"""

import numpy as np

from fastgd._data import Data
from fastgd._engines.choice import can_factor, factor_seconds
from fastgd._engines.landscape import Landscape
from fastgd._engines.plan import NEVER
from fastgd._engines.run import first_checkpoint
from fastgd._linalg.vectors import EPS, inner
from fastgd._solvers.hessian import hessian_of
from fastgd._solvers.piles import distance_from_pile
from fastgd._solvers.residual_sizes import ResidualSizes, distinct, middle_of
from fastgd._solvers.self_tuning import SelfTuning

_PER_MEDIAN = 1.345 / 0.6745  # 95% as efficient as least squares on normal noise
_NO_LIMIT, _MAX_ROUNDS = 1e120, 200
_AGREEMENT = 0.8  # a round that keeps this share of the last threshold is the final one
_ROUGH_TOL, _ROUGH_STEPS = 1e-3, 200
_UNFACTORED_STEPS = 20  # the residuals then have their size; the weights may take thousands
_USUAL_ROUNDS = 3
_LEAST_SPARE_ROWS = 3  # fewer residuals than this say little of the noise
_EXACT_SHARE = 1e-9  # of the spread of the fitted values
_SLOPE_ERROR, _LEVEL_ERROR = 4 * EPS, 64 * EPS  # in a residual, from coefficients and intercept
_LEAST_SHARE = 1e-60  # of the spread of y, which fill values can inflate by 1e40
_BRIEF_SECONDS = 0.1  # for a factor that tells the rank, and that the fits will want
_TALL = 10  # with so many rows for each column, the exact rank makes no difference
_PILE_SHARE = 0.1  # of the distance of the other targets from those that are piled up


def default_delta(landscape: Landscape) -> tuple[float, np.ndarray | None]:
    """The threshold, and the weights of the fit that it comes from, if there was one."""
    data, settings = landscape.data, landscape.settings
    if settings.l1 or settings.l2 or not settings.self_tuning:
        plain = settings._replace(optimizer="auto", l1=0.0, l2=0.0, standardize=False)
        landscape = Landscape(data, plain)
    rank = _rank(landscape)
    found = _from_residuals(landscape, rank) if data.n >= rank + _LEAST_SPARE_ROWS else None
    return found or (_from_target(landscape), None)


def _from_residuals(landscape: Landscape, rank: int) -> tuple[float, np.ndarray] | None:
    """Alternate rough fits and medians until they agree. None if too few rows are distinct.

    As many rows as the `rank` can be fitted exactly, whatever the noise. So half of the others
    must lie within the threshold, as in high-breakdown regression (Rousseeuw, 1984).
    """
    data, enough = landscape.data, rank + _LEAST_SPARE_ROWS
    delta, weights, pile_floor = _NO_LIMIT, np.zeros(data.d + 1), 0.0
    for number in range(_MAX_ROUNDS):
        weights = _rough_fit(landscape, delta, weights)
        coef = weights[:-1]
        intercept = weights[-1] - inner(coef, landscape.objective.centre[: data.d])
        sizes = ResidualSizes(data, coef, intercept, min(delta, landscape.target_spread), enough)
        if number == 0 and len(sizes.closest.size) < enough:
            return None
        if number >= _USUAL_ROUNDS and not pile_floor:
            pile_floor = _PILE_SHARE * distance_from_pile(data, coef, intercept, rank)
        scale = max(_PER_MEDIAN * sizes.median(), sizes.median(leaving_out=rank))
        floor = max(_floor_for_exact_fit(landscape, weights), pile_floor)
        earlier, delta = delta, float(max(scale, floor))
        if delta > _AGREEMENT * earlier:
            break
    return delta, weights


def _rough_fit(landscape: Landscape, delta: float, weights: np.ndarray) -> np.ndarray:
    steps = _ROUGH_STEPS if can_factor(landscape.data) else _UNFACTORED_STEPS
    settings = landscape.settings._replace(
        huber_delta=delta, tol=_ROUGH_TOL, max_iter=steps, step_tol=None
    )
    start = first_checkpoint(weights, landscape.threshold(settings))
    run = SelfTuning(landscape, settings, "fused", start, np.array([NEVER]), rough=True)
    list(run.bursts())
    return run.checkpoint().weights


def _floor_for_exact_fit(landscape: Landscape, weights: np.ndarray) -> float:
    """An exact fit to most rows would take the threshold down into the rounding noise."""
    scaled, spread = np.abs(weights * landscape.spread), landscape.target_spread
    slope, level = scaled[:-1].max(), scaled[-1]
    rounding = _SLOPE_ERROR * slope + _LEVEL_ERROR * level
    return max(_EXACT_SHARE * min(slope, spread), rounding, _LEAST_SHARE * spread, 1 / _NO_LIMIT)


def _rank(landscape: Landscape) -> int:
    """How many rows the weights can fit exactly, or more if that is not known."""
    hessian, data = hessian_of(landscape), landscape.data
    is_cheap = factor_seconds(data) <= _BRIEF_SECONDS and data.n < _TALL * data.d
    if (hessian.is_factored or is_cheap) and hessian.exact.inverse is not None:
        return hessian.exact.inverse.rank + hessian.fit_intercept
    return int(np.count_nonzero(landscape.spread))


def _targets(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """The values of y, and their weights. Only for data with few distinct rows."""
    return data.map_reduce(
        lambda block: distinct(block.y, block.weight),
        lambda a, b: distinct(*map(np.append, a, b)),
    )


def _median(values: np.ndarray, weight: np.ndarray) -> float:
    order = np.argsort(values)
    return float(values[order[middle_of(weight[order])]])


def _from_target(landscape: Landscape) -> float:
    """Where every row can be fitted exactly, only y itself has a scale to offer."""
    y, weight = _targets(landscape.data)
    sizes = np.abs(y - _median(y, weight))
    if not (differs := sizes > 0).any():
        return landscape.target_spread
    return _PER_MEDIAN * (_median(sizes, weight) or _median(sizes[differs], weight[differs]))
