"""`fit` for several targets: the order of the work, and what to say of those that fail."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgd._diagnostics import divergence_message, warning_message
from fastgd._kernels.threads import usable_threads
from fastgd._multi_result import MultiResult
from fastgd._options import Settings
from fastgd._plan import Plan
from fastgd._progress import Progress
from fastgd._result import Result
from fastgd._status import ConvergenceWarning, DivergenceError, Status
from fastgd._sweeps.jobs import parts_of
from fastgd._sweeps.part import Part
from fastgd._sweeps.pool import Job, run_jobs
from fastgd._targets.jobs import jobs_for
from fastgd._targets.problem import Problem
from fastgd._targets.together import first_pass, solve_together

_LISTED_TARGETS = 8  # about a line of a message


def fit_several(X: Any, y: Any, options: Mapping[str, Any]) -> MultiResult:
    """Every target runs to its end before any error or warning."""
    result = options.get("resume")
    try:
        problem = Problem(X, y, options)
        solved, jobs = _begin(problem)
        try:
            _run(problem.settings, jobs)
        except KeyboardInterrupt:
            result = _result(problem, solved, jobs)
            raise
        result = _result(problem, solved, jobs)
        _report_failures(problem, result)
    except KeyboardInterrupt as interrupt:
        interrupt.result = result  # type: ignore[attr-defined]
        raise
    return result


def _begin(problem: Problem) -> tuple[list[Part], list[Job]]:
    """The targets that are solved at once, and the work on the others."""
    first_pass(problem)
    problem.check_resume()
    solved = solve_together(problem)
    is_left = np.ones(problem.count, bool)
    if solved is not None:
        is_left[solved.places] = False
    jobs = jobs_for(problem, np.flatnonzero(is_left), usable_threads(problem.settings.n_threads))
    return [] if solved is None else [solved], jobs


def _run(settings: Settings, jobs: list[Job]) -> None:
    if jobs:
        with Progress(settings.progress, sum(job.steps for job in jobs)) as progress:
            run_jobs(jobs, usable_threads(settings.n_threads), progress)


def _result(problem: Problem, solved: list[Part], jobs: list[Job]) -> MultiResult:
    return MultiResult([*solved, *parts_of(jobs)], problem.names)


def _report_failures(problem: Problem, result: MultiResult) -> None:
    diverged = np.flatnonzero(result.status == Status.DIVERGED).tolist()
    if diverged:
        first = result[diverged[0]]
        advice = divergence_message(_plan_of(problem, diverged[0], first), first._checkpoint)
        raise DivergenceError(_message(problem, diverged, "diverged", advice), result)
    is_short = (result.status == Status.MAX_ITER) | (result.status == Status.STALLED)
    short = np.flatnonzero(is_short).tolist()
    if short and problem.task.stop.tol:
        first = result[short[0]]
        plan = _plan_of(problem, short[0], first)
        advice = warning_message(plan, first._checkpoint, first.status, first.history)
        message = _message(problem, short, "did not converge", advice)
        warnings.warn(message, ConvergenceWarning, stacklevel=4)  # at the caller of `fit`


def _plan_of(problem: Problem, number: int, result: Result) -> Plan:
    settings = problem.settings_of(number)
    rate = result.learning_rate or settings.learning_rate  # a result does not keep a schedule
    return problem.plan(
        number, settings._replace(learning_rate=rate, huber_delta=result.huber_delta)
    )


def _message(problem: Problem, numbers: list[int], fate: str, advice: str) -> str:
    """The `advice` is for the first of these targets."""
    listed = list(map(problem.label, numbers[:_LISTED_TARGETS]))
    if len(numbers) == 1:
        return f"for target {listed[0]}, {advice}"
    more = f" and {len(numbers) - len(listed):,} more" if len(numbers) > len(listed) else ""
    return f"targets {', '.join(listed)}{more} {fate}. For target {listed[0]}, {advice}"
