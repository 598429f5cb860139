"""What every method offers to the plan and to the driver."""

import abc
import math
import time
from collections.abc import Iterator

import numpy as np

from fastgd._data.statistics import Statistics
from fastgd._kernels import monitor
from fastgd._kernels.monitor import COUNTERS, NO_STEP, Monitor, Records
from fastgd._objective.evaluator import Evaluator
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.task import Obstacle, Task
from fastgd._status import Status

BURST_SECONDS = 0.04  # too short to notice after Ctrl-C, and long beside a return to Python

STATUSES = {  # the codes that end a run
    monitor.SMALL_GRADIENT: Status.CONVERGED,
    monitor.MAX_ITER: Status.MAX_ITER,
    monitor.STEP_TOL: Status.STEP_TOL,
    monitor.STALLED: Status.STALLED,
    monitor.DIVERGED: Status.DIVERGED,
}

_BURST_GROWTH = 4  # at most, from one to the next; an estimate may be off by as much
_LONGEST_BURST = 2**40  # beyond any machine, and far from overflow
_CLOCK_TICK = 1e-9


class Solver(abc.ABC):
    """One method, at work on one task. The class methods are asked before the data is read."""

    @classmethod
    @abc.abstractmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        """Why it cannot take this task, if so."""

    @classmethod
    def seconds(cls, task: Task, steps: int, runs: float) -> float:
        """For so many runs of so many steps, where other engines could take the same ones."""
        return math.inf

    @classmethod
    def needs_covariance(cls, task: Task) -> bool:
        """If so, the first pass over the data takes it along with the other statistics."""
        data = task.objective.data
        return task.is_compressed and (data.is_tall or data.is_distributed)

    @classmethod
    def first_pass(cls, task: Task) -> Statistics:
        """The data's statistics, from a pass that takes along what this method will need."""
        return task.objective.data.statistics(cls.needs_covariance(task))

    def __init__(self, task: Task, start: Checkpoint, can_stall: bool = False) -> None:
        self.task, self.objective, self.start = task, task.objective, start
        self.evaluate = self.new_evaluator()

        counters = np.zeros(1, COUNTERS)[0]
        counters["step"] = start.step
        counters["checked_step"] = NO_STEP
        counters["movement"] = start.movement
        counters["lowest_cost"] = start.lowest_cost
        counters["threshold"] = start.threshold
        self.counters = counters

        steps = task.recorded_steps
        weights = np.empty((len(steps), len(start.weights)))
        self.records = Records(steps, weights, np.empty(len(steps)))
        stop = task.stop
        self.monitor = Monitor(stop.max_iter, stop.step_tol, can_stall, self.records, counters)

    def new_evaluator(self) -> Evaluator:
        return self.task.evaluator()

    @abc.abstractmethod
    def advance(self) -> Status | None:
        """Step and record for about `BURST_SECONDS`, or one step. None if the run goes on."""

    @property
    @abc.abstractmethod
    def weights(self) -> np.ndarray:
        """Those of the current step."""

    @abc.abstractmethod
    def state(self) -> State:
        """All else that the next steps depend on, in arrays that they will not change."""

    @property
    def step(self) -> int:
        return int(self.counters["step"])

    @property
    def recorded(self) -> int:
        """How many of `records` are filled."""
        return int(self.counters["recorded"])

    @property
    def latest_cost(self) -> float:
        """For the progress bar."""
        return float(self.counters["cost"])

    def checkpoint(self) -> Checkpoint:
        """Only after `advance` has returned."""
        counters, step = self.counters, self.step
        return Checkpoint(
            step=step,
            weights=self.weights.copy(),
            state=self.state(),
            threshold=float(counters["threshold"]),
            movement=int(counters["movement"]),
            lowest_cost=float(counters["lowest_cost"]),
            cost=float(counters["cost"]) if counters["checked_step"] == step else math.nan,
        )


def burst_sizes(seconds_each: float, most: int = _LONGEST_BURST) -> Iterator[int]:
    """How much work to do next, judged by how long the caller took over the last lot."""
    size = BURST_SECONDS / _BURST_GROWTH / seconds_each
    while True:
        size = min(max(size, 1), most)
        began = time.perf_counter()
        yield int(size)
        seconds = time.perf_counter() - began + _CLOCK_TICK
        size *= min(BURST_SECONDS / seconds, _BURST_GROWTH)
