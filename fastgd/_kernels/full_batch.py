"""Full-batch descent: a gradient pass, then `check_and_step`, over and over.

A launch from Python takes as long as reading a few megabytes, so the parallel loops are compiled
too. Where a pass takes many launches, Python alternates it with `check_and_step`.
"""

from typing import Any

import numpy as np
from numba import prange

from fastgd._kernels.by_columns import ColumnBlocks, find_derivatives, scout_block
from fastgd._kernels.either import check, pass_over, take_step
from fastgd._kernels.gradient import RowBlocks, add_blocks, pass_over_block, store_totals
from fastgd._kernels.jit import kernel, parallel_kernel, shared_kernel
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import PAUSED, RUNNING, Monitor
from fastgd._kernels.simd import seal
from fastgd._kernels.step import Burst, Descent, rate_at

# How far a parallel loop has got: the step whose sums are at hand, and why the loop returned.
PROGRESS = np.dtype([("summed_step", np.int64), ("status", np.int64)])


@shared_kernel
def check_and_step(descent: Descent, monitor: Monitor, burst: Burst) -> int:
    """All that happens between two passes. `RUNNING` says that a step was taken."""
    counters = monitor.counters
    status = check(descent, monitor, True, True)
    if status != RUNNING:
        return status
    step = counters["step"]
    if step == burst.until:
        return PAUSED
    rate = rate_at(burst, step)
    counters["movement"] = take_step(descent, monitor, descent.sums, 1.0, rate, step)
    counters["step"] = step + 1
    return RUNNING


@kernel
def descend(source: Source, descent: Descent, monitor: Monitor, burst: Burst) -> int:
    """A whole burst on data that one thread passes over."""
    status = RUNNING
    while status == RUNNING:
        pass_over(descent, source, 0, source.samples.n, descent.sums)
        status = check_and_step(descent, monitor, burst)
    return status


@parallel_kernel
def descend_by_rows(
    blocks: RowBlocks,
    turns: np.ndarray,
    descent: Descent,
    monitor: Monitor,
    burst: Burst,
    progress: Any,
) -> None:
    """As `descend`, with the pass of `gradient_by_blocks`. Steps take the two `turns` in turn."""
    sealed, weights, status = seal(blocks), descent.weights, RUNNING
    while status == RUNNING:
        step = monitor.counters["step"]
        if step != progress["summed_step"]:
            for turn in prange(turns.shape[1]):
                pass_over_block(sealed, weights, turns[step % 2, turn])
            add_blocks(blocks.sums, turns.shape[1])
            progress["summed_step"] = step
        status = check_and_step(descent, monitor, burst)
    progress["status"] = status


@parallel_kernel
def descend_by_columns(
    blocks: ColumnBlocks,
    scout: Descent,
    turns: np.ndarray,
    descent: Descent,
    monitor: Monitor,
    burst: Burst,
    progress: Any,
) -> None:
    """Likewise, from fitted values that are at hand. It needs the rate of step `until` too."""
    sealed, sealed_scout, status = seal(blocks), seal(scout), RUNNING
    while status == RUNNING:
        step = monitor.counters["step"]
        if step != progress["summed_step"]:
            derivatives, losses = find_derivatives(blocks, descent.weights)
            rate = rate_at(burst, step)
            for turn in prange(turns.shape[1]):
                scout_block(sealed, sealed_scout, turns[step % 2, turn], rate, step)
            store_totals(blocks.sums, descent.terms.d, derivatives, losses)
            progress["summed_step"] = step
        status = check_and_step(descent, monitor, burst)
    progress["status"] = status
