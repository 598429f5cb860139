"""What all engines share: the state of a run, and its checkpoints."""

import abc
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastgd._engines.landscape import Landscape
from fastgd._kernels import step as kernels
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.loop import State
from fastgd._kernels.step import COST, ROWS, STEP, Monitor, measure, write_row
from fastgd._options import Settings
from fastgd._status import Status

BURST_SECONDS = 0.04  # compiled code cannot hear Ctrl-C, so it returns about this often

STATUSES = {
    kernels.CONVERGED: Status.CONVERGED,
    kernels.MAX_ITER: Status.MAX_ITER,
    kernels.STEP_TOL: Status.STEP_TOL,
    kernels.STALLED: Status.STALLED,
    kernels.DIVERGED: Status.DIVERGED,
}


class Checkpoint(NamedTuple):
    """Enough to carry on with the same bits."""

    step: int
    weights: np.ndarray  # as the run holds them
    levels: np.ndarray  # of the monitor
    memory: tuple[np.ndarray, ...] = ()  # the optimizer's, each as long as the weights
    origin_step: int = 0  # where the spectral engine started
    solver: str = ""  # which method of the self-tuning descent `memory` belongs to
    notes: tuple[tuple[str, Any], ...] = ()  # that descent's scalars, by name


def first_checkpoint(weights: np.ndarray, threshold: float) -> Checkpoint:
    return Checkpoint(0, weights, np.array([np.nan, np.inf, threshold, kernels.FAR]))


class Run(abc.ABC):
    """A descent in progress."""

    def __init__(
        self,
        landscape: Landscape,
        settings: Settings,
        engine: str,
        start: Checkpoint,
        planned: np.ndarray,
    ) -> None:
        self.landscape, self.settings, self.start, self.d = (
            landscape,
            settings,
            start,
            landscape.data.d,
        )
        self.engine = engine
        self.sweeper, self.objective = landscape.source(engine, settings.huber_delta)
        self.weights, gradient, before = aligned_zeros(3, self.d + 2)
        self.weights[: self.d + 1] = start.weights
        self.state = State(self.weights, self.sweeper.sums, gradient, before)
        self.monitor = Monitor(
            max_iter=settings.max_iter or 0,
            step_tol=settings.step_tol or -1.0,
            may_stall=False,
            planned=planned,
            history=np.empty((len(planned), self.d + 2)),
            counts=np.array([start.step, 0], np.int64),
            levels=start.levels.copy(),
        )

    @property
    def step(self) -> int:
        return self.monitor.counts.item(STEP)

    @property
    def rows(self) -> int:
        """How many rows of `monitor.history` are filled."""
        return self.monitor.counts.item(ROWS)

    @abc.abstractmethod
    def bursts(self) -> Iterator[int]:
        """Descend, yielding a status about every `BURST_SECONDS`. The last is not `RUNNING`."""

    @abc.abstractmethod
    def memory(self) -> tuple[np.ndarray, ...]:
        """The optimizer's state, in arrays that the run will not change."""

    def checkpoint(self) -> Checkpoint:
        weights = self.weights[: self.d + 1].copy()
        return Checkpoint(self.step, weights, self.monitor.levels.copy(), self.memory())

    def measure(self, weights: np.ndarray) -> tuple[float, float]:
        """Go to these weights: their cost and squared scaled gradient. Fills `state.gradient`."""
        self.weights[: self.d + 1] = weights
        return measure(
            self.objective, self.weights, self.sweeper(self.weights), self.state.gradient
        )

    def last_row(self, checkpoint: Checkpoint, status: Status) -> np.ndarray:
        """The history's row for where the run ended."""
        cost = checkpoint.levels[COST]
        if status == Status.INTERRUPTED and (self.settings.batch_size or np.isnan(cost)):
            cost, _ = self.measure(checkpoint.weights)
        row = np.empty(self.d + 2)
        write_row(self.objective, checkpoint.weights, cost, row)
        return row


def burst_sizes(seconds_each: float, most: int = 2**40) -> Iterator[int]:
    """How much work to do next, judged by how long the caller took over the last lot."""
    size = BURST_SECONDS / 4 / seconds_each
    while True:
        size, began = min(max(size, 1), most), time.perf_counter()
        yield int(size)
        size *= min(BURST_SECONDS / (time.perf_counter() - began + 1e-9), 4)
