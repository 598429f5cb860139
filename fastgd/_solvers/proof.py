"""The proof of convergence, which every method must pass.

A small gradient proves nothing: along nearly dependent columns it is small anywhere. What counts
is the *gap*, twice the cost that is left to gain. For squared loss that is the mean square by
which the fitted values differ from their best. A *decrement* is the gap that a step promises to
close: the squared Newton decrement, if the step is Newton's.
"""

import numpy as np

from fastgd import _cost_model
from fastgd._linalg.conjugate_gradients import ConjugateGradients
from fastgd._linalg.row_space import RowSpace
from fastgd._linalg.vectors import inner, norm, scattered
from fastgd._objective import Objective
from fastgd._objective.point import Point
from fastgd._solvers.local_model import LocalModel
from fastgd._solvers.rounding import Rounding

UNPROVED = np.inf

# Where no bound on the curvature is known, a gradient must be this much smaller, squared, than
# `tol` asks. At the default that is rounding: the weights are exact for data within a few
# epsilons of the given, which is all that a factor would show (Paige and Saunders, 1982).
_UNKNOWN_CURVATURE = 1e-10
_MOST_MAGNIFIED = 1e-4  # of the cost: magnified errors excuse no larger squared gradient
_LEAST_PASSES = 300  # that conjugate gradients are given to find the remaining step


