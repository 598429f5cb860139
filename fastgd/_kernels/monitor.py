"""The stop rule and the recording of steps, which every solver shares."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.jit import shared_kernel, subroutine

# Why compiled code returns. `PAUSED` is the end of a burst, and not of the run.
# A small gradient is convergence only once that is proved.
RUNNING, PAUSED, SMALL_GRADIENT, MAX_ITER, STEP_TOL, STALLED, DIVERGED = range(7)
# How far the last step moved the weights.
FAR, WITHIN_STEP_TOL, NOT_AT_ALL = range(3)

NO_STEP = -1

# A cost above this has diverged. Data is limited to 1e100, so no sane cost is near it, and
# the weights are still finite.
OVERFLOW = 1e250

COUNTERS = np.dtype(
    [
        ("step", np.int64),
        ("recorded", np.int64),  # how many rows of the records are filled
        ("movement", np.int64),
        ("checked_step", np.int64),  # the last that the stop rule has seen
        ("cost", np.float64),  # at that step
        ("lowest_cost", np.float64),
        ("threshold", np.float64),  # a `squared_norm` up to this stops the run; negative: none does
    ]
)


class Records(NamedTuple):
    """Room for a row at each of `steps`. The last of those is never reached."""

    steps: np.ndarray
    weights: np.ndarray
    costs: np.ndarray


class Monitor(NamedTuple):
    """When to stop, what to record, and how far the run has got."""

    max_iter: int
    step_tol: float  # 0: off
    can_stall: bool  # whether a step that changes nothing means that no later one will
    records: Records
    counters: Any  # one record of `COUNTERS`, changed in place


@subroutine
def is_planned(monitor: Monitor, step: int) -> bool:
    return step == monitor.records.steps[monitor.counters["recorded"]]


@subroutine
def record(monitor: Monitor, weights: np.ndarray, cost: Any) -> None:
    """Fill the next row of the records. A cost of NaN is left for the solver to measure."""
    records, row = monitor.records, monitor.counters["recorded"]
    for j in range(records.weights.shape[1]):
        records.weights[row, j] = weights[j]
    records.costs[row] = cost
    monitor.counters["recorded"] = row + 1


@subroutine
def check_stop(monitor: Monitor, step: int, cost: float, squared_norm: float, movement: int) -> int:
    """The stop rule. `squared_norm` is that of the scaled gradient, in the units of y."""
    counters = monitor.counters
    counters["checked_step"] = step
    counters["cost"] = cost
    if cost < counters["lowest_cost"]:
        counters["lowest_cost"] = cost
    if not cost < OVERFLOW:
        return DIVERGED
    if squared_norm <= counters["threshold"]:
        return SMALL_GRADIENT
    if movement == WITHIN_STEP_TOL:
        return STEP_TOL
    if step >= monitor.max_iter:
        return MAX_ITER
    if movement == NOT_AT_ALL and monitor.can_stall:
        return STALLED
    return RUNNING


@shared_kernel
def record_and_check(
    monitor: Monitor, weights: np.ndarray, cost: float, squared_norm: float
) -> int:
    """Record the current step if it is planned, and say whether to stop."""
    step = monitor.counters["step"]
    if is_planned(monitor, step):
        record(monitor, weights, cost)
    return check_stop(monitor, step, cost, squared_norm, monitor.counters["movement"])
