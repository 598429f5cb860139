"""From a cohort that has ended, or was interrupted, to arrays and to `Result`s."""

from typing import Any

import numpy as np

from fastgd._diagnostics import has_diverged, may_have_diverged
from fastgd._history import History
from fastgd._kernels.losses import Squared
from fastgd._kernels.monitor import MAX_ITER, NO_STEP, RUNNING, STALLED
from fastgd._kernels.simd import LANES
from fastgd._objective.shared_curvature import serves_any_target
from fastgd._prediction import r_squared_of_each
from fastgd._rank import Rank, known_rank
from fastgd._result import Result
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.confirmation import needs_proof
from fastgd._solvers.solver import STATUSES
from fastgd._status import UNSETTLED, Status
from fastgd._sweeps.cohort import Cohort
from fastgd._sweeps.part import Endings, Part
from fastgd._sweeps.runs import Runs, by_objective, from_lanes

_STATUS_BY_CODE = np.array(
    [STATUSES.get(code, Status.INTERRUPTED) for code in range(max(STATUSES) + 1)]
)


def _rank_found_by(runs: Runs) -> Rank | None:
    """It depends on X alone, so one run's factor tells it for all."""
    firsts, _ = by_objective(runs.family)
    for objective in runs.plan.task.objective, *map(runs.objective, firsts.tolist()):
        shared = objective.of_features()
        hessian = (shared or objective).hessian
        rank = known_rank(hessian)
        if rank and not (shared and hessian.is_factored and not serves_any_target(hessian)):
            return rank
    return None


