"""Huber loss without L1: preconditioned L-BFGS (Liu and Nocedal, 1989).

The preconditioner is that of the squared loss. If the descent proves slow, outliers have taken
much of the curvature away, and it is renewed every so often from the rows as they then lie.
"""

from typing import Any

import numpy as np

from fastgd._engines import choice
from fastgd._kernels.algebra import quasi_newton
from fastgd._linalg.vectors import EPS, inner
from fastgd._solvers.line_search import wolfe_search
from fastgd._solvers.local_model import LocalModel, huber_damping, huber_weights
from fastgd._solvers.point import Point
from fastgd._solvers.solver import Gauge, Solver, State

_MOST_PAIRS = 6
_PAIR_CELLS = 2**25  # very many columns get fewer pairs
_FIRST_RENEWAL = 24  # ordinary data has converged by this step
_LEAST_PERIOD = 4
_SCALE_PERIOD = 30  # where there is no factor to renew, but only each column's scale
_LONGEST_FIRST_STEP = 1e30


def with_pair(pairs: np.ndarray, *pair: np.ndarray) -> np.ndarray:
    """The latest curvature pairs: each a step, and what it changed in the gradient."""
    if not inner(pair[0], pair[1]) > 0:
        return pairs[:0]
    most = min(max(_PAIR_CELLS // (3 * len(pair[0])), 1), _MOST_PAIRS)
    kept = min(len(pairs), most - 1)
    latest = np.empty((kept + 1, *pairs.shape[1:]))
    latest[:kept] = pairs[len(pairs) - kept :]
    for row, vector in zip(latest[kept], pair, strict=True):
        row[:] = vector
    return latest


class LBFGS(Solver):
    method = "lbfgs"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        hessian = self.proof.hessian
        self._pairs = np.empty((0, 3, hessian.data.d + 1))  # with the preconditioned change
        self._anchor: np.ndarray | None = None  # the weights at which `_model` was made
        self._model: LocalModel | None = None

    def _solve(self, gradient: np.ndarray) -> np.ndarray:
        if (model := self._model) is None:
            return super()._solve(gradient)
        hessian = model.hessian
        inverse = hessian.exact if self.preconditioner.is_exact else hessian.approximate
        step = inverse.solve(np.append(model.slopes(gradient), 0.0))[:-1]
        return model.whole_step(step, -gradient)

    def gauge(self, point: Point) -> Gauge:
        rounding = self.proof.rounding
        if self._model is None:
            step = self._preconditioned(point)
        else:
            step = self.preconditioner.solve(point.gradient)
        size = abs(inner(point.gradient, step))
        return Gauge(size, size <= self.aim or rounding.hides(point, size, step))

    def _is_renewal(self, step: int) -> bool:
        if step < _FIRST_RENEWAL:
            return False
        period = _SCALE_PERIOD
        if self.preconditioner.is_exact:
            period = _LEAST_PERIOD + int(choice.factor_passes(self.proof.hessian.data))
        return step % period == 0

    def _renew(self, point: Point) -> None:
        whole, delta = self.proof.hessian, self.settings.huber_delta
        assert delta is not None
        size = abs(inner(point.gradient, self.preconditioner.solve(point.gradient)))
        reweigh = huber_weights(whole.centre, point.weights, delta, huber_damping(size, delta))
        columns = self.preconditioner.independent_columns()
        if columns is not None and not len(columns):
            return
        self._model = LocalModel(whole, columns, reweigh, self.preconditioner.is_exact)
        self._model.hessian.data.precision = EPS  # the dependent columns are already left out
        self._anchor, self._pairs, self._solved = point.weights, self._pairs[:0], None

    def advance(self, point: Point, step: int) -> Point:
        if self._is_renewal(step):
            self._renew(point)
        preconditioned = self._preconditioned(point)
        direction = -preconditioned
        if len(self._pairs):
            quasi_newton(self._pairs, -point.gradient, direction)
        slope, step_size = inner(point.gradient, direction), 1.0
        if slope < 0 and not point.weights.any():
            # Far from the data the cost is a slope, not a bowl, and unit steps would crawl.
            step_size = min(max(point.cost / -slope, 1), _LONGEST_FIRST_STEP)
        after = wolfe_search(self.evaluate, point, direction, step_size)
        self._pairs = with_pair(
            self._pairs,
            after.weights - point.weights,
            after.gradient - point.gradient,
            self._preconditioned(after) - preconditioned,
        )
        return after

    def state(self) -> State:
        anchor = () if self._anchor is None else (self._anchor,)
        return *self._pairs.reshape(-1, self._pairs.shape[2]), *anchor

    def restore(self, state: State, point: Point, cost: float) -> Point:
        count = len(state) // 3
        if len(state) > 3 * count:
            self._renew(self.evaluate(state[-1]))
        self._pairs = np.array(state[: 3 * count]).reshape(count, 3, len(point.weights))
        return point
