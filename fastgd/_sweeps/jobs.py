"""Sharing a sweep's runs out: into cohorts where that pays, and otherwise one by one.

Which runs form a group follows from the grid alone. The number of threads only decides how many
groups make a job, and so it changes no bit.
"""

import math
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fastgd import _cost_model, _driver
from fastgd._data.compression import staircase
from fastgd._inputs import Inputs
from fastgd._interrupts import holding_interrupts
from fastgd._kernels.layouts import Source
from fastgd._kernels.simd import LANES
from fastgd._objective import Objective
from fastgd._options import LOSSES, Settings
from fastgd._plan import Plan, Planner
from fastgd._recording.costs import NEVER, break_even_costs
from fastgd._result import Result
from fastgd._solvers.closed_form import ClosedForm
from fastgd._solvers.mini_batch import MiniBatch, is_lazy
from fastgd._solvers.rates import default_rate
from fastgd._solvers.solver import Solver
from fastgd._solvers.task import Task
from fastgd._status import Status
from fastgd._sweeps.cohort import Cohort, Sources
from fastgd._sweeps.grid import Family
from fastgd._sweeps.methods import (
    ClosedFormCohort,
    FullBatchCohort,
    MiniBatchCohort,
    ParallelCohort,
)
from fastgd._sweeps.outcome import Outcome
from fastgd._sweeps.part import Part, part_of
from fastgd._sweeps.pool import Job, Report
from fastgd._sweeps.runs import Runs, by_objective, in_groups

# Runs stop at different steps, so a thread that ends early should find more to do. But a job
# must be long beside its setting up in Python.
_MOST_JOBS_PER_THREAD, _LEAST_JOB_SECONDS = 4, 0.05
_MOST_ORDER_ROWS = 2**22  # 16 MB, in the orders of all the seeds of a job
_MOST_PARALLEL_GROUPS = 8  # in one pass over large data: more would keep Ctrl-C waiting


class SoloJob(Job):
    """One run, as `fit` would do it."""

    def __init__(self, place: int, plan: Plan) -> None:
        self.place = place
        self._work: Plan | Result = plan  # the result lets go of all that the run has cached
        self.steps = plan.task.stop.max_iter
        self.wants_thread = wants_thread(plan.solver, plan.task)

    def run(self, report: Report) -> None:
        assert isinstance(self._work, Plan)
        self._work = result = _driver.run(self._work, report)
        if result.status == Status.INTERRUPTED:
            raise KeyboardInterrupt

    def result(self) -> Result:
        return self._work if isinstance(self._work, Result) else _driver.not_begun(self._work)


class CohortJob(Job):
    def __init__(self, method: type[Cohort], runs: Runs, sources: Sources) -> None:
        self._method, self._sources = method, sources
        self._work: Runs | Part = runs  # as in a `SoloJob`
        self.steps = runs.count * runs.plan.task.stop.max_iter
        is_long = _cost_model.thread_pays(_seconds(runs.plan, runs.lanes))
        self.wants_thread = is_long and not issubclass(method, ParallelCohort)

    def run(self, report: Report) -> None:
        assert isinstance(self._work, Runs)
        cohort = self._method(self._work, self._sources)
        try:
            while self._advance(cohort):
                report(cohort.steps_done, cohort.least_cost)
        except KeyboardInterrupt:
            self._finish(cohort)
            raise
        self._finish(cohort)
        report(self.steps, cohort.least_cost)

    @holding_interrupts()  # between bursts, every group is at a step from which it can resume
    def _advance(self, cohort: Cohort) -> bool:
        return cohort.advance()

    @holding_interrupts()
    def _finish(self, cohort: Cohort) -> None:
        self._work = Outcome(cohort).part()

    def part(self) -> Part:
        if isinstance(self._work, Part):
            return self._work
        return Outcome(self._method(self._work, self._sources)).part()


def parts_of(jobs: list[Job]) -> list[Part]:
    """Of the work so far."""
    parts = [job.part() for job in jobs if isinstance(job, CohortJob)]
    if solos := [job for job in jobs if isinstance(job, SoloJob)]:
        places = np.array([job.place for job in solos])
        parts.append(part_of(places, [job.result() for job in solos]))
    return parts


