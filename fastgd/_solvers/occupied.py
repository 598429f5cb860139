"""The self-tuning descent on sparse data most of whose columns are empty, as hashed ones are.

It runs on the occupied columns alone, so that its time and memory do not grow with the others.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._engines.landscape import Landscape, shared
from fastgd._engines.run import Checkpoint, Run
from fastgd._solvers.self_tuning import SelfTuning
from fastgd._status import Status

_WORTH_A_COPY = 0.75  # the largest share of occupied columns


@shared
def occupied_part(landscape: Landscape) -> tuple[np.ndarray, Landscape] | None:
    """The occupied columns, and the cost on them. None if they are most of the columns."""
    data, statistics = landscape.data, landscape.statistics
    if not data.is_sparse or data.compression is not None:
        return None
    columns = np.flatnonzero((statistics.variance[:-1] > 0) | (statistics.mean[:-1] != 0))
    if not 0 < len(columns) <= _WORTH_A_COPY * data.d:
        return None
    return columns, Landscape(data.select(columns), landscape.settings)


def can_leave_out(landscape: Landscape, start: Checkpoint) -> bool:
    """Whether there are many empty columns, and their coefficients start at zero."""
    if (part := occupied_part(landscape)) is None:
        return False
    coef = start.weights[:-1]
    return np.count_nonzero(coef[part[0]]) == np.count_nonzero(coef)


class OnOccupiedColumns(Run):
    """The method's saved state and the `hint` have no entries for the empty columns."""

    def __init__(self, *arguments: Any, hint: np.ndarray | None = None) -> None:
        super().__init__(*arguments)
        part = occupied_part(self.landscape)
        assert part is not None
        columns, landscape = part
        self._places = np.append(columns, [self.d, self.d + 1])  # in a row of the history
        start = self.start._replace(weights=self.start.weights[self._places[:-1]])
        planned = self.monitor.planned
        self._run = SelfTuning(landscape, self.settings, "fused", start, planned, hint=hint)

    def _widen(self, narrow: np.ndarray, wide: np.ndarray) -> None:
        wide[:] = 0
        wide[self._places] = narrow

    def bursts(self) -> Iterator[int]:
        ours, theirs = self.monitor, self._run.monitor
        for status in self._run.bursts():
            for row in range(self.rows, self._run.rows):
                self._widen(theirs.history[row], ours.history[row])
            ours.counts[:], ours.levels[:] = theirs.counts, theirs.levels
            yield status

    def memory(self) -> tuple[np.ndarray, ...]:
        return self._run.memory()

    def checkpoint(self) -> Checkpoint:
        narrow, weights = self._run.checkpoint(), np.zeros(self.d + 1)
        weights[self._places[:-1]] = narrow.weights
        return narrow._replace(weights=weights)

    def last_row(self, checkpoint: Checkpoint, status: Status) -> np.ndarray:
        narrow = checkpoint._replace(weights=checkpoint.weights[self._places[:-1]])
        row = np.empty(self.d + 2)
        self._widen(self._run.last_row(narrow, status), row)
        return row
