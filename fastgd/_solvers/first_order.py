"""Textbook descent, step by step: on the data (`fused`) or on its compression (`gram`)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._data.local import Local
from fastgd._engines.choice import step_seconds
from fastgd._engines.plan import steps_per_epoch
from fastgd._engines.run import Run, burst_sizes
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gradient import LOOKAHEAD
from fastgd._kernels.loop import NEEDS_SWEEP, Batches, descend
from fastgd._kernels.optimizers import Adam, Momentum, Plain, Rule
from fastgd._kernels.step import CONVERGED, COST, RUNNING, STALLED, THRESHOLD
from fastgd._linalg.vectors import inner
from fastgd._solvers.batch_costs import BatchCosts
from fastgd._solvers.point import Point
from fastgd._solvers.proof import UNPROVED, Proof

_SCHEDULE_STEPS = 2**15  # rates asked for at once: they should stay in cache
_SLACK = 1e3  # the distance from the optimum may exceed the scaled gradient by this much
_TIGHTENING = 4  # of the threshold after a failed proof, beyond what the proof found lacking
_PROOF_SECONDS = 1.0  # what the proof may spend on a factor, beyond the run's own time


class Experiment(Run):
    """The user's optimizer at the user's rate."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings = self.settings
        self._epoch = steps_per_epoch(settings, self.landscape.data)
        self.rule = self._rule()
        is_plain = isinstance(self.rule, Plain) and not settings.scheduled and self._epoch == 1
        self.monitor = self.monitor._replace(may_stall=is_plain and settings.tol > 0)
        self._swept_at = -1

    def _is_lazy(self) -> bool:
        """Whether a step need touch only the columns that its sparse batch stores."""
        settings = self.settings
        moves_all = settings.l1 or settings.standardize or settings.step_tol
        is_batched = self._epoch > 1 and self.landscape.data.is_sparse
        return is_batched and settings.optimizer == "gd" and not moves_all

    def _rule(self) -> Rule:
        name = self.settings.optimizer
        memory = aligned_zeros({"gd": 2 * self._is_lazy(), "adam": 2}.get(name, 1), self.d + 2)
        if self._is_lazy():
            memory[0], memory[1, 0] = self.weights, 1.0
        for row, earlier in zip(memory, self.start.memory, strict=False):
            row[: self.d + 1] = earlier
        if name in ("momentum", "nesterov"):
            return Momentum(memory, self.settings.momentum, name == "nesterov")
        return Adam(memory) if name == "adam" else Plain(memory)

    def memory(self) -> tuple[np.ndarray, ...]:
        return tuple(self.rule.memory[:, : self.d + 1].copy())

    def _batches(self) -> tuple[Batches | None, Any]:
        """The mini-batches, and their table again if steps may touch its stored columns alone."""
        data, settings, size = self.landscape.data, self.settings, self.settings.batch_size
        if size is None or self._epoch == 1:
            return None, None
        assert isinstance(data, Local)
        order = np.zeros(data.n + 2 * LOOKAHEAD, np.uint32 if data.n < 2**32 else np.uint64)
        centre = self.objective.centre if settings.standardize else None
        table, centre = data.batch_table(size, centre)
        problem = data.problem(centre, settings.huber_delta, order)
        no_epoch = np.array([-1], np.int64)
        batches = Batches(table, problem, data.zeros(), size, settings.seed, no_epoch)
        return batches, table if self._is_lazy() else None

    def _rates(self, until: int) -> np.ndarray:
        schedule = self.settings.learning_rate
        if not callable(schedule):
            return np.array([schedule])
        if until == self.step:
            return np.zeros(1)
        steps = np.arange(self.step, until, dtype=np.int64)
        try:
            rates = np.array(schedule(steps), dtype=float, ndmin=1)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"a learning_rate schedule must turn an array of steps into rates: {error}"
            ) from error
        if rates.shape not in (steps.shape, (1,)):
            raise ValueError(
                f"the learning_rate schedule gave shape {rates.shape} for {len(steps)} steps"
            )
        if not (rates.min() >= 0 and rates.max() < np.inf):
            wrong = int(np.argmin((rates >= 0) & (rates < np.inf)))
            raise ValueError(
                f"the learning_rate schedule gave {rates[wrong]} at step {self.step + wrong}: "
                "rates must be finite, and 0 or more"
            )
        return rates

    def bursts(self) -> Iterator[int]:
        guess = step_seconds(self.landscape.data) / self._epoch + 5e-8
        if self._epoch > 1:
            guess = 4 * guess + 2e-9 * self.d
        batches = self._batches()
        costs = BatchCosts(self, self._epoch) if self._epoch > 1 else None
        if self._epoch > 1 and self.sweeper.is_serial:
            self.sweeper(self.weights)  # Ctrl-C will need this, and must not wait for it to compile
        for size in burst_sizes(guess, _SCHEDULE_STEPS if self.settings.scheduled else 2**40):
            until = min(self.step + size, self.monitor.max_iter)
            earlier_rows = self.rows
            status = self.confirm(self._descend(batches, until))
            if costs is not None and self.rows > earlier_rows:
                costs.fill(earlier_rows, self.rows)
                self._swept_at = -1  # its passes overwrite the sums
                if status == RUNNING:  # for the progress bar
                    self.monitor.levels[COST] = self.monitor.history[self.rows - 1, -1]
            yield status
            if status != RUNNING:
                return

    def _descend(self, batches: tuple[Batches | None, Any], until: int) -> int:
        """Small data stays in the compiled loop. Large data leaves it for each parallel sweep."""
        sweeper, rates, first = self.sweeper, self._rates(until), self.step
        rows = (sweeper.X, sweeper.problem) if sweeper.is_serial else (None, None)
        arguments: Any = *rows, *batches, self.objective, self.rule, self.state, self.monitor
        while True:
            coming = rates[min(self.step - first, len(rates) - 1) :]
            status = descend(*arguments, coming, until, self._swept_at == self.step)
            if status != NEEDS_SWEEP:
                return status
            sweeper(self.weights)
            self._swept_at = self.step

    def confirm(self, status: int) -> int:
        """The compiled loop stops at a small gradient, which is no proof. This asks for one.

        A run that rounding has stalled may likewise turn out to be close enough.
        """
        if status not in (CONVERGED, STALLED):
            return status
        settings, data = self.settings, self.landscape.data
        proof = Proof(self.landscape, settings._replace(tol=_SLACK * settings.tol))
        point = self._centred_point()
        gap = proof.gap(point, _PROOF_SECONDS + self.step / self._epoch * step_seconds(data))
        if gap <= proof.threshold:
            return CONVERGED
        if status == STALLED or not point.size:
            return STALLED
        shortfall = _TIGHTENING if gap == UNPROVED else gap / proof.threshold
        self.monitor.levels[THRESHOLD] = point.size / shortfall / _TIGHTENING
        return RUNNING

    def _centred_point(self) -> Point:
        """Where the run is, with the intercept measured at the column means."""
        width, objective = self.d + 1, self.objective
        mean, weights = objective.mean[:width], self.weights[:width].copy()
        weights[-1] += inner(mean, weights)
        gradient = self.state.gradient[:width] - self.state.gradient[self.d] * mean
        point = Point(weights, self.monitor.levels[COST], gradient, 0.0)
        scaled = point.least_subgradient(self.settings.l1) * objective.inverse_spread[:width]
        return point._replace(size=inner(scaled, scaled))
