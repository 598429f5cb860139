"""What rounding alone can do to a gradient, to the fitted values and to a cost."""

import functools

import numpy as np

from fastgd._engines.landscape import Landscape
from fastgd._linalg.vectors import EPS, norm
from fastgd._options import Settings
from fastgd._solvers.point import Point

_SPARSE_GROWTH = 4  # sparse rows are added up one entry at a time, and not centred first
_NARROW_CELL_ERROR = 2  # in machine epsilons: eight times what rounding a cell leaves on average
# However large the weights, rounding excuses no more than these shares of a distance: of the
# variance of y, and of twice the cost.
_MOST_OF_TARGET, _MOST_OF_COST = 1e-3, 1e-3
_HARMLESS_SHARE = 1e-8  # of the cost: a distance that no further step is spent on


class Rounding:
    """Distances are squared changes of the fitted values: twice a change of the cost."""

    def __init__(self, landscape: Landscape, settings: Settings) -> None:
        self._landscape, data = landscape, landscape.data
        self._largest_slope = settings.huber_delta or np.inf
        spread = min(landscape.target_spread, self._largest_slope)
        self.target = settings.loss_factor * spread**2
        # The error of a sum grows with the root of its length (Higham and Mary, 2019).
        growth = _SPARSE_GROWTH if data.is_sparse else 1
        self._row_error = EPS * (4 + (data.cells / data.n) ** 0.5 / 2) * growth
        self._column_error = EPS * (8 + data.n**0.5 / 8)

    def residual(self, point: Point) -> float:
        """The typical slope of a row's loss, erring high."""
        return min((2 * point.cost) ** 0.5, self._largest_slope)

    def size(self, weights: np.ndarray) -> float:
        """The length of the scaled coefficients."""
        return norm((weights * self._landscape.spread)[:-1])

    def fit_error(self, weights: np.ndarray) -> float:
        """In a fitted value."""
        return self._row_error * self.size(weights)

    def gradient_error(self, point: Point) -> float:
        """In any one scaled direction, with the rounding of cells narrower than float64."""
        data = self._landscape.data
        cell_error = _NARROW_CELL_ERROR * float(np.max(data.precision)) / data.n**0.5
        return max(self._column_error, cell_error) * self.residual(point)

    def distance(self, point: Point, step_size: float) -> float:
        """How far from the optimum a point can seem for rounding alone.

        `step_size` is the scaled length of the step that promises to lead there. The gradient's
        error along it is part of that promise.
        """
        of_weights = self.fit_error(point.weights) ** 2
        of_intercept = 4 * EPS * abs(point.weights[-1]) + 2 * EPS * abs(point.intercept or 0)
        residual = self.residual(point)
        of_gradient = self._column_error * residual * step_size
        return (
            min(of_weights, _MOST_OF_TARGET * self.target)
            + of_intercept**2
            + min(of_gradient, _MOST_OF_COST * residual**2)
        )

    def hides(self, point: Point, distance: float, step_size: float) -> bool:
        """Whether `distance` is lost in rounding, and too small to be worth another try."""
        harmless = _HARMLESS_SHARE * self.residual(point) ** 2
        harmless += (16 * self._row_error) ** 2 * self.target
        return distance <= harmless and distance <= self.distance(point, step_size)

    @functools.cached_property
    def _cell_errors(self) -> np.ndarray:
        summary, data = self._landscape.summary, self._landscape.data
        return data.precision * np.sqrt(summary.variance + summary.mean**2)[:-1]

    def cost_error(self, point: Point, most: float = _MOST_OF_COST) -> float:
        """At the precision in which the data came. The weights add at `most` such a share."""
        residual = self.residual(point)

        def effect(error: float) -> float:
            return error * (residual + error)

        of_weights = effect(8 * norm(self._cell_errors * point.weights[:-1]))
        return (
            8 * self._column_error * point.cost
            + min(of_weights, most * (point.cost + most * self.target))
            + effect(4 * EPS * abs(point.weights[-1]))
        )

    def is_rise(self, before: Point, after: Point, most: float = _MOST_OF_COST) -> bool:
        """Whether the cost rose by more than rounding."""
        rise = after.cost - before.cost
        return not (rise <= 0 or rise <= self.cost_error(before, most))
