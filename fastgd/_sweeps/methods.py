"""How a cohort takes its steps: one class for each of the solvers of textbook steps."""

import time

import numpy as np

from fastgd import _cost_model
from fastgd._data.local import Local
from fastgd._kernels import cohort as kernels
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.closed_form import MATRIX
from fastgd._kernels.monitor import MAX_ITER, STALLED
from fastgd._kernels.optimizers import Recurrence
from fastgd._kernels.shared_gradient import shared_gradient_by_blocks
from fastgd._kernels.simd import LANES
from fastgd._kernels.step import Burst
from fastgd._solvers.mini_batch import batches_of
from fastgd._solvers.rates import SCHEDULE_STEPS, scheduled_rates
from fastgd._solvers.solver import BURST_SECONDS, burst_sizes
from fastgd._solvers.trajectory import (
    LinearModes,
    fill_step_matrix,
    has_arrived,
    new_searches,
    room_for_powers,
)
from fastgd._sweeps.cohort import Cohort, Sources
from fastgd._sweeps.runs import Runs, to_lanes


class FullBatchCohort(Cohort):
    """On rows that one thread passes over."""

    def __init__(self, runs: Runs, sources: Sources) -> None:
        super().__init__(runs, sources)
        self._rates = runs.option("learning_rate")
        seconds = self.step_seconds() * _cost_model.as_single_runs(len(self._rates))
        self._burst_sizes = burst_sizes(seconds)
        if self._rates.dtype == object:
            self._burst_sizes = burst_sizes(seconds, max(SCHEDULE_STEPS // runs.groups, 1))
        self._burst: Burst | None = None

    def step_seconds(self) -> float:
        """Of a single run."""
        data = self.task.objective.data
        if self.task.is_compressed:
            return _cost_model.compressed_step_seconds(data)
        return _cost_model.step_seconds(data)

    def burst(self) -> Burst:
        """The same one, until every group has reached its end."""
        burst, first = self._burst, 0
        if burst is not None:
            first = int(self.clocks["step"][self.arrays.is_running.any(axis=1)].min())
        if burst is None or first == burst.until:
            until = min(first + self.burst_size(), self.task.stop.max_iter)
            burst = self._burst = Burst(first, until, self._rates_for(first, until))
        return burst

    def burst_size(self) -> int:
        return next(self._burst_sizes)

    def _rates_for(self, first: int, until: int) -> np.ndarray:
        if self._rates.dtype != object:
            return self._rates[None]
        table = np.empty((max(until - first, 1), len(self._rates)))
        known = {}  # the runs along other axes have the same schedules
        for lane, rate in enumerate(self._rates):
            if id(rate) not in known:
                known[id(rate)] = scheduled_rates(rate, first, until) if callable(rate) else rate
            table[:, lane] = known[id(rate)]
        return table

    def take_steps(self) -> None:
        kernels.descend(self.source, self.arrays, self.burst())


class ParallelCohort(FullBatchCohort):
    """On large data, whose blocks of rows the threads share out."""

    def new_sums(self) -> np.ndarray:
        data = self.task.objective.data
        assert isinstance(data, Local)
        self._data = data
        self._block_sums = aligned_zeros(len(data.segments[0]) - 1, self.runs.groups * self.cells)
        return self._block_sums[0]

    def burst_size(self) -> int:
        return max(SCHEDULE_STEPS // self.runs.groups, 1)  # each pause would waste a pass

    def take_steps(self) -> None:
        arrays, pause = self.arrays, time.perf_counter() + BURST_SECONDS
        while time.perf_counter() < pause:
            groups = np.flatnonzero(arrays.is_running.any(axis=1))
            if not len(groups):
                return
            self._pass(groups)
            kernels.check_and_step(arrays, groups, self.burst())
            if np.count_nonzero(arrays.codes * arrays.is_running):
                return

    def _pass(self, groups: np.ndarray) -> None:
        data, sums = self._data, self._block_sums
        weights = self.arrays.descent.weights.reshape(self.runs.groups, -1)
        seconds = _cost_model.as_single_runs(LANES * len(groups)) * data.pass_seconds
        seconds /= len(data.segments)
        for number, edges in enumerate(data.segments):
            so_far = sums[0].copy() if number else None
            arguments = *self.source, weights, groups, edges, sums
            threads.launch(shared_gradient_by_blocks, data.threads, seconds, *arguments)
            if so_far is not None:
                sums[0] += so_far


class MiniBatchCohort(FullBatchCohort):
    def __init__(self, runs: Runs, sources: Sources) -> None:
        super().__init__(runs, sources)
        batches = batches_of(self.task, aligned_zeros(1, self.cells)[0])
        source = runs.own_source(batches.source)._replace(loss=self.source.loss)
        self._batches = batches._replace(source=source)
        seeds = runs.option("seed")[::LANES].astype(np.int64)
        draws = np.append(0, (seeds[1:] != seeds[:-1]).cumsum(dtype=np.int64))
        order, count = batches.source.samples.order, draws[-1] + 1
        orders = np.zeros((count, len(order)), order.dtype)
        self._draws = kernels.Draws(seeds, draws, orders, batches.drawn_epoch.repeat(count))

    def step_seconds(self) -> float:
        return _cost_model.batch_step_seconds(self.task.objective.data, self.textbook.per_epoch)

    def take_steps(self) -> None:
        kernels.descend_by_batches(
            self.source, self._batches, self._draws, self.arrays, self.burst()
        )


class ClosedFormCohort(Cohort):
    """Its runs have one Hessian and one start, and so the same modes."""

    def __init__(self, runs: Runs, sources: Sources) -> None:
        super().__init__(runs, sources)
        origin, groups = runs.starts()[0], runs.groups
        velocity = np.zeros(len(origin)) if self.state_names else None
        modes = LinearModes(runs.objective(0), origin, velocity, runs.mode_targets())
        if modes.amplitudes is not None:
            self.arrays = self.arrays._replace(amplitudes=to_lanes(modes.amplitudes).ravel())
        self._errors = np.repeat(modes.errors, LANES)
        powers = room_for_powers(self.task.stop.max_iter, len(self._errors))
        self._trajectory = modes.trajectory(0, self._errors, powers)
        self._rates = runs.option("learning_rate")

        def by_group(values: np.ndarray | float) -> np.ndarray:
            return np.broadcast_to(values, groups * LANES).reshape(groups, 1, LANES)

        recurrence = self.arrays.descent.optimizer.recurrence
        assert recurrence is not None
        recurrence = Recurrence(*map(by_group, recurrence))
        cells = len(self._errors)
        self._one_step = aligned_zeros(groups * MATRIX, cells).reshape(groups, MATRIX, cells)
        entries = self._one_step.reshape(groups, MATRIX, cells // LANES, LANES).swapaxes(0, 1)
        fill_step_matrix(entries, recurrence, by_group(self._rates), modes.eigenvalues[:, None])
        self._changes = aligned_zeros(groups * 2, cells).reshape(groups, 2, cells)
        self._searches = new_searches(0, 0, recurrence.decay.max(axis=2).ravel().tolist())
        seconds = _cost_model.visit_seconds(self._trajectory.weights.directions.size)
        self._burst_sizes = burst_sizes(seconds * _cost_model.as_single_runs(groups * LANES))

    def take_steps(self) -> None:
        kernels.descend_in_closed_form(
            self.source,
            self._trajectory,
            self._one_step,
            self._changes,
            self._searches,
            self.arrays,
            self._rates,
            next(self._burst_sizes),
        )

    def final_codes(self) -> np.ndarray:
        codes, runs = super().final_codes(), self.runs
        if not self.task.stop.tol:
            return codes
        shape = len(self._errors) // LANES, LANES
        changes = self._changes[:, 0].reshape(runs.groups, *shape).swapaxes(0, 1)
        is_there = has_arrived(self._errors.reshape(shape)[:, None], changes).ravel()
        return np.where((codes == MAX_ITER) & is_there, STALLED, codes)
