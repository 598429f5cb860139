"""The checked inputs of a fit of several targets, and the plan of any one of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgd._data import Targets, as_targets
from fastgd._data.checks import refuse_missing
from fastgd._data.convert import Labels, as_array
from fastgd._inputs import (
    VALIDATION_ARGUMENTS,
    Inputs,
    checked_settings,
    initial_weights,
    new_encoding,
    resumed_encoding,
    validation_pair,
)
from fastgd._multi_result import MultiResult
from fastgd._options import Settings
from fastgd._plan import Plan, Planner
from fastgd._prediction import matching_targets
from fastgd._provenance import Provenance, check_same_inputs
from fastgd._result import Result

_MOST_HISTORY_CELLS = 2**24  # 128 MB. Beyond it, targets share the room of one history.


class Problem:
    """Making one reads no data.

    Attributes:
        settings: Those that were given. Resumed targets each have their own.
        init: The coefficients and the intercept that each target starts from; None for zeros.
        solver, engine, task: As for any of the targets, with zeros in its place.
    """

    def __init__(self, X: Any, y: Any, options: Mapping[str, Any]) -> None:
        self.resume = resume = _checked_resume(options.get("resume"))
        earlier = [None] if resume is None else resume
        self._settings = [checked_settings(options, each) for each in earlier]
        self.settings = settings = self._settings[0]
        weight, n_threads = options.get("sample_weight"), settings.n_threads
        if resume is None:
            rule = new_encoding(options, settings)
            self.targets = as_targets(X, y, weight, n_threads, encoding=rule)
        else:
            model = resumed_encoding(options, resume[0]), resume.target_names, len(resume)
            self.targets = matching_targets(X, y, weight, *model, n_threads)
        self.count, features = self.targets.count, self.targets.features
        self.names = self.targets.names or (None if resume is None else resume.target_names)
        self.encoding = features.encoding
        self.init = self._initial_weights(options.get("init"))
        self.held_out = self._held_out(options.get("validation"))

        held_out = None if self.held_out is None else self.held_out.features
        planner = Planner(Inputs(features, held_out))
        self._history_runs, task = 1, planner.task(settings)
        cells = self.count * len(task.recorded_steps) * (features.d + 2)
        if task.textbook is not None and cells > _MOST_HISTORY_CELLS:
            self._history_runs, task = self.count, planner.task(settings, self.count)
        self.solver, self.engine, self.task = planner.method(settings, task, self.count)

    def _initial_weights(self, init: Any) -> tuple[np.ndarray, np.ndarray] | None:
        if init is None:
            return None
        table, features = as_array(init, "init"), self.targets.features
        if table.ndim != 2:
            table = table[None]
        elif len(table) != self.count:
            raise ValueError(
                f"init must be one row of weights, or a row for each of the {self.count} targets, "
                f"but its shape is {table.shape}"
            )
        else:
            refuse_missing(table, "init", Labels())
        rows = [initial_weights(row, features, self.settings) for row in table]
        coef, intercept = map(np.array, zip(*rows, strict=True))
        shape = self.count, features.d
        return np.broadcast_to(coef, shape), np.broadcast_to(intercept, self.count)

    def _held_out(self, validation: Any) -> Targets | None:
        if validation is None:
            return None
        X, y = validation_pair(validation)
        model = self.encoding, self.names, self.count
        return matching_targets(X, y, None, *model, self.settings.n_threads, VALIDATION_ARGUMENTS)

    def settings_of(self, number: int) -> Settings:
        return self.settings if self.resume is None else self._settings[number]

    def planner(self, number: int | None) -> Planner:
        """For one target. With None it is for zeros, and knows all that does not depend on y."""
        held_out = None if self.held_out is None else self.held_out.data(number)
        inputs = Inputs(self.targets.data(number), held_out)
        if number is None:
            return Planner(inputs)
        if self.init is not None:
            coef, intercept = self.init
            inputs = inputs._replace(init=(coef[number], intercept[number]))
        resume = None if self.resume is None else self.resume[number]
        name = None if self.names is None else self.names[number]
        return Planner(inputs._replace(resume=resume, target_name=name))

    def plan(self, number: int | None, settings: Settings) -> Plan:
        planner = self.planner(number)
        return planner.plan(settings, planner.task(settings, self._history_runs), self.count)

    def label(self, number: int) -> str:
        """What messages call a target."""
        return str(number) if self.names is None else repr(self.names[number])

    def check_resume(self) -> None:
        """That every target has the same data as before, so that none fails after others ran."""
        if self.resume is None:
            return
        identity = self.identities(np.arange(self.count))
        for number, earlier in enumerate(self.resume):
            try:
                check_same_inputs(identity(number)[1], earlier._provenance)
            except ValueError as error:
                raise ValueError(f"for target {self.label(number)}, {error}") from None

    def identities(self, numbers: np.ndarray) -> "Identities":
        held_out, names = self.held_out, self.names
        return Identities(
            numbers=numbers,
            names=names,
            fingerprints=self.targets.statistics().fingerprints,
            validation=None if held_out is None else held_out.statistics().fingerprints,
            is_weighted=self.targets.features.is_weighted,
        )


class Identities:
    """What the `Result`s of some targets say of their data. It keeps none of that."""

    def __init__(
        self,
        numbers: np.ndarray,
        names: tuple[str, ...] | None,
        fingerprints: np.ndarray,
        validation: np.ndarray | None,
        is_weighted: bool,
    ) -> None:
        self._numbers, self._names, self._is_weighted = numbers, names, is_weighted
        self._fingerprints, self._validation = fingerprints, validation

    def __call__(self, position: int) -> tuple[str | None, Provenance]:
        number = self._numbers.item(position)
        validation = None if self._validation is None else self._validation.item(number)
        provenance = Provenance(
            fingerprint=self._fingerprints.item(number),
            validation_fingerprint=validation,
            is_weighted=self._is_weighted,
            is_scheduled=False,
        )
        return None if self._names is None else self._names[number], provenance


def _checked_resume(resume: Any) -> MultiResult | None:
    if isinstance(resume, Result):
        raise ValueError(
            "resume is the Result of one target, but y has several: pass that target's column alone"
        )
    if not (resume is None or isinstance(resume, MultiResult)):
        raise TypeError("resume must be a MultiResult; read a saved one with fastgd.load")
    return resume
