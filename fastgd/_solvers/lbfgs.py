"""Any loss without L1: preconditioned L-BFGS (Liu and Nocedal, 1989).

The preconditioner is that of the squared loss. If the descent proves slow, outliers have taken
much of the curvature away, and it is renewed every so often from the rows as they then lie.
"""

import numpy as np

from fastgd._cost_model import elimination_passes, factor_passes
from fastgd._kernels.algebra import MOST_PAIRS, two_loop_recursion
from fastgd._linalg.schur import SchurFactor
from fastgd._linalg.vectors import inner
from fastgd._objective.hessian import Hessian
from fastgd._objective.point import Point
from fastgd._objective.preconditioner import Preconditioner
from fastgd._solvers.checkpoint import State
from fastgd._solvers.line_search import wolfe_search
from fastgd._solvers.local_model import LocalModel, curvature_weights, damping_for
from fastgd._solvers.self_tuning import Estimate, SelfTuning
from fastgd._solvers.task import Obstacle, Task

_PAIR_VECTORS = 3  # a step, its change of the gradient, and that change preconditioned
_PAIR_CELLS = 2**25  # 256 MB: very many columns get fewer pairs
_FIRST_RENEWAL = 24  # ordinary data has converged by this step
_LEAST_PERIOD = 4  # so that some curvature pairs gather between renewals
_SCALE_PERIOD = 30  # where there is no factor to renew, but only each column's scale
_LONGEST_FIRST_STEP = 1e30  # enough for fill values, and far from overflow


def with_pair(pairs: np.ndarray, *pair: np.ndarray) -> np.ndarray:
    """The latest curvature pairs, in a new array. Each begins with a step and its change."""
    step, change = pair[:2]
    if not inner(step, change) > 0:
        return pairs[:0]
    most = min(max(_PAIR_CELLS // (_PAIR_VECTORS * len(step)), 1), MOST_PAIRS)
    kept = min(len(pairs), most - 1)
    latest = np.empty((kept + 1, *pairs.shape[1:]))
    latest[:kept] = pairs[len(pairs) - kept :]
    for row, vector in zip(latest[kept], pair, strict=True):
        row[:] = vector
    return latest


def checked_pairs(saved: np.ndarray, like: np.ndarray) -> np.ndarray:
    """From a file. The kernel that reads them checks no bounds."""
    if saved.shape[1:] != like.shape[1:] or len(saved) > MOST_PAIRS:
        raise ValueError("the run to resume is damaged: its curvature pairs do not fit")
    return np.array(saved, float)


class LBFGS(SelfTuning):
    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        return Obstacle.L1 if task.objective.penalty.l1 else super().obstacle(task)

    def forget(self) -> None:
        self._pairs = np.empty((0, _PAIR_VECTORS, len(self.start.weights)))
        self._model: LocalModel | None = None
        self._anchor: np.ndarray | None = None  # the weights at which `_model` was made

    def method_state(self) -> State:
        if self._anchor is None:
            return {"curvature_pairs": self._pairs}
        return {"curvature_pairs": self._pairs, "anchor": self._anchor}

    def restore(self, state: State, point: Point) -> Point:
        if "anchor" in state:
            self._renew(self.evaluate(state["anchor"]))
        self._pairs = checked_pairs(state["curvature_pairs"], self._pairs)
        return point

    def estimate(self, point: Point) -> Estimate:
        if self._model is None:
            step = self.preconditioned(point)
        else:
            step = self.preconditioner.solve(point.gradient)
        decrement = abs(inner(point.gradient, step))
        is_near = decrement <= self.aim or self.rounding.hides(point, decrement, step)
        return Estimate(decrement, is_near)

    def step_from(self, point: Point) -> Point:
        if self._is_renewal_due():
            self._renew(point)
        preconditioned = self.preconditioned(point)
        direction = -preconditioned
        if len(self._pairs):
            two_loop_recursion(self._pairs, -point.gradient, direction)
        slope = inner(point.gradient, direction)
        step_size = 1.0
        if slope < 0 and not point.weights.any():
            # Far from the data the cost is a slope, not a bowl, and unit steps would crawl.
            step_size = min(max(point.cost / -slope, 1), _LONGEST_FIRST_STEP)
        after = wolfe_search(self.evaluate, point, direction, step_size)
        self._pairs = with_pair(
            self._pairs,
            after.weights - point.weights,
            after.gradient - point.gradient,
            self.preconditioned(after) - preconditioned,
        )
        return after

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        model = self._model
        if model is None:
            return self.preconditioner.solve(gradient)
        own_gradient = np.append(model.own_gradient(gradient), 0.0)
        step = self._inverse_of(model.hessian).solve(own_gradient)[:-1]
        return model.whole_step(step, -gradient)

    @property
    def _is_by_levels(self) -> bool:
        return isinstance(self.preconditioner.inverse, SchurFactor)

    def _inverse_of(self, renewed: Hessian) -> Preconditioner:
        """Of the same kind as the squared loss has."""
        if self._is_by_levels:
            return renewed.by_levels or renewed.approximate
        return renewed.exact if self.preconditioner.is_whole else renewed.approximate

    def _is_renewal_due(self) -> bool:
        """Renewals take at most about as long as the steps between them."""
        step = self.step
        if step < _FIRST_RENEWAL:
            return False
        period = _SCALE_PERIOD
        if self.preconditioner.is_whole:
            passes = elimination_passes if self._is_by_levels else factor_passes
            period = _LEAST_PERIOD + int(passes(self.objective.data))
        return step % period == 0

    def _renew(self, point: Point) -> None:
        columns = self.preconditioner.independent_columns()
        if columns is not None and not len(columns):
            return
        decrement = abs(inner(point.gradient, self.preconditioner.solve(point.gradient)))
        damping = damping_for(self.objective.loss, decrement)
        reweigh = curvature_weights(self.objective, point.weights, damping)
        with_gram = self.preconditioner.is_whole and not self._is_by_levels
        model = LocalModel(self.hessian, columns, reweigh, with_gram)
        model.assume_independent_columns()
        self.start_afresh(self.preconditioner)
        self._model, self._anchor = model, point.weights
