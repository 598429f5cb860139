"""Stochastic descent (Robbins and Monro, 1951) on batches of rows that are drawn each epoch.

Its steps need no cost, so the loop records only their weights. They are measured here, out of the
stop rule's sight, and so what is recorded cannot change a run.
"""

import numpy as np

from fastgd._cost_model import batch_step_seconds
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gradient import sums_length
from fastgd._kernels.lazy import LARGEST_SCALE, LARGEST_SCALE_IF_AVERAGED, LazySum, LazyWeights
from fastgd._kernels.mini_batch import (
    AnyBatches,
    Batches,
    DenseRows,
    check_all_rows,
    descend,
    take_batches,
)
from fastgd._kernels.monitor import PAUSED, RUNNING
from fastgd._kernels.step import Burst
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.first_order import FirstOrder
from fastgd._solvers.task import Task
from fastgd._status import Status

_NO_EPOCH = -1


def batches_of(task: Task, sums: np.ndarray) -> Batches:
    objective, textbook = task.objective, task.textbook
    assert textbook is not None and textbook.batch_size is not None
    size, length = textbook.batch_size, textbook.epoch_length
    kind: AnyBatches | DenseRows = AnyBatches()
    if size == 1 and not objective.data.is_sparse:
        kind = DenseRows(aligned_zeros(1, sums_length(objective.data.d))[0])
        kind.intercept_cell[objective.data.d] = 1
    return Batches(
        kind=kind,
        source=objective.data.batch_source(objective.loss, objective.pass_centre, size, length),
        size=size,
        per_epoch=textbook.per_epoch,
        length=length,
        sampling=textbook.sampling,
        seed=textbook.seed,
        drawn_epoch=np.array([_NO_EPOCH], np.int64),
        sums=sums,
    )


def is_lazy(task: Task) -> bool:
    """Whether a step need touch only the columns that its batch stores."""
    objective, textbook = task.objective, task.textbook
    assert textbook is not None
    visits_all = objective.penalty.l1 or objective.is_standardized or task.stop.step_tol
    return objective.data.is_sparse and textbook.optimizer.is_plain and not visits_all


class MiniBatch(FirstOrder):
    @classmethod
    def seconds(cls, task: Task, steps: int, runs: float) -> float:
        assert task.textbook is not None
        return runs * steps * batch_step_seconds(task.objective.data, task.textbook.per_epoch)

    @classmethod
    def needs_covariance(cls, task: Task) -> bool:
        """For the recorded costs. That pass adds in another order, which must reach no iterate."""
        objective, steps = task.objective, task.recorded_steps
        if not objective.data.is_tall or objective.is_standardized or objective.data.is_weighted:
            return False
        first = steps[steps.searchsorted(max(task.first_compressed_step, 1))]
        return bool(first < task.stop.max_iter)  # the costs at both ends come from passes

    def __init__(self, task: Task, start: Checkpoint) -> None:
        super().__init__(task, start)
        self._batches = batches_of(task, self._padded_zeros())
        self._lazy = self._lazy_weights() if is_lazy(task) else None
        if self.gradient_pass.is_serial:
            # Ctrl-C will need this, and must not wait for a compiler.
            self.evaluate(self.gradient_pass.weights)

    def _lazy_weights(self) -> LazyWeights:
        start, after = self.start, self.textbook.average_after
        was_lazy = "scale" in start.state
        scaled = start.array("scaled_weights") if was_lazy else self.gradient_pass.weights.copy()
        scale = np.array([start.state.get("scale", 1.0)], float)
        if after is None:
            return LazyWeights(scaled, scale, LARGEST_SCALE, None)
        rest = start.array("sum_rest") if was_lazy else max(start.step - after, 0) * start.weights
        total = LazySum(after, rest, np.array([start.state.get("sum_factor", 0.0)], float))
        return LazyWeights(scaled, scale, LARGEST_SCALE_IF_AVERAGED, total)

    def state(self) -> State:
        state = dict(super().state())
        if self._lazy is not None:
            scaled, scale, _, total = self._lazy
            state |= {"scaled_weights": scaled.copy(), "scale": scale.item()}
            if total is not None:
                state |= {"sum_rest": total.rest.copy(), "sum_factor": total.factor.item()}
        return state

    def step_seconds(self) -> float:
        return batch_step_seconds(self.objective.data, self.textbook.per_epoch)

    def advance(self) -> Status | None:
        burst, earlier = self.next_burst(), self.recorded
        if self.gradient_pass.is_serial:
            source = self.gradient_pass.source
            code = descend(source, self._batches, self._lazy, self.descent, self.monitor, burst)
        else:
            code = self._descend_in_parallel(burst)
        status = self.confirm(code)
        self.measure_records(earlier)
        return status

    def _descend_in_parallel(self, burst: Burst) -> int:
        while take_batches(self._batches, self._lazy, self.descent, self.monitor, burst):
            self.gradient_pass.run()
            code = check_all_rows(self.descent, self.monitor, self.textbook.per_epoch)
            if code != RUNNING:
                return code
        return PAUSED

    @property
    def latest_cost(self) -> float:
        row = self.recorded - 1
        is_record_later = row >= 0 and self.records.steps[row] > self.counters["checked_step"]
        return float(self.records.costs[row]) if is_record_later else super().latest_cost
