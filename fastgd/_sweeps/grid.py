"""The options of a sweep, as axes and as the settings of each run."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from fastgd import _options
from fastgd._checks import is_several
from fastgd._options import DEFAULTS, OPTIONS, Settings
from fastgd._recording.steps import memory_limit

OBJECTIVE_OPTIONS = "l1", "l2", "huber_delta"
# Runs that differ in these alone can share a vector. The others decide the code or the rows.
LANE_OPTIONS = "learning_rate", "momentum", *OBJECTIVE_OPTIONS
_FAMILY_OPTIONS = "optimizer", "batch_size"
_AXES = *LANE_OPTIONS, "seed", *_FAMILY_OPTIONS
_TAKE_SEQUENCES = "history", "betas"  # as one value

# What a run takes whatever its history: for each weight, and for its objects in Python.
_BYTES_PER_WEIGHT, _BYTES_PER_RUN = 128, 2000


class Family(NamedTuple):
    """Runs that differ only in `LANE_OPTIONS` and in their seeds."""

    settings: Settings  # of the first
    places: np.ndarray  # in the flattened grid
    columns: dict[str, np.ndarray]  # for each axis that they use, each run's value

    def settings_of(self, run: int) -> Settings:
        return self.settings._replace(
            **{name: each.item(run) for name, each in self.columns.items()}
        )

    def by_seed(self) -> list[np.ndarray]:
        """The runs that read the same rows."""
        if "seed" not in self.columns:
            return [np.arange(len(self.places))]
        seeds = self.columns["seed"]
        order = seeds.argsort(kind="stable")
        return np.split(order, np.diff(seeds[order]).nonzero()[0] + 1)

    def subset(self, runs: Any) -> "Family":
        columns = {name: column[runs] for name, column in self.columns.items()}
        return Family(self.settings, self.places[runs], columns)


class Grid:
    """Its axes are checked only by `axes`, since they may be too long to list."""

    def __init__(self, learning_rates: Any, options: Mapping[str, Any]) -> None:
        if options.get("resume") is not None:
            raise ValueError("sweep starts new runs, so it takes no resume")
        self._labels = {}
        if learning_rates is not None:
            if options.get("learning_rate") is not None:
                raise ValueError("sweep was given learning_rates, so it takes no learning_rate")
            if not is_several(learning_rates):
                raise TypeError(f"learning_rates must be a sequence, not {learning_rates!r}")
            others = {name: value for name, value in options.items() if name != "learning_rate"}
            options = {"learning_rate": learning_rates, **others}
            self._labels["learning_rate"] = "learning_rates"

        self._given: dict[str, Any] = {
            name: value if isinstance(value, Sized) else list(value)
            for name, value in options.items()
            if name in _AXES and is_several(value)
        }
        self._fixed = _parsed({name: options[name] for name in options if name not in self._given})
        if not self._given:
            names = ", ".join(_AXES)
            raise ValueError(f"sweep needs a list of values for one or more of {names}")
        for name, values in self._given.items():
            if not len(values):
                raise ValueError(f"{self._labels.get(name, name)} is empty")
        self.shape = tuple(map(len, self._given.values()))
        self.size = math.prod(self.shape)
        self.common = Settings(**self._fixed)  # right only for the options that are no axis

    @property
    def has_penalty(self) -> bool:
        """Whether any run does."""
        penalties = (self._given.get(name, [getattr(self.common, name)]) for name in ("l1", "l2"))
        return any(np.any(value) for values in penalties for value in values)

    def check_fits(self, d: int) -> None:
        size, limit = self.size * (_BYTES_PER_RUN + _BYTES_PER_WEIGHT * (d + 1)), memory_limit()
        if size > limit:
            shape = " × ".join(f"{length:,}" for length in self.shape)
            raise ValueError(
                f"a grid of {shape} = {self.size:,} runs would take {size / 1e9:,.1f} GB, and the "
                f"limit here is {limit / 1e9:,.1f} GB: sweep over fewer values at a time"
            )

    def axes(self) -> dict[str, list[Any]]:
        return {name: self._checked(name, values) for name, values in self._given.items()}

    def _checked(self, name: str, values: Any) -> list[Any]:
        check, label = OPTIONS[name].check, f"each of {self._labels.get(name, name)}"
        assert check is not None
        checked = [check(label, value) for value in values]
        if name == "learning_rate" and any(value is None for value in checked):
            raise TypeError(f"{label} must be a number or a schedule, not None")
        return checked

    def families(self, axes: Mapping[str, list[Any]]) -> list[Family]:
        """An option goes to the runs that can use it. If none can, that is an error."""
        places = np.arange(self.size).reshape(self.shape)
        arrays = {name: _as_array(axes[name]) for name in axes if name not in _FAMILY_OPTIONS}
        families = []
        errors: dict[str, str] = {}
        used: set[str] = set()
        for given, where in self._combinations(axes):
            unused = _options.unused_options(_options.settings_of(given))
            errors |= unused
            own = {name: value for name, value in given.items() if name not in unused}
            used |= own.keys()
            runs = places[where].ravel()
            indexes = dict(zip(axes, np.unravel_index(runs, self.shape), strict=True))
            columns = {name: arrays[name][indexes[name]] for name in arrays if name in own}
            families.append(Family(_options.settings_of(own), runs, columns))
        wanted = [name for name, value in self._fixed.items() if not _options.is_off(name, value)]
        for name in *axes, *wanted:
            if name not in used:
                raise ValueError(f"{name} {errors[name]}")
        return families

    def _combinations(self, axes: Mapping[str, list[Any]]) -> Iterator[tuple[dict[str, Any], Any]]:
        """For each family, the options of its first run, and its index in the grid."""
        choices: list[Any] = [
            range(len(axes[name])) if name in _FAMILY_OPTIONS else [slice(None)] for name in axes
        ]
        for where in itertools.product(*choices):
            firsts = {
                name: values[0 if isinstance(index, slice) else index]
                for (name, values), index in zip(axes.items(), where, strict=True)
            }
            yield self._fixed | firsts, (*where, ...)


def _parsed(options: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if name in DEFAULTS and name not in _TAKE_SEQUENCES and is_several(value):
            raise TypeError(f"{name} cannot be an axis of a sweep; these can: {', '.join(_AXES)}")
    return _options.parse(options)


def _as_array(values: list[Any]) -> np.ndarray:
    """Of objects, if there are schedules or defaults among them."""
    if all(isinstance(value, float | int) for value in values):
        return np.array(values)
    return np.fromiter(values, object)
