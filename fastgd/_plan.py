"""From options and data to an objective and a solver. No solver sees an option."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fastgd._cost_model import as_single_runs
from fastgd._data import Data
from fastgd._inputs import Inputs, checked_inputs, checked_settings
from fastgd._kernels import losses, optimizers
from fastgd._kernels.monitor import FAR
from fastgd._kernels.scramble import CYCLIC, REPLACE, SHUFFLE
from fastgd._objective import Objective, Penalty, Scaling
from fastgd._options import DEFAULTS, LOSSES, OPTIMIZERS, Kind, Settings
from fastgd._provenance import Provenance, check_same_inputs
from fastgd._recording.costs import CostMeter, first_compressed_step
from fastgd._recording.recorder import Earlier, Recording
from fastgd._recording.steps import default_rows, planned_steps
from fastgd._result import Result
from fastgd._solvers.checkpoint import Checkpoint, first_threshold
from fastgd._solvers.engines import ENGINES, quickest_engine
from fastgd._solvers.huber_threshold import default_delta
from fastgd._solvers.rates import default_rate
from fastgd._solvers.solver import Solver
from fastgd._solvers.task import Obstacle, StopRule, Task, Textbook

_DEFAULT_STEPS, _DEFAULT_EPOCHS = 10_000, 10  # `max_iter` is the larger, as the manual says
_SAMPLINGS = {"shuffle": SHUFFLE, "replace": REPLACE, "cyclic": CYCLIC}
_MOST_DRAWS = 10**8  # rows of a batch that is larger than the data
_TEXTBOOK_OPTIONS = "average", "batch_size", "seed", "sampling", "drop_last"
_SELF_TUNING_STEPS = 10  # it seldom takes more


class Plan(NamedTuple):
    """A run that is ready to start."""

    solver: type[Solver]
    task: Task
    start: Checkpoint
    recording: Recording
    # These only go into the result.
    settings: Settings  # with the values that fastgd chose
    engine: str
    provenance: Provenance
    target_name: str | None

    def textbook_options(self) -> list[str]:
        """Those in use that the self-tuning descent would refuse."""
        settings = self.settings
        names = ["learning_rate", "optimizer"]
        for name in *OPTIMIZERS[settings.optimizer].options, *_TEXTBOOK_OPTIONS:
            if getattr(settings, name) != DEFAULTS[name]:
                names.append(name)
        if settings.engine == "spectral":
            names.append("engine")
        return names


def make_plan(X: Any, y: Any, options: Mapping[str, Any]) -> Plan:
    """All that is cheap is checked before any pass."""
    settings = checked_settings(options, options.get("resume"))
    planner = Planner(checked_inputs(X, y, options, settings))
    return planner.plan(settings, planner.task(settings))


class Planner:
    """Plans any number of runs on the same inputs, which share what is known of them."""

    def __init__(self, inputs: Inputs) -> None:
        self.data, self.held_out, self._init, self._resume, self._target_name = inputs
        self._default_delta: tuple[float, np.ndarray | None] | None = None

    def objective(self, settings: Settings) -> Objective:
        return objective_of(settings, self.data, is_self_tuning=settings.optimizer == "auto")

    def task(self, settings: Settings, runs: int = 1) -> Task:
        """For one of so many runs. It reads no data, so it may lack its rate and Huber's delta."""
        objective, textbook = self.objective(settings), _textbook(settings, self.data)
        per_epoch = 1 if textbook is None else textbook.per_epoch
        max_iter = settings.max_iter
        if max_iter is None:
            max_iter = max(_DEFAULT_STEPS, _DEFAULT_EPOCHS * per_epoch)
        stop = StopRule(max_iter, settings.tol, settings.step_tol or 0.0)
        held_out = None if self.held_out is None else Objective(self.held_out, objective.loss)
        steps = planned_steps(settings.history, max_iter, per_epoch, objective, held_out, runs)
        task = Task(objective, stop, textbook, recorded_steps=steps)
        if textbook is None or not (textbook.is_batched or settings.average):
            return task
        first = first_compressed_step(objective, settings.history, per_epoch, runs)
        return task._replace(first_compressed_step=first)

    def method(self, settings: Settings, task: Task, runs: int) -> tuple[type[Solver], str, Task]:
        """The solver and the engine for so many runs like this one, and the engine's task."""
        engine = _engine(settings, task, self._resume, runs)
        task = ENGINES[engine].version_of(task)
        return _solver(settings, engine, task), engine, task

    def plan(self, settings: Settings, task: Task, runs: int = 1) -> Plan:
        data, resume, held_out = self.data, self._resume, self.held_out
        solver, engine, task = self.method(settings, task, runs)

        # The first pass over the data, and what depends on it.
        fingerprint = solver.first_pass(task).fingerprint
        columns = _columns_in_use(task, self._init, resume)
        if columns is not None:
            task = task._replace(objective=task.objective.on_columns(columns))
        settings, task = self._with_chosen_values(settings, task)
        validation = None if held_out is None else _validation_meter(held_out, settings, task, runs)

        provenance = Provenance(
            fingerprint=fingerprint,
            validation_fingerprint=None if held_out is None else held_out.statistics().fingerprint,
            is_weighted=data.is_weighted,
            is_scheduled=callable(settings.learning_rate),
        )
        recording = Recording(data.encoding, columns, validation)
        if resume is None:
            start = _new_start(task, recording, self._init)
        else:
            check_same_inputs(provenance, resume._provenance)
            start = _resumed_start(task, recording, resume)
            recording = _resumed_recording(recording, settings, task, data, resume)
            task = _without_recorded_steps(task, start)
        if provenance.is_scheduled:  # a result can be saved, and a function cannot
            settings = settings._replace(learning_rate=None)
        return Plan(solver, task, start, recording, settings, engine, provenance, self._target_name)

    def _with_chosen_values(self, settings: Settings, task: Task) -> tuple[Settings, Task]:
        """With what the user left to fastgd."""
        if settings.max_iter is None:
            settings = settings._replace(max_iter=task.stop.max_iter)
        if "huber_delta" in LOSSES[settings.loss].options and settings.huber_delta is None:
            delta, weights = self.default_delta(task.objective)
            settings = settings._replace(huber_delta=delta)
            objective = task.objective.with_loss(_loss(settings))
            task = task._replace(objective=objective, warm_start=weights)
        textbook = task.textbook
        if textbook is not None and settings.learning_rate is None:
            rate = default_rate(task.objective, textbook)
            settings = settings._replace(learning_rate=rate)
            task = task._replace(textbook=textbook._replace(rate=rate))
        return settings, task

    def default_delta(self, objective: Objective) -> tuple[float, np.ndarray | None]:
        """It depends on the data alone. The weights are those of the fit that it comes from."""
        if self._default_delta is None:
            self._default_delta = default_delta(objective)
        delta, weights = self._default_delta
        is_on_its_columns = weights is not None and len(weights) == objective.data.d + 1
        return delta, weights if is_on_its_columns else None


