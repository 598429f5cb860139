"""Plain descent at a fixed rate, in closed form: any step costs as much as the first.

Along an eigenvector of the Hessian each step multiplies the error by `1 - rate * eigenvalue`
(Goh, "Why momentum really works", 2017).
"""

import math
from typing import NamedTuple

import numpy as np

from fastgd._kernels.cost import value_and_gradient
from fastgd._kernels.gradient import gradient_pass
from fastgd._kernels.jit import kernel, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import FAR, PAUSED, RUNNING, Monitor, check_stop, is_planned, record
from fastgd._kernels.simd import LANES, fma, line, load, store
from fastgd._kernels.step import Descent, take_step

_LARGEST_EXPONENT = 700.0  # `exp` overflows from 709.8


class Trajectory(NamedTuple):
    """After k steps the weights are `origin + sum(travel[i] * (1 - (1 - pull[i]) ** k))`."""

    origin: np.ndarray
    origin_step: int
    travel: np.ndarray  # for each eigenvector, the way along it from the origin to the optimum
    pull: np.ndarray  # rate * eigenvalue
    decay: np.ndarray  # log(abs(1 - pull))
    rate: float


@subroutine
def _jump(trajectory: Trajectory, step: int, weights: np.ndarray) -> None:
    for j in range(0, len(weights), LANES):
        store(weights, j, load(trajectory.origin, j, None))
    steps = step - trajectory.origin_step
    if not steps:
        return
    for mode in range(len(trajectory.pull)):
        covered = -math.expm1(min(steps * trajectory.decay[mode], _LARGEST_EXPONENT))
        if trajectory.pull[mode] > 1 and steps % 2:  # overshooting, so the error changes sign
            covered = 2 - covered
        travel = line(trajectory.travel, mode)
        for j in range(0, len(weights), LANES):
            store(weights, j, fma(load(travel, j, None), covered, load(weights, j, None)))


@kernel
def visit(
    source: Source,
    trajectory: Trajectory,
    descent: Descent,
    monitor: Monitor,
    steps: np.ndarray,
    is_recording: bool,
) -> int:
    """Go to each of `steps` until the stop rule says so, and return the status.

    Cost and gradient come from a pass over the compressed rows, as in the `gram` engine.
    """
    X, samples, loss = source
    weights, sums = descent.weights, descent.sums
    for step in steps:
        has_left_origin = step > trajectory.origin_step
        movement = FAR if has_left_origin else monitor.counters["movement"]
        # `step_tol` judges a real step, so one is taken from the step before.
        first = step - 1 if has_left_origin and monitor.step_tol > 0 else step
        for at in range(first, step + 1):
            _jump(trajectory, at, weights)
            gradient_pass(X, samples, loss, weights, 0, samples.n, sums)
            if at < step:
                movement = take_step(descent, monitor, sums, 1.0, trajectory.rate, at)

        cost, squared_norm = value_and_gradient(descent.terms, weights, sums, descent.gradient)
        monitor.counters["step"] = step
        if is_recording and is_planned(monitor, step):
            record(monitor, weights, cost)
        status = check_stop(monitor, step, cost, squared_norm, movement)
        if status != RUNNING:
            return status
    return PAUSED
