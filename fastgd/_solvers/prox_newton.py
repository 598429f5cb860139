"""Any loss with an L1 penalty: proximal Newton steps (Lee, Sun and Saunders, 2014).

Each goes to the minimum of a quadratic model on a working set of columns, plus the penalty.
"""

import functools
import math
from typing import Any

import numpy as np

from fastgd._engines import choice
from fastgd._linalg.factor import Factor
from fastgd._linalg.lasso import by_coordinates
from fastgd._linalg.vectors import inner, norm
from fastgd._solvers.lbfgs import with_pair
from fastgd._solvers.local_model import LocalModel, huber_damping, huber_weights
from fastgd._solvers.orthant import Attempt, orthant_step
from fastgd._solvers.point import Point
from fastgd._solvers.preconditioner import Preconditioner
from fastgd._solvers.solver import Gauge, Solver, State

_LEAST_WORKING_SET = 64
_FREE_PASSES = 10  # a Newton step is taken if it costs no more than these and the steps so far
_BRIEF_SECONDS = 0.03  # or than this, while the penalty is still being lowered in stages
_STAGE_RATIO = 10.0
_STAGE_SLACK = 1.2  # a stage is over when no unused column's slope is this far above it
_FIRST_REWEIGHING = 8  # the step from which Huber's curvature is taken row by row
_LEAST_SHARE = 1e-12
_BACKTRACKS, _SHRINKAGE = 30, 4.0
_CLOSE_COSTS = 1e-9  # costs that differ by a smaller share may do so by rounding
_CRAWL = 1e-6  # a Newton step that gains a smaller share of the cost should end the descent
_HARD_BLOCK = 1e4  # a condition of the dense columns that steps by scale would be slow on


