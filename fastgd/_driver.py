"""The one outer loop: it runs a plan to its end, or to Ctrl-C, and builds the `Result`."""

import math
from collections.abc import Callable

import numpy as np

from fastgd._diagnostics import has_diverged
from fastgd._history import History
from fastgd._kernels.losses import Squared
from fastgd._plan import Plan
from fastgd._prediction import r_squared
from fastgd._rank import Rank, known_rank
from fastgd._recording.recorder import Recorder
from fastgd._result import Result
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.solver import Solver
from fastgd._status import UNSETTLED, Status

Show = Callable[[int, float], None]  # is told the step and a cost after each burst

_LEAST_LOSS_SHARE = 1e-6  # of the cost: taking the penalty off then leaves ten digits of the loss


def run(plan: Plan, show: Show) -> Result:
    """Divergence and Ctrl-C are statuses here; it is for the caller to raise."""
    task, recording = plan.task, plan.recording
    solver = plan.solver(task, plan.start)
    recorder = Recorder(recording, solver.records, task.objective.coordinates)

    status, end, finished = _descend(solver, recorder, show)
    if math.isnan(end.cost):
        end = end._replace(cost=solver.evaluate(end.weights).cost)
    history = recorder.history(finished, end.step, end.weights, end.cost, end.intercept)
    if status in UNSETTLED and has_diverged(task, end, history.cost[0]):
        status = Status.DIVERGED

    error = _mean_squared_error(solver, end)
    return _result(plan, status, history, end, error, known_rank(solver.objective.hessian))


def not_begun(plan: Plan) -> Result:
    """A run that Ctrl-C came before. Its costs are NaN, since no pass was made."""
    start, recording = plan.start, plan.recording
    coef, intercept = plan.task.objective.coordinates.to_user(start.weights)
    table = recording.widened(np.append(coef, intercept)[None])
    unknown = np.full(1, np.nan)
    validation = unknown if recording.validation else None
    steps = np.zeros(1, np.int64)
    names = recording.encoding.feature_names
    history = History(steps, unknown, table[:, -1], table[:, :-1], validation, names)
    return _result(plan, Status.INTERRUPTED, history, start, math.nan, None)


def _result(
    plan: Plan, status: Status, history: History, end: Checkpoint, error: float, rank: Rank | None
) -> Result:
    """`error` is the mean squared one."""
    task, recording = plan.task, plan.recording
    if recording.columns is not None:
        end = end._replace(weights=recording.widened(end.weights))
        rank = rank and rank.widened(recording.columns, recording.encoding.d)
    return Result(
        status=status,
        engine=plan.engine,
        history=history,
        rmse=error**0.5,
        r2=r_squared(error, task.objective.data.statistics()),
        n_rows=task.objective.data.n,
        target_name=plan.target_name,
        _settings=plan.settings,
        _checkpoint=end,
        _provenance=plan.provenance,
        _encoding=recording.encoding,
        _rank=rank,
    )


def _descend(solver: Solver, recorder: Recorder, show: Show) -> tuple[Status, Checkpoint, int]:
    """How and where the run ended, and how many of its records are finished."""
    # Ctrl-C can strike between any two instructions, so all that is safe is replaced at once.
    safe = solver.start, 0
    try:
        while True:
            status = solver.advance()
            _, finished = safe
            recorded = solver.recorded
            recorder.finish(slice(finished, recorded))
            end = solver.checkpoint()
            safe = end, recorded
            show(end.step, solver.latest_cost)
            if status is not None:
                return status, end, recorded
    except KeyboardInterrupt:
        return Status.INTERRUPTED, *safe


def _mean_squared_error(solver: Solver, end: Checkpoint) -> float:
    objective = solver.objective
    multiple = objective.loss.multiple
    if objective.loss.is_quadratic:
        mean_loss = end.cost - objective.penalty_at(end.weights)
        if not mean_loss >= _LEAST_LOSS_SHARE * end.cost:
            mean_loss = solver.evaluate.mean_loss(end.weights)
    else:
        evaluator = objective.with_loss(Squared(multiple)).evaluator(solver.task.has_many_passes)
        mean_loss = evaluator.mean_loss(end.weights)
    return 2 * mean_loss / multiple
