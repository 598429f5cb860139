"""Sharing targets out: into cohorts where they take textbook steps, and otherwise one by one."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fastgd import _driver
from fastgd._options import LOSSES, Settings
from fastgd._plan import Plan
from fastgd._result import Result
from fastgd._solvers.rates import default_rate
from fastgd._status import Status
from fastgd._sweeps.cohort import Cohort
from fastgd._sweeps.grid import Family
from fastgd._sweeps.jobs import JobMaker, SoloJob, wants_thread
from fastgd._sweeps.methods import ClosedFormCohort
from fastgd._sweeps.pool import Job, Report
from fastgd._sweeps.runs import Runs, in_groups
from fastgd._targets.problem import Problem
from fastgd._targets.runs import TargetRuns

_ANY_DELTA = 1.0  # for a plan that takes no step


def _lacks_delta(settings: Settings) -> bool:
    return "huber_delta" in LOSSES[settings.loss].options and settings.huber_delta is None


class TargetJob(SoloJob):
    """It is planned only when its turn comes, since a plan holds a copy of its target."""

    def __init__(self, problem: Problem, number: int, settings: Settings) -> None:
        self.place, self._problem, self._settings = number, problem, settings
        self.steps = problem.task.stop.max_iter
        self.wants_thread = wants_thread(problem.solver, problem.task)
        self._is_begun = False

    def run(self, report: Report) -> None:
        self._work = self._problem.plan(self.place, self._settings)
        self._is_begun = True
        super().run(report)

    def result(self) -> Result:
        if self._is_begun and isinstance(self._work, Result):
            return self._work
        problem, settings = self._problem, self._settings
        if problem.resume is not None:
            earlier = problem.resume[self.place]
            status = earlier.status if earlier.converged else Status.INTERRUPTED
            return dataclasses.replace(earlier, status=status)
        if not _lacks_delta(settings):
            return _driver.not_begun(problem.plan(self.place, settings))
        plan = problem.plan(self.place, settings._replace(huber_delta=_ANY_DELTA))
        return _driver.not_begun(plan._replace(settings=plan.settings._replace(huber_delta=None)))


class _CohortMaker(JobMaker):
    def __init__(self, problem: Problem, family: Family, threads: int) -> None:
        super().__init__(problem.planner(None), [family], threads)
        self._problem = problem

    def _plan(self, settings: Settings, runs: int) -> Plan:
        return self._problem.plan(None, settings)

    def _solos(self, family: Family, runs: int) -> Iterator[Job]:
        for run, number in enumerate(family.places.tolist()):
            yield TargetJob(self._problem, number, family.settings_of(run))

    def _method(self, plan: Plan) -> type[Cohort] | None:
        method, init = super()._method(plan), self._problem.init
        starts_differ = init is not None and any((each != each[0]).any() for each in init)
        return None if method is ClosedFormCohort and starts_differ else method

    def _runs(self, plan: Plan, family: Family, is_real: np.ndarray) -> Runs:
        return TargetRuns(self._problem, self._planner, plan, family, is_real)


def jobs_for(problem: Problem, numbers: np.ndarray, threads: int) -> list[Job]:
    if problem.task.textbook is None or problem.resume is not None:
        return [TargetJob(problem, each, problem.settings_of(each)) for each in numbers.tolist()]
    family = _with_chosen_values(problem, numbers)
    if problem.targets.features.is_distributed and (job := _job_on_chunks(problem, family)):
        return [job]
    return _CohortMaker(problem, family, threads).jobs()


def _job_on_chunks(problem: Problem, family: Family) -> Job | None:
    """For steps that read the chunks. Reading is so slow that even two targets should share it."""
    from fastgd._targets.chunked_cohort import chunked_job

    plan = problem.plan(None, family.settings)
    if plan.task.is_compressed or plan.settings.average or problem.held_out is not None:
        return None
    settings = family.settings._replace(max_iter=plan.settings.max_iter)
    family, is_real = in_groups(family._replace(settings=settings))
    return chunked_job(TargetRuns(problem, problem.planner(None), plan, family, is_real))


def _with_chosen_values(problem: Problem, numbers: np.ndarray) -> Family:
    """Each target gets the threshold and the rate that it would get alone."""
    settings, textbook, columns = problem.settings, problem.task.textbook, {}
    assert textbook is not None

    def delta_of(number: int) -> float:
        planner = problem.planner(number)
        return planner.default_delta(planner.objective(settings))[0]

    def rate_of(number: int) -> float:
        task = problem.planner(number).task(settings)
        assert task.textbook is not None
        return default_rate(task.objective, task.textbook)

    if _lacks_delta(settings):
        columns["huber_delta"] = np.array([delta_of(each) for each in numbers.tolist()])
    if settings.learning_rate is None and textbook.optimizer.is_adaptive:
        columns["learning_rate"] = np.array([rate_of(each) for each in numbers.tolist()])
    elif settings.learning_rate is None:  # it follows from X alone
        columns["learning_rate"] = np.full(len(numbers), rate_of(numbers.item(0)))
    return Family(Family(settings, numbers, columns).settings_of(0), numbers, columns)
