"""What the solvers that need no tuning share: the loop around a step, and when to factor."""

import abc
import math
import time
from typing import NamedTuple

import numpy as np

from fastgd import _cost_model
from fastgd._data.rough import rough_covariance
from fastgd._data.statistics import Statistics
from fastgd._kernels.monitor import record_and_check
from fastgd._kernels.step import movement_between
from fastgd._objective.evaluator import Evaluator
from fastgd._objective.factoring import MAX_CONDITION
from fastgd._objective.point import Point
from fastgd._objective.preconditioner import Preconditioner
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.solver import BURST_SECONDS, STATUSES, Solver
from fastgd._solvers.task import Obstacle, Task
from fastgd._solvers.termination import Termination
from fastgd._solvers.tuning import Tuning
from fastgd._solvers.when_to_factor import first_factored_step, first_step_by_levels
from fastgd._status import Status

_HOPELESS_START = 1e6  # times the cost of zero weights: its rounding would spoil the steps from it
_CAUTION = 1 / 16  # each false alarm lowers the aim by this factor, so that proofs stay few
_LEAST_PATIENCE, _PATIENCE_SHARE = 50, 1 / 4  # the longer a descent, the longer its plateaus


class Estimate(NamedTuple):
    """A method's own, cheap view of its progress. It proves nothing."""

    squared_norm: float  # of the gradient
    is_near: bool  # whether the proof is worth trying


