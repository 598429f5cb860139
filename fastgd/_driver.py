"""Running a job to its end, or to Ctrl-C, and building the Result."""

import numpy as np

from fastgd._diagnostics import has_diverged
from fastgd._engines import plan
from fastgd._engines.run import STATUSES, Checkpoint, Run
from fastgd._history import History
from fastgd._job import Job
from fastgd._kernels.step import COST
from fastgd._progress import Progress
from fastgd._result import Result, r_squared
from fastgd._status import Status

# A schedule that falls to zero can meet step_tol at any cost.
_UNSETTLED = Status.MAX_ITER, Status.STEP_TOL


def complete(job: Job, progress: Progress) -> Result:
    """Divergence and Ctrl-C are statuses here; it is for the caller to raise."""
    run, validation = job.start(), job.validation
    # Ctrl-C can strike between any two instructions, so all that is safe is replaced at once.
    safe: tuple[Checkpoint, int] = run.start, 0
    validation_costs = np.empty(len(run.monitor.planned) if validation else 0)
    status = Status.INTERRUPTED
    try:
        for code in run.bursts():
            if validation is not None:
                new = slice(safe[1], run.rows)
                steps = run.monitor.planned[new]
                validation_costs[new] = validation.costs(steps, run.monitor.history[new])
            safe = run.checkpoint(), run.rows
            status = STATUSES.get(code, Status.INTERRUPTED)  # unless it goes on to an end
            progress.show(run.step, run.monitor.levels[COST])
    except KeyboardInterrupt:
        status = Status.INTERRUPTED

    end, rows = safe
    history = _history(job, run, end, rows, status, validation_costs)
    if status in _UNSETTLED and has_diverged(job.landscape, job.settings, end, history.cost[0]):
        status = Status.DIVERGED
    error, statistics = _mean_squared_error(job, run, end, history), job.landscape.statistics
    settings = job.settings._replace(learning_rate=None) if job.settings.scheduled else job.settings
    return Result(
        status=status,
        engine=job.engine,
        history=history,
        rmse=error**0.5,
        r2=r_squared(error, float(statistics.variance[-1]), float(statistics.mean[-1])),
        n_rows=job.landscape.data.n,
        target_name=job.target_name,
        _settings=settings,
        _checkpoint=end,
        _provenance=job.provenance,
    )


def _history(
    job: Job, run: Run, end: Checkpoint, rows: int, status: Status, validation_costs: np.ndarray
) -> History:
    """The planned rows before the end, and then the last step, after any resumed ones."""
    planned, table = run.monitor.planned, run.monitor.history
    last = rows - 1 if rows and planned[rows - 1] == end.step else rows
    iteration = planned[: last + 1].copy()
    iteration[last], table[last] = end.step, run.last_row(end, status)
    if job.validation is not None:
        validation_costs[last] = job.validation.costs(iteration[last:], table[last : last + 1])[0]
    if 2 * last < len(table):
        table = table[: last + 1].copy()  # let go of the room that a short run did not use
    table = table[: last + 1]
    columns = [iteration, table[:, -1], table[:, -2], table[:, :-2], validation_costs[: last + 1]]
    names = job.landscape.data.labels.names
    if job.resume is not None:
        earlier, names = job.resume.history, names or job.resume.feature_names
        kept = earlier.iteration < iteration[0]
        if job.settings.history == job.resume._settings.history:
            is_default = job.settings.history == "auto"
            room = plan.default_rows(job.landscape.data) - last if is_default else 0
            kept[kept] = plan.kept_on_resume(earlier.iteration[kept], job.planned, room)
        before = (
            earlier.iteration,
            earlier.cost,
            earlier.intercept,
            earlier.coef,
            earlier.validation_cost,
        )
        columns = [
            new if old is None else np.concatenate([old[kept], new])
            for old, new in zip(before, columns, strict=True)
        ]
    iteration, cost, intercept, coef, validation_cost = columns
    return History(
        iteration, cost, intercept, coef, validation_cost if job.validation else None, names
    )


def _mean_squared_error(job: Job, run: Run, end: Checkpoint, history: History) -> float:
    cost, landscape = float(history.cost[-1]), job.landscape
    loss = cost - landscape.penalty(history.coef[-1])
    if job.settings.loss != "huber" and loss >= 1e-6 * cost:
        return 2 * loss / job.settings.loss_factor
    sweeper, objective = landscape.source(job.engine, None)
    run.weights[: run.d + 1] = end.weights
    return (
        2 * float(sweeper(run.weights)[run.d + 1]) * objective.cost_norm / job.settings.loss_factor
    )
