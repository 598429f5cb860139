"""Full-batch descent: a gradient pass, then `check_and_step`, over and over.

On large data Python alternates the two, since only it may start a parallel pass.
"""

from fastgd._kernels.either import check, pass_over, take_step
from fastgd._kernels.jit import kernel, shared_kernel
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import PAUSED, RUNNING, Monitor
from fastgd._kernels.step import Burst, Descent, rate_at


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
