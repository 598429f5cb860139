"""The proof of convergence, which every method must pass.

A small gradient proves nothing: along nearly dependent columns it is small anywhere. What counts
is the *gap*, twice the cost that is left to gain. For squared loss that is the mean square by
which the fitted values differ from their best.
"""

import numpy as np

from fastgd._engines import choice
from fastgd._engines.landscape import Landscape
from fastgd._linalg.conjugate_gradients import ConjugateGradients
from fastgd._linalg.row_space import RowSpace
from fastgd._linalg.vectors import inner, norm, scattered
from fastgd._options import Settings
from fastgd._solvers.hessian import hessian_of
from fastgd._solvers.local_model import LocalModel
from fastgd._solvers.point import Point
from fastgd._solvers.rounding import Rounding

UNPROVED = np.inf

# Where no bound on the curvature is known, a gradient must be this much smaller, squared, than
# `tol` asks. At the default that is rounding: the weights are exact for data within a few
# epsilons of the given, which is all that a factor would show (Paige and Saunders, 1982).
_UNKNOWN_CURVATURE = 1e-10
_MOST_MAGNIFIED = 1e-4  # of the cost: magnified errors excuse no larger squared gradient
_LEAST_PASSES = 300  # that conjugate gradients are given to find the remaining step


class Proof:
    """For the `tol` in `settings`."""

    def __init__(self, landscape: Landscape, settings: Settings) -> None:
        self._landscape, self._l1, self._tol = landscape, settings.l1, settings.tol
        self.hessian, self.rounding = hessian_of(landscape), Rounding(landscape, settings)
        self.threshold = max(landscape.threshold(settings), 0.0)

    def gap(self, point: Point, seconds: float) -> float:
        """A bound on the gap beyond what rounding explains. Up to `threshold` is convergence.

        `seconds` is the time that may be spent on factoring.
        """
        if 2 * point.cost <= self.threshold:
            return 2 * point.cost  # no cost is below zero
        if self._l1:
            return self._gap_with_l1(point, seconds)
        hessian = self.hessian
        if hessian.is_factored or choice.factor_seconds(hessian.data) <= seconds:
            return self._by_factor(point)
        search = ConjugateGradients(hessian.times, hessian.approximate.solve, point.gradient)
        return self._by_iteration(point, search, hessian.approximate.condition, seconds)[0]

    def remainder(self, point: Point, gradient: np.ndarray, size: float, condition: float) -> float:
        """A bound on what a gradient has to gain, from the smallest curvature.

        `size` is its squared length under a preconditioner of this `condition`, which magnifies
        its errors. Without an intercept a large condition may come from offsets instead, which
        can hide a slow direction between the dense columns and the others.
        """
        hessian = self.hessian
        error = self.rounding.gradient_error(point) ** 2
        if hessian.fit_intercept:
            error = max(error, min(condition * error, _MOST_MAGNIFIED * point.cost))
        if size <= error:
            return 0.0
        bound = size / max(hessian.smallest_curvature, _UNKNOWN_CURVATURE)
        if not hessian.l2:
            return bound
        by_coef, by_intercept = gradient[:-1], gradient[-1]
        return min(bound, inner(by_coef, by_coef) / hessian.l2 + by_intercept**2 / hessian.multiple)

    def _beyond_rounding(self, point: Point, distance: float, step: np.ndarray) -> float:
        if distance <= self.threshold:
            return distance
        return max(distance - self.rounding.distance(point, self.rounding.size(step)), 0.0)

    def _by_factor(self, point: Point) -> float:
        """The remaining Newton step.

        Huber's loss curves less, so its own step may be longer. But this one bounds its duality
        gap, which is then at most `tol * sqrt(n)` of the cost.
        """
        exact, l2 = self.hessian.exact, self.hessian.l2
        step = exact.solve(point.gradient)
        distance = abs(inner(point.gradient, step))
        if l2 and isinstance(exact.inverse, RowSpace) and distance <= self.threshold:
            distance += l2 * norm(point.weights - exact.minimum_norm(point.weights)) ** 2
        return self._beyond_rounding(point, distance, step)

    def _by_iteration(
        self, point: Point, search: ConjugateGradients, condition: float, seconds: float
    ) -> tuple[float, np.ndarray]:
        """The remaining Newton step, found by conjugate gradients: its gap, and the step."""
        step, distance = np.zeros(len(point.weights)), 0.0
        for _ in range(_LEAST_PASSES + int(seconds / choice.step_seconds(self.hessian.data))):
            found = self._beyond_rounding(point, distance, step)
            if found > self.threshold:
                break
            gap = found + self.remainder(point, search.gradient, search.size, condition)
            if gap <= self.threshold:
                return gap, step
            if (advance := search.advance()) is None:
                break
            step += advance[0]
            distance += 2 * advance[1]
        return UNPROVED, step

    def _gap_with_l1(self, point: Point, seconds: float) -> float:
        """The duality gap is cheap, but rounding swamps it beside a column in large units."""
        if point.size <= self.threshold and self._duality_gap(point) <= self._tol * point.cost:
            return point.size
        data = self.hessian.data
        columns = None if choice.uses_all_columns(data) else self._columns_at_stake(point)
        if columns is not None and not len(columns):
            return self._beyond_rounding(point, point.size, point.gradient * 0)
        if columns is None or choice.working_set_seconds(data, len(columns)) <= seconds:
            return self._by_active_set(point, columns)
        return self._by_iteration_with_l1(point, seconds)

    def _duality_gap(self, point: Point) -> float:
        """The dual point is the slopes of the rows' losses, shrunk until they are feasible."""
        coef, gradient, l1 = point.weights[:-1], point.gradient[:-1], self._l1
        shrinkage = l1 / max(np.abs(gradient).max(), l1)
        penalty = l1 * np.abs(coef).sum()
        return (
            (1 - shrinkage) * (point.cost - penalty) + penalty + shrinkage * inner(gradient, coef)
        )

    def radius(self, point: Point) -> float:
        """The longest move of the fitted values that would not count."""
        return (self.threshold + self.rounding.distance(point, 0.0)) ** 0.5

    def _columns_at_stake(self, point: Point) -> np.ndarray:
        """Those in use, and those that a step within `radius` could call in.

        This is gap-safe screening (Fercoq, Gramfort and Salmon, 2015).
        """
        reach = np.abs(point.gradient) + self.radius(point) * self._landscape.spread
        return np.flatnonzero(((point.weights != 0) | (reach > self._l1))[:-1])

    def _by_active_set(self, point: Point, columns: np.ndarray | None) -> float:
        """The remaining proximal Newton step."""
        model = LocalModel(self.hessian, columns)
        minimum = model.lasso(point, self._l1, self.rounding.residual(point))
        # The penalty's share of the gain is of first order in the errors, as the duality gap is.
        error = self.rounding.gradient_error(point) * self.rounding.size(point.weights)
        allowed = self._tol * point.cost + error
        if not minimum.is_exact or minimum.sign_gain > allowed:
            return UNPROVED
        step = model.whole_step(minimum.coef - point.weights[model.columns], point.gradient)
        distance = minimum.distance + self.hessian.multiple * step[-1] ** 2
        return self._beyond_rounding(point, distance, step)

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
        size = norm(wanted * self.hessian.inverse_spread) ** 2
        return gap + self.remainder(point, wanted, size, condition=1.0)
