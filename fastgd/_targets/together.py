"""The targets that the normal equations settle: which fits try them, and their `Result`s."""

import numpy as np

from fastgd import _cost_model
from fastgd._data import Targets
from fastgd._history import History
from fastgd._kernels.monitor import OVERFLOW
from fastgd._linalg.solves import squared_norms
from fastgd._objective import Objective
from fastgd._objective.shared_curvature import serves_any_target
from fastgd._prediction import r_squared_of_each
from fastgd._rank import known_rank
from fastgd._result import Result
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.least_squares import LeastSquares
from fastgd._status import Status
from fastgd._sweeps.part import Endings, Part
from fastgd._targets.normal_equations import NormalEquations, Solution
from fastgd._targets.problem import Problem


def _is_one_newton_step(problem: Problem) -> bool:
    """Whether each target's fit would be, and would then stop."""
    stop = problem.task.stop
    stops_at_best = stop.tol > 0 and stop.max_iter > 0 and not stop.step_tol
    if problem.solver is not LeastSquares or problem.resume is not None or not stops_at_best:
        return False
    return _cost_model.factor_pays(problem.targets.features, problem.count)


def first_pass(problem: Problem) -> None:
    """It takes along the covariance, if the fit will need that."""
    features = problem.targets.features
    for_factor = _is_one_newton_step(problem) and _cost_model.factors_by_columns(features)
    problem.targets.statistics(for_factor or problem.solver.needs_covariance(problem.task))


def solve_together(problem: Problem) -> Part | None:
    """Those targets that it settles, if any."""
    if not _is_one_newton_step(problem):
        return None
    objective = problem.planner(None).objective(problem.settings).of_features()
    assert objective is not None
    if not serves_any_target(objective.hessian):
        return None
    equations = NormalEquations(problem.targets, objective, problem.task.stop.tol)
    solved = _Solved(problem, objective, equations.solve(), equations.spread)
    return solved.part if len(solved.part.places) else None


def _errors_at_start(targets: Targets, problem: Problem) -> np.ndarray:
    if problem.init is None:
        statistics = targets.statistics()
        return statistics.variance + statistics.mean**2
    with np.errstate(over="ignore", invalid="ignore"):  # the ordinary solver reports that
        return targets.mean_squared_errors(*problem.init)


def _costs(objective: Objective, errors: np.ndarray, coef: np.ndarray | None) -> np.ndarray:
    """From mean squared errors. Without `coef` they have no penalty."""
    twice_cost = objective.loss.multiple * errors
    if coef is not None and objective.penalty.l2:
        twice_cost += objective.penalty.l2 * squared_norms(coef)
    return twice_cost / 2


class _Solved:
    """It keeps arrays until a `Result` is asked for, and keeps no data."""

    def __init__(
        self, problem: Problem, objective: Objective, solution: Solution, spread: np.ndarray
    ) -> None:
        coef, intercept, error, is_settled = solution
        self._init, self._coordinates = problem.init, objective.coordinates
        self._settings = problem.settings._replace(max_iter=problem.task.stop.max_iter)
        self._engine, self._encoding = problem.engine, problem.encoding
        self._n_rows, self._rank = objective.data.n, known_rank(objective.hessian)
        self._thresholds = objective.loss.multiple * (problem.task.stop.tol * spread) ** 2

        first_coef = None if problem.init is None else problem.init[0]
        first = _costs(objective, _errors_at_start(problem.targets, problem), first_coef)
        self._costs = np.column_stack([first, _costs(objective, error, coef)])
        self._validation_costs = None
        if (held_out := problem.held_out) is not None:
            ends = (
                _errors_at_start(held_out, problem),
                held_out.mean_squared_errors(coef, intercept),
            )
            self._validation_costs = _costs(objective, np.column_stack(ends), None)

        numbers = np.flatnonzero(is_settled & (first < OVERFLOW))
        self._numbers, self._identity = numbers, problem.identities(numbers)
        statistics = problem.targets.statistics()
        validation = np.full(len(numbers), np.nan)
        if self._validation_costs is not None:
            validation = self._validation_costs[numbers, -1]
        self._endings = Endings(
            status=np.full(len(numbers), Status.CONVERGED.value),
            n_iter=np.ones(len(numbers), np.int64),
            coef=coef if len(numbers) == len(coef) else coef[numbers],
            intercept=intercept[numbers],
            cost=self._costs[numbers, -1],
            validation_cost=validation,
            rmse=np.sqrt(error[numbers]),
            r2=r_squared_of_each(error, statistics.mean, statistics.variance)[numbers],
        )

    @property
    def part(self) -> Part:
        numbers, validation = self._numbers, self._validation_costs
        steps = np.zeros(1, np.int64)
        validation = None if validation is None else validation[numbers]
        return Part(numbers, self._endings, steps, self._costs[numbers], validation, self._result)

    def _result(self, position: int) -> Result:
        number = self._numbers.item(position)
        end = Endings(*(column[position] for column in self._endings))
        coef, intercept = np.zeros((2, len(end.coef))), np.zeros(2)
        if self._init is not None:
            coef[0], intercept[0] = (each[number] for each in self._init)
        coef[1], intercept[1] = end.coef, end.intercept
        costs, validation = self._costs[number].copy(), None
        if self._validation_costs is not None:
            validation = self._validation_costs[number].copy()
        steps = np.arange(2, dtype=np.int64)
        name, provenance = self._identity(position)
        return Result(
            status=Status.CONVERGED,
            engine=self._engine,
            history=History(
                steps, costs, intercept, coef, validation, self._encoding.feature_names
            ),
            rmse=float(end.rmse),
            r2=float(end.r2),
            n_rows=self._n_rows,
            target_name=name,
            _settings=self._settings,
            _checkpoint=Checkpoint(
                step=1,
                weights=self._coordinates.from_user(end.coef, float(end.intercept)),
                state={"is_factored": True},
                threshold=self._thresholds.item(number),
                lowest_cost=float(costs.min()),
                cost=float(end.cost),
            ),
            _provenance=provenance,
            _encoding=self._encoding,
            _rank=self._rank,
        )
