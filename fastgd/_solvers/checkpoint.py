"""Where a run stands."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.monitor import FAR
from fastgd._objective import Objective

State = Mapping[str, Any]  # numbers, and arrays whose last axis runs over the weights

NO_THRESHOLD = -1.0  # no gap is below this


class Checkpoint(NamedTuple):
    """Enough to carry on with the same bits. Nothing in it is changed afterwards."""

    step: int
    weights: np.ndarray  # in the run's `Coordinates`
    state: State  # the solver's, by name. It ignores names that it does not know.
    threshold: float  # this and the next three are the stop rule's `COUNTERS`
    movement: int = FAR
    lowest_cost: float = math.inf
    cost: float = math.nan  # NaN unless it was measured at these weights
    intercept: float | None = None  # in the user's units, if the solver has rounded it itself

    def array(self, name: str) -> np.ndarray:
        """One of the state's, with an entry for each weight. Kernels check no bounds."""
        if np.shape(self.state.get(name, ())) != self.weights.shape:
            raise ValueError(f"the run to resume is damaged: its {name} is missing or misshapen")
        return np.array(self.state[name], float)


def first_threshold(objective: Objective, tol: float) -> float:
    """The stop rule's. A run lowers it if the proof of convergence fails there."""
    return objective.threshold(tol) if tol else NO_THRESHOLD
