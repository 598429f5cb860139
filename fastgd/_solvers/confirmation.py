"""The end of a run of textbook steps. Its loop stops at a small gradient, which is no proof."""

from fastgd._cost_model import step_seconds
from fastgd._kernels.monitor import MAX_ITER, SMALL_GRADIENT, STALLED
from fastgd._linalg.vectors import inner
from fastgd._objective import Objective
from fastgd._objective.point import Point
from fastgd._solvers.checkpoint import NO_THRESHOLD
from fastgd._solvers.proof import UNPROVED, Proof
from fastgd._solvers.solver import STATUSES
from fastgd._solvers.task import Task
from fastgd._status import Status

# The distance from the optimum may exceed the scaled gradient by this much, as it does at a
# condition number of a million.
_SLACK = 1e3
_TIGHTENING = 4  # of the threshold after a failed proof, beyond what it lacked: proofs stay few
_PROOF_SECONDS = 1.0  # what the proof may spend on a factor, beyond the run's own time


def needs_proof(task: Task, code: int, step: int) -> bool:
    """A run that rounding has stalled may be close enough, and so may a mean at the last step."""
    assert task.textbook is not None
    if code == MAX_ITER:
        return task.stop.tol > 0 and task.textbook.is_mean_at(step)
    return code in (SMALL_GRADIENT, STALLED)


def confirm(
    task: Task, code: int, step: int, point: Point, threshold: float
) -> tuple[Status | None, float]:
    """The status at the reported `point`. If that is None, the run goes on to a lower threshold."""
    assert task.textbook is not None
    objective, is_mean = task.objective, task.textbook.is_mean_at(step)
    proof = Proof(objective, _SLACK * task.stop.tol)
    point = _centred(objective, point)
    if is_mean and point.squared_norm > proof.threshold:
        gap = point.squared_norm  # it lags behind the iterate, so spare the proof
    else:
        run_seconds = step / task.textbook.per_epoch * step_seconds(objective.data)
        gap = proof.gap(point, _PROOF_SECONDS + run_seconds)
    if gap <= proof.threshold:
        return Status.CONVERGED, threshold
    if code != SMALL_GRADIENT:
        return STATUSES[code], threshold
    if not point.squared_norm:
        return Status.STALLED, threshold
    shortfall = _TIGHTENING if gap == UNPROVED else gap / proof.threshold
    reached = threshold if is_mean else point.squared_norm
    return None, reached / shortfall / _TIGHTENING or NO_THRESHOLD


def _centred(objective: Objective, point: Point) -> Point:
    """With the intercept at the column means, as the proof takes it."""
    coordinates = objective.coordinates
    weights = point.weights.copy()
    weights[-1] += inner(coordinates.offset, weights)
    gradient = point.gradient - point.gradient[-1] * coordinates.offset
    point = Point(weights, point.cost, gradient, 0.0)
    scaled = point.least_subgradient(objective.penalty.l1) * coordinates.inverse_spread
    return point._replace(squared_norm=inner(scaled, scaled))
