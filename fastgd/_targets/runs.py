"""The runs of a cohort whose lanes are targets."""

import dataclasses
import functools

import numpy as np

from fastgd._data import Targets
from fastgd._data.local_targets import LocalTargets
from fastgd._data.target_blocks import in_blocks
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.layouts import Source, Staircase
from fastgd._kernels.simd import LANES
from fastgd._plan import Plan, Planner
from fastgd._solvers.checkpoint import first_threshold
from fastgd._solvers.task import Task
from fastgd._sweeps.grid import Family
from fastgd._sweeps.runs import Identify, Runs
from fastgd._targets.problem import Problem


class TargetRuns(Runs):
    """The family's places are the numbers of targets. The plan has zeros for y."""

    def __init__(
        self, problem: Problem, planner: Planner, plan: Plan, family: Family, is_real: np.ndarray
    ) -> None:
        super().__init__(planner, plan, family, is_real)
        self._problem, self.targets, self._numbers = problem, problem.targets, family.places

    def task(self, run: int) -> Task:
        """Its data is made anew each time, since that holds a copy of the target."""
        task, data = super().task(run), self.targets.data(self._numbers.item(run))
        return task._replace(objective=dataclasses.replace(task.objective, data=data))

    def thresholds(self) -> np.ndarray:
        tol = self.plan.task.stop.tol
        if not tol:
            return super().thresholds()
        return np.array(
            [first_threshold(self.task(run).objective, tol) for run in range(self.lanes)]
        )

    def starts(self) -> np.ndarray:
        if self._problem.init is None:
            return super().starts()
        coef, intercept = (each[self._numbers] for each in self._problem.init)
        return np.array(list(map(self.objective(0).coordinates.from_user, coef, intercept)))

    def identify(self) -> Identify:
        return self._problem.identities(self._numbers)

    def target_moments(self) -> tuple[np.ndarray, np.ndarray]:
        statistics = self.targets.statistics()
        return statistics.mean[self._numbers], statistics.variance[self._numbers]

    def mode_targets(self) -> np.ndarray:
        objective = self.objective(0)
        length = len(objective.spectrum.modes.target)
        table = _compressed(self.targets, self._numbers, length)
        return objective.loss.multiple**0.5 * table.T

    def own_source(self, source: Source, is_held_out: bool = False) -> Source:
        targets = self._problem.held_out if is_held_out else self.targets
        assert targets is not None
        if isinstance(source.X, Staircase):
            table = _compressed(targets, self._numbers, source.samples.n)
            table *= targets.compression().weight ** 0.5
            y = self._room_for(len(table))
            _fill(y, 0, table)
        elif targets.features.is_distributed:
            return source  # its rows are read where they lie
        else:
            y = self._in_lanes(targets) if is_held_out else self._training_lanes
        return source._replace(samples=source.samples._replace(y=y.reshape(-1, LANES)))

    @functools.cached_property
    def _training_lanes(self) -> np.ndarray:
        return self._in_lanes(self.targets)  # for batches, and for passes over all rows

    def _room_for(self, rows: int) -> np.ndarray:
        return aligned_zeros(self.groups * rows, LANES).reshape(self.groups, rows, LANES)

    def _in_lanes(self, targets: Targets) -> np.ndarray:
        assert isinstance(targets, LocalTargets)
        y = self._room_for(targets.features.n)
        for top, rows in in_blocks(targets.table):
            _fill(y, top, rows[:, self._numbers])
        return y


def _fill(y: np.ndarray, top: int, rows: np.ndarray) -> None:
    """Copy rows with a column for each lane into `y`, which is by group, row and lane."""
    y[:, top : top + len(rows)] = rows.reshape(len(rows), -1, LANES).swapaxes(0, 1)


def _compressed(targets: Targets, numbers: np.ndarray, length: int) -> np.ndarray:
    """A column for each of these targets: its mean, its compressed rows, and then zeros."""
    compression, columns = targets.compression(), targets.features.d + numbers
    table = np.zeros((length, len(numbers)))
    table[0] = (compression.mean + compression.mean_error)[columns]
    table[1 : len(compression.rows) + 1] = compression.rows[:, columns]
    return table
