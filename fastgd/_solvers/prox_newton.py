"""Any loss with an L1 penalty: proximal Newton steps (Lee, Sun and Saunders, 2014).

Each goes to the minimum of a quadratic model on a working set of columns, plus the penalty.
"""

import functools
import math

import numpy as np

from fastgd import _cost_model
from fastgd._linalg.factor import Factor
from fastgd._linalg.lasso import by_coordinates
from fastgd._linalg.vectors import inner, norm
from fastgd._objective.point import Point
from fastgd._objective.preconditioner import Preconditioner
from fastgd._solvers.checkpoint import State
from fastgd._solvers.continuation import STAGE_RATIO, current_stage
from fastgd._solvers.lbfgs import checked_pairs, with_pair
from fastgd._solvers.local_model import LocalModel, curvature_weights, damping_for
from fastgd._solvers.orthant import Attempt, orthant_step
from fastgd._solvers.self_tuning import Estimate, SelfTuning
from fastgd._solvers.task import Task

_PAIR_VECTORS = 2  # a step and its change of the gradient; the preconditioner varies
_LEAST_WORKING_SET = 64  # a smaller one saves no time beside the pass
_FREE_PASSES = 10  # a Newton step is taken if it costs no more than these and the steps so far
_BRIEF_SECONDS = 0.03  # or than this, while the penalty is still being lowered in stages
_MOST_STAGE_STEPS = 100  # within one step of the run, so that Ctrl-C and max_iter keep their hold
# With this many columns in use for each row, and a stage this far above the true penalty, the
# fit is on its way to interpolating.
_CROWDED, _FAR_TO_GO = 0.5, 300
_FIRST_REWEIGHING = 8  # ordinary data has converged by this step, without a Gram matrix for each
_LEAST_SHARE = 1e-12  # of the squared loss's curvature, that any loss is taken to have
_INNER_AIM = 0.01  # coordinate descent aims at this share of the squared gradient that the run does
_BACKTRACKS, _SHRINKAGE = 30, 4.0  # together they reach below the last bit of a weight
_CLOSE_COSTS = 1e-9  # costs that differ by a smaller share may do so by rounding
_CRAWL = 1e-6  # a Newton step that gains a smaller share of the cost should end the descent
_LEAST_PROGRESS = 4  # and should at least halve the gradient, whose square this is
_HARD_BLOCK = 1e4  # a condition of the dense columns that steps by scale would be slow on


def _growth(before: Point, after: Point) -> float:
    """Of the coefficients' L1 norm."""
    return float((np.abs(after.weights) - np.abs(before.weights))[:-1].sum())


