"""The costs of the steps that a mini-batch run records.

Its steps need no cost, so the loop only sets their weights aside. They are measured here, out of
the stop rule's sight, and so what is recorded cannot change a run.
"""

import functools

import numpy as np

from fastgd._data.compression import compressed_rows, is_accurate, rough_compression
from fastgd._data.data import GradientPass
from fastgd._engines.compression import first_compressed_step
from fastgd._engines.run import Run
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.loop import measure_rows
from fastgd._kernels.step import Objective, measure, write_row


def _is_unmeasured(rows: np.ndarray) -> np.ndarray:
    return np.isnan(rows[:, -1])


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
        rows = self._table[split:stop]
        if _is_unmeasured(rows).any():  # else there is no need to compress
            self._measure_roughly(rows)
        if _is_unmeasured(rows).any():
            self._measure(*self._landscape.source("gram", None), rows)

    @functools.cached_property
    def _rough(self) -> tuple[GradientPass, Objective] | None:
        data, objective = self._landscape.data, self._landscape.objective
        if (compression := rough_compression(data)) is None:
            return None
        compressed = compressed_rows(data, objective.centre, compression)
        cost_norm = self._landscape.settings.loss_factor / compressed.n / 2
        return compressed.gradient_pass(None, None), objective._replace(cost_norm=cost_norm)

    def _measure_roughly(self, rows: np.ndarray) -> None:
        """Finish the rows for which a rough compression is good enough."""
        if self._rough is None:
            return
        measured = rows.copy()
        self._measure(*self._rough, measured)
        is_good = is_accurate(self._landscape.data, measured[:, : self._d], measured[:, -1])
        rows[is_good] = measured[is_good]

    def _measure(self, sweeper: GradientPass, objective: Objective, rows: np.ndarray) -> None:
        if not len(rows):
            return
        weights, gradient = self._weights, self._gradient
        if sweeper.is_serial:
            measure_rows(
                sweeper.X, sweeper.problem, objective, rows, weights, sweeper.sums, gradient
            )
            return
        for number in np.flatnonzero(_is_unmeasured(rows)):
            weights[: self._d + 1] = rows[number, :-1]
            cost, _ = measure(objective, weights, sweeper(weights), gradient)
            write_row(objective, weights, cost, rows[number])
