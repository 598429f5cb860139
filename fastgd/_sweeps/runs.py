"""The runs of a cohort, and their layout in the lanes of its arrays."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._kernels.cost import CostTerms
from fastgd._kernels.layouts import Source
from fastgd._kernels.losses import Loss
from fastgd._kernels.optimizers import Optimizer
from fastgd._kernels.simd import LANES
from fastgd._objective import Objective
from fastgd._options import OPTIMIZERS
from fastgd._plan import Plan, Planner, optimizer_of
from fastgd._provenance import Provenance
from fastgd._solvers.checkpoint import first_threshold
from fastgd._solvers.task import Task
from fastgd._sweeps.grid import LANE_OPTIONS, OBJECTIVE_OPTIONS, Family

Identify = Callable[[int], tuple[str | None, Provenance]]  # a run's target by name, and its data


def to_lanes(table: np.ndarray) -> np.ndarray:
    """A view by group, column and lane, of a row for each lane."""
    return table.reshape(len(table) // LANES, LANES, table.shape[1]).swapaxes(1, 2)


def from_lanes(table: np.ndarray) -> np.ndarray:
    """The inverse."""
    groups, width, _ = table.shape
    return table.swapaxes(1, 2).reshape(groups * LANES, width)


def in_groups(family: Family) -> tuple[Family, np.ndarray]:
    """A run for each lane of whole groups, each with one seed, and which of them are real.

    The spare lanes repeat a run, and never start.
    """
    runs, is_real = [], []
    for own in family.by_seed():
        spare = -len(own) % LANES
        runs += own.tolist() + [own.item(-1)] * spare
        is_real += [True] * len(own) + [False] * spare
    return family.subset(np.array(runs)), np.array(is_real)


def by_objective(family: Family) -> tuple[np.ndarray, np.ndarray]:
    """The first run with each objective, and for each run the number of its objective."""
    columns = [family.columns[name] for name in OBJECTIVE_OPTIONS if name in family.columns]
    if not columns:
        return np.zeros(1, np.int64), np.zeros(len(family.places), np.int64)
    _, firsts, numbers = np.unique(np.column_stack(columns), True, True, axis=0)
    return firsts, numbers.ravel()


class Runs:
    """Some groups of a family, with all values chosen, and a plan that is right but for those."""

    def __init__(self, planner: Planner, plan: Plan, family: Family, is_real: np.ndarray) -> None:
        self.plan, self.family, self.is_real = plan, family, is_real
        self.lanes, self.count = len(is_real), int(np.count_nonzero(is_real))
        self.groups = self.lanes // LANES
        firsts, self._objective_by_lane = by_objective(family)
        self._objectives = [planner.objective(family.settings_of(run)) for run in firsts.tolist()]
        # A proof leaves factors in its objective. Of many objectives, only a few copies keep those.
        self._copy_of = functools.lru_cache(LANES)(dataclasses.replace)

    def option(self, name: str) -> np.ndarray:
        """By lane."""
        if name in self.family.columns:
            return self.family.columns[name]
        return np.full(self.lanes, getattr(self.family.settings, name))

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
        objective = self.objective(run)
        if len(self._objectives) > LANES:
            objective = self._copy_of(objective)
        return task._replace(objective=objective, textbook=textbook)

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

    # The rest is alike for all runs, unless they have targets of their own.

    def thresholds(self) -> np.ndarray:
        """The stop rule's first, by lane."""
        tol = self.plan.task.stop.tol
        return self.of_objectives(lambda objective: first_threshold(objective, tol))

    def starts(self) -> np.ndarray:
        """A row of weights for each lane."""
        return self.plan.start.weights[None].repeat(self.lanes, axis=0)

    def identify(self) -> Identify:
        identity = self.plan.target_name, self.plan.provenance
        return lambda run: identity

    def target_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of y: one of each, or one for each lane."""
        statistics = self.plan.task.objective.data.statistics()
        return statistics.mean[-1:], statistics.variance[-1:]

    def mode_targets(self) -> np.ndarray | None:
        """For `LinearModes`."""
        return None

    def own_source(self, source: Source, is_held_out: bool = False) -> Source:
        """These rows, with the y that the runs fit."""
        return source
