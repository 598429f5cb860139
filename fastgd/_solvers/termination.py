"""Ending a self-tuning descent: the proof, the finishing touches, and the proof of those."""

import functools
from collections.abc import Iterator

from fastgd._cost_model import self_tuning_seconds
from fastgd._objective.point import Evaluate, Point
from fastgd._objective.preconditioner import Preconditioner
from fastgd._solvers import finishing
from fastgd._solvers.proof import Proof
from fastgd._solvers.task import Task
from fastgd._solvers.tuning import Tuning

# What a proof may spend beyond the time of the steps so far, so that it at most doubles a long fit.
_PROOF_SECONDS, _PROOF_PASSES = 5e-3, 20


class Termination:
    def __init__(self, task: Task, evaluate: Evaluate) -> None:
        self._objective, self._tol, self._is_rough = task.objective, task.stop.tol, task.is_rough
        self._evaluate = evaluate
        self.proof = Proof(task.objective, task.stop.tol)

    def with_minimum_norm(self, point: Point, preconditioner: Preconditioner) -> Point:
        if self._is_rough:
            return point
        rounding = self.proof.rounding
        return finishing.with_minimum_norm(self._evaluate, point, preconditioner, rounding)

    def conclude(
        self,
        point: Point,
        preconditioner: Preconditioner,
        tuning: Tuning,
        step: int,
        is_stuck: bool,
    ) -> tuple[Point, bool]:
        """The point with its finishing touches, and whether it is proved to have converged."""
        if self._is_rough:
            return point, True
        if tuning.is_minimum_norm and not self._tol:
            return point, False  # nothing is left to do but to take all steps
        is_proved = functools.partial(self._is_proved, step, is_stuck)
        if not point.is_measured:
            point = self._evaluate(point.weights)
        if not is_proved(point):
            return point, False
        if not tuning.is_minimum_norm:
            tuning.is_minimum_norm = True
            proved, point = point, self.with_minimum_norm(point, preconditioner)
            if point is not proved and not is_proved(point):
                return point, False
        if self._tol:
            for returned in self._ways_to_return(point, preconditioner):
                if returned is point or is_proved(returned):
                    return returned, True
        return point, False

    def _is_proved(self, step: int, is_stuck: bool, point: Point) -> bool:
        allowed = self.proof.threshold
        if is_stuck:  # then a gap that the cost cannot show is small enough
            allowed += self.proof.rounding.cost_error(point)
        seconds = _PROOF_SECONDS + self_tuning_seconds(self._objective.data, step + _PROOF_PASSES)
        return self.proof.gap(point, seconds) <= allowed

    def _ways_to_return(self, point: Point, preconditioner: Preconditioner) -> Iterator[Point]:
        """The most refined first."""
        objective, rounding = self._objective, self.proof.rounding
        if finishing.may_have_lost_digits(objective, preconditioner, point, rounding):
            first, *refined = finishing.refinements(objective, preconditioner, point)
            yield from (each for each in reversed(refined) if not rounding.is_rise(first, each))
            yield first
        if preconditioner.error and objective.is_quadratic:
            point = finishing.with_last_step(self._evaluate, point, preconditioner)
        yield finishing.as_returned(self._evaluate, objective, point, self.proof.threshold)