class ProxNewton(SelfTuning):
    takes_rough_factor = False  # its models are minimised exactly

    @classmethod
    def needs_covariance(cls, task: Task) -> bool:
        data = task.objective.data
        if task.is_compressed:
            return super().needs_covariance(task)
        return data.is_tall and _cost_model.uses_all_columns(data)

    def first_factored_step(self) -> float:
        return math.inf  # each model has a factor of its own

    def choose_preconditioner(self) -> Preconditioner:
        return self.hessian.by_scale

    def forget(self) -> None:
        self._pairs = np.empty((0, _PAIR_VECTORS, len(self.start.weights)))

    def method_state(self) -> State:
        return {"curvature_pairs": self._pairs}

    def restore(self, state: State, point: Point) -> Point:
        self._pairs = checked_pairs(state["curvature_pairs"], self._pairs)
        return point

    def estimate(self, point: Point) -> Estimate:
        squared_norm = point.squared_norm
        is_near = squared_norm <= self.aim or self.rounding.hides(point, squared_norm)
        return Estimate(squared_norm, is_near)

    def step_from(self, point: Point) -> Point:
        """A step under a stage's penalty can raise the true cost. Then it takes further ones."""
        data, tuning = self.hessian.data, self.tuning
        after = point
        for _ in range(_MOST_STAGE_STEPS):
            l1 = self.objective.penalty.l1
            if data.n <= data.d:
                l1 = tuning.stage = current_stage(self.proof, after, l1, tuning.stage)
            before, after = after, self._step(after, l1)
            change = after.gradient - before.gradient
            self._pairs = with_pair(self._pairs, after.weights - before.weights, change)
            if self._change(before, after, l1) > -_CRAWL * before.cost:
                tuning.stage /= STAGE_RATIO
            if after.cost < point.cost or (l1 == self.objective.penalty.l1 and before is point):
                break
        return after

    def _change(self, before: Point, after: Point, l1: float) -> float:
        """Of the cost under this penalty."""
        return after.cost - before.cost + (l1 - self.objective.penalty.l1) * _growth(before, after)

    def _step(self, point: Point, l1: float) -> Point:
        """Newton's step where it is cheap, or once cheaper steps have added up to its cost."""
        data = self.hessian.data
        attempt = functools.partial(self._attempt, point, l1)
        if _cost_model.uses_all_columns(data):
            return self._newton_step(attempt, point, l1, None)
        columns = self._working_set(point, l1)
        seconds = _cost_model.working_set_seconds(data, len(columns))
        if len(columns) and seconds < self._newton_budget(point, l1):
            return self._newton_step(attempt, point, l1, columns)
        return self._cheap_step(attempt, point, l1)

    def _newton_budget(self, point: Point, l1: float) -> float:
        """In seconds."""
        data, is_staged = self.hessian.data, l1 > self.objective.penalty.l1
        seconds = _cost_model.self_tuning_seconds(data, _FREE_PASSES + self.step)
        if data.n > data.d:
            return seconds + _BRIEF_SECONDS if self.tuning.is_careful else seconds
        is_crowded = np.count_nonzero(point.weights[:-1]) > _CROWDED * data.n
        if is_crowded and l1 > _FAR_TO_GO * self.objective.penalty.l1:
            self.tuning.needs_newton = True  # cheap steps would take in all columns, and crawl
        if self.tuning.needs_newton:
            return np.inf
        favours_newton = is_staged or self.tuning.is_careful or not data.is_sparse
        return seconds + _BRIEF_SECONDS if favours_newton else seconds

    def _attempt(self, point: Point, l1: float, weights: np.ndarray) -> Point | None:
        """The point at `weights`, if it is lower than `point` under this penalty."""
        rounding = self.rounding
        trial = self.evaluate(weights)
        step = weights - point.weights
        change = self._change(point, trial, l1)
        if change < -_CLOSE_COSTS * point.cost:
            return trial
        if change > rounding.cost_error(point):
            return None
        # The costs are too close to call, but the gradients still tell which is lower.
        change = inner(trial.gradient + point.gradient, step) / 2 + l1 * _growth(point, trial)
        error = rounding.gradient_error(point) * rounding.scaled_norm(step)
        return trial if change <= error else None

    def _working_set(self, point: Point, l1: float) -> np.ndarray:
        """The columns in use, and as many again that most want to be (Massias and others, 2018)."""
        need = ((np.abs(point.gradient) - l1) * self.hessian.inverse_spread)[:-1]
        if self.tuning.is_careful:  # one at the brink may be called in by the others' step
            need += self.proof.radius(point) * (self.hessian.inverse_spread[:-1] > 0)
        is_used = point.weights[:-1] != 0
        need[is_used] = np.inf
        size = max(2 * int(is_used.sum()), _LEAST_WORKING_SET)
        size = min(size, int(np.count_nonzero(need > 0)))
        return np.sort(np.argpartition(-need, size - 1)[:size])

    def _newton_step(
        self, attempt: Attempt, point: Point, l1: float, columns: np.ndarray | None
    ) -> Point:
        tuning, loss = self.tuning, self.objective.loss
        reweigh = None
        if not loss.is_quadratic and (self.step >= _FIRST_REWEIGHING or tuning.is_careful):
            squared_norm = norm(point.least_subgradient(l1) * self.hessian.inverse_spread) ** 2
            tuning.damping = min(max(tuning.damping, damping_for(loss, squared_norm)), 1.0)
            reweigh = curvature_weights(self.objective, point.weights, tuning.damping)
        model = LocalModel(self.hessian, columns, reweigh)
        if not tuning.is_careful:
            after = self._by_coordinates(attempt, point, l1, model)
            tuning.is_careful = after is None or self._is_crawling(point, after, l1)
            if after is not None:
                return after
        coef = model.lasso(point, l1, self.rounding.residual(point)).coef
        after = self._towards(attempt, point, model, coef, 1.0)
        return after or self._cheap_step(attempt, point, l1)

    def _by_coordinates(
        self, attempt: Attempt, point: Point, l1: float, model: LocalModel
    ) -> Point | None:
        """The quick way to the model's minimum, from its Gram matrix. None if that fails."""
        matrix = model.hessian.matrix()
        share = 1.0
        if not (self.objective.loss.is_quadratic or model.is_reweighed):
            share = self._curvature_share(model, matrix)
        coef = point.weights[model.columns].copy()
        gradient = model.own_gradient(point.gradient) / share
        if not by_coordinates(matrix, gradient, coef, l1 / share, _INNER_AIM * self.aim):
            return None
        return self._towards(attempt, point, model, coef, share)

    def _is_crawling(self, before: Point, after: Point, l1: float) -> bool:
        """Whether a Newton step under the true penalty did less than an exact one would."""
        is_level = after.cost > (1 - _CRAWL) * before.cost
        return bool(
            l1 == self.objective.penalty.l1
            and is_level
            and after.squared_norm > before.squared_norm / _LEAST_PROGRESS
        )

    def _curvature_share(self, model: LocalModel, matrix: np.ndarray) -> float:
        """The share of the squared loss's curvature that the last step met with."""
        if not len(self._pairs):
            return 1.0
        step, change = self._pairs[-1]
        full = inner(step[model.columns], matrix @ step[model.columns]) + step[-1] ** 2
        return min(max(inner(step, change) / full, _LEAST_SHARE), 1.0) if full > 0 else 1.0

    def _towards(
        self, attempt: Attempt, point: Point, model: LocalModel, coef: np.ndarray, share: float
    ) -> Point | None:
        """The model's minimum. Where the curvature changes on the way, that may be too far.

        The next model's damping follows the outcome (Levenberg and Marquardt).
        """
        step = model.whole_step(coef - point.weights[model.columns], point.gradient)
        step[-1] /= share
        for backtracks in range(1 if self.objective.loss.is_quadratic else _BACKTRACKS):
            if after := attempt(point.weights + step):
                self.tuning.damping *= _SHRINKAGE**backtracks if backtracks else 1 / _SHRINKAGE
                return after
            step /= _SHRINKAGE
        return None

    @functools.cached_property
    def _block(self) -> LocalModel | None:
        """The dense columns of sparse data, if they are too nearly dependent to go by scale."""
        approximate = self.hessian.approximate
        if not isinstance(approximate.inverse, Factor) or isinstance(approximate.columns, slice):
            return None
        if approximate.inverse.condition < _HARD_BLOCK:
            return None
        return LocalModel(self.hessian, approximate.columns)

    def _cheap_step(self, attempt: Attempt, point: Point, l1: float) -> Point:
        block = self._block
        if block is None:
            return orthant_step(attempt, point, l1, self._pairs, self.preconditioner)
        coef = block.lasso(point, l1, self.rounding.residual(point)).coef
        changes_signs = (np.sign(coef) != np.sign(point.weights[block.columns])).any()
        if changes_signs and (after := self._towards(attempt, point, block, coef, 1.0)):
            return after
        return orthant_step(attempt, point, l1, self._pairs, self.hessian.approximate)
