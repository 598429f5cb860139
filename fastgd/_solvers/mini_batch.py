"""Stochastic descent (Robbins and Monro, 1951) on batches of rows that are reshuffled each epoch.

Its steps need no cost, so the loop records only their weights. They are measured here, out of the
stop rule's sight, and so what is recorded cannot change a run.
"""

import numpy as np

from fastgd._cost_model import batch_step_seconds
from fastgd._kernels.layouts import CSR
from fastgd._kernels.mini_batch import Batches, LazyWeights, check_all_rows, descend, take_batches
from fastgd._kernels.monitor import PAUSED, RUNNING
from fastgd._kernels.step import Burst
from fastgd._recording.costs import CostMeter
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.first_order import FirstOrder
from fastgd._solvers.task import Task
from fastgd._status import Status

_NO_EPOCH = -1


class MiniBatch(FirstOrder):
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
        objective, textbook = self.objective, self.textbook
        assert textbook.batch_size is not None
        size = textbook.batch_size
        self._batches = Batches(
            source=objective.data.batch_source(objective.loss, objective.pass_centre, size),
            size=size,
            per_epoch=textbook.per_epoch,
            seed=textbook.seed,
            shuffled_epoch=np.array([_NO_EPOCH], np.int64),
            sums=self._padded_zeros(1)[0],
        )
        self._lazy = self._lazy_weights() if self._can_be_lazy() else None
        self._meter = CostMeter(objective, task.first_compressed_step, is_repeated=True)
        if self.gradient_pass.is_serial:
            self.evaluate(start.weights)  # Ctrl-C will need this, and must not wait for a compiler

    def _can_be_lazy(self) -> bool:
        """Whether a step need touch only the columns that its batch stores."""
        objective = self.objective
        visits_all = objective.penalty.l1 or objective.is_standardized or self.task.stop.step_tol
        is_sparse = isinstance(self._batches.source.X, CSR)
        return is_sparse and self.textbook.optimizer.is_plain and not visits_all

    def _lazy_weights(self) -> LazyWeights:
        start = self.start
        if "scale" not in start.state:
            return LazyWeights(start.weights.copy(), np.ones(1))
        return LazyWeights(start.array("scaled_weights"), np.array([start.state["scale"]], float))

    def state(self) -> State:
        if self._lazy is None:
            return super().state()
        return {"scaled_weights": self._lazy.scaled.copy(), "scale": self._lazy.scale.item()}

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
        self._measure_records(earlier)
        return status

    def _descend_in_parallel(self, burst: Burst) -> int:
        while take_batches(self._batches, self._lazy, self.descent, self.monitor, burst):
            self.gradient_pass.run()
            code = check_all_rows(self.descent, self.monitor, self.textbook.per_epoch)
            if code != RUNNING:
                return code
        return PAUSED

    def _measure_records(self, first: int) -> None:
        steps, weights, costs = self.records
        (rows,) = np.isnan(costs[first : self.recorded]).nonzero()
        if len(rows):
            rows += first
            costs[rows] = self._meter.costs(steps[rows], weights[rows])

    @property
    def latest_cost(self) -> float:
        row = self.recorded - 1
        is_record_later = row >= 0 and self.records.steps[row] > self.counters["checked_step"]
        return float(self.records.costs[row]) if is_record_later else super().latest_cost
