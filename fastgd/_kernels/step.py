"""One step of textbook descent. Every engine and optimizer takes it here."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.cost import CostTerms
from fastgd._kernels.jit import inlined, shared_kernel, subroutine
from fastgd._kernels.monitor import FAR, NOT_AT_ALL, WITHIN_STEP_TOL, Monitor, record
from fastgd._kernels.optimizers import Arrays, Optimizer, direction
from fastgd._kernels.simd import Pack, clip, fma, load, store

_STALL_PERIOD = 256  # steps between looks for a stall: so few that they take no time


class Average(NamedTuple):
    """The running mean of the iterates (Polyak and Juditsky, 1992)."""

    after: int  # up to this step, it is just the latest one
    mean: np.ndarray


class Descent(NamedTuple):
    """All that the steps of one run read and change, apart from the data."""

    terms: CostTerms
    optimizer: Optimizer
    state: Arrays
    weights: np.ndarray
    sums: np.ndarray  # of a pass over all rows at `weights`
    gradient: np.ndarray
    previous: np.ndarray  # the weights one step ago, if that step was watched
    average: Average | None


class Burst(NamedTuple):
    """The steps to take before returning to Python, which alone can hear Ctrl-C."""

    first: int
    until: int
    rates: np.ndarray  # one for all of them, or one for each; for a cohort, each is a row


@inlined
def rate_at(burst: Burst, step: int) -> Any:
    return burst.rates[min(step - burst.first, len(burst.rates) - 1)]


@subroutine
def record_reported(
    monitor: Monitor, average: Average | None, weights: np.ndarray, at: int, cost: float
) -> None:
    """Record the weights from `at` on, or their mean if there is one."""
    if average is None:
        record(monitor, weights[at:], cost)
    else:
        record(monitor, average.mean[at:], cost)


@subroutine
def is_mean(average: Average | None, step: int) -> bool:
    """Whether the mean is reported, which a pass at the iterate does not measure."""
    if average is None:
        return False
    return step > average.after


@subroutine
def is_watched(monitor: Monitor, step: int) -> bool:
    """Whether the stop rule asks how far this step moves."""
    return monitor.step_tol > 0 or (monitor.can_stall and (step + 1) % _STALL_PERIOD == 0)


@subroutine
def _add_to_mean(average: Average | None, j: int, weight: Pack, step: int) -> None:
    if average is not None:
        count = step + 1 - average.after
        if count > 1:
            mean = load(average.mean, j, None)
            weight = fma(weight - mean, 1 / count, mean)
        store(average.mean, j, weight)


@subroutine
def update(
    descent: Descent,
    j: int,
    weight: Pack,
    gradient: Pack,
    step_size: Pack,
    inverse_scale: Pack,
    l1: Pack,
    step: int,
    timing: Any,
) -> None:
    """Move the vector at `j`: neighbouring weights of one run, or the same weight of several."""
    terms = descent.terms
    if terms.is_standardized:  # the optimizer sees z-scores; the weights keep their units
        gradient *= inverse_scale
        step_size *= inverse_scale
    uphill, gain = direction(descent.optimizer, descent.state, gradient, j, timing)
    weight = fma(uphill, -1.0 * step_size, weight)
    if terms.has_l1:  # soft thresholding, as in ISTA (Daubechies, Defrise and De Mol, 2004)
        weight -= clip(weight, l1 * inverse_scale * step_size * gain)
    store(descent.weights, j, weight)
    _add_to_mean(descent.average, j, weight, step)


@shared_kernel
def movement_between(
    terms: CostTerms, before: np.ndarray, after: np.ndarray, step_tol: float
) -> int:
    """`FAR`, `WITHIN_STEP_TOL` or `NOT_AT_ALL`, judged in the user's units."""
    d = terms.d
    largest_change = 0.0
    intercept_change = after[d] - before[d]
    for j in range(d):
        change = after[j] - before[j]
        if not abs(change) < step_tol and change != 0:
            return FAR
        largest_change = max(largest_change, abs(change))
        intercept_change -= change * terms.centre[j]
    if abs(intercept_change) < step_tol:
        return WITHIN_STEP_TOL
    return NOT_AT_ALL if largest_change == 0 and intercept_change == 0 else FAR