class Proof:
    """It judges points whose intercept is at the column means."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self._l1, self._tol = objective.penalty.l1, tol
        self._spread = objective.coordinates.spread
        self.hessian, self.rounding = objective.hessian, Rounding(objective)
        self.threshold = objective.threshold(tol)

    def gap(self, point: Point, seconds: float) -> float:
        """A bound on the gap beyond what rounding explains. Up to `threshold` is convergence.

        `seconds` is the time that may be spent on factoring.
        """
        if 2 * point.cost <= self.threshold:
            return 2 * point.cost  # no cost is below zero
        if self._l1:
            return self._gap_with_l1(point, seconds)
        hessian = self.hessian
        if not hessian.is_factored and (bound := self._by_ridge(point.gradient)) <= self.threshold:
            return bound
        if hessian.is_factored or _cost_model.factor_seconds(hessian.data) <= seconds:
            return self._by_factor(point)
        search = ConjugateGradients(hessian.times, hessian.approximate.solve, point.gradient)
        return self._by_iteration(point, search, hessian.approximate.condition, seconds)[0]

    def remainder(
        self, point: Point, gradient: np.ndarray, squared_norm: float, condition: float
    ) -> float:
        """A bound on what a gradient has to gain, from the smallest curvature.

        `squared_norm` is taken under a preconditioner of this `condition`, which magnifies
        its errors. Without an intercept a large condition may come from offsets instead, which
        can hide a slow direction between the dense columns and the others.
        """
        hessian = self.hessian
        error = self.rounding.gradient_error(point) ** 2
        if hessian.fit_intercept:
            error = max(error, min(condition * error, _MOST_MAGNIFIED * point.cost))
        if squared_norm <= error:
            return 0.0
        bound = squared_norm / max(hessian.smallest_curvature, _UNKNOWN_CURVATURE)
        return min(bound, self._by_ridge(gradient))

    def _by_ridge(self, gradient: np.ndarray) -> float:
        """No direction of the coefficients curves less than `l2`."""
        hessian = self.hessian
        if not hessian.l2:
            return UNPROVED
        by_coef, by_intercept = gradient[:-1], gradient[-1]
        return inner(by_coef, by_coef) / hessian.l2 + by_intercept**2 / hessian.multiple

    def _beyond_rounding(self, point: Point, decrement: float, step: np.ndarray) -> float:
        if decrement <= self.threshold:
            return decrement
        return max(decrement - self.rounding.gap_error(point, self.rounding.scaled_norm(step)), 0.0)

    def _by_factor(self, point: Point) -> float:
        """The remaining Newton step.

        Another loss curves less, so its own step may be longer. But this one bounds its duality
        gap, which is then at most `tol * sqrt(n)` of the cost.
        """
        factored, l2 = self.hessian.factored, self.hessian.l2
        step = factored.solve(point.gradient)
        decrement = abs(inner(point.gradient, step)) / (1 - factored.error)
        if l2 and isinstance(factored.inverse, RowSpace) and decrement <= self.threshold:
            decrement += l2 * norm(point.weights - factored.minimum_norm(point.weights)) ** 2
        return self._beyond_rounding(point, decrement, step)

    def _by_iteration(
        self, point: Point, search: ConjugateGradients, condition: float, seconds: float
    ) -> tuple[float, np.ndarray]:
        """The remaining Newton step, found by conjugate gradients: its gap, and the step."""
        step, decrement = np.zeros(len(point.weights)), 0.0
        passes = _LEAST_PASSES + int(seconds / _cost_model.step_seconds(self.hessian.data))
        for _ in range(passes):
            found = self._beyond_rounding(point, decrement, step)
            if found > self.threshold:
                break
            gap = found + self.remainder(point, search.gradient, search.squared_norm, condition)
            if gap <= self.threshold:
                return gap, step
            advance = search.advance()
            if advance is None:
                break
            move, fall = advance
            step += move
            decrement += 2 * fall
        return UNPROVED, step

    def _gap_with_l1(self, point: Point, seconds: float) -> float:
        """The duality gap is cheap, but rounding swamps it beside a column in large units."""
        is_flat = point.squared_norm <= self.threshold
        if is_flat and self._duality_gap(point) <= self._tol * point.cost:
            return point.squared_norm
        data = self.hessian.data
        columns = None if _cost_model.uses_all_columns(data) else self._columns_at_stake(point)
        if columns is not None and not len(columns):
            return self._beyond_rounding(point, point.squared_norm, np.zeros(len(point.weights)))
        if columns is None or _cost_model.working_set_seconds(data, len(columns)) <= seconds:
            return self._by_active_set(point, columns)
        return self._by_iteration_with_l1(point, seconds)

    def _duality_gap(self, point: Point) -> float:
        """The dual point is the derivatives of the rows' losses, shrunk until they are feasible."""
        coef, gradient, l1 = point.weights[:-1], point.gradient[:-1], self._l1
        shrinkage = l1 / max(np.abs(gradient).max(), l1)
        penalty = l1 * np.abs(coef).sum()
        smooth_cost = point.cost - penalty
        return (1 - shrinkage) * smooth_cost + penalty + shrinkage * inner(gradient, coef)

    def radius(self, point: Point) -> float:
        """The longest move of the fitted values that would not count."""
        return (self.threshold + self.rounding.gap_error(point, 0.0)) ** 0.5

    def _columns_at_stake(self, point: Point) -> np.ndarray:
        """Those in use, and those that a step within `radius` could call in.

        This is gap-safe screening (Fercoq, Gramfort and Salmon, 2015).
        """
        reach = np.abs(point.gradient) + self.radius(point) * self._spread
        return np.flatnonzero(((point.weights != 0) | (reach > self._l1))[:-1])

    def _by_active_set(self, point: Point, columns: np.ndarray | None) -> float:
        """The remaining proximal Newton step."""
        model = LocalModel(self.hessian, columns)
        minimum = model.lasso(point, self._l1, self.rounding.residual(point))
        # The penalty's share of the gain is of first order in the errors, as the duality gap is.
        error = self.rounding.gradient_error(point) * self.rounding.scaled_norm(point.weights)
        allowed = self._tol * point.cost + error
        if not minimum.is_exact or minimum.sign_gain > allowed:
            return UNPROVED
        step = model.whole_step(minimum.coef - point.weights[model.columns], point.gradient)
        decrement = minimum.decrement + self.hessian.multiple * step[-1] ** 2
        return self._beyond_rounding(point, decrement, step)

    def _by_iteration_with_l1(self, point: Point, seconds: float) -> float:
        """Newton's step on the columns in use, after which no other may want to be."""
        is_free = point.weights != 0
        is_free[-1] = True
        free = np.flatnonzero(is_free)
        preconditioner = self.hessian.approximate.restricted(free)
        search = ConjugateGradients(
            lambda vector: self.hessian.times(vector) * is_free,
            lambda gradient: scattered(preconditioner.solve(gradient[free]), free, len(gradient)),
            point.least_subgradient(self._l1) * is_free,
        )
        gap, step = self._by_iteration(point, search, preconditioner.condition, seconds)
        if gap > self.threshold:
            return gap
        after = point._replace(gradient=point.gradient + self.hessian.times(step))
        wanted = after.least_subgradient(self._l1) * ~is_free
        squared_norm = norm(wanted * self.hessian.inverse_spread) ** 2
        return gap + self.remainder(point, wanted, squared_norm, condition=1.0)
