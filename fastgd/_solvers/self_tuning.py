"""The descent that needs no tuning: preconditioned steps, with gradients from the fused kernel."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._engines.run import BURST_SECONDS, Checkpoint, Run
from fastgd._inputs.hessian import Factor
from fastgd._inputs.summary import EPS
from fastgd._kernels.algebra import quasi_newton
from fastgd._kernels.step import (
    CONVERGED,
    COST,
    FAR,
    MAX_ITER,
    MOVED,
    RUNNING,
    STALLED,
    STEP,
    THRESHOLD,
    movement,
    review,
    write_row,
)
from fastgd._solvers import refinement
from fastgd._solvers.line_search import Point, exact_search, wolfe_search
from fastgd._solvers.preconditioners import (
    RowSpace,
    exact_inverse,
    factor_passes,
    factors_at_once,
    inner,
    is_well_conditioned,
    newton_step,
)
from fastgd._solvers.proximal import proximal_step
from fastgd._status import Status

_ALWAYS_FACTORED = 4000  # columns of tall, dense data that is not easy
_PAIRS = 6  # steps remembered where the cost is not quadratic


class SelfTuning(Run):
    """Preconditioned by a factor of the data where that is cheap or needed, else by scale."""

    def __init__(self, *arguments: Any, hint: np.ndarray | None = None) -> None:
        super().__init__(*arguments)
        self._hint = hint  # weights for the first step to try
        self._is_quadratic = self.settings.loss != "huber" and not self.settings.l1
        self._scale = self.objective.inverse_spread[: self.d + 1]
        self._inverse: Factor | RowSpace | None = None
        self._is_easy = False  # known to be well conditioned, so a small gradient is proof
        self._factor_at = self._plan_factor()
        self._point: Point | None = None
        self._no_pairs = self._pairs = np.empty((0, 3, self.d + 1))
        if self.start.memory:
            self._pairs = np.array(self.start.memory[1:]).reshape(-1, 3, self.d + 1)
        self._refined: tuple[int, np.ndarray] | None = None

    def _plan_factor(self) -> float:
        """The step from which a factor preconditions."""
        data = self.landscape.data
        if self.settings.l1:
            return np.inf
        if data.reduction is not None or factors_at_once(data):
            return 0
        passes = factor_passes(data)
        if not data.is_sparse and data.n > data.d and passes < np.inf:
            self._is_easy = is_well_conditioned(self.landscape, int(min(passes / 3 + 4, 60)))
            if not self._is_easy and (data.d <= _ALWAYS_FACTORED or data.n > 2 * data.d):
                return 0
        return max(passes, 100 * self._is_easy)  # by then, factoring has become the cheaper way

    def memory(self) -> tuple[np.ndarray, ...]:
        if self._point is None:
            return self.start.memory
        return self._point.gradient, *self._pairs.reshape(-1, self.d + 1)

    def _evaluate(self, weights: np.ndarray) -> Point:
        cost, size = self.measure(weights)
        return Point(weights, cost, self.state.gradient[: self.d + 1].copy(), size)

    def _precondition(self, gradient: np.ndarray) -> np.ndarray:
        if self._inverse is None:
            return gradient * self._scale * self._scale
        return newton_step(self.landscape, self._inverse, gradient)

    def _size(self, point: Point) -> float:
        """The length of the scaled coefficients."""
        scaled = (point.weights * self.landscape.spread)[:-1]
        return inner(scaled, scaled) ** 0.5

    def _gap(self, point: Point, newton: np.ndarray) -> float:
        """The squared distance from the optimum, erring high; zero once it is lost in rounding."""
        distance = point.size if self.settings.l1 else inner(point.gradient, newton)
        noise = self._size(point) + abs(point.weights[-1])
        residual = min(2 * point.cost, (self.settings.huber_delta or np.inf) ** 2)
        if self._inverse is not None:
            condition = self._inverse.condition
            noise += (condition * residual) ** 0.5
            if isinstance(self._inverse, RowSpace):
                noise *= 4
            # Newton's steps gain many digits each, so ask for those of every coefficient.
            gap = distance * condition * 1e4 if self._is_quadratic else distance
        elif self._is_easy or not self._is_quadratic:
            gap = distance
        else:
            # Beside a small residual, even a small gradient may hide a long way to go.
            spread = self.landscape.target_spread**2
            gap = min(distance * max(spread / max(residual, 1e-10 * spread), 1), residual)
        return 0.0 if distance <= (4 * EPS * (noise + residual**0.5)) ** 2 else gap

    def _advance(self, point: Point, newton: np.ndarray) -> Point:
        if self.step == 0 and self._hint is not None:
            return min(self._evaluate(self._hint), point, key=lambda each: each.cost)
        if self.settings.l1:
            threshold = self.monitor.levels[THRESHOLD]
            return proximal_step(
                self._evaluate, self.landscape, point, self._pairs, self.step, threshold
            )
        heading = -newton
        if len(self._pairs):
            quasi_newton(self._pairs, -point.gradient, heading)
        if self._is_quadratic:
            return exact_search(self._evaluate, point, heading)
        slope = inner(point.gradient, heading)
        # Far from the data the Huber cost is a slope, not a bowl, and unit steps would crawl.
        length = max(point.cost / -slope, 1) if slope < 0 and not point.weights.any() else 1
        return wolfe_search(self._evaluate, point, heading, min(length, 1e30))

    def _shortened(self, point: Point) -> Point:
        """The same fit with the shortest coefficients, which later steps then keep to."""
        if self._inverse is None or not point.weights[:-1].any():
            return point
        if isinstance(self._inverse, Factor) and self._inverse.rank == self.d:
            return point
        return self._evaluate(
            np.append(self._inverse.shortest(point.weights[:-1]), point.weights[-1])
        )

    def _review(self, point: Point, gap: float, moved: int) -> int:
        self.weights[: self.d + 1], self._point = point.weights, point
        self.monitor.levels[MOVED] = moved
        return review(self.objective, self.monitor, self.weights, self.step, point.cost, gap, moved)

    def _moved(self, before: np.ndarray, after: np.ndarray) -> int:
        step_tol = self.settings.step_tol
        return FAR if step_tol is None else movement(self.objective, before, after, step_tol)

    def bursts(self) -> Iterator[int]:
        start, monitor, pause = self.start, self.monitor, time.perf_counter() + BURST_SECONDS
        point, moved = self._evaluate(start.weights), int(start.levels[MOVED])
        if start.memory and not self.settings.l1:
            point = Point(start.weights, start.levels[COST], start.memory[0], np.nan, False)
        lowest_gap, lowest_cost, progressed = np.inf, np.inf, start.step
        before: np.ndarray | None = None
        while True:
            step, base = self.step, point
            if self._inverse is None and step >= self._factor_at:
                self._inverse = exact_inverse(self.landscape)
                if step < self._factor_at + 1 and (step > start.step or not start.memory):
                    self._pairs, before, base = self._no_pairs, None, self._shortened(point)
            newton = self._precondition(base.gradient)
            gap = self._gap(base, newton)
            if gap <= monitor.levels[THRESHOLD] and not base.is_swept:
                swept = self._evaluate(base.weights)  # never claim it on an interpolation
                point = base = swept
                gap = self._gap(base, newton := self._precondition(base.gradient))
            if self._inverse is None or not self._is_quadratic:
                now = np.array([base.weights, base.gradient, newton])
                if before is not None:
                    self._remember(before, now)
                before = now
            status = self._review(point, gap if base is point else np.inf, moved)
            if gap < lowest_gap / 2 or point.cost < lowest_cost * (1 - 1e-13):
                lowest_gap, lowest_cost, progressed = min(gap, lowest_gap), point.cost, step
            patience = 3 if self._inverse and self._is_quadratic else 50 + step // 4
            if status == RUNNING and self.settings.tol and step - progressed > patience:
                status = STALLED
            if status != RUNNING:
                yield self._finish(point, status)
                return
            if time.perf_counter() > pause:
                yield RUNNING
                pause = time.perf_counter() + BURST_SECONDS
            after = self._advance(base, newton)
            point, moved = after, self._moved(point.weights, after.weights)
            monitor.counts[STEP] = step + 1

    def _remember(self, before: np.ndarray, after: np.ndarray) -> None:
        """Each argument holds the weights, the gradient and the preconditioned gradient."""
        pair = after - before
        most = 1 if self._is_quadratic else _PAIRS
        if not inner(pair[0], pair[1]) > 0:
            self._pairs = self._no_pairs
        else:
            self._pairs = (
                pair[None] if most == 1 else np.concatenate([self._pairs[1 - most :], pair[None]])
            )

    def _finish(self, point: Point, status: int) -> int:
        """Refine a least-squares answer where the conditioning calls for it."""
        factor = self._inverse
        if not (
            status in (CONVERGED, STALLED) and self._is_quadratic and isinstance(factor, Factor)
        ):
            return status
        size = self._size(point) or self.landscape.target_spread
        if status == CONVERGED and not refinement.is_worthwhile(
            self.landscape, factor, point, size
        ):
            return status
        row, monitor = np.empty(self.d + 2), self.monitor
        write_row(self.objective, point.weights, point.cost, row)
        uncentred = self.objective._replace(centre=self.landscape.data.zeros())
        for number, (weights, cost, gap) in enumerate(
            refinement.refine(self.landscape, factor, row[:-1])
        ):
            monitor.counts[STEP] += number > 0
            status = review(uncentred, monitor, weights, self.step, cost, gap, FAR)
            self._refined = self.step, np.append(weights, cost)
            if self.step >= monitor.max_iter:
                break
        self.weights[: self.d + 1] = self.landscape.from_user(weights[:-1], weights[-1])
        self._point, self.start = None, self.start._replace(memory=())
        return status if status in (CONVERGED, MAX_ITER) else STALLED

    def last_row(self, checkpoint: Checkpoint, status: Status) -> np.ndarray:
        if self._refined is not None and self._refined[0] == checkpoint.step:
            return self._refined[1]
        return super().last_row(checkpoint, status)