class Outcome:
    """It keeps the records in their lanes until a `Result` is asked for, and keeps no data."""

    def __init__(self, cohort: Cohort) -> None:
        runs, arrays, plan = cohort.runs, cohort.arrays, cohort.runs.plan
        self._family, self._state_names = runs.family, cohort.state_names
        self._engine, self._encoding = plan.engine, plan.recording.encoding
        self._identify = runs.identify()
        self._n_rows = plan.task.objective.data.n
        self._coordinates = plan.task.objective.coordinates
        self._real = np.flatnonzero(runs.is_real)
        self._records = arrays.monitor.records
        self._counters = arrays.runs.ravel()

        is_running = arrays.is_running.ravel() != 0
        n_iter, final = self._counters["checked_step"], arrays.final
        if is_running.any():
            n_iter = np.where(is_running, np.repeat(cohort.clocks["step"], LANES), n_iter)
            shape = len(final), runs.groups, -1, LANES
            is_live = arrays.is_running[:, None] != 0
            np.copyto(final.reshape(shape), arrays.live.reshape(shape), where=is_live)
        self._weights, *self._state = map(cohort.by_run, final)

        self._steps = self._records.steps[: self._records.steps.searchsorted(n_iter.max())]
        self._costs = from_lanes(self._records.costs[:, : len(self._steps)])
        self._validation_costs = None
        if cohort.validation_costs is not None:
            self._validation_costs = from_lanes(cohort.validation_costs[:, : len(self._steps)])

        cost, validation_cost, error = self._last_costs(cohort, n_iter, is_running)
        user_weights = self._weights.copy()
        self._coordinates.convert_to_user(user_weights)
        self._endings = Endings(
            status=self._statuses(cohort, n_iter, cost, is_running),
            n_iter=n_iter,
            coef=user_weights[:, :-1],
            intercept=user_weights[:, -1],
            cost=cost,
            validation_cost=validation_cost,
            rmse=np.sqrt(error),
            r2=r_squared_of_each(error, *runs.target_moments()),
        )
        self._rank = _rank_found_by(runs)  # after the proofs of convergence, which factor

    def _last_costs(
        self, cohort: Cohort, n_iter: np.ndarray, is_running: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The cost, the validation cost and the mean squared error. Runs not begun have none."""
        unknown = np.full(len(n_iter), np.nan)
        if (self._counters["checked_step"] == NO_STEP).all():
            return unknown, unknown, unknown
        weights, source, terms = cohort.arrays.final[0], cohort.source, cohort.terms
        cost = self._counters["cost"].copy()
        if is_running.any() or cohort.textbook.average_after is not None:
            cost = cohort.costs_at(source, terms, weights)
        validation_cost = unknown
        if cohort.validation is not None:
            validation_cost = cohort.costs_at(*cohort.validation, weights)
        loss, mean_loss = cohort.task.objective.loss, cost
        if terms.has_penalty or not loss.is_quadratic:
            multiples: Any = np.ones(cohort.runs.lanes)  # by lane, to share the cohort's kernel
            squared = source._replace(loss=Squared(multiples))
            mean_loss = cohort.costs_at(squared, terms._replace(has_penalty=False), weights)
        return cost, validation_cost, mean_loss * (2 / loss.multiple)

    def _statuses(
        self, cohort: Cohort, n_iter: np.ndarray, cost: np.ndarray, is_running: np.ndarray
    ) -> np.ndarray:
        task, runs = cohort.task, cohort.runs
        codes = np.where(is_running, RUNNING, cohort.final_codes())
        status, verdicts = _STATUS_BY_CODE[codes], cohort.verdicts
        for code in MAX_ITER, STALLED:  # some can still be proved to have converged
            if task.stop.tol and needs_proof(task, code, task.stop.max_iter):
                for run in set(np.flatnonzero(codes == code).tolist()) - set(verdicts):
                    verdict, _ = cohort.confirm(run, code, n_iter.item(run), self._weights[run])
                    status[run] = verdict
        for run, verdict in verdicts.items():
            status[run] = verdict

        first_cost = np.where(n_iter > 0, self._costs[:, 0], cost) if len(self._steps) else cost
        lowest = self._counters["lowest_cost"]
        is_suspect = may_have_diverged(task, cost, lowest, first_cost) & runs.is_real
        for run in np.flatnonzero(is_suspect).tolist():
            end = self._checkpoint(run, n_iter.item(run), cost.item(run))
            if status[run] in UNSETTLED and has_diverged(runs.task(run), end, first_cost[run]):
                status[run] = Status.DIVERGED
        return status

    def _checkpoint(self, run: int, step: int, cost: float) -> Checkpoint:
        counters = self._counters[run]
        return Checkpoint(
            step=step,
            weights=self._weights[run].copy(),
            state={
                name: rows[run].copy()
                for name, rows in zip(self._state_names, self._state, strict=True)
            },
            threshold=float(counters["threshold"]),
            movement=int(counters["movement"]),
            lowest_cost=float(counters["lowest_cost"]),
            cost=cost,
        )

    def part(self) -> Part:
        """Without the spare lanes."""
        real = self._real if len(self._real) < len(self._weights) else slice(None)
        endings = Endings(*(column[real] for column in self._endings))
        validation = None if self._validation_costs is None else self._validation_costs[real]
        places, costs = self._family.places[real], self._costs[real]
        return Part(places, endings, self._steps, costs, validation, self._result)

    def _result(self, number: int) -> Result:
        run = self._real.item(number)
        end = Endings(*(column[run] for column in self._endings))
        settings = self._family.settings_of(run)
        is_scheduled = callable(settings.learning_rate)
        target_name, provenance = self._identify(run)
        return Result(
            status=Status(str(end.status)),
            engine=self._engine,
            history=self._history(run, end),
            rmse=float(end.rmse),
            r2=float(end.r2),
            n_rows=self._n_rows,
            target_name=target_name,
            _settings=settings._replace(learning_rate=None) if is_scheduled else settings,
            _checkpoint=self._checkpoint(run, int(end.n_iter), float(end.cost)),
            _provenance=provenance._replace(is_scheduled=is_scheduled),
            _encoding=self._encoding,
            _rank=None if settings.l2 else self._rank,
        )

    def _history(self, run: int, end: Endings) -> History:
        group, lane = divmod(run, LANES)
        count = self._steps.searchsorted(end.n_iter)
        table = np.empty((count + 1, self._weights.shape[1]))
        table[:-1] = self._records.weights[group, :count, lane::LANES]
        table[-1] = self._weights[run]
        self._coordinates.convert_to_user(table)
        validation = None
        if self._validation_costs is not None:
            validation = np.append(self._validation_costs[run, :count], end.validation_cost)
        iteration = np.append(self._steps[:count], end.n_iter)
        cost = np.append(self._costs[run, :count], end.cost)
        names = self._encoding.feature_names
        return History(iteration, cost, table[:, -1], table[:, :-1], validation, names)
