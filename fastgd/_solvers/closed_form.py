"""Plain descent, momentum and Nesterov in closed form: only the steps that matter are visited."""

from typing import Any

from fastgd import _cost_model
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.closed_form import MATRIX, PlainPowers, descend
from fastgd._kernels.monitor import MAX_ITER, STALLED
from fastgd._objective.spectrum import decay, modes_seconds
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.first_order import FirstOrder
from fastgd._solvers.task import Obstacle, Task
from fastgd._solvers.trajectory import (
    LinearModes,
    fill_step_matrix,
    has_arrived,
    new_searches,
    room_for_powers,
    transient_steps,
)
from fastgd._status import Status


class ClosedForm(FirstOrder):
    """Every step is worked out from the origin, so a resumed run needs only that."""

    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        objective, textbook = task.objective, task.textbook
        if textbook is None:
            return Obstacle.SELF_TUNING
        if textbook.optimizer.recurrence is None:
            return Obstacle.OPTIMIZER
        if textbook.is_scheduled:
            return Obstacle.SCHEDULE
        if textbook.average_after is not None:
            return Obstacle.AVERAGE
        if objective.penalty.l1:
            return Obstacle.L1
        if objective.has_uneven_ridge and objective.data.d**2 > _cost_model.MAX_FACTOR_CELLS:
            return Obstacle.UNEVEN_RIDGE
        return None

    @classmethod
    def seconds(cls, task: Task, steps: int, runs: float) -> float:
        assert task.textbook is not None and task.textbook.optimizer.recurrence is not None
        data, momentum = task.objective.data, task.textbook.optimizer.recurrence.decay
        visited = len(task.recorded_steps)
        if momentum and (task.stop.tol or task.stop.step_tol):
            visited += min(transient_steps(momentum), steps)
        setting_up = modes_seconds(data, task.objective.has_uneven_ridge)
        return setting_up + runs * _cost_model.closed_form_seconds(data, visited)

    def __init__(self, task: Task, start: Checkpoint) -> None:
        super().__init__(task, start)
        recurrence, rate = self.textbook.optimizer.recurrence, self.textbook.rate
        assert recurrence is not None and isinstance(rate, float)
        self._origin = self._origin_of(start)
        origin_step = int(self._origin["origin_step"])
        modes = LinearModes(
            self.objective, self._origin["origin"], self._origin.get("origin_velocity")
        )

        count = len(modes.errors)
        cells = aligned_zeros(MATRIX + 3, count)
        self._one_step, self._changes, errors = cells[:MATRIX], cells[MATRIX:-1], cells[-1]
        errors[:count] = modes.errors
        powers: Any
        if self.textbook.optimizer.is_plain:
            pull = modes.eigenvalues * rate
            powers = PlainPowers(pull, decay(pull))
        else:
            fill_step_matrix(self._one_step[:, :count], recurrence, rate, modes.eigenvalues)
            powers = room_for_powers(task.stop.max_iter - origin_step, len(errors))
        self._trajectory = modes.trajectory(origin_step, errors, powers)
        (self._search,) = new_searches(start.step, origin_step, [recurrence.decay])

    def _origin_of(self, start: Checkpoint) -> State:
        """That of the run to resume, unless another engine made it."""
        is_own = "origin" in start.state
        origin = {"origin": start.weights, "origin_step": start.step}
        if is_own:
            origin = {"origin": start.array("origin"), "origin_step": start.state["origin_step"]}
        for velocity in super().state().values():
            origin["origin_velocity"] = start.array("origin_velocity") if is_own else velocity
        return origin

    def state(self) -> State:
        return {**super().state(), **self._origin}

    def step_seconds(self) -> float:
        return _cost_model.visit_seconds(self._trajectory.weights.directions.size)

    def advance(self) -> Status | None:
        code = descend(
            self.gradient_pass.source,
            self._trajectory,
            self._one_step,
            self._changes,
            self._search,
            self.descent,
            self.monitor,
            self.textbook.rate,
            next(self.burst_sizes),
        )
        is_unfinished = code == MAX_ITER and self.task.stop.tol
        if is_unfinished and has_arrived(self._trajectory.errors, self._changes[0]):
            code = STALLED
        return self.confirm(code)