# The task


def _build(kind: Kind, module: ModuleType, settings: Settings) -> Any:
    values = (getattr(settings, name) for name in kind.options)
    return getattr(module, kind.class_name)(*kind.constants, *values)


def _loss(settings: Settings) -> losses.Loss:
    return _build(LOSSES[settings.loss], losses, settings)


def optimizer_of(settings: Settings) -> optimizers.Optimizer:
    return _build(OPTIMIZERS[settings.optimizer], optimizers, settings)


def objective_of(settings: Settings, data: Data, is_self_tuning: bool = False) -> Objective:
    scaling = Scaling.STANDARDIZED if settings.standardize else Scaling.AS_GIVEN
    if is_self_tuning:
        scaling = Scaling.CENTRED  # its preconditioner does the scaling
    penalty = Penalty(settings.l1, settings.l2)
    return Objective(data, _loss(settings), penalty, settings.fit_intercept, scaling)


def _textbook(settings: Settings, data: Data) -> Textbook | None:
    if settings.optimizer == "auto":
        return None
    size = settings.batch_size
    if size is not None and data.is_distributed:
        raise ValueError(
            "Dask input cannot be combined with batch_size: "
            "leave batch_size out, or compute the data first"
        )
    length = data.n if size is None else _epoch_length(settings, data.n)
    average = settings.average
    after = 0 if average is True else average or None
    return Textbook(
        optimizer=optimizer_of(settings),
        rate=settings.learning_rate,
        average_after=after,
        batch_size=size,
        is_batched=size is not None and (size < data.n or settings.sampling == "replace"),
        epoch_length=length,
        per_epoch=1 if size is None else math.ceil(length / size),
        sampling=_SAMPLINGS[settings.sampling],
        seed=settings.seed,
    )


