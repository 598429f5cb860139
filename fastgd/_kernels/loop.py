"""The descent loop, compiled whole. It runs in bursts and changes its state in place."""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.gradient import LOOKAHEAD, add_sparse_rows, sweep
from fastgd._kernels.jit import kernel, subroutine
from fastgd._kernels.layouts import Problem, SparseRows, Table
from fastgd._kernels.memory import ONE, load, prefetch, store
from fastgd._kernels.rules import Rule
from fastgd._kernels.scramble import shuffle
from fastgd._kernels.simd import LANES, splat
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

    X: Table
    problem: Problem
    sums: np.ndarray
    size: int
    seed: int
    epoch: np.ndarray  # the one that `problem.order` holds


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
    X: SparseRows,
    batches: Batches,
    objective: Objective,
    rule: Rule,
    weights: np.ndarray,
    start: int,
    stop: int,
    rate: float,
) -> None:
    """Where a zero gradient leaves a weight alone, visit only the columns of the batch."""
    problem, sums, d = batches.problem, batches.sums, objective.d
    add_sparse_rows(X, problem, weights, start, stop, sums, weights[d])
    share = problem.n / (stop - start)
    for position in range(start, stop):
        row = np.int64(problem.order[position])  # type: ignore[index]
        first, last = np.int64(X.starts[row]), np.int64(X.starts[row + 1])
        for entry in range(first, last + 1):
            column = np.int64(X.columns[entry]) if entry < last else d
            j = column - column % LANES
            update_vector(objective, rule, weights, sums, j, share, rate, 0)
            store(sums, j, splat(0.0, ONE))


@kernel
def descend(
    X: Table | None,
    problem: Problem | None,
    batches: Batches | None,
    sparse_steps: SparseRows | None,
    objective: Objective,
    rule: Rule,
    state: State,
    monitor: Monitor,
    rates: np.ndarray,
    until: int,
    swept: bool,
) -> int:
    """Step until the stop rule says so or step `until` is reached, and return the status.

    Without `X`, this returns `NEEDS_SWEEP` for the caller to fill `state.sums` and say `swept`.
    `rates` holds one rate, or one for each step of this burst.
    """
    weights, sums = state.weights, state.sums
    step, moved = monitor.counts[STEP], np.int64(monitor.levels[MOVED])
    rate_index, rate_stride = 0, np.int64(len(rates) > 1)
    status, due, start = RUNNING, True, 0
    if batches is not None:
        per_epoch = (batches.problem.n + batches.size - 1) // batches.size
        epoch, start = step // per_epoch, step % per_epoch * batches.size
        due = swept or _is_due(monitor, step, start, moved)
    while True:
        if due:
            if X is not None:
                sweep(X, problem, weights, 0, problem.n, sums)
            elif not swept:
                status = NEEDS_SWEEP
                break
            swept = False
            cost, gap = measure(objective, weights, sums, state.gradient)
            if start and step < monitor.max_iter:
                gap = np.inf  # only between epochs, so that the history plan changes no run
            status = review(objective, monitor, weights, step, cost, gap, moved)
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
            n, order = batches.problem.n, batches.problem.order
            if batches.epoch[0] != epoch:
                shuffle(order, n, batches.seed, epoch)
                batches.epoch[0] = epoch
            stop = min(start + batches.size, n)
            for position in range(start, min(stop, start + LOOKAHEAD)):
                prefetch(batches.problem.y, order[position + LOOKAHEAD])
            if sparse_steps is not None:
                _take_sparse_step(
                    sparse_steps, batches, objective, rule, weights, start, stop, rate
                )
            else:
                sweep(batches.X, batches.problem, weights, start, stop, batches.sums)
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
    """Whether a mini-batch run must look at all the data at this step."""
    return (
        step == monitor.planned[monitor.counts[ROWS]]
        or step >= monitor.max_iter
        or moved == WITHIN_STEP_TOL
        or (start == 0 and monitor.levels[THRESHOLD] >= 0)
    )
