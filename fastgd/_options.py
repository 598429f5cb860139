"""Keywords to checked settings."""

import difflib
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

Schedule = Callable[[np.ndarray], ArrayLike]

MAX_STEPS = 10**18
CHOICES = {
    "optimizer": ("auto", "gd", "momentum", "nesterov", "adam"),
    "loss": ("half_mse", "mse", "huber"),
    "engine": ("auto", "fused", "gram", "spectral"),
}
# These steer or watch a run without changing its iterates, so a resumed run may change them.
ADJUSTABLE = ("max_iter", "tol", "step_tol", "history", "engine", "n_threads", "progress")
_ARRAYS = ("init", "resume", "sample_weight", "validation")


class Options(TypedDict, total=False):
    """The keywords of `fastgd.fit`."""

    learning_rate: float | Schedule | None
    optimizer: Literal["auto", "gd", "momentum", "nesterov", "adam"]
    momentum: float
    max_iter: float | None
    tol: float
    step_tol: float | None
    init: ArrayLike | None
    resume: Any
    loss: Literal["half_mse", "mse", "huber"]
    huber_delta: float | None
    l2: float
    l1: float
    sample_weight: Any
    fit_intercept: bool
    standardize: bool
    batch_size: int | None
    seed: int
    history: Literal["auto"] | int | Sequence[int] | np.ndarray | None
    validation: tuple[Any, Any] | None
    engine: Literal["auto", "fused", "gram", "spectral"]
    n_threads: int | None
    progress: bool | None


class Settings(NamedTuple):
    """Every option that is not data. `optimizer` stays "auto" for the self-tuning descent."""

    learning_rate: float | Schedule | None = None
    optimizer: str = "auto"
    momentum: float = 0.9
    max_iter: int | None = None
    tol: float = 1e-10
    step_tol: float | None = None
    loss: str = "half_mse"
    huber_delta: float | None = None
    l2: float = 0.0
    l1: float = 0.0
    fit_intercept: bool = True
    standardize: bool = False
    batch_size: int | None = None
    seed: int = 0
    history: str | int | tuple[int, ...] | None = "auto"
    engine: str = "auto"
    n_threads: int | None = None
    progress: bool | None = None

    @property
    def self_tuning(self) -> bool:
        return self.optimizer == "auto"

    @property
    def scheduled(self) -> bool:
        return callable(self.learning_rate)

    @property
    def loss_factor(self) -> float:
        """The loss, as a multiple of half the squared residual."""
        return 2.0 if self.loss == "mse" else 1.0


def parse(options: Mapping[str, Any]) -> dict[str, Any]:
    """Check each given option on its own. Those that hold data are left to their readers."""
    parsed = {}
    for name, value in options.items():
        if name in _PARSERS:
            parsed[name] = _PARSERS[name](name, value)
        elif name not in _ARRAYS:
            close = difflib.get_close_matches(name, [*_PARSERS, *_ARRAYS], n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"unknown option {name!r}{hint}")
    return parsed


def new_settings(given: Mapping[str, Any]) -> Settings:
    """The settings of a new run, from parsed options."""
    if given.get("optimizer", "auto") == "auto" and given.get("learning_rate") is not None:
        given = {**given, "optimizer": "gd"}
    settings = Settings(**given)
    if "momentum" in given and settings.optimizer not in ("momentum", "nesterov"):
        raise ValueError("momentum needs optimizer='momentum' or optimizer='nesterov'")
    return settings


def resumed_settings(given: Mapping[str, Any], earlier: Settings, scheduled: bool) -> Settings:
    """The settings of a run that carries on from one with `earlier` settings."""
    changes = {}
    for name, value in given.items():
        if name in ADJUSTABLE or (scheduled and name == "learning_rate" and callable(value)):
            changes[name] = value
        elif value not in (None, "auto", getattr(earlier, name)):
            raise ValueError(
                f"resume carries on with the run's own settings, so {name} cannot change to "
                f"{value!r}. To start from its weights with other settings, use init"
            )
    if scheduled and "learning_rate" not in changes:
        raise ValueError("the run to resume had a schedule: pass it again as learning_rate")
    return earlier._replace(**changes)


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def _at_least_zero(name: str, value: Any) -> float:
    if (number := _number(name, value)) < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return number


def positive(name: str, value: Any) -> float:
    if (number := _number(name, value)) <= 0:
        raise ValueError(f"{name} must be more than 0, not {value}")
    return number


def _fraction(name: str, value: Any) -> float:
    if (number := _at_least_zero(name, value)) >= 1:
        raise ValueError(f"{name} must be less than 1, not {value}")
    return number


def _whole(least: int, most: int = MAX_STEPS) -> Callable[[str, Any], int]:
    def parse_whole(name: str, value: Any) -> int:
        if not _number(name, value).is_integer() or not least <= value <= most:
            raise ValueError(
                f"{name} must be a whole number from {least} to {most:.0e}, not {value}"
            )
        return int(value)

    return parse_whole


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _choice(name: str, value: Any) -> str:
    if not isinstance(value, str) or value not in CHOICES[name]:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, CHOICES[name]))}, not {value!r}"
        )
    return str(value)


def _rate(name: str, value: Any) -> float | Schedule:
    return value if callable(value) else positive(name, value)


def _history(name: str, value: Any) -> str | int | tuple[int, ...]:
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"history must be 'auto', None, a number or steps, not {value!r}")
        return value
    if np.ndim(value) == 0:
        return _whole(1)(name, value)
    steps = np.asarray(value)
    if steps.ndim != 1 or steps.dtype.kind not in "iuf":
        raise TypeError("history must be 'auto', None, a number or a flat sequence of steps")
    wrong = ~((steps >= 0) & (steps <= MAX_STEPS) & (steps == np.floor(steps)))
    if wrong.any():
        raise ValueError(f"history must list whole steps from 0 on, not {steps[wrong][0]}")
    return tuple(np.unique(steps.astype(np.int64)).tolist())


def _optional(parser: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else parser(name, value)


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "learning_rate": _optional(_rate),
    "optimizer": _choice,
    "momentum": _fraction,
    "max_iter": _optional(_whole(0)),
    "tol": _at_least_zero,
    "step_tol": _optional(positive),
    "loss": _choice,
    "huber_delta": _optional(positive),
    "l2": _at_least_zero,
    "l1": _at_least_zero,
    "fit_intercept": _flag,
    "standardize": _flag,
    "batch_size": _optional(_whole(1)),
    "seed": _whole(0, 9 * 10**18),
    "history": _optional(_history),
    "engine": _choice,
    "n_threads": _optional(_whole(1)),
    "progress": _optional(_flag),
}
