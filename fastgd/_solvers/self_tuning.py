"""The descent that needs no tuning: one loop around a method, and the proof that ends it."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._engines import choice
from fastgd._engines.run import BURST_SECONDS, Checkpoint, Run
from fastgd._kernels.step import (
    CONVERGED,
    COST,
    FAR,
    MOVED,
    RUNNING,
    STALLED,
    STEP,
    movement,
    review,
)
from fastgd._solvers import finishing
from fastgd._solvers.factoring import MAX_CONDITION
from fastgd._solvers.lbfgs import LBFGS
from fastgd._solvers.least_squares import Conjugate, Newton
from fastgd._solvers.notes import Notes
from fastgd._solvers.point import Point
from fastgd._solvers.preconditioner import Preconditioner
from fastgd._solvers.proof import Proof
from fastgd._solvers.prox_newton import ProxNewton
from fastgd._solvers.solver import FACTORED, Solver
from fastgd._solvers.when_to_factor import first_factored_step
from fastgd._status import Status

_HOPELESS_START = 1e6  # times the cost of zero weights: its rounding would spoil the steps from it
_PROOF_SECONDS, _PROOF_PASSES = 5e-3, 20  # what a proof may spend, beyond the steps so far


class SelfTuning(Run):
    """Preconditioned by a factor of the data where that is cheap or needed, else by scale.

    `hint` holds weights for the first step to try. A `rough` run takes its method's word for
    convergence.
    """

    def __init__(
        self, *arguments: Any, hint: np.ndarray | None = None, rough: bool = False
    ) -> None:
        super().__init__(*arguments)
        self._hint, self._is_rough = hint, rough
        self._is_quadratic = self.settings.loss != "huber" and not self.settings.l1
        self._proof = Proof(self.landscape, self.settings)
        self._rounding, self._hessian = self._proof.rounding, self._proof.hessian
        if self.engine != "fused":
            self._leave_compressed_rows()
        self._factor_at = self._plan_factor()
        self._saved = self.start.solver, self.start.memory, self.start.notes
        self._returned: tuple[int, Point] | None = None  # the last step, if it converged

    def _leave_compressed_rows(self) -> None:
        """Their rounding errors are those of QR, which the weakest directions do not stand."""
        inverse = self._hessian.exact.inverse
        if inverse is not None and inverse.condition > MAX_CONDITION:
            self.sweeper, self.objective = self.landscape.source("fused", None)

    def _plan_factor(self) -> float:
        """The step from which a factor preconditions."""
        if self.settings.l1:
            return np.inf
        return 0 if self.start.solver.endswith(FACTORED) else first_factored_step(self._hessian)

    def _preconditioner(self, notes: Notes) -> Preconditioner:
        """A finer one follows once a proof has failed, and the exact one from `_factor_at`."""
        if self.settings.l1:
            return self._hessian.by_scale
        if self.step >= self._factor_at:
            return self._hessian.exact
        return self._hessian.approximate if notes.is_careful else self._hessian.coarse

    def _new_solver(self, notes: Notes) -> Solver:
        preconditioner = self._preconditioner(notes)
        method: type[Solver] = ProxNewton if self.settings.l1 else LBFGS
        if self._is_quadratic:
            method = Newton if preconditioner.is_exact else Conjugate
        return method(self.settings, self._evaluate, self._proof, preconditioner, notes)

    def _evaluate(self, weights: np.ndarray) -> Point:
        cost, size = self.measure(weights)
        return Point(weights, cost, self.state.gradient[: self.d + 1].copy(), size)

    def _measured(self, point: Point) -> Point:
        return point if point.is_measured else self._evaluate(point.weights)

    def _resume(self) -> tuple[Solver, Point]:
        start = self.start
        solver, point = self._new_solver(Notes(**dict(start.notes))), self._evaluate(start.weights)
        if start.solver == solver.name and start.memory and len(start.memory[0]) == self.d + 1:
            point = solver.restore(start.memory, point, start.levels[COST])
        return solver, point

    def bursts(self) -> Iterator[int]:
        pause, moved = time.perf_counter() + BURST_SECONDS, int(self.start.levels[MOVED])
        solver, point = self._resume()
        while True:
            notes = tuple(vars(solver.notes).items())  # a resumed run judges this point again
            point, verdict = self._judge(solver, point)
            memory = () if verdict == CONVERGED else solver.state()
            self._saved = solver.name, memory, notes
            status = self._review(point, verdict == CONVERGED, moved)
            if status == RUNNING and verdict == STALLED and self.settings.tol:
                if self.step < self._factor_at < np.inf:
                    self._factor_at = self.step + 1
                else:
                    status = STALLED
            if status != RUNNING:
                yield status
                return
            if time.perf_counter() > pause:
                yield RUNNING
                pause = time.perf_counter() + BURST_SECONDS
            before, point = point.weights, self._descend(solver, point)
            self.monitor.counts[STEP] += 1
            if solver.preconditioner is not self._preconditioner(solver.notes):
                solver = self._new_solver(Notes(is_careful=True))
                point = self._with_minimum_norm(solver, self._measured(point))
            moved = self._moved(before, point.weights)

    def _judge(self, solver: Solver, point: Point) -> tuple[Point, int]:
        """`CONVERGED`, `STALLED` or `RUNNING`, and the point with any finishing touches."""
        if not np.isfinite(point.cost):
            return point, RUNNING
        gauge, notes = solver.gauge(point), solver.notes
        notes.count_step(gauge.size, point.cost)
        is_stuck = notes.idle_steps > solver.patience(self.step)
        if gauge.is_near or is_stuck or (notes.is_idling and point.is_measured):
            point, is_converged = self._conclude(solver, point, is_stuck)
            if is_converged:
                return point, CONVERGED
            notes.false_alarms += int(gauge.is_near)
            notes.is_careful = True
        return point, STALLED if is_stuck else RUNNING

    def _descend(self, solver: Solver, point: Point) -> Point:
        """One step, which never raises the cost beyond rounding."""
        if self.step == 0:
            if self._hint is not None and (hinted := self._evaluate(self._hint)).cost <= point.cost:
                return hinted
            if point.weights[:-1].any():
                zero = self._evaluate(np.zeros(self.d + 1))
                if point.cost > _HOPELESS_START * zero.cost:
                    return zero
                point = self._with_minimum_norm(solver, point)
        after = solver.advance(point, self.step)
        if self._rounding.is_rise(point, after):
            point = self._measured(point)  # a recurrence may have promised too much
        return point if self._rounding.is_rise(point, after) else after

    def _with_minimum_norm(self, solver: Solver, point: Point) -> Point:
        if self._is_rough:
            return point
        arguments = point, solver.preconditioner, self._rounding
        return finishing.with_minimum_norm(self._evaluate, *arguments)

    def _is_proved(self, point: Point, is_stuck: bool) -> bool:
        """Where no step helps any more, a gap that the cost cannot show is small enough."""
        steps = choice.seconds_of_steps(self.landscape.data, self.step + _PROOF_PASSES)
        allowed = self._proof.threshold + (self._rounding.cost_error(point) if is_stuck else 0)
        return self._proof.gap(point, _PROOF_SECONDS + steps) <= allowed

    def _conclude(self, solver: Solver, point: Point, is_stuck: bool) -> tuple[Point, bool]:
        """The point with its finishing touches, and whether it is proved to have converged."""
        if self._is_rough:
            return point, True
        if solver.notes.is_shortest and not self.settings.tol:
            return point, False
        point = self._measured(point)
        is_proved = self._is_proved(point, is_stuck)
        if is_proved and not solver.notes.is_shortest:
            solver.notes.is_shortest = True
            if (shortest := self._with_minimum_norm(solver, point)) is not point:
                point, is_proved = shortest, self._is_proved(shortest, is_stuck)
        if is_proved and self.settings.tol:
            for returned in self._ways_to_return(solver, point):
                if returned is point or self._is_proved(returned, is_stuck):
                    return returned, True
        return point, False

    def _ways_to_return(self, solver: Solver, point: Point) -> Iterator[Point]:
        """The most refined first."""
        arguments = self.landscape, solver.preconditioner, point
        if self._is_quadratic and finishing.may_have_lost_digits(*arguments, self._rounding):
            first, *refined = finishing.refinements(*arguments)
            yield from (each for each in refined[::-1] if not self._rounding.is_rise(first, each))
            yield first
        yield finishing.as_returned(self._evaluate, self.landscape, point, self._proof.threshold)

    def _review(self, point: Point, is_converged: bool, moved: int) -> int:
        self.weights[: self.d + 1], self.monitor.levels[MOVED] = point.weights, moved
        if is_converged:
            self._returned = self.step, point
        gap = 0.0 if is_converged else np.inf
        return review(self.objective, self.monitor, self.weights, self.step, point.cost, gap, moved)

    def _moved(self, before: np.ndarray, after: np.ndarray) -> int:
        step_tol = self.settings.step_tol
        return FAR if step_tol is None else movement(self.objective, before, after, step_tol)

    def memory(self) -> tuple[np.ndarray, ...]:
        return self._saved[1]

    def checkpoint(self) -> Checkpoint:
        solver, _, notes = self._saved
        return super().checkpoint()._replace(solver=solver, notes=notes)

    def last_row(self, checkpoint: Checkpoint, status: Status) -> np.ndarray:
        row = super().last_row(checkpoint, status)
        if self._returned is not None:
            step, point = self._returned
            if step == checkpoint.step and point.intercept is not None:
                row[self.d] = point.intercept
        return row
