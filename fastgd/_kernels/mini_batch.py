"""Mini-batch descent: `take_batches` until a check is due, a pass over all rows, `check_all_rows`.

On large data Python alternates the three, since only it may start a parallel pass.
"""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.cost import CostTerms, value_and_gradient
from fastgd._kernels.gradient import LOOKAHEAD, add_sparse_rows, gradient_pass, twice_loss
from fastgd._kernels.jit import as_subroutine, kernel, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import (
    OVERFLOW,
    PAUSED,
    RUNNING,
    WITHIN_STEP_TOL,
    Monitor,
    is_planned,
    record,
    record_and_check,
)
from fastgd._kernels.scramble import shuffle
from fastgd._kernels.simd import prefetch
from fastgd._kernels.step import Burst, Descent, rate_at, take_step

# A lazy scale is multiplied out beyond this or its inverse, long before anything overflows.
_LARGEST_SCALE = 1e50
_ENTRIES_PER_LINE = 8  # float64 values in a cache line


class Batches(NamedTuple):
    """Consecutive stretches of an order of the rows, which is drawn anew each epoch."""

    source: Source  # its samples hold the order
    size: int
    per_epoch: int
    seed: int
    shuffled_epoch: np.ndarray  # one entry: the epoch that the order belongs to
    sums: np.ndarray  # of the latest batch


class LazyWeights(NamedTuple):
    """The coefficients are `scale[0] * scaled`, so the ridge shrinks them all in one product.

    Plain descent then touches only the columns that a sparse batch stores (Bottou, "Stochastic
    gradient descent tricks", 2012). The intercept, last in `scaled`, is not scaled.
    """

    scaled: np.ndarray
    scale: np.ndarray


@kernel
def descend(
    source: Source,
    batches: Batches,
    lazy: LazyWeights | None,
    descent: Descent,
    monitor: Monitor,
    burst: Burst,
) -> int:
    """A whole burst on data that one thread passes over."""
    X, samples, loss = source
    while _take_batches(batches, lazy, descent, monitor, burst):
        gradient_pass(X, samples, loss, descent.weights, 0, samples.n, descent.sums)
        status = _check_all_rows(descent, monitor, batches.per_epoch)
        if status != RUNNING:
            return status
    return PAUSED


@kernel
def check_all_rows(descent: Descent, monitor: Monitor, per_epoch: int) -> int:
    """The stop rule, after a pass over all rows."""
    cost, squared_norm = value_and_gradient(
        descent.terms, descent.weights, descent.sums, descent.gradient
    )
    step = monitor.counters["step"]
    if step % per_epoch and step < monitor.max_iter:
        squared_norm = np.inf  # convergence is tested between epochs
    return record_and_check(monitor, descent.weights, cost, squared_norm)


@kernel
def take_batches(
    batches: Batches, lazy: LazyWeights | None, descent: Descent, monitor: Monitor, burst: Burst
) -> bool:
    """Step until the burst ends or a check is due, and say whether one is.

    Steps are recorded with NaN for their cost, which they do not need.
    """
    X, samples, loss = batches.source
    terms, weights, counters = descent.terms, descent.weights, monitor.counters
    step, movement = counters["step"], counters["movement"]
    epoch = step // batches.per_epoch
    start = step % batches.per_epoch * batches.size
    is_due = counters["checked_step"] != step and _is_check_due(monitor, step, start, movement)
    while not is_due:
        if is_planned(monitor, step):
            _multiply_out(lazy, weights, terms.d)
            record(monitor, weights, np.nan)
        if step == burst.until:
            break
        if batches.shuffled_epoch[0] != epoch:
            shuffle(samples.order, samples.n, batches.seed, epoch)
            batches.shuffled_epoch[0] = epoch
        stop = min(start + batches.size, samples.n)
        for position in range(start, min(stop, start + LOOKAHEAD)):
            prefetch(samples.y, samples.order[position + LOOKAHEAD])

        rate = rate_at(burst, step)
        if lazy is not None:
            _take_lazy_step(batches, lazy, terms, start, stop, rate)
        else:
            gradient_pass(X, samples, loss, weights, start, stop, batches.sums)
            boost = samples.n / (stop - start)
            movement = take_step(descent, monitor, batches.sums, boost, rate, step)

        step += 1
        start = stop
        if start == samples.n:
            epoch, start = epoch + 1, 0
        is_blowing_up = not twice_loss(batches.sums, terms.d) * terms.loss_factor < OVERFLOW
        is_due = is_blowing_up or _is_check_due(monitor, step, start, movement)
    _multiply_out(lazy, weights, terms.d)
    counters["step"], counters["movement"] = step, movement
    return is_due


_check_all_rows, _take_batches = as_subroutine(check_all_rows), as_subroutine(take_batches)


@subroutine
def _is_check_due(monitor: Monitor, step: int, start: int, movement: int) -> bool:
    """Whether the stop rule must look at all rows. The next batch begins at position `start`."""
    tests_convergence = start == 0 and monitor.counters["threshold"] >= 0
    return step == 0 or step >= monitor.max_iter or movement == WITHIN_STEP_TOL or tests_convergence


@subroutine
def _take_lazy_step(
    batches: Batches, lazy: LazyWeights, terms: CostTerms, start: int, stop: int, rate: float
) -> None:
    """The batch's sums must be zero in every column, and are left so."""
    X, samples, loss = batches.source
    scaled, scale = lazy
    sums, order, d = batches.sums, samples.order, terms.d
    add_sparse_rows(X, samples, loss, scaled, scale[0], scaled[d], start, stop, sums)

    scale[0] *= 1 - rate * terms.l2[0]
    if not 1 / _LARGEST_SCALE < abs(scale[0]) < _LARGEST_SCALE:
        _multiply_out(lazy, scaled, d)
        scale[0] = 1.0
    step_size = rate * samples.n / (stop - start)
    scaled[d] -= step_size * terms.gradient_factor[d] * sums[d]
    step_size *= terms.gradient_factor[0] / scale[0]
    for position in range(start, stop):
        # A row's entries can be asked for only once its start has arrived.
        prefetch(X.starts, order[position + LOOKAHEAD])
        soon = np.int64(order[position + LOOKAHEAD // 2])
        for entry in range(X.starts[soon], X.starts[soon + 1], _ENTRIES_PER_LINE):
            prefetch(X.values, entry)
            prefetch(X.columns, entry)
        row = np.int64(order[position])
        for entry in range(X.starts[row], X.starts[row + 1]):
            column = X.columns[entry]
            scaled[column] -= step_size * sums[column]
            sums[column] = 0.0


@subroutine
def _multiply_out(lazy: LazyWeights | None, weights: np.ndarray, d: int) -> None:
    if lazy is not None:
        for j in range(d):
            weights[j] = lazy.scaled[j] * lazy.scale[0]
        weights[d] = lazy.scaled[d]
