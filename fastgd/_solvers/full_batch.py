"""Textbook descent on all rows (Cauchy, 1847), or on the compressed rows that stand for them."""

from typing import Any

import numpy as np

from fastgd import _cost_model
from fastgd._data.local import LocalPass, ThreadedPass
from fastgd._kernels import threads
from fastgd._kernels.full_batch import PROGRESS, check_and_step, descend, descend_by_rows
from fastgd._kernels.jit import Twins
from fastgd._kernels.monitor import NO_STEP, PAUSED, RUNNING
from fastgd._kernels.step import Burst
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.first_order import FirstOrder
from fastgd._solvers.task import Obstacle, Task
from fastgd._status import Status

# Steps in one launch: enough to hide its cost, and few, since on a busy machine each may stall.
_LAUNCH_SECONDS = 1e-3


def can_stall(task: Task) -> bool:
    return task.textbook is not None and task.textbook.repeats_itself and task.stop.tol > 0


class FullBatch(FirstOrder):
    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        if task.textbook is not None and task.textbook.is_batched:
            return Obstacle.BATCHES
        return super().obstacle(task)

    @classmethod
    def seconds(cls, task: Task, steps: int, runs: float) -> float:
        data = task.objective.data
        if not task.is_compressed:
            return runs * steps * _cost_model.step_seconds(data)
        stepping = runs * steps * _cost_model.compressed_step_seconds(data)
        return _cost_model.factor_seconds(data) + stepping

    def __init__(self, task: Task, start: Checkpoint) -> None:
        super().__init__(task, start, can_stall(task))
        self._progress = np.zeros(1, PROGRESS)[0]
        self._progress["summed_step"] = NO_STEP

    def advance(self) -> Status | None:
        earlier = self.recorded
        code = self.descend(self.next_burst())
        if self.textbook.is_mean_at(self.step):
            self.measure_records(earlier)
        return self.confirm(code)

    def descend(self, burst: Burst) -> int:
        gradient_pass = self.gradient_pass
        if gradient_pass.is_serial:
            return descend(gradient_pass.source, self.descent, self.monitor, burst)
        if isinstance(gradient_pass, LocalPass) and gradient_pass.seconds < _LAUNCH_SECONDS:
            blocks, *further_segments = gradient_pass.segments
            if not further_segments:
                return self.launch_steps(descend_by_rows, gradient_pass, burst, blocks)
        return self._alternate(burst)

    def launch_steps(
        self, loop: Twins, gradient_pass: ThreadedPass, burst: Burst, *arguments: Any
    ) -> int:
        """A burst by one of the compiled parallel loops, which takes these first `arguments`."""
        seconds = gradient_pass.seconds
        while True:
            step = self.step
            most = max(int(_LAUNCH_SECONDS / seconds), 1) if threads.is_steady() else 1
            part = burst._replace(until=min(step + most, burst.until))
            passes = part.until - step + int(step != self._progress["summed_step"])
            rest = gradient_pass.turns, self.descent, self.monitor, part, self._progress
            threads.launch(loop, gradient_pass.threads, max(passes, 1) * seconds, *arguments, *rest)
            code = int(self._progress["status"])
            if code != PAUSED or part.until == burst.until:
                return code

    def _alternate(self, burst: Burst) -> int:
        code, progress = RUNNING, self._progress
        while code == RUNNING:
            step = self.step
            if step != progress["summed_step"]:  # a burst begins where the last made its last pass
                self.gradient_pass.run()
                progress["summed_step"] = step
            code = check_and_step(self.descent, self.monitor, burst)
        return code
