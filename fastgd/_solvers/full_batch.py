"""Textbook descent on all rows (Cauchy, 1847), or on the compressed rows that stand for them."""

from fastgd import _cost_model
from fastgd._kernels.full_batch import check_and_step, descend
from fastgd._kernels.monitor import NO_STEP, RUNNING
from fastgd._kernels.step import Burst
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._solvers.first_order import FirstOrder
from fastgd._solvers.task import Obstacle, Task
from fastgd._status import Status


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
        self._summed_step = NO_STEP

    def advance(self) -> Status | None:
        burst, earlier = self.next_burst(), self.recorded
        if self.gradient_pass.is_serial:
            code = descend(self.gradient_pass.source, self.descent, self.monitor, burst)
        else:
            code = self._descend_in_parallel(burst)
        if self.textbook.is_mean_at(self.step):
            self.measure_records(earlier)
        return self.confirm(code)

    def _descend_in_parallel(self, burst: Burst) -> int:
        code = RUNNING
        while code == RUNNING:
            step = self.step
            if step != self._summed_step:  # a burst begins where the last one made its last pass
                self.gradient_pass.run()
                self._summed_step = step
            code = check_and_step(self.descent, self.monitor, burst)
        return code
