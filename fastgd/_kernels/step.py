"""One step of textbook descent. Every engine and optimizer takes it here."""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.cost import CostTerms, smooth_gradient
from fastgd._kernels.jit import shared_kernel, subroutine
from fastgd._kernels.monitor import FAR, NOT_AT_ALL, WITHIN_STEP_TOL, Monitor
from fastgd._kernels.optimizers import Arrays, Optimizer, direction
from fastgd._kernels.simd import LANES, ONE, clip, fma, load, splat, store

_STALL_PERIOD = 256  # steps between looks for a stall: so few that they take no time


class Descent(NamedTuple):
    """All that the steps of one run read and change, apart from the data."""

    terms: CostTerms
    optimizer: Optimizer
    state: Arrays
    weights: np.ndarray
    sums: np.ndarray  # of a pass over all rows at `weights`
    gradient: np.ndarray
    previous: np.ndarray  # the weights one step ago, if that step was watched


class Burst(NamedTuple):
    """The steps to take before returning to Python, which alone can hear Ctrl-C."""

    first: int
    until: int
    rates: np.ndarray  # one for all of them, or one for each


@subroutine
def rate_at(burst: Burst, step: int) -> float:
    return burst.rates[min(step - burst.first, len(burst.rates) - 1)]


@subroutine
def take_step(
    descent: Descent, monitor: Monitor, sums: np.ndarray, boost: float, rate: float, step: int
) -> int:
    """Update the weights from `sums` over `1 / boost` of the rows, and say how far they moved."""
    terms, weights = descent.terms, descent.weights
    looks_for_stall = monitor.can_stall and (step + 1) % _STALL_PERIOD == 0
    is_watched = monitor.step_tol > 0 or looks_for_stall
    for j in range(0, terms.d + 1, LANES):
        weight = load(weights, j, None)
        if is_watched:
            store(descent.previous, j, weight)
        gradient = smooth_gradient(terms, weight, sums, j, boost)
        step_size = splat(rate, ONE)
        inverse_scale = load(terms.inverse_scale, j, None)
        if terms.is_standardized:  # the optimizer sees z-scores; the weights keep their units
            gradient *= inverse_scale
            step_size *= inverse_scale
        uphill, gain = direction(descent.optimizer, descent.state, gradient, j, step)
        weight = fma(uphill, -1.0 * step_size, weight)
        if terms.has_l1:  # soft thresholding, as in ISTA (Daubechies, Defrise and De Mol, 2004)
            threshold = load(terms.l1, j, None) * inverse_scale * step_size * gain
            weight -= clip(weight, threshold)
        store(weights, j, weight)
    if not is_watched:
        return FAR
    return movement_between(terms, descent.previous, weights, monitor.step_tol)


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
