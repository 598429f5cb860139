"""The cost near a point, as a quadratic in some of the columns."""

import functools

import numpy as np

from fastgd._cost_model import factors_by_columns, uses_all_columns
from fastgd._data.data import Block, Data, Reweigh
from fastgd._kernels.losses import Loss
from fastgd._linalg import active_set
from fastgd._linalg.factor import column_norms
from fastgd._linalg.gram import usual_errors
from fastgd._linalg.vectors import EPS, inner
from fastgd._objective import Objective, factoring
from fastgd._objective.coordinates import spreads
from fastgd._objective.hessian import Hessian
from fastgd._objective.point import Point
from fastgd._objective.preconditioner import ALL_COLUMNS

_LEAST_DAMPING = 1e-6  # keeps the curvature of columns that only outliers hold up


def damping_for(loss: Loss, squared_norm: float) -> float:
    """It falls with the gradient (Li, Fukushima, Qi and Yamashita, 2004)."""
    return min(max(squared_norm**0.5 / loss.largest_derivative, _LEAST_DAMPING), 1.0)


def curvature_weights(objective: Objective, weights: np.ndarray, damping: float) -> Reweigh:
    """Row weights that give a squared loss the curvature of the objective's at `weights`."""
    coef, intercept = objective.coordinates.to_user(weights)
    return functools.partial(_reweighed, objective.loss, coef, intercept, damping)


def _reweighed(
    loss: Loss, coef: np.ndarray, intercept: float, damping: float, block: Block
) -> np.ndarray:
    return block.weight * loss.curvature(block.residuals(coef, intercept), damping)


class LocalModel:
    """The Hessian on `columns`, or on all, with the rows reweighed or not.

    Reweighed rows have other means, so the model measures the intercept at a centre of its own.
    """

    def __init__(
        self,
        whole: Hessian,
        columns: np.ndarray | None,
        reweigh: Reweigh | None = None,
        with_gram: bool = True,
    ) -> None:
        self.columns = ALL_COLUMNS if columns is None else columns
        self.is_reweighed = reweigh is not None
        self.hessian = self._whole = whole
        if columns is not None or self.is_reweighed:
            self.hessian = _on_other_data(whole, whole.data.select(columns, reweigh), with_gram)
        self._offset = None
        if self.is_reweighed:
            self._offset = self.hessian.centre[:-1] - whole.centre[self.columns]

    def assume_independent_columns(self) -> None:
        """For a reweighed model: drop no further columns for the rounding of narrow cells."""
        self.hessian.data.precision = EPS

    def own_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """A copy of the gradient by the model's coefficients."""
        by_coef = gradient[self.columns]
        return by_coef.copy() if self._offset is None else by_coef - gradient[-1] * self._offset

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
        rows = self.hessian.root
        errors = usual_errors(self.hessian.data.statistics().mean, column_norms(rows))
        gradient = point.gradient.copy()
        if uses_all_columns(self._whole.data):  # so that all models agree on where the optimum is
            gradient[:-1] = self._whole.within_rank(gradient[:-1])
        gradient = self.hessian.within_rank(self.own_gradient(gradient))
        coef = point.weights[self.columns]
        return active_set.minimise(rows, gradient, coef, l1, errors, residual)


def _on_other_data(whole: Hessian, data: Data, with_gram: bool) -> Hessian:
    statistics = data.statistics(with_gram and factors_by_columns(data))
    multiple = whole.multiple * statistics.weight / whole.data.statistics().weight
    centre = factoring.centre_of(data, whole.fit_intercept)
    mean_square = statistics.variance + (statistics.mean - centre) ** 2
    _, inverse_spread = spreads(mean_square, whole.fit_intercept, multiple, whole.l2)
    return Hessian(data, whole.fit_intercept, multiple, whole.l2, centre, inverse_spread)
