"""What a run leaves behind. `Result` adds all that can be done with it."""

import dataclasses
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgd._data.encoding import Encoding, Level
from fastgd._history import History, default_names
from fastgd._options import Settings, defining_options
from fastgd._provenance import Provenance
from fastgd._rank import Rank
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._status import Status

INTERCEPT = "intercept"  # its name among the coefficients'


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    status: Status
    engine: str
    history: History
    rmse: float
    r2: float
    n_rows: int
    target_name: str | None
    _settings: Settings
    _checkpoint: Checkpoint
    _provenance: Provenance
    _encoding: Encoding
    _rank: Rank | None

    @property
    def coef(self) -> np.ndarray:
        """One coefficient for each column of X, or level of a category, in the data's own units."""
        return self.history.coef[-1]

    @property
    def intercept(self) -> float:
        """The constant term; 0 with `fit_intercept=False`."""
        return float(self.history.intercept[-1])

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """A name for each coefficient, such as `region[north]`. None for a plain array."""
        return self.history.feature_names

    @property
    def categories(self) -> dict[str, tuple[Level, ...]]:
        """For each category column, its levels in order."""
        return self._encoding.levels_by_name()

    @property
    def rank(self) -> int | None:
        """Of the columns, centred if there is an intercept. None if the run did not find it."""
        return None if self._rank is None else self._rank.value

    @property
    def n_iter(self) -> int:
        """How many steps were taken."""
        return int(self.history.iteration[-1])

    @property
    def initial_cost(self) -> float:
        """The cost at the starting weights."""
        return float(self.history.cost[0])

    @property
    def cost(self) -> float:
        """The final cost, with its penalties."""
        return float(self.history.cost[-1])

    @property
    def converged(self) -> bool:
        """Whether the weights were shown to be the best ones, within `tol`."""
        return self.status == Status.CONVERGED

    @property
    def learning_rate(self) -> float | None:
        """The rate, given or chosen. None for a schedule and for the self-tuning descent."""
        return self._settings.learning_rate

    @property
    def huber_delta(self) -> float | None:
        """The Huber threshold, given or chosen. None for a squared loss."""
        return self._settings.huber_delta

    @property
    def options(self) -> Mapping[str, Any]:
        """Those that defined the run, with the values that fastgd chose. Read-only.

        A schedule is not kept: `learning_rate` is then None.
        """
        options = defining_options(self._settings) | {"engine": self.engine}
        start = weights_of(self, 0)
        if start.any():
            options["init"] = tuple(start.tolist())
        if self._encoding.categories:
            options["categories"] = self._encoding.as_option()
        return types.MappingProxyType(options)


def is_untuned(run: Run) -> bool:
    return run._settings.optimizer == "auto"


def weights_of(run: Run, row: int = -1) -> np.ndarray:
    """At a row of the history: the intercept, if the model has one, and the coefficients."""
    history = run.history
    weights = np.append(history.intercept[row], history.coef[row])
    return weights if run._settings.fit_intercept else weights[1:]


def weight_names(run: Run, most: int | None = None) -> list[str]:
    """For `weights_of`, up to so many coefficients. A column cannot take the intercept's name."""
    names = run.feature_names[:most] if run.feature_names else default_names(len(run.coef[:most]))
    if not run._settings.fit_intercept:
        return list(names)
    return [INTERCEPT, *(f"coef[{name}]" if name == INTERCEPT else name for name in names)]
