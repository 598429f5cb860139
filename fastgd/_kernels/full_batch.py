"""Full-batch descent: a gradient pass, then `check_and_step`, over and over.

On large data Python alternates the two, since only it may start a parallel pass.
"""

from fastgd._kernels.cost import value_and_gradient
from fastgd._kernels.gradient import gradient_pass
from fastgd._kernels.jit import kernel, shared_kernel
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import PAUSED, RUNNING, Monitor, record_and_check
from fastgd._kernels.step import Burst, Descent, rate_at, take_step


@shared_kernel
def check_and_step(descent: Descent, monitor: Monitor, burst: Burst) -> int:
    """All that happens between two passes. `RUNNING` says that a step was taken."""
    weights, sums, counters = descent.weights, descent.sums, monitor.counters
    cost, squared_norm = value_and_gradient(descent.terms, weights, sums, descent.gradient)
    status = record_and_check(monitor, weights, cost, squared_norm)
    if status != RUNNING:
        return status
    step = counters["step"]
    if step == burst.until:
        return PAUSED
    counters["movement"] = take_step(descent, monitor, sums, 1.0, rate_at(burst, step), step)
    counters["step"] = step + 1
    return RUNNING


@kernel
def descend(source: Source, descent: Descent, monitor: Monitor, burst: Burst) -> int:
    """A whole burst on data that one thread passes over."""
    X, samples, loss = source
    status = RUNNING
    while status == RUNNING:
        gradient_pass(X, samples, loss, descent.weights, 0, samples.n, descent.sums)
        status = check_and_step(descent, monitor, burst)
    return status
