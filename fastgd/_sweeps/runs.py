"""The runs of a cohort, and their layout in the lanes of its arrays."""

import math
from typing import Any

import numpy as np

from fastgd._kernels.cost import CostTerms
from fastgd._kernels.losses import Loss
from fastgd._kernels.optimizers import Optimizer
from fastgd._kernels.simd import LANES
from fastgd._objective import Objective
from fastgd._options import OPTIMIZERS
from fastgd._plan import Plan, Planner, optimizer_of
from fastgd._solvers.task import Task
from fastgd._sweeps.grid import LANE_OPTIONS, Family

OBJECTIVE_OPTIONS = "l1", "l2", "huber_delta"


def to_lanes(table: np.ndarray) -> np.ndarray:
    """A view by group, column and lane, of a row for each lane."""
    return table.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2)


def from_lanes(table: np.ndarray, count: int) -> np.ndarray:
    """The inverse, for the first `count` lanes."""
    groups, width, _ = table.shape
    return table.swapaxes(1, 2).reshape(groups * LANES, width)[:count]


def by_objective(family: Family) -> tuple[np.ndarray, np.ndarray]:
    """The first run with each objective, and for each run the number of its objective."""
    columns = [family.columns[name] for name in OBJECTIVE_OPTIONS if name in family.columns]
    if not columns:
        return np.zeros(1, np.int64), np.zeros(len(family.places), np.int64)
    _, firsts, numbers = np.unique(np.column_stack(columns), True, True, axis=0)
    return firsts, numbers.ravel()


class Runs:
    """A family with all its values chosen, and a plan that each run differs from only in those.

    Arrays *by lane* fill whole groups: the spare lanes repeat the last run, and never start.
    """

    def __init__(self, planner: Planner, plan: Plan, family: Family) -> None:
        self.plan, self.family = plan, family
        self.count = len(family.places)
        self.groups = math.ceil(self.count / LANES)
        self._run_by_lane = np.minimum(np.arange(self.groups * LANES), self.count - 1)
        firsts, numbers = by_objective(family)
        self._objectives = [planner.objective(family.settings_of(run)) for run in firsts.tolist()]
        self._objective_by_lane = numbers[self._run_by_lane]

    def option(self, name: str) -> np.ndarray:
        """By lane."""
        if name in self.family.columns:
            return self.family.columns[name][self._run_by_lane]
        return np.full(self.groups * LANES, getattr(self.family.settings, name))

    def objective(self, run: int) -> Objective:
        return self._objectives[self._objective_by_lane[run]]

    def of_objectives(self, value_of: Any) -> np.ndarray:
        """A function of each run's objective, by lane."""
        return np.array([value_of(each) for each in self._objectives])[self._objective_by_lane]

    def task(self, run: int) -> Task:
        task, settings = self.plan.task, self.family.settings_of(run)
        assert task.textbook is not None
        textbook = task.textbook._replace(
            optimizer=optimizer_of(settings), rate=settings.learning_rate
        )
        return task._replace(objective=self.objective(run), textbook=textbook)

    def loss(self) -> Loss:
        """With its parameters by lane."""
        parameters = self.of_objectives(lambda objective: objective.loss)
        return type(self.objective(0).loss)(*parameters.T.copy())

    def optimizer(self) -> Optimizer:
        """With those of its parameters by lane that can differ."""
        settings = self.family.settings
        names = [name for name in OPTIMIZERS[settings.optimizer].options if name in LANE_OPTIONS]
        return optimizer_of(settings._replace(**{name: self.option(name) for name in names}))

    def terms(self) -> CostTerms:
        """As a `Group` reads them."""
        l1, l2 = self.option("l1"), self.option("l2")
        inverse_spread = self.of_objectives(lambda objective: objective.terms.inverse_spread)
        return self.objective(0).terms._replace(
            l1=l1,
            l2=l2,
            inverse_spread=to_lanes(inverse_spread).ravel(),
            has_l1=bool(np.count_nonzero(l1)),
            has_penalty=bool(np.count_nonzero(l1) or np.count_nonzero(l2)),
        )
