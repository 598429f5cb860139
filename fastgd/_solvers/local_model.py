"""The cost near a point, as a quadratic in some of the columns."""

import functools

import numpy as np

from fastgd._data.data import Block, Data, Reweigh
from fastgd._data.gram import resolution
from fastgd._engines.choice import factors_by_columns, uses_all_columns
from fastgd._linalg import active_set
from fastgd._linalg.factor import column_norms
from fastgd._linalg.vectors import inner
from fastgd._solvers import factoring
from fastgd._solvers.hessian import Hessian
from fastgd._solvers.point import Point
from fastgd._solvers.preconditioner import ALL_COLUMNS

_LEAST_DAMPING = 1e-6  # keeps the curvature of columns that only outliers hold up


def huber_damping(gradient_size: float, delta: float) -> float:
    """Falls with the gradient (Li, Fukushima, Qi and Yamashita, 2004)."""
    return min(max(gradient_size**0.5 / delta, _LEAST_DAMPING), 1.0)


def huber_weights(centre: np.ndarray, weights: np.ndarray, delta: float, damping: float) -> Reweigh:
    """Row weights that give a squared loss the curvature of Huber's at `weights`.

    An outlier has none, but is given `damping * delta / |residual|`. At 1 that is iteratively
    reweighted least squares, whose steps always descend, and at 0 it is Newton's method.
    """
    coef = weights[:-1]
    intercept = weights[-1] - inner(centre[: len(coef)], coef)
    return functools.partial(_reweighed, coef, intercept, delta, damping)


def _reweighed(
    coef: np.ndarray, intercept: float, delta: float, damping: float, block: Block
) -> np.ndarray:
    sizes = np.maximum(np.abs(block.residuals(coef, intercept)), delta)
    return block.weight * np.where(sizes > delta, damping * delta / sizes, 1.0)


class LocalModel:
    """The Hessian on `columns`, or on all, with the rows reweighed or not.

    Reweighed rows have other means, so the model measures the intercept at a centre of its own.
    """

    def __init__(
        self,
        whole: Hessian,
        columns: np.ndarray | None,
        reweigh: Reweigh | None = None,
        with_products: bool = True,
    ) -> None:
        self.columns = ALL_COLUMNS if columns is None else columns
        self.hessian = self._whole = whole
        if columns is not None or reweigh is not None:
            self.hessian = _on_other_data(whole, whole.data.select(columns, reweigh), with_products)
        self.is_reweighed, self._offset = reweigh is not None, None
        if reweigh is not None:
            old_centre = whole.centre[: whole.data.d + 1][self.columns]
            self._offset = self.hessian.centre[: len(old_centre)] - old_centre

    def slopes(self, gradient: np.ndarray) -> np.ndarray:
        """A copy of the gradient by the model's coefficients."""
        slopes = gradient[self.columns]
        return slopes.copy() if self._offset is None else slopes - gradient[-1] * self._offset

    def whole_step(self, step: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """A step of the model's coefficients as one of all weights, with the best intercept."""
        whole = np.zeros(len(gradient))
        whole[self.columns] = step
        whole[-1] = -gradient[-1] / self.hessian.multiple
        if self._offset is not None:
            whole[-1] -= inner(self._offset, step)
        return whole

    def lasso(self, point: Point, l1: float, residual: float) -> active_set.Minimum:
        """The exact minimum of the model plus an L1 penalty."""
        rows, statistics = self.hessian.root, self.hessian.data.statistics()
        errors = resolution(statistics, column_norms(rows)).usual
        gradient = point.gradient.copy()
        if uses_all_columns(
            self._whole.data
        ):  # so that every model agrees on where the optimum lies
            gradient[:-1] = self._whole.within_rank(gradient[:-1])
        gradient = self.hessian.within_rank(self.slopes(gradient))
        coef = point.weights[self.columns]
        return active_set.minimise(rows, gradient, coef, l1, errors, residual)


def _on_other_data(whole: Hessian, data: Data, with_products: bool) -> Hessian:
    statistics = data.statistics(with_products and factors_by_columns(data))
    multiple = whole.multiple * statistics.weight / whole.data.statistics().weight
    centre = factoring.centre_of(data, whole.fit_intercept)
    squares = (
        multiple * (statistics.variance + (statistics.mean - centre[: data.d + 1]) ** 2) + whole.l2
    )
    squares[-1] = multiple * whole.fit_intercept
    inverse_spread = np.divide(1, np.sqrt(squares), np.zeros(len(squares)), where=squares > 0)
    return Hessian(data, whole.fit_intercept, multiple, whole.l2, centre, inverse_spread)
