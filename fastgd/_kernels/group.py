"""What the loops do to a group of runs, each of which has a lane of every vector. See `either`."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.cost import (
    CostTerms,
    add_twice_penalty,
    least_subgradient,
    smooth_gradient,
)
from fastgd._kernels.gradient import RowSums
from fastgd._kernels.jit import as_subroutine, by_class, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import (
    FAR,
    OVERFLOW,
    RUNNING,
    WITHIN_STEP_TOL,
    Monitor,
    check_stop,
    is_planned,
)
from fastgd._kernels.optimizers import Arrays, Optimizer, at_step
from fastgd._kernels.shared_gradient import row_derivative, shared_pass
from fastgd._kernels.simd import (
    LANES,
    ONE,
    SQUARE,
    Pack,
    broadcast,
    fma,
    line,
    load,
    load_fields,
    scratch,
    splat,
    store,
)
from fastgd._kernels.step import (
    Average,
    is_mean,
    is_watched,
    movement_between,
    record_reported,
    update,
)

_movement_between = as_subroutine(movement_between)


class Group(NamedTuple):
    """As a `Descent`, but on the arrays of a whole cohort, in which this group's begin at `at`.

    They hold a vector for each weight. So does `terms.inverse_spread`, while `terms.l1` and
    `terms.l2` have an entry for each run of the cohort.
    """

    terms: CostTerms
    optimizer: Optimizer  # with a vector for each parameter that differs between runs
    state: Arrays
    weights: np.ndarray
    sums: np.ndarray  # only its own
    previous: np.ndarray  # likewise
    average: Average | None
    at: int
    first_run: int
    runs: np.ndarray  # its own `COUNTERS`, as are the next two
    codes: np.ndarray  # what the stop rule last said of each
    is_running: np.ndarray  # 1.0 or 0.0
    amplitudes: np.ndarray | None  # the whole cohort's


def pass_over(group: Group, source: Source, start: int, stop: int, sums: np.ndarray) -> None:
    X, samples, loss = source
    own_loss, weights = load_fields(loss, group.first_run), group.weights[group.at :]
    shared_pass(X, samples, own_loss, group.first_run, weights, start, stop, sums, True)


def pass_over_row(
    group: Group, source: Source, i: int, intercept_cell: np.ndarray, sums: np.ndarray
) -> RowSums:
    X, samples, loss = source
    own_loss, weights = load_fields(loss, group.first_run), group.weights[group.at :]
    zero = splat(0.0, ONE)
    row, derivative, losses = row_derivative(
        X, samples, own_loss, group.first_run, weights, i, zero
    )
    store(sums, (samples.d + 1) * LANES, losses)
    return RowSums(row, samples.centre, intercept_cell, derivative)


def _stored_sum(sums: np.ndarray, j: int) -> Pack:
    return load(sums, j * LANES, None)


def _sum_of_row(sums: RowSums, j: int) -> Pack:
    return (broadcast(sums.row, j, ONE) - broadcast(sums.centre, j, ONE)) * sums.derivative


def _derivative(sums: RowSums, d: int) -> Pack:
    return sums.derivative


_coefficient_sum = by_class({np.ndarray: _stored_sum, RowSums: _sum_of_row})
_intercept_sum = by_class({np.ndarray: _stored_sum, RowSums: _derivative})


@subroutine
def _step_weight(
    group: Group,
    j: int,
    total: Pack,
    factor: float,
    l2: Pack,
    l1: Pack,
    step_size: Pack,
    when: tuple[int, Any],
) -> None:
    at = group.at + j * LANES
    weight = load(group.weights, at, None)
    gradient = smooth_gradient(total, splat(factor, ONE), l2, weight)
    inverse_scale = splat(group.terms.inverse_scale[j] if group.terms.is_standardized else 1.0, ONE)
    update(group, at, weight, gradient, step_size, inverse_scale, l1, *when)


def take_step(
    group: Group, monitor: Monitor, sums: Any, boost: float, rates: np.ndarray, step: int
) -> int:
    """Each run notes its own movement. This returns `WITHIN_STEP_TOL` if any has that."""
    terms, d, weights = group.terms, group.terms.d, group.weights[group.at :]
    watches = is_watched(monitor, step)
    for at in range(0, (d + 1) * LANES if watches else 0, LANES):
        store(group.previous, at, load(weights, at, None))

    step_size = load(rates, group.first_run, None) * load(group.is_running, 0, None)
    l2, l1 = load(terms.l2, group.first_run, None), load(terms.l1, group.first_run, None)
    when = step, at_step(group.optimizer, step)
    factor, zero = terms.gradient_factor[0] * boost, splat(0.0, ONE)
    if terms.has_l1 or terms.is_standardized:
        for j in range(d):
            _step_weight(group, j, _coefficient_sum(sums, j), factor, l2, l1, step_size, when)
    else:  # the same, but here the compiler knows that it need not test for those
        for j in range(d):
            _step_weight(group, j, _coefficient_sum(sums, j), factor, l2, l1, step_size, when)
    factor = terms.gradient_factor[d] * boost
    _step_weight(group, d, _intercept_sum(sums, d), factor, zero, zero, step_size, when)

    urgent = FAR
    for lane in range(LANES if watches else 0):
        if group.is_running[lane]:
            before, after = group.previous[lane::LANES], weights[lane::LANES]
            movement = _movement_between(terms, before, after, monitor.step_tol)
            group.runs[lane]["movement"] = movement
            if movement == WITHIN_STEP_TOL:
                urgent = movement
    return urgent


@subroutine
def cost_of(terms: CostTerms, first_run: int, weights: Any, sums: np.ndarray) -> Pack:
    l2, l1 = load(terms.l2, first_run, None), load(terms.l1, first_run, None)
    twice_penalty = splat(0.0, ONE)
    for j in range(terms.d if terms.has_penalty else 0):
        weight = load(weights, j * LANES, None)
        twice_penalty = add_twice_penalty(terms.has_l1, l2, l1, weight, twice_penalty)
    return fma(load(sums, (terms.d + 1) * LANES, None), terms.loss_factor, twice_penalty / 2)


@subroutine
def _squared_norm(group: Group) -> Pack:
    """As in `value_and_gradient`."""
    terms, d = group.terms, group.terms.d
    l2, l1 = load(terms.l2, group.first_run, None), load(terms.l1, group.first_run, None)
    factor = broadcast(terms.gradient_factor, 0, ONE)
    by_intercept = load(group.sums, d * LANES, None) * terms.gradient_factor[d]
    scaled = by_intercept * load(terms.inverse_spread, group.at + d * LANES, None)
    squared_norm = scaled * scaled
    for j in range(d):
        at = group.at + j * LANES
        weight = load(group.weights, at, None)
        partial = smooth_gradient(load(group.sums, j * LANES, None), factor, l2, weight)
        partial = least_subgradient(terms.has_l1, l1, weight, partial)
        scaled = fma(by_intercept, -terms.offset[j], partial) * load(terms.inverse_spread, at, None)
        squared_norm = fma(scaled, scaled, squared_norm)
    return squared_norm


def check(group: Group, monitor: Monitor, tests_gradient: bool, is_recording: bool) -> int:
    """Each run gets its own code. This returns one of them: `RUNNING` only if all are."""
    max_iter, step_tol, can_stall, records, counters = monitor
    step = counters["step"]
    costs, squared_norms = scratch(LANES), scratch(LANES)
    cost = cost_of(group.terms, group.first_run, group.weights[group.at :], group.sums)
    store(costs, 0, cost)
    tests_gradient &= counters["threshold"] >= 0
    store(squared_norms, 0, _squared_norm(group) if tests_gradient else splat(np.inf, ONE))
    if is_recording and is_planned(monitor, step):
        record_reported(monitor, group.average, group.weights, group.at, np.nan)
        if not is_mean(group.average, step):
            store(line(records.costs, counters["recorded"] - 1), 0, cost)

    counters["checked_step"] = step
    status = RUNNING
    for lane in range(LANES):
        if group.is_running[lane]:
            run = group.runs[lane]
            own = Monitor(max_iter, step_tol, can_stall, records, run)
            code = check_stop(own, step, costs[lane], squared_norms[lane], run["movement"])
            group.codes[lane] = code
            status = max(status, code)
    return status


def record_unmeasured(group: Group, monitor: Monitor) -> None:
    record_reported(monitor, group.average, group.weights, group.at, np.nan)


def forget_movement(group: Group, monitor: Monitor) -> None:
    for lane in range(LANES):
        if group.is_running[lane]:
            group.runs[lane]["movement"] = FAR


def is_blowing_up(group: Group, sums: np.ndarray) -> bool:
    terms, overflows = group.terms, False
    for lane in range(LANES):
        loss = sums[(terms.d + 1) * LANES + lane] * terms.loss_factor
        overflows |= (not loss < OVERFLOW) & (group.is_running[lane] != 0)
    return overflows


def combine(
    group: Group, origin: np.ndarray, directions: np.ndarray, shares: np.ndarray, out: np.ndarray
) -> None:
    first = group.first_run * len(directions)
    for j in range(0, group.terms.d + 1, LANES):
        sums = broadcast(origin, j, SQUARE)
        for mode in range(len(directions)):
            amplitude = load(group.amplitudes, first + mode * LANES, None)
            share = load(shares, mode * LANES, None) * amplitude
            sums = fma(broadcast(line(directions, mode), j, SQUARE), share, sums)
        store(out, group.at + j * LANES, sums)