class SelfTuning(Solver):
    """Preconditioned by a factor of the data where that is cheap or needed, else by scale."""

    takes_rough_factor = True

    # What each method provides

    @abc.abstractmethod
    def estimate(self, point: Point) -> Estimate:
        """How near the optimum seems."""

    @abc.abstractmethod
    def step_from(self, point: Point) -> Point:
        """The next point, or the same one if no lower can be found."""

    @abc.abstractmethod
    def forget(self) -> None:
        """Start afresh: at the beginning, and under each new preconditioner."""

    @abc.abstractmethod
    def method_state(self) -> State:
        """What `restore` needs to take the very same steps."""

    @abc.abstractmethod
    def restore(self, state: State, point: Point) -> Point:
        """Take up a `method_state`. Returns the point as it was known then."""

    def patience(self) -> int:
        """How many steps without progress mean that rounding has put an end to it."""
        return _LEAST_PATIENCE + int(_PATIENCE_SHARE * self.step)

    def first_factored_step(self) -> float:
        return 0 if self.start.state.get("is_factored") else first_factored_step(self.hessian)

    def choose_preconditioner(self) -> Preconditioner:
        """A finer one follows once a proof has failed, and a whole factor when it is due."""
        if self.step >= self._factored_from:
            return self.hessian.factored
        if self.step >= self._by_levels_from and self.hessian.by_levels is not None:
            return self.hessian.by_levels
        return self.hessian.approximate if self.tuning.is_careful else self.hessian.coarse

    def first_point(self) -> Point:
        return self.evaluate(self.start.weights)

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        return self.preconditioner.solve(gradient)

    # What they share

    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        return None if task.textbook is None else Obstacle.TEXTBOOK

    @classmethod
    def needs_covariance(cls, task: Task) -> bool:
        if task.is_compressed:
            return super().needs_covariance(task)
        data = task.objective.data
        return data.is_tall and _cost_model.factors_at_once(data)

    @classmethod
    def first_pass(cls, task: Task) -> Statistics:
        data = task.objective.data
        may_be_rough = cls.takes_rough_factor and not task.is_compressed
        if may_be_rough and cls.needs_covariance(task) and rough_covariance(data):
            return data.statistics()
        return super().first_pass(task)

    def __init__(self, task: Task, start: Checkpoint) -> None:
        self.hessian = task.objective.hessian
        super().__init__(task, start)
        self._termination = Termination(task, self.evaluate)
        self.proof = self._termination.proof
        self.rounding = self.proof.rounding
        self._factored_from = self.first_factored_step()
        self._by_levels_from = first_step_by_levels(self.hessian)
        self.tuning = Tuning.from_state(start.state)
        self._point: Point | None = None
        self._solved: tuple[Point, np.ndarray] | None = None
        self._is_converged = False

    def new_evaluator(self) -> Evaluator:
        """Compressed rows have the errors of QR, which the weakest directions do not stand."""
        evaluator = super().new_evaluator()
        if self.task.is_compressed and self.hessian.exact.condition > MAX_CONDITION:
            return self.objective.evaluator(is_repeated=False)
        return evaluator

    @property
    def aim(self) -> float:
        """The squared gradient at which the proof is worth trying."""
        return self.proof.threshold * _CAUTION**self.tuning.false_alarms

    def preconditioned(self, point: Point) -> np.ndarray:
        """The point's gradient, solved once for both the estimate and the step."""
        if self._solved is None or self._solved[0] is not point:
            self._solved = point, self.precondition(point.gradient)
        return self._solved[1]

    def advance(self) -> Status | None:
        pause = time.perf_counter() + BURST_SECONDS
        while True:
            point = self._restored_point() if self._point is None else self._next_point(self._point)
            status = self._check(point)
            if status is not None or time.perf_counter() > pause:
                return status

    def start_afresh(self, preconditioner: Preconditioner) -> None:
        self.preconditioner = preconditioner
        self._solved = None
        self.forget()

    def _restored_point(self) -> Point:
        self.start_afresh(self.choose_preconditioner())
        point, state = self.first_point(), self.start.state
        # State means nothing under another preconditioner, or on another choice of columns.
        if state.get("is_factored") != self.preconditioner.is_whole:
            return point
        widths = {np.shape(value)[-1] for value in state.values() if np.ndim(value)}
        return self.restore(state, point) if widths == {len(point.weights)} else point

    def _next_point(self, before: Point) -> Point:
        point = self._descend(before)
        self.counters["step"] += 1
        preconditioner = self.choose_preconditioner()
        if preconditioner is not self.preconditioner:
            self.tuning = Tuning(is_careful=True)
            self.start_afresh(preconditioner)
            point = self._termination.with_minimum_norm(self.measured(point), preconditioner)
        if step_tol := self.task.stop.step_tol:
            terms = self.evaluate.terms
            movement = movement_between(terms, before.weights, point.weights, step_tol)
            self.counters["movement"] = movement
        return point

    def measured(self, point: Point) -> Point:
        return point if point.is_measured else self.evaluate(point.weights)

    def _descend(self, point: Point) -> Point:
        """One step, which never raises the cost beyond rounding."""
        if self.step == 0:
            if (better := self._better_start(point)) is not None:
                return better
            if np.count_nonzero(point.weights[:-1]):
                point = self._termination.with_minimum_norm(point, self.preconditioner)
        after = self.step_from(point)
        if not self.rounding.is_rise(point, after):
            return after
        point = self.measured(point)  # a recurrence may have promised too much
        return point if self.rounding.is_rise(point, after) else after

    def _better_start(self, start: Point) -> Point | None:
        if self.task.warm_start is not None:
            warm = self.evaluate(self.task.warm_start)
            if warm.cost <= start.cost:
                return warm
        if np.count_nonzero(start.weights[:-1]):
            zero = self.evaluate(np.zeros(len(start.weights)))
            if start.cost > _HOPELESS_START * zero.cost:
                return zero
        return None

    def _check(self, point: Point) -> Status | None:
        """Judge and record the current step, and say whether to stop."""
        self._earlier_tuning = vars(self.tuning).copy()  # a resumed run judges this point again
        is_stuck = False
        if math.isfinite(point.cost):
            point, self._is_converged, is_stuck = self._judge(point)
        self._point = point
        squared_norm = 0.0 if self._is_converged else math.inf  # the proof alone decides
        code = record_and_check(self.monitor, point.weights, point.cost, squared_norm)
        status = STATUSES.get(code)
        if status is not None or not (is_stuck and self.task.stop.tol):
            return status
        if not self.step < self._factored_from < math.inf:
            return Status.STALLED
        self._factored_from = self.step + 1  # the factor that was to come may still help
        return None

    def _judge(self, point: Point) -> tuple[Point, bool, bool]:
        """The point with any finishing touches, whether it has converged, and whether stuck."""
        estimate, tuning = self.estimate(point), self.tuning
        tuning.count_step(estimate.squared_norm, point.cost)
        is_stuck = tuning.idle_steps > self.patience()
        if not (estimate.is_near or is_stuck or (tuning.is_idling and point.is_measured)):
            return point, False, False
        point, is_converged = self._termination.conclude(
            point, self.preconditioner, tuning, self.step, is_stuck
        )
        if not is_converged:
            tuning.false_alarms += int(estimate.is_near)
            tuning.is_careful = True
        return point, is_converged, is_stuck

    @property
    def weights(self) -> np.ndarray:
        return self.start.weights if self._point is None else self._point.weights

    def state(self) -> State:
        state = self._earlier_tuning | {"is_factored": self.preconditioner.is_whole}
        return state if self._is_converged else {**state, **self.method_state()}

    def checkpoint(self) -> Checkpoint:
        checkpoint, point = super().checkpoint(), self._point
        if point is None or point.intercept is None:
            return checkpoint
        return checkpoint._replace(intercept=point.intercept)
