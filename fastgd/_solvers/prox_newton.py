"""Any loss with an L1 penalty: proximal Newton steps (Lee, Sun and Saunders, 2014).

Each goes to the minimum of a quadratic model on a working set of columns, plus the penalty.
"""

import functools
from typing import Any

import numpy as np

from fastgd._engines import choice
from fastgd._linalg.factor import Factor
from fastgd._linalg.lasso import by_coordinates
from fastgd._linalg.vectors import inner, norm
from fastgd._solvers.continuation import STAGE_RATIO, current_stage
from fastgd._solvers.lbfgs import with_pair
from fastgd._solvers.local_model import LocalModel, huber_damping, huber_weights
from fastgd._solvers.orthant import Attempt, orthant_step
from fastgd._solvers.point import Point
from fastgd._solvers.solver import Gauge, Solver, State

_LEAST_WORKING_SET = 64
_FREE_PASSES = 10  # a Newton step is taken if it costs no more than these and the steps so far
_BRIEF_SECONDS = 0.03  # or than this, while the penalty is still being lowered in stages
_MOST_STAGE_STEPS = 100
_CROWDED = 0.5  # columns in use, for each row
_FAR_TO_GO = 300  # a stage's penalty over the true one
_FIRST_REWEIGHING = 8  # the step from which Huber's curvature is taken row by row
_LEAST_SHARE = 1e-12  # of the squared loss's curvature, that Huber's is taken to have
_INNER_AIM = 0.01  # coordinate descent aims at this share of the squared gradient that the run does
_BACKTRACKS, _SHRINKAGE = 30, 4.0
_CLOSE_COSTS = 1e-9  # costs that differ by a smaller share may do so by rounding
_CRAWL = 1e-6  # a Newton step that gains a smaller share of the cost should end the descent
_HARD_BLOCK = 1e4  # a condition of the dense columns that steps by scale would be slow on


def _growth(before: Point, after: Point) -> float:
    """Of the coefficients' L1 norm."""
    return float((np.abs(after.weights) - np.abs(before.weights))[:-1].sum())


