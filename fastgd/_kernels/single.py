"""What the loops do to one run, whose neighbouring weights share a vector. See `either`."""

from typing import Any

import numpy as np

from fastgd._kernels.cost import smooth_gradient, value_and_gradient
from fastgd._kernels.gradient import RowSums, gradient_pass, row_sums, twice_loss
from fastgd._kernels.jit import by_class, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import FAR, OVERFLOW, Monitor, check_stop, is_planned
from fastgd._kernels.optimizers import at_step
from fastgd._kernels.simd import LANES, ONE, Pack, fma, line, load, splat, store
from fastgd._kernels.step import (
    Descent,
    is_mean,
    is_watched,
    movement_between,
    record_reported,
    update,
)


def pass_over(descent: Descent, source: Source, start: int, stop: int, sums: np.ndarray) -> None:
    X, samples, loss = source
    gradient_pass(X, samples, loss, descent.weights, start, stop, sums)


def pass_over_row(
    descent: Descent, source: Source, i: int, intercept_cell: np.ndarray, sums: np.ndarray
) -> RowSums:
    return row_sums(source, descent.weights, i, intercept_cell, sums)


def _stored_sums(sums: np.ndarray, j: int, d: int) -> Pack:
    return load(sums, j, None)


def _sums_of_row(sums: RowSums, j: int, d: int) -> Pack:
    x = load(sums.row, j, d - j) - load(sums.centre, j, None)
    return (x + load(sums.intercept_cell, j, None)) * sums.derivative


_sums_from = by_class({np.ndarray: _stored_sums, RowSums: _sums_of_row})


@subroutine
def step_vector(
    descent: Descent, sums: Any, j: int, boost: float, rate: float, step: int, timing: Any
) -> None:
    """Update the weights from `j` on, as many as a vector holds."""
    terms, weight = descent.terms, load(descent.weights, j, None)
    factor = load(terms.gradient_factor, j, None) * boost
    l2 = load(terms.l2, j, None)
    gradient = smooth_gradient(_sums_from(sums, j, terms.d), factor, l2, weight)
    inverse_scale, l1 = load(terms.inverse_scale, j, None), load(terms.l1, j, None)
    update(descent, j, weight, gradient, splat(rate, ONE), inverse_scale, l1, step, timing)


def take_step(
    descent: Descent, monitor: Monitor, sums: Any, boost: float, rate: float, step: int
) -> int:
    terms, weights = descent.terms, descent.weights
    watches, timing = is_watched(monitor, step), at_step(descent.optimizer, step)
    for j in range(0, terms.d + 1, LANES):
        if watches:
            store(descent.previous, j, load(weights, j, None))
        step_vector(descent, sums, j, boost, rate, step, timing)
    if not watches:
        return FAR
    return movement_between(terms, descent.previous, weights, monitor.step_tol)


def check(descent: Descent, monitor: Monitor, tests_gradient: bool, is_recording: bool) -> int:
    weights, step = descent.weights, monitor.counters["step"]
    cost, squared_norm = value_and_gradient(descent.terms, weights, descent.sums, descent.gradient)
    if is_recording and is_planned(monitor, step):
        known = np.nan if is_mean(descent.average, step) else cost
        record_reported(monitor, descent.average, weights, 0, known)
    if not tests_gradient:
        squared_norm = np.inf
    return check_stop(monitor, step, cost, squared_norm, monitor.counters["movement"])


def record_unmeasured(descent: Descent, monitor: Monitor) -> None:
    record_reported(monitor, descent.average, descent.weights, 0, np.nan)


def forget_movement(descent: Descent, monitor: Monitor) -> None:
    monitor.counters["movement"] = FAR


def is_blowing_up(descent: Descent, sums: np.ndarray) -> bool:
    return not twice_loss(sums, descent.terms.d) * descent.terms.loss_factor < OVERFLOW


def combine(
    descent: Descent,
    origin: np.ndarray,
    directions: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> None:
    for j in range(0, len(origin), LANES):
        store(out, j, load(origin, j, None))
    for mode in range(len(directions)):
        direction, share = line(directions, mode), shares[mode]
        for j in range(0, len(origin), LANES):
            store(out, j, fma(load(direction, j, None), share, load(out, j, None)))
