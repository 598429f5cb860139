"""One step of descent: the penalised cost, the update, the stop rule and the history.

Every engine and optimizer goes through these functions. Arrays of weights hold the
coefficients in the user's units, then the intercept at the centre, then zeros.
"""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.jit import shared_kernel, subroutine
from fastgd._kernels.optimizers import Rule, direction
from fastgd._kernels.simd import (
    LANES,
    ONE,
    Pack,
    absolute,
    clip,
    fma,
    load,
    splat,
    store,
    total,
    where_above,
)

RUNNING, CONVERGED, MAX_ITER, STEP_TOL, STALLED, DIVERGED = range(6)
OVERFLOW = 1e250  # a cost above this has diverged; the weights are still finite

# What a run remembers between calls, as indexes into `Monitor.counts` and `Monitor.levels`.
STEP, ROWS = range(2)
COST, LOWEST_COST, THRESHOLD, MOVED = range(4)
# How far the last step moved the weights.
FAR, WITHIN_STEP_TOL, NOT_AT_ALL = range(3)


class Objective(NamedTuple):
    """The cost function, with an entry for each weight."""

    norm: np.ndarray  # turns a sweep's sums into means; zero for a weight that must stay put
    l2: np.ndarray
    l1: np.ndarray
    centre: np.ndarray  # where the intercept is measured
    inverse_scale: np.ndarray  # descent acts on `weights / inverse_scale`
    mean: np.ndarray  # of the columns, from the centre
    inverse_spread: np.ndarray  # makes the gradient free of units
    cost_norm: float
    d: int
    has_l1: bool
    is_standardized: bool


class Monitor(NamedTuple):
    """When to stop, what to record, and how far the run has got."""

    max_iter: int
    step_tol: float  # negative: off
    may_stall: bool  # whether a step that changes nothing means that no later one will
    planned: np.ndarray  # steps to record, ending in one that is never reached
    history: np.ndarray  # a row for each: the weights in the user's units, then the cost
    counts: np.ndarray
    levels: np.ndarray


@subroutine
def _gradient(objective: Objective, weight: Pack, sums: np.ndarray, j: int, share: float) -> Pack:
    penalty = load(objective.l2, j, None) * weight
    return fma(load(sums, j, None), load(objective.norm, j, None) * share, penalty)


@shared_kernel
def measure(
    objective: Objective, weights: np.ndarray, sums: np.ndarray, gradient: np.ndarray
) -> tuple[float, float]:
    """The cost, and the squared size of its gradient in centred, scaled columns.

    `gradient` receives the gradient of all but the L1 penalty.
    """
    d = objective.d
    by_intercept = sums[d] * objective.norm[d]
    penalty = size = splat(0.0, ONE)
    for j in range(0, d + 1, LANES):
        weight = load(weights, j, None)
        slope = _gradient(objective, weight, sums, j, 1.0)
        store(gradient, j, slope)
        penalty = fma(load(objective.l2, j, None) * weight, weight, penalty)
        if objective.has_l1:
            l1 = load(objective.l1, j, None)
            penalty = fma(l1 + l1, absolute(weight), penalty)
            # The smallest subgradient: at zero, the penalty absorbs up to l1.
            slope += where_above(
                weight, 0.0, l1 * weight / absolute(weight), clip(slope * -1.0, l1)
            )
        slope = fma(load(objective.mean, j, None), -by_intercept, slope)
        slope *= load(objective.inverse_spread, j, None)
        size = fma(slope, slope, size)
    return sums[d + 1] * objective.cost_norm + total(penalty) / 2, total(size)


@subroutine
def update_vector(
    objective: Objective,
    rule: Rule,
    weights: np.ndarray,
    sums: np.ndarray,
    j: int,
    share: float,
    rate: float,
    step: int,
) -> None:
    """Step the weights from `j` on, from sums over `1 / share` of the rows."""
    weight = load(weights, j, None)
    gradient = _gradient(objective, weight, sums, j, share)
    inverse_scale, reach = load(objective.inverse_scale, j, None), splat(rate, ONE)
    if objective.is_standardized:
        gradient *= inverse_scale
        reach *= inverse_scale
    heading, gain = direction(rule, gradient, j, step)
    weight = fma(heading, reach * -1.0, weight)
    if objective.has_l1:  # the proximal step: shrink, and stop at exactly zero
        weight -= clip(weight, load(objective.l1, j, None) * inverse_scale * reach * gain)
    store(weights, j, weight)


@shared_kernel
def movement(objective: Objective, before: np.ndarray, after: np.ndarray, step_tol: float) -> int:
    """`FAR`, `WITHIN_STEP_TOL` or `NOT_AT_ALL`, judged in the user's units."""
    d = objective.d
    largest, shift = 0.0, after[d] - before[d]
    for j in range(d):
        change = after[j] - before[j]
        if not abs(change) < step_tol and change != 0:
            return FAR
        largest = max(largest, abs(change))
        shift -= change * objective.centre[j]
    if abs(shift) < step_tol:
        return WITHIN_STEP_TOL
    return NOT_AT_ALL if largest == 0 and shift == 0 else FAR


@subroutine
def verdict(monitor: Monitor, step: int, cost: float, gap: float, moved: int) -> int:
    """The stop rule. `gap` is a squared distance from the optimum, in the units of y."""
    if cost < monitor.levels[LOWEST_COST]:
        monitor.levels[LOWEST_COST] = cost
    if not cost < OVERFLOW:
        return DIVERGED
    if gap <= monitor.levels[THRESHOLD]:
        return CONVERGED
    if moved == WITHIN_STEP_TOL:
        return STEP_TOL
    if step >= monitor.max_iter:
        return MAX_ITER
    return STALLED if moved == NOT_AT_ALL and monitor.may_stall else RUNNING


@shared_kernel
def write_row(objective: Objective, weights: np.ndarray, cost: float, row: np.ndarray) -> None:
    """A row of the history."""
    d = objective.d
    shift = 0.0
    for j in range(d):
        row[j] = weights[j]
        if objective.centre[j] != 0:
            shift += weights[j] * objective.centre[j]
    row[d] = weights[d] - shift
    row[d + 1] = cost


@shared_kernel
def review(
    objective: Objective,
    monitor: Monitor,
    weights: np.ndarray,
    step: int,
    cost: float,
    gap: float,
    moved: int,
) -> int:
    """Record this step if it is planned, and say whether to stop."""
    row = monitor.counts[ROWS]
    if step == monitor.planned[row]:
        write_row(objective, weights, cost, monitor.history[row])
        monitor.counts[ROWS] = row + 1
    monitor.levels[COST] = cost
    return verdict(monitor, step, cost, gap, moved)