class ProxNewton(Solver):
    method = "prox_newton"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._hessian = self.proof.hessian
        self._pairs = np.empty((0, 2, self._hessian.data.d + 1))

    def gauge(self, point: Point) -> Gauge:
        is_hidden = self.proof.rounding.hides(point, point.size)
        return Gauge(point.size, point.size <= self.aim or is_hidden)

    def advance(self, point: Point, step: int) -> Point:
        """A step under a stage's penalty can raise the true cost. Then it takes further ones."""
        data, notes, after = self._hessian.data, self.notes, point
        for _ in range(_MOST_STAGE_STEPS):
            l1 = self.settings.l1
            if data.n <= data.d:
                l1 = notes.stage = current_stage(self.proof, after, l1, notes.stage)
            before, after = after, self._step(after, l1, step)
            change = after.gradient - before.gradient
            self._pairs = with_pair(self._pairs, after.weights - before.weights, change)
            if self._change(before, after, l1) > -_CRAWL * before.cost:
                notes.stage /= STAGE_RATIO
            if after.cost < point.cost or (l1 == self.settings.l1 and before is point):
                break
        return after

    def _change(self, before: Point, after: Point, l1: float) -> float:
        """Of the cost under this penalty."""
        return after.cost - before.cost + (l1 - self.settings.l1) * _growth(before, after)

    def _step(self, point: Point, l1: float, step: int) -> Point:
        """Newton's step where it is cheap, or once cheaper steps have added up to its cost."""
        data, attempt = self._hessian.data, functools.partial(self._attempt, point, l1)
        if choice.uses_all_columns(data):
            return self._newton_step(attempt, point, l1, step, None)
        columns = self._working_set(point, l1)
        seconds = choice.working_set_seconds(data, len(columns))
        if len(columns) and seconds < self._newton_budget(point, l1, step):
            return self._newton_step(attempt, point, l1, step, columns)
        return self._cheap_step(attempt, point, l1)

    def _newton_budget(self, point: Point, l1: float, step: int) -> float:
        """In seconds."""
        data, is_staged = self._hessian.data, l1 > self.settings.l1
        seconds = choice.seconds_of_steps(data, _FREE_PASSES + step)
        if data.n > data.d:
            return seconds + _BRIEF_SECONDS * self.notes.is_careful
        is_crowded = np.count_nonzero(point.weights[:-1]) > _CROWDED * data.n
        if is_crowded and l1 > _FAR_TO_GO * self.settings.l1:
            self.notes.needs_newton = True  # cheap steps would take in all columns, and crawl
        if self.notes.needs_newton:
            return np.inf
        return seconds + _BRIEF_SECONDS * (is_staged or self.notes.is_careful or not data.is_sparse)

    def _attempt(self, point: Point, l1: float, weights: np.ndarray) -> Point | None:
        """The point at `weights`, if it is lower than `point` under this penalty."""
        trial, rounding = self.evaluate(weights), self.proof.rounding
        step = weights - point.weights
        change = self._change(point, trial, l1)
        if change < -_CLOSE_COSTS * point.cost:
            return trial
        if change > rounding.cost_error(point):
            return None
        # The costs are too close to call, but the gradients still tell which is lower.
        change = inner(trial.gradient + point.gradient, step) / 2 + l1 * _growth(point, trial)
        return trial if change <= rounding.gradient_error(point) * rounding.size(step) else None

    def _working_set(self, point: Point, l1: float) -> np.ndarray:
        """The columns in use, and as many again of those that most want to be."""
        need = ((np.abs(point.gradient) - l1) * self._hessian.inverse_spread)[:-1]
        if self.notes.is_careful:  # one at the brink may be called in by the others' step
            need += self.proof.radius(point) * (self._hessian.inverse_spread[:-1] > 0)
        is_used = point.weights[:-1] != 0
        need[is_used] = np.inf
        size = max(2 * int(is_used.sum()), _LEAST_WORKING_SET)
        size = min(size, int(np.count_nonzero(need > 0)))
        return np.sort(np.argpartition(-need, size - 1)[:size])

    def _newton_step(
        self, attempt: Attempt, point: Point, l1: float, step: int, columns: np.ndarray | None
    ) -> Point:
        delta, notes, reweigh = self.settings.huber_delta, self.notes, None
        if delta is not None and (step >= _FIRST_REWEIGHING or notes.is_careful):
            size = norm(point.least_subgradient(l1) * self._hessian.inverse_spread) ** 2
            notes.damping = min(max(notes.damping, huber_damping(size, delta)), 1.0)
            reweigh = huber_weights(self._hessian.centre, point.weights, delta, notes.damping)
        model = LocalModel(self._hessian, columns, reweigh)
        if not notes.is_careful:
            after = self._by_coordinates(attempt, point, l1, model)
            notes.is_careful = after is None or self._is_crawling(point, after, l1)
            if after is not None:
                return after
        coef = model.lasso(point, l1, self.proof.rounding.residual(point)).coef
        after = self._towards(attempt, point, model, coef, 1.0)
        return after or self._cheap_step(attempt, point, l1)

    def _by_coordinates(
        self, attempt: Attempt, point: Point, l1: float, model: LocalModel
    ) -> Point | None:
        """The quick way to the model's minimum, from its Gram matrix. None if that fails."""
        matrix, share = model.hessian.matrix(), 1.0
        if self.settings.huber_delta and not model.is_reweighed:
            share = self._huber_share(model, matrix)
        coef, gradient = point.weights[model.columns].copy(), model.slopes(point.gradient) / share
        if not by_coordinates(matrix, gradient, coef, l1 / share, _INNER_AIM * self.aim):
            return None
        return self._towards(attempt, point, model, coef, share)

    def _is_crawling(self, before: Point, after: Point, l1: float) -> bool:
        """Whether a Newton step under the true penalty did less than an exact one would."""
        is_level = after.cost > (1 - _CRAWL) * before.cost
        return bool(l1 == self.settings.l1 and is_level and after.size > before.size / 4)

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
            return orthant_step(attempt, point, l1, self._pairs, self.preconditioner)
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