def _epoch_length(settings: Settings, n: int) -> int:
    """In rows."""
    size = settings.batch_size
    if settings.sampling == "replace":
        if size > max(n, _MOST_DRAWS):
            raise ValueError(f"batch_size must be at most {max(n, _MOST_DRAWS):,}, not {size:,}")
        return size * math.ceil(n / size)
    if settings.drop_last and size > n:
        raise ValueError(f"drop_last leaves no batch: batch_size is {size:,}, but X has {n:,} rows")
    return n - n % size if settings.drop_last else n


def _engine(settings: Settings, task: Task, resume: Result | None, runs: int) -> str:
    if settings.engine != "auto":
        return settings.engine
    done, earlier = (0, None) if resume is None else (resume.n_iter, resume.engine)
    steps = task.stop.max_iter - done
    return quickest_engine(task, steps, as_single_runs(runs), earlier)


def _solver(settings: Settings, engine: str, task: Task) -> type[Solver]:
    solver = ENGINES[engine].solver_for(task)
    if isinstance(solver, Obstacle):
        obstacle, advice = solver.value.format(**settings._asdict()), ENGINES[engine].advice
        raise ValueError(f"engine={engine!r} cannot be combined with {obstacle}: {advice}")
    return solver


def _columns_in_use(
    task: Task, init: tuple[np.ndarray, float] | None, resume: Result | None
) -> np.ndarray | None:
    """A self-tuning descent leaves out empty columns that start at zero, if there are many.

    Its time and memory then do not grow with them. Hashed features are mostly empty.
    """
    columns = task.objective.occupied_columns() if task.textbook is None else None
    if columns is None:
        return None
    if resume is not None:
        coef = resume.coef
    elif init is not None:
        coef, _ = init
    else:
        return columns
    return columns if np.count_nonzero(coef[columns]) == np.count_nonzero(coef) else None


def _validation_meter(data: Data, settings: Settings, task: Task, runs: int) -> CostMeter:
    if task.textbook is None:
        per_epoch, likely_steps = 1, _SELF_TUNING_STEPS
    else:
        per_epoch, likely_steps = task.textbook.per_epoch, task.stop.max_iter
    held_out = Objective(data, task.objective.loss)
    first = first_compressed_step(held_out, settings.history, per_epoch, runs)
    # Compression needs the covariance, which the first pass can take along.
    data.statistics(with_covariance=first <= likely_steps and data.is_tall)
    return CostMeter(held_out, first, is_repeated=False)


# The start


def _new_start(
    task: Task, recording: Recording, init: tuple[np.ndarray, float] | None
) -> Checkpoint:
    weights = np.zeros(task.objective.data.d + 1)
    if init is not None:
        coef, intercept = init
        if recording.columns is not None:
            coef = coef[recording.columns]
        weights = task.objective.coordinates.from_user(coef, intercept)
    return Checkpoint(0, weights, {}, first_threshold(task.objective, task.stop.tol))


def _resumed_start(task: Task, recording: Recording, resume: Result) -> Checkpoint:
    """A stop rule that has changed forgets what it had found."""
    start, earlier = resume._checkpoint, resume._settings
    start = start._replace(weights=recording.narrowed(start.weights))
    is_new_tol = task.stop.tol != earlier.tol
    if is_new_tol or math.isnan(resume.initial_cost):  # a run not begun may have lacked its delta
        start = start._replace(threshold=first_threshold(task.objective, task.stop.tol))
    if is_new_tol or task.stop.step_tol != (earlier.step_tol or 0.0):
        start = start._replace(movement=FAR)
    return start


def _resumed_recording(
    recording: Recording, settings: Settings, task: Task, data: Data, resume: Result
) -> Recording:
    earlier = Earlier(resume.history)
    if settings.history == resume._settings.history:
        most_rows = default_rows(data) if settings.history == "auto" else 0
        earlier = Earlier(resume.history, task.recorded_steps, most_rows)
    encoding = recording.encoding if recording.encoding.names else resume._encoding
    return recording._replace(encoding=encoding, earlier=earlier)


def _without_recorded_steps(task: Task, start: Checkpoint) -> Task:
    """The last row is redone if its cost is unknown, or came from a pass unlike those between."""
    textbook = task.textbook
    is_metered = textbook is not None and (textbook.is_batched or textbook.is_mean_at(start.step))
    first = start.step if is_metered or math.isnan(start.cost) else start.step + 1
    return task._replace(recorded_steps=task.recorded_steps[task.recorded_steps >= first])
