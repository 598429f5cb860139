"""The default `huber_delta`: 1.345 robust standard deviations of a robust fit's residuals.

It belongs to the data, so the fit that it comes from has no penalty.
"""

import functools

import numpy as np

from fastgd._engines.choice import can_factor, factor_seconds
from fastgd._engines.landscape import Landscape
from fastgd._engines.plan import NEVER
from fastgd._engines.run import first_checkpoint
from fastgd._inputs import Data
from fastgd._inputs.data import Piece
from fastgd._linalg.vectors import EPS, inner
from fastgd._solvers.hessian import hessian_of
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
_EXPONENTS, _EXPONENT_BIAS, _FRACTION_BITS = 2048, 1023, 52  # of a float64
# Sizes fall into bins by their leading bits, 32 to an octave, from 2**-44 to 2**4 units.
_SHIFT = _FRACTION_BITS - 5
_FIRST_BIN, _BINS = (_EXPONENT_BIAS - 44) * 32, 48 * 32


def default_delta(landscape: Landscape) -> tuple[float, np.ndarray | None]:
    """The threshold, and the weights of the fit that it comes from, if there was one."""
    data, settings = landscape.data, landscape.settings
    if settings.l1 or settings.l2 or not settings.self_tuning:
        plain = settings._replace(optimizer="auto", l1=0.0, l2=0.0, standardize=False)
        landscape = Landscape(data, plain)
    if _rank(landscape) + _LEAST_SPARE_ROWS > _count_rows(data):
        return _from_target(landscape), None
    return _from_residuals(landscape)


def _from_residuals(landscape: Landscape) -> tuple[float, np.ndarray]:
    """Alternate rough fits and medians until they agree."""
    data = landscape.data
    steps = _ROUGH_STEPS if can_factor(data) else _UNFACTORED_STEPS
    rough = landscape.settings._replace(tol=_ROUGH_TOL, max_iter=steps, step_tol=None)
    delta, weights, pile_floor = _NO_LIMIT, np.zeros(data.d + 1), 0.0
    for number in range(_MAX_ROUNDS):
        settings = rough._replace(huber_delta=delta)
        start = first_checkpoint(weights, landscape.threshold(settings))
        run = SelfTuning(landscape, settings, "fused", start, np.array([NEVER]), rough=True)
        list(run.bursts())
        weights = run.checkpoint().weights
        if number == _USUAL_ROUNDS:
            pile_floor = _floor_for_pile(data)
        floor = max(_floor_for_exact_fit(landscape, weights), pile_floor)
        scale = _residual_scale(landscape, weights, min(delta, landscape.target_spread))
        earlier, delta = delta, float(max(scale, floor))
        if delta > _AGREEMENT * earlier:
            break
    return delta, weights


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


def _repeats(weight: np.ndarray) -> np.ndarray:
    """How many rows each one stands for: weight 2 equals the row twice, and 0 equals none."""
    return np.where(weight == np.floor(weight), weight, 1.0)


def _count_rows(data: Data) -> float:
    if not data.is_weighted:
        return data.n
    return float(data.fold(lambda piece: _repeats(piece.weight).sum(), np.add))


def _histogram(coef: np.ndarray, intercept: float, unit: float, piece: Piece) -> np.ndarray:
    """The weight and the number of the rows in each bin of the residuals' sizes."""
    sizes = np.abs(piece.residuals(coef, intercept) / unit)
    bins = ((sizes.view(np.int64) >> _SHIFT) - _FIRST_BIN).clip(0, _BINS - 1)
    weight = np.bincount(bins, piece.weight, _BINS)
    if (piece.weight == 1).all():
        return np.array([weight, weight])
    return np.array([weight, np.bincount(bins, _repeats(piece.weight), _BINS)])


def _middle(weight: np.ndarray) -> int:
    """Where half of the weight is passed."""
    below = np.cumsum(weight)
    return int(np.searchsorted(below, below[-1] / 2 * (1 + 1e-12)).clip(max=len(below) - 1))


def _residual_scale(landscape: Landscape, weights: np.ndarray, unit: float) -> float:
    """Within 3%, from a histogram: it takes no room, and ignores the order of rows and chunks.

    As many rows as there are weights can be fitted exactly, whatever the noise. So half of the
    others must lie within the threshold, as in high-breakdown regression (Rousseeuw, 1984).
    """
    coef = weights[:-1]
    intercept = weights[-1] - inner(coef, landscape.objective.centre[: len(coef)])
    weight, count = landscape.data.fold(
        functools.partial(_histogram, coef, intercept, unit), np.add
    )
    spare_count = (np.cumsum(count) - _rank(landscape)).clip(0, count)
    spare_weight = weight * spare_count / np.maximum(count, 1)

    def median(weight: np.ndarray) -> float:
        return unit * float(np.int64(_FIRST_BIN + _middle(weight) + 1 << _SHIFT).view(float))

    return max(_PER_MEDIAN * median(weight), median(spare_weight))


def _targets(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """All of y that has weight, and that weight. For wide data only, where it is short."""

    def of_piece(piece: Piece) -> np.ndarray:
        return np.column_stack([piece.y, piece.weight])[piece.weight > 0]

    y, weight = data.fold(of_piece, lambda a, b: np.vstack([a, b])).T
    return y, weight


def _median(values: np.ndarray, weight: np.ndarray) -> float:
    order = np.argsort(values)
    return float(values[order[_middle(weight[order])]])


def _from_target(landscape: Landscape) -> float:
    """Where every row can be fitted exactly, only y itself has a scale to offer."""
    y, weight = _targets(landscape.data)
    sizes = np.abs(y - _median(y, weight))
    if not (differs := sizes > 0).any():
        return landscape.target_spread
    return _PER_MEDIAN * (_median(sizes, weight) or _median(sizes[differs], weight[differs]))


def _floor_for_pile(data: Data) -> float:
    """Where most targets are at their least value, as for rainfall or claims; otherwise zero.

    Such a target is cut off there. It is not a constant with outliers, to be fitted exactly.
    """
    least = data.fold(lambda piece: piece.y.min(initial=np.inf, where=piece.weight > 0), min)

    def by_exponent(piece: Piece) -> np.ndarray:
        exponents = np.abs(piece.y - least).view(np.int64) >> _FRACTION_BITS
        return np.bincount(exponents, piece.weight, _EXPONENTS)

    weight = data.fold(by_exponent, np.add)
    piled, others = weight[0], weight[1:]
    if piled <= others.sum() or not others.any():
        return 0.0
    return _PILE_SHARE * 2.0 ** (_middle(others) + 1 - _EXPONENT_BIAS)