class ProxNewton(Solver):
    method = "prox_newton"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._hessian = self.proof.hessian
        self._pairs = np.empty((0, 2, self._hessian.data.d + 1))

    def gauge(self, point: Point) -> Gauge:
        is_hidden = self.proof.rounding.hides(point, point.size, point.size**0.5)
        return Gauge(point.size, point.size <= self.aim or is_hidden)

    def advance(self, point: Point, step: int) -> Point:
        for l1 in self._stages(point):
            after = self._step(point, l1, step)
            if after.cost < point.cost:
                break
            self.notes.highest_stage = l1 / 2
        change = after.gradient - point.gradient
        self._pairs = with_pair(self._pairs, after.weights - point.weights, change)
        return after

    def _stages(self, point: Point) -> list[float]:
        """The penalties to try a step under, the last being the true one.

        On wide data a small penalty lets a step fit y with any columns, and it then takes very
        long to find the right ones. Lowering it in stages keeps few in use (continuation).
        """
        data, l1 = self._hessian.data, self.settings.l1
        if data.n > data.d:
            return [l1]
        scale = self._hessian.inverse_spread[:-1]
        slopes = np.abs(point.gradient[:-1])
        is_real = slopes * scale > self.proof.rounding.distance(point, 0.0) ** 0.5
        level = slopes.max(initial=l1, where=is_real & (point.weights[:-1] == 0)) / _STAGE_SLACK
        level = min(level, _STAGE_RATIO * self.notes.highest_stage)
        count = math.ceil((math.log(level) - math.log(l1)) / math.log(_STAGE_RATIO))
        return [l1 * _STAGE_RATIO**power for power in range(count - 1, 0, -1)] + [l1]

    def _step(self, point: Point, l1: float, step: int) -> Point:
        """Newton's step where it is cheap, or once cheaper steps have added up to its cost."""
        data, attempt = self._hessian.data, functools.partial(self._attempt, point, l1)
        if choice.uses_all_columns(data):
            return self._newton_step(attempt, point, l1, step, None)
        columns = self._working_set(point, l1)
        seconds = choice.seconds_of_steps(data, _FREE_PASSES + step)
        if (
            l1 > self.settings.l1
            or self.notes.is_careful
            or (data.n <= data.d and not data.is_sparse)
        ):
            seconds += _BRIEF_SECONDS
        if len(columns) and choice.working_set_seconds(data, len(columns)) <= seconds:
            return self._newton_step(attempt, point, l1, step, columns)
        return self._cheap_step(attempt, point, l1)

    def _attempt(self, point: Point, l1: float, weights: np.ndarray) -> Point | None:
        """The point at `weights`, if it is lower than `point` under this penalty."""
        trial, rounding = self.evaluate(weights), self.proof.rounding
        step = weights - point.weights
        growth = (np.abs(weights) - np.abs(point.weights))[:-1].sum()
        change = trial.cost - point.cost + (l1 - self.settings.l1) * growth
        if change < -_CLOSE_COSTS * point.cost:
            return trial
        if change > rounding.cost_error(point):
            return None
        # The costs are too close to call, but the gradients still tell which is lower.
        change = inner(trial.gradient + point.gradient, step) / 2 + l1 * growth
        return trial if change <= rounding.gradient_error(point) * rounding.size(step) else None

    def _working_set(self, point: Point, l1: float) -> np.ndarray:
        """The columns in use, and as many again of those that most want to be."""
        scale = self._hessian.inverse_spread
        need = (np.abs(point.least_subgradient(l1)) * scale)[:-1]
        if self.notes.is_careful:  # one at the brink may be called in by the others' step
            need[self.proof.columns_at_stake(point)] = np.inf
        is_used = point.weights[:-1] != 0
        need[is_used] = np.inf
        size = max(2 * int(is_used.sum()), int(np.isinf(need).sum()), _LEAST_WORKING_SET)
        size = min(size, int(np.count_nonzero(need)))
        return np.sort(np.argpartition(-need, size - 1)[:size])

    def _newton_step(
        self, attempt: Attempt, point: Point, l1: float, step: int, columns: np.ndarray | None
    ) -> Point:
        delta, reweigh = self.settings.huber_delta, None
        if delta is not None and (step >= _FIRST_REWEIGHING or self.notes.is_careful):
            size = norm(point.least_subgradient(l1) * self._hessian.inverse_spread) ** 2
            self.notes.damping = min(max(self.notes.damping, huber_damping(size, delta)), 1.0)
            reweigh = huber_weights(self._hessian.centre, point.weights, delta, self.notes.damping)
        model = LocalModel(self._hessian, columns, reweigh)
        start, matrix = point.weights[model.columns], model.hessian.matrix()
        share = self._huber_share(model, matrix) if delta and reweigh is None else 1.0
        coef = start.copy()
        if not self.notes.is_careful:
            gradient, threshold = model.slopes(point.gradient) / share, self.aim / 100
            is_settled = by_coordinates(matrix, gradient, coef, l1 / share, threshold)
            if is_settled and (after := self._towards(attempt, point, model, coef, share)):
                is_crawling = after.cost > (1 - _CRAWL) * point.cost and after.size > point.size / 4
                self.notes.is_careful = is_crawling and l1 == self.settings.l1
                return after
            self.notes.is_careful = True
            coef = start
        residual = self.proof.rounding.residual(point)
        coef = model.lasso(point, l1, residual, guess=coef).coef
        after = self._towards(attempt, point, model, coef, 1.0)
        return after or self._cheap_step(attempt, point, l1)

    def _huber_share(self, model: LocalModel, matrix: np.ndarray) -> float:
        """The share of the squared loss's curvature that the last step met with."""
        if not len(self._pairs):
            return 1.0
        step, change = self._pairs[-1]
        full = inner(step[model.columns], matrix @ step[model.columns]) + step[-1] ** 2
        return min(max(inner(step, change) / full, _LEAST_SHARE), 1.0) if full > 0 else 1.0

    def _towards(
        self, attempt: Attempt, point: Point, model: LocalModel, coef: np.ndarray, share: float
    ) -> Point | None:
        """The model's minimum. Huber's curvature changes on the way, so that may be too far.

        The next model's damping follows the outcome (Levenberg and Marquardt).
        """
        step = model.whole_step(coef - point.weights[model.columns], point.gradient)
        step[-1] /= share
        for backtracks in range(_BACKTRACKS if self.settings.huber_delta else 1):
            if after := attempt(point.weights + step):
                self.notes.damping *= _SHRINKAGE ** (backtracks or -1)
                return after
            step /= _SHRINKAGE
        return None

    @functools.cached_property
    def _block(self) -> LocalModel | None:
        """The dense columns of sparse data, if they are too nearly dependent to go by scale."""
        approximate = self._hessian.approximate
        if not isinstance(approximate.inverse, Factor) or isinstance(approximate.columns, slice):
            return None
        if approximate.inverse.condition < _HARD_BLOCK:
            return None
        return LocalModel(self._hessian, approximate.columns)

    def _cheap_step(self, attempt: Attempt, point: Point, l1: float) -> Point:
        if (block := self._block) is None:
            by_scale = Preconditioner(self._hessian.inverse_spread)
            return orthant_step(attempt, point, l1, self._pairs, by_scale)
        coef = block.lasso(point, l1, self.proof.rounding.residual(point)).coef
        changes_signs = (np.sign(coef) != np.sign(point.weights[block.columns])).any()
        if changes_signs and (after := self._towards(attempt, point, block, coef, 1.0)):
            return after
        return orthant_step(attempt, point, l1, self._pairs, self._hessian.approximate)

    def state(self) -> State:
        return tuple(self._pairs.reshape(-1, self._pairs.shape[2]))

    def restore(self, state: State, point: Point, cost: float) -> Point:
        self._pairs = np.array(state).reshape(-1, 2, len(point.weights))
        return point
