"""Mini-batch descent: `take_batches` until a check is due, a pass over all rows, `check_all_rows`.

On large data Python alternates the three, since only it may start a parallel pass.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.either import (
    check,
    is_blowing_up,
    pass_over,
    pass_over_row,
    record_unmeasured,
    take_step,
)
from fastgd._kernels.gradient import LOOKAHEAD
from fastgd._kernels.jit import as_subroutine, by_class, kernel, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.lazy import LazyWeights, multiply_out, take_lazy_step
from fastgd._kernels.monitor import PAUSED, RUNNING, WITHIN_STEP_TOL, Monitor, is_planned
from fastgd._kernels.scramble import draw_rows
from fastgd._kernels.simd import prefetch
from fastgd._kernels.step import Burst, Descent, rate_at


class AnyBatches(NamedTuple):
    """The kind of most `Batches`."""


class DenseRows(NamedTuple):
    """The kind of `Batches` that are one dense row each."""

    intercept_cell: np.ndarray  # as in `RowSums`


class Batches(NamedTuple):
    """Consecutive stretches of an order of the rows, which is drawn anew each epoch."""

    kind: AnyBatches | DenseRows
    source: Source  # its samples hold the order
    size: int
    per_epoch: int
    length: int  # of an epoch, in rows
    sampling: int
    seed: int
    drawn_epoch: np.ndarray  # one entry: the epoch that the order belongs to
    sums: np.ndarray  # of the latest batch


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
    while _take_batches(batches, lazy, descent, monitor, burst):
        pass_over(descent, source, 0, source.samples.n, descent.sums)
        status = _check_all_rows(descent, monitor, batches.per_epoch)
        if status != RUNNING:
            return status
    return PAUSED


@kernel
def check_all_rows(descent: Descent, monitor: Monitor, per_epoch: int) -> int:
    """The stop rule, after a pass over all rows. Convergence is tested between epochs."""
    step = monitor.counters["step"]
    is_between_epochs = step % per_epoch == 0 or step >= monitor.max_iter
    return check(descent, monitor, is_between_epochs, True)


@kernel
def take_batches(
    batches: Batches, lazy: LazyWeights | None, descent: Descent, monitor: Monitor, burst: Burst
) -> bool:
    """Step until the burst ends or a check is due, and say whether one is.

    Steps are recorded with NaN for their cost, which they do not need.
    """
    source, counters = batches.source, monitor.counters
    samples, length = source.samples, batches.length
    step, movement = counters["step"], counters["movement"]
    epoch = step // batches.per_epoch
    start = step % batches.per_epoch * batches.size
    is_due = counters["checked_step"] != step and _is_check_due(monitor, step, start, movement)
    while not is_due:
        if is_planned(monitor, step):
            multiply_out(lazy, descent, step)
            record_unmeasured(descent, monitor)
        if step == burst.until:
            break
        if batches.drawn_epoch[0] != epoch:
            draw_rows(samples.order, length, samples.n, batches.sampling, batches.seed, epoch)
            batches.drawn_epoch[0] = epoch
        stop = min(start + batches.size, length)
        for position in range(start, min(stop, start + LOOKAHEAD)):
            prefetch(samples.y, samples.order[position + LOOKAHEAD])

        rate = rate_at(burst, step)
        if lazy is not None:
            take_lazy_step(source, lazy, descent.terms, batches.sums, start, stop, rate, step)
        else:
            movement = _take_batch(batches.kind, batches, descent, monitor, start, stop, rate, step)

        step += 1
        start = stop
        if start == length:
            epoch, start = epoch + 1, 0
        is_due = is_blowing_up(descent, batches.sums) | _is_check_due(
            monitor, step, start, movement
        )
    multiply_out(lazy, descent, step)
    counters["step"], counters["movement"] = step, movement
    return is_due


_check_all_rows, _take_batches = as_subroutine(check_all_rows), as_subroutine(take_batches)


def _take_any_batch(
    kind: AnyBatches,
    batches: Batches,
    descent: Descent,
    monitor: Monitor,
    start: int,
    stop: int,
    rate: Any,
    step: int,
) -> int:
    pass_over(descent, batches.source, start, stop, batches.sums)
    boost = batches.source.samples.n / (stop - start)
    return take_step(descent, monitor, batches.sums, boost, rate, step)


def _take_dense_row(
    kind: DenseRows,
    batches: Batches,
    descent: Descent,
    monitor: Monitor,
    start: int,
    stop: int,
    rate: Any,
    step: int,
) -> int:
    sums = pass_over_row(descent, batches.source, start, kind.intercept_cell, batches.sums)
    return take_step(descent, monitor, sums, float(batches.source.samples.n), rate, step)


_take_batch = by_class({AnyBatches: _take_any_batch, DenseRows: _take_dense_row})


@subroutine
def _is_check_due(monitor: Monitor, step: int, start: int, movement: int) -> bool:
    """Whether the stop rule must look at all rows. The next batch begins at position `start`."""
    tests_convergence = start == 0 and monitor.counters["threshold"] >= 0
    return step == 0 or step >= monitor.max_iter or movement == WITHIN_STEP_TOL or tests_convergence
