"""The costs of the steps that a mini-batch run records.

Its steps need no cost, so the loop only sets their weights aside. They are measured here, out of
the stop rule's sight, and so what is recorded cannot change a run.
"""

import numpy as np

from fastgd._engines.compression import first_compressed_step
from fastgd._engines.run import Run
from fastgd._inputs.data import Sweeper
from fastgd._kernels.loop import measure_rows
from fastgd._kernels.memory import aligned_zeros
from fastgd._kernels.step import Objective, measure, write_row


class BatchCosts:
    """Finishes the rows of a run's history that `descend` has left without a cost."""

    def __init__(self, run: Run, epoch: int) -> None:
        self._landscape, self._d = run.landscape, run.d
        self._by_pass = run.sweeper, run.objective
        self._table = run.monitor.history
        first = first_compressed_step(run.settings, run.landscape.data, epoch)
        self._first_compressed_row = int(run.monitor.planned.searchsorted(first))
        # Not the run's own: the proof of convergence reads those after the loop.
        self._weights, self._gradient = aligned_zeros(2, run.d + 2)

    def fill(self, start: int, stop: int) -> None:
        """Measure the rows from `start` to `stop`."""
        split = min(max(self._first_compressed_row, start), stop)
        self._measure(*self._by_pass, self._table[start:split])
        if np.isnan(self._table[split:stop, -1]).any():  # else there is no need to compress
            self._measure(*self._landscape.source("gram", None), self._table[split:stop])

    def _measure(self, sweeper: Sweeper, objective: Objective, rows: np.ndarray) -> None:
        if not len(rows):
            return
        weights, gradient = self._weights, self._gradient
        if sweeper.is_serial:
            measure_rows(
                sweeper.X, sweeper.problem, objective, rows, weights, sweeper.sums, gradient
            )
            return
        for number in np.flatnonzero(np.isnan(rows[:, -1])):
            weights[: self._d + 1] = rows[number, :-1]
            cost, _ = measure(objective, weights, sweeper(weights), gradient)
            write_row(objective, weights, cost, rows[number])
