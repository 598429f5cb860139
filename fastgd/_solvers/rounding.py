"""What rounding alone can do to a gradient, to the fitted values and to a cost.

The error of a sum grows with the root of its length (Higham and Mary, 2019). The constants are
typical errors with a margin, not worst cases; tests/solvers/test_edge_of_rank.py fails if they
are far off.
"""

import functools

import numpy as np

from fastgd._linalg.vectors import EPS, norm
from fastgd._objective import Objective
from fastgd._objective.point import Point

# The relative error of a sum, in machine epsilons: at least, and for each root of its length.
_ROW_ERROR, _ROW_GROWTH = 4, 1 / 2
_COLUMN_ERROR, _COLUMN_GROWTH = 8, 1 / 8  # columns are added up in many lanes and blocks
_SPARSE_GROWTH = 4  # sparse rows are added up one entry at a time, and not centred first
_NARROW_CELL_ERROR = 2  # in the cells' epsilons: eight times what rounding leaves on average
_CENTRED_INTERCEPT_ERROR = 4 * EPS  # it is added to each row, and y is taken from it
_RETURNED_INTERCEPT_ERROR = 2 * EPS  # it is rounded, and then added to the fit
_COST_MARGIN = 8  # so that rounding is never taken for a rise of the cost
# However large the weights, rounding excuses no more than these shares of a gap: of the
# variance of y, and of twice the cost.
_MOST_OF_TARGET, _MOST_OF_COST = 1e-3, 1e-3
_HARMLESS_SHARE = 1e-8  # of the cost: a gap that no further step is spent on
_EXACT_FIT = 16  # the residual of an exact fit, in errors of a row the size of y


def column_error(n: int) -> float:
    """The relative error of a sum over n rows."""
    return EPS * (_COLUMN_ERROR + _COLUMN_GROWTH * n**0.5)


class Rounding:
    """A gap is a squared change of the fitted values: twice a change of the cost."""

    def __init__(self, objective: Objective) -> None:
        data = objective.data
        self._data, self._spread = data, objective.coordinates.spread
        self._largest_derivative = objective.loss.largest_derivative
        self.target = objective.threshold(1.0)  # the gap that y itself spans
        self._row_error = EPS * (_ROW_ERROR + _ROW_GROWTH * (data.cells / data.n) ** 0.5)
        if data.is_sparse:
            self._row_error *= _SPARSE_GROWTH
        self._column_error = column_error(data.n)

    def residual(self, point: Point) -> float:
        """The typical derivative of a row's loss, erring high."""
        return min((2 * point.cost) ** 0.5, self._largest_derivative)

    def scaled_norm(self, weights: np.ndarray) -> float:
        """The length of the scaled coefficients."""
        return norm((weights * self._spread)[:-1])

    def fit_error(self, weights: np.ndarray) -> float:
        """In a fitted value."""
        return self._row_error * self.scaled_norm(weights)

    def gradient_error(self, point: Point) -> float:
        """In any one scaled direction, with the rounding of cells narrower than float64."""
        data = self._data
        cell_error = _NARROW_CELL_ERROR * data.coarsest_precision / data.n**0.5
        return max(self._column_error, cell_error) * self.residual(point)

    def gap_error(self, point: Point, step_norm: float) -> float:
        """The gap that a point can seem to have for rounding alone.

        `step_norm` is the scaled length of the step that promises to close it. The gradient's
        error along it is part of that promise.
        """
        residual = self.residual(point)
        of_weights = min(self.fit_error(point.weights) ** 2, _MOST_OF_TARGET * self.target)
        of_gradient = min(self._column_error * residual * step_norm, _MOST_OF_COST * residual**2)
        intercept_error = _CENTRED_INTERCEPT_ERROR * abs(point.weights[-1])
        intercept_error += _RETURNED_INTERCEPT_ERROR * abs(point.intercept or 0)
        return of_weights + intercept_error**2 + of_gradient

    def hides(self, point: Point, gap: float, step: np.ndarray | None = None) -> bool:
        """Whether `gap` is lost in rounding, and too small to be worth another try.

        `step` promises to close it. Without one, the scaled columns count as orthogonal.
        """
        harmless = _HARMLESS_SHARE * self.residual(point) ** 2
        harmless += (_EXACT_FIT * self._row_error) ** 2 * self.target
        if gap > harmless:
            return False
        step_norm = gap**0.5 if step is None else self.scaled_norm(step)
        return gap <= self.gap_error(point, step_norm)

    @functools.cached_property
    def _cell_errors(self) -> np.ndarray:
        return self._data.cell_errors()

    def cost_error(self, point: Point, most: float = _MOST_OF_COST) -> float:
        """At the precision in which the data came. The weights add at `most` such a share."""
        residual = self.residual(point)

        def effect(fit_error: float) -> float:
            return fit_error * (residual + fit_error)

        of_sum = _COST_MARGIN * self._column_error * point.cost
        of_weights = effect(_COST_MARGIN * norm(self._cell_errors * point.weights[:-1]))
        of_intercept = effect(_CENTRED_INTERCEPT_ERROR * abs(point.weights[-1]))
        return of_sum + min(of_weights, most * (point.cost + most * self.target)) + of_intercept

    def is_rise(self, before: Point, after: Point, most: float = _MOST_OF_COST) -> bool:
        """Whether the cost rose by more than rounding, or is no number."""
        rise = after.cost - before.cost
        return not (rise <= 0 or rise <= self.cost_error(before, most))
