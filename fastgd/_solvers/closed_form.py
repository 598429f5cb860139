"""Plain descent in closed form: find the step at which it stops, then visit the recorded ones."""

import math

import numpy as np

from fastgd import _cost_model
from fastgd._kernels.closed_form import Trajectory, visit
from fastgd._kernels.monitor import MAX_ITER, PAUSED, STALLED
from fastgd._objective.spectrum import decay, modes_seconds
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.first_order import FirstOrder
from fastgd._solvers.solver import BURST_SECONDS
from fastgd._solvers.task import Obstacle, Task
from fastgd._status import Status

# Where to look for a stop: every step at first, then a quarter further each time, beyond 1e18.
_DENSE_PROBES, _PROBE_RATIO, _SPACED_PROBES = 32, 1.25, 172
_PROBES = np.union1d(
    np.arange(_DENSE_PROBES, dtype=np.int64),
    (_DENSE_PROBES * _PROBE_RATIO ** np.arange(_SPACED_PROBES)).astype(np.int64),
)
_SECTIONS = 16  # into which each round cuts the stretch: a visit is cheap beside a call
_VANISHED = -40  # the logarithm of an error that is below a machine epsilon, whose own is -36


class ClosedForm(FirstOrder):
    """Every step is worked out from the origin, so a resumed run needs only that."""

    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        objective, textbook = task.objective, task.textbook
        if textbook is None:
            return Obstacle.SELF_TUNING
        if not textbook.optimizer.is_plain:
            return Obstacle.OPTIMIZER
        if textbook.is_scheduled:
            return Obstacle.SCHEDULE
        if objective.penalty.l1:
            return Obstacle.L1
        if objective.has_uneven_ridge and objective.data.d**2 > _cost_model.MAX_FACTOR_CELLS:
            return Obstacle.UNEVEN_RIDGE
        return None

    @classmethod
    def seconds(cls, task: Task, steps: int, recorded: int) -> float:
        data = task.objective.data
        setting_up = modes_seconds(data, task.objective.has_uneven_ridge)
        return setting_up + _cost_model.closed_form_seconds(data, recorded)

    def __init__(self, task: Task, start: Checkpoint) -> None:
        super().__init__(task, start)
        rate = self.textbook.rate
        assert isinstance(rate, float)
        self._origin = start.state.get("origin", start.weights)
        origin_step = int(start.state.get("origin_step", start.step))
        eigenvalues, travel = self.objective.spectrum.travel_from(self._origin)
        table = self._padded_zeros(1 + len(travel))
        table[0, : len(self._origin)] = self._origin
        table[1:, : len(self._origin)] = travel
        pull = rate * eigenvalues
        self._trajectory = Trajectory(table[0], origin_step, table[1:], pull, decay(pull), rate)
        self._visit_seconds = _cost_model.visit_seconds(table.size)
        self._last_step: int | None = None  # where the stop rule holds next, once that is found

    def state(self) -> State:
        return {"origin": self._origin, "origin_step": self._trajectory.origin_step}

    def step_seconds(self) -> float:
        return self._visit_seconds

    def advance(self) -> Status | None:
        if self._last_step is None:
            self._last_step = self._first_stop(self.step)
        code = self._visit_until(self._last_step)
        if code == PAUSED and self.step < self._last_step:
            return None
        self._last_step = None
        if code == MAX_ITER and self.task.stop.tol and self._has_arrived():
            code = STALLED
        return self.confirm(code)

    def _visit(self, steps: np.ndarray, is_recording: bool) -> int:
        source = self.gradient_pass.source
        return visit(source, self._trajectory, self.descent, self.monitor, steps, is_recording)

    def _visit_until(self, last_step: int) -> int:
        """A burst of the recorded steps before `last_step`, and after all of those, that one."""
        planned = self.records.steps
        remaining = planned[self.recorded : planned.searchsorted(last_step)]
        size = next(self.burst_sizes)
        if len(remaining) > size:
            return self._visit(remaining[:size], is_recording=True)
        return self._visit(np.concatenate([remaining, [last_step]]), is_recording=True)

    def _first_stop(self, first: int) -> int:
        """The first step from `first` on at which the stop rule holds."""
        last = self.task.stop.max_iter
        before_last = max(last - 1, first)  # it shows a rising cost
        count = _PROBES.searchsorted(before_last - first)
        steps = np.concatenate([first + _PROBES[:count], (before_last, last)], dtype=np.int64)
        while True:
            stop = self._first_stop_among(steps)
            earlier = int(steps[max(int(steps.searchsorted(stop)) - 1, 0)])
            if stop - earlier <= 1:
                return stop
            stride = (stop - earlier + _SECTIONS - 1) // _SECTIONS
            steps = np.append(np.arange(earlier, stop, stride, dtype=np.int64), stop)

    def _first_stop_among(self, steps: np.ndarray) -> int:
        size = math.ceil(BURST_SECONDS / self._visit_seconds)
        for at in range(0, len(steps), size):
            if self._visit(steps[at : at + size], is_recording=False) != PAUSED:
                break
        return self.step

    def _has_arrived(self) -> bool:
        """Whether only rounding keeps the gradient above the threshold."""
        steps = self.step - self._trajectory.origin_step
        return bool((self._trajectory.decay * steps < _VANISHED).all())
