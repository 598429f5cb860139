"""What a run is given, checked: its settings, data, first weights and held-out data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastgd import _options
from fastgd._data import Data, as_data
from fastgd._data.categories import check_named
from fastgd._data.checks import refuse_missing
from fastgd._data.convert import as_array
from fastgd._data.encoding import Encoding, NewEncoding
from fastgd._data.names import names_of, select_by_name
from fastgd._options import Settings
from fastgd._prediction import matching_data
from fastgd._result import Result

VALIDATION_ARGUMENTS = "validation X", "validation y"


class Inputs(NamedTuple):
    """All that a run is given besides its settings."""

    data: Data
    held_out: Data | None
    init: tuple[np.ndarray, float] | None = None
    resume: Result | None = None
    target_name: str | None = None


def checked_settings(options: Mapping[str, Any], resume: Any) -> Settings:
    given = _options.parse(options)
    if resume is None:
        return _options.new_settings(given)
    if not isinstance(resume, Result):
        raise TypeError("resume must be a Result; read a saved one with fastgd.load")
    if options.get("init") is not None:
        raise ValueError("init cannot be combined with resume, which has its own weights")
    settings = _options.resumed_settings(given, resume._settings, resume._provenance.is_scheduled)
    if settings.max_iter is not None and settings.max_iter < resume.n_iter:
        raise ValueError(
            f"max_iter counts from the start, and this run is at step {resume.n_iter:,}"
        )
    return settings


def checked_inputs(
    X: Any, y: Any, options: Mapping[str, Any], settings: Settings, any_has_penalty: bool = False
) -> Inputs:
    """For a run with these `settings`, or for several, of which any may have a penalty."""
    resume, init = options.get("resume"), options.get("init")
    if y is None:
        raise TypeError("y must be an array of numbers, not None")
    encoding: Encoding | NewEncoding
    if resume is None:
        encoding = new_encoding(options, settings, any_has_penalty)
    else:
        encoding = resumed_encoding(options, resume)
        X = select_by_name(X, encoding.names, "X")
    data = as_data(X, y, options.get("sample_weight"), settings.n_threads, encoding=encoding)
    if init is not None:
        init = initial_weights(init, data, settings)
    held_out = _held_out_data(options.get("validation"), data, settings)
    target = names_of(y)
    return Inputs(data, held_out, init, resume, target[0] if target else None)


def new_encoding(
    options: Mapping[str, Any], settings: Settings, any_has_penalty: bool = False
) -> NewEncoding:
    is_penalised = any_has_penalty or bool(settings.l1 or settings.l2)
    return NewEncoding(options.get("categories"), is_penalised, settings.fit_intercept)


def resumed_encoding(options: Mapping[str, Any], resume: Result) -> Encoding:
    check_named(options.get("categories"), resume._encoding)
    return resume._encoding


def initial_weights(init: Any, data: Data, settings: Settings) -> tuple[np.ndarray, float]:
    """The coefficients and the intercept."""
    weights = as_array(init, "init").astype(float)
    count = data.d + settings.fit_intercept
    if weights.shape != (count,):
        first = "the intercept, then " if settings.fit_intercept else ""
        raise ValueError(
            f"init must hold {count} weights ({first}one for each coefficient), "
            f"but its shape is {weights.shape}"
        )
    refuse_missing(weights, "init", None)
    return (weights[1:], weights[0]) if settings.fit_intercept else (weights, 0.0)


def validation_pair(validation: Any) -> tuple[Any, Any]:
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("validation must be a pair (X_val, y_val)")
    X, y = validation
    return X, y


def _held_out_data(validation: Any, data: Data, settings: Settings) -> Data | None:
    if validation is None:
        return None
    X, y = validation_pair(validation)
    return matching_data(X, y, None, data.encoding, settings.n_threads, VALIDATION_ARGUMENTS)
