"""A job: checked data and settings, ready to run at one rate or at several."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgd import _options
from fastgd._data import Data, as_data
from fastgd._data.convert import as_array
from fastgd._data.local import refuse_missing
from fastgd._data.names import names_of, select_by_name
from fastgd._engines import choice, plan
from fastgd._engines.compression import first_compressed_step
from fastgd._engines.landscape import Landscape
from fastgd._engines.run import Checkpoint, Run, first_checkpoint
from fastgd._engines.spectrum import automatic_rate
from fastgd._engines.validation import Validation
from fastgd._kernels.step import FAR, MOVED, THRESHOLD
from fastgd._options import Settings
from fastgd._prediction import matching_data
from fastgd._result import Provenance, Result
from fastgd._solvers.closed_form import Spectral
from fastgd._solvers.first_order import Experiment
from fastgd._solvers.huber_threshold import default_delta
from fastgd._solvers.occupied import OnOccupiedColumns, can_leave_out, occupied_part
from fastgd._solvers.self_tuning import SelfTuning


class Job:
    """Everything cheap is checked first; then the data is surveyed, once."""

    def __init__(self, X: Any, y: Any, options: Mapping[str, Any], runs: int = 1) -> None:
        self.resume: Result | None = options.get("resume")
        settings = self._settings(options)
        if y is None:
            raise TypeError("y must be an array of numbers, not None")
        if self.resume is not None:
            X = select_by_name(X, self.resume.feature_names, "X")
        data = as_data(X, y, options.get("sample_weight"), settings.n_threads)
        target = names_of(y)
        self.target_name = target[0] if target else None
        if settings.max_iter is None:
            settings = settings._replace(max_iter=plan.default_max_iter(settings, data))
        choice.check_compatible(settings, data)
        init = _initial_weights(options.get("init"), data, settings)
        held_out = _validation_data(options.get("validation"), data, settings)
        self.planned = plan.planned_steps(settings, data, held_out)
        self._epoch = plan.steps_per_epoch(settings, data)

        steps = (settings.max_iter or 0) - (self.resume.n_iter if self.resume else 0)
        rows = runs * (10 if settings.self_tuning else len(self.planned))
        earlier = self.resume.engine if self.resume else None
        self.engine = choice.choose_engine(settings, data, runs * steps, rows, earlier)
        statistics = data.statistics(with_covariance=self._wants_covariance(settings, data))
        self.provenance = Provenance(
            statistics.fingerprint, None, data.is_weighted, settings.scheduled
        )
        self.landscape, self._hint = Landscape(data, settings), None
        if settings.loss == "huber" and settings.huber_delta is None:
            part = occupied_part(self.landscape)
            delta, self._hint = default_delta(self.landscape if part is None else part[1])
            settings = settings._replace(huber_delta=delta)
        self.validation: Validation | None = None
        if held_out is not None:
            first = first_compressed_step(settings, held_out, self._epoch, runs)
            self.validation = Validation(held_out, settings, first)
            self.provenance = self.provenance._replace(
                validation_fingerprint=self.validation.fingerprint
            )
        if self.resume is not None:
            _check_same_inputs(self.provenance, self.resume._provenance)
        if not settings.self_tuning and settings.learning_rate is None:
            settings = settings._replace(learning_rate=automatic_rate(self.landscape, settings))
        self.settings = settings
        self._start = self._first_checkpoint(init)

    def _settings(self, options: Mapping[str, Any]) -> Settings:
        given, resume = _options.parse(options), self.resume
        if resume is None:
            return _options.new_settings(given)
        if not isinstance(resume, Result):
            raise TypeError("resume must be a Result; read a saved one with fastgd.load")
        if options.get("init") is not None:
            raise ValueError("init cannot be combined with resume, which has its own weights")
        settings = _options.resumed_settings(
            given, resume._settings, resume._provenance.is_scheduled
        )
        if settings.max_iter is not None and settings.max_iter < resume.n_iter:
            raise ValueError(
                f"max_iter counts from the start, and this run is at step {resume.n_iter:,}"
            )
        return settings

    def _wants_covariance(self, settings: Settings, data: Data) -> bool:
        """If the covariance will be needed, the survey can take it on the same pass."""
        is_tall = data.n > data.d + 1
        if self.engine != "fused":
            return is_tall or data.is_distributed
        if is_tall and self._epoch > 1:
            # Such a survey adds in another order, which must not reach the iterates.
            if settings.standardize or data.is_weighted:
                return False
            recorded = self.planned[self.planned < (settings.max_iter or 0)][1:]
            return bool((recorded >= first_compressed_step(settings, data, self._epoch)).any())
        if not (is_tall and settings.self_tuning):
            return False
        return choice.uses_all_columns(data) if settings.l1 else choice.factors_at_once(data)

    def _first_checkpoint(self, init: np.ndarray | None) -> Checkpoint:
        settings, landscape = self.settings, self.landscape
        threshold = landscape.threshold(settings)
        if self.resume is None:
            weights = np.zeros(landscape.data.d + 1)
            if init is not None:
                weights = landscape.from_user(init[1:], init[0])
            return first_checkpoint(weights, threshold)
        start, earlier = self.resume._checkpoint, self.resume._settings
        levels = start.levels.copy()
        if settings.tol != earlier.tol:
            levels[THRESHOLD] = threshold
        if (settings.step_tol, settings.tol) != (earlier.step_tol, earlier.tol):
            levels[MOVED] = FAR
        return start._replace(levels=levels)

    def at_rate(self, learning_rate: float) -> "Job":
        """The same job at another rate, sharing all the work so far."""
        job = copy.copy(self)
        job.settings = self.settings._replace(learning_rate=learning_rate)
        return job

    def start(self) -> Run:
        planned = self.planned
        if self.resume is not None:
            # The last cost of a mini-batch run comes from a pass, unlike those between, so
            # that step is recorded anew.
            first = self._start.step + (self._epoch == 1)
            planned = planned[planned >= first]
        arguments = self.landscape, self.settings, self.engine, self._start, planned
        if not self.settings.self_tuning:
            return (Spectral if self.engine == "spectral" else Experiment)(*arguments)
        if can_leave_out(self.landscape, self._start):
            return OnOccupiedColumns(*arguments, hint=self._hint)
        return SelfTuning(*arguments, hint=None if occupied_part(self.landscape) else self._hint)


def _initial_weights(init: Any, data: Data, settings: Settings) -> np.ndarray | None:
    """The intercept, zero if there is none, and then the coefficients."""
    if init is None:
        return None
    weights, count = as_array(init, "init").astype(float), data.d + settings.fit_intercept
    if weights.shape != (count,):
        first = "the intercept, then " if settings.fit_intercept else ""
        raise ValueError(
            f"init must hold {count} weights ({first}one for each column), "
            f"but its shape is {weights.shape}"
        )
    refuse_missing(weights, "init", None)
    return weights if settings.fit_intercept else np.append(0.0, weights)


def _validation_data(validation: Any, data: Data, settings: Settings) -> Data | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("validation must be a pair (X_val, y_val)")
    X, y = validation
    arguments = "validation X", "validation y"
    return matching_data(
        X, y, None, data.labels.names, data.d, n_threads=settings.n_threads, arguments=arguments
    )


def _check_same_inputs(now: Provenance, then: Provenance) -> None:
    for name, has, had in (
        ("sample_weight", now.is_weighted, then.is_weighted),
        (
            "validation",
            now.validation_fingerprint is not None,
            then.validation_fingerprint is not None,
        ),
    ):
        if has != had:
            raise ValueError(
                f"the run to resume had {name}: pass it again"
                if had
                else f"the run to resume had no {name}, so it cannot be added"
            )
    if now.fingerprint != then.fingerprint:
        raise ValueError(
            "resume needs the same data as before, and X, y or sample_weight differs. "
            "To start from its weights on new data, use init"
        )
    if now.validation_fingerprint != then.validation_fingerprint:
        raise ValueError("resume needs the same validation data as before, and this differs")
