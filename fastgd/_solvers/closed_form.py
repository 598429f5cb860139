"""The `spectral` engine: finds the step at which a run stops, then visits the recorded ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._engines.run import Checkpoint, burst_sizes
from fastgd._engines.spectrum import decay, travel_from
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.closed_form import Path, visit
from fastgd._kernels.step import MAX_ITER, RUNNING, STALLED
from fastgd._solvers.first_order import Experiment

# Where to look for a stop: every step at first, then a quarter further each time.
_PROBES = np.unique(np.append(np.arange(32), 32 * 1.25 ** np.arange(172)).astype(np.int64))


class Spectral(Experiment):
    """Every step is worked out from the origin, so a resumed run needs only that."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        start, rate = self.start, self.settings.learning_rate
        assert isinstance(rate, float)
        self._origin, origin_step = (
            (start.memory[0], start.origin_step) if start.memory else (start.weights, start.step)
        )
        eigenvalues, travel = travel_from(self.landscape, self._origin)
        table = aligned_zeros(len(travel) + 1, self.d + 2)
        table[0, : self.d + 1], table[1:, : self.d + 1] = self._origin, travel
        pull = rate * eigenvalues
        self._path = Path(table[0], origin_step, table[1:], pull, decay(pull), rate)
        self._visit_seconds = 5e-8 + 3e-10 * table.size

    def memory(self) -> tuple[np.ndarray, ...]:
        return (self._origin,)

    def checkpoint(self) -> Checkpoint:
        return super().checkpoint()._replace(origin_step=self._path.origin_step)

    def _visit(self, steps: np.ndarray, recording: bool) -> int:
        arguments = self._path, self.objective, self.rule, self.state, self.monitor
        return visit(self.sweeper.X, self.sweeper.problem, *arguments, steps, recording)

    def _first_stop(self, first: int) -> int:
        """The first step from `first` on at which the stop rule holds."""
        last = self.monitor.max_iter
        steps = _PROBES[: _PROBES.searchsorted(max(last - first - 1, 0)) + 2] + first
        steps[-2:] = max(last - 1, first), last  # the step before the last shows a rising cost
        while True:
            for at in range(0, len(steps), size := int(0.05 / self._visit_seconds) + 1):
                if self._visit(steps[at : at + size], False) != RUNNING:
                    break
            stop = self.step
            before = int(steps[max(int(steps.searchsorted(stop)) - 1, 0)])
            if stop - before <= 1:
                return stop
            stride = -(-(stop - before) // 16)
            steps = np.append(np.arange(before, stop, stride, dtype=np.int64), stop)

    def bursts(self) -> Iterator[int]:
        status, planned = RUNNING, self.monitor.planned
        while status == RUNNING:
            stop = self._first_stop(self.step)
            before_stop = int(planned.searchsorted(stop))
            sizes = burst_sizes(self._visit_seconds)
            while (rows := self.rows) < before_stop:
                steps = planned[rows : min(rows + next(sizes), before_stop)]
                if (status := self._visit(steps, True)) != RUNNING:
                    break
                if self.rows < before_stop:
                    yield RUNNING
            else:
                status = self._visit(np.array([stop], np.int64), True)
            if status == MAX_ITER and self.settings.tol and self._has_arrived():
                status = STALLED
            yield (status := self.confirm(status))

    def _has_arrived(self) -> bool:
        """Whether only rounding keeps the gradient above the threshold."""
        steps = self.step - self._path.origin_step
        return bool((self._path.decay * steps < -40).all())