def _seconds(plan: Plan, runs: int) -> float:
    """At most, for so many runs like this one, if they share their rows."""
    return plan.solver.seconds(plan.task, plan.task.stop.max_iter, _cost_model.as_single_runs(runs))


def wants_thread(solver: type[Solver], task: Task) -> bool:
    """For a single run."""
    if not _is_serial(task):
        return False
    return _cost_model.thread_pays(solver.seconds(task, task.stop.max_iter, 1))


def _is_serial(task: Task) -> bool:
    """Untuned runs are not: what one learns of the data changes the steps of the next."""
    data = task.objective.data
    if task.textbook is None or data.is_distributed:
        return False
    return task.textbook.is_batched or task.is_compressed or data.is_small


class SharingPlanner(Planner):
    """Runs with the same objective share it and what it caches, for as long as any needs it."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self._objectives: WeakValueDictionary[Any, Objective] = WeakValueDictionary()

    def objective(self, settings: Settings) -> Objective:
        new = super().objective(settings)
        return self._objectives.setdefault((new.loss, new.penalty, new.scaling), new)


class JobMaker:
    def __init__(self, planner: Planner, families: list[Family], threads: int) -> None:
        self._planner, self._families, self._threads = planner, families, threads
        self._size = sum(len(family.places) for family in families)
        self._steps = _common_steps([planner.task(each.settings, self._size) for each in families])
        self._staircases: dict[int, Source] = {}

    def jobs(self) -> list[Job]:
        return [job for family in self._families for job in self._jobs_of(family)]

    def _plan(self, settings: Settings, runs: int) -> Plan:
        task = self._planner.task(settings, self._size)
        steps = self._steps[: self._steps.searchsorted(task.stop.max_iter, side="right") + 1].copy()
        steps[-1] = NEVER
        return self._planner.plan(settings, task._replace(recorded_steps=steps), runs)

    def _solos(self, family: Family, runs: int) -> Iterator[Job]:
        for run, place in enumerate(family.places.tolist()):
            yield SoloJob(place, self._plan(family.settings_of(run), runs))

    def _jobs_of(self, family: Family) -> Iterator[Job]:
        count = len(family.places) // len(family.by_seed())  # that read the same rows
        if len(family.places) < _cost_model.LEAST_COHORT or family.settings.optimizer == "auto":
            yield from self._solos(family, count)
            return
        plan = self._plan(_most_demanding(family), count)
        method, members = self._method(plan), [family]
        is_on_the_data = method is FullBatchCohort and not plan.task.is_compressed
        gains = not is_on_the_data or _cost_model.gains_from_sharing(self._planner.data)
        if not _cost_model.cohort_pays(
            len(family.places), count if gains else 1, _seconds(plan, 1)
        ):
            method = None
        if method is ClosedFormCohort:
            firsts, numbers = by_objective(family)
            members = [family.subset(numbers == number) for number in range(len(firsts))]
        for each in members:
            if method is None or len(each.places) < _cost_model.LEAST_COHORT:
                yield from self._solos(each, count)
            else:
                yield from self._cohorts(method, plan, self._with_chosen_values(each, plan))

    def _method(self, plan: Plan) -> type[Cohort] | None:
        task, held_out = plan.task, self._planner.held_out
        data = task.objective.data
        if held_out is not None and held_out.is_distributed:
            return None
        if plan.solver is ClosedForm:
            return ClosedFormCohort
        if plan.solver is MiniBatch:
            return None if is_lazy(task) else MiniBatchCohort
        if task.is_compressed:
            return FullBatchCohort
        if data.is_distributed:
            return None
        return FullBatchCohort if data.is_small else ParallelCohort

    def _with_chosen_values(self, family: Family, plan: Plan) -> Family:
        planner, settings, columns = self._planner, family.settings, dict(family.columns)
        settings = settings._replace(max_iter=plan.settings.max_iter)
        if "huber_delta" in LOSSES[settings.loss].options:
            deltas = columns.get("huber_delta", [settings.huber_delta] * len(family.places))
            chosen = [delta or planner.default_delta(plan.task.objective)[0] for delta in deltas]
            columns["huber_delta"] = np.array(chosen)
        family = Family(settings, family.places, columns)
        if settings.learning_rate is None:
            tasks = (planner.task(family.settings_of(run)) for run in range(len(family.places)))
            rates = [default_rate(task.objective, task.textbook) for task in tasks if task.textbook]
            columns["learning_rate"] = np.array(rates)
        return family

    def _cohorts(self, method: type[Cohort], plan: Plan, family: Family) -> Iterator[Job]:
        family, is_real = in_groups(family)
        groups = np.arange(len(is_real)).reshape(-1, LANES)
        count = self._job_count(method, plan, family, len(groups))
        shares = [groups[first::count] for first in range(count)]  # neighbours stop at like steps
        if "seed" in family.columns:
            shares = np.array_split(groups, count)  # neighbours draw the same rows
        sources = self._sources(plan.task)
        for lanes in map(np.ravel, shares):
            yield CohortJob(method, self._runs(plan, family.subset(lanes), is_real[lanes]), sources)

    def _runs(self, plan: Plan, family: Family, is_real: np.ndarray) -> Runs:
        return Runs(self._planner, plan, family, is_real)

    def _job_count(self, method: type[Cohort], plan: Plan, family: Family, groups: int) -> int:
        if method is ParallelCohort:
            return math.ceil(groups / _MOST_PARALLEL_GROUPS)
        task, count = plan.task, 1
        seconds = _seconds(plan, groups * LANES) / self._threads
        if self._threads > 1 and _cost_model.thread_pays(seconds):
            each = min(max(int(seconds / _LEAST_JOB_SECONDS), 1), _MOST_JOBS_PER_THREAD)
            count = math.ceil(each * self._threads / len(self._families))
        if "seed" in family.columns:
            count = max(count, math.ceil(groups * task.objective.data.n / _MOST_ORDER_ROWS))
        return min(count, groups)

    def _sources(self, task: Task) -> Sources:
        objective, held_out = task.objective, self._planner.held_out
        assert task.textbook is not None
        costs = len(task.recorded_steps)
        is_compressed = task.is_compressed
        if task.textbook.is_batched:
            checks = task.stop.max_iter // task.textbook.per_epoch if task.stop.tol else 0
            is_compressed = self._repays_compressing(objective, costs + checks)
        training = self._source(objective, objective, is_compressed)
        if held_out is None:
            return Sources(training, None, 0.0)
        measured = Objective(held_out, objective.loss)
        validation = self._source(measured, objective, self._repays_compressing(measured, costs))
        return Sources(training, validation, held_out.statistics().weight)

    def _repays_compressing(self, objective: Objective, costs: int) -> bool:
        return break_even_costs(objective) < costs * _cost_model.as_single_runs(self._size)

    def _source(self, objective: Objective, training: Objective, is_compressed: bool) -> Source:
        """For weights in the coordinates of `training`, which all of a sweep's cohorts share."""
        data = objective.data
        if not is_compressed:
            return data.cohort_source(objective.loss, training.pass_centre)
        if id(data) not in self._staircases:
            centre = training.coordinates.centre
            self._staircases[id(data)] = staircase(data, objective.loss, centre)
        return self._staircases[id(data)]


def _most_demanding(family: Family) -> Settings:
    """The settings of a run that an engine can take only if it can take all of them."""
    changes: dict[str, Any] = {}
    for name, column in family.columns.items():
        if column.dtype != object:
            changes[name] = column.max().item()
        elif name == "learning_rate":
            changes[name] = next(filter(callable, column))
    return family.settings._replace(**changes)


def _common_steps(tasks: list[Task]) -> np.ndarray:
    """Those of the longest run with the smallest batches, and the last of each of the others."""

    def length(task: Task) -> tuple[int, int]:
        return task.stop.max_iter, 1 if task.textbook is None else task.textbook.per_epoch

    longest = max(tasks, key=length)
    ends = list({task.stop.max_iter for task in tasks} - {longest.stop.max_iter})
    return np.union1d(longest.recorded_steps, ends) if ends else longest.recorded_steps
