"""The descent loop, compiled whole. It runs in bursts and changes its state in place."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.gradient import LOOKAHEAD, add_sparse_rows, sweep
from fastgd._kernels.jit import kernel, subroutine
from fastgd._kernels.layouts import CSR, Layout, Samples
from fastgd._kernels.optimizers import Rule
from fastgd._kernels.scramble import shuffle
from fastgd._kernels.simd import LANES, load, numbers, prefetch, store
from fastgd._kernels.step import (
    FAR,
    MOVED,
    OVERFLOW,
    ROWS,
    RUNNING,
    STEP,
    THRESHOLD,
    WITHIN_STEP_TOL,
    Monitor,
    Objective,
    measure,
    movement,
    review,
    update_vector,
    write_row,
)

NEEDS_SWEEP = -1


class State(NamedTuple):
    """The weights, and room for what a step works out from them."""

    weights: np.ndarray
    sums: np.ndarray  # of a sweep at `weights`
    gradient: np.ndarray
    before: np.ndarray  # the weights one step ago


class Batches(NamedTuple):
    """Mini-batches: consecutive stretches of an order that is drawn anew each epoch."""

    X: Layout
    samples: Samples
    sums: np.ndarray
    size: int
    seed: int
    epoch: np.ndarray  # the one that `samples.order` holds


@subroutine
def take_step(
    objective: Objective,
    rule: Rule,
    state: State,
    sums: np.ndarray,
    share: float,
    rate: float,
    step: int,
    step_tol: float,
    watched: bool,
) -> int:
    """Update all weights at once. If `watched`, say how far they moved."""
    for j in range(0, objective.d + 1, LANES):
        if watched:
            store(state.before, j, load(state.weights, j, None))
        update_vector(objective, rule, state.weights, sums, j, share, rate, step)
    return movement(objective, state.before, state.weights, step_tol) if watched else FAR


@subroutine
def _take_sparse_step(
    X: CSR,
    batches: Batches,
    objective: Objective,
    lazy: np.ndarray,
    start: int,
    stop: int,
    rate: float,
) -> None:
    """Plain descent that visits only the batch's columns.

    The ridge shrinks all coefficients alike, so they are held as `lazy[0] * lazy[1, 0]`.
    """
    samples, sums, d, held = batches.samples, batches.sums, objective.d, lazy[0]
    add_sparse_rows(X, samples, held, lazy[1, 0], held[d], start, stop, sums)
    lazy[1, 0] *= 1 - rate * objective.l2[0]
    if not 1e-50 < abs(lazy[1, 0]) < 1e50:
        _settle(lazy, held, d)
        lazy[1, 0] = 1.0
    reach = rate * samples.n / (stop - start)
    held[d] -= reach * objective.norm[d] * sums[d]
    reach *= objective.norm[0] / lazy[1, 0]
    for position in range(start, stop):
        row, soon, later = numbers(samples.order, position, LOOKAHEAD // 2, None, (0, 0, 0))
        prefetch(X.starts, later)
        for entry in range(X.starts[soon], X.starts[soon + 1], 8):
            prefetch(X.values, entry)
            prefetch(X.columns, entry)
        for entry in range(X.starts[row], X.starts[row + 1]):
            held[X.columns[entry]] -= reach * sums[X.columns[entry]]
            sums[X.columns[entry]] = 0.0


@subroutine
def _settle(lazy: np.ndarray, weights: np.ndarray, d: int) -> None:
    for j in range(d):
        weights[j] = lazy[0, j] * lazy[1, 0]
    weights[d] = lazy[0, d]


@kernel
def descend(
    X: Layout | None,
    samples: Any,
    batches: Batches | None,
    sparse_steps: CSR | None,
    objective: Objective,
    rule: Rule,
    state: State,
    monitor: Monitor,
    rates: np.ndarray,
    until: int,
    swept: bool,
) -> int:
    """Step until the stop rule says so or step `until` is reached, and return the status.

    Without `X` and its `samples`, this returns `NEEDS_SWEEP` for the caller to fill
    `state.sums` and say `swept`. `rates` holds one rate, or one for each coming step.
    Mini-batches leave the costs of most recorded steps to `measure_rows`.
    """
    weights, sums = state.weights, state.sums
    step, moved = monitor.counts[STEP], int(monitor.levels[MOVED])
    rate_index, rate_stride = 0, int(len(rates) > 1)
    status, due, start = RUNNING, True, 0
    if batches is not None:
        per_epoch = (batches.samples.n + batches.size - 1) // batches.size
        epoch, start = step // per_epoch, step % per_epoch * batches.size
        due = swept or _is_due(monitor, step, start, moved)
    while True:
        is_planned = batches is not None and step == monitor.planned[monitor.counts[ROWS]]
        if sparse_steps is not None and (due or is_planned or step == until):
            _settle(rule.memory, weights, objective.d)
        if due:
            if X is not None:
                sweep(X, samples, weights, 0, samples.n, sums)
            elif not swept:
                status = NEEDS_SWEEP
                break
            swept = False
            cost, gap = measure(objective, weights, sums, state.gradient)
            if start and step < monitor.max_iter:
                gap = np.inf  # convergence is tested between epochs
            status = review(objective, monitor, weights, step, cost, gap, moved)
        elif is_planned:
            _set_aside(monitor, weights, objective.d)
        if status != RUNNING or step == until:
            break
        rate = rates[rate_index]
        rate_index += rate_stride
        watched = monitor.step_tol > 0 or (monitor.may_stall and step % 256 == 255)
        if batches is None:
            moved = take_step(
                objective, rule, state, sums, 1.0, rate, step, monitor.step_tol, watched
            )
        else:
            n, order = batches.samples.n, batches.samples.order
            if batches.epoch[0] != epoch:
                shuffle(order, n, batches.seed, epoch)
                batches.epoch[0] = epoch
            stop = min(start + batches.size, n)
            for position in range(start, min(stop, start + LOOKAHEAD)):
                prefetch(batches.samples.y, order[position + LOOKAHEAD])
            if sparse_steps is not None:
                _take_sparse_step(sparse_steps, batches, objective, rule.memory, start, stop, rate)
            else:
                sweep(batches.X, batches.samples, weights, start, stop, batches.sums)
                share, step_tol = n / (stop - start), monitor.step_tol
                moved = take_step(
                    objective, rule, state, batches.sums, share, rate, step, step_tol, watched
                )
            epoch, start = (epoch, stop) if stop < n else (epoch + 1, 0)
            blowing_up = not batches.sums[objective.d + 1] * objective.cost_norm < OVERFLOW
            due = blowing_up or _is_due(monitor, step + 1, start, moved)
        step += 1
    monitor.counts[STEP], monitor.levels[MOVED] = step, moved
    return status


@subroutine
def _is_due(monitor: Monitor, step: int, start: int, moved: int) -> bool:
    """Whether the stop rule of a mini-batch run must look at all the data at this step."""
    return (
        step == 0
        or step >= monitor.max_iter
        or moved == WITHIN_STEP_TOL
        or (start == 0 and monitor.levels[THRESHOLD] >= 0)
    )


@subroutine
def _set_aside(monitor: Monitor, weights: np.ndarray, d: int) -> None:
    """Record the weights as the run holds them, with NaN for their cost."""
    row = monitor.counts[ROWS]
    for j in range(d + 1):
        monitor.history[row, j] = weights[j]
    monitor.history[row, d + 1] = np.nan
    monitor.counts[ROWS] = row + 1


@kernel
def measure_rows(
    X: Layout,
    samples: Samples,
    objective: Objective,
    rows: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Give each row that was set aside its cost, and put it in the user's units."""
    d = objective.d
    for row in range(len(rows)):
        if np.isnan(rows[row, d + 1]):
            for j in range(d + 1):
                weights[j] = rows[row, j]
            sweep(X, samples, weights, 0, samples.n, sums)
            cost, _ = measure(objective, weights, sums, gradient)
            write_row(objective, weights, cost, rows[row])
