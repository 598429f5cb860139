"""What the solvers of textbook steps share: the optimizer's state, and the proof at the end."""

import functools
from collections.abc import Iterator

import numpy as np

from fastgd._cost_model import step_seconds
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.monitor import SMALL_GRADIENT, STALLED
from fastgd._kernels.step import Burst, Descent
from fastgd._linalg.vectors import inner
from fastgd._objective.point import Point
from fastgd._solvers.checkpoint import Checkpoint, State
from fastgd._solvers.proof import UNPROVED, Proof
from fastgd._solvers.rates import scheduled_rates
from fastgd._solvers.solver import NO_STEP, STATUSES, Solver, burst_sizes
from fastgd._solvers.task import Obstacle, Task
from fastgd._status import Status

_SCHEDULE_STEPS = 2**15  # rates asked for at once: they should stay in cache
# The distance from the optimum may exceed the scaled gradient by this much, as it does at a
# condition number of a million.
_SLACK = 1e3
_TIGHTENING = 4  # of the threshold after a failed proof, beyond what it lacked: proofs stay few
_PROOF_SECONDS = 1.0  # what the proof may spend on a factor, beyond the run's own time


class FirstOrder(Solver):
    """The user's optimizer at the user's rate."""

    @classmethod
    def obstacle(cls, task: Task) -> Obstacle | None:
        return Obstacle.SELF_TUNING if task.textbook is None else None

    def __init__(self, task: Task, start: Checkpoint, can_stall: bool = False) -> None:
        super().__init__(task, start, can_stall)
        assert task.textbook is not None
        self.textbook = task.textbook
        self.gradient_pass = gradient_pass = self.evaluate.gradient_pass
        gradient_pass.weights[:] = start.weights

        optimizer = self.textbook.optimizer
        state = {name: self._padded_zeros(1)[0] for name in optimizer.state_names}
        self._state = {name: padded[: len(start.weights)] for name, padded in state.items()}
        if start.step > 0:
            for name, array in self._state.items():
                array[:] = start.array(name)
        self.descent = Descent(
            terms=self.evaluate.terms,
            optimizer=optimizer,
            state=tuple(state.values()),
            weights=gradient_pass.padded_weights,
            sums=gradient_pass.padded_sums,
            gradient=self.evaluate.padded_gradient,
            previous=np.zeros(len(gradient_pass.padded_weights)),
        )

    def _padded_zeros(self, count: int) -> np.ndarray:
        return aligned_zeros(count, len(self.gradient_pass.padded_weights))

    @property
    def weights(self) -> np.ndarray:
        return self.gradient_pass.weights

    def state(self) -> State:
        return {name: array.copy() for name, array in self._state.items()}

    def step_seconds(self) -> float:
        """A first guess, for the length of the first burst."""
        return step_seconds(self.objective.data)

    @functools.cached_property
    def burst_sizes(self) -> Iterator[int]:
        if self.textbook.is_scheduled:
            return burst_sizes(self.step_seconds(), _SCHEDULE_STEPS)
        return burst_sizes(self.step_seconds())

    def next_burst(self) -> Burst:
        first, rate = self.step, self.textbook.rate
        until = min(first + next(self.burst_sizes), self.task.stop.max_iter)
        rates = scheduled_rates(rate, first, until) if callable(rate) else np.array([rate])
        return Burst(first, until, rates)

    def confirm(self, code: int) -> Status | None:
        """The compiled loop stops at a small gradient, which is no proof. This asks for one.

        A run that rounding has stalled may likewise turn out to be close enough.
        """
        if code not in (SMALL_GRADIENT, STALLED):
            return STATUSES.get(code)
        proof = Proof(self.objective, _SLACK * self.task.stop.tol)
        point = self._centred_point()
        run_seconds = self.step / self.textbook.per_epoch * step_seconds(self.objective.data)
        gap = proof.gap(point, _PROOF_SECONDS + run_seconds)
        if gap <= proof.threshold:
            return Status.CONVERGED
        if code == STALLED or not point.squared_norm:
            return Status.STALLED
        shortfall = _TIGHTENING if gap == UNPROVED else gap / proof.threshold
        self.counters["threshold"] = point.squared_norm / shortfall / _TIGHTENING
        self.counters["checked_step"] = NO_STEP  # another reason to stop may hold here
        return None

    def _centred_point(self) -> Point:
        """Where the run is, with the intercept at the column means, as the proof takes it."""
        coordinates = self.objective.coordinates
        weights = self.weights.copy()
        weights[-1] += inner(coordinates.offset, weights)
        gradient = self.evaluate.gradient - self.evaluate.gradient[-1] * coordinates.offset
        point = Point(weights, float(self.counters["cost"]), gradient, 0.0)
        scaled = point.least_subgradient(self.objective.penalty.l1) * coordinates.inverse_spread
        return point._replace(squared_norm=inner(scaled, scaled))
