"""The stop rule and the recording of steps, which every solver shares."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.jit import shared_kernel, subroutine

# Why compiled code returns. `PAUSED` is the end of a burst, and not of the run.
RUNNING, PAUSED, CONVERGED, MAX_ITER, STEP_TOL, STALLED, DIVERGED = range(7)
# How far the last step moved the weights.
FAR, WITHIN_STEP_TOL, NOT_AT_ALL = range(3)

# A cost above this has diverged. Data is limited to 1e100, so no sane cost is near it, and
# the weights are still finite.
OVERFLOW = 1e250

COUNTERS = np.dtype(
    [
        ("step", np.int64),
        ("rows", np.int64),  # of the records, that are filled
        ("movement", np.int64),
        ("checked_step", np.int64),  # the last that the stop rule has seen
        ("cost", np.float64),  # at that step
        ("lowest_cost", np.float64),
        ("threshold", np.float64),  # a `gap` up to this stops the run; negative: none does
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
    return step == monitor.records.steps[monitor.counters["rows"]]


@subroutine
def record(monitor: Monitor, weights: np.ndarray, cost: float) -> None:
    """Fill the next row of the records."""
    records, row = monitor.records, monitor.counters["rows"]
    for j in range(records.weights.shape[1]):
        records.weights[row, j] = weights[j]
    records.costs[row] = cost
    monitor.counters["rows"] = row + 1


@subroutine
def check_stop(monitor: Monitor, step: int, cost: float, gap: float, movement: int) -> int:
    """The stop rule. `gap` is a squared distance from the optimum, in the units of y."""
    counters = monitor.counters
    counters["checked_step"] = step
    counters["cost"] = cost
    if cost < counters["lowest_cost"]:
        counters["lowest_cost"] = cost
    if not cost < OVERFLOW:
        return DIVERGED
    if gap <= counters["threshold"]:
        return CONVERGED
    if movement == WITHIN_STEP_TOL:
        return STEP_TOL
    if step >= monitor.max_iter:
        return MAX_ITER
    if movement == NOT_AT_ALL and monitor.can_stall:
        return STALLED
    return RUNNING


@shared_kernel
def record_and_check(monitor: Monitor, weights: np.ndarray, cost: float, gap: float) -> int:
    """Record the current step if it is planned, and say whether to stop."""
    step = monitor.counters["step"]
    if is_planned(monitor, step):
        record(monitor, weights, cost)
    return check_stop(monitor, step, cost, gap, monitor.counters["movement"])
