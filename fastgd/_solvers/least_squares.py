"""Squared loss without L1: Newton's method given a factor, and until then conjugate gradients.

The factor's own errors make Newton's method take a few steps, which is iterative refinement
(Wilkinson, 1963). Conjugate gradients use residual replacement (van der Vorst and Ye, 2000).
"""

import math

import numpy as np

from fastgd._data.rough import covariance_with_target
from fastgd._linalg.conjugate_gradients import ConjugateGradients
from fastgd._linalg.vectors import inner
from fastgd._objective.point import Point
from fastgd._solvers.checkpoint import State
from fastgd._solvers.line_search import exact_search
from fastgd._solvers.self_tuning import Estimate, SelfTuning
from fastgd._solvers.task import Obstacle, Task

_SPARE_DIGITS = 1e4  # squared: each coefficient is asked for two digits more than `tol`
_NEWTON_PATIENCE = 3  # each step gains digits, unless rounding is all that is left
# A recurrence loses as many digits as its value falls, so a pass replaces it at intervals.
_COST_DECADES = 5  # of the cost
_NORM_DECADES = 16  # of the squared gradient, which then has half of its digits left
_ALL_DECADES = 24  # or these less the decades of the preconditioner's condition
_MOST_DRIFT = 4  # of the measured squared gradient over the recurrence's: then it has no digit
_REBOUND = 10  # times the least squared gradient so far; its usual ups and downs are smaller


class LeastSquares(SelfTuning):
    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        if not task.objective.loss.is_quadratic:
            return Obstacle.LOSS
        return Obstacle.L1 if task.objective.penalty.l1 else super().obstacle(task)

    def forget(self) -> None:
        self._search: ConjugateGradients | None = None

    def first_point(self) -> Point:
        """The gradient at zero weights follows from the covariance, which spares a pass."""
        objective, weights = self.objective, self.start.weights
        data = objective.data
        if data.is_small or self.task.is_compressed or weights.any():
            return super().first_point()
        covariance = covariance_with_target(data)
        if covariance is None or not self.preconditioner.is_whole:
            return super().first_point()
        statistics = data.statistics()
        offset, target = statistics.mean - objective.coordinates.centre, statistics.mean[-1]
        with_target = covariance + offset[:-1] * target
        means = np.append(-with_target, [-target, statistics.variance[-1] + target**2])
        point = objective.point_from_sums(weights, means * statistics.weight)
        return point._replace(squared_norm=math.nan)

    def estimate(self, point: Point) -> Estimate:
        if self.preconditioner.is_whole:
            return self._newton_estimate(point)
        return self._conjugate_estimate(point)

    def step_from(self, point: Point) -> Point:
        if self.preconditioner.is_whole:
            return exact_search(self.evaluate, point, -self.preconditioned(point))
        return self._conjugate_step(point)

    def patience(self) -> int:
        return _NEWTON_PATIENCE if self.preconditioner.is_whole else super().patience()

    def method_state(self) -> State:
        if self._search is None:
            return {}
        return {"gradient": self._search.gradient, "direction": self._search.direction}

    def restore(self, state: State, point: Point) -> Point:
        point = Point(point.weights, self.start.cost, state["gradient"], math.nan)
        self._search_from(point, state["direction"])
        return point

    def _newton_estimate(self, point: Point) -> Estimate:
        step = self.preconditioned(point)
        decrement = abs(inner(point.gradient, step))
        # Each step gains many digits, so ask for those of every coefficient, not only of the fit.
        margin = self.preconditioner.condition * _SPARE_DIGITS
        if self.preconditioner.error:  # the finishing touches include a step, which needs no pass
            margin = 1 / (1 - self.preconditioner.error)
        is_near = decrement * margin <= self.aim
        return Estimate(decrement, is_near or self.rounding.hides(point, decrement, step))

    def _search_from(self, point: Point, direction: np.ndarray | None = None) -> ConjugateGradients:
        """The search so far, or a new one if the point's gradient is not the one that it holds."""
        if self._search is None or self._search.gradient is not point.gradient:
            times, solve = self.hessian.times, self.preconditioner.solve
            self._search = ConjugateGradients(times, solve, point.gradient, direction)
        return self._search

    def _conjugate_estimate(self, point: Point) -> Estimate:
        squared_norm = self._search_from(point).squared_norm
        # The preconditioner may magnify errors less than feared, so go on until they take over.
        has_rebounded = squared_norm > _REBOUND * self.tuning.least_squared_norm
        condition = self.preconditioner.condition if has_rebounded else 1.0
        bound = self.proof.remainder(point, point.gradient, squared_norm, condition)
        return Estimate(squared_norm, min(bound, 2 * point.cost) <= self.aim)

    def _conjugate_step(self, point: Point) -> Point:
        search = self._search_from(point)
        earlier_squared_norm = search.squared_norm
        advance = search.advance()
        if advance is None:
            self._search = None
            return self.measured(point)
        weights, fall = advance
        weights += point.weights
        cost = point.cost - fall

        norm_decades = _ALL_DECADES - int(math.log10(self.preconditioner.condition))
        norm_decades = min(max(norm_decades, 1), _NORM_DECADES)
        is_cost_due = self._crosses(point.cost, cost, _COST_DECADES)
        is_norm_due = self._crosses(earlier_squared_norm, search.squared_norm, norm_decades)
        if not (is_cost_due or is_norm_due):
            return Point(weights, cost, search.gradient, math.nan)

        after = self.evaluate(weights)
        expected = search.squared_norm
        search.replace_gradient(after.gradient)
        if search.squared_norm > _MOST_DRIFT * expected:  # the direction was built on rounding
            search.direction = -search.preconditioned
        return after

    def _crosses(self, before: float, after: float, decades: int) -> bool:
        """Whether a fall crosses one of the marks that lie so many decades apart."""
        if not after > 0:
            return True
        top = math.log10(self.rounding.target) + 1
        return (math.log10(after) - top) // decades < (math.log10(before) - top) // decades
