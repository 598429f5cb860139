"""From a solver's records to the user's history."""

from typing import NamedTuple

import numpy as np

from fastgd._data.encoding import Encoding
from fastgd._history import History, arrays_of, from_arrays
from fastgd._kernels.monitor import Records
from fastgd._objective.coordinates import Coordinates
from fastgd._recording.costs import CostMeter
from fastgd._recording.steps import kept_on_resume


class Earlier(NamedTuple):
    """The history of a run that is resumed."""

    history: History
    planned: np.ndarray | None = None  # the steps to thin it to; None keeps all
    most_rows: int = 0  # in all, if it holds steps of another plan


class Recording(NamedTuple):
    """What a history needs besides the records."""

    encoding: Encoding
    columns: np.ndarray | None  # those that the solver has, if not all; the others stay at zero
    validation: CostMeter | None
    earlier: Earlier | None = None

    def narrowed(self, weights: np.ndarray) -> np.ndarray:
        """The solver's, out of all weights."""
        return weights if self.columns is None else np.append(weights[self.columns], weights[-1])

    def widened(self, weights: np.ndarray) -> np.ndarray:
        """All weights, from the solver's or from rows of them."""
        if self.columns is None:
            return weights
        wide = np.zeros((*weights.shape[:-1], self.encoding.d + 1))
        wide[..., self.columns] = weights[..., :-1]
        wide[..., -1] = weights[..., -1]
        return wide


class Recorder:
    """It changes the records in place, once the solver is done with them."""

    def __init__(self, recording: Recording, records: Records, coordinates: Coordinates) -> None:
        self._recording, self._records, self._coordinates = recording, records, coordinates
        self._validation_costs = np.empty(len(records.steps) if recording.validation else 0)

    def finish(self, rows: slice) -> None:
        """Put new rows in the user's units, and give them their validation costs."""
        self._coordinates.convert_to_user(self._records.weights[rows])
        self._validate(rows, self._records.steps[rows])

    def _validate(self, rows: slice, steps: np.ndarray) -> None:
        if self._recording.validation is not None:
            weights = self._recording.widened(self._records.weights[rows])
            self._validation_costs[rows] = self._recording.validation.costs(steps, weights)

    def history(
        self, finished: int, step: int, weights: np.ndarray, cost: float, intercept: float | None
    ) -> History:
        """So many `finished` rows, and then the step at which the run ended."""
        planned, table, costs = self._records
        is_recorded = finished > 0 and planned[finished - 1] == step
        count = finished if is_recorded else finished + 1
        last = slice(count - 1, count)
        iteration = planned[:count].copy()
        iteration[last], table[last], costs[last] = step, weights, cost
        self._coordinates.convert_to_user(table[last])
        if intercept is not None:
            table[last, -1] = intercept
        self._validate(last, iteration[last])

        table, costs = self._recording.widened(_first(table, count)), _first(costs, count)
        validation = _first(self._validation_costs, count) if self._recording.validation else None
        names, earlier = self._recording.encoding.feature_names, self._recording.earlier
        history = History(iteration, costs, table[:, -1], table[:, :-1], validation, names)
        return history if earlier is None else _joined(earlier, history)


def _first(rows: np.ndarray, count: int) -> np.ndarray:
    """A copy lets go of the room that a short run did not use."""
    return rows[:count].copy() if 2 * count <= len(rows) else rows[:count]


def _joined(earlier: Earlier, later: History) -> History:
    before = earlier.history
    kept = before.iteration < later.iteration[0]
    if earlier.planned is not None:
        room = earlier.most_rows - (len(later) - 1)
        kept[kept] = kept_on_resume(before.iteration[kept], earlier.planned, room)
    joined = {
        name: np.concatenate([array[kept], getattr(later, name)])
        for name, array in arrays_of(before).items()
    }
    return from_arrays(joined, later.feature_names)
