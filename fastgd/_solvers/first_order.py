"""What the solvers of textbook steps share: the optimizer's state, and the proof at the end."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from fastgd._checks import Schedule
from fastgd._cost_model import step_seconds
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.monitor import NO_STEP
from fastgd._kernels.step import Average, Burst, Descent
from fastgd._objective.point import Point
from fastgd._recording.costs import CostMeter
from fastgd._solvers import confirmation
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.rates import SCHEDULE_STEPS, scheduled_rates
from fastgd._solvers.solver import STATUSES, Solver, burst_sizes
from fastgd._solvers.task import Obstacle, Task
from fastgd._status import Status


class FirstOrder(Solver):
    """The user's optimizer at the user's rate."""

    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        return Obstacle.SELF_TUNING if task.textbook is None else None

    def __init__(self, task: Task, start: Checkpoint, can_stall: bool = False) -> None:
        super().__init__(task, start, can_stall)
        assert task.textbook is not None
        self.textbook = task.textbook
        self.gradient_pass = gradient_pass = self.evaluate.gradient_pass
        gradient_pass.weights[:] = start.weights

        optimizer = self.textbook.optimizer
        state = {name: self._padded_zeros() for name in optimizer.state_names}
        self._state = {name: padded[: len(start.weights)] for name, padded in state.items()}
        if start.step > 0:
            for name, array in self._state.items():
                array[:] = start.array(name)
        average = None
        if self.textbook.average_after is not None:
            average = Average(self.textbook.average_after, gradient_pass.padded_weights.copy())
            self._state["iterate"] = gradient_pass.weights
            if start.step > 0:
                gradient_pass.weights[:] = start.array("iterate")
        self.descent = Descent(
            terms=self.evaluate.terms,
            optimizer=optimizer,
            state=tuple(state.values()),
            weights=gradient_pass.padded_weights,
            sums=gradient_pass.padded_sums,
            gradient=self.evaluate.padded_gradient,
            previous=np.zeros(len(gradient_pass.padded_weights)),
            average=average,
        )

    def _padded_zeros(self) -> np.ndarray:
        return aligned_zeros(1, len(self.gradient_pass.padded_weights))[0]

    @property
    def weights(self) -> np.ndarray:
        """The mean of the iterates, if that is what the run reports."""
        iterate, average = self.gradient_pass.weights, self.descent.average
        return iterate if average is None else average.mean[: len(iterate)]

    def checkpoint(self) -> Checkpoint:
        checkpoint = super().checkpoint()
        if self.textbook.is_mean_at(checkpoint.step):  # the stop rule saw the iterate's cost
            return checkpoint._replace(cost=math.nan)
        return checkpoint

    def state(self) -> State:
        return {name: array.copy() for name, array in self._state.items()}

    def step_seconds(self) -> float:
        """A first guess, for the length of the first burst."""
        return step_seconds(self.objective.data)

    @functools.cached_property
    def burst_sizes(self) -> Iterator[int]:
        if self.textbook.is_scheduled:
            return burst_sizes(self.step_seconds(), SCHEDULE_STEPS)
        return burst_sizes(self.step_seconds())

    def next_burst(self) -> Burst:
        first, rate = self.step, self.textbook.rate
        until = min(first + next(self.burst_sizes), self.task.stop.max_iter)
        rates = self.scheduled_rates(rate, first, until) if callable(rate) else np.array([rate])
        return Burst(first, until, rates)

    def scheduled_rates(self, schedule: Schedule, first: int, until: int) -> np.ndarray:
        return scheduled_rates(schedule, first, until)

    @functools.cached_property
    def _meter(self) -> CostMeter:
        first = 0 if self.task.is_compressed else self.task.first_compressed_step
        return CostMeter(self.objective, first, is_repeated=True)

    def measure_records(self, first: int) -> None:
        """Those from row `first` on that the loop has left without a cost."""
        steps, weights, costs = self.records
        (rows,) = np.isnan(costs[first : self.recorded]).nonzero()
        if len(rows):
            rows += first
            costs[rows] = self._meter.costs(steps[rows], weights[rows])

    def confirm(self, code: int) -> Status | None:
        """The run's status for a code of the stop rule; None if it goes on."""
        task, step = self.task, self.step
        if not confirmation.needs_proof(task, code, step):
            return STATUSES.get(code)
        if self.textbook.is_mean_at(step):
            point = self.new_evaluator()(self.weights)
        else:
            point = Point(self.weights, float(self.counters["cost"]), self.evaluate.gradient, 0.0)
        threshold = float(self.counters["threshold"])
        status, threshold = confirmation.confirm(task, code, step, point, threshold)
        if status is None:
            self.counters["threshold"] = threshold
            self.counters["checked_step"] = NO_STEP  # another reason to stop may hold here
        return status
