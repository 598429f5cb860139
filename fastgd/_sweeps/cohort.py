"""A cohort at work: its arrays, the proofs that its runs ask for, and their recorded costs."""

import abc
from typing import NamedTuple

import numpy as np

from fastgd._kernels import cohort as kernels
from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.cost import CostTerms
from fastgd._kernels.gradient import sums_length
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import COUNTERS, NO_STEP, RUNNING, Monitor, Records
from fastgd._kernels.simd import LANES
from fastgd._kernels.step import Average, Descent
from fastgd._solvers import confirmation
from fastgd._solvers.full_batch import can_stall
from fastgd._status import Status
from fastgd._sweeps.runs import Runs, from_lanes, to_lanes


class Sources(NamedTuple):
    """The rows that costs come from: the data's own, or compressed ones."""

    training: Source
    validation: Source | None
    validation_weight: float


class Cohort(abc.ABC):
    """What a `Solver` is to one run."""

    def __init__(self, runs: Runs, sources: Sources) -> None:
        self.runs, self.task = runs, runs.plan.task
        assert self.task.textbook is not None
        self.textbook = self.task.textbook
        self.d = self.task.objective.data.d
        self.cells = padded(sums_length(self.d)) * LANES  # of a group, in each array
        self.terms, loss = runs.terms(), runs.loss()
        self.source = runs.own_source(sources.training)._replace(loss=loss)
        self.validation = None
        if sources.validation is not None:
            loss_factor = runs.objective(0).loss.multiple / sources.validation_weight / 2
            terms = self.terms._replace(has_penalty=False, loss_factor=loss_factor)
            held_out = runs.own_source(sources.validation, is_held_out=True)
            self.validation = held_out._replace(loss=loss), terms

        self.state_names = self.textbook.optimizer.state_names
        if self.textbook.average_after is not None:
            self.state_names += ("iterate",)
        self.arrays = self._new_arrays()
        self.clocks = self.arrays.monitor.counters  # of each group as a whole
        self.validation_costs = None
        if self.validation is not None:
            self.validation_costs = np.full_like(self.arrays.monitor.records.costs, np.nan)
        self.verdicts: dict[int, Status] = {}  # by run, where a proof was tried
        self._measured = np.zeros((2, runs.groups), np.int64)  # rows: up to the last burst, and now
        self._scratch = aligned_zeros(1, self.cells)[0]

    def _new_arrays(self) -> kernels.Cohort:
        runs = self.runs
        live = aligned_zeros(1 + len(self.state_names), runs.groups * self.cells)
        shape = runs.groups, LANES
        counters = np.zeros(shape, COUNTERS)
        counters["checked_step"] = NO_STEP
        counters["cost"] = np.nan
        counters["lowest_cost"] = np.inf
        counters["threshold"] = runs.thresholds().reshape(shape)
        return kernels.Cohort(
            descent=self._new_descent(live),
            monitor=self._new_monitor(clocks=counters[:, 0].copy()),
            live=live,
            final=np.zeros(live.shape),
            runs=counters,
            codes=np.full(shape, RUNNING, np.int64),
            is_running=runs.is_real.astype(float).reshape(shape),
            is_judged=np.zeros(shape, bool),
        )

    def _new_descent(self, live: np.ndarray) -> Descent:
        """The rows of `live` are the reported weights, and then those of `state_names`."""
        start, after = to_lanes(self.runs.starts()), self.textbook.average_after
        self.by_weight(live[0])[:] = start
        weights, state, average = live[0], live[1:], None
        if after is not None:
            weights, state, average = live[-1], live[1:-1], Average(after, live[0])
            self.by_weight(weights)[:] = start
        return Descent(
            terms=self.terms,
            optimizer=self.runs.optimizer(),
            state=tuple(state),
            weights=weights,
            sums=self.new_sums(),
            gradient=np.empty(0),  # a proof takes a pass of its own
            previous=np.zeros(self.cells),
            average=average,
        )

    def _new_monitor(self, clocks: np.ndarray) -> Monitor:
        steps, stop = self.task.recorded_steps, self.task.stop
        shape = self.runs.groups, len(steps)
        records = Records(
            steps, np.empty((*shape, (self.d + 1) * LANES)), np.empty((*shape, LANES))
        )
        return Monitor(stop.max_iter, stop.step_tol, can_stall(self.task), records, clocks)

    def new_sums(self) -> np.ndarray:
        return aligned_zeros(1, self.runs.groups * self.cells)[0]

    def by_weight(self, array: np.ndarray) -> np.ndarray:
        """A view by group, weight and lane."""
        return array.reshape(self.runs.groups, -1, LANES)[:, : self.d + 1]

    def by_run(self, array: np.ndarray) -> np.ndarray:
        return from_lanes(self.by_weight(array))

    @abc.abstractmethod
    def take_steps(self) -> None:
        """For about `BURST_SECONDS`, or until each group has a run to be judged."""

    def final_codes(self) -> np.ndarray:
        """By run."""
        return self.arrays.codes.ravel()

    def advance(self) -> bool:
        """Whether any run goes on."""
        self.take_steps()
        self._measure_records()
        if not np.count_nonzero(self.arrays.is_running):
            return False
        for run in np.flatnonzero(self.arrays.codes * self.arrays.is_running).tolist():
            self._judge(run)
        return True

    @property
    def steps_done(self) -> int:
        """A run that has stopped counts as having taken them all."""
        running = self.arrays.is_running.sum(axis=1)
        stopped = self.runs.count - int(running.sum())
        return int(running @ self.clocks["step"]) + stopped * self.task.stop.max_iter

    @property
    def least_cost(self) -> float:
        return float(np.fmin.reduce(self.arrays.runs["cost"], axis=None))

    def _judge(self, run: int) -> None:
        arrays, place = self.arrays, divmod(run, LANES)
        group, lane = place
        code, step = int(arrays.codes[place]), int(self.clocks["step"][group])
        if code not in kernels.CLAIMS:
            return
        weights = self.by_weight(arrays.live[0])[group, :, lane]
        status, threshold = self.confirm(run, code, step, weights)
        if status is None:
            arrays.runs["threshold"][place] = threshold
            arrays.codes[place] = RUNNING
            self.clocks["checked_step"][group] = NO_STEP  # another reason to stop may hold here
        else:
            self.verdicts[run] = status
            arrays.is_judged[place] = True

    def confirm(
        self, run: int, code: int, step: int, weights: np.ndarray
    ) -> tuple[Status | None, float]:
        task = self.runs.task(run)
        point = task.evaluator()(weights)
        threshold = float(self.arrays.runs["threshold"].flat[run])
        return confirmation.confirm(task, code, step, point, threshold)

    def _measure_records(self) -> None:
        has_gaps = self.textbook.is_batched or self.textbook.average_after is not None
        if not has_gaps and self.validation is None:
            return
        records, rows = self.arrays.monitor.records, self._measured
        rows[0] = rows[1]
        rows[1] = self.clocks["recorded"]
        if has_gaps:
            kernels.measure(
                self.source, self.terms, records.weights, rows, records.costs, self._scratch
            )
        if self.validation is not None:
            kernels.measure(
                *self.validation, records.weights, rows, self.validation_costs, self._scratch
            )

    def costs_at(self, source: Source, terms: CostTerms, weights: np.ndarray) -> np.ndarray:
        """For each run, at weights in the layout of the cohort's own."""
        groups = self.runs.groups
        rows = np.repeat(np.arange(2, dtype=np.int64), groups).reshape(2, groups)
        costs = np.full((groups, 1, LANES), np.nan)
        kernels.measure(source, terms, weights.reshape(groups, 1, -1), rows, costs, self._scratch)
        return costs.ravel()
